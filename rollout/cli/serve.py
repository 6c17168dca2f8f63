"""`greenroom serve`."""

import os
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.kafka import with_intake
from rollout.cli.options import DEFAULT_DB, Db, GatewayHost, GatewayPort, GatewayUrl, LogFormat, Logs, seconds
from shadow.errors import InputError

if TYPE_CHECKING:
    from consumers.kafka import KafkaSettings


class Role(StrEnum):
    all = "all"
    api = "api"
    worker = "worker"
    controller = "controller"


@with_intake
def serve(
    contracts: Annotated[list[Path], typer.Argument(metavar="CONTRACT...", help="One contract for each rollout.")],
    db: Db = DEFAULT_DB,
    kafka: "KafkaSettings | None" = None,
    host: Annotated[str, typer.Option(envvar="GREENROOM_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="GREENROOM_PORT", min=0, max=65535, help="The port to listen on.")] = 8080,
    role: Annotated[
        Role, typer.Option(envvar="GREENROOM_ROLE", help="The part of the work that this replica does.")
    ] = Role.all,
    step_every: Annotated[
        float,
        typer.Option(envvar="GREENROOM_STEP_EVERY", callback=seconds, help="Seconds between steps of the ladder."),
    ] = 2,
    gateway_host: GatewayHost = "127.0.0.1",
    gateway_port: GatewayPort = 0,
    gateway_url: GatewayUrl = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(envvar="GREENROOM_METRICS_PORT", min=1, max=65535, help="Serve metrics for Prometheus here."),
    ] = None,
    log_format: Logs = LogFormat.text,
    oidc_issuer: Annotated[
        str | None, typer.Option(envvar="GREENROOM_OIDC_ISSUER", metavar="URL", help="Accept this issuer's tokens.")
    ] = None,
    oidc_audience: Annotated[
        str | None, typer.Option(envvar="GREENROOM_OIDC_AUDIENCE", help="The audience that they must name.")
    ] = None,
    oidc_roles: Annotated[
        str | None, typer.Option(envvar="GREENROOM_OIDC_ROLES", metavar="GROUP=ROLE,...", help="Each group's role.")
    ] = None,
    oidc_groups_claim: Annotated[
        str, typer.Option(envvar="GREENROOM_OIDC_GROUPS_CLAIM", help="The claim that lists the groups.")
    ] = "groups",
) -> None:
    """Run the service: tap Kafka, take records over HTTP, call the agent, and step the ladder."""
    from rollout.api.single_sign_on import IssuerSettings, parse_roles
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.service.deployment import Deployment
    from rollout.service.logs import start_logging
    from rollout.service.server import run_service
    from shadow.gateway.server import GatewayAddress

    issuer = None
    if oidc_issuer and oidc_audience and oidc_roles:
        issuer = IssuerSettings(oidc_issuer, oidc_audience, parse_roles(oidc_roles), oidc_groups_claim)
    elif oidc_issuer or oidc_audience or oidc_roles:
        raise InputError("single sign-on needs all of --oidc-issuer, --oidc-audience and --oidc-roles")
    files = [load_contract(path) for path in contracts]
    start_logging(log_format is LogFormat.json, [each for file in files for each in file.contract.privacy.patterns])
    deployment = Deployment(
        host=host,
        port=port,
        role=role.value,
        kafka=kafka,
        admin_token=os.environ.get("GREENROOM_ADMIN_TOKEN", "").strip() or None,
        step_every=step_every,
        gateway=GatewayAddress(gateway_host, gateway_port, gateway_url),
        metrics_port=metrics_port,
        issuer=issuer,
    )
    with closing(open_database(db, upgrade=True)) as database:
        run_service(database, files, deployment)
