"""A suite's result, laid out for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from comparators.metrics import CATALOGUE
from comparators.suites.results import CaseResult, Figure, RunChanges, SuiteResult
from rollout.cli.terminal import print_list, printable, say

_MOST_CASES = 20


def print_suite(name: str, result: SuiteResult) -> None:
    print(f"Suite {name}: {len(result.cases)} {result.kind}\n")
    _print_figures("Passing cases", [[each] for each in result.passing.items()])
    _print_figures("Metric, and its counter-metric", list(_beside_counter_metrics(result.metrics)))
    counted = [case for case in result.cases if not case.apart]
    _print_cases("Failing", [case for case in counted if not (case.passed or case.held_out)])
    _print_cases("Failing and held out, so without reasons", [c for c in counted if c.held_out and not c.passed])
    _print_cases("Set apart, and not in the figures", [case for case in result.cases if case.apart])
    print_list("Not covered", result.gaps)
    if result.changes:
        print_list("Against the last run", list(_changes(result.changes)) or ["no case has changed"])
    print_list("Notes", result.notes)
    say(f"The suite {name} {'passes' if result.passed else 'does not pass'}: {result.summary.rstrip('.')}.")


def _beside_counter_metrics(metrics: Mapping[str, Figure]) -> Iterator[list[tuple[str, Figure | None]]]:
    """Two metrics that counter each other are shown once."""
    shown: set[frozenset[str | None]] = set()
    for name, figure in metrics.items():
        counter = CATALOGUE[name].counter_metric if name in CATALOGUE else None
        if (pair := frozenset((name, counter))) not in shown:
            shown.add(pair)
            yield [(name, figure), (counter, metrics.get(counter))] if counter else [(name, figure)]


def _print_figures(heading: str, groups: Sequence[Sequence[tuple[str, Figure | None]]]) -> None:
    if not groups:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(heading, overflow="fold")
    for column in ("Cases", "Share", "Interval"):
        table.add_column(column, justify="right", no_wrap=True)
    for group in groups:
        for place, (name, figure) in enumerate(group):
            table.add_row(Text(("  against " if place else "") + printable(name)), *_cells(figure))
    Console(highlight=False).print(table, "")


def _cells(figure: Figure | None) -> list[str]:
    if figure is None or figure.rate is None:
        return ["not measured"]
    unknown = f", {_number(figure.unknown)} unknown" if figure.unknown else ""
    interval = "" if figure.low is None or figure.high is None else f"{figure.low:.1%} to {figure.high:.1%}"
    return [f"{_number(figure.count)} of {figure.of}{unknown}", f"{figure.rate:.1%}", interval]


def _number(cases: float) -> str:
    """A case counts by the share of its repeats."""
    return f"{cases:.2f}".rstrip("0").rstrip(".")


def _print_cases(heading: str, cases: Sequence[CaseResult]) -> None:
    if not cases:
        return
    say(f"{heading}:")
    for case in sorted(cases, key=lambda each: (not each.vetoes, each.passed))[:_MOST_CASES]:
        about = ", ".join(filter(None, (case.type, case.language, case.apart)))
        blame = f"; put down to the {case.blame}" if case.blame else ""
        say(f"{case.id} ({about}): {case.passes} of {case.repeats} repeats passed{blame}", indent=2)
        for reason in (*(f"veto {each}" for each in case.vetoes), *case.reasons):
            say(f"- {reason}", indent=4)
    if len(cases) > _MOST_CASES:
        say(f"and {len(cases) - _MOST_CASES} more, which --json and --junit list", indent=2)
    print()


def _changes(changes: RunChanges) -> Iterator[str]:
    for label, ids in (
        ("broken", changes.broken),
        ("lost (put it back, or list it under `retired` with a reason)", changes.lost),
        ("mended", changes.mended),
        ("new", changes.new),
    ):
        if ids:
            yield f"{label}: {', '.join(ids)}"
    yield from (f"retired: {id} ({reason})" for id, reason in changes.retired.items())
