"""What in a rollout needs a person, the most urgent first."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from comparators.counters import load_totals
from consumers.dead_letters import mostly_rejected
from rollout.control.conditions import silent_streams
from rollout.control.judging import assess
from rollout.control.turn import View
from rollout.reports.assurance import standings
from rollout.reports.model import Report, SegmentReport
from rollout.reports.queue import awaits_an_answer
from shadow.times import format_duration

Subject = Literal[
    "veto", "stop", "unknown", "approval", "held", "rejected", "silence", "failing", "test", "objection", "readings"
]


class Need(NamedTuple):
    subject: Subject
    text: str
    #: The version or stage that it is about.
    about: str | None = None

    @property
    def is_urgent(self) -> bool:
        return self.subject in ("veto", "stop", "unknown")


def needs(view: View, report: Report) -> Iterator[Need]:
    state, ladder = view.state, view.state.ladder
    for label, incident in state.incidents.items():
        yield Need("veto", f"Version {label} is halted by the veto {incident.kind} on task {incident.task_id}.", label)
    if ladder.stopped:
        yield Need("stop", f"{ladder.stopped_by} has {ladder.stopped} the rollout: {ladder.stopped_because}")
    overdue = "SELECT count(*) FROM grants WHERE rollout = ? AND state = 'redeemed' AND went IS NULL AND ended_at < ?"
    if unknown := view.tx.value(overdue, state.id, view.now - state.contract.grant_ttl):
        yield Need("unknown", f"{_some(unknown, 'grant was', 'grants were')} redeemed, and no receipt has come.")
    for stage in report.stages:
        if stage.wants_approval:
            yield Need("approval", f"{report.version} has earned {stage.name}, which waits for approval.", stage.name)
        elif stage.wants_to_widen:
            yield Need(
                "approval", f"The contract widens {stage.name}, which waits for approval or new proof.", stage.name
            )
    if held := report.grants.held:
        yield Need("held", f"{_some(held, 'decision is', 'decisions are')} held by a guardrail.")
    # A former version that still serves is the one whose decisions reach customers.
    for label in dict.fromkeys([report.version, *(each.label for each in state.active if each.role == "former")]):
        totals = load_totals(view.tx, state.id, label).values()
        if objected := sum(tasks for each in totals for facts, tasks in each.items() if awaits_an_answer(facts)):
            whose = "" if label == report.version else f" about {label}"
            yield Need(
                "objection", f"{_some(objected, 'objection waits', 'objections wait')} for an answer{whose}.", label
            )
    yield from _readings(view, report)
    for test in standings(view, report.version):
        if test.required_by and test.status == "failed":
            yield Need("test", f"{test.name} did not pass, and {test.required_by[0]} requires it.", report.version)
    for kind, (rejected, of) in mostly_rejected(view.tx, state.id).items():
        yield Need("rejected", f"{rejected:,} of the last {of:,} {kind} were rejected.")
    for silent, at in silent_streams(view).items():
        yield Need("silence", f"No {silent} have come for {format_duration(view.now - at)}.")
    if not report.halted and (failing := [each for each in report.segments if each.verdict == "fail"]):
        yield Need("failing", f"A gate fails in {_named(failing)}.")


def _readings(view: View, report: Report) -> Iterator[Need]:
    """More traffic does not end this wait."""
    if report.readings_wanted:
        proving = [each for each in report.segments if each.more_readings]
        watched = [each for each in report.segments if each.unread_sample]
        uses = [f"to {use} {_named(where)}" for use, where in (("prove", proving), ("keep watch on", watched)) if where]
        text = f"About {_some(report.readings_wanted, 'reading is', 'readings are')} needed, {', and '.join(uses)}."
        if any(each.mode == "live" for each in watched):
            limit = format_duration(view.state.contract.stale_after)
            text += f" A live segment whose sample stays unread for {limit} goes back to drafts."
        yield Need("readings", text, report.version)
    # A version that still serves stays live only while its sample is read.
    for other in view.state.active:
        if other.label != report.version and (wanted := assess(view, other).readings_wanted):
            text = f"About {_some(wanted, 'reading is', 'readings are')} needed for {other.label}."
            yield Need("readings", text, other.label)


def _named(segments: list[SegmentReport]) -> str:
    named = [f"{each.language} × {each.cohort}" for each in segments[:3]]
    return ", ".join(named) + (f" and {len(segments) - len(named):,} more" if len(segments) > len(named) else "")


def _some(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
