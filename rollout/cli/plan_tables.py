"""A plan in a terminal: when each stage opens, what each segment needs, and what the plan assumes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from comparators.metrics.catalogue import SIGNAL
from rollout.cli.tables import labelled, show, styled, table_of
from rollout.planning.model import Plan, SegmentPlan, SignalPlan, Stay
from shadow.wording import segment_name

_NAMES_SHOWN = 5
_PACE, _READINGS = ("From day", "Tasks", "Days", "If slow"), ("Readings", "Sample")
_LEGEND = (
    '"Tasks" and "Days" are enough to pass the stage half of the time, and the days under "If slow" nine times in ten.'
    ' "Set by" names the metric, or the setting in the contract, that takes longest.'
)
_READINGS_LEGEND = (
    ' In a reading, a person checks whether a draft means the same as the reply that was sent. "Readings" are needed'
    ' once, to pass the stage. Those under "Sample" are needed every day, for as long as the segment stays there.'
)


def print_plan(plan: Plan) -> None:
    show(styled(f"A plan for {plan.name}", "bold"), "", *_findings(plan))
    has_readings = any(stay.readings or stay.sample_per_day for each in plan.segments for stay in each.stages)
    headings = ("Stage", *_PACE, "Set by", *(_READINGS if has_readings else ()))
    alike = defaultdict(list)
    for each in plan.segments:
        rows = tuple(row[: len(headings)] for row in _rows(each))
        alike[each.per_day, each.pool, _stop(each), rows].append(each)
    for (*_, stop, rows), members in alike.items():
        show(styled(_title(members), "bold"), table_of(headings, rows, right=_PACE + _READINGS))
        if stop:
            show(styled(stop, "red"))
        show("")
    show(styled(_LEGEND + (_READINGS_LEGEND if has_readings else ""), "dim"), "")
    show(styled("What the plan assumes", "bold"), labelled(("•", each) for each in plan.assumptions))


def _findings(plan: Plan) -> Iterator[str]:
    if opened := [f"{each.name} on day {_figure(each.opens_on_day)}" for each in plan.stages if each.opens_on_day]:
        yield from (f"The first segment reaches {', '.join(opened)}.", "")
    # Stages open in their order, so the first that never does explains those after it.
    if closed := next((each for each in plan.stages if each.reason), None):
        ending = "has no forecast" if closed.blocked else "never opens"
        yield from (f"The stage {closed.name} {ending}, because {closed.reason}.", "")
    for stage in plan.stages:
        for gate in stage.against_people:
            yield from (_signals(stage.name, gate), "")


def _signals(stage: str, gate: SignalPlan) -> str:
    text = (
        f"On {stage}, a segment needs about {gate.signals:,} signals ({gate.slow_signals:,} if slow), on the agent's"
        f" tasks and people's together, to prove {gate.metric} at most {gate.at_most_times_people:g} times people's"
        f" rate. That is some {gate.tasks:,} tasks, and more if some of the picked ones do not go live."
    )
    if gate.tasks_if_returning is None:
        return text
    return (
        f"{text} If the same customers keep coming back, it is {gate.tasks_if_returning:,}; pick_by: task avoids that."
    )


def _stop(segment: SegmentPlan) -> str | None:
    """Why the segment's table ends early."""
    if segment.blockers:
        causes = " ".join(str(each["sentence"]) for each in segment.blockers)
        return f"There is no forecast from {segment.stages[-1].stage} on. {causes}"
    if not segment.never:
        return None
    return f"{segment.never[0]} {'has no forecast' if segment.blocked else 'is never reached'}: {segment.reason}."


def _title(alike: Sequence[SegmentPlan]) -> str:
    """Name segments that have the same figures, and so share a table."""
    names = "; ".join(segment_name(each.language, each.cohort) for each in alike[:_NAMES_SHOWN])
    more = f"; and {len(alike) - _NAMES_SHOWN:,} more" if alike[_NAMES_SHOWN:] else ""
    pool = f", in the pool {alike[0].pool}" if alike[0].pool else ""
    return f"{names}{more} ({_figure(alike[0].per_day)} tasks a day{' each' if alike[1:] else ''}{pool})"


def _rows(segment: SegmentPlan) -> Iterator[tuple[str, ...]]:
    stopped = "blocked" if segment.blocked else "never" if segment.never else ""
    for stay in segment.stages:
        pace = "", stopped, "", "", ""
        if stay.days is not None and stay.slow_days is not None:
            days = _figure(stay.days), _figure(stay.slow_days)
            pace = f"{stay.tasks:,}", *days, _set_by(stay), f"{stay.readings:,}"
        yield stay.stage, _figure(stay.from_day), *pace, _figure(stay.sample_per_day)
    yield from ((stage, stopped) for stage in segment.never)


def _set_by(stay: Stay) -> str:
    is_signal = stay.signals and (stay.set_by or "").startswith(SIGNAL)
    return f"{stay.set_by} ({stay.signals:,} signals)" if is_signal else stay.set_by or ""


def _figure(number: float) -> str:
    if 0 < number < 0.05:
        return "<0.1"
    return f"{number:,.0f}" if number >= 100 else f"{number:.1f}".removesuffix(".0")
