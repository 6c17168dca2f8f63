"""All rollouts, one rollout, and one segment."""

from fastapi import APIRouter, Response

from comparators.metrics.catalogue import CATALOGUE
from rollout.api.roster import Named, WithinReach
from rollout.contract.model import ImpliedGate
from rollout.ladder.outlines import PAGE
from rollout.policy.gates import Verdict
from rollout.policy.ladder import Segment
from rollout.reports.attention import AttentionItem, needs, stops
from rollout.reports.model import Report
from rollout.reports.overview import SegmentLine, build_overview
from rollout.reports.report import gated_measures
from rollout.reports.timeline import MOVES, STEPS, timeline
from rollout.reports.trends import Trends
from rollout.state.transaction import View
from rollout.web.charts import charts
from rollout.web.drift_findings import unseen_drift
from rollout.web.pages import Offset, Page, Visitor, page_of, permissions_of, roles_of_versions
from shadow.errors import NotFound

router = APIRouter()


@router.get("/")
def rollouts(visit: Visitor, reached: WithinReach) -> Response:
    listed = []
    for served in reached:
        stopped = stops(served.rollout.database, served.rollout.name)
        with served.rollout.view() as view:
            report, lines, _ = build_overview(view, None, lambda lines: [each.segment for each in lines[:PAGE]])
            listed.append((report, [*stopped, *_needs(view, report, lines)], view.state.contract.scope, lines))
    listed.sort(key=lambda each: (not any(need.is_urgent for need in each[1]), not each[1], each[0].name))
    may_on = {report.name: permissions_of(visit.principal.on(report.name)) for report, *_ in listed}
    return visit.page("rollouts.html", rollouts=listed, may_on=may_on)


@router.get("/rollouts/{name}")
def rollout(
    visit: Visitor,
    served: Named,
    version: str | None = None,
    q: str = "",
    verdict: Verdict | None = None,
    stage: str | None = None,
    offset: Offset = 0,
) -> Response:
    """Segments that fit on one page are a grid with charts. More are a list, with those first that need a person."""

    def page(lines: list[SegmentLine]) -> Page[Segment]:
        words = q.casefold().split()
        alike = [each for each in lines if verdict in (None, each.verdict) and stage in (None, each.stage)]
        names = {each.segment: f"{each.segment.language} {each.segment}".casefold() for each in alike}
        found = [segment for segment, name in names.items() if all(word in name for word in words)]
        return page_of(lambda limit, offset: found[offset : offset + limit], offset, PAGE)

    with served.rollout.view() as view:
        state, contract = view.state, view.state.contract
        report, lines, sentences = build_overview(view, version, lambda lines: page(lines).items)
        is_grid = len(lines) <= PAGE and not (q or verdict or stage or offset)
        trends = Trends(view, report.version) if len(lines) <= PAGE else None
        return visit.page(
            "rollout.html",
            report=report,
            contract=contract,
            version=version,
            versions=roles_of_versions(view),
            needs=_needs(view, report, lines),
            is_paused=state.ladder.stopped == "paused",
            # A veto on the version shown leaves the others running.
            is_running=any(state.why_halted(each) is None for each in state.active),
            lines=lines,
            page=None if is_grid else page(lines),
            q=q,
            only={"verdict": verdict, "stage": stage},
            measures=gated_measures(contract),
            cards={s.segment: (s, charts(contract, s, trends), sentences[s.segment]) for s in report.segments},
            steps=timeline(view, STEPS, limit=15),
        )


@router.get("/rollouts/{name}/segment")
def segment(visit: Visitor, served: Named, language: str, cohort: str, version: str | None = None) -> Response:
    wanted = Segment(language, cohort)
    with served.rollout.view() as view:
        report, _, sentences = build_overview(view, version, lambda lines: {wanted} & {each.segment for each in lines})
        if not report.segments:
            raise NotFound(f"{report.version} has no segment “{wanted}”")
        [found] = report.segments
        moves = timeline(view, MOVES, limit=2000)
        own = {"language": language, "cohort": cohort, "version": report.version}.items()
        contract = view.state.contract
        gates = charts(contract, found, Trends(view, report.version, wanted))
    steps = [each for each in moves if own <= each.details.items()][:20]
    implied = [each.metric for each in contract.gates_of(contract.stage(found.stage)) if isinstance(each, ImpliedGate)]
    return visit.page(
        "segment.html",
        report=report,
        contract=contract,
        segment=found,
        sentence=sentences[wanted],
        measures=CATALOGUE | gated_measures(contract),
        version=version,
        gates=gates,
        implied=implied,
        steps=steps,
    )


def _needs(view: View, report: Report, lines: list[SegmentLine]) -> list[AttentionItem]:
    return [*needs(view, report, lines), *unseen_drift(view)]
