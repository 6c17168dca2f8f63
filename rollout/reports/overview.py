"""A rollout as one page shows it: every segment in a line, and a few of them judged in full."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import select

from comparators.evidence.counters import ALL_DAYS
from comparators.tables import TOTALS
from rollout.ladder.assessment import Assessment, assess
from rollout.ladder.outlines import PAGE, Brief, Outline, load_outline, outline_of
from rollout.ladder.prospects import Prospects
from rollout.policy.forecasts import Prospect
from rollout.policy.gates import Verdict
from rollout.policy.grounds import Ground
from rollout.policy.ladder import Segment
from rollout.reports.model import Report
from rollout.reports.report import report_on
from rollout.reports.segment_sentence import SegmentSentence, segment_sentence
from rollout.state.tables import VersionRow
from rollout.state.transaction import View
from shadow.store.sql import rows_of

#: A segment that is not on the ladder, or has come to its rung since the controller last looked.
_UNJUDGED = Brief("hold", False, 0, 0, False, None)


class SegmentLine(NamedTuple):
    segment: Segment
    stage: str
    is_live: bool
    brief: Brief
    #: Where the segments do not fit on one page, they are looked for only in the chosen ones.
    blockers: Sequence[Ground] = ()

    @property
    def verdict(self) -> Verdict:
        """The verdict of its own gates, whatever a halt makes of it."""
        return "fail" if self.brief.gate_failed else "pass" if self.brief.verdict == "pass" else "hold"

    @property
    def rank(self) -> tuple[bool, ...]:
        """A key for sorting: what needs a person comes first, and then what is live."""
        brief = self.brief
        claims = (brief.gate_failed, brief.unread_sample, brief.more_readings, self.is_live, brief.waiting)
        return tuple(not each for each in claims)


class Overview(NamedTuple):
    #: Its `segments` are only those that were chosen.
    report: Report
    #: All segments, by rank.
    lines: list[SegmentLine]
    #: What is said of each chosen segment.
    sentences: dict[Segment, SegmentSentence]


def build_overview(
    view: View, label: str | None, choose: Callable[[list[SegmentLine]], Collection[Segment]]
) -> Overview:
    """Rank a version's segments, and report in full on those that `choose` picks from them."""
    version = view.state.version(label)
    assessment, outline = None, _stored_outline(view, version)
    if outline is None:
        outline = outline_of(assessment := assess(view, version))
    lines = sorted(_lines(view, version, outline), key=lambda line: (line.rank, line.segment))
    chosen = choose(lines)
    assessment = assessment or _assess_some(view, version, outline, chosen)
    prospects = Prospects(view, assessment)
    judged = {each.segment for each in lines} if len(view.state.segments) <= PAGE else set(chosen)
    lines = [_with_prospect(each, prospects.of(each.segment)) if each.segment in judged else each for each in lines]
    report = report_on(view, assessment, prospects, chosen)
    report.readings_wanted = outline.readings_wanted
    if report.halted:
        # A halt fails every gate. The page says so once, and shows what each gate's own evidence says.
        for each in report.segments:
            for gate, own in zip(each.gates, prospects.of(each.segment).gates, strict=True):
                gate.verdict, gate.reason = own.verdict, own.reason
    sentences = {each.segment: segment_sentence(each, prospects.of(each.segment)) for each in report.segments}
    return Overview(report, lines, sentences)


def readings_wanted(view: View, version: VersionRow) -> int:
    """Say about how many readings a version needs, without judging many segments."""
    return (_stored_outline(view, version) or assess(view, version)).readings_wanted


def _with_prospect(line: SegmentLine, prospect: Prospect) -> SegmentLine:
    return line._replace(brief=line.brief._replace(needs_tasks=bool(prospect.more_tasks)), blockers=prospect.blockers)


def _stored_outline(view: View, version: VersionRow) -> Outline | None:
    return load_outline(view, version.label) if len(view.state.segments) > PAGE else None


def _lines(view: View, version: VersionRow, outline: Outline) -> list[SegmentLine]:
    state = view.state
    live = {stage.name for stage in state.contract.stages if stage.mode == "live"}
    has_tasks = rows_of(TOTALS, state.id, version=version.label, day=ALL_DAYS) & (TOTALS.c.tasks > 0)
    ids = view.db.column(select(TOTALS.c.segment).distinct().where(has_tasks))
    lines = {id: SegmentLine(state.segments[id], state.contract.stages[0].name, False, _UNJUDGED) for id in ids}
    for row in state.attempts_of(version):
        lines[row.segment] = SegmentLine(
            state.segments[row.segment], row.stage, row.stage in live, outline.briefs.get(row.id, _UNJUDGED)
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
