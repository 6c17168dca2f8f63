"""A gate on a signal, against the tasks that chance kept with people: the alarm, the proof, and their checks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from comparators.evidence.evidence import Evidence
from comparators.evidence.sides import Sides, SidesWatch, any_time, closed, heard, still_open
from comparators.statistics.ratios import (
    Split,
    estimate_times,
    evidence_of_less,
    evidence_of_more,
    signals_needed,
)
from comparators.statistics.sequential import alarm_threshold
from rollout.contract.model import TWICE, Gate
from rollout.policy.gates import GateVerdict, Standard, judge_gate
from rollout.policy.grounds import Ground, Why
from rollout.policy.versus import Versus

#: The share of tasks that a signal is taken to follow, until some show it.
USUAL_RATE = 0.05
_USUAL_WEIGHT = 10
#: It is fixed, so that a later attempt, which needs more proof to climb, needs no more to fall.
_HARM_ALPHA = 0.05
_MISMATCH_ALPHA = 1e-4
_NEARLY_ALL = 0.9
#: Some tasks never get an answer. One side may lack a fifth more of its outcomes than the other.
_OUTCOMES_MAY_DIFFER = 1.25


def sides_watch(gate: Gate) -> SidesWatch:
    return SidesWatch.of(gate.measure, gate.alarm_times)


def diluted(times: float, live_share: float) -> float:
    """How bad the picked side is, if the agent is so many times as bad and people do the rest of it."""
    return 1 + (times - 1) * live_share


def allowed_times(stated: float, live_share: float) -> float:
    """A stage that lets few picked tasks through must not pass on people's work."""
    return min(stated, diluted(stated, live_share))


def judge_signal_gate(gate: Gate, evidence: Evidence, standard: Standard, follows_people: bool = False) -> GateVerdict:
    """Judge a gate on a signal, whether its bar is a share or a multiple of people's rate.

    `follows_people` says that the signal has come for a person's task somewhere else.
    """
    sides, stated = Sides(gate.measure, evidence.facts), gate.at_most_times_people
    versus = Versus(
        gate.metric,
        gate.measure.signal,
        sides.share(picked=True),
        sides.share(picked=False),
        sides.times(),
        sides.for_agent(),
        sides.against_agent(closed),
        gate.alarm_times,
        stated,
        stated and allowed_times(stated, sides.live_share(heard)),
    )
    if stated:
        verdict = _proof(gate, versus, sides, standard.alpha)
    else:
        verdict = replace(judge_gate(gate, evidence, standard), people=versus)
        if versus.kept.of > versus.kept.unknown:
            verdict = verdict.adding(Why.BESIDE_PEOPLE(versus))
    if verdict.verdict == "fail":
        return verdict
    mismatch = _mismatch(versus, sides)
    # The detector goes by the hashes' chances, which missing records belie.
    has_fallen = not mismatch and standard.is_alarmed(evidence, sides_watch(gate))
    if has_fallen or any(_proofs_of_harm(sides, versus, standard)):
        if not (stated or follows_people or versus.kept.yes):
            # It may be sent for the agent's tasks alone, and then people only seem flawless.
            return GateVerdict(gate, "hold", [Why.NEVER_ON_PEOPLE(versus)], verdict.share, people=versus)
        grounds = [Why.WORSE_THAN_PEOPLE(versus, times=gate.alarm_times)]
        if 0 < (live_share := sides.live_share(any_time)) < _NEARLY_ALL:
            grounds.append(Why.PARTLY_LIVE(share=live_share))
        return GateVerdict(gate, "fail", grounds, verdict.share, is_alarmed=True, people=versus)
    return GateVerdict(gate, "hold", [mismatch], verdict.share, people=versus) if mismatch else verdict


def _proofs_of_harm(sides: Sides, versus: Versus, standard: Standard) -> Iterator[bool]:
    """Only the first rests on nothing but the hashes. The others take a second test, or the detector's evidence."""
    times, strict = max(versus.alarm_times, TWICE), alarm_threshold(standard.false_alarm_every)
    proven = -math.log(_HARM_ALPHA)
    yield evidence_of_more(versus.against_agent, times) >= proven
    if sides.count(lambda facts, _: not facts.chance):
        # Among regular customers the other tests see few of the tasks. Here all tasks show how great the harm is, and
        # those few need only show that it is not the doing of a handful of customers.
        by_subject = evidence_of_more(sides.against_agent(closed, roughly=True), math.sqrt(times))
        yield min(by_subject, evidence_of_more(sides.with_regulars(), times)) >= proven
    if live_share := sides.live_share(closed):
        yield evidence_of_more(versus.against_agent, diluted(versus.alarm_times, live_share)) >= strict
    for period in (any_time, still_open):
        yield evidence_of_more(sides.against_agent(period, roughly=True), times) >= strict


def _mismatch(versus: Versus, sides: Sides) -> Ground | None:
    for why, splits, leeway in (
        (Why.UNEVEN_SIDES, sides.tasks(), 1.0),
        (Why.UNEVEN_OUTCOMES, sides.recorded(), _OUTCOMES_MAY_DIFFER),
    ):
        if max(evidence_of_more(splits, leeway), evidence_of_less(splits, 1 / leeway)) >= -math.log(_MISMATCH_ALPHA):
            picked, of = sum(each.picked for each in splits), sum(each.picked + each.kept for each in splits)
            expected = round(sum(each.chance * (each.picked + each.kept) for each in splits))
            return why(versus, picked=picked, of=of, expected=expected)
    return None


def _proof(gate: Gate, versus: Versus, sides: Sides, alpha: float) -> GateVerdict:
    assert versus.stated and versus.allowed
    has_gone_live = sides.live_share(heard) > 0
    if has_gone_live and evidence_of_less(versus.for_agent, versus.allowed) >= -math.log(alpha):
        verdict = GateVerdict(gate, "pass", [Why.PROVEN(versus)], versus.picked, people=versus)
        live_share = sides.live_share(heard)
    else:
        # The first few picked tasks may all go to people by chance, and the newest have no decision yet.
        decided = sides.count(lambda facts, window: bool(facts.picked and (facts.did or closed(window))))
        live_share = (sides.count(lambda facts, _: facts.kind == "live") + 1) / (decided + 1)
        verdict = _forecast(gate, versus, sides, alpha, min(live_share, 1))
    if (allowed := round(allowed_times(versus.stated, live_share), 2)) < round(versus.stated, 2):
        verdict = verdict.adding(Why.DILUTED(share=live_share, stated=versus.stated, allowed=allowed))
    if unvalued := sides.count(lambda facts, window: bool(facts.picked) and window.came == "unvalued"):
        verdict = verdict.adding(Why.UNVALUED(tasks=unvalued))
    return verdict


def _forecast(gate: Gate, versus: Versus, sides: Sides, alpha: float, live_share: float) -> GateVerdict:
    """What it takes, in signals and picked tasks. The agent is taken to be like people until proven otherwise."""
    assert versus.stated
    splits, tasks, allowed = versus.for_agent, sides.tasks(), allowed_times(versus.stated, live_share)
    held = GateVerdict(gate, "hold", [Why.NO_SIDES(versus)], versus.picked, more_tasks=0, people=versus)
    if not (usable := _size(tasks)):
        return held
    differs = max(evidence_of_more(splits, 1), evidence_of_less(splits, 1)) >= -math.log(alpha)
    # As the proof counts them, so that signals without a value weigh here too.
    shown = estimate_times(splits)
    true_times = (math.inf if shown is None else shown) if differs else 1
    shares = {each.chance: _size([each]) / usable for each in tasks}
    if (signals := signals_needed(splits, shares, allowed, alpha, true_times)) is None:
        why = Why.OUT_OF_REACH if differs else Why.BEYOND_PEOPLE
        return replace(held, grounds=[why(versus)], more_tasks=None)

    known = _size(sides.tasks(heard))
    rate = (_size(splits) + USUAL_RATE * _USUAL_WEIGHT) / (known + _USUAL_WEIGHT)
    pending = usable - _size(sides.tasks(lambda window: window.state in ("heard", "lost")))
    on_picked = max(versus.picked.of, 1)
    more = max(0, math.ceil((max(signals, 1) / rate - pending) / usable * on_picked))
    grounds = [Why.TOO_FEW_SIGNALS(versus, signals=max(signals, 1)) if more else Why.PENDING(versus)]
    if more and usable < (versus.picked.of + versus.kept.of) / 2:
        grounds.append(Why.RETURNING_SUBJECTS())
    return replace(held, grounds=grounds, more_tasks=more, live_tasks=math.ceil(more * live_share))


def _size(splits: Sequence[Split]) -> float:
    return sum(each.picked + each.kept for each in splits)
