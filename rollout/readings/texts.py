"""The queue of readings, with the texts that a reader needs."""

import json

from pydantic import BaseModel

from rollout.readings.queue import Purpose, ReadingQueue, Wanted
from rollout.reports.task import TaskReport, report_task
from rollout.state.transaction import View
from shadow.records import Outcome

_ASK = "Would the customer have been told and promised the same?"
_ASK_WITHOUT_REPLY = "No reply is on record. Does the draft tell and promise the customer just what the person did?"


class QueuedTask(BaseModel):
    """A draft to read, redacted. It does not say what a model or another person found, which would sway the reader."""

    task_id: str
    version: str
    language: str
    cohort: str
    purpose: Purpose
    #: What the reader is to answer, with the check `same_meaning`.
    ask: str
    #: The customer's request.
    question: str
    draft: str
    #: `None` if the outcome has no text.
    sent: str | None
    #: What the person did beside any reply: their behaviour, and each of their calls.
    did: list[str]

    @property
    def reply_or_deeds(self) -> str:
        """What the draft is compared with: the reply, or else what the person did."""
        if self.sent is not None:
            return self.sent
        return "\n".join(["(no reply)", *(f"The person did: {each}" for each in self.did)])


class QueueReport(BaseModel):
    #: About how many readings are wanted in all. It changes with the answers.
    left: int
    tasks: list[QueuedTask]


def report_queue(view: View, queue: ReadingQueue) -> QueueReport:
    """Load the request, the draft and the reply of each task in the queue."""
    return QueueReport(left=queue.left, tasks=[_queued(each, report_task(view, *each.key)) for each in queue.tasks])


def what_to_ask(it: TaskReport) -> str:
    """The question that a reader answers with yes or no."""
    return _ASK if it.outcome and it.outcome.text is not None else _ASK_WITHOUT_REPLY


def _queued(wanted: Wanted, it: TaskReport) -> QueuedTask:
    draft, sent = ("".join(span.text for span in it.spans if span.kind != other) for other in ("added", "removed"))
    return QueuedTask(
        **wanted._asdict(),
        **it.segment._asdict(),
        ask=what_to_ask(it),
        question=it.asked,
        draft=draft,
        sent=sent if it.outcome and it.outcome.text is not None else None,
        did=_deeds(it.outcome) if it.outcome else [],
    )


def _deeds(outcome: Outcome) -> list[str]:
    calls = [f"{each.tool} {json.dumps(each.arguments, ensure_ascii=False)}" for each in outcome.actions or []]
    # A call says more than `act` does.
    return [outcome.behaviour, *calls] if outcome.behaviour and not (calls and outcome.behaviour == "act") else calls
