"""The behaviour report, laid out for a terminal."""

from collections.abc import Iterator, Sequence

from comparators.metrics.profile import Profile
from rollout.cli.tables import show, table_of
from rollout.cli.terminal import printable, say
from rollout.reports.behaviour_lines import conditions, findings
from rollout.reports.behaviour_model import Behaviour


def print_behaviour(report: Behaviour) -> None:
    cut = "".join(f", {name} {value}" for name, value in report.cut if value is not None)
    print(printable(f"{report.name}  version {report.version}, {report.tasks:,} tasks{cut}"))
    _section(["Readiness", "", "Why"], [(item.name, item.status, item.why) for item in report.readiness.items])
    _section(["In traffic", "Metric", "Cases"], list(_areas(report.traffic)))
    for suite in report.suites:
        if suite.profile:
            _section([f"In {suite.name}", "Metric", "Cases"], list(_areas(suite.profile)))
            ran = f"ran at {suite.ran_at}; languages {', '.join(suite.languages)}; repeats {suite.repeats}"
            say(f"It {'passed' if suite.passed else 'did not pass'} ({ran}).")
        else:
            print(printable(f"\nThe suite {suite.name} is left out, since {suite.missing}."))
    if any(step.reached for step in report.funnel):
        steps = [(s.name, *(f"{n:,}" for n in (s.reached, s.passed, s.dropped, s.unknown))) for s in report.funnel]
        _section(["Funnel", "Reached", "Passed", "Dropped", "Unknown"], steps)
    _section(["Also", ""], list(findings(report)))
    _section(["Conditions", ""], list(conditions(report.conditions)))


def _section(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        show("", table_of(headings, rows))


def _areas(profile: Profile) -> Iterator[Sequence[str]]:
    """A counter-metric goes below its metric, since two names side by side do not fit a terminal."""
    for area in profile.areas:
        if not area.measured:
            yield area.name, "not measured", ""
        for place, each in enumerate(each for each in area.metrics if each.metric.rate is not None):
            yield "" if place else area.name, each.metric.metric, str(each.metric)
            if counter := each.counter_metric:
                yield "", f"  against {counter.metric}", str(counter)
