"""`greenroom serve`."""

import gc
import os
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.kafka import with_intake
from rollout.cli.options import DEFAULT_DB, Db, LogFormat, Logs, seconds, setting, with_gateway
from rollout.cli.sign_on import with_sign_on

if TYPE_CHECKING:
    from consumers.kafka.settings import KafkaSettings
    from rollout.api.single_sign_on import IssuerSettings
    from shadow.gateway.server import GatewayAddress


Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[CONTRACT]...", help="A contract file for each rollout, besides those that are applied."),
]


class ReplicaRole(StrEnum):
    all = "all"
    api = "api"
    worker = "worker"
    controller = "controller"


@with_intake
@with_gateway
@with_sign_on
def serve(
    *,
    contracts: Files = None,
    db: Db = DEFAULT_DB,
    kafka: "KafkaSettings | None",
    host: Annotated[str, setting("--host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, setting("--port", "The port to listen on.", min=0, max=65535)] = 8080,
    role: Annotated[ReplicaRole, setting("--role", "The part of the work that this replica does.")] = ReplicaRole.all,
    step_every: Annotated[float, setting("--step-every", "Seconds between steps of the ladder.", callback=seconds)] = 2,
    gateway: "GatewayAddress",
    rollouts_folder: Annotated[
        Path, setting("--rollouts-folder", "FOLDER/NAME has the code of the applied rollout NAME.", metavar="FOLDER")
    ] = Path("rollouts"),
    metrics_port: Annotated[
        int | None, setting("--metrics-port", "Serve metrics for Prometheus on this port.", min=1, max=65535)
    ] = None,
    log_format: Logs = LogFormat.text,
    sign_on: "IssuerSettings | None",
) -> None:
    """Run the service: take in tasks, call the agent, and move each segment as far as its evidence allows."""
    gc.disable()  # Imports leave next to no garbage, and all that they make stays to the end.
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.service.deployment import Deployment
    from rollout.service.logs import start_logging
    from rollout.service.server import run_service

    gc.freeze()
    gc.enable()
    files = [load_contract(path) for path in contracts or ()]
    start_logging(log_format is LogFormat.json, [each for file in files for each in file.contract.privacy.patterns])
    deployment = Deployment(
        host=host,
        port=port,
        role=role.value,
        kafka=kafka,
        admin_token=os.environ.get("GREENROOM_ADMIN_TOKEN", "").strip() or None,
        step_every=step_every,
        gateway=gateway,
        metrics_port=metrics_port,
        issuer=sign_on,
        rollouts_folder=rollouts_folder,
    )
    with closing(open_database(db, upgrade=True)) as database:
        run_service(database, files, deployment)
