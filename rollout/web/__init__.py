"""The console: pages rendered on the server, with one style sheet and one small script of its own.

Each module with a `router` is a few pages, whose templates are in `templates/`. Start at `overview`. What all pages
share, such as the login check and the headers, is in `pages`.
"""

from functools import cache
from importlib.resources import files

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError

from rollout.reports.jinja import stylesheet
from rollout.web import (
    advice,
    assurance,
    commands,
    drift_findings,
    exports,
    held,
    login,
    logs,
    overview,
    readings,
    reviews,
    tasks,
)
from rollout.web.pages import HEADERS, LoginNeeded, show_error, to_login
from shadow.errors import InputError, Unavailable
from shadow.telemetry.http import NO_HTTP_TELEMETRY

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def console_app() -> FastAPI:
    """Make the console. Its `state` still needs `served`, `database`, `doorkeeper` and `admin_token`.

    For single sign-on of its own, it also needs `code_flow` and `renewer`.
    """
    console = FastAPI(openapi_url=None, telemetry=NO_HTTP_TELEMETRY)
    console.state.code_flow = console.state.renewer = None
    console.add_exception_handler(LoginNeeded, to_login)
    for error in (InputError, Unavailable, RequestValidationError, 400, 403, 404, 405, 413):
        console.add_exception_handler(error, show_error)
    for pages in (
        login,
        overview,
        advice,
        tasks,
        readings,
        reviews,
        held,
        assurance,
        commands,
        logs,
        drift_findings,
        exports,
    ):
        console.include_router(pages.router)
    console.get("/static/{name}")(_static)
    return console


async def _static(_request: Request, name: str) -> Response:
    if name not in _assets():
        raise HTTPException(404, "there is no such file")
    media_type, content = _assets()[name]
    return Response(content, media_type=media_type, headers=HEADERS | {"Cache-Control": "max-age=300"})


@cache
def _assets() -> dict[str, tuple[str, str]]:
    assets = {}
    for file in files("rollout.web").joinpath("static").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            shared = stylesheet() if file.name == "console.css" else ""
            assets[file.name] = media_type, shared + file.read_text(encoding="utf-8")
    return assets
