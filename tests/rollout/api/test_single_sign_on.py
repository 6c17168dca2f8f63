"""Tokens of an issuer that the test runs."""

import asyncio
import base64
import hmac
import json
import re
import threading
import time
from urllib.request import OpenerDirector

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from rollout.access.remits import Remit
from rollout.api import single_sign_on
from rollout.api.access import Doorkeeper
from rollout.api.single_sign_on import Issuer, IssuerSettings, parse_roles
from rollout.service.console import add_console
from shadow.errors import InputError
from tests.samples.traffic import write_contract
from tests.servers.greenroom import run
from tests.servers.help_desk import Reply

KEY, STRANGERS_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
ROLES = parse_roles("leads=operator,staff=viewer,services=ingest")
REPLIES = "/v1/rollouts/replies"


@pytest.fixture
def issuer(desk):
    desk.published = [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one"}]

    def answer(request):
        about = {"issuer": desk.url, "jwks_uri": f"{desk.url}/keys"}
        return Reply(body=json.dumps({"keys": desk.published} if request.path == "/keys" else about).encode())

    desk.answer = answer
    return desk


@pytest.fixture
def api(start, issuer):
    return start(issuer=Issuer(IssuerSettings(issuer.url, "greenroom", ROLES)))


def token(issuer, key=KEY, algorithm="RS256", kid="one", **changes):
    claims = {"iss": issuer.url, "aud": "greenroom", "sub": "u-1", "email": "lead@example.com", "groups": ["leads"]}
    claims |= {"email_verified": True, "exp": time.time() + 600}
    claims = {name: it for name, it in (claims | changes).items() if it is not None}
    return jwt.encode(claims, key, algorithm, {"kid": kid})


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def pause(api, token):
    return api.post(f"{REPLIES}/pause", json={"reason": "a test"}, headers=bearer(token)).status_code


def test_groups_give_their_roles_and_the_audit_log_names_the_person(api, issuer):
    both = bearer(token(issuer, groups=["staff", "services", "choir"]))
    assert [
        api.get(REPLIES, headers=both).status_code,
        api.post(f"{REPLIES}/tasks", json=[], headers=both).status_code,
    ] == [200, 200]
    assert [pause(api, token(issuer, groups=groups)) for groups in (["staff"], [], None, "leads-2", [{}])] == [403] * 5
    assert api.get("/v1/tokens", headers=bearer(token(issuer))).status_code == 403

    assert pause(api, token(issuer)) == 200
    api.post(f"{REPLIES}/resume", json={"reason": "a test"}, headers=bearer(token(issuer, email_verified=False)))
    assert [each["actor"] for each in api.get(f"{REPLIES}/audit").json()[:2]] == ["sso:u-1", "sso:lead@example.com"]


def test_a_mail_address_names_a_person_only_if_the_issuer_vouches_for_it(issuer):
    known, entra = Issuer(IssuerSettings(issuer.url, "greenroom", ROLES)), {"oid": "o-1", "tid": "t-1"}
    for claims, name in (
        ({}, "u-1"),
        *(({"email_verified": doubt}, "u-1") for doubt in ("False", "no", "", 0, [])),
        ({"email_verified": "true"}, "lead@example.com"),
        ({"sub": "lead@example.com"}, "sub:lead@example.com"),
        (entra, "o-1"),
        (entra | {"xms_edov": False}, "o-1"),
        (entra | {"xms_edov": True}, "lead@example.com"),
        ({"email_verified": False, "xms_edov": True}, "u-1"),
    ):
        person = known.holder_of(token(issuer, **{"email_verified": None} | claims))
        assert (person.name, person.remits) == (f"sso:{name}", (Remit("operator"),))


@pytest.mark.parametrize("sign", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_a_person_with_too_many_groups_is_told_why_they_have_no_role(api, issuer, sign):
    add_console(api.app, None)
    crowded = token(issuer, groups=None, **sign)
    for answer in (api.get(REPLIES, headers=bearer(crowded)), api.get("/login", headers=bearer(crowded))):
        assert (answer.status_code, "groups overage" in answer.text) == (403, True)
    assert "overage" not in api.get(REPLIES, headers=bearer(token(issuer, groups=None))).text


def signed_with_the_public_key(issuer):
    def encoded(raw):
        return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()

    signed = f"{encoded(json.dumps({'alg': 'HS256', 'kid': 'one'}).encode())}.{token(issuer).split('.')[1]}"
    public = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return f"{signed}.{encoded(hmac.digest(public, signed.encode(), 'sha256'))}"


def test_a_token_that_the_issuer_did_not_make_for_this_service_now_is_refused(api, issuer):
    refused = [
        token(issuer, key=STRANGERS_KEY),
        token(issuer, key=ec.generate_private_key(ec.SECP256R1()), algorithm="ES256"),
        token(issuer, key=None, algorithm="none"),
        signed_with_the_public_key(issuer),
        token(issuer, kid="two"),
        *(token(issuer, **{claim: value}) for claim in ("iss", "aud") for value in ("other", None)),
        *(token(issuer, exp=at) for at in (time.time() - 60, None)),
        token(issuer, nbf=time.time() + 600),
        token(issuer, sub=None),
        "a.b.c",
    ]
    assert [pause(api, each) for each in refused] == [401] * len(refused)
    assert api.get(REPLIES).json()["paused"] is False


def test_a_new_key_is_fetched_and_unknown_ones_do_not_flood_the_issuer(start, issuer, monkeypatch):
    settings = IssuerSettings(issuer.url, "greenroom", ROLES, "realm.groups")
    patient = Issuer(settings)
    asked = len(issuer.requests)
    assert [patient.holder_of(token(issuer, kid=f"k{n}")) for n in range(20)] == [None] * 20
    assert len(issuer.requests) <= asked + 2

    monkeypatch.setattr(single_sign_on, "_COOL_DOWN", 0)
    prompt = Issuer(settings)
    issuer.published = [jwt.algorithms.RSAAlgorithm.to_jwk(STRANGERS_KEY.public_key(), as_dict=True) | {"kid": "two"}]
    assert prompt.holder_of(token(issuer, STRANGERS_KEY, kid="two", realm={"groups": ["staff"]})).remits == (
        Remit("viewer"),
    )
    assert prompt.holder_of(token(issuer)) is None


@pytest.mark.parametrize("fault", ["a page", "no keys", "a reset"])
def test_an_issuer_at_fault_is_asked_once_and_its_known_keys_go_on_working(issuer, monkeypatch, fault):
    def reset(*_, **__):
        issuer.requests.append(None)
        raise ConnectionResetError

    known, later = Issuer(IssuerSettings(issuer.url, "greenroom", ROLES)), time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    issuer.requests.clear()
    issuer.answer = lambda _: Reply(body=b"<h1>Back soon</h1>" if fault == "a page" else b'{"keys": []}')
    if fault == "a reset":
        monkeypatch.setattr(OpenerDirector, "open", reset)

    assert [known.holder_of(token(issuer, kid=f"k{n}")) for n in range(3)] == [None] * 3
    assert (len(issuer.requests), known.holder_of(token(issuer)).remits) == (1, (Remit("operator"),))


def test_tokens_that_wait_for_the_issuer_hold_up_nothing_else():
    class Silent:
        released = threading.Event()

        def holder_of(self, _token):
            self.released.wait()

    async def crowd():
        doorkeeper = Doorkeeper(None, None, Silent())
        waiting = [asyncio.create_task(doorkeeper.identify("a.b.c")) for _ in range(40)]
        await asyncio.sleep(0)
        try:
            await asyncio.wait_for(asyncio.to_thread(int), 30)  # As `admit` and `halt` do.
        finally:
            Silent.released.set()
        return await asyncio.gather(*waiting)

    assert asyncio.run(crowd()) == [None] * 40


def test_behind_a_proxy_the_console_lets_a_person_in_until_their_token_ends(api, issuer, monkeypatch):
    add_console(api.app, None)
    api.headers.clear()
    api.base_url, api.follow_redirects = "https://greenroom.example.com", False
    assert api.post("/login", data={"token": token(issuer, groups=[])}).status_code == 403
    assert api.get("/login", headers=bearer(token(issuer, groups=["staff"]))).status_code == 303

    assert "sso:lead@example.com" in api.get("/rollouts/replies").text
    assert api.get("/rollouts/replies/commands/halt").status_code == 403
    later = time.time() + 700
    monkeypatch.setattr(time, "time", lambda: later)
    assert api.get("/rollouts/replies").headers["location"].startswith("/login")


def test_behind_a_proxy_logging_out_does_not_log_straight_back_in(api, issuer):
    add_console(api.app, None)
    api.headers.update(bearer(token(issuer)))
    api.base_url = "https://greenroom.example.com"
    csrf = re.search(r'name="csrf" value="(\w+)"', api.get("/").text)[1]

    page = api.post("/logout", data={"csrf": csrf}).text
    assert ("Log in again as" in page, len(api.cookies)) == (True, 0)
    assert api.get("/login/start").status_code == 404


@pytest.mark.parametrize(
    ("option", "secret", "cause"),
    [
        ("--public-url=https://example.com/greenroom", "", "cannot be under a path"),
        ("--public-url=http://greenroom.example.com", "", "must begin with https://"),
        ("--oidc-ca=missing.pem", "", "cannot be used as a CA"),
        ("--oidc-client-id=", "hunter2", "set --oidc-client-id"),
    ],
)
def test_a_wrong_setting_of_the_login_is_named_at_the_start(issuer, tmp_path, option, secret, cause):
    login = f"--oidc-issuer={issuer.url}", "--oidc-client-id=greenroom", "--oidc-roles=staff=viewer", option
    ended = run(
        "serve", write_contract(tmp_path), "--port=0", *login, cwd=tmp_path, GREENROOM_OIDC_CLIENT_SECRET=secret
    )
    assert (ended.returncode, cause in ended.stderr, "hunter2" in ended.stderr) == (2, True, False)


def test_a_wrong_issuer_or_role_is_named_at_the_start(issuer, tmp_path):
    for url, cause in (
        (f"{issuer.url}/", "give --oidc-issuer exactly that"),
        ("http://login.invalid", "must be an https:// URL"),
    ):
        with pytest.raises(InputError, match=cause):
            Issuer(IssuerSettings(url, "greenroom", ROLES))
    with pytest.raises(InputError, match='did you mean "operator"'):
        parse_roles("leads=operater")
    assert (
        parse_roles("cn=a=viewer, b=operator")
        == {"cn=a": [Remit("viewer")], "b": [Remit("operator")]}
        == parse_roles('{"cn=a": "viewer", "b": "operator"}')
    )
    ended = run("serve", write_contract(tmp_path), "--oidc-issuer", issuer.url, cwd=tmp_path)
    assert (ended.returncode, "--oidc-audience" in ended.stderr) == (2, True)
