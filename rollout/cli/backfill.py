"""`greenroom backfill`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Json, OwnDb, print_answer, with_gateway
from shadow.errors import InputError, NotFound
from shadow.times import parse_duration
from shadow.wording import unknown_name

if TYPE_CHECKING:
    from shadow.gateway.server import GatewayAddress


@with_gateway
def backfill(
    contract: Annotated[Path, typer.Argument(help="A contract that lists the version. It need not be in force.")],
    version: Annotated[
        str | None, typer.Option("--version", help="The version to run. By default, the only candidate.")
    ] = None,
    db: OwnDb = DEFAULT_DB,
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
    *,
    gateway: "GatewayAddress",
    as_json: Json = False,
) -> None:
    """Run a candidate over stored tasks, with the recorded answers of read tools."""
    import asyncio

    from rollout.cli.local import LocalStore
    from rollout.cli.tables import progress_bars
    from rollout.contract.loader import load_contract
    from rollout.service.backfill import Backfill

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
    with LocalStore(db) as store, progress_bars() as progress:
        rollout = store.open(file.contract.name)
        bar = progress.add_task("Asking the agent", total=limit)
        running = Backfill(rollout, called[version], earliest, live_reads, lambda count: progress.advance(bar, count))
        done, flag = asyncio.run(running.run(file, limit, gateway)), store.flag
    lines = [f"{version} decided {done.tasks:,} stored tasks, with {done.errors:,} errors. That cost {done.cost:.4g}."]
    if count := done.with_unknown_cost:
        lines += [f"The cost of {count:,} of them is unknown, so the real total may be higher."]
    if count := done.with_unrecorded_reads:
        fate = "were forwarded, and may have shown the answer" if live_reads else "failed; --live-reads forwards them"
        lines += [f"On {count:,} of them it made reads that have no recorded answer. Those reads {fate}."]
    if count := done.put_off:
        lines += [f"On {count:,} more it was out of reach, or answered with a fault. Run this again to try them."]
    if done.reached_max_cost:
        lines += ["It stopped at its max_cost for today. Run this again tomorrow to go on."]
    sides = f"--baseline {file.contract.agent.version} --candidate {version}"
    lines += [f"Compare it: greenroom drift {contract} {sides} {flag}"]
    print_answer(as_json, asdict(done), *lines)
