"""A server, which runs each operation for whoever holds the token."""

import json
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import typer
from pydantic import TypeAdapter

from rollout.cli.stores import Store
from shadow.errors import InputError, NotAllowed, NotFound, Refused, Unavailable
from shadow.network.address import Address
from shadow.network.client import HttpAnswer, call
from shadow.network.faults import NoAnswer, answered, may_pass

if TYPE_CHECKING:
    from rollout.operations.operation import AnswerT, Operation, RequestT

T = TypeVar("T")

#: Seconds. An erasure or a drift report can take minutes, and whoever halts must soon learn that it has failed.
_PATIENCE, _PATIENCE_TO_HALT = 600, 15
_LONGEST_ANSWER = 256 * 2**20
_REFUSALS = {400: InputError, 403: NotAllowed, 404: NotFound, 409: Refused, 413: InputError, 422: InputError}
_MAY_BE_DONE = ". It may have been carried out all the same; `greenroom audit` shows that"


class RemoteStore(Store):
    """No request is sent twice, and no redirect is followed, which would take the token along."""

    page_size = 1000

    def __init__(self, url: str, source: str, has_by_flag: bool) -> None:
        """`source` is the flag or variable that gave the URL."""
        self._url, self._source, self._has_by_flag = url.strip().rstrip("/"), source, has_by_flag
        self._token = os.environ.get("GREENROOM_TOKEN", "").strip()

    @cached_property
    def _address(self) -> Address:
        """Checked at the first request, since some commands turn out to need none."""
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError("GREENROOM_TOKEN holds a line break, or another character that no token has")
        if set(self._url) & set("?#"):
            raise InputError(f"{self._source}: give the server's address alone, with no ? or #")
        try:
            address = Address.parse(self._url, {"Authorization": f"Bearer {self._token}"})
        except InputError as error:
            raise InputError(f"{self._source}: {error}") from None
        if not self._token:
            raise InputError(f"set GREENROOM_TOKEN to your token for {address.url}; its admin can make you one")
        return address

    def __str__(self) -> str:
        return self._address.url  # A login that the URL had is not in it.

    @property
    def flag(self) -> str:
        return f"--url {shlex.quote(str(self))}"

    def act_as(self, by: str | None, otherwise: str | None = None) -> None:
        if self._has_by_flag:
            typer.echo("warning: --by is left out. A server records the name of your token.", err=True)

    def ask(
        self, operation: "Operation[RequestT, AnswerT]", request: "RequestT", rollout: str | None = None
    ) -> "AnswerT":
        path, fields = operation.path.format(name=rollout), request.model_dump(mode="json", exclude_defaults=True)
        read = TypeAdapter(operation.answer).validate_json
        if operation.method == "GET":
            return self._request(f"{path}?{urlencode(fields, doseq=True)}", None, read, _PATIENCE)  # type: ignore[no-any-return]
        return self._request(path, fields, read, _PATIENCE)  # type: ignore[no-any-return]

    def halt(self, which: str | None, reason: str) -> str:
        def read(body: bytes) -> str:
            return TypeAdapter(dict[str, str]).validate_json(body)["result"]

        return self._request(f"/rollouts/{self.rollout(which)}/halt", {"reason": reason}, read, _PATIENCE_TO_HALT)

    def _read_names(self) -> list[str]:
        return self._request("/rollout-names", None, TypeAdapter(list[str]).validate_json, _PATIENCE_TO_HALT)

    def _why_empty(self) -> str:
        return f"{self} serves no rollout that your token may see"

    def _request(self, path: str, fields: dict[str, Any] | None, read: Callable[[bytes], T], patience: float) -> T:
        """POST these fields, or else GET, and give what `read` makes of the answer."""
        body, doubt = (None, "") if fields is None else (json.dumps(fields).encode(), _MAY_BE_DONE)
        try:
            answer = call(self._address, body, patience, path=f"/v1{path}", read=_LONGEST_ANSWER)
        except NoAnswer as fault:
            raise Unavailable(f"{self} cannot be reached: {fault}{doubt * fault.may_have_arrived}") from None
        if not answer.is_success:
            raise self._failure(answer, doubt)
        try:
            return read(answer.body)
        except (ValueError, KeyError):
            raise InputError(f"{self} gave an answer that is not Greenroom's; {self._advice}") from None

    def _failure(self, answer: HttpAnswer, doubt: str) -> Exception:
        status, detail = answer.status, _detail(answer.body).replace(self._token, "[token]")
        if status == 401 and detail:
            return InputError(f"{self} does not take GREENROOM_TOKEN: it is wrong, has expired or was revoked")
        if status in _REFUSALS and detail not in ("", "Not Found"):
            return _REFUSALS[status](detail)
        if may_pass(status):
            return Unavailable(f"{self} {answered(status)}{f': {detail}' if detail else doubt}")
        if status < 400:
            return InputError(
                f"{self} {answered(status)}. Give {self._source} the final address, such as its https:// one"
            )
        return InputError(f"{self} {answered(status)}, and not as Greenroom would; {self._advice}")

    @property
    def _advice(self) -> str:
        return f"check that {self._source} is the address of a server of this release, without /v1 or a page's path"


def _detail(body: bytes) -> str:
    """The cause that Greenroom gives for an error, or nothing if this is another server's page."""
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"detail": str(cause)}:
                return cause
            case {"detail": [{"loc": [*_, field], "msg": str(cause)}, *_]}:
                return f"{field}: {cause}"
    return ""
