"""The OpenAPI document. FastAPI finds the routes, their parameters and their answers, and this adds what it cannot see.

That is the bodies that routes read themselves, the token, and the errors.
"""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from rollout.api.requests import BODIES, BODY
from rollout.api.room import ROOMS

Json = dict[str, Any]

_JSON, _SCHEMAS = "application/json", "#/components/schemas/"
_ERRORS = {
    "400": "The request cannot be read, or cannot be meant as it stands.",
    "401": "The token is missing, wrong, expired or revoked.",
    "403": "The token's role may not do this.",
    "404": "What the request names does not exist, or is out of the token's reach.",
    "409": "The stored state does not allow it.",
    "413": "The request is too large.",
    "422": "A key of the body or a parameter is not valid.",
    "429": "Too much is waiting for the rollout. Nothing of the request is stored. Try again.",
    "503": "The database cannot be reached. Try again.",
}


class ApiError(BaseModel):
    detail: str


class ParameterFault(BaseModel):
    loc: list[str | int]
    msg: str
    type: str


class InvalidRequest(BaseModel):
    """A sentence for a body, and a list for parameters."""

    detail: str | list[ParameterFault]


class ProbeAnswer(BaseModel):
    """The status is `ok`, or else why the replica is not ready."""

    status: str


class OpenApiDocument(BaseModel, extra="allow"):
    """This document."""

    openapi: str


def describe(app: FastAPI) -> Json:
    """The document of all the routes that the app has by now."""
    document = get_openapi(title=app.title, version=app.version, routes=app.routes)
    schemas: Json = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for model in (ApiError, InvalidRequest, ProbeAnswer, OpenApiDocument):
        schema = model.model_json_schema(ref_template=_SCHEMAS + "{model}")
        schemas |= schema.pop("$defs", {}) | {model.__name__: schema}
    bodies = _add_bodies(schemas)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]

    for path, methods in document["paths"].items():
        for method, route in methods.items():
            # A generated client names its method for this. FastAPI's own holds the whole path.
            route["operationId"] = route["summary"].lower().replace(" ", "_")
            if BODY in (body := route.get("requestBody", {})):
                body["content"][_JSON] = {"schema": bodies[body.pop(BODY)]}
            if path.endswith("/openapi.json"):
                route["responses"]["200"] = _answer(OpenApiDocument, "This document.")
            if path in ("/healthz", "/readyz"):
                route["security"], route["responses"] = [], {"200": _answer(ProbeAnswer, "All is well.")}
                route["responses"] |= {"503": _answer(ProbeAnswer, "It is not ready.")} if path == "/readyz" else {}
            else:
                route["responses"].pop("422", None)
                route["responses"] = dict(sorted((dict(_errors(method, path, route)) | route["responses"]).items()))
    return document


def _errors(method: str, path: str, route: Json) -> Iterator[tuple[str, Json]]:
    """Those that any route of this shape may give. What a route says of a status itself goes before."""
    takes_something = method != "get" or "parameters" in route
    applies = {
        "400": takes_something,
        "404": takes_something,
        "409": takes_something,
        "413": "requestBody" in route,
        "422": takes_something,
        "429": method == "post" and path.rpartition("/")[2] in ROOMS,
        "503": not path.startswith("/ofrep/"),
    }
    for status, meaning in _ERRORS.items():
        if applies.get(status, True):
            yield status, _answer(InvalidRequest if status == "422" else ApiError, meaning)


def _answer(model: type[BaseModel], meaning: str) -> Json:
    return {"description": meaning, "content": {_JSON: {"schema": {"$ref": _SCHEMAS + model.__name__}}}}


def _add_bodies(schemas: Json) -> list[Json]:
    """Add the types of the bodies to those of the answers, and give the schema of each body."""
    adapters = [(index, "validation", TypeAdapter(body)) for index, body in enumerate(BODIES)]
    tops, named = TypeAdapter.json_schemas(adapters, ref_template=_SCHEMAS + "{model}", schema_generator=_AsSent)  # type: ignore[arg-type]
    # A type that an answer has too may differ there, as in which keys are always given.
    names = {name: f"{name}Input" if name in schemas else name for name in named["$defs"]}

    def renamed(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: renamed(each) for key, each in part.items()}
        if isinstance(part, list):
            return list(map(renamed, part))
        is_reference = isinstance(part, str) and part.startswith(_SCHEMAS)
        return _SCHEMAS + names[part.removeprefix(_SCHEMAS)] if is_reference else part

    schemas |= {names[name]: renamed(schema) | {"title": names[name]} for name, schema in named["$defs"].items()}
    return [renamed(tops[index, "validation"]) for index in range(len(BODIES))]


class _AsSent(GenerateJsonSchema):
    """Ids, languages and times are read by plain functions, of which pydantic can only say that they take anything."""

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> JsonSchemaValue:
        if stated := super().function_plain_schema(schema):
            return stated
        becomes = self.generate_inner(schema["serialization"]["schema"])  # type: ignore[typeddict-item]
        kinds = becomes.get("anyOf", [becomes])
        is_a_time = {"type": "number"} in kinds
        return {"anyOf": [{"type": "string", "format": "date-time"}, *kinds]} if is_a_time else becomes
