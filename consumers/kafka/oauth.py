"""The tokens with which a client logs in under OAUTHBEARER: from an issuer, or from a file that something else renews.

kafka-python asks for a token on the thread that also sends heartbeats. So a login never waits for the issuer: it takes
the token that is at hand, and a thread of its own has fetched the next one by the time that this runs out.
"""

import logging
import re
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Protocol
from urllib.parse import urlencode

from pydantic import BaseModel, Field, ValidationError
from urllib3.util import parse_url

from consumers.kafka.settings import ClientCredentials, Tls
from consumers.kafka.tls import tls_context
from shadow.errors import InputError, Unavailable
from shadow.network.address import Address
from shadow.network.backoff import back_off
from shadow.network.client import HttpAnswer, call
from shadow.network.faults import NoAnswer, answered, may_pass
from shadow.network.oauth import client_login, error_code
from shadow.times import DAY, format_time
from shadow.wording import clipped

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 8
TOKEN_BYTES = 64 * 1024
#: What a token is taken to last if its issuer does not say.
ASSUMED_SECONDS = 300
#: However short its tokens' lives, the issuer is not asked more often than this.
SOONEST_SECONDS = 0.5
#: A token that the brokers refuse is replaced once it is this old. The next may well be refused too.
REFUSED_SECONDS = 10
LONGEST_BACK_OFF = 10

_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]+")
_CHECK_CLIENT = "check --kafka-user and GREENROOM_KAFKA_PASSWORD"
_ALLOW_GRANT = "allow this client the client-credentials grant"
#: By the error codes of RFC 6749. Nothing else of a refusal is quoted, since it may repeat the request.
_ADVICE = {
    "invalid_client": _CHECK_CLIENT,
    "invalid_grant": _CHECK_CLIENT,
    "invalid_request": "it may want a scope in --kafka-oauth-scope",
    "invalid_scope": "check --kafka-oauth-scope",
    "unauthorized_client": f"{_CHECK_CLIENT}, and {_ALLOW_GRANT}",
    "unsupported_grant_type": _ALLOW_GRANT,
}


class TokenSource(Protocol):
    def in_use(self) -> AbstractContextManager[object]:
        """Keep a token at hand while the block runs. It waits for the first, but raises nothing if none comes."""

    def current(self) -> str:
        """Give the token without waiting, or raise `Unavailable` with the reason why there is none."""

    def note_refusal(self) -> None:
        """Hear that a broker has turned a login away."""


@cache
def token_source(origin: ClientCredentials | Path) -> TokenSource:
    """Give the source that all clients of this process share. Raises `InputError` for a wrong URL or CA."""
    return TokenFile(origin) if isinstance(origin, Path) else IssuedTokens(origin)


def summary_of(source: TokenSource) -> str:
    """Name the token by the claims that a broker checks. They are no secret, as they do not log anyone in."""
    import jwt

    try:
        claims = jwt.decode(source.current(), options={"verify_signature": False})
    except Unavailable:
        return "the token"
    except jwt.InvalidTokenError:
        return "the token (not a JWT)"
    parts = [f"{name} {clipped(repr(claims[name]), 200)}" for name in ("iss", "aud", "sub") if name in claims]
    with suppress(KeyError, TypeError, ValueError, OverflowError, OSError):
        parts.append(f"{'expired' if claims['exp'] < time.time() else 'valid until'} {format_time(claims['exp'])}")
    return f"the token ({', '.join(parts)})"


class TokenFile:
    """Read at every login, so that it does not matter when or how the file is replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def in_use(self) -> AbstractContextManager[object]:
        return nullcontext()

    def current(self) -> str:
        # The path is not quoted: it may be the token, in the wrong variable.
        name = "the file of --kafka-oauth-token-file"
        try:
            with self._path.open("rb") as file:
                raw = file.read(TOKEN_BYTES + 1)
        except OSError as error:
            raise Unavailable(f"{name} cannot be read: {error.strerror}") from None
        token = raw.decode("utf-8-sig", errors="replace").strip()
        if len(raw) > TOKEN_BYTES or not _TOKEN.fullmatch(token):
            raise Unavailable(f"{name} must hold one token of at most 64 KiB, in UTF-8, and nothing else")
        return token

    def note_refusal(self) -> None:
        pass


class _TokenAnswer(BaseModel):
    access_token: Annotated[str, Field(pattern=f"^{_TOKEN.pattern}$", repr=False)]
    expires_in: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class IssuedTokens:
    """The client-credentials grant. A token is renewed at half its life, which leaves the other half for an outage."""

    def __init__(self, client: ClientCredentials) -> None:
        self._address = _token_endpoint(client)
        self._tls = tls_context(Tls(client.ca))
        self._form = urlencode({"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {}))
        self._name = f"the token endpoint at {parse_url(self._address.url).netloc}"
        self._client_id = client.login.user
        self._changed = threading.Condition()
        self._users = 0
        self._is_renewing = False
        self._token = ""
        self._fault: str | None = None
        self._failures = 0
        self._fetched_at = self._renew_at = self._expires_at = float("-inf")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with self._changed:
                self._users += 1
                if not self._is_renewing:
                    # A daemon, so that an issuer that hangs cannot keep the process from ending.
                    threading.Thread(target=self._keep_renewing, name="kafka-token", daemon=True).start()
                    self._is_renewing = True
                # Until there is a token, or an attempt has failed and the next is not yet due.
                self._changed.wait_for(
                    lambda: time.monotonic() < max(self._expires_at, self._renew_at), TIMEOUT_SECONDS
                )
            yield
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    def current(self) -> str:
        with self._changed:
            if time.monotonic() >= self._expires_at:
                raise Unavailable(self._fault or f"{self._name} has not answered in time")
            return self._token

    def note_refusal(self) -> None:
        """The issuer may have changed its key, and the token would be shown in vain for hours."""
        with self._changed:
            if not self._failures:
                self._renew_at = min(self._renew_at, self._fetched_at + REFUSED_SECONDS)
                self._changed.notify_all()

    def _keep_renewing(self) -> None:
        while self._wait_until_due():
            asked_at = time.monotonic()
            try:
                self._keep(self._fetch(), asked_at)
            except Unavailable as error:
                self._put_off(str(error))
            except Exception as error:  # Without this thread no token would ever come. The text may hold the secret.
                self._put_off(f"{self._name} could not be asked ({type(error).__name__})")

    def _wait_until_due(self) -> bool:
        """Gives `False` once no client is left."""
        with self._changed:
            while self._users and (seconds := self._renew_at - time.monotonic()) > 0:
                self._changed.wait(seconds)
            self._is_renewing = self._users > 0
            return self._is_renewing

    def _keep(self, issued: _TokenAnswer, asked_at: float) -> None:
        life = min(issued.expires_in or ASSUMED_SECONDS, DAY)
        with self._changed:
            self._token, self._fault, self._failures = issued.access_token, None, 0
            self._fetched_at, self._expires_at = asked_at, asked_at + life
            self._renew_at = asked_at + max(life / 2, SOONEST_SECONDS)
            self._changed.notify_all()

    def _put_off(self, fault: str) -> None:
        with self._changed:
            if (left := self._expires_at - time.monotonic()) > 0:  # Later, the clients say so themselves.
                log.warning("The token for Kafka runs out in %.0f s, and could not be renewed: %s", left, fault)
            self._fault, self._failures = fault, self._failures + 1
            self._renew_at = time.monotonic() + back_off(self._failures, SOONEST_SECONDS, LONGEST_BACK_OFF)
            self._changed.notify_all()

    def _fetch(self) -> _TokenAnswer:
        try:
            answer = call(self._address, self._form.encode(), TIMEOUT_SECONDS, tls=self._tls, read=TOKEN_BYTES)
        except NoAnswer as error:
            untrusted = error.kind is ssl.SSLCertVerificationError
            advice = "; check its host name, or give its CA with --kafka-oauth-ca" if untrusted else ""
            raise Unavailable(f"{self._name} cannot be reached: {error}{advice}") from None
        if not answer.is_success:
            raise Unavailable(f"{self._name} {self._refusal(answer)}")
        try:
            return _TokenAnswer.model_validate_json(answer.body)
        except ValidationError:
            raise Unavailable(f"{self._name} answered without a usable token; check --kafka-oauth-url") from None

    def _refusal(self, answer: HttpAnswer) -> str:
        if (code := error_code(answer.body)) in _ADVICE:
            return f'refused the client "{self._client_id}" ({code}); {_ADVICE[code]}'
        if answer.status in (401, 403):
            return f'refused the client "{self._client_id}" (status {answer.status}); {_CHECK_CLIENT}'
        return answered(answer.status) + ("" if may_pass(answer.status) else "; check --kafka-oauth-url")


def _token_endpoint(client: ClientCredentials) -> Address:
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    try:
        address = Address.parse(client.url, headers | client_login(client.login.user, client.login.password))
    except InputError as error:
        raise InputError(f"--kafka-oauth-url: {error}") from None
    url = parse_url(client.url.strip())
    if url.auth:
        raise InputError("--kafka-oauth-url holds a login; put that into --kafka-user and GREENROOM_KAFKA_PASSWORD")
    if url.scheme != "https" and not _is_loopback(str(url.host)):
        raise InputError("--kafka-oauth-url would send the client's secret unencrypted; use https://")
    return address


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
