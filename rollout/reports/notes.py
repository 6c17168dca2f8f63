"""What a reader needs to know to weigh the report's figures."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from sqlalchemy import func, select

from comparators.facts import Facts
from comparators.metrics.catalogue import SIGNAL
from consumers.tables import OUTBOX
from rollout.calls.outages import outages
from rollout.grants.gaps import notes_on_gaps
from rollout.ladder.assessment import Assessment
from rollout.ladder.notices import silent_streams
from rollout.ladder.revisions import waiting_loosening
from rollout.ladder.versions import Isolation, isolation_of
from rollout.policy.admission import why_invalid
from rollout.policy.ladder import OTHER
from rollout.state.state import called_agent
from rollout.state.tables import VersionRow
from rollout.state.transaction import View
from shadow import limits
from shadow.redaction import Redactor
from shadow.store.calls import count_calls
from shadow.store.sql import rows_of
from shadow.store.tables import SIGNALS
from shadow.times import format_time

_MOST_SIGNAL_NAMES = 1000
_ON_ISOLATION: dict[Isolation | None, str] = {
    "partial": "Isolation is partial: on Linux before 6.12 the agent can signal other processes, and end them.",
    "none": "Isolation is none: this version has run without a sandbox, so its own code can make real changes.",
    "not_enforced": "Greenroom does not run this agent, so it cannot keep it from acting by itself.",
    "no_team_code": "Greenroom calls this agent's model itself and runs none of your code, so no sandbox is needed.",
}


def notes(view: View, assessment: Assessment, tasks: Counter[Facts], unmatched: set[str]) -> list[str]:
    """Give the report's notes. `unmatched` names the gated signals that have matched no task."""
    return [
        *_on_the_evidence(view, assessment, tasks),
        *_on_going_live(view, assessment),
        *_on_the_streams(view),
        *(_on_unmatched_signals(view, unmatched) if unmatched else ()),
    ]


def _on_the_evidence(view: View, assessment: Assessment, tasks: Counter[Facts]) -> Iterator[str]:
    state, version = view.state, assessment.version
    stages = {attempt.stage for attempt in state.attempts_of(version)}
    if not version.succeeds and any(state.contract.stage(each).mode == "shadow" for each in stages):
        yield (
            "In shadow, people do not see the draft and write in their own words. So expect a low figure for unchanged,"
            " and go by agreed, which needs readings."
        )
    if any(facts.unseen for facts in tasks):
        yield f"{_why_unseen(view, version)} On a draft stage, a draft that nobody saw does not count as evidence."
    if version.role != "agent":
        yield f"People tend to keep the draft that they saw, which lowers unchanged for {version.label}."
    if OTHER in state.segments.values() and len(state.segments) > limits.SEGMENTS:
        yield f"Past the limit of {limits.SEGMENTS:,} segments, tasks go into “{OTHER}”, which never goes live."
    if note := _ON_ISOLATION.get(isolation_of(state, version)):
        yield note
    if not called_agent(version):
        return
    if late := sum(count for facts, count in tasks.items() if facts.hindsight):
        yield f"On {late:,} of the tasks the agent ran after the person, so its read tools may have shown the answer."
    if owed := count_calls(view.db, state.id, version.label):
        yield f"{owed:,} {'task is' if owed == 1 else 'tasks are'} waiting for the agent."


def _why_unseen(view: View, version: VersionRow) -> str:
    if version.role == "candidate":
        return "Nobody is shown a candidate's drafts."
    if version.label in view.state.rules.called and not view.state.rules.publishes_drafts:
        return f"{version.label} has no outputs.drafts, so its drafts go nowhere."
    return (
        "Some drafts are dated after the person's answer. Give each decision its `at`, or let each outcome say which"
        " version the person `saw`."
    )


def _on_going_live(view: View, assessment: Assessment) -> Iterator[str]:
    state, version = view.state, assessment.version
    if state.ladder.stopped:
        because = Redactor(state.contract.privacy).text(state.ladder.stopped_because or "")
        yield f"{state.ladder.stopped_by} has {state.ladder.stopped} the rollout: {because}"
    if earlier := state.earlier_incident(version):
        yield f"A veto on {earlier.version} is open, and no later version goes live until a person clears it."
    if reason := why_invalid(state.contract, view.now):
        yield f"Nothing goes live, since {reason}."
    if loosening := waiting_loosening(state):
        yield loosening.notice
    for stage in dict.fromkeys(each.stage for each in state.widenings):
        yield f"The contract widens {stage}. The old limits apply until the stage is proven again or approved."
    for other in state.active:
        if other.family == version.label:
            yield f"{version.label} has also answered with {other.model}. Those tasks count for {other.label}."
        elif other.role == "former" and other is not version:
            yield f"{other.label} serves each segment until {state.version().label} has reached the same stage there."


def _on_the_streams(view: View) -> Iterator[str]:
    yield from notes_on_gaps(view)
    yield from outages(view)
    for kind, at in silent_streams(view).items():
        yield f"No {kind} have come since {format_time(at)}."
    failing = select(func.count(), func.max(OUTBOX.c.failure)).where(OUTBOX.c.failure.is_not(None))
    [(count, failure)] = view.db.rows(failing.where(rows_of(OUTBOX, view.state.id)))
    if count:
        yield f"Messages that could not be delivered yet: {count:,} ({failure})."


def _on_unmatched_signals(view: View, metrics: set[str]) -> Iterator[str]:
    query = select(SIGNALS.c.name).distinct().where(rows_of(SIGNALS, view.state.id)).order_by(SIGNALS.c.name)
    names = view.db.column(query.limit(_MOST_SIGNAL_NAMES))
    folded = {name.casefold(): name for name in names}
    for name in sorted(metric.removeprefix(SIGNAL) for metric in metrics) if names else ():
        if name in names:
            advice = "Check the `task_id` or `thread`, and the `at`, of those that came."
        elif near := get_close_matches(name.casefold(), folded, n=1):
            advice = f'Some are named "{folded[near[0]]}"; the gate and the signals must spell it alike.'
        else:
            advice = "All that came have other names."
        yield f'No signal named "{name}" has matched a task, so its rate for people is not shown. {advice}'
