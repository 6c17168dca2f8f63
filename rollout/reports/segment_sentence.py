"""One sentence on a segment: why it stands where it does, and what will end that.

A verdict can rest on many grounds. This picks the one that a person should deal with first, and leaves out the bounds.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from rollout.policy.forecasts import Prospect
from rollout.policy.grounds import GateCounts, Ground, Why
from rollout.policy.verdicts import grounds_of
from rollout.reports.model import SegmentReport
from shadow.times import DAY, format_duration
from shadow.wording import counted

_A_BETTER_AGENT = "it takes a better version of the agent"
#: What ends each finding whose own text does not say so.
_ENDS = {
    Why.BEGAN_WELL: _A_BETTER_AGENT,
    Why.OUT_OF_REACH: _A_BETTER_AGENT,
    Why.MISSED: f"{_A_BETTER_AGENT}, or a retry once the cause is mended",
    Why.WORSE_THAN_PEOPLE: "find out from those tasks what went wrong, and mend it",
    Why.BEYOND_PEOPLE: "it takes a higher multiple in the contract, or an agent that is better than people",
    Why.FALLEN: "find what changed, and mend it",
    Why.UNCERTIFIED: "calibrate the judge on people's labels",
    Why.UNPROVEN: "it needs more tasks, and an end to the halt",
    Why.TOO_SOON: "it cannot climb before then",
    Why.NO_TASKS: "the first tasks will show how many it needs",
    Why.NO_OUTCOMES: "the count begins when people's replies arrive",
    Why.STALE: "it needs new outcomes",
    Why.OLD_NEWS: "it needs the outcomes of new tasks",
    Why.UNWATCHED: "reading it ends that",
    Why.REQUIREMENT: "a run of that test which passes ends that",
    Why.SILENT_SIGNALS: "the next signal ends that",
    Why.NOT_SELECTED: "only a change of the contract ends that",
    Why.DEAD_END: "only a change of the contract ends that",
}
#: In place of a text that is for the terminal, or takes two sentences for its finding.
_PLAINER = {
    Why.OUT_OF_REACH: "{gate.found}, and at this rate more tasks will not prove {gate.demand}",
    Why.BEGAN_WELL: "{gate.found}, which began well but is no longer {gate.demand}",
    Why.MISSED: "{gate.found}, which rules out {gate.demand}",
    Why.FALLEN: "{gate.found}, and of late it has done worse than chance explains",
    Why.WORSE_THAN_PEOPLE: "{gate.found}, which is over {times:g} times people's rate for longer than chance explains",
    Why.BEYOND_PEOPLE: "{gate.found}, and an agent as good as people will not prove {gate.demand}",
    Why.UNEVEN_SIDES: (
        "Of {of:,} tasks, {picked:,} were picked for the agent where about {expected:,} should have been, so some do"
        " not reach Greenroom; send every task, whoever does it, and then retry"
    ),
    Why.UNEVEN_OUTCOMES: (
        "Of {of:,} tasks that were done, {picked:,} were picked for the agent where about {expected:,} should have"
        " been, so records are missing; send the outcomes and signals of people's tasks too, and then retry"
    ),
    Why.NEVER_ON_PEOPLE: (
        "A signal follows the agent's tasks and never people's, so the two cannot be compared; send it for people's"
        " tasks too, and then retry"
    ),
    Why.NO_FRESH_TASKS: "Its earlier tasks are too old to count, so it needs new ones",
    Why.PAUSED: "{by} has paused the rollout, and nothing climbs until a person resumes it",
    Why.EARLIER_VETO: "It cannot go live until a person clears the veto on {version}",
    Why.UNAPPROVED: "The stage {stage} opens only when a person approves it",
}
#: The findings that enough tasks end, each with what the tasks will do.
_ENDED_BY_TASKS = {
    Why.TOO_FEW_LIVE: "should bring the rest",
    Why.ONE_SUBJECT: "from other customers will end that",
    Why.TOO_FEW_SIGNALS: "will show whether that is {gate.demand}",
    Why.TOO_FEW: "will show whether that is {gate.demand}",
}
#: What may be true of a segment that nothing holds, and is better known before it climbs.
_AHEAD = (Why.NONE_LIVE_AHEAD, Why.REFUSED_AHEAD)
_BETWEEN_SENTENCES = re.compile(r"\. (?=[A-Z`])")


class SegmentSentence(NamedTuple):
    #: The finding in a few words, such as `too few tasks`.
    headline: str
    text: str
    #: The ground that it tells of.
    code: Why
    #: The headlines of whatever else holds it.
    others: Sequence[str] = ()
    warnings: Sequence[str] = ()


def segment_sentence(segment: SegmentReport, prospect: Prospect) -> SegmentSentence:
    """A halt is left out, since every page begins with it. The sentence is then that of the segment's own gates."""
    grounds = prospect.grounds
    if is_halted := grounds[0].code is Why.HALTED:
        failed = grounds_of(prospect.gates, "fail")
        grounds = failed or grounds_of(prospect.gates, "hold") or grounds_of(prospect.gates, "pass") or grounds
    warnings = [each.text for each in grounds if each.code in _AHEAD]
    findings = [each for each in grounds if each.code.headline and each.code is not Why.PROVEN]
    if not findings and any(each.code is Why.PROVEN for each in grounds):
        stays = next((each.figures for each in grounds if each.code is Why.STAYS), None)
        ending = ", and it stays at {stage}: {cause}".format_map(stays) if stays else ""
        ending = ", but nothing goes live while it is halted" if is_halted else ending
        return SegmentSentence("good enough", f"Every gate is proven{ending}.", Why.PROVEN, (), warnings)
    first = _first_to_tell(findings, segment) if findings and not prospect.blockers else (findings or grounds)[0]
    # Beside a blocker, a gate that is not proven is only its consequence.
    causes = [each for each in findings if not prospect.blockers or (each in prospect.blockers and not each.gate)]
    others = dict.fromkeys(each.code.headline for each in causes if each.code.headline != first.code.headline)
    text = _said(first, grounds, segment)
    return SegmentSentence(first.code.headline or "not proven so far", f"{text}.", first.code, [*others], warnings)


def _first_to_tell(findings: Sequence[Ground], segment: SegmentReport) -> Ground:
    """What waiting will not end comes first, then what a person can do today, and then the longest wait."""

    def urgency(ground: Ground) -> tuple[int, float]:
        if ground.code in (Why.UNREAD, Why.TRIAL_SAMPLE):
            return 1, 0
        if ground.code is Why.TOO_SOON:
            is_longest = segment.more_days and float(str(ground.figures["left"])) / DAY >= segment.more_days - 0.01
            return (2 if is_longest and _has_pace(segment) else 4), 0
        if ground.code in _ENDED_BY_TASKS:
            # A gate that few tasks count for takes longer to get as many.
            more = float(str(ground.figures.get("more", math.inf)))
            return 3, -more / max(ground.gate.of if isinstance(ground.gate, GateCounts) else 1, 1)
        return (5 if ground.code is Why.PENDING else 0), 0

    return min(findings, key=urgency)


def _has_pace(segment: SegmentReport) -> bool:
    return any(each["code"] == Why.MORE_TRAFFIC.name.lower() for each in segment.causes)


def _said(ground: Ground, grounds: Sequence[Ground], segment: SegmentReport) -> str:
    code, gate = ground.code, ground.gate
    if code is Why.UNREAD and isinstance(gate, GateCounts) and segment.more_readings:
        # Before the first answer, the count takes every unread reply to mean the same.
        is_a_start = any(each.code is Why.FIRST_READINGS for each in grounds)
        tasks = f" and {counted(segment.more_tasks, 'more task')}" if segment.more_tasks else ""
        ending = f"about {counted(segment.more_readings, 'reading')}{tasks} will {'begin to ' * is_a_start}show whether"
        if not gate.is_known and (unread := gate.doubts.get("unread")):
            found = f"Only a reader can tell if the agent meant what people sent on {counted(unread, 'task')}"
            return f"{found}; {ending} {gate.metric} is {gate.demand}"
        return f"{gate.found}; {ending} that is {gate.demand}"
    if code in _ENDED_BY_TASKS and segment.more_tasks:
        found = gate.found if gate else ground.text.removesuffix(".")
        return f"{found}; {_more_tasks(segment.more_tasks, grounds)} {_ENDED_BY_TASKS[code].format(gate=gate)}"
    found = _PLAINER[code].format(gate=gate, **ground.figures) if code in _PLAINER else _in_one_sentence(ground)
    following = grounds[grounds.index(ground) + 1 :][:1]
    if gate and following and following[0].code is Why.REMEDY:
        return f"{found}; to settle the unknown tasks, {str(following[0].figures['remedy']).partition('. ')[0]}"
    if code is Why.OUT_OF_REACH and not segment.blockers:
        # No blocker means that a good agent could have begun as badly.
        return f"{found}; that may be bad luck, which more tasks will show"
    names_a_command = "`greenroom " in found
    return f"{found}; {_ENDS[code]}" if code in _ENDS and not names_a_command else found


def _more_tasks(more: int, grounds: Sequence[Ground]) -> str:
    seconds = next((each.figures["seconds"] for each in grounds if each.code is Why.MORE_TRAFFIC), None)
    time = f" ({format_duration(seconds)} at the present traffic)" if isinstance(seconds, float) else ""
    return f"about {counted(more, 'more task')}{time}"


def _in_one_sentence(ground: Ground) -> str:
    """Most grounds have a finding and then a remedy. A figure may be a person's own words, and those stay whole."""
    if not _BETWEEN_SENTENCES.search(ground.code.template.replace("{remedy}", "Remedy")):
        return ground.text.removesuffix(".")
    finding, *remedies = _BETWEEN_SENTENCES.split(ground.text.removesuffix("."))
    return "; ".join([finding, *(each[:1].lower() + each[1:] for each in remedies[:1])])
