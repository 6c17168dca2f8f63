"""What every page has in common: who is looking, the headers, and how it is rendered."""

import hmac
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qsl, quote, unquote

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL

from rollout.access.sessions import session_holder
from rollout.api.access import Permission, Principal
from rollout.api.requests import read_body
from rollout.api.roster import served
from rollout.reports.attention import AttentionItem, stops
from rollout.reports.jinja import environment
from rollout.state.transaction import View
from rollout.web.destinations import FOR_TEMPLATES, error_leads_to, link
from rollout.web.filters import FILTERS
from shadow.errors import NotFound, Refused, Unavailable
from shadow.json_values import storable

T = TypeVar("T")
Offset = Annotated[int, Query(ge=0, lt=2**62)]

SESSION, _NOTICE = "greenroom_session", "greenroom_notice"
#: The login page, which then lets nobody in unasked.
LOGGED_OUT = "/login?out=1"
#: Begins a notice that says that something was not done.
_WARNING = "!"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self';"
        " base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class LoginNeeded(Exception):
    """The request has no login that is still valid."""


@dataclass(frozen=True, slots=True)
class Visit:
    """One request of someone who is logged in."""

    request: Request
    #: The rollout of this address, if it is one that they may see.
    rollout: str | None
    #: With the roles that they hold on that rollout.
    principal: Principal
    #: Every form carries it, and another site cannot know it.
    csrf: str
    #: What keeps the rollout of this address from going live. Each of its pages begins with that.
    stops: list[AttentionItem]

    def require(self, permission: Permission) -> None:
        self.principal.require(permission)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        """Render a page with what every page shows: the visitor, the stops, and the notice that a redirect left."""
        notice = unquote(self.request.cookies.get(_NOTICE, ""))
        may = permissions_of(self.principal)
        values |= {"notice": notice.removeprefix(_WARNING), "is_warning": notice.startswith(_WARNING)}
        values |= {"user": self.principal, "may": may, "csrf": self.csrf, "name": self.rollout, "stops": self.stops}
        response = render(template, status, **values)
        if notice:
            response.delete_cookie(_NOTICE)
        return response

    def redirect(self, to: str, notice: str, *, is_warning: bool = False) -> Response:
        return redirect(self.request, to, notice, is_warning=is_warning)


def permissions_of(principal: Principal) -> dict[str, bool]:
    return {each.name.lower(): principal.may(each) for each in Permission}


def redirect(request: Request, to: str, notice: str = "", *, is_warning: bool = False) -> Response:
    """Send the browser on, with a notice that the next page shows once."""
    response = RedirectResponse(to, 303, HEADERS)
    if notice:
        set_cookie(request, response, _NOTICE, quote(_WARNING * is_warning + notice[:300]), lifetime=60)
    return response


async def _visit(request: Request) -> Visit:
    if not (secret := request.cookies.get(SESSION)):
        raise LoginNeeded
    if renewer := request.app.state.renewer:
        await renewer.bring_up_to_date(secret)
    principal = await run_in_threadpool(_logged_in, request, secret)
    csrf = hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
    request.state.principal, request.state.permission = principal, Permission.VIEW
    visit = request.state.visit = Visit(request, None, principal, csrf, [])
    visit.require(Permission.VIEW)
    if (name := request.path_params.get("name")) is not None:
        await served(request, name)
        stopped = await run_in_threadpool(stops, request.app.state.database, name)
        visit = request.state.visit = Visit(request, name, principal.on(name), csrf, stopped)
    if any("\x00" in value for _, value in request.query_params.multi_items()):
        raise HTTPException(400, "the address holds a NUL character")
    return visit


def _logged_in(request: Request, secret: str) -> Principal:
    with request.app.state.database.read() as db:
        if holder := session_holder(db, secret, request.app.state.admin_token, time.time()):
            return Principal(*holder)
    raise LoginNeeded


Visitor = Annotated[Visit, Depends(_visit)]


async def read_form(request: Request) -> dict[str, str]:
    """Give the fields that were filled in. A form is refused if the browser says that another site sent it."""
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise HTTPException(403, "this form was sent from another site")
    fields = parse_qsl((await read_body(request)).decode(errors="replace"))
    return {name: storable(value) for name, value in fields}


async def _checked_form(visit: Visitor) -> dict[str, str]:
    form = await read_form(visit.request)
    if not hmac.compare_digest(form.pop("csrf", "").encode(), visit.csrf.encode()):
        raise HTTPException(403, "this form is out of date; go back, load the page again and repeat it")
    return form


Form = Annotated[dict[str, str], Depends(_checked_form)]


def roles_of_versions(view: View) -> dict[str, str]:
    return {label: each.role for label, each in view.state.versions.items()}


def is_https(request: Request) -> bool:
    """A proxy need not say so if `--public-url` does. A form that came by a forwarded port tells of that itself."""
    flow = request.app.state.code_flow
    address = request.headers.get("origin") or (flow and flow.client.public_url) or ""
    return "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"), address.partition(":")[0])


def is_local(request: Request) -> bool:
    return request.url.hostname in ("localhost", "127.0.0.1", "::1")


def set_cookie(request: Request, response: Response, name: str, value: str, lifetime: float, path: str = "/") -> None:
    """Set a cookie that a browser sends over HTTPS only, unless the console is on its own machine."""
    secure = is_https(request) or not is_local(request)
    response.set_cookie(name, value, int(lifetime), path=path, secure=secure, httponly=True, samesite="lax")


def render(template: str, status: int = 200, **values: Any) -> Response:
    defaults = {"user": None, "name": None, "notice": None, "stops": None}
    return HTMLResponse(_templates().get_template(template).render(defaults | values), status, HEADERS)


async def to_login(request: Request, _error: Exception) -> Response:
    """Ask for a login, and then show the same page. A form is not kept, since what it was about may have changed."""
    if request.url.path == "/logout":
        response = redirect(request, LOGGED_OUT)
        if SESSION in request.cookies:  # One that has lapsed while the issuer is away would come back with it.
            response.delete_cookie(SESSION)
        return response
    is_form = request.method == "POST"
    page = request.url if request.method == "GET" else URL(request.headers.get("referer", "") if is_form else "")
    wanted = page.path + (f"?{page.query}" if page.query else "")
    return redirect(request, link("/login", next=wanted if wanted != "/" else None, unsent=1 if is_form else None))


async def show_error(request: Request, error: Exception) -> Response:
    """Answer an error with a page that says what is wrong."""
    statuses: dict[type, int] = {NotFound: 404, Refused: 409, Unavailable: 503}
    status, message = (
        getattr(error, "status_code", statuses.get(type(error), 400)),
        getattr(error, "detail", str(error)),
    )
    if isinstance(error, RequestValidationError):
        faults = (f"{fault['loc'][1]} ({fault['msg'].lower()})" for fault in error.errors())
        message = f"the address has no usable {' or '.join(faults)}"
    elif isinstance(error, Unavailable):
        message = "the database cannot be reached; until it is back, people do every task"
    is_refused_form = request.method == "POST" and status < 500
    values = {"status_code": status, "message": storable(message), "is_refused_form": is_refused_form}
    visit: Visit | None = getattr(request.state, "visit", None)
    values["ways_on"] = error_leads_to(visit.rollout if visit else None, request.url)
    values["can_reload"] = status == 503 and request.method == "GET"
    return visit.page("error.html", status, **values) if visit else render("error.html", status, **values)


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: Sequence[T]
    offset: int
    size: int
    has_more: bool


def page_of(load: Callable[[int, int], Sequence[T]], offset: int, size: int = 100) -> Page[T]:
    """Load one page of a list. `load` takes a limit and an offset."""
    items = load(size + 1, offset)
    return Page(items[:size], offset, size, len(items) > size)


@cache
def _templates() -> Environment:
    templates = environment("rollout.web", "rollout.drift", "rollout.advice")
    templates.globals |= FOR_TEMPLATES
    templates.filters |= FILTERS
    return templates
