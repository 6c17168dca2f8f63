"""Logging in with a token, and out again."""

import asyncio
import re
import time

from fastapi import APIRouter, Request, Response

from rollout.access.sessions import LIFETIME, close_session, for_a_login, open_session, open_vouched_session
from rollout.api.access import Permission, Principal, bearer_token
from rollout.web.pages import SESSION, Form, Visitor, is_https, is_local, read_form, redirect, render, set_cookie

router = APIRouter()

# Nothing that a browser could take for another site.
_OWN_PAGE = re.compile(r"/rollouts(/\w[\w.-]*)+(\?[\w.~%+=&-]*)?", re.ASCII)
_UNSENT = "Nothing was done: your login had ended when you sent that."


@router.get("/login")
async def login_page(request: Request, next: str = "") -> Response:
    """A proxy that does the single sign-on passes the person's token on, and there is nothing left to ask."""
    principal = await request.app.state.doorkeeper.identify(token := bearer_token(request))
    is_vouched_for = principal and (principal.vouched_until or 0) > time.time()
    return await _let_in(request, principal, token, next) if is_vouched_for else _form(request, next)


@router.post("/login")
async def log_in(request: Request) -> Response:
    form = await read_form(request)
    token, wanted = form.get("token", "").strip(), form.get("next", "")
    if (principal := await request.app.state.doorkeeper.identify(token)) is None:
        return _form(request, wanted, 401, "That is not a valid token.")
    return await _let_in(request, principal, token, wanted)


async def _let_in(request: Request, principal: Principal, token: str, wanted: str) -> Response:
    if not principal.remits:
        return _form(request, wanted, 403, f"{principal.why_no_role}.")
    if not principal.may(Permission.VIEW):
        return _form(
            request, wanted, 403, f"A token with the role {principal.role} is for a program, not for the console."
        )

    def begin() -> str:
        with for_a_login(request.app.state.database) as db:
            if until := principal.vouched_until:
                return open_vouched_session(db, principal.name, principal.remits, until, time.time())
            return open_session(db, principal.name, token, time.time())

    notice = f"{_UNSENT} Send it again, if it still applies." if "unsent" in request.query_params else ""
    response = redirect(request, wanted if _OWN_PAGE.fullmatch(wanted) else "/", notice, is_warning=True)
    set_cookie(request, response, SESSION, await asyncio.to_thread(begin), LIFETIME)
    return response


@router.post("/logout")
def log_out(visit: Visitor, _form: Form) -> Response:
    with visit.request.app.state.database.write() as db:
        close_session(db, visit.request.cookies[SESSION])
    response = redirect(visit.request, "/login")
    response.delete_cookie(SESSION)
    return response


def _form(request: Request, wanted: str, status: int = 200, problem: str | None = None) -> Response:
    is_plain = not (is_https(request) or is_local(request))
    unsent = _UNSENT if "unsent" in request.query_params else None
    return render("login.html", status, next=wanted, problem=problem, is_plain=is_plain, unsent=unsent)
