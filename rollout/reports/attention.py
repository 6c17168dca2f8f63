"""What in a rollout needs a person, the most urgent first."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from comparators.evidence.counters import load_totals
from consumers.dead_letters import mostly_rejected
from rollout.ladder.notices import silent_streams
from rollout.ladder.revisions import Loosening
from rollout.reports.assurance import standings
from rollout.reports.glance import SegmentLine, readings_wanted
from rollout.reports.model import Report
from rollout.reports.outages import outages
from rollout.reports.review_queue import awaits_an_answer
from rollout.state.halts import waiting_halts
from rollout.state.state import stored_contract
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.store.database import Database
from shadow.times import format_duration

Urgent = Literal["veto", "stop", "unknown", "handed_back"]
Subject = (
    Urgent | Literal["approval", "held", "rejected", "silence", "outage", "failing", "test", "objection", "readings"]
)


class AttentionItem(NamedTuple):
    subject: Subject
    text: str
    #: The version or stage that it is about.
    about: str | None = None

    @property
    def is_urgent(self) -> bool:
        return self.subject in get_args(Urgent)


def stops(database: Database, name: str) -> list[AttentionItem]:
    """The open vetoes, and a halt or pause. Every page shows them, so this reads far less than a view does."""
    vetoes = "SELECT version, kind, task_id FROM incidents WHERE rollout = ? AND cleared_at IS NULL ORDER BY id"
    ladder = """SELECT r.id, stopped, stopped_by, stopped_because, document FROM rollouts r
                JOIN ladders l ON l.rollout = r.id JOIN revisions v ON v.rollout = r.id AND v.number = l.revision
                WHERE r.name = ?"""
    with database.read() as db:
        asked = waiting_halts(database, db, name)
        [(rollout, stopped, by, because, contract)] = db.rows(ladder, name)
        found = [
            AttentionItem("veto", f"Version {label} is halted by the veto {kind} on task {task_id}.", label)
            for label, kind, task_id in db.rows(vetoes, rollout)
        ]
    if asked:
        stopped, by, because = "halted", asked[-1].actor, asked[-1].reason
    if stopped:
        because = Redactor(stored_contract(contract).privacy).text(because or "")
        found.append(AttentionItem("stop", f"{by} has {stopped} the rollout: {because}"))
    return found


def needs(view: View, report: Report, lines: list[SegmentLine]) -> Iterator[AttentionItem]:
    """All but the `stops`."""
    state = view.state
    if back := report.grants.handed_back:
        text = f"{_some(back, 'task was', 'tasks were')} granted and not done, and no person has answered yet."
        yield AttentionItem("handed_back", text)
    overdue = "SELECT count(*) FROM grants WHERE rollout = ? AND state = 'redeemed' AND went IS NULL AND ended_at < ?"
    if unknown := view.db.value(overdue, state.id, view.now - state.contract.grant_ttl):
        yield AttentionItem(
            "unknown", f"{_some(unknown, 'grant was', 'grants were')} redeemed, and no receipt has come."
        )
    for stage in report.stages:
        if stage.wants_approval:
            yield AttentionItem(
                "approval", f"{report.version} has earned {stage.name}, which waits for approval.", stage.name
            )
        elif stage.loosens:
            yield AttentionItem("approval", Loosening(stage.name, stage.loosens).notice, stage.name)
        elif stage.wants_to_widen:
            yield AttentionItem(
                "approval", f"The contract widens {stage.name}, which waits for approval or new proof.", stage.name
            )
    if held := report.grants.held:
        yield AttentionItem("held", f"{_some(held, 'decision is', 'decisions are')} held by a guardrail.")
    # A former version that still serves is the one whose decisions reach customers.
    for label in dict.fromkeys([report.version, *(each.label for each in state.active if each.role == "former")]):
        totals = load_totals(view.db, state.id, label).values()
        if objected := sum(tasks for each in totals for facts, tasks in each.items() if awaits_an_answer(facts)):
            whose = "" if label == report.version else f" about {label}"
            yield AttentionItem(
                "objection", f"{_some(objected, 'objection waits', 'objections wait')} for an answer{whose}.", label
            )
    yield from _readings(view, report, lines)
    for test in standings(view, report.version):
        if test.required_by and test.status == "failed":
            yield AttentionItem(
                "test", f"{test.name} did not pass, and {test.required_by[0]} requires it.", report.version
            )
    for kind, (rejected, of) in mostly_rejected(view.db, state.id).items():
        yield AttentionItem("rejected", f"{rejected:,} of the last {of:,} {kind} were rejected.")
    yield from (AttentionItem("outage", text) for text in outages(view))
    for silent, at in silent_streams(view).items():
        yield AttentionItem("silence", f"No {silent} have come for {format_duration(view.now - at)}.")
    if not report.halted and (failing := [each for each in lines if each.verdict == "fail"]):
        yield AttentionItem("failing", f"A gate fails in {_named(failing)}.")


def _readings(view: View, report: Report, lines: list[SegmentLine]) -> Iterator[AttentionItem]:
    """More traffic does not end this wait."""
    if report.readings_wanted:
        proving = [each for each in lines if each.brief.more_readings]
        watched = [each for each in lines if each.brief.unread_sample]
        uses = [f"to {use} {_named(where)}" for use, where in (("prove", proving), ("keep watch on", watched)) if where]
        text = f"About {_some(report.readings_wanted, 'reading is', 'readings are')} needed, {', and '.join(uses)}."
        if any(each.is_live for each in watched):
            limit = format_duration(view.state.contract.stale_after)
            text += f" A live segment whose sample stays unread for {limit} goes back to drafts."
        yield AttentionItem("readings", text, report.version)
    # A version that still serves stays live only while its sample is read.
    for other in view.state.active:
        if other.label != report.version and (wanted := readings_wanted(view, other)):
            text = f"About {_some(wanted, 'reading is', 'readings are')} needed for {other.label}."
            yield AttentionItem("readings", text, other.label)


def _named(segments: list[SegmentLine]) -> str:
    named = [str(each.segment) for each in segments[:3]]
    return ", ".join(named) + (f" and {len(segments) - len(named):,} more" if len(segments) > len(named) else "")


def _some(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
