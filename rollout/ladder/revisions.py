"""Storing a contract as a revision, and bringing the versions and the ladder in line with it."""

import json
import logging
import secrets
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import select

from comparators.evidence.counters import close_windows_sooner, compare_all_with
from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract, Stage
from rollout.grants.grants import revoke
from rollout.grants.once_per import recall_past
from rollout.ladder.attempts import move
from rollout.ladder.controller import hand_over, heed_alarms
from rollout.ladder.versions import drop_approvals, enlist_versions, open_up_to, set_stages
from rollout.ladder.widenings import bind_widened_stages
from rollout.policy.revisions import why_anew
from rollout.policy.terms import differences, held
from rollout.state.actors import GREENROOM
from rollout.state.applied import applied_document
from rollout.state.audit import start_log
from rollout.state.ladders import add_ladder, set_revision
from rollout.state.state import State, load_revisions, stored_contract
from rollout.state.tables import REVISIONS, RevisionRow, VersionRow
from rollout.state.transaction import Transaction, View, add_rollout, rollout_names
from shadow.errors import InputError, Refused
from shadow.store.sql import Connection, rows_of
from shadow.times import format_time
from shadow.wording import folded

log = logging.getLogger(__name__)

_GLYPHS = str.maketrans("01", "ol", "-")


class Loosening(NamedTuple):
    """The keys that the present revision loosens, which keep their old values until a person approves."""

    #: It is approved as a whole, under the name of the stage that it concerns most.
    stage: str
    keys: list[str]

    @property
    def notice(self) -> str:
        return f"The contract loosens {', '.join(self.keys)}. The old terms apply until a person approves {self.stage}."


class Outdated(NamedTuple):
    """A contract file that a later revision has replaced."""

    #: The one that the file holds.
    revision: int
    reason: str


def create_rollout(db: Connection, file: ContractFile, now: float) -> None:
    """Store a rollout with its first revision, unless there is one of that name."""
    check_name(file.contract.name, rollout_names(db))
    if (rollout := add_rollout(db, file.contract.name, secrets.token_hex(16))) is None:
        return
    add_ladder(db, rollout)
    start_log(db, rollout)
    db.session.add(RevisionRow(rollout=rollout, number=1, at=now, document=json.dumps(file.document)))
    tx = Transaction(db, State.load(db, rollout), now)
    tx.record("revised")
    enlist_versions(tx, file.document)
    tx.finish()


def is_revised(view: View, file: ContractFile) -> bool:
    """Whether the file differs from the present revision, other than in comments, order or spelling."""
    return view.state.stated.model_dump() != file.contract.model_dump()


def stored_since(view: View, file: ContractFile, revision: int) -> int | None:
    """The first later revision that is this contract."""
    return min(_revisions_like(view, file, revision), default=None)


def revise(tx: Transaction, file: ContractFile, actor: str = GREENROOM, reason: str | None = None) -> None:
    """Store a changed contract as the next revision, revoke the unused grants, and fit the ladder to it.

    What it tightens applies at once. What it loosens or widens waits.
    """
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
    loosened_since = None if state.contract == state.stated else ladder.loosened_since or ladder.revision
    set_revision(tx, ladder.revision + 1, loosened_since)
    tx.save(RevisionRow(rollout=state.id, number=ladder.revision, at=tx.now, document=json.dumps(file.document)))
    tx.record("revised", actor, restores=restores, **{"reason": reason} if reason else {})
    if restores and actor == GREENROOM:
        message = "%s: revision %d brings back revision %d, since its file is newer; `greenroom revert` undoes that"
        log.warning(message, old.name, ladder.revision, restores)
    drop_approvals(tx)
    _bring_in_line(tx, old, file.document, old.stages[: highest + 1])
    if loosening := waiting_loosening(state):
        tx.db.after_commit.append(partial(log.warning, "%s: %s", old.name, loosening.notice))
        tx.record("approval_wanted", stage=loosening.stage, loosens=loosening.keys)
        tx.notify("approval_wanted", loosening.notice, stage=loosening.stage, loosens=loosening.keys)


def mark_applied(tx: Transaction, actor: str, reason: str) -> None:
    """From now on every replica runs the present revision as it is stored, whatever its own file says."""
    tx.db.flush()
    present = rows_of(REVISIONS, tx.state.id, number=tx.state.ladder.revision)
    if tx.db.run(REVISIONS.update().where(present, REVISIONS.c.applied_by.is_(None)).values(applied_by=actor)):
        tx.record("applied", actor, **{"reason": reason} if reason else {})


def loosen(tx: Transaction) -> None:
    """Put the present revision in force as it is stated."""
    state, old = tx.state, tx.state.contract
    heed_alarms(tx)
    state.contract = state.stated
    set_revision(tx, state.ladder.revision, loosened_since=None)
    document = load_revisions(tx.db, state.id)[state.ladder.revision]
    _bring_in_line(tx, old, json.loads(document), [])


def waiting_loosening(state: State) -> Loosening | None:
    """What the present revision loosens and nobody has approved yet, if anything."""
    if state.ladder.loosened_since is None:
        return None
    open_to = state.rung(state.version().open_to)
    stages = [*reversed(state.contract.stages[: open_to + 1]), *state.contract.stages[open_to + 1 :]]
    concerned = [*(each.stage for each in state.widenings), *(s.name for s in stages if s not in state.stated.stages)]
    return Loosening(next(iter(concerned), stages[0].name), list(differences(state.contract, state.stated)))


def begin_serving(tx: Transaction) -> None:
    """Honour `start_at`: for the first version, the first time that a service runs it, and never again."""
    state, version = tx.state, tx.state.version()
    if version.entry is not None:
        return
    is_first = version is next(iter(state.versions.values()))
    rung = state.rung(state.contract.start_at) if is_first and version.label not in state.incidents else 0
    set_stages(tx, version, open_to=version.open_to, entry=state.contract.stages[rung].name)
    open_up_to(tx, version, rung)
    for attempt in state.attempts_of(version):
        if highest := state.ladder_of(version).highest(state.segments[attempt.segment], rung):
            move(tx, attempt, highest, "promoted", "the contract's start_at puts it there.")


def outdated(view: View, file: ContractFile) -> Outdated | None:
    """Tell a file that was left behind from one that is meant to bring an earlier revision back.

    Both have the same content, but whoever goes back writes the file again, after what it is to replace.
    """
    if file.written_at is None or not is_revised(view, file) or not (alike := _revisions_like(view, file)):
        return None
    revision, present = alike[-1], view.state.ladder.revision
    since = view.db.value(select(REVISIONS.c.at).where(rows_of(REVISIONS, view.state.id, number=present)))
    if file.written_at > since:
        return None
    return Outdated(
        revision,
        f"{file.path} holds revision {revision}, and was written at {format_time(file.written_at)}, before revision "
        f"{present} came into force at {format_time(since)}; give this replica the present file, or go back on "
        f"purpose with `greenroom revert {file.path}`",
    )


def revert(tx: Transaction, file: ContractFile, actor: str, reason: str) -> str:
    """Bring back an earlier revision, and say so. A new contract is refused: nothing here can try out its agents."""
    name = file.contract.name
    if not is_revised(tx, file):
        return f"{name} is under this contract already, as revision {tx.state.ladder.revision}."
    if not (alike := _revisions_like(tx, file)):
        raise Refused(f"this is no earlier revision of {name}; `greenroom apply` puts a new contract in force")
    revise(tx, file, actor, reason)
    if any(applied_document(tx.db, name, number) for number in alike):
        mark_applied(tx, actor, reason)
    done = f"Revision {tx.state.ladder.revision} of {name} brings back revision {alike[-1]}."
    return f"{done} {loosening.notice}" if (loosening := waiting_loosening(tx.state)) else done


def _revisions_like(view: View, file: ContractFile, after: int = 0) -> list[int]:
    """The numbers of the later revisions that are this contract, from the earliest."""
    wanted, documents = file.contract.model_dump(), load_revisions(view.db, view.state.id)
    return [n for n, document in documents.items() if n > after and stored_contract(document).model_dump() == wanted]


def check_name(name: str, known: list[str]) -> None:
    """A new rollout knows nothing of another's halt, vetoes, budget or grants, so a slip must not make one."""
    if twin := mistaken_for(name, known):
        raise InputError(
            f'"{name}" resembles the rollout "{twin}" in this database, and would start afresh beside it; '
            f"write name: {twin} to go on with that one, or give a new rollout a name that is clearly its own"
        )


def mistaken_for(name: str, known: list[str]) -> str | None:
    """The known rollout of which this name looks like a misspelling."""
    return None if name in known else next((each for each in known if _look_alike(name, each)), None)


def _look_alike(one: str, other: str) -> bool:
    """Only the capital I passes for an l, so `desk-it` and `desk-lt` are two names."""
    spellings = (folded, lambda name: folded(name.replace("I", "l")))
    return any(len({spell(name).translate(_GLYPHS) for name in (one, other)}) == 1 for spell in spellings)


def _bring_in_line(tx: Transaction, old: Contract, document: dict[str, Any], in_use: list[Stage]) -> None:
    state = tx.state
    widened = bind_widened_stages(tx, old, in_use)
    for version in state.versions.values():
        _refit(tx, version, old, widened)
    enlist_versions(tx, document, old)
    recall_past(tx, old)
    hand_over(tx)
    if (old.vetoes, old.tools) != (state.contract.vetoes, state.contract.tools):
        # A rule that could not be evaluated may have been mended.
        compare_all_with(tx.db, state.id, "unchecked")
    if state.contract.reader not in (None, old.reader):
        # The new reader has yet to be asked about them.
        compare_all_with(tx.db, state.id, "needs_reading")
    if (sooner := old.outcome_window - state.contract.outcome_window) > 0:
        close_windows_sooner(tx.db, state.id, sooner)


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

    open_to = version.open_to and new.stages[rung_now(version.open_to)].name
    # Segments that are first seen from now on must not start past a requirement.
    free_to = next((rung - 1 for rung, stage in enumerate(new.stages) if rung and stage.requires), len(new.stages))
    entry = version.entry and new.stages[min(rung_now(version.entry), free_to)].name
    set_stages(tx, version, open_to=open_to, entry=entry)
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
