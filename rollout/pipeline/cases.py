"""A page of cases, and the steps that `ingest` takes on it. A case is one version's comparison on one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from comparators import comparison
from comparators.comparison import NO_VETO, Live, Rules, note_shown
from comparators.erased import compare_erased
from comparators.evidence.counters import Comparison, CounterChanges, load_comparisons
from comparators.judges.model_readings import ModelReadings
from comparators.judges.samples import JudgedSamples
from comparators.readings import bind_readings
from rollout.grants.admission import Admissions, Pick
from rollout.grants.gaps import why_not_after_gap
from rollout.grants.grants import grants_of, publish_draft
from rollout.grants.incidents import raise_veto
from rollout.grants.obstacles import with_unchecked_copy
from rollout.grants.receipts import confirm_by_echo, unauthorised_among
from rollout.pipeline.erasure import erase_records
from rollout.policy.admission import Refusal
from rollout.policy.guardrails import has_overreached
from rollout.policy.vetoes import Proposal, could_be_vetoed
from rollout.state.signal_stream import with_heard
from rollout.state.transaction import Transaction
from shadow.store.records import TaskRecords, erased_among, erased_in, load_task_records, load_tasks, note_unmatched
from shadow.store.silence import mark_silent
from shadow.telemetry import conventions
from shadow.telemetry.spans import is_tracing
from shadow.telemetry.task_traces import add_to_traces

Case = tuple[Comparison, TaskRecords]
#: A task's id and a version's label.
Key = tuple[str, str]


@dataclass(slots=True)
class Cases:
    rules: Rules
    tasks: dict[str, TaskRecords]
    all: list[Case]
    #: Those with a decision that can be read. One that is erased can be neither vetoed, nor shown, nor granted.
    decided: list[Case]
    #: The tasks that have lost any text, and those of them whose input or decision is gone.
    erased: set[str]
    unreadable: set[str]
    #: Whether anything was stored about any of them before this batch.
    has_a_past: bool
    #: What `veto` found: the rules that could not be evaluated, and whether each decision overreached.
    unchecked: dict[Key, str] = field(default_factory=dict)
    overreach: dict[Key, bool] = field(default_factory=dict)
    proposals: dict[Key, Proposal] = field(default_factory=dict)


def load_cases(
    tx: Transaction, ids: list[str], at_hand: Mapping[str, TaskRecords] = {}, assigned: Sequence[Comparison] = ()
) -> Cases:
    """Load all that is stored about these tasks, but for what is `at_hand`. Notes those that have not come."""
    db, rollout, rules = tx.db, tx.state.id, tx.state.rules
    if rules.signal_windows:
        rules = with_heard(db, rollout, rules)
    unreadable, erased = erased_among(db, rollout, ids) if tx.state.has_erased else (set(), set())
    if erased:  # A reply that names only its thread is not known to be theirs until it has been linked.
        erase_records(tx.writer, erased_in(db, rollout, "tasks", list(erased)))
    fresh = {id: at_hand[id] for id in ids if id in at_hand} if at_hand else {}
    tasks = load_task_records(db, rollout, others := [id for id in ids if id not in fresh] if fresh else ids)
    rows = load_comparisons(db, rollout, others if len(others) == len(tasks) else list(tasks))
    tasks |= fresh
    if len(tasks) < len(ids):
        note_unmatched(db, rollout, [id for id in ids if id not in tasks])
    rows += [row for row in assigned if row.task_id in tasks and not row.is_stored]
    if rules.outcomes.on_silence == "did_nothing":
        mark_silent(db, rollout, tasks.values(), rules.window, tx.now)
    cases = [(row, tasks[row.task_id]) for row in rows + _unasked(rows, tasks)]
    note_shown(cases, rules)
    if reviewed := [task for task in tasks.values() if task.reviews and task.id not in erased]:
        bind_readings(tx.writer, rules, reviewed)
    decided = [(row, task) for row, task in cases if row.version in task.decisions and task.id not in unreadable]
    return Cases(rules, tasks, cases, decided, erased, unreadable, bool(others))


def veto(tx: Transaction, cases: Cases) -> None:
    """Raise the vetoes that decisions earn. Each is held to the rules of its day, so a stricter one spares the past."""
    contract = tx.state.contract
    due = [
        (row, task)
        for row, task in cases.decided
        if could_be_vetoed(contract, task.decisions[row.version])
        and (row.known.did is None or _was_unchecked(row) or 0 < tx.replay == task.replay)
    ]
    if cases.has_a_past:
        keys = ((task.id, row.version) for row, task in cases.all)
        cases.unchecked = dict.fromkeys(with_unchecked_copy(tx, keys), "on a second decision")
    for (id, version), proposal in _proposals(tx, cases, due).items():
        found = proposal.inspection
        for each in found.vetoes:
            raise_veto(tx, version, id, each, proposal.decision.at)
        if found.unchecked:
            cases.unchecked[id, version] = found.unchecked
        cases.overreach[id, version] = has_overreached(proposal, found)


def admit(tx: Transaction, cases: Cases) -> None:
    """Grant the new decisions that were picked to go live, and publish the drafts."""
    state = tx.state
    modes = ("live", "draft") if state.contract.outputs.drafts else ("live",)
    due = [
        (row, task)
        for row, task in cases.decided
        if row.mode in modes and row.known.did is None and not _has_rival(row, task, cases.rules)
    ]
    due.sort(key=lambda case: (case[1].at, case[0].position or 0))
    proposals, refusals = _proposals(tx, cases, due), {}
    if due:
        admissions = Admissions(tx, [task.id for _, task in due])
        for row, task in due:
            proposal = proposals[task.id, row.version]
            if row.mode == "live":
                if isinstance(ruling := admissions.decide(Pick(proposal, row, task.segment)), Refusal):
                    refusals[task.id, row.version] = ruling.reason
            elif not proposal.decision.error and not admissions.obstacles.is_moot(task.id):
                stopped = why_not_after_gap(tx, proposal.task) or state.why_stopped(state.versions[row.version])
                publish_draft(tx, proposal.decision, proposal.task.thread, stopped)
        admissions.write()
    if is_tracing():
        _trace_admissions(tx, cases, proposals, refusals)


def compare(tx: Transaction, cases: Cases, changes: CounterChanges) -> None:
    """Work out each case's facts anew, store those that have changed, and count the difference in `changes`."""
    rules, now, erased, unchecked, overreach = cases.rules, tx.now, cases.erased, cases.unchecked, cases.overreach
    live = _live(tx, cases)
    reported = {task.id: task.shown for task in cases.tasks.values() if task.receipts}
    unauthorised = unauthorised_among(tx, reported) if reported else ()
    samples = JudgedSamples(tx.writer, rules.judges, cases.all, cases.unreadable) if rules.judges else None
    readings = ModelReadings(tx.writer, rules, rules.reader, list(cases.tasks)) if rules.reader else None
    traced, is_traced = [], is_tracing()
    for old, task in cases.all:
        key = (task.id, old.version)
        if task.id in erased:
            is_readable = task.id not in cases.unreadable
            facts, due = compare_erased(task, old, rules, now, unchecked.get(key), live.get(task.id), is_readable)
        else:
            facts, due = comparison.compare(task, old, rules, now, unchecked.get(key), live.get(task.id))
        if (overreached := overreach.get(key, old.known.overreach)) or key in unauthorised:
            facts = facts._replace(overreach=overreached, unauthorised=key in unauthorised)
        if samples:
            facts = samples.add_to(facts, old, changes)
        if readings and facts.needs_reading:
            facts = readings.add_to(facts, old, task, is_erased=task.id in erased)
        if is_traced and facts.kind not in ("pending", old.known.kind):
            traced.append((task.id, conventions.comparison(old.version, facts.kind)))
        changes.update(task, old, facts, due)
        if heard_at := task.heard_at:
            # A time in the future must not keep the evidence fresh until then.
            changes.hear(old, min(heard_at, now))
    changes.write_comparisons(tx.db)
    if readings:
        readings.write()
    if traced:
        add_to_traces(tx.db, tx.state.id, traced)


def _unasked(rows: list[Comparison], tasks: dict[str, TaskRecords]) -> list[Comparison]:
    """A decision that nobody waited for gets a comparison too, which is no evidence."""
    assigned = {(each.task_id, each.version) for each in rows}
    return [
        Comparison(task.id, version, is_stored=False)
        for task in tasks.values()
        for version in task.decisions
        if version and (task.id, version) not in assigned
    ]


def _proposals(tx: Transaction, cases: Cases, due: list[Case]) -> dict[Key, Proposal]:
    """A task's input is loaded only for these, and each proposal is made once."""
    state, made = tx.state, cases.proposals
    if missing := [(row, task) for row, task in due if (task.id, row.version) not in made]:
        for whole in load_tasks(tx.db, state.id, list({task.id for _, task in missing if not task.whole})):
            cases.tasks[whole.id].whole = whole
        for row, task in missing:
            assert task.whole
            decision = task.decisions[row.version]
            made[task.id, row.version] = Proposal(state.contract, task.whole, decision, state.subject_key)
    return {(task.id, row.version): made[task.id, row.version] for row, task in due}


def _was_unchecked(row: Comparison) -> bool:
    """Or would be, but for a review that another may yet contest."""
    return row.known.unchecked is not None or row.known.has(NO_VETO)


def _has_rival(row: Comparison, task: TaskRecords, rules: Rules) -> bool:
    """Whether its version has also decided the task under another model, which may have set someone to work on it."""
    family = rules.families.get(row.version, row.version)
    return any(other != row.version and rules.families.get(other, other) == family for other in task.decisions)


def _live(tx: Transaction, cases: Cases) -> dict[str, Live]:
    picked = [task.id for row, task in cases.all if row.mode == "live"]
    live = {}
    for grant in grants_of(tx, picked) if picked else ():
        task = cases.tasks[grant.task_id]
        if grant.state == "redeemed" and grant.went is None and any(each.own for each in task.outcomes):
            confirm_by_echo(tx, grant, task.decisions[grant.version])
        if grant.state in ("open", "redeemed"):
            live[grant.task_id] = Live(grant.version, "granted" if grant.state == "open" else grant.went or "redeemed")
    return live


def _trace_admissions(tx: Transaction, cases: Cases, asked: dict[Key, Proposal], refusals: dict[Key, str]) -> None:
    """What became of each new decision. One that was picked and did not go live is `refused`."""
    steps = []
    for row, task in cases.decided:
        if row.known.did is None and row.known.kind != "agent_errors":
            reason = refusals.get(key := (task.id, row.version))
            mode = "refused" if row.mode == "live" and (reason or key not in asked) else row.mode
            steps.append((task.id, conventions.admission(row.version, mode, reason)))
    add_to_traces(tx.db, tx.state.id, steps)
