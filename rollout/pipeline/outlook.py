"""The mode that a task would get, without storing it or looking at a decision."""

from typing import NamedTuple

from rollout.assurance.requirements import Requirements
from rollout.contract.model import Mode
from rollout.pipeline.assignment import by_precedence, contender, sampled
from rollout.policy.admission import why_invalid
from rollout.policy.ladder import OTHER, Segment
from rollout.policy.routing import Contender, route, segment_for
from rollout.state.tables import VersionRow
from rollout.state.transaction import View
from shadow import limits
from shadow.records import Task

_WIDEST_FIRST: tuple[Mode, ...] = ("live", "draft", "shadow")


class Outlook(NamedTuple):
    mode: Mode
    version: str
    stage: str
    #: Why a task that was picked would not go live.
    obstacle: str | None = None


def outlook_of(view: View, task: Task) -> Outlook:
    """The mode under the version that would serve the task."""
    state = view.state
    ids = state.segment_ids
    segment = segment_for(state.contract, ids, task.language, task.cohort)
    if segment not in ids and len(ids) >= limits.SEGMENTS:
        segment = OTHER
    placed = [_placed(view, version, segment, ids.get(segment)) for version in by_precedence(state)]
    contenders = [each for each in placed if each and sampled(state, each.version, task.id)]
    if not contenders:
        return Outlook("shadow", state.version().label, state.contract.stages[0].name)
    modes = [(route(state.contract, task, each, contenders).mode, each) for each in contenders]
    mode, serving = min(modes, key=lambda each: _WIDEST_FIRST.index(each[0]))
    version, stage = state.versions[serving.version], serving.rung.name
    if mode != "live":
        return Outlook(mode, version.label, stage)
    obstacle = state.why_stopped(version) or why_invalid(state.contract, view.now)
    if not obstacle and version.role == "agent":
        obstacle = Requirements(view, version).unmet(stage, segment.language)
    return Outlook(serving.rung.fallback if obstacle else mode, version.label, stage, obstacle)


def _placed(view: View, version: VersionRow, segment: Segment, id: int | None) -> Contender | None:
    state = view.state
    if attempt := state.attempts.get((version.label, id or 0)):
        return contender(state, version, state.rung(attempt.stage))
    return None if version.role == "former" else contender(state, version, state.entry_of(version, segment))
