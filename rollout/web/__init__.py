"""The console: pages rendered on the server, with one style sheet and one small script of its own."""

from functools import cache
from importlib.resources import files

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.types import Receive, Scope, Send

from rollout.reports.jinja import stylesheet
from rollout.web import assurance, held, login, logs, orders, overview, readings, reviews, tasks
from rollout.web.pages import HEADERS, LoginNeeded, show_error, to_login
from shadow.errors import InputError, Unavailable
from shadow.telemetry.http import NO_HTTP_TELEMETRY


def console_app() -> FastAPI:
    console = FastAPI(openapi_url=None, telemetry=NO_HTTP_TELEMETRY)
    console.add_exception_handler(LoginNeeded, to_login)
    for error in (InputError, Unavailable, RequestValidationError, 400, 403, 404, 405, 413):
        console.add_exception_handler(error, show_error)
    for pages in (login, overview, tasks, readings, reviews, held, assurance, orders, logs):
        console.include_router(pages.router)
    console.get("/static/{name}")(_static)
    return console


def add_console(api: FastAPI, admin_token: str | None) -> None:
    """Serve the console wherever the API has no route. It takes cookies only, and the API takes none."""
    console = console_app()
    console.state.served, console.state.database = api.state.served, api.state.database
    console.state.doorkeeper, console.state.admin_token = api.state.doorkeeper, admin_token
    missing = api.router.default

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_a_page = scope["type"] == "http" and not scope["path"].startswith(("/v1/", "/ofrep/"))
        await (console if is_a_page else missing)(scope, receive, send)

    api.router.default = route


async def _static(_request: Request, name: str) -> Response:
    if name not in _assets():
        raise HTTPException(404, "there is no such file")
    media_type, content = _assets()[name]
    return Response(content, media_type=media_type, headers=HEADERS | {"Cache-Control": "max-age=300"})


@cache
def _assets() -> dict[str, tuple[str, str]]:
    def read(name: str) -> str:
        return files("rollout.web").joinpath("static", name).read_text(encoding="utf-8")

    return {
        "console.css": ("text/css", stylesheet() + read("console.css")),
        "keys.js": ("text/javascript", read("keys.js")),
        "icon.svg": ("image/svg+xml", read("icon.svg")),
    }
