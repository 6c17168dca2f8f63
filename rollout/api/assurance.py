"""Routes for a version's behaviour, its tests and its judges."""

from typing import Annotated

from fastapi import APIRouter, Query

from rollout.api.access import Permission, needs
from rollout.api.roster import Named
from rollout.assurance.standings import Assurance, Document, build_assurance, load_run
from rollout.reports.behaviour import build_behaviour
from rollout.reports.behaviour_model import Behaviour, Cut

router = APIRouter(dependencies=[needs(Permission.VIEW)])


class VersionCut(Cut):
    version: str | None = None


@router.get("/rollouts/{name}/behaviour")
def behaviour(served: Named, asked: Annotated[VersionCut, Query()]) -> Behaviour:
    with served.rollout.view() as view:
        return build_behaviour(view, asked.version, Cut(**asked.model_dump(exclude={"version"})))


@router.get("/rollouts/{name}/tests")
def tests(served: Named, version: str | None = None) -> Assurance:
    with served.rollout.view() as view:
        return build_assurance(view, version)


@router.get("/rollouts/{name}/tests/{id}")
def run(served: Named, id: int) -> Document:
    with served.rollout.view() as view:
        return load_run(view, id)[2]
