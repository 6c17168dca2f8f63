"""Reading a request's body, within the limit."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from shadow import limits
from shadow.errors import InputError
from shadow.json_values import Pairs, load_json, storable

#: The key under which a route gives the place of its body in `BODIES`.
BODY = "x-body"
#: The type of each `documented` body. Writing their schemas is too slow to do at every start.
BODIES: list[Any] = []


Model = TypeVar("Model", bound=BaseModel)


async def read_body(request: Request, on_chunk: Callable[[int], object] = int) -> bytes:
    """The whole body. Raises a 413 as soon as it is past the limit. `on_chunk` gets the size of each part."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limits.REQUEST_BYTES:
        raise HTTPException(413, limits.REQUEST_TOO_LARGE)
    body = bytearray()
    try:
        async for chunk in request.stream():
            on_chunk(len(chunk))
            body += chunk
            if len(body) > limits.REQUEST_BYTES:
                raise HTTPException(413, limits.REQUEST_TOO_LARGE)
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None  # Nobody reads it, but the log is spared a trace.
    return bytes(body)


async def read_model(request: Request, model: type[Model]) -> Model:
    """Not left to FastAPI, which would read and parse the body before it asks who is calling."""
    try:
        return model.model_validate_json(await read_body(request))
    except ValidationError as error:
        fault = error.errors()[0]
        raise HTTPException(422, storable(f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}")) from None


def documented(body: Any, other_content: dict[str, Any] | None = None) -> dict[str, Any]:
    """For the `openapi_extra` of a route that reads its body itself. `document.describe` writes its schema."""
    BODIES.append(body)
    content = {"application/json": {}, **(other_content or {})}
    return {"requestBody": {"required": True, BODY: len(BODIES) - 1, "content": content}}


class _Repeating(dict[str, Any]):
    """An object with a key twice, which `json.dumps` writes as it came."""

    def __init__(self, pairs: Pairs) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def parse_body(body: bytes) -> Any:
    """A repeated key is kept, so that the mapper rejects its event and no other."""
    try:
        return load_json(body, _Repeating)
    except ValueError as error:
        raise InputError(f"the body cannot be read: {error}") from None
