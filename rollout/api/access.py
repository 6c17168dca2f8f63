"""Who is this, and may they? Every way of logging in ends in a `Principal`, and every route names a `Permission`."""

import asyncio
import hmac
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Self

from fastapi import Depends, HTTPException, Request

from rollout.access.remits import Remit
from rollout.access.tokens import ADMIN, PREFIX, Holding, hash_token, holders
from rollout.api.commits import SharedCommit
from shadow.store.database import Database

if TYPE_CHECKING:
    from rollout.api.single_sign_on import Issuer

#: Seconds for which a replica trusts its copy of the tokens, and so how long a revoked one may still work.
TRUSTED_FOR = 1.0


class Permission(StrEnum):
    """Each value completes the sentence "a viewer may not …"."""

    VIEW = "view rollouts"
    INGEST = "send records or ask for admission"
    REVIEW = "send reviews"
    LIST_GRANTS = "list grants"
    READ_FLAGS = "read flags"
    DISPATCH = "redeem grants or send receipts"
    STEER = "steer rollouts"
    APPLY = "apply contracts"
    MANAGE_TOKENS = "manage tokens"
    ALLOW = "say what a rollout's contract may name"


_VIEWING = {Permission.VIEW, Permission.LIST_GRANTS, Permission.READ_FLAGS}
_PERMISSIONS: dict[str, set[Permission]] = {
    "viewer": _VIEWING,
    "ingest": {Permission.INGEST, Permission.READ_FLAGS},
    "reviewer": {*_VIEWING, Permission.REVIEW},
    "dispatcher": {Permission.LIST_GRANTS, Permission.DISPATCH},
    "operator": {*_VIEWING, Permission.REVIEW, Permission.STEER, Permission.APPLY},
    "admin": set(Permission),
}


@dataclass(frozen=True, slots=True)
class Principal:
    #: What the audit log calls them.
    name: str
    #: A named token has one. A person has those of their groups, which may be none.
    remits: tuple[Remit, ...]
    #: Until when the issuer vouches for a person. `None` for Greenroom's own tokens.
    vouched_until: float | None = None
    #: The issuer left their groups out of the token, for being too many.
    has_overage: bool = False

    @property
    def role(self) -> str:
        return " and ".join(dict.fromkeys(each.role for each in self.remits))

    @property
    def why_no_role(self) -> str:
        if not self.has_overage:
            return f"{self.name} is in no group that has a role here"
        return (
            f"{self.name} is in so many groups that the issuer left them out of the token (a groups overage). Have it "
            "send only the groups that are assigned to this application, or app roles, with --oidc-groups-claim roles"
        )

    def reaches(self, rollout: str) -> bool:
        return any(each.reaches(rollout) for each in self.remits)

    def on(self, rollout: str) -> Self:
        """The same caller, with only the roles that they hold on this rollout."""
        return replace(self, remits=tuple(each for each in self.remits if each.reaches(rollout)))

    def by_name(self) -> Self:
        """The same caller, with only the roles that name their rollouts."""
        return replace(self, remits=tuple(each for each in self.remits if each.rollouts))

    def may(self, permission: Permission) -> bool:
        """Whether they may on any rollout. To ask about one, go through `on`."""
        return any(permission in _PERMISSIONS[each.role] for each in self.remits)

    def require(self, permission: Permission) -> None:
        """Raise a 403 that names what is missing, unless they may."""
        if not self.remits:
            raise HTTPException(403, self.why_no_role)
        if not self.may(permission):
            raise HTTPException(403, f"{self.name} has the role {self.role}, which may not {permission}")


class Doorkeeper:
    """Knows tokens from a copy of their table. While that cannot be renewed, only the admin token is known."""

    def __init__(self, database: Database, admin_token: str | None, issuer: "Issuer | None" = None) -> None:
        self._database, self.issuer = database, issuer
        self._admin_hash = hash_token(admin_token) if admin_token else None
        self._known: dict[str, Holding] = {}
        self._read_at = -math.inf
        # However many requests wait, and whatever tokens they bring, one query runs at a time.
        self._reading = SharedCommit(self._read, most=10_000)
        # Anyone can send tokens that wait for a silent issuer. They must not take the threads of `admit` and `halt`.
        self._signing_on = ThreadPoolExecutor(1, "sign-on")

    async def identify(self, token: str) -> Principal | None:
        """Whose token this is, or `None` if it is nobody's."""
        hash = hash_token(token)
        if self._admin_hash and hmac.compare_digest(hash, self._admin_hash):
            return Principal(ADMIN, (Remit("admin"),))
        if not token.startswith(PREFIX):
            if not (self.issuer and token):
                return None
            person = await asyncio.wrap_future(self._signing_on.submit(self.issuer.holder_of, token))
            return person and Principal(*person)
        copied = self._known.get(hash) if time.monotonic() - self._read_at < TRUSTED_FOR else None
        holding = copied or await self._reading.submit(hash)  # One that is not known may just have been made.
        return Principal(holding.name, (holding.remit,)) if holding and not holding.has_expired(time.time()) else None

    def _read(self, hashes: list[str]) -> list[Holding | None]:
        began = time.monotonic()
        with self._database.read() as db:
            self._known = holders(db)
        self._read_at = began
        return [self._known.get(hash) for hash in hashes]


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def authorise(request: Request, permission: Permission, token: str = "") -> Principal:
    """The caller, or else 401 or 403. `token` stands in for a missing header.

    On which rollouts they may is up to `roster`, which finds the caller and the permission in the request's state.
    """
    doorkeeper: Doorkeeper = request.app.state.doorkeeper
    if (principal := await doorkeeper.identify(bearer_token(request) or token.strip())) is None:
        raise HTTPException(
            401, "send a valid token that has not expired, as `Authorization: Bearer …`", {"WWW-Authenticate": "Bearer"}
        )
    principal.require(permission)
    request.state.principal, request.state.permission = principal, permission
    return principal


def needs(permission: Permission) -> Any:
    """For a route's `dependencies`, which run before anything else of the request is looked at."""

    async def check(request: Request) -> None:
        await authorise(request, permission)

    return Depends(check)


async def _caller(request: Request) -> str:
    principal: Principal = request.state.principal
    return principal.name


#: The name of whom the route's `needs` let in.
Caller = Annotated[str, Depends(_caller)]
