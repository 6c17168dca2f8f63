"""How a version behaves, and new cases for its suites."""

from typing import Annotated

from pydantic import BaseModel, Field, PlainSerializer

from comparators.suites.question import Question
from comparators.suites.scenario import Scenario
from rollout.assurance.cases import case_from_incident, case_from_task, question_from_task
from rollout.operations.operation import Occasion, Storable, operation
from rollout.reports.behaviour import build_behaviour
from rollout.reports.behaviour_model import Behaviour, Cut
from rollout.topics.finding import update_topics
from shadow.errors import InputError

#: A suite's file gets only the keys that were given, and some of them mean something just by being there.
_AsWritten = Annotated[
    Scenario | Question, PlainSerializer(lambda case: case.model_dump(mode="json", exclude_unset=True))
]


class VersionCut(Cut):
    #: The name of a topic, given or found.
    topic: Storable | None = None
    version: str | None = None


class CaseSource(BaseModel):
    """Either a task or an incident."""

    task: Storable | None = None
    incident: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    version: str | None = None
    #: Make a question of the task, and not a scenario.
    question: bool = False


@operation("GET", "/rollouts/{name}/behaviour")
def behaviour(on: Occasion, asked: VersionCut) -> Behaviour:
    """Say how a version behaves in seven areas, and what it is ready for."""
    if asked.topic:
        update_topics(on.rollout)
    with on.view() as view:
        language = asked.language and (view.state.contract.segment_language(asked.language) or asked.language)
        cut = Cut(language=language, **asked.model_dump(exclude={"version", "language"}))
        return build_behaviour(view, asked.version, cut)


@operation("GET", "/rollouts/{name}/case")
def make_case(on: Occasion, asked: CaseSource) -> _AsWritten:
    """Turn a task or an incident into a case for a suite, redacted. Nothing is stored."""
    if (asked.task is None) == (asked.incident is None):
        raise InputError("say what the case is made of: either a task or an incident")
    if asked.incident and (asked.version or asked.question):
        raise InputError("an incident has its own version, and makes a scenario; give neither version nor question")
    with on.view() as view:
        if asked.incident:
            return case_from_incident(view, asked.incident)
        return (question_from_task if asked.question else case_from_task)(view, asked.task or "", asked.version)
