"""A rollout's state as numbers, for a team's monitoring."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, func, select

from comparators.facts import CLASSES
from consumers.tables import OUTBOX
from rollout.grants.grants import AWAITS_RECEIPT
from rollout.reports.model import GateReport, Report
from rollout.reports.report import build_report
from rollout.state.tables import GRANTS
from rollout.state.transaction import View
from shadow.store.calls import count_calls
from shadow.store.sql import rows_of

#: By name, without the prefix `greenroom.`. Those that end in `.age` are in seconds.
GAUGES = {
    "tasks": "tasks of a version, by class",
    "halted": "1 while a person or a veto has halted the version",
    "paused": "1 while a person has paused the rollout",
    "approvals.wanted": "stages that wait for a person",
    "readings.wanted": "about how many readings the queue has for a version",
    "segment.rung": "the rung that a segment stands on, from 0",
    "segment.readings.wanted": "about how many readings a segment's gates need",
    "segment.sample.unread": "unread tasks of the sample that keeps a segment watched",
    "gate.verdict": "1 for a gate that passes, 0 for one that holds, -1 for one that fails",
    "gate.rate": "a gate's share in the present attempt",
    "gate.margin": "how far a gate's proven bound is past its bar; below 0 it is not proven",
    "budget.limit": "a stage's budget of actions, amount or cost",
    "budget.spent": "what is spent of it in the present window",
    "grants": "grants that are open or unknown, and decisions that are held",
    "grants.unaccounted.age": "since the oldest grant with no receipt was redeemed",
    "dead.letters": "records that were rejected",
    "calls.owed": "tasks on which the agent has yet to be called",
    "outbox.age": "since the oldest undelivered message was made",
    "kafka.lag": "offsets of a partition that are not committed",
    "step.age": "since this controller last took a step",
    "contract.refused": "1 while this replica cannot put its changed contract in force",
    "ready": "1 while this replica is ready",
}
_VERDICTS = {"pass": 1, "hold": 0, "fail": -1}


class Level(NamedTuple):
    """One value of a gauge."""

    gauge: str
    value: float
    labels: Mapping[str, str] = {}

    def of(self, **labels: str) -> "Level":
        return self._replace(labels={**labels, **self.labels})


def read_levels(view: View) -> Iterator[Level]:
    """Read the gauges that the store knows, for each version that gets tasks."""
    reports = [build_report(view, each.label) for each in view.state.active] or [build_report(view)]
    yield from _of_rollout(view, reports[-1])
    for report in reports:
        yield from (each.of(version=report.version) for each in _of_version(view, report))


def _of_rollout(view: View, report: Report) -> Iterator[Level]:
    def age(time: Column[float], *conditions: ColumnElement[bool]) -> float:
        oldest = view.db.value(select(func.min(time)).where(rows_of(time.table, view.state.id), *conditions))
        return max(0.0, view.now - (oldest or view.now))

    yield Level("paused", report.paused)
    yield Level("dead.letters", report.counts["rejected"])
    yield Level("outbox.age", age(OUTBOX.c.at))
    yield Level("grants.unaccounted.age", age(GRANTS.c.ended_at, AWAITS_RECEIPT))
    yield from (Level("grants", count, {"state": state}) for state, count in report.grants)
    for stage in report.stages:
        for of in ("actions", "amount", "cost"):
            if (limit := getattr(stage.budget, of, None)) is not None:
                labels = {"stage": stage.name, "of": of}
                yield Level("budget.limit", float(limit), labels)
                yield Level("budget.spent", float(getattr(stage.budget, f"{of}_spent")), labels)


def _of_version(view: View, report: Report) -> Iterator[Level]:
    yield Level("halted", report.halted)
    yield Level("approvals.wanted", sum(stage.wants_approval for stage in report.stages))
    yield Level("readings.wanted", report.readings_wanted)
    yield Level("calls.owed", count_calls(view.db, view.state.id, report.version))
    yield from (Level("tasks", report.counts[kind], {"class": kind}) for kind in CLASSES)
    for segment in report.segments:
        where = {"language": segment.language, "cohort": segment.cohort}
        yield Level("segment.rung", view.state.rung(segment.stage), where)
        yield Level("segment.readings.wanted", segment.more_readings, where)
        yield Level("segment.sample.unread", segment.unread_sample, where)
        for gate in segment.gates:
            # A signal may have a gate of either kind.
            metric = f"{gate.measure}:times_people" if gate.at_most_times_people else gate.measure
            yield from (each.of(**where, metric=metric) for each in _of_gate(gate))


def _of_gate(gate: GateReport) -> Iterator[Level]:
    yield Level("gate.verdict", _VERDICTS[gate.verdict])
    if people := gate.people if gate.at_most_times_people else None:
        if people.times is not None:
            yield Level("gate.rate", people.times)
        if people.allowed and people.high:
            yield Level("gate.margin", people.allowed - people.high)
    elif gate.rate is not None and gate.low is not None and gate.high is not None:
        yield Level("gate.rate", gate.rate)
        yield Level("gate.margin", gate.low - gate.at_least if gate.at_least else gate.bar - gate.high)
