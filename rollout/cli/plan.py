"""`greenroom plan`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Json, print_json
from rollout.cli.stores import Store, with_store
from rollout.cli.terminal import printable
from shadow.errors import InputError, Unavailable

if TYPE_CHECKING:
    from rollout.contract.model import Contract
    from rollout.planning.under_way import UnderWay
    from shadow.records import Task

_VOLUMES = (0.001, 1e9)


@with_store
def plan(
    contract: Annotated[Path, typer.Argument(help="The rollout's contract.")],
    tasks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A sample of tasks, for the segments and their volumes.")
    ] = None,
    rate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[METRIC=]SHARE",
            help="The share of good tasks in every gate, or one metric's rate. May be given several times.",
        ),
    ] = None,
    per_day: Annotated[float | None, typer.Option(metavar="N", help="Tasks a day, in all segments together.")] = None,
    reworded: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of shown drafts that people reword. Left out, it is 0.5."),
    ] = None,
    writes: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of tasks with a write. Left out, it is 0.2 if a tool writes."),
    ] = None,
    *,
    store: Store,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Plan from the start, even if this version is under way.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Forecast the tasks, days and readings that each stage will take."""
    from rollout.cli.plan_tables import print_plan
    from rollout.contract.loader import load_contract
    from rollout.planning.forecast import make_plan
    from rollout.planning.rates import Rates
    from rollout.planning.traffic import assumed_traffic, recorded_traffic, sampled_traffic

    if per_day is not None and not _VOLUMES[0] <= per_day <= _VOLUMES[1]:
        raise InputError(f"--per-day {per_day:g}: give a number of tasks from {_VOLUMES[0]} to {_VOLUMES[1]:,.0f}")
    terms = load_contract(contract).contract
    rates = Rates.parse(terms, rate or [], reworded, writes)
    under_way = None if fresh else _under_way(terms, store)
    if tasks:
        traffic = sampled_traffic(terms, _read(terms, tasks), per_day)
    elif under_way:
        traffic = recorded_traffic({segment: each.tasks for segment, each in under_way.starts.items()}, per_day)
    else:
        traffic = assumed_traffic(terms, per_day)
    forecast = make_plan(terms, traffic, rates, time.time(), under_way)
    if as_json:
        print_json(forecast)
    else:
        print_plan(forecast)


def _under_way(contract: "Contract", store: Store) -> "UnderWay | None":
    """A plan needs no stored rollout, so one that cannot be read is only mentioned."""
    if store.is_absent:
        return None
    from rollout.operations.planning import PlannedContract, plan_start

    try:
        start = (
            store.ask(plan_start, PlannedContract.of(contract), contract.name) if contract.name in store.names else None
        )
    except (InputError, Unavailable) as error:
        print(printable(f"This plan is from the start, and knows of no blocker: {error}"), file=sys.stderr)
        return None
    return start.under_way() if start else None


def _read(contract: "Contract", path: Path) -> Iterator["Task"]:
    from consumers.files import read_file
    from consumers.mapping.mapper import Mapper
    from consumers.quotes import quote
    from shadow.records import Task

    usable, rejected, first = 0, 0, None
    for batch in read_file(path, "tasks", Mapper(contract.inputs, contract.outcomes), settings=contract.files):
        usable, rejected = usable + len(batch.records), rejected + len(batch.rejections)
        first = first or next(iter(batch.rejections), None)
        yield from (record for record, _ in batch.records if isinstance(record, Task))
    if first:
        cause = quote(first.cause, first.payload, contract.privacy).cause
        print(printable(f"{first.place}: {cause} (rejected rows in all: {rejected:,})"), file=sys.stderr)
    if not usable:
        raise InputError(f"{path}: no usable tasks; `greenroom check` shows what the mapping makes of it")
