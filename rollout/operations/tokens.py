"""Named tokens: to add, list and revoke."""

import time

from pydantic import BaseModel, ConfigDict, field_serializer

from rollout.access import tokens
from rollout.access.tokens import Holder, Issued, Listed
from rollout.operations.operation import CarriedOut, Nothing, Occasion, operation


class NewToken(Holder):
    @field_serializer("expires_in", when_used="json-unless-none")
    def _with_its_unit(self, seconds: float) -> str:
        """A bare number would not be read back as a duration."""
        return f"{seconds:f}s"


class TokenName(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str


@operation("GET", "/tokens")
def list_tokens(on: Occasion, _: Nothing) -> list[Listed]:
    """List every token there has been, without the tokens themselves."""
    with on.database.read() as db:
        return tokens.list_tokens(db)


@operation("POST", "/tokens")
def add_token(on: Occasion, holder: NewToken) -> Issued:
    """Make a token. It cannot be shown again."""
    with tokens.changing_tokens(on.database) as db:
        return tokens.add_token(db, holder, on.actor, time.time())


@operation("POST", "/tokens/revoke")
def revoke_token(on: Occasion, asked: TokenName) -> CarriedOut:
    """Revoke a token. Every replica refuses it within a second."""
    with tokens.changing_tokens(on.database) as db:
        return CarriedOut(result=tokens.revoke_token(db, asked.name, on.actor, time.time()))
