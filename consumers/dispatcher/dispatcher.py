"""One grant, from its redemption to its receipt."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from shadow.errors import InputError, NotFound, Refused, Unavailable
from shadow.network.backoff import back_off
from shadow.records import Action, ReceiptStatus
from shadow.references import Value, excerpt_of, fill, fill_text, values_from

log = logging.getLogger(__name__)

#: How long a dispatcher that is told to stop goes on trying to have its receipt stored.
PARTING_SECONDS = 20.0
_LONGEST_WAIT = 10.0


class Terms(BaseModel):
    """What a redemption allows."""

    grant: str
    rollout: str
    task_id: str
    thread: str | None
    behaviour: str
    text: str | None
    actions: list[Action]


class WriteResult(NamedTuple):
    """What is known of one write."""

    #: `failed` is certain that nothing happened. Whatever is not certain is `unknown`.
    status: Literal["done", "failed", "unknown", "skipped"]
    #: For the log, so it holds no secret and no customer's words.
    cause: str = ""
    #: What the tool answered, as a JSON value. References are filled in from it.
    answer: Any = None


_SKIPPED = WriteResult("skipped")


#: Gets the arguments, the idempotency key, and the grant that they are from.
Tool = Callable[[Mapping[str, Any], str, Terms], WriteResult]


class ReceiptLost(Unavailable):
    """The dispatcher was stopped before Greenroom had stored a receipt."""


class Dispatcher:
    """Acts at most once on a grant. It keeps no state for that, since a redemption succeeds only once.

    Many threads may use it at once.

    `redeem(grant)` gives what the grant allows, or raises `Refused`, `NotFound` or `Unavailable`.
    `post_receipt(rollout, receipt)` returns once the receipt is stored, or raises `Unavailable` or `InputError`.
    """

    def __init__(
        self,
        redeem: Callable[[str], Mapping[str, Any]],
        post_receipt: Callable[[str, dict[str, Any]], object],
        tools: Mapping[str, Tool],
        reply: Tool | None = None,
        *,
        rollouts: Collection[str] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self._redeem, self._post_receipt = redeem, post_receipt
        self._tools, self._reply, self._rollouts = tools, reply, rollouts
        self._stop = stop or threading.Event()
        #: The grants whose receipts have been tried, and are not stored yet.
        self.undelivered: set[str] = set()

    def obstacle(self, tools: Collection[str], has_text: bool) -> str | None:
        """Why a grant for these could not be carried out in full."""
        if missing := sorted(set(tools).difference(self._tools)):
            return f"this dispatcher has no tool {', '.join(map(repr, missing))}"
        return "it has a text, and this dispatcher has no `reply`" if has_text and not self._reply else None

    def carry_out(self, grant: str) -> ReceiptStatus | None:
        """Redeem a grant, make its writes and post its receipt. Gives the status, or `None` if the grant is not valid.

        After `Unavailable` nothing has been done, and it is safe to call again: if the redemption went through
        and only its answer was lost, the next one is refused.
        """
        try:
            terms = Terms.model_validate(self._redeem(grant))
        except (Refused, NotFound) as refusal:
            log.info("%s is not carried out: %s", grant, refusal)
            return None
        except ValidationError:
            raise Unavailable(f"the answer to the redemption of {grant} is not a grant") from None
        if terms.grant != grant:
            raise Unavailable(f"the answer to the redemption of {grant} is for another grant")
        results = self._act(terms)
        status = _overall(results)
        receipt = {
            "sender": "greenroom",
            "task_id": terms.task_id,
            "grant": grant,
            "status": status,
            "actions": list(map(_reported, terms.actions, itertools.chain(results, itertools.repeat(_SKIPPED)))),
        }
        self._report(terms.rollout, receipt)
        log.info("%s: %s", grant, status)
        return status

    def _act(self, terms: Terms) -> list[WriteResult]:
        """The results of the actions and then of the text, up to the first that is not done."""
        obstacle = self.obstacle([action.tool for action in terms.actions], bool(terms.text))
        if self._rollouts is not None and terms.rollout not in self._rollouts:
            obstacle = f"this dispatcher does not work for {terms.rollout}"
        if obstacle:
            log.error("%s is not begun: %s", terms.grant, obstacle)
            return [WriteResult("failed", obstacle)]
        results: list[WriteResult] = []
        values: dict[str, Value] = {}
        for index, action in enumerate(terms.actions):
            result = _step(action.tool, self._tools[action.tool], fill(action.arguments, values), index, terms)
            results.append(result)
            if result.status != "done":
                return results
            for name, value in values_from(action, result.answer).items():
                if value is None:
                    path = (action.provides or {})[name]
                    log.warning("%s stops: %s answered with no usable value at %s", terms.grant, action.tool, path)
                    return [*results, _SKIPPED]
                values[name] = value
        if terms.text and self._reply:
            reply = terms.model_dump(include={"rollout", "task_id", "thread", "behaviour"})
            reply["text"] = fill_text(terms.text, values)
            results.append(_step("the reply", self._reply, reply, len(results), terms))
        return results

    def _report(self, rollout: str, receipt: dict[str, Any]) -> None:
        deadline = None
        for failures in itertools.count(1):
            try:
                self._post_receipt(rollout, receipt)
                self.undelivered.discard(receipt["grant"])
                return
            except (Unavailable, InputError) as error:
                self.undelivered.add(receipt["grant"])
                log.warning("the receipt for %s is not stored yet: %s", receipt["grant"], error)
            if self._stop.wait(pause := back_off(failures, longest=_LONGEST_WAIT)):
                deadline = deadline or time.monotonic() + PARTING_SECONDS
                if time.monotonic() > deadline:
                    raise ReceiptLost(f"this receipt was not stored, so its grant shows as unknown: {receipt}")
                time.sleep(min(pause, 1))


def _step(name: str, tool: Tool, arguments: Mapping[str, Any], index: int, terms: Terms) -> WriteResult:
    try:
        result = tool(arguments, f"{terms.grant}:{index}", terms)
    except Exception as error:  # Earlier steps have happened, and are owed their receipt.
        result = WriteResult("unknown", f"it raised {type(error).__name__}")
    if result.status != "done":
        log.warning("%s stops at %s (%s): %s", terms.grant, name, result.status, result.cause)
    return result


def _reported(action: Action, result: WriteResult) -> dict[str, Any]:
    reported: dict[str, Any] = {"tool": action.tool, "status": result.status}
    if action.provides and result.status == "done":
        reported["result"] = excerpt_of(action, result.answer)
    return reported


def _overall(results: list[WriteResult]) -> ReceiptStatus:
    """`failed` tells a person that nothing happened, so a step in doubt makes it `partial`."""
    statuses = {each.status for each in results}
    return "done" if statuses <= {"done"} else "failed" if statuses == {"failed"} else "partial"
