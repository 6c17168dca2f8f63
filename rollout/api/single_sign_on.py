"""An OpenID Connect issuer: what it says about itself, and whose its tokens are."""

import json
import logging
import math
import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import jwt
from pydantic import BaseModel, ValidationError

from consumers.kafka.settings import Tls
from consumers.kafka.tls import tls_context
from rollout.access.remits import Remit
from shadow import limits
from shadow.errors import InputError
from shadow.json_values import storable
from shadow.network.address import Address
from shadow.network.client import HttpAnswer, call
from shadow.network.faults import BadReply, NoAnswer, PassingFault, answered, may_pass

log = logging.getLogger(__name__)

#: No shared secrets: with those, the public key itself could sign.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_TIMEOUT = 5
_CLOCK_SKEW = 30
#: The least time between two looks at what the issuer publishes, so that made-up tokens cannot be used to flood it.
_COOL_DOWN = 5

Claims = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ConsoleClient:
    """How the console is registered at the issuer."""

    id: str
    secret: str | None = field(default=None, repr=False)
    #: Empty for the usual ones.
    scopes: Sequence[str] = ()
    #: Without a path. `None` is localhost, at the port that is served.
    public_url: str | None = None


@dataclass(frozen=True, slots=True)
class IssuerSettings:
    issuer: str
    #: Of bearer tokens. Those of the console's own login are always for its client.
    audience: str
    #: By group.
    roles: Mapping[str, Sequence[Remit]]
    #: A claim's name, or a dotted path into one.
    groups_claim: str = "groups"
    ca: Path | None = None
    client: ConsoleClient | None = None


class IssuerMetadata(BaseModel):
    """The parts of /.well-known/openid-configuration that matter here."""

    issuer: str
    jwks_uri: str
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool = False

    def takes(self, method: str) -> bool:
        return method in (self.token_endpoint_auth_methods_supported or ["client_secret_basic"])


class Person(NamedTuple):
    """Someone who has signed in through the issuer."""

    #: With a prefix that no named token can have.
    name: str
    remits: tuple[Remit, ...]
    expires_at: float
    #: The token lists no groups, because the person is in too many.
    has_overage: bool


def parse_roles(text: str) -> dict[str, list[Remit]]:
    """Remits by group, from `billing-leads=operator@billing,staff=viewer`, or from a JSON object of the same."""
    try:
        pairs = json.loads(text).items() if text.lstrip().startswith("{") else [_pair(each) for each in text.split(",")]
    except ValueError:
        raise InputError("--oidc-roles cannot be read; write GROUP=ROLE,GROUP=ROLE or a JSON object") from None
    remits: dict[str, list[Remit]] = {}
    try:
        for group, written in pairs:
            listed = written if isinstance(written, list) else [written]
            remits.setdefault(group, []).extend(Remit.parse(str(each)) for each in listed)
    except ValueError as error:
        raise InputError(f"--oidc-roles: {error}") from None
    return remits


class _Keys(jwt.PyJWKClient):
    """PyJWT cools down only after a look that succeeded, and lets some faults of the network through as they are."""

    _failed_at = -math.inf

    def fetch_data(self) -> Any:
        if time.monotonic() - self._failed_at < _COOL_DOWN:
            raise jwt.PyJWKClientError("the last look has just failed")
        try:
            return super().fetch_data()
        except (jwt.PyJWTError, ValueError, OSError) as error:
            self._failed_at = time.monotonic()
            log.warning("the OIDC issuer's keys cannot be read from %s, so new ones are not known: %s", self.uri, error)
            raise jwt.PyJWKClientError(str(error)) from None


class Issuer:
    """The OpenID Connect issuer that the service trusts. Its methods may wait on the network.

    They raise `PassingFault` while it is away, and `BadReply` for a wrong answer. Both complete "the issuer …".
    """

    def __init__(self, settings: IssuerSettings) -> None:
        """Raises `InputError` for a wrong issuer. One that is away must not keep `admit` and `halt` from starting."""
        if not is_protected(settings.issuer):
            raise InputError(f"--oidc-issuer {settings.issuer} must be an https:// URL, or anyone could swap its keys")
        self.settings, self._tls = settings, tls_context(Tls(settings.ca))
        self._discovering = threading.Lock()
        self._found: tuple[IssuerMetadata, _Keys] | None = None
        self._fault, self._failed_at = "", -math.inf
        try:
            with suppress(jwt.PyJWTError):  # It is logged.
                self._published()[1].get_signing_keys()
        except (BadReply, _Untrusted) as error:
            raise InputError(f"the OIDC issuer {settings.issuer} {error}") from None
        except PassingFault as error:
            log.warning("the OIDC issuer %s %s; only Greenroom's own tokens work for now", settings.issuer, error)

    def metadata(self) -> IssuerMetadata:
        return self._published()[0]

    def holder_of(self, token: str) -> Person | None:
        """Whose bearer token this is, or `None` if it is not valid or cannot be checked."""
        try:
            return self.person(self.verified(token, self.settings.audience))
        except (BadReply, PassingFault):
            return None

    def verified(self, token: str, audience: str) -> Claims:
        """The claims of a token that the issuer has signed for this audience, and that has not expired."""
        try:
            if (key_id := jwt.get_unverified_header(token).get("kid")) is None:
                raise BadReply("sent a token that does not name its key")
            return jwt.decode(
                token,
                self._published()[1].get_signing_key(key_id).key,
                _ALGORITHMS,
                {"require": ["exp", "sub"]},
                audience=audience,
                issuer=self.settings.issuer,
                leeway=_CLOCK_SKEW,
            )
        except jwt.PyJWKClientError:
            raise PassingFault("signed with a key that could not be fetched") from None
        except (jwt.PyJWTError, ValueError, TypeError) as error:  # A key of the wrong kind is a TypeError.
            raise BadReply(f"sent a token that is not valid ({error})") from None

    def tells_groups(self, claims: Claims) -> bool:
        """Whether the claims list groups, or say that there are too many to list."""
        return _claim(claims, self.settings.groups_claim) is not None or self.person(claims).has_overage

    def person(self, claims: Claims) -> Person:
        groups = _claim(claims, self.settings.groups_claim)
        listed = groups if isinstance(groups, list) else [groups]
        held = (remit for group, remits in self.settings.roles.items() if group in listed for remit in remits)
        # In place of the groups, Entra says where they can be fetched, or only that there are some.
        has_overage = groups is None and bool(_claim(claims, "_claim_names.groups") or claims.get("hasgroups"))
        expires_at = float(claims.get("exp", 0))
        return Person(f"sso:{storable(_name(claims))}", tuple(dict.fromkeys(held)), expires_at, has_overage)

    def ask(self, url: str, headers: Mapping[str, str], form: Mapping[str, str] | None = None) -> HttpAnswer:
        """POST a form, or else GET. Any answer that trying again would not change is the caller's to judge."""
        sent = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded", **headers}
        body = urlencode(form).encode() if form else None
        try:
            answer = call(Address.parse(url, sent), body, _TIMEOUT, tls=self._tls, read=limits.RECORD_BYTES)
        except InputError as error:
            raise BadReply(f"cannot be asked: {error}") from None
        except NoAnswer as error:
            if error.kind is ssl.SSLCertVerificationError:
                raise _Untrusted("has a certificate that is not trusted; give its CA with --oidc-ca") from None
            raise PassingFault(f"does not answer: {error}") from None
        if may_pass(answer.status):
            raise PassingFault(answered(answer.status))
        return answer

    def _published(self) -> tuple[IssuerMetadata, _Keys]:
        with self._discovering:
            if self._found is None:
                if time.monotonic() - self._failed_at < _COOL_DOWN:
                    raise PassingFault(self._fault)
                try:
                    about = self._discover()
                except (BadReply, PassingFault) as error:
                    self._fault, self._failed_at = str(error), time.monotonic()
                    raise
                keys = _Keys(about.jwks_uri, timeout=_TIMEOUT, ssl_context=self._tls, cooldown_duration=_COOL_DOWN)
                self._found = about, keys
            return self._found

    def _discover(self) -> IssuerMetadata:
        answer = self.ask(f"{self.settings.issuer.rstrip('/')}/.well-known/openid-configuration", {})
        try:
            about = IssuerMetadata.model_validate_json(answer.body)
        except ValidationError:
            raise BadReply("has no usable /.well-known/openid-configuration; check --oidc-issuer") from None
        if about.issuer != self.settings.issuer:
            raise BadReply(f'calls itself "{about.issuer}"; give --oidc-issuer exactly that')
        _require_protected(about.jwks_uri)
        if self.settings.client:
            _check_for_login(about, self.settings.client)
        return about


class _Untrusted(PassingFault):
    """At the start this is a mistake in the settings. Later it is an outage, which must not end anyone's login."""


def is_protected(url: str) -> bool:
    """Whether nobody on the way can read or change what goes to this address."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.hostname in ("localhost", "127.0.0.1")
    return bool(parts.hostname) and (parts.scheme == "https" or (parts.scheme == "http" and is_local))


def _require_protected(*urls: str | None) -> None:
    for url in filter(None, urls):
        if not is_protected(url):
            raise BadReply(f"names {url}, which must be an https:// URL")


def _check_for_login(about: IssuerMetadata, client: ConsoleClient) -> None:
    if not (about.authorization_endpoint and about.token_endpoint):
        raise BadReply("offers no login with an authorization code; leave out --oidc-client-id")
    _require_protected(about.authorization_endpoint, about.token_endpoint, about.userinfo_endpoint)
    if "S256" not in (about.code_challenge_methods_supported or ["S256"]):  # Some that have it do not say so.
        raise BadReply("does not offer PKCE with S256; turn that on there")
    if client.secret and not (about.takes("client_secret_basic") or about.takes("client_secret_post")):
        raise BadReply("takes a client's secret neither by client_secret_basic nor by client_secret_post")


def _name(claims: Claims) -> str:
    """The mail address only if the issuer vouches for it: with some, people type their own. Entra uses `xms_edov`."""
    email, is_verified = claims.get("email"), claims.get("email_verified", claims.get("xms_edov"))
    if email and isinstance(email, str) and is_verified in (True, "true"):
        return email
    # Entra's `sub` differs for each application, so nobody could look up whose it is.
    id = str(claims["oid"] if claims.get("oid") and claims.get("tid") else claims["sub"])
    return f"sub:{id}" if "@" in id else id  # It must not pass for another person's address.


def _pair(text: str) -> tuple[str, str]:
    group, role = text.rsplit("=", 1)
    return group.strip(), role.strip()


def _claim(claims: Any, path: str) -> object:
    for key in [path] if path in claims else path.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    return claims
