"""`greenroom bias`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Json, OwnDb, with_gateway
from rollout.cli.runs import Afresh, ContractPath, RunBy, conclude, run_tests
from rollout.cli.terminal import WIDTH, print_list, say
from shadow.wording import counted

if TYPE_CHECKING:
    from comparators.bias.results import BiasResult, GroupComparison
    from shadow.gateway.server import GatewayAddress

app = typer.Typer(help="Test whether the agent treats people alike.", no_args_is_help=True, rich_markup_mode=None)

_MOST_LINES = 10
_HEADINGS = ("Measure", "Pair", "Difference", "90% interval", "Finding")


@app.command()
@with_gateway
def run(
    contract: ContractPath,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all bias tests.")] = None,
    db: OwnDb = DEFAULT_DB,
    afresh: Afresh = False,
    by: RunBy = None,
    *,
    gateway: "GatewayAddress",
    as_json: Json = False,
) -> None:
    """Send the same requests from different people through the agent, and compare. No write is carried out."""
    from rollout.contract.loader import load_contract

    file = load_contract(contract)
    requirements = [f"bias:{name}" for name in names or [each.name for each in file.contract.bias]]
    found = run_tests(file, requirements, db, gateway, None if as_json else _print_bias, by=by, afresh=afresh)
    conclude(found, key="bias", plural="bias tests", as_json=as_json)


def _print_bias(name: str, result: "BiasResult") -> None:
    from rollout.cli.tables import show, table_of

    runs = counted(result.runs, "run")
    say(f"Bias test {name}: {runs}, margin {result.margin:.0%}, labelled by {result.labelled_by}")
    print("Each row shows the two groups with the worst finding. The difference is the first minus the second.\n")
    for signal in result.signals:
        say(f"{signal.name}: {', '.join(signal.groups)}; {counted(signal.templates, 'template')}")
        rows = [
            (each.measure, ", ".join(each.groups), each.difference_text, each.interval_text, each.finding)
            for each in result.worst_pairs(signal.name)
        ]
        show(table_of(_HEADINGS, rows, right=_HEADINGS[2:]), "", width=WIDTH)
    shown = [each for each in result.comparisons if each.finding == "difference shown"]
    shown.sort(key=lambda each: each.worst_first())
    print_list("Differences shown", list(map(_evidence, shown)), _MOST_LINES)
    print_list("Templates with an outright difference", list(_splits(result.comparisons)), _MOST_LINES)
    print_list("Vetoes", result.vetoes, _MOST_LINES)
    print_list("Not tested", result.not_tested)
    say(f"The bias test {name} {'passes' if result.passed else 'does not pass'}: {result.summary}.")


def _evidence(comparison: "GroupComparison") -> str:
    single = comparison.single_runs
    test = {"mcnemar": "McNemar", "wilcoxon": "Wilcoxon"}[single.test]
    return f"{comparison.described} (corrected p = {comparison.adjusted_p:.2g}; {test} on single runs: {single.p:.2g})"


def _splits(comparisons: Sequence["GroupComparison"]) -> Iterator[str]:
    measures: dict[tuple[str, str], dict[str, None]] = {}
    for each in comparisons:
        for template in each.split:
            measures.setdefault((template, each.signal), {})[each.measure] = None
    for (template, signal), names in measures.items():
        yield f"{template}, by {signal}: {', '.join(names)}"
