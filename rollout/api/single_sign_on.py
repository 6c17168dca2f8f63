"""Tokens of an OpenID Connect issuer, checked against the keys that it publishes."""

import json
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jwt

from rollout.access.remits import Remit
from shadow import limits
from shadow.errors import InputError
from shadow.json_values import storable
from shadow.network.address import Address
from shadow.network.client import call
from shadow.network.faults import NoAnswer

log = logging.getLogger(__name__)

#: No shared secrets: with those, the public key itself could sign.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_TIMEOUT = 5
_CLOCK_SKEW = 30
#: The least time between two looks at the keys, so that made-up tokens cannot be used to flood the issuer.
_COOL_DOWN = 5


@dataclass(frozen=True, slots=True)
class IssuerSettings:
    issuer: str
    audience: str
    #: By group.
    roles: Mapping[str, Sequence[Remit]]
    #: A claim's name, or a dotted path into one.
    groups_claim: str = "groups"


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
    """The OpenID Connect issuer that the service trusts."""

    def __init__(self, settings: IssuerSettings) -> None:
        """Raises `InputError` if the issuer is not there, or is another one."""
        self._settings = settings
        self._keys = _Keys(_discover(settings.issuer), timeout=_TIMEOUT, cooldown_duration=_COOL_DOWN)
        try:
            self._keys.get_signing_keys()
        except jwt.PyJWTError as error:
            raise InputError(f"the keys of the OIDC issuer {settings.issuer} cannot be read: {error}") from None

    def holder_of(self, token: str) -> Person | None:
        """Whose token this is, or `None` if it is not valid. It may wait on the network for a new key."""
        if (claims := self._verified(token)) is None:
            return None
        groups = _claim(claims, self._settings.groups_claim)
        listed = groups if isinstance(groups, list) else [groups]
        held = (remit for group, remits in self._settings.roles.items() if group in listed for remit in remits)
        # In place of the groups, Entra says where they can be fetched, or only that there are some.
        has_overage = groups is None and bool(_claim(claims, "_claim_names.groups") or claims.get("hasgroups"))
        return Person(f"sso:{storable(_name(claims))}", tuple(dict.fromkeys(held)), float(claims["exp"]), has_overage)

    def _verified(self, token: str) -> dict[str, Any] | None:
        try:
            if (key_id := jwt.get_unverified_header(token).get("kid")) is None:
                return None
            return jwt.decode(
                token,
                self._keys.get_signing_key(key_id).key,
                _ALGORITHMS,
                {"require": ["exp", "sub"]},
                audience=self._settings.audience,
                issuer=self._settings.issuer,
                leeway=_CLOCK_SKEW,
            )
        except (jwt.PyJWTError, ValueError, TypeError):  # A key of another kind than the header claims is a TypeError.
            return None


def _name(claims: dict[str, Any]) -> str:
    """The mail address only if the issuer vouches for it: with some, people type their own. Entra uses `xms_edov`."""
    email, is_verified = claims.get("email"), claims.get("email_verified", claims.get("xms_edov"))
    if email and isinstance(email, str) and is_verified in (True, "true"):
        return email
    # Entra's `sub` differs for each application, so nobody could look up whose it is.
    id = str(claims["oid"] if claims.get("oid") and claims.get("tid") else claims["sub"])
    return f"sub:{id}" if "@" in id else id  # It must not pass for another person's address.


def _discover(issuer: str) -> str:
    address = Address.parse(_trusted(issuer), {}, "/.well-known/openid-configuration")
    try:
        answer = call(address, None, _TIMEOUT, read=limits.RECORD_BYTES)
        found = json.loads(answer.body)
        named, keys = found["issuer"], found["jwks_uri"]
    except NoAnswer as error:
        raise InputError(f"the OIDC issuer {issuer} does not answer: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{issuer} is no OIDC issuer: it has no /.well-known/openid-configuration") from None
    if named != issuer:
        raise InputError(f'the OIDC issuer calls itself "{named}"; give --oidc-issuer exactly that')
    return _trusted(str(keys))


def _trusted(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and (parts.scheme, parts.hostname) not in (("http", "localhost"), ("http", "127.0.0.1")):
        raise InputError(f"the OIDC issuer's {url} must be an https:// URL, or anyone on the way could swap its keys")
    return url


def _pair(text: str) -> tuple[str, str]:
    group, role = text.rsplit("=", 1)
    return group.strip(), role.strip()


def _claim(claims: Any, path: str) -> object:
    for key in [path] if path in claims else path.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    return claims
