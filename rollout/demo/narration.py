"""The story in sentences. Every move, verdict and figure in them comes from what happened when it was played."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from rollout.demo.phrases import LANGUAGES
from rollout.demo.simulation import StoryEntry
from rollout.demo.story import CHAPTERS, DAYS, History
from rollout.drift.summary import points
from rollout.policy.gates import Verdict, percent
from rollout.reports.model import SegmentReport
from shadow.times import DAY, format_duration, parse_time

INTRODUCTION = (
    f"For {DAYS} simulated days, an agent suggests replies and refunds at a help desk. Each language climbs on its"
    " own evidence: shadow (nobody sees the suggestion), drafts (a person sends it), canary (the agent acts)."
)
GLOSSARY = "agreed: the same refunds, and the same words or words that a reader found to mean the same."


class NarratedLine(NamedTuple):
    day: int
    #: What happened, in a word.
    label: str
    tone: Verdict | None
    sentence: str


def timeline(history: History) -> list[NarratedLine]:
    parts = (_waits, _approvals, _moves, _refusals, _vetoes, _drift, _holds)
    return sorted([*_openings(), *(line for part in parts for line in part(history))], key=lambda line: line.day)


def moral(history: History) -> str:
    redeemed = _grants(history, "redeemed")
    unauthorised = sum(write.grant not in redeemed for write in history.writes)
    return f"The desk got {len(history.writes):,} live writes, {unauthorised:,} of them without a grant."


def effort(history: History) -> str:
    drawn = sum(each.task.purpose == "sample" for each in history.readings)
    return (
        f"Generated readers read {len(history.readings) - drawn:,} drafts to settle gates,"
        f" and a sample of {drawn:,} to keep watch on drafts and canary."
    )


def one_reading(history: History) -> list[tuple[str, str]]:
    """Its parts, each with a label. There are none if no reader caught a draft."""
    if not (task := history.caught):
        return []
    request = json.loads(task.question)["message"]
    texts = {"Request": request, "Draft": task.draft, "Reply": task.sent or "", "Question": task.ask}
    answer = "No, says a generated reader. Every figure matches, so no rule could have told."
    return [*((label, " ".join(text.split())) for label, text in texts.items()), ("Answer", answer)]


def chores(history: History) -> Iterator[tuple[str, str]]:
    """What waits for a person, each with its tab in the console."""
    report = history.ending
    for segment in filter(_waits_for_readers, report.segments):
        where = _name(segment.language, segment.cohort)
        yield "Readings", f"{where} needs about {segment.more_readings:,} readings. Answer them, and see it climb."
    for stage in report.stages:
        if stage.wants_approval:
            yield "Overview", f"{report.version} has earned {stage.name}, and waits for your approval."
    if report.grants.held:
        yield "Held", f"Refunds that wait for a person: {report.grants.held:,}."
    if history.drift_reports:
        yield "Drift", f"Reports to read: {len(history.drift_reports):,}."
    if rejected := report.counts["rejected"]:
        yield "Dead letters", f"Tickets that could not be read: {rejected:,}."


def _openings() -> Iterator[NarratedLine]:
    day = 1
    for chapter in CHAPTERS:
        yield NarratedLine(day, "desk", None, chapter.opening)
        day += chapter.days


def _waits(history: History) -> Iterator[NarratedLine]:
    """The first evening on which more tasks would not have helped a segment, and the busiest of those."""
    for day, evening in enumerate(history.evenings, 1):
        if waiting := list(filter(_waits_for_readers, evening.segments)):
            segment = max(waiting, key=lambda each: each.counts["tasks"])
            where, wanted = _name(segment.language, segment.cohort), segment.more_readings
            why = (
                f"only a reader can tell whether {segment.metrics['agreed'].unread:,} replies mean what the drafts did"
            )
            yield NarratedLine(
                day, "wait", "hold", f"{where} needs no more tasks, but about {wanted:,} readings: {why}."
            )
            return


def _waits_for_readers(segment: SegmentReport) -> bool:
    return segment.more_readings > 0 and segment.more_tasks == 0 and not segment.more_days


def _moves(history: History) -> Iterator[NarratedLine]:
    """The first segment of each version to reach a stage, and the first to fall to one."""
    told: set[tuple[str, str, str]] = set()
    for at, _, event, details in _entries(history, "promoted", "demoted"):
        if (kind := (event, details["version"], details["stage"])) in told:
            continue
        told.add(kind)
        if event == "promoted":
            proof = f"{max(gate['of'] for gate in details['gates']):,} tasks prove its gates"
            yield NarratedLine(_day(history, at), "up", "pass", f"{_move(details, 'climbs')}: {proof}.")
        else:
            yield NarratedLine(
                _day(history, at), "down", "fail", f"{_move(details, 'is moved down')}: {details['reason']}"
            )


def _move(details: dict[str, Any], verb: str) -> str:
    return f"{_name(details['language'], details['cohort'])} {verb} to {details['stage']}"


def _approvals(history: History) -> Iterator[NarratedLine]:
    shares = {stage.name: percent(stage.percent / 100) for stage in history.ending.stages}
    for at, actor, _, details in _entries(history, "approved"):
        sentence = f"The {actor} approves {details['stage']}, for {shares[details['stage']]} of tasks."
        yield NarratedLine(_day(history, at), "open", "pass", sentence)


def _vetoes(history: History) -> Iterator[NarratedLine]:
    """Each veto, what became of the grants that were out, and who let the version go on."""
    for at, _, _, veto in _entries(history, "veto"):
        sentence = f"One refund to the wrong customer halts {veto['version']} ({veto['kind']})."
        yield NarratedLine(_day(history, at), "veto", "fail", sentence)
    if revocations := _entries(history, "revoked"):
        revoked = _grants(history, "revoked")
        arrived = revoked & {write.grant for write in history.writes}
        sentence = f"Unused grants revoked: {len(revoked):,}. Seen by the desk: {len(arrived):,}."
        yield NarratedLine(_day(history, revocations[0].at), "stop", "fail", sentence)
    for at, actor, _, details in _entries(history, "cleared"):
        yield NarratedLine(_day(history, at), "clear", "pass", f'The {actor} clears it: "{details["reason"]}".')


def _drift(history: History) -> Iterator[NarratedLine]:
    """What the reports on a change of version found to be worse. The weekly ones are for the console."""
    for report in history.drift_reports:
        # One metric for each segment is enough, since a wrong refund shows in several.
        worse: dict[str, str] = {}
        for each in report.changes:
            if each.finding == "worse" and each.language and each.cohort:
                worse.setdefault(_name(each.language, each.cohort), f"{each.metric} is {points(each.difference)} worse")
        if report.paired and worse:
            found = "; ".join(f"{what} in {where}" for where, what in worse.items())
            sentence = f"The drift report on {report.candidate.name}: {found}."
            yield NarratedLine(_day(history, parse_time(report.made_at)), "drift", "fail", sentence)


def _refusals(history: History) -> Iterator[NarratedLine]:
    """The first that a guardrail held, and the first that a budget had no room for."""
    for is_held in (True, False):
        refusals = [each for each in _entries(history, "refused") if each.details["held"] == is_held]
        if not is_held:
            refusals = [each for each in refusals if each.details["reason"].startswith("the budget")]
        if refusals:
            day, reason = _day(history, refusals[0].at), refusals[0].details["reason"]
            what = "Held for a person" if is_held else "Left to a person"
            yield NarratedLine(day, "held" if is_held else "spent", "hold", f"{what}: {reason}.")


def _holds(history: History) -> Iterator[NarratedLine]:
    """Where the last version has not left the first rung."""
    left_behind = [each for each in history.ending.segments if each.mode == "shadow"]
    if failing := [_name(each.language, each.cohort) for each in left_behind if each.verdict == "fail"]:
        yield NarratedLine(
            DAYS, "fail", "fail", f"{history.ending.version} fails in shadow for {' and '.join(failing)}."
        )
    for segment in left_behind:
        if segment.verdict == "hold" and not _waits_for_readers(segment):
            where = _name(segment.language, segment.cohort)
            yield NarratedLine(DAYS, "hold", "hold", f"{where} holds at {segment.stage}: {_what_is_missing(segment)}")


def _what_is_missing(segment: SegmentReport) -> str:
    if not (segment.more_tasks and segment.more_days):
        return segment.reason.partition(": ")[2]
    wait = format_duration(segment.more_days * DAY)
    return f"{segment.counts['tasks']:,} tasks prove too little. It needs about {segment.more_tasks:,} more, or {wait}."


def _entries(history: History, *events: str) -> list[StoryEntry]:
    return [entry for entry in history.audit_log if entry.event in events]


def _grants(history: History, event: str) -> set[str]:
    return {entry.details["grant"] for entry in _entries(history, event)}


def _name(language: str, cohort: str) -> str:
    return f"{LANGUAGES[language].name} ({cohort})"


def _day(history: History, at: float) -> int:
    # In whole seconds, since the log rounds its times.
    return 1 + int(round(at - history.began_at) // DAY)
