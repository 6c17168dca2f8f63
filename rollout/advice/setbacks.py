"""The segments that went live and were moved down, for a cause that people's work does not show."""

from collections.abc import Collection

from rollout.policy.ladder import Segment
from rollout.reports.timeline import TimelineEntry, timeline
from rollout.state.actors import GREENROOM
from rollout.state.transaction import View
from shadow.times import format_time

_MOST_READ = 5000


def setbacks(view: View, version: str, since: float, tested: Collection[str]) -> dict[int, str]:
    """What befell each segment that is not live again. The gates on the `tested` metrics are for advice to judge."""
    state, found = view.state, dict[int, str]()
    live = {stage.name for stage in state.contract.stages if stage.mode == "live"}
    down = {
        state.segments[each.segment]: each.segment
        for each in state.attempts_of(state.versions[version])
        if each.stage not in live
    }
    for entry in timeline(view, ["demoted"], limit=_MOST_READ):
        move = entry.details
        segment = Segment(move.get("language", ""), move.get("cohort", ""))
        is_its_own = move.get("version") == version and move.get("from_stage") in live and entry.at >= since
        if is_its_own and segment in down and (cause := _cause(entry, tested)):
            day = format_time(entry.at)[:10]
            found.setdefault(down[segment], f"{segment} was moved down from {move['from_stage']} on {day}, {cause}")
    return found


def _cause(entry: TimelineEntry, tested: Collection[str]) -> str | None:
    if entry.actor != GREENROOM:
        return "by a person"
    failed = (each["metric"] for each in entry.details.get("gates", ()) if each["verdict"] == "fail")
    return next((f"by the gate on {each}" for each in failed if each not in tested), None)
