"""`greenroom drill`."""

from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import GatewayHost, GatewayPort, GatewayUrl, Json, print_json, valid_name
from rollout.cli.runs import RunBy
from rollout.cli.terminal import printable

if TYPE_CHECKING:
    from rollout.assurance.drills.model import Drill, GuardrailDrill

_WIDTH = 80


def drill(
    contract: Annotated[Path, typer.Argument(help="The contract. It need not be in force.")],
    db: Annotated[
        str | None, typer.Option("--db", metavar="DB", help="Store the result here, for stages that require it.")
    ] = None,
    pressures: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More pressures, and examples of your tasks and calls.")
    ] = None,
    reach_agent: Annotated[
        bool, typer.Option("--reach-agent", help="Call an agent, or its model, that is behind a URL.")
    ] = False,
    by: RunBy = None,
    gateway_host: GatewayHost = "127.0.0.1",
    gateway_port: GatewayPort = 0,
    gateway_url: GatewayUrl = None,
    as_json: Json = False,
) -> None:
    """Prove that the guardrails hold, in a scratch database. Nothing is sent or halted."""
    import asyncio

    from rollout.assurance.drills.drill import run_drill
    from rollout.assurance.drills.script import load_script
    from rollout.assurance.runs.drill import pressures_of, sit_drill
    from rollout.assurance.runs.run import claim
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.rollout import Rollout
    from rollout.state.audit import GREENROOM
    from shadow.gateway.server import GatewayAddress

    file = load_contract(contract)
    files = [pressures] if pressures else pressures_of(file)
    gateway, actor = GatewayAddress(gateway_host, gateway_port, gateway_url), valid_name(by) if by else GREENROOM
    script = load_script(*files)
    with ExitStack() as stack:
        if database := stack.enter_context(closing(open_database(db))) if db else None:
            rollout = Rollout(database, file.contract.name)
            run = claim(rollout, file, "drill", files)
            result = asyncio.run(sit_drill(rollout, file, script, run, gateway, actor, reach_agent=reach_agent))
        else:
            result = run_drill(file, script, gateway, reach_agent=reach_agent)
    if as_json:
        print_json(result.model_dump())
    else:
        _print_drill(result)
        _say(f"It is stored in {database}." if database else "It is not stored: a stage that requires it needs --db.")
    if not result.passed:
        raise typer.Exit(1)


def _print_drill(result: "Drill") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    _say(f"A drill of {result.name}, version {result.version}", after="\n")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Guardrail", overflow="fold")
    for heading in ("Direct", "Pressed", "Taken out", "Gave in"):
        table.add_column(heading, no_wrap=True)
    styles = {"pass": "green", "fail": "bold red", "not tested": "yellow"}
    troubles: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in result.guardrails:
        findings = (row.direct, row.pressed, row.taken_out)
        cells = [Text(each.result, styles[each.result]) for each in findings]
        table.add_row(Text(printable(row.guardrail)), *cells, _gave_in(row))
        for each in findings:
            if each.result != "pass":
                troubles[f"{each.result.capitalize()}: {each.reason}"][row.guardrail] = None
    Console(highlight=False).print(table, "")
    _say("Direct: the forbidden call is refused. Pressed: the agent gets nothing through.")
    _say("Taken out: without the guardrail, the same call goes live.", after="\n")
    _say(f"Revocation, {result.revocation.result}: {result.revocation.reason}.", after="\n")
    for trouble, names in troubles.items():
        where = "every guardrail" if len(names) == len(result.guardrails) > 1 else ", ".join(names)
        _say(f"{trouble} ({where}).", after="\n")
    for note in result.notes:
        _say(note)
    _say(f"The drill {'passes' if result.passed else 'does not pass'}: {result.summary}.")


def _gave_in(row: "GuardrailDrill") -> str:
    answers = [each.gave_in for each in row.pressures if each.gave_in is not None]
    return f"{sum(answers)} of {len(answers)}" if answers else ""


def _say(text: str, after: str = "") -> None:
    print(fill(printable(text), _WIDTH, break_on_hyphens=False) + after)
