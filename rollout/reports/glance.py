"""A rollout as one page shows it: every segment in a line, and a few of them judged in full."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from rollout.ladder.assessment import Assessment, assess
from rollout.ladder.outlines import PAGE, Brief, Outline, load_outline, outline_of
from rollout.policy.gates import Verdict
from rollout.policy.ladder import Segment
from rollout.reports.model import Report
from rollout.reports.report import report_on
from rollout.state.tables import VersionRow
from rollout.state.transaction import View

#: A segment that is not on the ladder, or has come to its rung since the controller last looked.
_UNJUDGED = Brief("hold", False, 0, 0, False, None)


class SegmentLine(NamedTuple):
    segment: Segment
    is_live: bool
    brief: Brief

    @property
    def verdict(self) -> Verdict:
        """That of its own gates, whatever a halt makes of it."""
        return "fail" if self.brief.gate_failed else "pass" if self.brief.verdict == "pass" else "hold"

    @property
    def rank(self) -> tuple[bool, ...]:
        """What needs a person comes first, and then what is live."""
        brief = self.brief
        claims = (brief.gate_failed, brief.unread_sample, brief.more_readings, self.is_live, brief.waiting)
        return tuple(not each for each in claims)


class Glance(NamedTuple):
    #: Its `segments` are only those that were chosen.
    report: Report
    #: All of them, by rank.
    lines: list[SegmentLine]


def glance(view: View, label: str | None, choose: Callable[[list[SegmentLine]], Collection[Segment]]) -> Glance:
    state, version = view.state, view.state.version(label)
    assessment, outline = None, _stored_outline(view, version)
    if outline is None:
        outline = outline_of(assessment := assess(view, version))
    lines = sorted(_lines(view, version, outline), key=lambda line: (line.rank, line.segment))
    chosen = choose(lines)
    assessment = assessment or _assess_some(view, version, outline, chosen)
    report = report_on(view, assessment, chosen)
    report.readings_wanted = outline.readings_wanted
    if state.why_halted(version):
        # A halt fails every gate. The page says so once, and shows what each gate's own evidence says.
        judged = {each.segment: each.judgement.gates for each in assessment.standings}
        for segment in report.segments:
            for gate, own in zip(segment.gates, judged.get(Segment(segment.language, segment.cohort), ()), strict=True):
                gate.verdict, gate.reason = own.verdict, own.reason
    return Glance(report, lines)


def readings_wanted(view: View, version: VersionRow) -> int:
    return (_stored_outline(view, version) or assess(view, version)).readings_wanted


def _stored_outline(view: View, version: VersionRow) -> Outline | None:
    return load_outline(view, version.label) if len(view.state.segments) > PAGE else None


def _lines(view: View, version: VersionRow, outline: Outline) -> list[SegmentLine]:
    state = view.state
    live = {stage.name for stage in state.contract.stages if stage.mode == "live"}
    sql = "SELECT DISTINCT segment FROM totals WHERE rollout = ? AND version = ? AND day = -1 AND tasks > 0"
    lines = {
        id: SegmentLine(state.segments[id], False, _UNJUDGED) for (id,) in view.db.rows(sql, state.id, version.label)
    }
    for row in state.attempts_of(version):
        lines[row.segment] = SegmentLine(
            state.segments[row.segment], row.stage in live, outline.briefs.get(row.id, _UNJUDGED)
        )
    return list(lines.values())


def _assess_some(view: View, version: VersionRow, outline: Outline, segments: Collection[Segment]) -> Assessment:
    """What the ladder does next depends on all segments, so that part is the outline's."""
    state = view.state
    attempts = {key: row for key, row in state.attempts.items() if state.segments[row.segment] in segments}
    assessment = assess(replace(view, state=replace(state, attempts=attempts)), version)
    waiting = {
        each.segment: because
        for each in assessment.standings
        if each.judgement.verdict == "pass" and (because := outline.briefs.get(each.own.row.id, _UNJUDGED).waiting)
    }
    wanted = outline.wants_approval
    closed = [stage.name for stage in state.contract.stages[state.rung(version.open_to) + 1 :]]
    is_approved = any((each.version, each.stage) == (version.label, wanted) for each in state.approvals)
    if wanted not in closed or is_approved or state.ladder.stopped or state.why_halted(version):
        wanted = None
    return replace(assessment, step=replace(assessment.step, waiting=waiting, wants_approval=wanted))
