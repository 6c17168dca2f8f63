"""What in a rollout needs a person, the most urgent first."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from sqlalchemy import bindparam, select

from consumers.dead_letters import mostly_rejected
from rollout.assurance.standings import standings
from rollout.calls.outages import judge_outages, outages
from rollout.grants.grants import AWAITS_RECEIPT
from rollout.ladder.notices import silent_streams
from rollout.ladder.revisions import Loosening
from rollout.policy.grounds import Why
from rollout.policy.ladder import Segment
from rollout.reports.model import Report, StageReport
from rollout.reports.overview import SegmentLine, readings_wanted
from rollout.reports.review_queue import OBJECTIONS, count_waiting
from rollout.state.halts import waiting_halts
from rollout.state.state import stored_contract
from rollout.state.tables import GRANTS, INCIDENTS, LADDERS, REVISIONS
from rollout.state.transaction import View
from shadow.redaction import Redactor
from shadow.store.database import Database
from shadow.store.sql import ROLLOUT, Prepared, rows_of
from shadow.store.tables import ROLLOUTS
from shadow.times import format_duration

Urgent = Literal["veto", "stop", "unknown", "handed_back"]
Subject = (
    Urgent
    | Literal["approval", "held", "rejected", "silence", "outage", "failing", "test", "objection", "readings"]
    | Literal["blocked", "drift", "judge_outage"]
)

#: The blockers that no other item tells of, and that a person can end.
_UNTOLD = {
    *(Why.AGENT_FAILS, Why.NO_DECISIONS, Why.UNKNOWN_DECISIONS, Why.OUTCOMES_MISSING, Why.UNSEEN, Why.LEFT_OUT),
    *(Why.NO_RESULTS, Why.NONE_COUNTS, Why.NO_REVIEWS, Why.SAME_SUBJECT, Why.UNCERTIFIED, Why.UNCHECKED, Why.UNLINKED),
    *(Why.NONE_LIVE, Why.NONE_PICKED, Why.REFUSED, Why.NOT_REDEEMED, Why.NOT_DONE, Why.NOT_LIVE, Why.HANDS_OFF),
    *(
        Why.UNCHECKED_REFERENCE,
        Why.NOT_FILLED,
        Why.NO_SIGNAL,
        Why.UNEVEN_SIDES,
        Why.UNEVEN_OUTCOMES,
        Why.NEVER_ON_PEOPLE,
    ),
}

_LADDER = Prepared(
    select(*LADDERS.c["rollout", "stopped", "stopped_by", "stopped_because"], REVISIONS.c.document).where(
        ROLLOUTS.c.name == bindparam("name"),
        LADDERS.c.rollout == ROLLOUTS.c.id,
        REVISIONS.c.rollout == ROLLOUTS.c.id,
        REVISIONS.c.number == LADDERS.c.revision,
    )
)
_OPEN_INCIDENTS = Prepared(
    select(*INCIDENTS.c["version", "kind", "task_id"])
    .where(rows_of(INCIDENTS, ROLLOUT, cleared_at=None))
    .order_by(INCIDENTS.c.id)
)


class AttentionItem(NamedTuple):
    subject: Subject
    text: str
    #: The version, stage or drift report that it is about.
    about: str | None = None
    segments: Sequence[Segment] = ()
    #: A second line, for someone who wants to know more before they open it.
    detail: str = ""

    @property
    def is_urgent(self) -> bool:
        return self.subject in get_args(Urgent)


def stops(database: Database, name: str) -> list[AttentionItem]:
    """List the open vetoes, and a halt or pause. Every page shows them, so this reads far less than a view does."""
    with database.read() as db:
        asked = waiting_halts(database, db, name)
        [(rollout, stopped, by, because, contract)] = db.rows(_LADDER, name=name)
        found = [
            AttentionItem("veto", f"Version {label} is halted by the veto {kind} on task {task_id}.", label)
            for label, kind, task_id in db.rows(_OPEN_INCIDENTS, rollout=rollout)
        ]
    if asked:
        stopped, by, because = "halted", asked[-1].actor, asked[-1].reason
    if stopped:
        because = Redactor(stored_contract(contract).privacy).text(because or "")
        found.append(AttentionItem("stop", f"{by} has {stopped} the rollout: {because}"))
    return found


def needs(view: View, report: Report, lines: list[SegmentLine]) -> Iterator[AttentionItem]:
    """List all that needs a person, but for the `stops` and for drift, whose reports are a layer above."""
    state, version = view.state, report.version
    if back := report.grants.handed_back:
        text = f"{_some(back, 'task was', 'tasks were')} granted and not done, and no person has answered yet."
        yield AttentionItem("handed_back", text)
    is_overdue = AWAITS_RECEIPT & (GRANTS.c.ended_at < view.now - state.contract.grant_ttl)
    if unknown := view.db.count(GRANTS, rows_of(GRANTS, state.id) & is_overdue):
        text = f"{_some(unknown, 'task has', 'tasks have')} no receipt, so it is not known what was carried out."
        yield AttentionItem("unknown", text)
    for stage in report.stages:
        if approval := _approval_wanted(version, stage):
            yield AttentionItem("approval", approval, stage.name)
    if held := report.grants.held:
        yield AttentionItem("held", f"{_some(held, 'decision is', 'decisions are')} held by a guardrail.")
    # A former version that still serves is the one whose decisions reach customers.
    for label in dict.fromkeys([version, *(each.label for each in state.active if each.role == "former")]):
        if objected := count_waiting(view, label, [OBJECTIONS])[OBJECTIONS]:
            whose = "" if label == version else f" about {label}"
            text = f"{_some(objected, 'objection waits', 'objections wait')} for an answer{whose}."
            yield AttentionItem("objection", text, label)
    yield from _readings(view, report, lines)
    failed = [each for each in standings(view, version) if each.required_by and each.status == "failed"]
    for test in failed:
        yield AttentionItem("test", f"{test.name} did not pass, and {test.required_by[0]} requires it.", version)
    untested = [line for line in lines if any(each.code is Why.REQUIREMENT for each in line.blockers)]
    if untested and not failed:
        yield AttentionItem("test", f"A required test has to be run before {_named(untested)} can go on.", version)
    yield from _dead_letters(view, report.counts["rejected"])
    if put_off := outages(view):
        of_judges = judge_outages(view)
        yield from (AttentionItem("judge_outage" if text in of_judges else "outage", text) for text in put_off)
    for silent, at in silent_streams(view).items():
        yield AttentionItem("silence", f"No {silent} have come for {format_duration(view.now - at)}.")
    if not report.halted and (failing := [each for each in lines if each.verdict == "fail"]):
        yield AttentionItem(
            "failing", f"A gate fails in {_named(failing)}.", segments=[each.segment for each in failing]
        )
    for finding in dict.fromkeys(each.code for line in lines for each in line.blockers if each.code in _UNTOLD):
        blocked = [line for line in lines if any(each.code is finding for each in line.blockers)]
        text = f"More tasks will not help {_named(blocked)}: {finding.headline}."
        yield AttentionItem("blocked", text, segments=[each.segment for each in blocked])


def _dead_letters(view: View, waiting: int) -> Iterator[AttentionItem]:
    """Even one may be an outcome that would have raised a veto."""
    if waiting:
        text = f"{_some(waiting, 'record was', 'records were')} rejected, and can be tried again or dismissed."
        mostly = mostly_rejected(view.db, view.state.id).items()
        shares = (f"{rejected:,} of the last {of:,} {kind} were rejected." for kind, (rejected, of) in mostly)
        yield AttentionItem("rejected", text, detail=" ".join(shares))


def _approval_wanted(version: str, stage: StageReport) -> str | None:
    if stage.wants_approval:
        return f"{version} has earned {stage.name}, which waits for approval."
    if stage.loosens:
        return Loosening(stage.name, stage.loosens).notice
    return f"The contract widens {stage.name}, which waits for approval or new proof." if stage.wants_to_widen else None


def _readings(view: View, report: Report, lines: list[SegmentLine]) -> Iterator[AttentionItem]:
    """More traffic does not end this wait."""
    if report.readings_wanted:
        proving = [each for each in lines if each.brief.more_readings]
        watched = [each for each in lines if each.brief.unread_sample]
        uses = [f"to {use} {_named(where)}" for use, where in (("prove", proving), ("keep watch on", watched)) if where]
        text = f"About {_some(report.readings_wanted, 'reading is', 'readings are')} needed {' and '.join(uses)}."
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
    names = [f"“{each.segment}”" for each in segments[:3]]
    if len(segments) > 3:
        names.append(f"{len(segments) - 3:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _some(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
