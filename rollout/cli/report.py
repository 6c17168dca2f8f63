"""The report in a terminal: a table, and a sentence for each verdict."""

import math
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from rollout.cli.next_steps import NextSteps
from rollout.cli.tables import Cell, labelled, show, styled, table_of
from rollout.cli.terminal import printable
from rollout.reports.model import (
    BudgetReport,
    GateReport,
    IncidentReport,
    MetricReport,
    Report,
    SegmentReport,
    StageReport,
)
from shadow.times import format_duration
from shadow.wording import counted

_STYLES = {"pass": "green", "hold": "yellow", "fail": "red"}
_VETOES_SHOWN = 10
_INCIDENTS_SHOWN = 3


def print_report(report: Report, steps: NextSteps | None) -> None:
    """Print where a version stands, and what to do next. `steps` is `None` after a replay that kept no database."""
    about = f"  version {report.version}, revision {report.revision}, as of {_minute(report.as_of)}"
    show(styled(report.name, "bold") + styled(about))
    for part in (_stops, _counts, _segments, _verdicts, _metrics, _stages, _live, _notes, _samples):
        if (shown := part(report)) is not None:
            show("", shown)
    if report.readings_wanted:
        # Last, where the eye rests, and never wrapped, so that a command can be pasted.
        print("", *map(printable, _how_to_read(report.readings_wanted, steps)), sep="\n")


def print_incidents(incidents: Sequence[IncidentReport]) -> None:
    show(_list([_incident(each) for each in incidents]) or "No incidents.")


def _list(rows: Sequence[tuple[Cell, str]]) -> Table | None:
    return labelled(rows) if rows else None


def _minute(time: str) -> str:
    return f"{time.replace('T', ' ')[:16]} UTC"


def _stops(report: Report) -> Table | None:
    label = Text("HALTED", "bold red")
    rows = [(label, f"{each.kind} on task {each.task_id}: {each.reason}.") for each in report.vetoes[:_VETOES_SHOWN]]
    if len(report.vetoes) > _VETOES_SHOWN:
        rows.append((label, "There are more vetoes; --json lists them."))
    if rows:
        rows.append((Text(), "Nothing goes live until a person runs `greenroom clear`."))
    elif report.halted:
        rows.append((label, "Nothing goes live until a person runs `greenroom resume`."))
    if report.paused:
        rows.append(
            (Text("PAUSED", "bold yellow"), "Nothing is granted or climbs until a person runs `greenroom resume`.")
        )
    return _list(rows)


def _counts(report: Report) -> Text:
    counts = dict(report.counts)
    tasks = counts.pop("tasks")
    beside = {
        "rejected": counts.pop("rejected"),
        "unmatched": counts.pop("unmatched"),
        "conflicting": report.conflicts,
    }

    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)

    line = f"{counted(tasks, 'task')}: {listed(counts)}." if tasks else "No task has come yet."
    return Text(f"{line} Records: {listed(beside)}." if listed(beside) else line)


def _segments(report: Report) -> Table | None:
    has_unread = any(gate.unread for segment in report.segments for gate in segment.gates)
    headings = ["Segment", "Stage", "Verdict", "Gate", "Count", "Rate", "Interval", *["Unread"] * has_unread]
    rows: list[list[Cell]] = []
    for segment in report.segments:
        place: list[Cell] = [str(segment.segment), segment.stage, styled(segment.verdict, _STYLES[segment.verdict])]
        for gate in segment.gates:
            unread = [f"{gate.unread:,}" if gate.unread else ""] * has_unread
            rows.append([*place, styled(gate.demand, _STYLES[gate.verdict]), *_gate_figures(gate), *unread])
            place = [""] * len(place)
        if not segment.gates:
            rows.append(place)
    return table_of(headings, rows, right=("Count", "Rate", "Unread")) if rows else None


def _verdicts(report: Report) -> Table | None:
    return _list([(Text("•", _STYLES[segment.verdict]), segment.reason) for segment in report.segments])


def _samples(report: Report) -> Table | None:
    return _list([(Text("Sample", "yellow"), _sample(each)) for each in report.segments if each.unread_sample])


def _sample(segment: SegmentReport) -> str:
    unread = counted(segment.unread_sample, "unread task")
    risk = " If the sample stays unread, the segment goes back to drafts." if segment.mode == "live" else ""
    return f"{segment.segment}: it has {unread} in the sample that shows whether the agent gets worse.{risk}"


def _how_to_read(wanted: int, steps: NextSteps | None) -> list[str]:
    why = "A reading is a person's yes or no: does the draft mean the same as the reply?"
    if steps is None:
        return [
            why,
            "Readings need a database, and this replay kept none. Run it again with",
            "`--db greenroom.db`, and then `greenroom queue --db greenroom.db`.",
        ]
    return [why, f"Drafts that wait for a reading: about {wanted:,}. The answers may call for more.", *steps.by_sheet()]


def _metrics(report: Report) -> Table | None:
    rows = [(name, *_figures(metric), f"{metric.unknown:,}") for name, metric in report.metrics.items()]
    headings = ("All tasks", "Count", "Rate", "Interval", "Unknown")
    return table_of(headings, rows, right=("Count", "Rate", "Unknown")) if rows else None


def _stages(report: Report) -> Table:
    rows = [(each.name, each.mode, _state(each), str(each.segments), _limits(each)) for each in report.stages]
    return table_of(("Stage", "Mode", "State", "Segments", "Limits"), rows, right=("Segments",))


def _state(stage: StageReport) -> str:
    if stage.wants_approval:
        return "wants approval"
    return "wants to widen" if stage.wants_to_widen else "open" if stage.open else "closed"


def _live(report: Report) -> Table | None:
    """What has been spent, and what waits for a person."""
    grants, rows = report.grants, []
    for stage in report.stages:
        if stage.budget and (stage.open or stage.budget.actions_spent):
            rows.append((Text("Budget"), f"{stage.name} has used {_use(stage.budget)}."))
    if grants.open:
        rows.append((Text("Open"), f"Grants that wait for the dispatcher: {grants.open:,}."))
    if grants.unknown:
        sentence = f"Grants redeemed with no receipt: {grants.unknown:,}. See `greenroom grants --state unknown`."
        rows.append((Text("Unknown", "yellow"), sentence))
    if grants.held:
        rows.append(
            (Text("Held", "yellow"), f"Decisions that wait for approval: {grants.held:,}. See `greenroom held`.")
        )
    if grants.handed_back:
        sentence = f"Tasks that were granted but not carried out, and now need a person: {grants.handed_back:,}."
        rows.append((Text("Back", "yellow"), f"{sentence} See `greenroom grants --state handed_back`."))
    rows += map(_incident, report.incidents[:_INCIDENTS_SHOWN])
    if len(report.incidents) > _INCIDENTS_SHOWN:
        rows.append((Text(), "`greenroom incidents` lists the others."))
    return _list(rows)


def _use(budget: BudgetReport) -> str:
    used = [] if budget.actions is None else [f"{budget.actions_spent:,} of {budget.actions:,} actions"]
    used += [] if budget.amount is None else [f"{budget.amount_spent} of {budget.amount} in amount"]
    used += [] if budget.cost is None else [f"{budget.cost_spent} of {budget.cost} in cost"]
    return f"{', '.join(used)} within {format_duration(budget.per_seconds)}"


def _incident(incident: IncidentReport) -> tuple[Text, str]:
    more = f" and {incident.vetoes - 1:,} more" if incident.vetoes > 1 else ""
    why = ": ".join(filter(None, (incident.reason, incident.note)))
    what = f"{incident.kind} on task {incident.task_id}{f' ({why})' if why else ''}{more} halted {incident.version}"
    to_contain = incident.seconds_to_contain
    contained = "not contained yet" if to_contain is None else f"contained in {format_duration(to_contain)}"
    ending = f"Cleared by {incident.cleared_by}: {incident.cleared_because}" if incident.cleared_at else "Still open."
    return (
        Text("Incident", "dim" if incident.cleared_at else "red"),
        f"{_minute(incident.opened_at)}: {what}. "
        f"Detected in {format_duration(incident.seconds_to_detect)}, {contained}. {ending}",
    )


def _notes(report: Report) -> Table | None:
    notes = list(report.notes)
    if others := [f"{each.version} ({each.role})" for each in report.versions if each.version != report.version]:
        notes.append(f"Other versions, shown with --version: {', '.join(others[-10:])}.")
    return _list([(Text("Note", "dim"), note) for note in notes])


def _gate_figures(gate: GateReport) -> list[str]:
    count, rate, interval = _figures(gate)
    is_past_bar = (gate.low or 0) >= gate.bar if gate.at_least else (gate.high or 1) <= gate.bar
    if gate.people and gate.at_most_times_people:
        # The bar is a multiple, which an interval of the share says nothing about.
        high = "∞" if gate.people.high is None else f"{math.ceil(gate.people.high * 100) / 100:g}"
        interval = f"{math.floor(gate.people.low * 100) / 100:g}–{high} ×"
    elif gate.verdict == "pass" and gate.of and not is_past_bar:
        # A gate can be proven on its oldest tasks. The interval of them all would then seem to contradict the verdict.
        interval = "proven"
    return [count, rate, interval]


def _figures(metric: MetricReport) -> list[str]:
    if metric.rate is None or metric.low is None or metric.high is None:
        return ["0/0", "–", "–"]
    return [
        f"{metric.count:,}/{metric.of:,}",
        f"{metric.rate:.1%}",
        f"{math.floor(metric.low * 100)}–{math.ceil(metric.high * 100)}%",
    ]


def _limits(stage: StageReport) -> str:
    limits = [f"{stage.percent:g}%"] if stage.percent < 100 else []
    limits += [" ".join(names) for names in (stage.languages, stage.cohorts) if names != ["*"]]
    if budget := stage.budget:
        ceilings = {"actions": budget.actions, "amount": budget.amount, "cost": budget.cost}
        listed = ", ".join(f"{name} {ceiling}" for name, ceiling in ceilings.items() if ceiling is not None)
        limits.append(f"{listed} in {format_duration(budget.per_seconds)}")
    return "; ".join(limits)
