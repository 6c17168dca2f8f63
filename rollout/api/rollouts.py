"""Routes to look at a rollout, and to erase a customer's text from it."""

from fastapi import APIRouter

from rollout.api.access import Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import WithinReach
from rollout.operations.advice import advice
from rollout.operations.erasure import erase
from rollout.operations.planning import plan_start
from rollout.operations.status import incidents, report
from rollout.reports.model import Report
from rollout.reports.report import build_report

router = APIRouter()


@router.get("/rollouts", dependencies=[needs(Permission.VIEW)])
def reports(reached: WithinReach) -> list[Report]:
    """Give the report of each rollout that the caller sees."""
    found = []
    for served in reached:
        with served.rollout.view() as view:
            found.append(build_report(view))
    return found


offer(router, report, Permission.VIEW)
offer(router, advice, Permission.VIEW)
offer(router, incidents, Permission.VIEW)
offer(router, plan_start, Permission.VIEW)
offer(router, erase, Permission.STEER)
