"""The one place that says whether more tasks would help a segment, and if so how many it takes, and how long.

No verdict and no step of the ladder rests on anything here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from comparators.statistics.sequential import log_evidence
from rollout.policy.gates import GateVerdict
from rollout.policy.grounds import Ground, Why
from rollout.policy.verdicts import Hold, Judgement
from shadow.times import DAY

#: The findings of a verdict that no number of further tasks would mend.
_BEYOND_TASKS = {
    *(Why.HALTED, Why.FALLEN, Why.MISSED, Why.OUT_OF_REACH, Why.BEGAN_WELL, Why.UNCERTIFIED, Why.UNWATCHED),
    *(Why.UNCHECKED, Why.UNCHECKED_REFERENCE, Why.REJECTED, Why.REQUIREMENT, Why.NO_SIGNAL, Why.SILENT_SIGNALS),
    *(Why.WORSE_THAN_PEOPLE, Why.BEYOND_PEOPLE, Why.UNEVEN_SIDES, Why.UNEVEN_OUTCOMES, Why.NEVER_ON_PEOPLE),
}


@dataclass(frozen=True, slots=True)
class Prospect:
    """What people are told of a segment. It never has both blockers and a forecast."""

    grounds: Sequence[Ground]
    gates: Sequence[GateVerdict] = ()
    #: What keeps it from climbing, however many more tasks come.
    blockers: Sequence[Ground] = ()
    more_tasks: int | None = None
    more_days: float | None = None


def forecast(judgement: Judgement, holds: Sequence[Hold], blockers: Sequence[Ground]) -> Prospect:
    """Add a forecast to a judgement, or else name what rules one out.

    `holds` are the judgement's own, in their order, as the latest tasks show them. `blockers` are those of no one hold.
    """
    pairs = list(zip(judgement.holds, holds, strict=True))
    gates = [next((new.gate for old, new in pairs if new.gate and old.gate is each), each) for each in judgement.gates]
    findings = [(old.grounds[0], gates[at].grounds[0]) for at, old in enumerate(judgement.gates)]
    grounds = [next((new for old, new in findings if old is each), each) for each in judgement.grounds]

    unlucky = [each.grounds[0] for each in gates if _may_be_bad_luck(each)]
    lasting = (each for each in grounds if _is_beyond_tasks(each) and each not in unlucky)
    if blockers := _each_once([*blockers, *(each for hold in holds for each in hold.blockers), *lasting]):
        return _blocked(judgement, grounds, gates, blockers)
    if unlucky:
        return Prospect(grounds, gates)
    slowest_first = sorted(holds, key=lambda hold: (hold.more_seconds or 0, hold.more_tasks or 0), reverse=True)
    if remark := next((hold.remark for hold in slowest_first if hold.remark), None):
        grounds.insert(0 if remark.code.headline else len(grounds), remark)
    more = max((hold.more_tasks for hold in holds if hold.more_tasks is not None), default=None)
    seconds = max((hold.more_seconds for hold in holds if hold.more_seconds), default=None)
    if more == 0 and judgement.readings.wanted:
        grounds.append(Why.NO_MORE_TASKS())
    elif more and judgement.seconds_per_task:
        grounds.append(Why.MORE_TRAFFIC(more=more, seconds=(to_gather := more * judgement.seconds_per_task)))
        seconds = max(seconds or 0, to_gather)
    elif more and all(each.figures.get("more") != more for each in grounds):
        grounds.append(Why.MORE_TASKS(more=more))
    return Prospect(grounds, gates, (), more, seconds and round(seconds / DAY, 2))


def needs_tasks(judgement: Judgement) -> bool:
    """Whether more tasks would help, as far as the judgement alone can tell."""
    is_short = any(hold.more_tasks or hold.live_tasks for hold in judgement.holds)
    return is_short and not any(map(_is_beyond_tasks, judgement.grounds))


def _blocked(
    judgement: Judgement, grounds: Sequence[Ground], gates: Sequence[GateVerdict], blockers: Sequence[Ground]
) -> Prospect:
    gates = [replace(each, grounds=[*map(_without_number, each.grounds)]) for each in gates]
    grounds = [*map(_without_number, grounds)]
    added = [each for each in blockers if each not in grounds]
    if judgement.verdict == "hold":
        # The first finding is the headline, and that must not be a lack of tasks.
        is_told = next((each for each in grounds if each.code.headline), None) in blockers
        leading = added or ([] if is_told else blockers[:1])
        grounds = [*leading, *(each for each in grounds if each not in leading)]
    elif judgement.verdict == "fail":
        grounds += added
    return Prospect(grounds, gates, blockers)


def _may_be_bad_luck(gate: GateVerdict) -> bool:
    """Whether an agent that errs half as often as the gate allows could have begun as badly."""
    so_far = gate.progress
    if not (so_far and so_far.settled) or gate.grounds[0].code is not Why.OUT_OF_REACH:
        return False
    evidence = log_evidence(so_far.settled - so_far.good, so_far.settled, (1 - gate.gate.bar) / 2)
    return evidence < -math.log(so_far.alpha) and Why.NEEDS_RETRY() not in gate.grounds


def _without_number(ground: Ground) -> Ground:
    return Why.UNPROVEN(ground.gate) if ground.code in (Why.TOO_FEW, Why.TOO_FEW_SIGNALS) else ground


def _is_beyond_tasks(ground: Ground) -> bool:
    return ground.code in _BEYOND_TASKS


def _each_once(grounds: Sequence[Ground]) -> list[Ground]:
    """Several needs may lose their tasks to one cause, each by its own count."""
    first: dict[tuple[Why, object], Ground] = {}
    for each in grounds:
        first.setdefault((each.code, each.text if _is_beyond_tasks(each) else each.figures.get("metric")), each)
    return list(first.values())
