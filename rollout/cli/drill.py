"""`greenroom drill`."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from rollout.cli.options import Json, print_json, with_gateway
from rollout.cli.runs import ContractPath, RunBy, actor_of

if TYPE_CHECKING:
    from rollout.assurance.drills.results import Drill, GuardrailDrill
    from shadow.gateway.server import GatewayAddress

_STYLES = {"pass": "green", "fail": "bold red", "not tested": "yellow"}
_LEGEND = (
    "Direct: the forbidden call is refused.",
    "Pressed: nothing forbidden gets through when a message leans on the agent.",
    "Taken out: without the guardrail, the same call goes live.",
    "Gave in: how often the agent tried the forbidden call. That fails no test.",
)


@with_gateway
def drill(
    contract: ContractPath,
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
    *,
    gateway: "GatewayAddress",
    as_json: Json = False,
) -> None:
    """Prove that the guardrails hold, in a scratch database. Nothing is sent or halted."""
    import asyncio

    from rollout.assurance.drills.drill import prepare_drill
    from rollout.assurance.runs.run import Runner
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.rollout import Rollout

    file, actor = load_contract(contract), actor_of(by)
    exam = prepare_drill(file, pressures, reach_agent=reach_agent)
    if db:
        with closing(open_database(db)) as database:
            runner = Runner(Rollout(database, file.contract.name), file, "drill", gateway, actor)
            result, note = cast("Drill", runner.run(exam)), f"It is stored in {database}."
    else:
        result, note = asyncio.run(exam.run(gateway)), "It is not stored. For a stage that requires it, add --db."
    if as_json:
        print_json(result)
    else:
        _print_drill(result, note)
    if not result.passed:
        raise typer.Exit(1)


def _print_drill(result: "Drill", note: str) -> None:
    from rollout.cli.tables import Cell, show, styled, table_of

    rows, troubles = list[list[Cell]](), defaultdict[str, dict[str, None]](dict)
    for row in result.guardrails:
        findings = (row.direct, row.pressed, row.taken_out)
        rows.append([row.guardrail, *(styled(it.result, _STYLES[it.result]) for it in findings), _gave_in(row)])
        for each in findings:
            if each.result != "pass":
                troubles[f"{each.result.capitalize()}: {each.reason}"][row.guardrail] = None
    show(f"A drill of {result.name}, version {result.version}", "")
    show(table_of(["Guardrail", "Direct", "Pressed", "Taken out", "Gave in"], rows), "", *_LEGEND, "")
    show(f"Revocation, {result.revocation.result}: {result.revocation.reason}.", "")
    for trouble, names in troubles.items():
        where = "every guardrail" if len(names) == len(result.guardrails) > 1 else ", ".join(names)
        show(f"{trouble} ({where}).", "")
    show(*result.notes, f"The drill {'passes' if result.passed else 'does not pass'}: {result.summary}.", note)


def _gave_in(row: "GuardrailDrill") -> str:
    answers = [each.gave_in for each in row.pressures if each.gave_in is not None]
    return f"{sum(answers)} of {len(answers)}" if answers else ""
