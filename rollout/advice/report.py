"""The making of advice: read the tasks, try the slices, and say what follows."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from comparators.evidence.evidence import Grade
from comparators.statistics.sequential import tasks_needed
from consumers.dead_letters import mostly_rejected
from rollout.advice.automation import SliceSearch, Withheld
from rollout.advice.bars import GateBar, bars_for, stages_to_pass
from rollout.advice.candidates import candidates
from rollout.advice.curves import curves_of
from rollout.advice.faults import weak_spots
from rollout.advice.lines import contract_lines, limits_of, proven_slice
from rollout.advice.model import Advice, ProvenSlice, TrafficPart, WeakSpot, in_a_row
from rollout.advice.setbacks import setbacks
from rollout.advice.traffic import TaskColumns, read_columns
from rollout.advice.worth import worth_of
from rollout.assurance.certificates import load_trust
from rollout.policy.gates import Trust
from rollout.policy.ladder import Segment
from rollout.state.tables import VersionRow
from rollout.state.transaction import View
from rollout.topics.store import found_topics
from shadow.times import DAY, format_time
from shadow.wording import counted, percent

DAYS = 90
_MOST_WITHHELD = 3
_HOW_TO_READ = (
    "The queue offers only the readings that the ladder needs. To prove more, read the unread tasks on the console's "
    "Tasks page."
)


def build_advice(view: View, version: str | None = None, days: int = DAYS) -> Advice:
    """Advise on a version's tasks of so many days, up to the newest. Found topics count as far as they are stored."""
    state, contract, row = view.state, view.state.contract, view.state.version(version)
    columns, trust, alpha = read_columns(view, row.label, days * DAY), load_trust(view), 1 - contract.confidence
    lead, *_ = bars = bars_for(contract, columns, trust)
    seen = [state.segments[id] for id in np.unique(columns.segment).tolist()]

    blockers = list(_blockers(view, row, bars, trust))
    fewest = tasks_needed(0, 0, lead.bar, alpha, 1) or len(columns) + 1
    tried = [] if blockers else candidates(columns, state.segments, found_topics(view), alpha, fewest)
    moved_down = setbacks(view, row.label, columns.at.min(initial=view.now), [each.gate.metric for each in bars])
    search = SliceSearch(contract, state.segments, columns, bars, moved_down)
    chosen = search.choose(tried)
    slices = [proven_slice(each, lead, seen) for each in chosen]
    share = len({place for each in chosen for place in each.taken.tolist()}) / max(1, len(columns))
    spots = weak_spots(view, row.label, bars, seen)
    withheld = search.withheld[:_MOST_WITHHELD]
    to_read = [_part(each, seen) for each in withheld if lead.tally(each.slice.tasks, each.threshold)[Grade.UNREAD]]

    return Advice(
        name=contract.name,
        version=row.label,
        tasks=len(columns),
        since=format_time(columns.at[0]) if len(columns) else None,
        until=format_time(columns.at[-1]) if len(columns) else None,
        metric=lead.gate.measure.key,
        bar=lead.bar,
        summary=_summary(columns, slices, share, spots),
        automate=slices,
        share=share,
        contract_lines=contract_lines(slices, seen),
        stages=[stage.name for stage in contract.stages if stage.mode != "live"],
        fix_first=spots,
        worth=worth_of(view, chosen, lead) if chosen and lead.is_on_quality else None,
        curves=curves_of(lead, state.segments, chosen),
        notes=[
            *blockers,
            *(_why_not(each, seen) for each in withheld),
            *[_HOW_TO_READ] * bool(to_read),
            *_remarks(view, columns, bars),
        ],
        to_read=to_read,
        method=(
            f"A slice is a part of the traffic. Advice tried {sum(len(each.thresholds) for each in tried):,} "
            f"on {counted(len(columns), 'task')}, against the gates of "
            f"{in_a_row([stage.name for stage in stages_to_pass(contract)])}. The chance "
            f"that any is advised by luck is at most {percent(alpha)}. Advice moves nothing: the ladder asks for "
            "its own proof."
        ),
    )


def _blockers(view: View, version: VersionRow, bars: Sequence[GateBar], trust: Trust) -> Iterator[str]:
    """What no share of good tasks makes up for."""
    state = view.state
    if incident := state.incidents.get(version.label) or state.earlier_incident(version):
        yield f"Nothing is advised until a person clears the veto {incident.kind} on task {incident.task_id}."
    for cause in dict.fromkeys(trust.get(each.gate.check) for each in bars):
        if isinstance(cause, str):
            yield f"Nothing is advised, because {cause}."
    for kind, (rejected, of) in mostly_rejected(view.db, state.id).items():
        yield f"Nothing is advised, because {rejected:,} of the last {of:,} {kind} were rejected. See the dead letters."


def _part(withheld: Withheld, seen: Collection[Segment]) -> TrafficPart:
    return TrafficPart(**limits_of(withheld.slice.segment, seen), topic=withheld.slice.topic)


def _why_not(withheld: Withheld, seen: Collection[Segment]) -> str:
    sure = f" from a confidence of {withheld.threshold}" if withheld.threshold else ""
    return f"Not advised: {_part(withheld, seen).where}{sure}, since {withheld.because}."


def _remarks(view: View, columns: TaskColumns, bars: Sequence[GateBar]) -> Iterator[str]:
    if not len(columns):
        return
    every = np.arange(len(columns))
    for metric in dict.fromkeys(
        each.gate.metric for each in bars if not (each.is_implied or each.tally(every, 0).any())
    ):
        yield f"No task counts for the gate on {metric} yet, so no slice can meet it."
    if not bars[0].is_on_quality:
        yield "No gate asks whether the agent's work is right, so nothing is known of what it would save."
    if view.state.contract.pools:
        yield "Advice proves each slice on its own tasks. A segment that is too small for that may pass with its pool."
    if columns.at[-1] < view.now - view.state.contract.stale_after:
        yield f"The newest task is from {format_time(columns.at[-1])[:10]}, and the agent may have changed since."
    if not columns.confidence.any():
        yield "No decision states a confidence as a number from 0 to 1. With one, advice would try thresholds too."


def _summary(columns: TaskColumns, slices: Sequence[ProvenSlice], share: float, spots: Sequence[WeakSpot]) -> str:
    if not len(columns):
        return "There are no tasks to advise on yet."
    summary = "No part of the traffic is proven good enough to automate."
    if slices:
        summary = f"{share:.1%} of the tasks can be automated, in {counted(len(slices), 'slice')}."
    if worst := next((each for each in spots if each.is_proven), None):
        won = f"{counted(worst.to_win, 'task')} can be won"
        is_located = worst.topic or worst.language or worst.cohort
        summary += f" Fix {worst.where} first, where {won}." if is_located else f" {won}, in no one topic or segment."
    return summary
