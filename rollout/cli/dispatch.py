"""`greenroom dispatch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.kafka import with_cluster
from rollout.cli.options import LogFormat, Logs, setting

if TYPE_CHECKING:
    from consumers.kafka.settings import KafkaSettings


@with_cluster
def dispatch(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="Greenroom's URL, the rollouts and the tools.")],
    kafka: "KafkaSettings | None" = None,
    host: Annotated[str, setting("--host", "The address that --metrics-port listens on.")] = "127.0.0.1",
    metrics_port: Annotated[
        int | None, setting("--metrics-port", "Serve /metrics, /healthz and /readyz on this port.", min=1, max=65535)
    ] = None,
    log_format: Logs = LogFormat.text,
) -> None:
    """Carry out grants against your HTTP tools. Only this process holds the credentials for writes."""
    from rollout.service.dispatch_file import load_dispatch_file
    from rollout.service.dispatcher import run_dispatcher
    from rollout.service.logs import start_logging

    start_logging(log_format is LogFormat.json)
    run_dispatcher(load_dispatch_file(config), kafka, host, metrics_port)
