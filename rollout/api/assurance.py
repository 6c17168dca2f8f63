"""Routes for a version's behaviour, its tests and its judges."""

from fastapi import APIRouter

from rollout.api.access import Permission, needs
from rollout.api.offers import offer
from rollout.api.roster import Named
from rollout.assurance.standings import Assurance, Document, build_assurance, load_run
from rollout.operations.assurance import behaviour, make_case

router = APIRouter()

_VIEW = [needs(Permission.VIEW)]

offer(router, behaviour, Permission.VIEW)
# A case holds what the agent's read tools answered, which no page shows.
offer(router, make_case, Permission.STEER)


@router.get("/rollouts/{name}/tests", dependencies=_VIEW)
def list_tests(served: Named, version: str | None = None) -> Assurance:
    """Say where each drill, suite, bias test and judge's check stands."""
    with served.rollout.view() as view:
        return build_assurance(view, version)


@router.get("/rollouts/{name}/tests/{id}", dependencies=_VIEW)
def stored_run(served: Named, id: int) -> Document:
    """Give all that one run found."""
    with served.rollout.view() as view:
        return load_run(view, id)[2]
