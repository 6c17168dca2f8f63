"""The console's own single sign-on: against a real provider, and against one that a test makes misbehave."""

import html
import json
import re
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from sqlalchemy import select

from rollout.api import create_app, single_sign_on
from rollout.api.single_sign_on import ConsoleClient, Issuer, IssuerSettings, parse_roles
from rollout.service.console import add_console
from rollout.state.tables import SESSIONS
from rollout.web import code_flow, renewals
from rollout.web.pages import SESSION
from shadow.errors import InputError
from shadow.times import HOUR, MINUTE
from tests.conftest import running
from tests.driver import SIMPLE
from tests.rollout.web.conftest import Browser
from tests.servers.greenroom import TOKEN, eventually
from tests.servers.help_desk import Reply
from tests.servers.openid_provider import CLIENT_SECRET, OpenIdProvider

SITE = "https://greenroom.test"
ROLES = parse_roles("leads=operator@replies,staff=viewer,billing=operator@billing")
PAGE, HALT = "/rollouts/replies/held", "/rollouts/replies/commands/halt"
KEY, STRANGERS_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))

without_sql = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def started_provider():
    with running(OpenIdProvider(f"{SITE}/login/callback")) as provider:
        yield provider


@pytest.fixture
def provider(started_provider):
    started_provider.knows(maria=["leads"], ben=["billing"])
    return started_provider


@pytest.fixture
def replica(driver):
    """Starts one in this process, and gives a browser for it."""
    driver.serve(SIMPLE)
    with ExitStack() as stack:

        def replica(provider, id="greenroom", secret=CLIENT_SECRET, public_url=SITE, at=SITE):
            client = ConsoleClient(id, secret, (), public_url)
            issuer = Issuer(IssuerSettings(provider.url, "the-api", ROLES, ca=provider.ca, client=client))
            app = create_app(driver.database, [driver.rollout], TOKEN, issuer=issuer)
            add_console(app, TOKEN)
            return stack.enter_context(Browser(app, base_url=at, follow_redirects=False))

        yield replica


@pytest.fixture
def wait(monkeypatch, clock):
    """Moves Greenroom's clock, and not the provider's."""
    clock.now, real = 0, time.time
    monkeypatch.setattr(time, "time", lambda: real() + clock.now)
    return clock.advance


def sent_back(browser, provider, name="maria", **query):
    """Log in at the real provider, and give the address to which it sends the browser."""
    trust = ssl.create_default_context(cafile=provider.ca)
    with httpx2.Client(verify=trust, trust_env=False) as there:
        form = there.get(browser.get("/login/start", params=query).headers["location"]).next_request.url
        return there.send(there.post(form, data={"name": name}).next_request).headers["location"]


def alert(answer):
    return html.unescape(re.search(r'role="alert">(.*?)</p>', answer.text)[1])


def reach(browser):
    return browser.get(PAGE).status_code, browser.get(HALT).status_code


def test_a_person_stays_past_their_id_token_and_follows_their_groups_until_they_are_removed(replica, provider, wait):
    browser = replica(provider)
    assert browser.get(sent_back(browser, provider, next=PAGE)).headers["location"] == PAGE
    for pause in (6 * MINUTE, 3 * HOUR):
        wait(pause)
        assert reach(browser) == (200, 200)

    provider.knows(maria=["staff"])
    assert reach(browser) == (200, 200), "the provider is not asked for every page"
    wait(5 * MINUTE)
    assert reach(browser) == (200, 403)

    provider.knows()
    wait(5 * MINUTE)
    assert reach(browser) == (303, 303)


@without_sql
def test_a_login_ends_with_the_persons_last_group_or_after_twelve_hours(replica, provider, wait):
    for people, pause in (({"maria": []}, 5 * MINUTE), ({"maria": ["leads"]}, 12 * HOUR)):
        provider.knows(maria=["leads"])
        browser = replica(provider)
        assert browser.get(sent_back(browser, provider)).status_code == 303
        provider.knows(**people)
        wait(pause)
        assert reach(browser) == (303, 303)


def test_many_tabs_on_two_replicas_spend_a_refresh_token_once(replica, provider, wait, monkeypatch):
    monkeypatch.setattr(renewals, "_PATIENCE", 50)
    one, other = replica(provider), replica(provider)
    one.get(sent_back(one, provider))
    other.cookies[SESSION] = one.cookies[SESSION]
    with ThreadPoolExecutor(8) as tabs:
        for _ in range(3):
            wait(2 * HOUR)  # So long that no tab gets in without the answer.
            assert list(tabs.map(lambda each: each.get(PAGE).status_code, [one, other] * 4)) == [200] * 8


@without_sql
def test_without_a_refresh_token_a_login_lasts_an_hour(replica, provider, wait):
    browser = replica(provider, "public", None)
    browser.get(sent_back(browser, provider))
    wait(59 * MINUTE)
    assert reach(browser) == (200, 200)
    wait(MINUTE)
    assert reach(browser) == (303, 303)


@without_sql
def test_a_group_reaches_only_its_rollouts(replica, provider):
    browser = replica(provider)
    browser.get(sent_back(browser, provider, "ben"))
    assert reach(browser) == (404, 404)


@without_sql
def test_an_answer_works_once_and_only_in_the_browser_that_asked(replica, provider):
    browser, other = replica(provider), replica(provider)
    back, others = sent_back(browser, provider), sent_back(other, provider, "ben")
    assert "began in another browser" in alert(other.get(back))
    code, others_code = (dict(parse_qsl(urlsplit(each).query))["code"] for each in (back, others))
    assert other.get(others.replace(others_code, code)).status_code == 400, "the verifier is another"

    back, cookies = sent_back(browser, provider), dict(browser.cookies)
    assert browser.get(back).status_code == 303
    assert "used already" in alert(browser.get(back))
    other.cookies.update(cookies)
    assert "used already" in alert(other.get(back))
    assert (reach(browser), reach(other)) == ((200, 200), (303, 303))


@without_sql
def test_an_answer_must_name_the_issuer_that_promised_to(replica, provider):
    browser = replica(provider)
    for other in ("x=", "iss=x"):
        assert "not named as the sender" in alert(browser.get(sent_back(browser, provider).replace("iss=", other)))


@without_sql
def test_a_wrong_secret_or_ca_is_named(replica, provider, caplog):
    browser = replica(provider, secret="hunter2")
    assert "GREENROOM_OIDC_CLIENT_SECRET" in alert(answer := browser.get(sent_back(browser, provider)))
    assert "does not know this client" in caplog.text and "hunter2" not in caplog.text + answer.text
    with pytest.raises(InputError, match="give its CA with --oidc-ca"):
        Issuer(IssuerSettings(provider.url, "greenroom", ROLES))


class Scripted:
    """An issuer whose every answer a test may change."""

    ca = None

    def __init__(self, desk):
        self.desk, self.url, self.key, self.asked = desk, desk.url, KEY, {}
        self.claims, self.faults = {}, {}
        endpoints = {f"{each}_endpoint": f"{self.url}/{each}?p=1" for each in ("authorization", "token", "userinfo")}
        self.about = {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints}
        self.tokens = {"access_token": "a", "refresh_token": "the-refresh-token"}
        self.userinfo = {"sub": "u-1"}
        desk.answer = self.answer

    def answer(self, request):
        if (path := urlsplit(request.path).path) in self.faults:
            return self.faults[path]()
        claims = {"iss": self.url, "aud": "greenroom", "sub": "u-1", "exp": time.time() + 300, "groups": ["leads"]}
        claims |= {"nonce": self.asked.get("nonce")} | self.claims
        signed = jwt.encode({k: v for k, v in claims.items() if v is not None}, self.key, "RS256", {"kid": "one"})
        key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one"}
        bodies = {"/keys": {"keys": [key]}, "/token": {"id_token": signed} | self.tokens, "/userinfo": self.userinfo}
        return Reply(body=json.dumps(bodies.get(path, self.about)).encode())

    def begin(self, browser, headers=None, **query):
        address = browser.get("/login/start", params=query, headers=headers).headers["location"]
        self.asked = dict(parse_qsl(urlsplit(address).query))
        return f"/login/callback?state={self.asked['state']}"

    def log_in(self, browser, answer="code=c", **query):
        return browser.get(f"{self.begin(browser, **query)}&{answer}")


@pytest.fixture
def scripted(desk):
    return Scripted(desk)


@without_sql
def test_an_id_token_must_be_for_this_client_and_this_login(replica, scripted):
    browser = replica(scripted)
    for scripted.claims in (
        *({claim: value} for claim in ("nonce", "aud", "iss", "exp") for value in ("other", None)),
        {"aud": "the-api"},
        {"azp": "other"},
        {"aud": ["greenroom", "other"]},
        {"exp": time.time() - 60},
        {"groups": None, "sub": "not-the-one-of-userinfo"},
    ):
        assert scripted.log_in(browser).status_code == 502, scripted.claims
    scripted.claims, scripted.key = {}, STRANGERS_KEY
    assert "not valid" in alert(scripted.log_in(browser))
    assert SESSION not in browser.cookies

    scripted.claims, scripted.key = {"aud": ["greenroom", "other"], "azp": "greenroom"}, KEY
    assert scripted.log_in(browser).status_code == 303


@without_sql
def test_userinfo_cannot_make_an_address_verified_that_it_did_not_verify(replica, scripted):
    browser = replica(scripted)
    scripted.claims = {"groups": None, "email": "own@example.com", "email_verified": True}
    scripted.userinfo |= {"groups": ["leads"], "email": "boss@example.com"}
    scripted.log_in(browser)
    assert "sso:own@example.com" in browser.get(PAGE).text

    scripted.claims, scripted.userinfo = {"groups": None, "email": "boss@example.com"}, {"sub": "u-1"}
    scripted.userinfo |= {"groups": ["leads"], "email_verified": True}
    scripted.log_in(browser)
    assert "sso:u-1" in browser.get(PAGE).text


@without_sql
def test_the_way_back_comes_from_the_settings_and_stays_on_this_site(replica, scripted):
    browser = replica(scripted)
    scripted.begin(browser, {"Host": "away.test", "X-Forwarded-Host": "away.test"})
    assert scripted.asked["redirect_uri"] == f"{SITE}/login/callback"
    assert (scripted.asked["p"], scripted.asked["scope"]) == ("1", "openid email profile")
    for away in ("//away.test", "https://away.test/rollouts/a", "/\\away.test", f"{PAGE}?a={'b' * 5000}"):
        assert scripted.log_in(browser, next=away).headers["location"] == "/"
    assert scripted.log_in(browser, next=f"{PAGE}?id=a%2Fb&c=d", unsent=1).headers["location"].endswith("a%2Fb&c=d")
    assert "Nothing was done" in browser.get(PAGE).text

    page = replica(scripted, public_url=None).get("/login").text
    assert "--public-url" in page and "/login/start" not in page


@without_sql
def test_cookies_are_secure_behind_a_proxy_that_tells_nothing_and_not_on_a_forwarded_port(replica, scripted):
    browser = replica(scripted, at="http://127.0.0.1:8080")
    assert {"Secure", "HttpOnly", "Path=/login"} <= set(browser.get("/login/start").headers["set-cookie"].split("; "))
    for origin, is_secure in ((SITE, True), ("http://127.0.0.1:8080", False)):
        answer = browser.post("/login", data={"token": TOKEN}, headers={"Origin": origin})
        assert ("Secure" in answer.headers["set-cookie"]) == is_secure


@without_sql
def test_abandoned_logins_do_not_pile_up_cookies(replica, scripted):
    browser = replica(scripted)
    for _ in range(10):
        scripted.begin(browser)
    assert len(browser.cookies) == 6


@without_sql
def test_each_fault_of_the_issuer_gets_a_page_that_names_it_as_text(replica, scripted):
    browser = replica(scripted)
    for answer, status, words in (
        ("error=access_denied&error_description=<b>no</b>", 403, "access_denied: <b>no</b>"),
        ("error=invalid_scope", 403, "--oidc-scopes"),
        ("error=temporarily_unavailable", 503, "log in with a token"),
        ("code=c&iss=https://other.test", 400, "not named"),
        ("", 400, "without a code"),
    ):
        page = scripted.log_in(browser, answer)
        assert (page.status_code, words in alert(page), "<b>" in page.text) == (status, True, False)
    assert "denied" not in browser.get("/login/callback?state=x&error=denied").text

    scripted.claims = {"groups": None}
    for path, reply, words in (
        ("/token", None, "does not answer"),
        ("/token", Reply(503), "status 503"),
        ("/token", Reply(302), "redirects are not followed"),
        ("/token", Reply(body=b"<h1>Hello</h1>"), "not a token"),
        ("/token", Reply(body=b'{"access_token": "a"}'), "no ID token"),
        ("/userinfo", Reply(401), "status 401"),
        ("/userinfo", Reply(body=b"a.b.c"), "plain JSON"),
    ):
        scripted.faults = {path: lambda reply=reply: reply}
        assert words in alert(scripted.log_in(browser))
    assert SESSION not in browser.cookies


@without_sql
def test_logins_that_wait_for_the_issuer_keep_nobody_from_halting(replica, scripted, driver, monkeypatch):
    monkeypatch.setattr(single_sign_on, "_TIMEOUT", 200)
    monkeypatch.setattr(code_flow, "_PATIENCE", 200)
    browser, arrived = replica(scripted), threading.Semaphore(0)
    back, cookies = scripted.begin(browser), dict(browser.cookies)
    scripted.faults, run = {"/token": scripted.desk.hold}, code_flow.CodeFlow.run
    monkeypatch.setattr(code_flow.CodeFlow, "run", lambda *given: arrived.release() or run(*given))
    header = {"Cookie": "; ".join(map("=".join, cookies.items()))}
    with ThreadPoolExecutor(50) as crowd:  # More than the threads that the API and the pages have.
        waiting = [crowd.submit(browser.get, f"{back}&code=c", headers=header) for _ in range(50)]
        try:
            assert all(arrived.acquire(timeout=60) for _ in waiting)
            browser.log_in(TOKEN)
            assert browser.submit(HALT, reason="Now").status_code == 303
            assert len(driver.events("halted")) == 1 and not any(each.done() for each in waiting)
        finally:
            scripted.desk.release.set()


@without_sql
def test_while_the_issuer_is_away_a_person_stays_for_an_hour_and_comes_back_with_it(
    replica, scripted, wait, monkeypatch
):
    browser, leaving = replica(scripted), replica(scripted)
    for each in (browser, leaving):
        scripted.log_in(each)
    scripted.faults = {"/token": lambda: Reply(503)}
    wait(59 * MINUTE)
    scripted.desk.requests.clear()
    assert (reach(browser), len(scripted.desk.requests)) == ((200, 200), 1)
    wait(MINUTE)
    assert reach(browser) == (303, 303)
    leaving.post("/logout")

    scripted.faults = {}
    wait(MINUTE)
    assert (reach(browser), reach(leaving)) == ((200, 200), (303, 303))

    monkeypatch.setattr(renewals, "_PATIENCE", 0.2)
    scripted.faults = {"/token": lambda: scripted.desk.hold() or Reply(400)}
    wait(5 * MINUTE)
    assert reach(browser) == (200, 200), "no page waits for a silent issuer"
    scripted.desk.release.set()
    eventually(lambda: reach(browser) == (303, 303))


@without_sql
def test_a_new_refresh_token_is_kept_though_the_rest_fails_and_none_is_readable(replica, scripted, driver, wait):
    browser = replica(scripted)
    scripted.log_in(browser)
    with driver.database.read() as db:
        assert "the-refresh-token" not in str(db.rows(select(SESSIONS)))

    scripted.tokens |= {"refresh_token": "the-next", "id_token": None}  # And userinfo tells no groups.
    for _ in range(2):
        wait(29 * MINUTE)
        assert reach(browser) == (200, 200)
    assert b"the-next" in [each for each in scripted.desk.requests if each.body][-1].body
    wait(2 * MINUTE)
    assert reach(browser) == (303, 303), "an answer without groups vouches for nobody"


@without_sql
def test_a_renewal_that_names_another_person_ends_the_login(replica, scripted, wait):
    browser = replica(scripted)
    scripted.log_in(browser)
    scripted.claims = {"sub": "u-2"}
    wait(5 * MINUTE)
    assert reach(browser) == (303, 303)


@without_sql
def test_an_issuer_that_was_away_at_the_start_is_found_later(replica, scripted, monkeypatch):
    scripted.faults = {"/.well-known/openid-configuration": lambda: Reply(503)}
    monkeypatch.setattr(single_sign_on, "_COOL_DOWN", 600)
    browser = replica(scripted)
    assert (browser.get("/login/start").status_code, len(scripted.desk.requests)) == (503, 1)

    scripted.faults = {}
    monkeypatch.setattr(single_sign_on, "_COOL_DOWN", 0)
    assert scripted.log_in(browser).status_code == 303


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"code_challenge_methods_supported": ["plain"]}, "S256"),
        ({"token_endpoint_auth_methods_supported": ["private_key_jwt"]}, "client_secret_post"),
        ({"token_endpoint": "http://login.invalid/token"}, "must be an https:// URL"),
        ({"authorization_endpoint": ""}, "offers no login"),
    ],
)
def test_an_issuer_that_cannot_log_anyone_in_safely_is_refused_at_the_start(scripted, change, cause):
    scripted.about |= change
    with pytest.raises(InputError, match=cause):
        Issuer(IssuerSettings(scripted.url, "greenroom", ROLES, client=ConsoleClient("greenroom", "secret")))
