"""Greenroom's API, as far as a dispatcher needs it."""

from functools import cached_property
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, TypeAdapter, ValidationError

from consumers.dispatcher.trust import system_trust
from consumers.dispatcher.watchdog import Watchdog
from shadow import limits
from shadow.errors import InputError, NotFound, Refused, Unavailable
from shadow.json_values import dump_json, load_json
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.faults import NoAnswer

TIMEOUT = 10.0
PAGE = 1000
_KEPT_CONNECTIONS = 64

#: What a grant calls: its tools, and whether it has a reply too.
Endpoints = tuple[frozenset[str], bool]

_MAPPED_AWAY = (
    "the contract's `inputs.receipts` does not take it; "
    """add the input {where: "sender == 'greenroom'"}, which reads a dispatcher's receipts as they are"""
)


class Offer(BaseModel):
    """A grant as it is listed. This allows nothing: it says what to redeem, and whether that is worth trying."""

    grant: str
    tools: list[str]
    has_text: bool
    #: The grant of its subject that has to end first. It has no default: a list without it gives no order.
    waits_for: str | None

    @cached_property
    def endpoints(self) -> Endpoints:
        return frozenset(self.tools), self.has_text


_OFFERS = TypeAdapter(list[Offer])


class Client:
    """Makes a dispatcher's requests. It raises `Unavailable` for what may pass, and `InputError` for the rest."""

    def __init__(self, address: Address) -> None:
        self._address = address
        # A kept connection may break with nothing known. That is safe here, since a second redemption is refused.
        self._connections = address.connections(ssl_context=system_trust(), maxsize=_KEPT_CONNECTIONS)
        self.watchdog = Watchdog()

    def open_grants(self, rollout: str, offset: int = 0) -> list[Offer]:
        page = self._ask(f"rollouts/{quote(rollout, '')}/grants?state=open&limit={PAGE}&offset={offset}")
        try:
            return _OFFERS.validate_python(page)
        except ValidationError:
            raise InputError(
                "the server at the `greenroom` URL did not answer with a list of grants; "
                "check that URL, and that the server is no older than this dispatcher"
            ) from None

    def redeem(self, grant: str) -> Any:
        return self._ask(f"grants/{quote(grant, '')}/redeem?references=true", b"")

    def post_receipt(self, rollout: str, receipt: dict[str, Any]) -> None:
        taken = self._ask(f"rollouts/{quote(rollout, '')}/receipts", dump_json([receipt]).encode())
        if not (isinstance(taken, dict) and taken.get("accepted")):
            raise InputError(_MAPPED_AWAY)

    def _ask(self, path: str, body: bytes | None = None) -> Any:
        try:
            with self.watchdog.watching("Greenroom", TIMEOUT):
                answer = call(
                    self._address, body, TIMEOUT, path=f"/v1/{path}", pool=self._connections, read=limits.REQUEST_BYTES
                )
        except NoAnswer as error:
            raise Unavailable(f"Greenroom cannot be reached: {error}") from None
        if answer.status in (401, 403):
            raise InputError(
                f"Greenroom refuses the token ({answer.status}); it needs the role dispatcher, and may have expired"
            )
        if 300 <= answer.status < 400:
            raise InputError("the `greenroom` URL answers with a redirect, which is not followed; give the final URL")
        try:
            content = load_json(answer.body)
        except ValueError:
            raise Unavailable(f"Greenroom answered {answer.status}, and not in JSON") from None
        if answer.is_success:
            return content
        if answer.status in (404, 409) and isinstance(content, dict):
            raise (NotFound if answer.status == 404 else Refused)(f"Greenroom says: {content.get('detail')}")
        raise Unavailable(f"Greenroom answered {answer.status}")
