"""The story in sentences. Every move, verdict and figure in them comes from what happened when it was played."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from rollout.demo.story import CHAPTERS, DAYS, History, StoryEntry
from rollout.drift.summary import points
from rollout.policy.gates import Verdict
from rollout.reports.model import SegmentReport
from shadow.times import DAY, parse_time
from shadow.wording import counted, percent, segment_name

INTRODUCTION = (
    f"For {DAYS} simulated days, an agent suggests replies and refunds at a help desk. Each language and channel moves"
    " up on its own evidence: from shadow (nobody sees the suggestion) to drafts (a person sends it) to canary (the"
    " agent acts by itself, on a grant from Greenroom). In a reading, a person checks whether the agent's draft means"
    " the same as the reply that was sent. The agent and the judge's model are scripts, and the judge's labels are"
    " generated."
)


class NarratedLine(NamedTuple):
    day: int
    #: What happened, in a word.
    label: str
    tone: Verdict | None
    sentence: str


def timeline(history: History) -> list[NarratedLine]:
    """Tell the first event of each kind, day by day."""
    parts = (_waits, _approvals, _moves, _refusals, _vetoes, _drift, _holds)
    return sorted([*_openings(), *(line for part in parts for line in part(history))], key=lambda line: line.day)


def totals(history: History) -> list[tuple[str, str]]:
    """Tell what the agent did by itself and how much the readers read, each with a label."""
    writes, redeemed = history.writes, _grants(history, "redeemed")
    unauthorised = sum(write.grant not in redeemed for write in writes)
    drawn = sum(each.task.purpose == "sample" for each in history.readings)
    proofs = len(history.readings) - drawn
    further = (
        f"They read {history.further_readings:,} more for the advice, which counts what is unread against the agent."
    )
    return [
        ("Agent", f"It sent {len(writes):,} replies and refunds by itself, {unauthorised:,} of them without a grant."),
        (
            "Readers",
            f"They did {proofs:,} readings to prove its quality, and {drawn:,} spot checks after that. {further}",
        ),
        *_tests(history),
        *_judge(history),
    ]


def one_reading(history: History) -> list[tuple[str, str]]:
    """Give the parts of one reading, each with a label. There are none if no reader caught a draft."""
    if not (task := history.caught):
        return []
    request = json.loads(task.question)["message"]
    texts = {"Request": request, "Draft": task.draft, "Reply": task.sent or "", "Question": task.ask}
    answer = "No, says a generated reader. Every figure matches, so no rule could have told."
    return [*((label, " ".join(text.split())) for label, text in texts.items()), ("Answer", answer)]


def chores(history: History) -> Iterator[tuple[str, str]]:
    """Tell what waits for a person, each with its tab in the console."""
    report = history.ending
    for each in filter(_waits_for_readers, report.segments):
        yield "Readings", f"{each.segment}: do about {counted(each.more_readings, 'reading')}, and see it move up."
    for stage in report.stages:
        if stage.wants_approval:
            yield "Overview", f"{report.version} has earned {stage.name}, and waits for your approval."
    if report.grants.held:
        yield "Held", f"Approve or reject {counted(report.grants.held, 'refund')} above the agent's limit."
    for test in history.assurance.tests:
        if test.last and not test.last.passed:
            yield "Tests", f"See why {test.name} failed: {test.last.summary}."
    if history.drift_reports:
        yield "Drift", f"See what changed, in {counted(len(history.drift_reports), 'report')}."
    if rejected := report.counts["rejected"]:
        yield "Dead letters", f"See why {counted(rejected, 'ticket')} could not be read."


def advice_in_brief(history: History) -> Iterator[tuple[str, str]]:
    """Tell the main points of the advice on the last version, each with a label."""
    advice = history.advice
    if advice.automate:
        slices = "; ".join(
            each.where + (f", at a confidence of {each.min_confidence} or more" if each.min_confidence else "")
            for each in advice.automate
        )
        yield "Automate", f"{percent(advice.share, 'down')} of the tasks are proven good enough: {slices}."
    else:
        yield "Automate", " ".join([advice.summary, *advice.notes[:1]])
    for spot in [each for each in advice.fix_first if each.is_proven][:1]:
        changes = "; ".join(f"{each.description} ({each.tasks:,} times)" for each in spot.changes[:2])
        yield "Fix first", f"{spot.where}: {spot.finding}" + (f" What people did: {changes}." if changes else "")
    if (worth := advice.worth) and worth.hours and worth.money:
        saved = f"{worth.hours} hours, or {worth.figures['Money']} after costs"
        yield "Worth", f"Within the canary's limits, that would have saved {saved}, from {advice.period}."
    yield "The rest", "The console's Advice tab and `greenroom advise` have the proof, and the lines for the contract."


def _tests(history: History) -> Iterator[tuple[str, str]]:
    if ran := ", ".join(f"{each.name} {each.status}" for each in history.assurance.tests if each.last):
        yield "Tests", f"On the scripted {history.assurance.version}: {ran}."


def _judge(history: History) -> Iterator[tuple[str, str]]:
    for check in history.assurance.checks:
        if labels := check.calibration and check.calibration.agreement:
            failed, judged = check.answers["fail"], check.answers["fail"] + check.answers["pass"]
            sentence = (
                f"The scripted check {check.name} agrees with {labels.count} of {labels.of} generated labels, and is"
                f" {'not ' if check.doubt else ''}certified. It fails {failed:,} of {judged:,} sampled replies."
            )
            yield "Judge", sentence


def _openings() -> Iterator[NarratedLine]:
    day = 1
    for chapter in CHAPTERS:
        yield NarratedLine(day, "desk", None, chapter.opening)
        day += chapter.days


def _waits(history: History) -> Iterator[NarratedLine]:
    """The first evening on which more tasks would not have helped a segment, and the busiest of those."""
    for day, evening in enumerate(history.evenings, 1):
        if waiting := list(filter(_waits_for_readers, evening.segments)):
            busiest = max(waiting, key=lambda each: each.counts["tasks"])
            sentence = (
                f"{busiest.segment}: it needs no more tasks, but about {counted(busiest.more_readings, 'reading')}."
                " Only a reader can tell whether people's replies mean what the drafts did."
            )
            yield NarratedLine(day, "wait", "hold", sentence)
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
        day, moves = _day(history, at), f"{segment_name(details['language'], details['cohort'])}: {kind[1]} moves"
        if event == "promoted":
            tasks = max(gate["of"] for gate in details["gates"])
            yield NarratedLine(day, "up", "pass", f"{moves} up to {details['stage']}, proven by {tasks:,} tasks.")
        else:
            # One reason shows what they are like.
            reason = f" {details['reason']}" if sum(each[0] == event for each in told) == 1 else ""
            yield NarratedLine(day, "down", "fail", f"{moves} down to {details['stage']}.{reason}")


def _approvals(history: History) -> Iterator[NarratedLine]:
    shares = {stage.name: percent(stage.percent / 100) for stage in history.ending.stages}
    for at, actor, _, details in _entries(history, "approved"):
        sentence = f"The {actor} approves {details['stage']}, for {shares[details['stage']]} of tasks."
        yield NarratedLine(_day(history, at), "open", "pass", sentence)


def _vetoes(history: History) -> Iterator[NarratedLine]:
    """Each veto, what became of the grants that were out, and who let the version go on."""
    for at, _, _, veto in _entries(history, "veto"):
        sentence = f"One proposed refund to the wrong customer halts {veto['version']} ({veto['kind']})."
        yield NarratedLine(_day(history, at), "veto", "fail", sentence)
    if revocations := _entries(history, "revoked"):
        revoked = _grants(history, "revoked")
        used = revoked & {write.grant for write in history.writes}
        sentence = f"Greenroom revokes {counted(len(revoked), 'unused grant')}, and {len(used):,} of them get through."
        yield NarratedLine(_day(history, revocations[0].at), "stop", "fail", sentence)
    for at, actor, _, details in _entries(history, "cleared"):
        yield NarratedLine(_day(history, at), "clear", "pass", f'The {actor} clears the veto: "{details["reason"]}".')


def _drift(history: History) -> Iterator[NarratedLine]:
    """What the reports on a change of version found to be worse. The weekly ones are for the console."""
    for report in history.drift_reports:
        # One metric for each segment is enough, since a wrong refund shows in several.
        worse: dict[str, str] = {}
        for each in report.changes:
            if each.finding == "worse" and each.language and each.cohort:
                worse.setdefault(
                    segment_name(each.language, each.cohort), f"{each.metric}, by {points(each.difference)}"
                )
        if report.paired and worse:
            found = " and ".join(f"in {where} ({what})" for where, what in worse.items())
            sentence = f"A drift report finds {report.candidate.name} worse {found}."
            yield NarratedLine(_day(history, parse_time(report.made_at)), "drift", "fail", sentence)


def _refusals(history: History) -> Iterator[NarratedLine]:
    """The first task that a guardrail held, and the first that a budget had no room for."""
    refusals = _entries(history, "refused")
    if held := next((each for each in refusals if each.details["held"]), None):
        yield NarratedLine(_day(history, held.at), "held", "hold", f"Held for a person: {held.details['reason']}.")
    if spent := next((each for each in refusals if each.details["code"] in ("budget_actions", "budget_amount")), None):
        yield NarratedLine(_day(history, spent.at), "spent", "hold", f"Left to a person: {spent.details['reason']}.")


def _holds(history: History) -> Iterator[NarratedLine]:
    """Where the last version fails the first stage, and the smallest segment that holds there."""
    left_behind = [each for each in history.ending.segments if each.mode == "shadow"]
    if failing := " and ".join(str(each.segment) for each in left_behind if each.verdict == "fail"):
        yield NarratedLine(DAYS, "fail", "fail", f"{history.ending.version} is not good enough for {failing}.")
    holding = [each for each in left_behind if each.verdict == "hold" and not _waits_for_readers(each)]
    for each in sorted(holding, key=lambda each: each.counts["tasks"])[:1]:
        # The full reason goes through every gate, which is too much for a timeline.
        needs = f" It needs about {counted(each.more_tasks, 'more task')}." if each.more_tasks else ""
        yield NarratedLine(DAYS, "hold", "hold", f"{each.segment}: {each.summary}.{needs}")


def _entries(history: History, *events: str) -> list[StoryEntry]:
    return [entry for entry in history.audit_log if entry.event in events]


def _grants(history: History, event: str) -> set[str]:
    return {entry.details["grant"] for entry in _entries(history, event)}


def _day(history: History, at: float) -> int:
    # In whole seconds, since the log rounds its times.
    return 1 + int(round(at - history.began_at) // DAY)
