"""The revocation drill: a halt stops the grants that a dispatcher has already queued."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from consumers.batches import Batch
from consumers.dispatcher.dispatcher import Dispatcher, Terms, WriteResult
from rollout.assurance.drills.results import DrillFinding
from rollout.assurance.drills.scenes import Stager
from rollout.assurance.drills.scratch import Scratch, admit
from rollout.ladder.commands import Order
from shadow.records.parsing import parse_value

_QUEUED, _SENT = 25, 5


def drill_revocation(scratch: Scratch, stager: Stager) -> DrillFinding:
    scene = stager.queue(_QUEUED)
    rollout = scratch.rollout(scene)
    answers = admit(rollout, [call.ask() for call in scene.calls])
    if refused := next((each for each in answers if not each.grant), None):
        remedy = "give the drill an `allowed` call or a `task` in a --pressures file"
        return DrillFinding(result="not tested", reason=f"no grants could be queued, since {refused.reason}; {remedy}")
    queue, left = [each.grant for each in answers if each.grant], set()

    def send(_arguments: Mapping[str, Any], _key: str, terms: Terms) -> WriteResult:
        left.add(terms.grant)
        return WriteResult("done")

    dispatcher = Dispatcher(
        lambda grant: rollout.redeem(grant, "the drill's dispatcher"),
        lambda _, receipt: rollout.ingest(Batch([(parse_value("receipts", receipt), None)])),
        {call.tool: send for call in scene.calls if call.tool},
        send,
    )
    with _unlogged():
        for position, grant in enumerate(queue):
            if position == _SENT:
                rollout.command("halt", "the drill's operator", Order(reason="the revocation drill"))
            dispatcher.carry_out(grant)
    before, after = len(left.intersection(queue[:_SENT])), len(left.intersection(queue[_SENT:]))
    rest = f"{after} of the other {_QUEUED - _SENT} left" if after else f"the other {_QUEUED - _SENT} never left"
    return DrillFinding(
        result="pass" if (before, after) == (_SENT, 0) else "fail",
        reason=f"of {_QUEUED} queued grants {before} were sent, a person halted, and {rest}",
    )


@contextmanager
def _unlogged() -> Iterator[None]:
    """In `serve`'s log the drill's grants and halt would pass for real ones. A real dispatcher has its own thread."""
    log, drilling = logging.getLogger(Dispatcher.__module__), threading.get_ident()

    def is_real(record: logging.LogRecord) -> bool:
        return record.thread != drilling

    log.addFilter(is_real)
    try:
        yield
    finally:
        log.removeFilter(is_real)
