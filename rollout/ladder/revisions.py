"""Storing a contract as a revision, and bringing the versions and the ladder in line with it."""

import json
import logging
import secrets
from typing import Any, NamedTuple

from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract, Stage
from rollout.grants.grants import revoke
from rollout.grants.once_per import recall_past
from rollout.ladder.attempts import move, open_up_to
from rollout.ladder.controller import hand_over, heed_alarms
from rollout.ladder.versions import enlist_versions
from rollout.policy.revisions import why_anew, widens
from rollout.policy.terms import differences, held
from rollout.state.audit import GREENROOM
from rollout.state.state import State, stored_contract
from rollout.state.tables import AuditHeadRow, LadderRow, RevisionRow, VersionRow, WideningRow
from rollout.state.transaction import Transaction, View
from shadow.errors import InputError, Refused
from shadow.store.sql import Connection
from shadow.times import format_time
from shadow.wording import folded


class Loosening(NamedTuple):
    #: It is approved as a whole, under the name of the stage that it concerns most.
    stage: str
    keys: list[str]

    @property
    def notice(self) -> str:
        return f"The contract loosens {', '.join(self.keys)}. The old terms apply until a person approves {self.stage}."


def waiting_loosening(state: State) -> Loosening | None:
    if state.ladder.loosened_since is None:
        return None
    open_to = state.rung(state.version().open_to)
    stages = [*reversed(state.contract.stages[: open_to + 1]), *state.contract.stages[open_to + 1 :]]
    concerned = [*(each.stage for each in state.widenings), *(s.name for s in stages if s not in state.stated.stages)]
    return Loosening(next(iter(concerned), stages[0].name), list(differences(state.contract, state.stated)))


log = logging.getLogger(__name__)

_GLYPHS = str.maketrans("01", "ol", "-")


def create_rollout(db: Connection, file: ContractFile, now: float) -> None:
    """Store a rollout with its first revision, unless there is one of that name."""
    _check_name(file.contract.name, [name for (name,) in db.rows("SELECT name FROM rollouts ORDER BY name")])
    rollout = db.value(
        """INSERT INTO rollouts (name, epoch, subject_key, clock) VALUES (?, 0, ?, 0)
           ON CONFLICT DO NOTHING RETURNING id""",
        *(file.contract.name, secrets.token_hex(16)),
    )
    if rollout is None:
        return
    db.session.add(LadderRow(rollout=rollout, revision=1))
    db.session.add(AuditHeadRow(rollout=rollout, number=0, hash=""))
    db.session.add(RevisionRow(rollout=rollout, number=1, at=now, document=json.dumps(file.document)))
    tx = Transaction(db, State.load(db, rollout), now)
    tx.record("revised")
    enlist_versions(tx, file.document)
    tx.finish()


def _check_name(name: str, known: list[str]) -> None:
    """A new rollout knows nothing of another's halt, vetoes, budget or grants, so a slip must not make one."""
    if name not in known and (twin := next((each for each in known if _look_alike(name, each)), None)):
        raise InputError(
            f'"{name}" resembles the rollout "{twin}" in this database, and would start afresh beside it; '
            f"write name: {twin} to go on with that one, or give a new rollout a name that is clearly its own"
        )


def _look_alike(one: str, other: str) -> bool:
    """Only the capital I passes for an l, so `desk-it` and `desk-lt` are two names."""
    spellings = (folded, lambda name: folded(name.replace("I", "l")))
    return any(len({spell(name).translate(_GLYPHS) for name in (one, other)}) == 1 for spell in spellings)


def is_revised(view: View, file: ContractFile) -> bool:
    """Comments, order and spelling aside."""
    return view.state.stated.model_dump() != file.contract.model_dump()


def stored_since(view: View, file: ContractFile, revision: int) -> int | None:
    """The first later revision that is this contract."""
    sql = "SELECT number, document FROM revisions WHERE rollout = ? AND number > ? ORDER BY number"
    wanted, rows = file.contract.model_dump(), view.db.rows(sql, view.state.id, revision)
    return next((number for number, document in rows if stored_contract(document).model_dump() == wanted), None)


def revise(tx: Transaction, file: ContractFile, actor: str = GREENROOM, reason: str | None = None) -> None:
    if not is_revised(tx, file):
        return
    state, ladder, old = tx.state, tx.state.ladder, tx.state.contract
    restores = stored_since(tx, file, 0)
    heed_alarms(tx)
    highest = max(state.rung(version.open_to) for version in state.versions.values())
    # They were given under limits that may no longer hold.
    revoke(tx, "revoked", "the contract was revised")
    # A rollout that has only been replayed has let nothing happen, and its terms are still being tried out.
    is_served = highest or ladder.loosened_since or state.versions[old.agent.version].entry is not None
    state.stated, state.contract = file.contract, held(old, file.contract) if is_served else file.contract
    ladder.loosened_since = None if state.contract == state.stated else ladder.loosened_since or ladder.revision
    ladder.revision += 1
    tx.save(ladder)
    tx.save(RevisionRow(rollout=state.id, number=ladder.revision, at=tx.now, document=json.dumps(file.document)))
    tx.record("revised", actor, restores=restores, **{"reason": reason} if reason else {})
    if restores and actor == GREENROOM:
        message = "%s: revision %d brings back revision %d, since its file is newer; `greenroom revert` undoes that"
        log.warning(message, old.name, ladder.revision, restores)
    while state.approvals:
        tx.delete(state.approvals.pop())
    _bring_in_line(tx, old, file.document, old.stages[: highest + 1])
    if loosening := waiting_loosening(state):
        log.warning("%s: %s", old.name, loosening.notice)
        tx.record("approval_wanted", stage=loosening.stage, loosens=loosening.keys)
        tx.notify("approval_wanted", loosening.notice, stage=loosening.stage, loosens=loosening.keys)


def loosen(tx: Transaction) -> None:
    """Put the present revision in force as it is stated."""
    state, old = tx.state, tx.state.contract
    heed_alarms(tx)
    state.contract, state.ladder.loosened_since = state.stated, None
    tx.save(state.ladder)
    document = tx.db.session.get_one(RevisionRow, (state.id, state.ladder.revision)).document
    _bring_in_line(tx, old, json.loads(document), [])


def _bring_in_line(tx: Transaction, old: Contract, document: dict[str, Any], in_use: list[Stage]) -> None:
    state = tx.state
    widened = _bind_widened_stages(tx, old, in_use)
    for version in state.versions.values():
        _refit(tx, version, old, widened)
    enlist_versions(tx, document, old)
    recall_past(tx, old)
    hand_over(tx)
    if (old.vetoes, old.tools) != (state.contract.vetoes, state.contract.tools):
        # A rule that could not be evaluated may have been mended.
        tx.db.run("UPDATE comparisons SET due = 0 WHERE rollout = ? AND facts LIKE ?", state.id, '%"unchecked":%')
    if state.contract.reader not in (None, old.reader):
        # The new reader has yet to be asked about them.
        tx.db.run("UPDATE comparisons SET due = 0 WHERE rollout = ? AND facts LIKE ?", state.id, '%"needs_reading":%')
    if (sooner := old.outcome_window - state.contract.outcome_window) > 0:
        tx.db.run("UPDATE comparisons SET due = due - ? WHERE rollout = ? AND due IS NOT NULL", sooner, state.id)


def begin_serving(tx: Transaction) -> None:
    """Honour `start_at`: for the first version, the first time that a service runs it, and never again."""
    state, version = tx.state, tx.state.version()
    if version.entry is not None:
        return
    is_first = version is next(iter(state.versions.values()))
    rung = state.rung(state.contract.start_at) if is_first and version.label not in state.incidents else 0
    version.entry = state.contract.stages[rung].name
    tx.save(version)
    open_up_to(tx, version, rung)
    for attempt in state.attempts_of(version):
        if highest := state.ladder_of(version).highest(state.segments[attempt.segment], rung):
            move(tx, attempt, highest, "promoted", "the contract's start_at puts it there.")


def _refit(tx: Transaction, version: VersionRow, old: Contract, widened: set[str]) -> None:
    """Keep a version's places as far as the new stages bear them out."""
    state, new = tx.state, tx.state.contract

    def rung_now(name: str | None) -> int:
        """A place survives as far as the stages up to it are ones that it has climbed, in the same modes."""
        climbed = {(stage.name, stage.mode) for stage in old.stages[: old.rung_of(name) + 1]} if name else set()
        rung = 0
        while rung + 1 < len(new.stages) and (new.stages[rung + 1].name, new.stages[rung + 1].mode) in climbed:
            if new.stages[rung].name == name:
                break
            rung += 1
        return rung

    def reason_to_restart(rung: int) -> str | None:
        """A version on trial is held to the gates of the stages above it too."""
        stages = new.stages if version.succeeds else [new.stages[rung]]
        return next(filter(None, (why_anew(old, new, stage) for stage in stages)), None)

    version.open_to = version.open_to and new.stages[rung_now(version.open_to)].name
    # Segments that are first seen from now on must not start past a requirement.
    free_to = next((rung - 1 for rung, stage in enumerate(new.stages) if rung and stage.requires), len(new.stages))
    version.entry = version.entry and new.stages[min(rung_now(version.entry), free_to)].name
    tx.save(version)
    for attempt in state.attempts_of(version):
        rung = state.ladder_of(version).highest(state.segments[attempt.segment], rung_now(attempt.stage))
        if rung == 0 and old.rung_of(attempt.stage) == 0 and attempt.stage != new.stages[0].name:
            move(tx, attempt, 0, "restarted", "the first stage is another one now.")
        elif new.stages[rung].name != attempt.stage:
            move(tx, attempt, rung, "demoted", "the revised contract has no place for it there.")
        elif reason := reason_to_restart(rung):
            move(tx, attempt, rung, "restarted", f"{reason}.")
        elif attempt.stage in widened:
            move(tx, attempt, rung, "restarted", "the stage is wider now, and has to be earned again.")


def _bind_widened_stages(tx: Transaction, old: Contract, in_use: list[Stage]) -> set[str]:
    """Keep the old limits in force on each stage in use that the revision widens, and give those stages."""
    state, new = tx.state, tx.state.contract
    kept = {stage.name for stage in new.stages[1:] if _has_stage(old, stage)}
    outgrown = [
        w for w in state.widenings if w.stage not in kept or not widens(state.earlier[w.revision], new, w.stage)
    ]
    widened = [stage for stage in in_use if stage.name in kept and widens(old, new, stage.name)]
    added = [row for stage in widened if (row := _widening(tx, stage))]
    state.widenings = [each for each in state.widenings if all(each is not gone for gone in outgrown)] + added
    for row in outgrown:
        tx.delete(row)
    for row in added:
        tx.save(row)
        tx.record("approval_wanted", stage=row.stage)
        text = f"The revised contract widens {row.stage}. That applies once its rung is earned again, or approved."
        tx.notify("approval_wanted", text, stage=row.stage)
    return {stage.name for stage in widened}


def _widening(tx: Transaction, stage: Stage) -> WideningRow | None:
    """A stage may be in force that the last revisions do not have, while its removal waits for approval."""
    state = tx.state
    sql = "SELECT number, document FROM revisions WHERE rollout = ? AND number < ? ORDER BY number DESC"
    rows = tx.db.rows(sql, state.id, state.ladder.revision)
    revision, document = next(row for row in rows if _has_stage(stored_contract(row[1]), stage))
    state.earlier[revision] = stored_contract(document)
    is_bound = any((each.stage, each.revision) == (stage.name, revision) for each in state.widenings)
    return None if is_bound else WideningRow(rollout=state.id, stage=stage.name, revision=revision)


def _has_stage(contract: Contract, stage: Stage) -> bool:
    return any((each.name, each.mode) == (stage.name, stage.mode) for each in contract.stages)


class Outdated(NamedTuple):
    #: The one that the file holds.
    revision: int
    reason: str


def outdated(view: View, file: ContractFile) -> Outdated | None:
    """Both have the same content, but whoever goes back writes the file again, after what it is to replace."""
    if file.written_at is None or not is_revised(view, file) or (revision := _last_stored(view, file)) is None:
        return None
    present = view.state.ladder.revision
    since = view.db.value("SELECT at FROM revisions WHERE rollout = ? AND number = ?", view.state.id, present)
    if file.written_at > since:
        return None
    return Outdated(
        revision,
        f"{file.path} holds revision {revision}, and was written at {format_time(file.written_at)}, before revision "
        f"{present} came into force at {format_time(since)}; give this replica the present file, or go back on "
        f"purpose with `greenroom revert {file.path}`",
    )


def revert(tx: Transaction, file: ContractFile, actor: str, reason: str) -> str:
    """Only to what has been in force, since nothing here can try out a new contract's topics and agents."""
    name = file.contract.name
    if not is_revised(tx, file):
        return f"{name} is under this contract already, as revision {tx.state.ladder.revision}."
    if (revision := _last_stored(tx, file)) is None:
        raise Refused(f"{file.path} is no earlier revision of {name}; `greenroom serve` puts a new contract in force")
    revise(tx, file, actor, reason)
    done, loosening = (
        f"Revision {tx.state.ladder.revision} of {name} brings back revision {revision}.",
        waiting_loosening(tx.state),
    )
    return f"{done} {loosening.notice}" if loosening else done


def _last_stored(view: View, file: ContractFile) -> int | None:
    sql = "SELECT number, document FROM revisions WHERE rollout = ? ORDER BY number DESC"
    wanted, rows = file.contract.model_dump(), view.db.rows(sql, view.state.id)
    return next((number for number, document in rows if stored_contract(document).model_dump() == wanted), None)
