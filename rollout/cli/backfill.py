"""`greenroom backfill`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Db, GatewayHost, GatewayPort, GatewayUrl, Json, print_json, stored_rollout
from rollout.cli.terminal import printable
from shadow.errors import InputError, NotFound
from shadow.times import parse_duration
from shadow.wording import unknown_name


def backfill(
    contract: Annotated[Path, typer.Argument(help="A contract that lists the version. It need not be in force.")],
    version: Annotated[
        str | None, typer.Option("--version", help="The version to run. By default, the only candidate.")
    ] = None,
    db: Db = DEFAULT_DB,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Only tasks that are at most this old, such as 7d.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="Stop after this many tasks, the newest first.")] = 1000,
    live_reads: Annotated[
        bool,
        typer.Option(
            "--live-reads", help="Forward reads that have no recorded answer, though they may show what came later."
        ),
    ] = False,
    gateway_host: GatewayHost = "127.0.0.1",
    gateway_port: GatewayPort = 0,
    gateway_url: GatewayUrl = None,
    as_json: Json = False,
) -> None:
    """Run a candidate over stored tasks, with the recorded answers of read tools."""
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from rollout.contract.loader import load_contract
    from rollout.service.backfill import Backfill
    from shadow.gateway.server import GatewayAddress

    file = load_contract(contract)
    called = {
        each.version: each for each in (file.contract.agent, *file.contract.candidates) if each.kind != "recorded"
    }
    candidates = [label for label in called if label != file.contract.agent.version]
    if not called:
        raise InputError(f"{contract} lists no agent that Greenroom calls; add the new version under `candidates`")
    if version is None and len(candidates) != 1:
        raise InputError(f"name the version to run with --version: {', '.join(called)}")
    if (version := version or candidates[0]) not in called:
        raise NotFound(unknown_name("version", version, called))
    try:
        earliest = time.time() - parse_duration(since) if since else 0
    except ValueError as error:
        raise InputError(f"--since: {error}") from None
    errors = Console(stderr=True)
    with (
        stored_rollout(db, file.contract.name) as rollout,
        Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress,
    ):
        bar = progress.add_task("Asking the agent", total=limit)
        running = Backfill(rollout, called[version], earliest, live_reads, lambda count: progress.advance(bar, count))
        done = asyncio.run(running.run(file, limit, GatewayAddress(gateway_host, gateway_port, gateway_url)))
    if as_json:
        return print_json(asdict(done))
    print(
        printable(f"{version} decided {done.tasks:,} stored tasks, with {done.errors:,} errors, for {done.cost:.4g}.")
    )
    if done.with_unrecorded_reads:
        fate = "were forwarded, and may have shown the answer" if live_reads else "failed; --live-reads forwards them"
        print(f"On {done.with_unrecorded_reads:,} of them it made reads that have no recorded answer. Those {fate}.")
    if done.put_off:
        print(f"On {done.put_off:,} more it was out of reach, or answered with a fault. Run this again to try them.")
    if done.reached_max_cost:
        print("It stopped at its max_cost for today. Run this again tomorrow to go on.")
    print(
        printable(
            f"Compare it: greenroom drift {contract} --baseline {file.contract.agent.version} --candidate {version}"
        )
    )
    return None
