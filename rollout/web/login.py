"""Logging in, with a token or at the OIDC issuer, and out again."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote_plus, urlencode

from fastapi import APIRouter, HTTPException, Request, Response

from rollout.access import sessions
from rollout.api.access import Permission, Principal, bearer_token
from rollout.web.code_flow import CodeFlow, LoginAttempt
from rollout.web.destinations import link
from rollout.web.pages import (
    LOGGED_OUT,
    SESSION,
    Form,
    Visitor,
    is_https,
    is_local,
    read_form,
    redirect,
    render,
    set_cookie,
)
from rollout.web.renewals import RENEW_EVERY
from shadow.network.faults import BadReply, PassingFault
from shadow.store.sql import Connection
from shadow.times import MINUTE

log = logging.getLogger(__name__)
router = APIRouter()

# Nothing that a browser could take for another site.
_OWN_PAGE = re.compile(r"/rollouts(/\w[\w.-]*)+(\?[\w.~%+=&-]*)?", re.ASCII)
_UNSENT = "Nothing was done: your login had ended when you sent that."
_CALLBACK = "/login/callback"
#: With its state, the name of an attempt's cookie. Each has its own, so that several tabs can log in at once.
_ATTEMPT = "greenroom_login_"
_ATTEMPT_LASTS = 15 * MINUTE
#: These two keep the cookies of abandoned attempts within the 8 KiB that proxies allow a header.
_MOST_ATTEMPTS, _LONGEST_PAGE = 6, 1000


class _Wanted(NamedTuple):
    """What follows a login."""

    page: str = ""
    #: They had sent a form, and must be told that nothing came of it.
    is_unsent: bool = False

    @classmethod
    def of(cls, page: str, query: Mapping[str, str]) -> Self:
        return cls(page if _OWN_PAGE.fullmatch(page) else "", "unsent" in query)


@router.get("/login")
async def login_page(request: Request, next: str = "") -> Response:
    """A proxy that does the single sign-on passes the person's token on, and there is nothing left to ask."""
    wanted = _Wanted.of(next, request.query_params)
    principal = await request.app.state.doorkeeper.identify(token := bearer_token(request))
    if not (principal and (principal.vouched_until or 0) > time.time()):
        return _form(request, wanted)
    if "out" in request.query_params:
        return _form(request, wanted, vouched_for=principal.name)
    return await _let_in_by_token(request, principal, token, wanted)


@router.post("/login")
async def log_in(request: Request) -> Response:
    form = await read_form(request)
    token, wanted = form.get("token", "").strip(), _Wanted.of(form.get("next", ""), request.query_params)
    if (principal := await request.app.state.doorkeeper.identify(token)) is None:
        return _form(request, wanted, 401, "That is not a valid token.")
    return await _let_in_by_token(request, principal, token, wanted)


@router.get("/login/start")
async def go_to_issuer(request: Request, next: str = "", again: bool = False) -> Response:
    """A link leads here. Were it a form, the content security policy would have to name each host of the issuer."""
    flow, attempt, wanted = _flow(request), LoginAttempt(), _Wanted.of(next, request.query_params)
    callback = _own_address(request, flow) + _CALLBACK
    try:
        response = redirect(request, await flow.run(lambda: flow.address_for(attempt, callback, asks_again=again)))
    except (BadReply, PassingFault) as error:
        return _failed(request, wanted, error)
    earlier = [name for name in request.cookies if re.fullmatch(rf"{_ATTEMPT}[\w-]+", name, re.ASCII)]
    for name in earlier[: 1 - _MOST_ATTEMPTS]:  # Browsers send the oldest first.
        response.delete_cookie(name, "/login")
    kept = {"secret": attempt.secret, "unsent": "1" * wanted.is_unsent}
    kept["next"] = wanted.page if len(quote_plus(wanted.page)) <= _LONGEST_PAGE else ""
    set_cookie(request, response, _ATTEMPT + attempt.state, urlencode(kept), _ATTEMPT_LASTS, "/login")
    return response


@router.get(_CALLBACK)
async def come_back(request: Request, state: str = "") -> Response:
    flow, kept = _flow(request), dict(parse_qsl(request.cookies.get(_ATTEMPT + state, "")))
    if "secret" not in kept or (attempt := LoginAttempt(kept["secret"])).state != state:
        problem = "This login was used already, took too long, or began in another browser. Log in again."
        return _form(request, _Wanted(), 400, problem)
    response = await _let_in_by_code(request, flow, attempt, _Wanted.of(kept.get("next", ""), kept))
    response.delete_cookie(_ATTEMPT + state, "/login")
    return response


@router.post("/logout")
def log_out(visit: Visitor, _form: Form) -> Response:
    with visit.request.app.state.database.write() as db:
        sessions.close_session(db, visit.request.cookies[SESSION])
    response = redirect(visit.request, LOGGED_OUT)
    response.delete_cookie(SESSION)
    return response


async def _let_in_by_token(request: Request, principal: Principal, token: str, wanted: _Wanted) -> Response:
    def begin(db: Connection | None) -> str:
        if until := principal.vouched_until:
            return sessions.open_vouched_session(db, principal.name, principal.remits, until, time.time())
        return sessions.open_session(db, principal.name, token, time.time())

    return await _let_in(request, principal, wanted, begin)


async def _let_in_by_code(request: Request, flow: CodeFlow, attempt: LoginAttempt, wanted: _Wanted) -> Response:
    callback = _own_address(request, flow) + _CALLBACK
    try:
        claims, refresh_token = await flow.run(lambda: flow.finish(attempt, callback, request.query_params))
    except (BadReply, PassingFault) as error:
        return _failed(request, wanted, error)
    person, now = Principal(*flow.issuer.person(claims)), time.time()
    if not flow.issuer.tells_groups(claims):
        hint = "if they are in one, check --oidc-groups-claim and --oidc-scopes"
        log.warning("the OIDC issuer listed no groups for %s; %s", person.name, hint)

    def begin(db: Connection | None) -> str:
        if not refresh_token:
            return sessions.open_vouched_session(db, person.name, person.remits, now + sessions.VOUCHED_FOR, now)
        renewal = sessions.Renewal(claims["sub"], refresh_token, now, now + RENEW_EVERY)
        return sessions.open_renewed_session(db, person.name, person.remits, renewal)

    return await _let_in(request, person, wanted, begin)


async def _let_in(
    request: Request, principal: Principal, wanted: _Wanted, begin: Callable[[Connection | None], str]
) -> Response:
    if not principal.remits:
        return _form(request, wanted, 403, f"{principal.why_no_role}. Ask whoever runs Greenroom for access.")
    if not principal.may(Permission.VIEW):
        return _form(request, wanted, 403, f"The role {principal.role} is for a program, not for the console.")

    def open_session() -> str:
        with sessions.for_a_login(request.app.state.database) as db:
            return begin(db)

    notice = f"{_UNSENT} Send it again, if it still applies." if wanted.is_unsent else ""
    response = redirect(request, wanted.page or "/", notice, is_warning=True)
    set_cookie(request, response, SESSION, await asyncio.to_thread(open_session), sessions.LIFETIME)
    return response


def _flow(request: Request) -> CodeFlow:
    flow: CodeFlow | None = request.app.state.code_flow
    if flow is None:
        raise HTTPException(404, "single sign-on is not set up here; it needs --oidc-client-id")
    return flow


def _own_address(request: Request, flow: CodeFlow) -> str:
    """Never from the Host header, which is the sender's to choose."""
    return flow.client.public_url or f"http://localhost:{request.scope['server'][1]}"


def _failed(request: Request, wanted: _Wanted, error: BadReply | PassingFault) -> Response:
    status = error.status if isinstance(error, BadReply) else 503
    if status >= 500:
        log.warning("a login to the console failed: the OIDC issuer %s", error)
    advice = " Try again in a moment, or log in with a token." if isinstance(error, PassingFault) else ""
    return _form(request, wanted, status, f"The identity provider {error}.{advice}")


def _form(
    request: Request, wanted: _Wanted, status: int = 200, problem: str | None = None, vouched_for: str | None = None
) -> Response:
    flow: CodeFlow | None = request.app.state.code_flow
    is_out, unsent = "out" in request.query_params, 1 if wanted.is_unsent else None
    # The issuer's own session would let the same person straight back in, or have them refused again.
    again = 1 if is_out or status == 403 else None
    lacks_address = flow and not flow.client.public_url and (is_https(request) or not is_local(request))
    # In full, since the attempt's cookie must be set on the host to which the issuer sends the browser back.
    start = flow and link(f"{_own_address(request, flow)}/login/start", next=wanted.page, unsent=unsent, again=again)
    return render(
        "login.html",
        status,
        next=wanted.page,
        problem=problem,
        unsent=unsent and _UNSENT,
        is_out=is_out,
        is_plain=not (is_https(request) or is_local(request)),
        lacks_address=lacks_address,
        start=None if lacks_address else start,
        vouched_for=vouched_for,
    )
