"""OpenFeature's remote evaluation protocol. Each rollout is a flag that tells the mode, and grants nothing."""

import asyncio
from hashlib import sha256
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError

from rollout.api.access import Permission, needs
from rollout.api.requests import documented, read_body
from rollout.api.roster import WithinReach, served
from rollout.api.served import Served
from rollout.contract.model import Mode
from rollout.pipeline.outlook import outlook_of
from shadow.errors import NotFound
from shadow.json_values import dump_json, storable
from shadow.records import DEFAULT_COHORT, UNDETERMINED, Cohort, Id, Language, OptionalId, Task, TaskTopic

router = APIRouter(dependencies=[needs(Permission.READ_FLAGS)])


class Context(BaseModel):
    #: The task's id.
    targetingKey: Id
    subject: OptionalId = None
    language: Language = UNDETERMINED
    cohort: Cohort = DEFAULT_COHORT
    #: These two matter only to a stage that has `only`.
    topic: TaskTopic = None
    input: Any = None


class Evaluation(BaseModel):
    context: Context


class FlagMetadata(BaseModel):
    version: str
    stage: str
    #: A pause, a halt or an unmet requirement stops the stage.
    stopped: bool


class Flag(BaseModel):
    key: str
    value: Mode
    variant: Mode
    reason: Literal["SPLIT", "TARGETING_MATCH"]
    metadata: FlagMetadata


class Flags(BaseModel):
    flags: list[Flag]


class FlagError(BaseModel):
    key: str | None = None
    errorCode: Literal["FLAG_NOT_FOUND", "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT"] | None = None
    errorDetails: str


def _described(answer: type[BaseModel], others: dict[int, dict[str, Any]]) -> dict[str, Any]:
    errors = {status: {"model": FlagError} for status in (400, 500)}
    return {"response_model": answer, "responses": errors | others, "openapi_extra": documented(Evaluation)}


@router.post("/evaluate/flags/{key}", **_described(Flag, {404: {"model": FlagError}}))
async def evaluate_flag(request: Request, key: str) -> Response:
    """Give a task's mode under one rollout."""
    try:
        flag, task = await served(request, key), await _task(request)
    except NotFound as error:
        return _json({"key": key, "errorCode": "FLAG_NOT_FOUND", "errorDetails": str(error)}, 404)
    except ValidationError as error:
        return _json({"key": key, **_fault(error)}, 400)
    return _json((await asyncio.to_thread(_evaluate, flag, task)).model_dump())


@router.post("/evaluate/flags", **_described(Flags, {304: {"description": "No flag has changed."}}))
async def evaluate_flags(request: Request, reached: WithinReach) -> Response:
    """Give a task's mode under every rollout that the caller sees."""
    try:
        task = await _task(request)
    except ValidationError as error:
        return _json(_fault(error), 400)
    flags = [await asyncio.to_thread(_evaluate, each, task) for each in reached]
    answer = _json(Flags(flags=flags).model_dump())
    tag = answer.headers["ETag"] = f'"{sha256(answer.body).hexdigest()[:32]}"'
    return Response(None, 304, {"ETag": tag}) if tag in request.headers.get("if-none-match", "") else answer


async def _task(request: Request) -> Task:
    context = Evaluation.model_validate_json(await read_body(request)).context
    known = context.model_dump(include={"language", "cohort", "subject", "topic", "input"})
    return Task(context.targetingKey, **known)


def _evaluate(flag: Served, task: Task) -> Flag:
    with flag.rollout.view() as view:
        outlook = outlook_of(view, task)
        is_split = view.state.contract.stage(outlook.stage).mode == "live"
    return Flag(
        key=flag.rollout.name,
        value=outlook.mode,
        variant=outlook.mode,
        # Never DISABLED, on which a provider may drop the value for its caller's default.
        reason="SPLIT" if is_split and not outlook.obstacle else "TARGETING_MATCH",
        metadata=FlagMetadata(version=outlook.version, stage=outlook.stage, stopped=bool(outlook.obstacle)),
    )


def _fault(error: ValidationError) -> dict[str, str]:
    first = error.errors()[0]
    codes = {"json_invalid": "PARSE_ERROR", "missing": "TARGETING_KEY_MISSING"}
    place = ".".join(map(str, first["loc"])) or "body"
    kind = "missing" if place == "context.targetingKey" and first["input"] in (None, "") else first["type"]
    return {"errorCode": codes.get(kind, "INVALID_CONTEXT"), "errorDetails": f"{place}: {first['msg']}"}


def _json(body: dict[str, Any], status: int = 200) -> Response:
    return Response(dump_json(storable(body)), status, media_type="application/json")
