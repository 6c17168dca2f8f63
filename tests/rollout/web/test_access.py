"""Who may see and do what in the console."""

import time
from typing import get_args

import pytest

from rollout.access import sessions
from rollout.access.tokens import Role, revoke_token
from rollout.web import console_app
from rollout.web.pages import SESSION
from tests.servers.greenroom import TOKEN

without_sql = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

OPERATORS = {"admin", "operator"}
REVIEWERS = {*OPERATORS, "reviewer"}
VIEWERS = {*REVIEWERS, "viewer"}
OPEN = {"GET /login", "POST /login", "GET /login/start", "GET /login/callback", "GET /static/{name}"}

#: Each route, with who may use it and the fields of a request that works.
ROUTES = {
    "GET /": (VIEWERS, {}),
    "GET /rollouts/{name}": (VIEWERS, {}),
    "GET /rollouts/{name}/segment": (VIEWERS, {"language": "de", "cohort": "free"}),
    "GET /rollouts/{name}/advice": (VIEWERS, {}),
    "GET /rollouts/{name}/tasks": (VIEWERS, {}),
    "GET /rollouts/{name}/tasks.csv": (VIEWERS, {}),
    "GET /rollouts/{name}/task": (VIEWERS, {"id": "newest"}),
    "GET /rollouts/{name}/readings": (VIEWERS, {}),
    "GET /rollouts/{name}/review": (VIEWERS, {}),
    "GET /rollouts/{name}/held": (VIEWERS, {}),
    "GET /rollouts/{name}/behaviour": (VIEWERS, {"language": "de", "week": "2026-12-01"}),
    "GET /rollouts/{name}/tests": (VIEWERS, {}),
    "GET /rollouts/{name}/tests/{id}": (VIEWERS, {}),
    "GET /rollouts/{name}/judges": (VIEWERS, {}),
    "GET /rollouts/{name}/case": (VIEWERS, {"id": "newest"}),
    "GET /rollouts/{name}/drift": (VIEWERS, {}),
    "GET /rollouts/{name}/drift/{id}": (VIEWERS, {}),
    "POST /rollouts/{name}/drift/{id}/seen": (OPERATORS, {}),
    "GET /rollouts/{name}/incidents": (VIEWERS, {}),
    "GET /rollouts/{name}/incidents.csv": (VIEWERS, {}),
    "GET /rollouts/{name}/dead-letters": (VIEWERS, {}),
    "GET /rollouts/{name}/dead-letters.csv": (VIEWERS, {}),
    "GET /rollouts/{name}/audit": (VIEWERS, {}),
    "GET /rollouts/{name}/audit.csv": (VIEWERS, {}),
    "GET /rollouts/{name}/commands/{command}": (OPERATORS, {}),
    "POST /rollouts/{name}/commands/{command}": (OPERATORS, {"reason": "a test"}),
    "POST /rollouts/{name}/dead-letters/retry": (OPERATORS, {}),
    "POST /rollouts/{name}/dead-letters/dismiss": (OPERATORS, {}),
    "POST /rollouts/{name}/review": (REVIEWERS, {"task_id": "newest", "verdict": "correct"}),
    "POST /rollouts/{name}/readings": (REVIEWERS, {"task_id": "unread", "version": "v1", "answer": "same"}),
    "POST /logout": (VIEWERS, {}),
}


def path_of(route):
    return route.split()[1].format(name="replies", id=1, command="pause")


def is_logged_in(browser):
    return browser.get("/rollouts/empty/held").status_code == 200


def test_the_table_has_every_route():
    paths = console_app().openapi()["paths"]

    assert {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods} == OPEN | set(ROUTES)


@pytest.mark.parametrize(
    ("database_url", "roles"),
    # A role changes no query, so on PostgreSQL one that reaches every route will do.
    [("sqlite", (None, "admin", *get_args(Role))), ("postgres", (None, "operator"))],
    indirect=["database_url"],
)
def test_each_route_lets_in_its_roles_and_nobody_else(console, roles):
    for role in roles:
        browser = console.browser(role)
        for route, (allowed, fields) in ROUTES.items():
            is_form = route.startswith("POST")
            answer = browser.submit(path_of(route), **fields) if is_form else browser.get(path_of(route), params=fields)

            assert answer.status_code == (
                (303 if is_form else 200) if role in allowed else 403 if role in VIEWERS else 303
            ), (role, route)
            to_login = answer.headers.get("location", "").startswith("/login")
            assert to_login == (role not in VIEWERS or route == "POST /logout"), (role, route)
            assert answer.headers["content-security-policy"].startswith("default-src 'none'")
            assert answer.headers["cache-control"] == "no-store"
    assert len(console.drive("replies").events("paused")) == len(OPERATORS.intersection(roles))


@without_sql
def test_every_page_of_a_rollout_begins_with_what_has_stopped_it(console):
    browser, replies = console.browser("operator"), console.drive("replies")
    found = [f"GET {path}" for path, methods in console_app().openapi()["paths"].items() if "get" in methods]
    pages = [each for each in found if each not in OPEN and not each.endswith(".csv")]

    def lacking(*said):
        shown = {each: browser.get(path_of(each), params=ROUTES[each][1]).text for each in pages}
        shown["an error"] = browser.get("/rollouts/replies/task?id=none").text
        return [each for each, page in shown.items() if not all(words in page for words in said)]

    replies.command("pause", reason="A sale")
    assert lacking("operator has paused the rollout: A sale") == []
    replies.command("halt", reason="A drill")
    replies.feed(reviews=[{"task_id": "newest", "veto": "no_consent"}])
    assert lacking("operator has halted the rollout: A drill", "halted by the veto no_consent on task newest") == []
    assert "halted" not in browser.get("/rollouts/empty/tasks").text


@without_sql
def test_every_form_that_is_sent_after_the_login_has_ended_says_that_nothing_was_done(console):
    browser, page = console.browser("admin"), "/rollouts/replies/commands/halt?version=v1"
    csrf, before = browser.csrf, console.drive("replies").events()
    browser.submit("/logout")

    for route, (_, fields) in ROUTES.items():
        if route.startswith("POST /rollouts"):
            sent = browser.post(path_of(route), data={"csrf": csrf, **fields}, headers={"Referer": f"http://a{page}"})
            login = sent.headers["location"]
            assert "Nothing was done" in browser.get(login).text, route
    assert "Nothing was done" not in browser.get("/rollouts/replies", follow_redirects=True).text

    back = browser.post(login, data={"token": TOKEN, "next": sent.next_request.url.params["next"]})
    assert back.headers["location"] == page and "Nothing was done" in browser.get(page).text
    # Another tab still has the form of the login before.
    assert "Nothing was done" in browser.submit("/rollouts/replies/commands/halt", reason="Now").text
    assert console.driver.events() == before


@without_sql
def test_a_form_needs_its_own_sessions_csrf_token_and_site(console):
    browser, other = console.browser("operator"), console.browser("admin")
    for route, (_, fields) in ROUTES.items():
        if route.startswith("POST"):
            for csrf, site in [(each, "same-origin") for each in ("", "é", other.csrf)] + [(browser.csrf, "same-site")]:
                answer = browser.post(path_of(route), data={"csrf": csrf, **fields}, headers={"Sec-Fetch-Site": site})
                assert answer.status_code == 403, route

    assert browser.post("/login", data={"token": TOKEN}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert is_logged_in(browser)
    assert console.drive("replies").events("paused") == []


@without_sql
def test_the_cookie_is_secure_except_over_plain_http_on_this_machine(console):
    for at, headers, is_secure in [
        ("http://localhost", {}, False),
        ("http://localhost", {"X-Forwarded-Proto": "https"}, True),
        ("https://localhost", {}, True),
        ("http://console.test", {}, True),
    ]:
        cookie = console.browser(at=at).post("/login", data={"token": TOKEN}, headers=headers).headers["set-cookie"]

        flags = set(cookie.split("; "))
        assert {"HttpOnly", "SameSite=lax", "Max-Age=43200"} <= flags
        assert ("Secure" in flags) == is_secure
        assert TOKEN not in cookie
    assert "needs HTTPS" in console.browser(at="http://console.test").get("/login").text


@without_sql
def test_a_login_leads_back_to_the_page_that_was_wanted_and_never_to_another_site(console):
    browser, wanted = console.browser(), "/rollouts/replies/task?id=a%2Fb"

    assert browser.get(wanted).next_request.url.params["next"] == wanted
    assert [browser.log_in(each).status_code for each in ("", "grt_wrong", console.token("ingest"))] == [401, 401, 403]
    assert browser.log_in(TOKEN, next=wanted).headers["location"] == wanted
    for away in ("//away.test", "https://away.test/rollouts/", "/\\away.test", "/rollouts/..//away.test", "/\t/a"):
        assert browser.log_in(TOKEN, next=away).headers["location"] == "/"


@without_sql
def test_the_api_takes_no_cookie_and_the_console_no_bearer_token(console):
    browser = console.browser("admin")

    assert browser.get("/v1/rollouts/replies").status_code == 401
    assert browser.submit("/v1/rollouts/replies/tasks").status_code == 401
    assert console.browser().get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 303


def test_a_session_ends_with_its_logout_its_token_or_its_time(console):
    leaving, revoked, admin = (console.browser(role) for role in ("viewer", "operator", "admin"))
    assert all(map(is_logged_in, (leaving, revoked, admin)))

    secret = leaving.cookies[SESSION]
    leaving.submit("/logout")
    assert SESSION not in leaving.cookies
    leaving.cookies[SESSION] = secret
    assert not is_logged_in(leaving)

    with console.database.write() as db:
        revoke_token(db, "the-operator", "admin", time.time())
    assert not is_logged_in(revoked)
    console.token("operator")
    assert not is_logged_in(revoked), "a new token of the same name must not bring it back"

    for admin_token, is_known in [(TOKEN, True), ("another", False), (None, False)]:
        console.start(admin_token)
        replica = console.browser()
        replica.cookies[SESSION] = admin.cookies[SESSION]
        assert is_logged_in(replica) == is_known

    for seconds_left in (60, -60):
        with console.database.write() as db:
            secret = sessions.open_session(db, "admin", TOKEN, time.time() - sessions.LIFETIME + seconds_left)
        leaving.cookies[SESSION] = secret
        assert is_logged_in(leaving) == (seconds_left > 0)
