"""The options of `greenroom serve` for single sign-on."""

from typing import TYPE_CHECKING, Annotated

from rollout.cli.options import options_for, setting
from shadow.errors import InputError

if TYPE_CHECKING:
    from rollout.api.single_sign_on import IssuerSettings


def _single_sign_on(
    issuer: Annotated[str | None, setting("--oidc-issuer", "Accept this OIDC issuer's tokens.", metavar="URL")] = None,
    audience: Annotated[str | None, setting("--oidc-audience", "The audience that its tokens must name.")] = None,
    roles: Annotated[str | None, setting("--oidc-roles", "The role of each group.", metavar="GROUP=ROLE,...")] = None,
    claim: Annotated[str, setting("--oidc-groups-claim", "The claim that lists a person's groups.")] = "groups",
) -> "IssuerSettings | None":
    if not (issuer or audience or roles):
        return None
    if not (issuer and audience and roles):
        raise InputError("single sign-on needs all of --oidc-issuer, --oidc-audience and --oidc-roles")
    from rollout.api.single_sign_on import IssuerSettings, parse_roles

    return IssuerSettings(issuer, audience, parse_roles(roles), claim)


#: For a command with a parameter `sign_on: IssuerSettings | None`.
with_sign_on = options_for("sign_on", _single_sign_on)
