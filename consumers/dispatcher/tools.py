"""A team's HTTP endpoint as a tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from consumers.dispatcher.dispatcher import Terms, WriteResult
from consumers.dispatcher.replies import result_of
from shadow import limits
from shadow.json_values import dump_json
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.faults import NoAnswer


@dataclass(frozen=True, slots=True)
class HttpTool:
    """A `Tool` that posts its arguments once, with an idempotency key."""

    address: Address
    timeout: float
    done_when: str | None = None

    def __call__(self, arguments: Mapping[str, Any], key: str, terms: Terms) -> WriteResult:
        about = {"Greenroom-Rollout": terms.rollout, "Greenroom-Task": terms.task_id, "Greenroom-Thread": terms.thread}
        headers = {"Idempotency-Key": key, **{name: quote(id) for name, id in about.items() if id}}
        body = dump_json(arguments).encode()
        try:
            answer = call(self.address, body, self.timeout, headers=headers, read=limits.RECORD_BYTES + 1)
        except NoAnswer as error:
            return WriteResult("unknown" if error.may_have_arrived else "failed", str(error))
        return result_of(answer, arguments, self.done_when)
