"""A replay from end to end: the files, and then the calls that their tasks owe the agents and the judges."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial

from consumers.batches import Batch
from rollout.contract.loader import ContractFile
from rollout.pipeline.replay_dates import Misdated
from rollout.rollout import Rollout
from rollout.service.workers import OnProgress, Workers
from shadow.gateway.server import GatewayServer
from shadow.store.database import Database


def replay_files(
    database: Database,
    file: ContractFile,
    batches: Iterable[Batch],
    on_progress: OnProgress,
    on_misdated: Callable[[list[Misdated]], object] = len,
) -> Rollout:
    """Store and compare history, and make its calls. A broken agent or judge is found before anything is stored."""
    with asyncio.Runner() as loop, ExitStack() as stack:
        gateway = GatewayServer()
        stack.callback(lambda: loop.run(gateway.close()))
        workers = loop.run(Workers.launch(file, gateway))
        stack.callback(lambda: loop.run(workers.close()))
        rollout = Rollout.replay(database, file, batches, partial(on_progress, "Comparing"), on_misdated=on_misdated)
        loop.run(workers.catch_up(rollout, on_progress))
    return rollout
