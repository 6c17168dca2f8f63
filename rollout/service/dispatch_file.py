"""From the dispatcher's YAML file to the addresses that it calls. Every fault is an `InputError` with its line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from consumers.dispatcher.client import Client
from consumers.dispatcher.settings import DispatchSettings, ToolEndpoint
from consumers.dispatcher.tools import HttpTool
from rollout.contract.document import is_blank, read_document, read_text, typing_slip
from rollout.contract.faults import Fault, Keys, fault_of
from rollout.contract.secrets import literal_secrets
from shadow.errors import InputError
from shadow.network.address import Address
from shadow.section import expand_secrets


@dataclass(frozen=True, slots=True)
class DispatchFile:
    """The dispatcher's file, with its secrets filled in and its addresses checked."""

    settings: DispatchSettings
    client: Client
    tools: dict[str, HttpTool]
    reply: HttpTool | None


def load_dispatch_file(path: Path) -> DispatchFile:
    if is_blank(text := read_text(path)):
        raise InputError(f"{path}: the file is empty; it needs `greenroom`, `rollouts`, and `tools` or `reply`")
    document = read_document(text, str(path))
    try:
        settings = _validate(document.values)
        tools = {name: _tool(each, ("tools", name)) for name, each in settings.tools.items()}
        reply = _tool(settings.reply, ("reply",)) if settings.reply else None
        return DispatchFile(settings, _client(settings), tools, reply)
    except Fault as fault:
        line = document.line_of(fault.keys)
        raise InputError(f"{path}:{line}: {fault}{typing_slip(text, line)}") from None


def _validate(values: Any) -> DispatchSettings:
    # Secrets come first, because the message for another fault may quote the value.
    if secret := next(literal_secrets(values), None):
        raise secret
    if isinstance(values, dict) and "token" in values and "${" not in str(values["token"]):
        raise Fault(("token",), "the token is written out; put it in the environment and refer to it as ${NAME}")
    if isinstance(values, dict) and "stages" in values:
        raise Fault(("stages",), "this is a rollout's contract; the dispatcher has a file of its own")
    try:
        return DispatchSettings.model_validate(values)
    except ValidationError as error:
        raise fault_of(error, values, DispatchSettings) from None


def _client(settings: DispatchSettings) -> Client:
    if not (token := _expand(settings.token, ("token",)).strip()):
        raise Fault(("token",), f"the token in {settings.token} is empty")
    url = _expand(settings.greenroom, ("greenroom",)).strip().rstrip("/").removesuffix("/v1")
    return Client(_address(url, {"Authorization": f"Bearer {token}"}, ("greenroom",)))


def _tool(endpoint: ToolEndpoint, keys: Keys) -> HttpTool:
    headers = {name: _expand(value, (*keys, "headers", name)) for name, value in endpoint.headers.items()}
    address = _address(_expand(endpoint.url, (*keys, "url")), headers, keys)
    return HttpTool(address, endpoint.timeout, endpoint.done_when)


def _address(url: str, headers: dict[str, str], keys: Keys) -> Address:
    if any(name.lower() == "authorization" and not value.isascii() for name, value in headers.items()):
        raise Fault(keys, f"{keys[-1]}: its token holds a character that is not ASCII, such as a curly quote")
    try:
        return Address.parse(url, headers)
    except InputError as error:
        raise Fault(keys, f"{keys[-1]}: {error}") from None


def _expand(text: str, keys: Keys) -> str:
    try:
        return expand_secrets(text, "this file")
    except InputError as error:
        raise Fault(keys, str(error)) from None
