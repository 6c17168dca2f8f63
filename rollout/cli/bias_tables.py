"""A bias test's result, laid out for a terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from comparators.bias.results import BiasResult, GroupComparison
from comparators.bias.sentences import described
from rollout.cli.terminal import WIDTH, print_list, printable, say
from shadow.wording import counted

_MOST_LINES = 10


def print_bias(name: str, result: BiasResult) -> None:
    say(
        f"Bias test {name}: {counted(result.runs, 'run')}, margin {result.margin:.0%}, labelled by {result.labelled_by}"
    )
    print("Each row has the pair of groups that does worst. The difference is the first less the second.\n")
    for signal in result.signals:
        say(f"{signal.name}: {', '.join(signal.groups)}; {counted(signal.templates, 'template')}")
        _print_table(result.worst_pairs(signal.name))
    shown = sorted(
        (each for each in result.comparisons if each.finding == "difference shown"), key=GroupComparison.worst_first
    )
    print_list("Differences shown", [_evidence(each) for each in shown], _MOST_LINES)
    print_list("Templates with an outright difference", list(_splits(result.comparisons)), _MOST_LINES)
    print_list("Vetoes", result.vetoes, _MOST_LINES)
    print_list("Not tested", result.not_tested)
    say(f"The bias test {name} {'passes' if result.passed else 'does not pass'}: {result.summary}.")


def _print_table(comparisons: Sequence[GroupComparison]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in ("Measure", "Pair"):
        table.add_column(column, overflow="fold")
    for column in ("Difference", "90% interval"):
        table.add_column(column, justify="right", no_wrap=True)
    table.add_column("Finding", no_wrap=True)
    for worst in comparisons:
        table.add_row(
            Text(printable(worst.measure)),
            Text(printable(", ".join(worst.groups))),
            "unknown" if worst.difference is None else f"{worst.difference:+z.1%}",
            f"{worst.low:+z.1%} to {worst.high:+z.1%}",
            worst.finding,
        )
    Console(highlight=False, width=WIDTH).print(table, "")


def _evidence(comparison: GroupComparison) -> str:
    single = comparison.single_runs
    test = {"mcnemar": "McNemar", "wilcoxon": "Wilcoxon"}[single.test]
    return f"{described(comparison)} (corrected p = {comparison.adjusted_p:.2g}; {test} on single runs: {single.p:.2g})"


def _splits(comparisons: Sequence[GroupComparison]) -> Iterator[str]:
    measures: dict[tuple[str, str], dict[str, None]] = {}
    for each in comparisons:
        for template in each.split:
            measures.setdefault((template, each.signal), {})[each.measure] = None
    for (template, signal), names in measures.items():
        yield f"{template}, by {signal}: {', '.join(names)}"
