"""All rollouts, one rollout, and one segment."""

from fastapi import APIRouter, Response

from rollout.api.served import Named
from rollout.contract.gates import ImpliedGate
from rollout.contract.model import Contract
from rollout.control.judging import assess
from rollout.control.turn import View
from rollout.policy.ladder import Segment
from rollout.reports.attention import needs
from rollout.reports.building import build_report, gated_measures
from rollout.reports.model import GateReport, Report, SegmentReport
from rollout.reports.timeline import STEPS, happenings
from rollout.reports.trends import Trends
from rollout.web.charts import Chart, chart
from rollout.web.pages import Visitor, roles_of_versions
from shadow.errors import NotFound

router = APIRouter()

#: With more segments than this, the grid leaves the charts to each one's own page.
_MOST_CHARTED = 40


@router.get("/")
def rollouts(visit: Visitor) -> Response:
    listed = []
    for served in visit.request.app.state.served.values():
        with served.rollout.view() as view:
            report = build_report(view)
            listed.append((report, list(needs(view, report)), view.state.contract.scope))
    listed.sort(key=lambda each: (not any(need.is_urgent for need in each[1]), not each[1], each[0].name))
    return visit.page("rollouts.html", rollouts=listed)


@router.get("/rollouts/{name}")
def rollout(visit: Visitor, served: Named, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        report, state, contract = _report(view, version), view.state, view.state.contract
        trends = Trends(view, report.version) if len(report.segments) <= _MOST_CHARTED else None
        return visit.page(
            "rollout.html",
            report=report,
            contract=contract,
            version=version,
            versions=roles_of_versions(view),
            needs=list(needs(view, report)),
            is_paused=state.ladder.stopped == "paused",
            # A veto on the version shown leaves the others running.
            is_running=any(state.why_halted(each) is None for each in state.active),
            cells={(each.language, each.cohort): (each, _gates(contract, each, trends)) for each in report.segments},
            steps=happenings(view, list(STEPS), limit=15),
        )


@router.get("/rollouts/{name}/segment")
def segment(visit: Visitor, served: Named, language: str, cohort: str, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        report = _report(view, version)
        found = next((each for each in report.segments if (each.language, each.cohort) == (language, cohort)), None)
        if found is None:
            raise NotFound(f"{report.version} has no segment {Segment(language, cohort)}")
        moves = happenings(view, ["promoted", "demoted", "restarted", "left_pool"], limit=2000)
        own = {"language": language, "cohort": cohort, "version": report.version}.items()
        contract = view.state.contract
        gates = _gates(contract, found, Trends(view, report.version))
    steps = [each for each in moves if own <= each.details.items()][:20]
    implied = [each.metric for each in contract.gates_of(contract.stage(found.stage)) if isinstance(each, ImpliedGate)]
    return visit.page(
        "segment.html",
        report=report,
        contract=contract,
        segment=found,
        version=version,
        gates=gates,
        implied=implied,
        steps=steps,
    )


def _report(view: View, version: str | None) -> Report:
    """A halt fails every gate. The page says so once, and shows what each gate's own evidence says."""
    report = build_report(view, version)
    if report.halted:
        judged = {each.segment: each.judgement.gates for each in assess(view, view.state.version(version)).standings}
        for segment in report.segments:
            for gate, own in zip(segment.gates, judged.get(Segment(segment.language, segment.cohort), ()), strict=True):
                gate.verdict, gate.reason = own.verdict, own.reason
    return report


def _gates(contract: Contract, segment: SegmentReport, trends: Trends | None) -> list[tuple[GateReport, Chart | None]]:
    measures = gated_measures(contract)
    charted = []
    for gate in segment.gates:
        drawn = None
        if trends:
            points = trends.of(Segment(segment.language, segment.cohort), measures[gate.measure])
            drawn = chart(points, gate.bar, trends.first_day, trends.last_day)
        charted.append((gate, drawn))
    return charted
