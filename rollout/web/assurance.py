"""A version's behaviour, its tests and its judges."""

from datetime import date

from fastapi import APIRouter, Response

from rollout.api.roster import Named
from rollout.assurance.cases import case_from_incident, case_from_task
from rollout.assurance.runs.scenarios import as_yaml
from rollout.assurance.standings import build_assurance, earlier_runs, load_run, newest_failures, standing_of, standings
from rollout.reports.behaviour import build_behaviour
from rollout.reports.behaviour_model import Cut
from rollout.reports.cuts import days_of
from rollout.reports.search import topics_to_offer
from rollout.state.state import TRIAL
from rollout.web.pages import Visitor, roles_of_versions
from shadow.errors import InputError

router = APIRouter()


@router.get("/rollouts/{name}/behaviour")
def behaviour(
    visit: Visitor,
    served: Named,
    version: str = "",
    language: str = "",
    cohort: str = "",
    topic: str = "",
    label: str = "",
    week: str = "",
) -> Response:
    try:
        day = date.fromisoformat(week) if week else None
    except ValueError:
        raise InputError("give the week as one of its days, such as 2026-12-01") from None
    cut = Cut(
        language=language or None, cohort=cohort or None, topic=topic or None, label=label.strip() or None, week=day
    )
    with served.rollout.view() as view:
        segments = view.state.segments.values()
        choices = {
            "language": sorted({each.language for each in segments}),
            "cohort": sorted({each.cohort for each in segments}),
            "topic": list(dict.fromkeys(filter(None, [*topics_to_offer(view), topic]))),
        }
        report = build_behaviour(view, version or None, cut)
        versions = list(view.state.versions)
    return visit.page("behaviour.html", report=report, choices=choices, versions=versions, days=days_of(cut))


@router.get("/rollouts/{name}/tests")
def tests(visit: Visitor, served: Named, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        label = view.state.version(version).label
        return visit.page("tests.html", version=label, versions=roles_of_versions(view), tests=standings(view, label))


@router.get("/rollouts/{name}/tests/{id}")
def run(visit: Visitor, served: Named, id: int) -> Response:
    with served.rollout.view() as view:
        test, ran, result = load_run(view, id)
        others = [each for each in earlier_runs(view, test) if each.id != id]
        standing = standing_of(view, test, ran.version)
    template = f"run_{test.partition(':')[0]}.html"
    return visit.page(template, test=test, run=ran, result=result, others=others, standing=standing)


@router.get("/rollouts/{name}/judges")
def judges(visit: Visitor, served: Named, version: str | None = None) -> Response:
    with served.rollout.view() as view:
        report = build_assurance(view, version)
        failures = {each.name: newest_failures(view, each.name, report.version) for each in report.checks}
        return visit.page(
            "judges.html", report=report, failures=failures, versions=roles_of_versions(view), trial=TRIAL
        )


@router.get("/rollouts/{name}/case")
def case(
    visit: Visitor, served: Named, id: str = "", version: str | None = None, incident: int | None = None
) -> Response:
    """Suites live in the team's git, so the service shows the case and writes no file."""
    with served.rollout.view() as view:
        made = case_from_task(view, id, version) if incident is None else case_from_incident(view, incident)
        suites = [each for each in view.state.contract.suites if each.scenarios]
    return visit.page("case.html", case=made, text=as_yaml(made), suites=suites, task_id=id, incident=incident)
