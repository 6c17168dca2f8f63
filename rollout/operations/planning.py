"""Where a plan starts, for a rollout that is under way. The plan itself is made by whoever has the contract's file."""

from hashlib import sha256
from typing import Annotated, Self

from pydantic import BaseModel, Field

from rollout.contract.model import Contract
from rollout.operations.operation import Occasion, operation
from rollout.planning.under_way import StartingPoint, UnderWay, read_under_way
from rollout.policy.grounds import Ground, Why
from rollout.policy.ladder import Segment
from rollout.reports.model import Blocker
from shadow.json_values import canonical_json


class PlannedContract(BaseModel):
    """As much of a contract as its start depends on. The file may differ from the one in force, and is not sent."""

    version: str
    #: The names of its stages, in their order.
    stage: Annotated[list[str], Field(min_length=1, max_length=1000)]
    #: A digest of its stages, gates and tools.
    terms: str = ""

    @classmethod
    def of(cls, contract: Contract) -> Self:
        terms = canonical_json(contract.model_dump(mode="json", include={"stages", "gates", "tools"}))
        stages = [each.name for each in contract.stages]
        return cls(version=contract.agent.version, stage=stages, terms=sha256(terms.encode()).hexdigest())


class SegmentStart(BaseModel):
    language: str
    cohort: str
    stage: str
    tasks: int
    blockers: list[Blocker]
    #: Why a live stage above it would grant nothing.
    refusal_ahead: Blocker | None
    #: The share of its latest picked tasks that went live and counted.
    goes_live: float


class PlanStart(BaseModel):
    version: str
    #: The highest open stage. Null is the first.
    open_to: str | None
    segments: list[SegmentStart]
    has_same_contract: bool

    def under_way(self) -> UnderWay:
        starts = {
            Segment(each.language, each.cohort): StartingPoint(
                each.stage,
                each.tasks,
                [_Worded.of(blocker) for blocker in each.blockers],
                _Worded.of(each.refusal_ahead) if each.refusal_ahead else None,
                each.goes_live,
            )
            for each in self.segments
        }
        return UnderWay(self.version, self.open_to, starts, self.has_same_contract)


class _Worded(Ground):
    """A ground that has been through JSON, with its sentence. Its figures may no longer have their types."""

    @classmethod
    def of(cls, blocker: Blocker) -> Self:
        figures = dict(blocker)
        return cls(Why[str(figures.pop("code")).upper()], figures)

    @property
    def text(self) -> str:
        return str(self.figures["sentence"])


@operation("GET", "/rollouts/{name}/plan-start")
def plan_start(on: Occasion, planned: PlannedContract) -> PlanStart | None:
    """Say where each segment stands and what blocks it, for a plan. Null if the version is not under way."""
    with on.view() as view:
        stated = view.state.stated
        agent = stated.agent.model_copy(update={"version": planned.version})
        stages = [stated.stages[0].model_copy(update={"name": name}) for name in planned.stage]
        found = read_under_way(view, stated.model_copy(update={"agent": agent, "stages": stages}))
    if found is None:
        return None
    segments = [
        SegmentStart(
            **segment._asdict(),
            stage=start.stage,
            tasks=start.tasks,
            blockers=[each.as_blocker() for each in start.blockers],
            refusal_ahead=start.refusal_ahead.as_blocker() if start.refusal_ahead else None,
            goes_live=start.goes_live,
        )
        for segment, start in found.starts.items()
    ]
    is_same = PlannedContract.of(stated).terms == planned.terms
    return PlanStart(version=found.version, open_to=found.open_to, segments=segments, has_same_contract=is_same)
