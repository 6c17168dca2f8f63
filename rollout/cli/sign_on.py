"""The options of `greenroom serve` for single sign-on."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rollout.cli.options import options_for, read_secret, setting
from shadow.errors import InputError

if TYPE_CHECKING:
    from rollout.api.single_sign_on import IssuerSettings

_SECRET = "GREENROOM_OIDC_CLIENT_SECRET"


def _single_sign_on(
    issuer: Annotated[str | None, setting("--oidc-issuer", "Accept this OIDC issuer's tokens.", metavar="URL")] = None,
    client_id: Annotated[
        str | None, setting("--oidc-client-id", f"Log people in there, as this client. Put its secret in {_SECRET}.")
    ] = None,
    audience: Annotated[
        str | None, setting("--oidc-audience", "The audience that bearer tokens must name. By default, the client.")
    ] = None,
    roles: Annotated[str | None, setting("--oidc-roles", "The role of each group.", metavar="GROUP=ROLE,...")] = None,
    claim: Annotated[str, setting("--oidc-groups-claim", "The claim that lists a person's groups.")] = "groups",
    scopes: Annotated[
        str | None, setting("--oidc-scopes", "What a login asks for. By default email, profile and groups, if offered.")
    ] = None,
    issuer_ca: Annotated[Path | None, setting("--oidc-ca", "The issuer's CA, in place of the system's (PEM).")] = None,
    public_url: Annotated[
        str | None, setting("--public-url", "Where browsers reach the console, if not on localhost.", metavar="URL")
    ] = None,
) -> "IssuerSettings | None":
    secret = read_secret(_SECRET)
    if (secret or scopes) and not client_id:
        raise InputError(f"{_SECRET if secret else '--oidc-scopes'} is for the console's login; set --oidc-client-id")
    if not (issuer or client_id or audience or roles or issuer_ca):
        return None
    if not (issuer and roles and (audience := audience or client_id)):
        raise InputError("single sign-on needs --oidc-issuer, --oidc-roles, and --oidc-client-id or --oidc-audience")
    from rollout.api.single_sign_on import ConsoleClient, IssuerSettings, parse_roles

    client = None
    if client_id:
        asked = (scopes or "").replace(",", " ").split()
        client = ConsoleClient(client_id, secret, asked, _origin(public_url) if public_url else None)
    return IssuerSettings(issuer, audience, parse_roles(roles), claim, issuer_ca, client)


def _origin(url: str) -> str:
    from rollout.api.single_sign_on import is_protected

    origin = url.strip().removesuffix("/")
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", origin, re.ASCII):
        raise InputError("write --public-url as https://greenroom.example.com; the console cannot be under a path")
    if not is_protected(origin):
        raise InputError(
            "--public-url must begin with https://, since the console needs that anywhere but on localhost"
        )
    return origin


#: For a command with a parameter `sign_on: IssuerSettings | None`.
with_sign_on = options_for("sign_on", _single_sign_on)
