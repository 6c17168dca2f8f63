"""Routes for Argo Rollouts and Flagger."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from rollout.api.access import Permission, authorise
from rollout.api.requests import documented, read_model
from rollout.api.roster import served
from rollout.policy.gates import Verdict
from rollout.reports.sign_off import SignOff, SignOffQuestion, sign_off
from shadow.errors import NotFound, Unavailable
from shadow.json_values import storable
from shadow.wording import unknown_name

router = APIRouter()

_NO: dict[int | str, dict[str, Any]] = {409: {"model": SignOff, "description": "The verdict is another."}}


class Metadata(SignOffQuestion):
    model_config = ConfigDict(extra="allow")

    token: str = ""


class Hook(BaseModel):
    """What Flagger posts. It cannot set a header, so the token is in here."""

    metadata: Metadata | None = None


@router.get("/rollouts/{name}/verdict")
async def verdict(request: Request, name: str, asked: Annotated[SignOffQuestion, Query()]) -> SignOff:
    """What cannot be told is a hold with status 200: Argo Rollouts would abort after a few errors."""
    try:
        await authorise(request, Permission.VIEW)
        _refuse_unknown(request.query_params)
        return await _answer(request, name, asked)
    except NotFound as error:
        return SignOff(verdict="hold", reason=storable(str(error)))
    except Unavailable:
        return SignOff(verdict="hold", reason="the database cannot be reached")


@router.post("/rollouts/{name}/flagger/confirm", openapi_extra=documented(Hook), response_model=SignOff, responses=_NO)
async def flagger_confirm(request: Request, name: str) -> JSONResponse:
    """200 on a pass, and otherwise 409."""
    return await _yes_if("pass", request, name)


@router.post("/rollouts/{name}/flagger/rollback", openapi_extra=documented(Hook), response_model=SignOff, responses=_NO)
async def flagger_rollback(request: Request, name: str) -> JSONResponse:
    """200, which makes Flagger roll back, on a fail, and otherwise 409."""
    return await _yes_if("fail", request, name)


async def _yes_if(wanted: Verdict, request: Request, name: str) -> JSONResponse:
    try:
        asked = (await read_model(request, Hook)).metadata or Metadata()
    except HTTPException:
        await authorise(request, Permission.VIEW)  # A stranger learns nothing of what a body should be.
        raise
    await authorise(request, Permission.VIEW, asked.token)
    _refuse_unknown(asked.model_extra or ())
    answer = await _answer(request, name, asked)
    return JSONResponse(answer.model_dump(), 200 if answer.verdict == wanted else 409)


def _refuse_unknown(keys: Iterable[str]) -> None:
    """Left out, a misspelt `version` would get the verdict on another one."""
    for key in keys:
        if key not in SignOffQuestion.model_fields:
            raise NotFound(unknown_name("key", key, SignOffQuestion.model_fields))


async def _answer(request: Request, name: str, asked: SignOffQuestion) -> SignOff:
    rollout = (await served(request, name)).rollout

    def look() -> SignOff:
        with rollout.view() as view:
            return sign_off(view, asked)

    return await asyncio.to_thread(look)
