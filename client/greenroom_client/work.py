"""What a redemption allows, step by step, and the receipt that follows from the steps."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from greenroom_client.references import Value, fill, fill_text, read_answer
from greenroom_client.transport import Fault, garbled

log = logging.getLogger("greenroom_client")

StepStatus = Literal["done", "failed", "unknown", "skipped"]


class GrantedWrite(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    provides: dict[str, str]


class Terms(NamedTuple):
    """The answer to a redemption."""

    grant: str
    rollout: str
    task_id: str
    thread: str | None
    behaviour: str
    text: str | None
    actions: list[GrantedWrite]


def read_terms(answer: Any, grant: str) -> Terms:
    """Raises a `Fault` unless these are whole terms of this very grant."""
    match answer:
        case {
            "grant": str(id),
            "rollout": str(rollout),
            "task_id": str(task_id),
            "thread": str() | None as thread,
            "behaviour": str(behaviour),
            "text": str() | None as text,
            "actions": list(actions),
        } if id == grant:
            return Terms(grant, rollout, task_id, thread, behaviour, text, list(map(_read_write, actions)))
    raise garbled()


def _read_write(action: Any) -> GrantedWrite:
    match action:
        case {"tool": str(tool), "arguments": dict(arguments)}:
            provides = action.get("provides") or {}
            if isinstance(provides, dict) and all(isinstance(path, str) for path in provides.values()):
                return GrantedWrite(tool, arguments, provides)
    raise garbled()


@dataclass(eq=False)
class _Step:
    #: For the tool's `Idempotency-Key`.
    key: str
    task_id: str
    thread: str | None
    #: From the moment it is handed out, it may have happened.
    status: StepStatus = field(default="unknown", init=False)
    answer: Any = field(default=None, init=False, repr=False)

    def done(self, answer: Any = None) -> None:
        """It has surely happened. References are filled in from `answer`, which is what the tool answered, as JSON."""
        self.status, self.answer = "done", answer

    def failed(self) -> None:
        """It has surely not happened. If you cannot tell, as after a timeout, call neither this nor `done`."""
        if self.status != "done":  # An error after the call does not take the call back.
            self.status = "failed"


@dataclass(eq=False)
class Write(_Step):
    """Call this tool."""

    tool: str
    arguments: dict[str, Any] = field(repr=False)


@dataclass(eq=False)
class Reply(_Step):
    """Send this text to the customer."""

    behaviour: str
    text: str = field(repr=False)


class Work:
    """Iterate over it for the steps: the writes in order, and then the reply.

    It has none unless the grant was redeemed, gives each once, and gives the next only if the last one is `done`.
    """

    def __init__(self, redemption: Terms | Fault) -> None:
        self._terms = terms = None if isinstance(redemption, Fault) else redemption
        #: `redeemed`, `refused`, or the code of a fault.
        self.code: str = redemption.code if isinstance(redemption, Fault) else "redeemed"
        self.reason: str = redemption.reason if isinstance(redemption, Fault) else "the grant was redeemed"
        self.is_redeemed = terms is not None
        #: The tools of all its writes, so that one which cannot be finished need not be begun.
        self.tools = frozenset(each.tool for each in terms.actions) if terms else frozenset()
        #: What the receipt says. `None` until the block has ended, and if there was no redemption.
        self.status: Literal["done", "partial", "failed"] | None = None
        self._given: list[Write | Reply] = []
        self._steps = _steps_of(terms) if terms else iter(())

    def __iter__(self) -> Iterator[Write | Reply]:
        return self

    def __next__(self) -> Write | Reply:
        self._given.append(step := next(self._steps))
        return step

    def _end(self) -> tuple[str, dict[str, Any]] | None:
        """Give no more steps. Gives the rollout that is owed a receipt, and that receipt."""
        self._steps = iter(())
        if (terms := self._terms) is None:
            return None
        statuses = [step.status for step in self._given]
        statuses += ["skipped"] * (len(terms.actions) + bool(terms.text) - len(statuses))
        # `failed` tells a person that nothing happened, so a step in doubt makes it `partial`.
        said = set(statuses)
        self.status = "done" if said <= {"done"} else "failed" if said <= {"failed", "skipped"} else "partial"
        actions = [{"tool": each.tool, "status": status} for each, status in zip(terms.actions, statuses, strict=False)]
        for write, step, action in zip(terms.actions, self._given, actions, strict=False):
            if write.provides and step.status == "done":
                action["result"] = read_answer(write.provides, step.answer)[1]
        # Its `sender` is that of Greenroom's own dispatcher, so that one input of a contract's mapping reads both.
        receipt = {"sender": "greenroom", "task_id": terms.task_id, "grant": terms.grant, "status": self.status}
        return terms.rollout, receipt | {"actions": actions}


def _steps_of(terms: Terms) -> Iterator[Write | Reply]:
    values: dict[str, Value] = {}
    for index, (tool, arguments, provides) in enumerate(terms.actions):
        yield (step := Write(f"{terms.grant}:{index}", terms.task_id, terms.thread, tool, fill(arguments, values)))
        if step.status != "done":
            log.warning("%s stops at %s, which is %s", terms.grant, tool, step.status)
            return
        # Kept in place of the answer, which the caller may change before the receipt is written.
        found, step.answer = read_answer(provides, step.answer)
        if lacking := [path for name, path in provides.items() if name not in found]:
            log.warning("%s stops: the answer given for %s has no usable value at %s", terms.grant, tool, lacking[0])
            return
        values |= found
    if terms.text:
        key = f"{terms.grant}:{len(terms.actions)}"
        yield Reply(key, terms.task_id, terms.thread, terms.behaviour, fill_text(terms.text, values))
