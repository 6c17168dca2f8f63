"""A segment's verdict on its rung: its gates, and everything else that can hold it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise

from comparators.comparison import NO_VETO
from comparators.evidence.counters import LATEST_NEWS, is_judged
from comparators.evidence.evidence import READINGS, Evidence, Watch
from comparators.evidence.tapes import Day
from comparators.facts import Facts
from comparators.metrics.catalogue import share
from comparators.statistics.sequential import log_evidence
from rollout.contract.model import Contract, Gate, ImpliedGate, Stage
from rollout.policy.gates import (
    Certificate,
    GateVerdict,
    Standard,
    Trust,
    Verdict,
    as_a_model_reads,
    judge_with_reader,
    judge_with_trust,
)
from rollout.policy.grounds import Ground, Why, explain
from rollout.policy.people import judge_signal_gate, sides_watch
from rollout.policy.readings import NO_READINGS, Readings
from rollout.policy.referenced import ON_A_REFERENCE
from shadow.times import DAY, MINUTE

#: A silence is part of a segment's pace if the time since it began has this share of the tasks that an even pace
#: would give it, or falls short by no more than so many standard deviations.
_SHARE_OF_PACE, _DEVIATIONS = 0.75, 3
#: Traffic seen for less than this says nothing about its daily volume.
_SHORTEST_SAMPLE = 10 * MINUTE


@dataclass(frozen=True)
class Attempt:
    """One version and segment on one rung."""

    contract: Contract
    stage: Stage
    #: 1 for the version's first attempt at this rung.
    number: int
    began_at: float
    trust: Trust = field(default_factory=dict)
    #: That of the model that reads, in this language or pool, or why it has none.
    reader: Certificate | str = "no person has checked it"
    #: The version has made a wrong write in this segment, so it has to prove its writes even if none comes now.
    has_written_wrongly: bool = False
    #: The keys of the gated signals that have followed a person's task, in any segment and on any stage.
    signals_on_people: Collection[str] = ()

    @cached_property
    def standard(self) -> Standard:
        # Halving keeps the chance of a false promotion, over all attempts together, below twice the first's.
        alpha = max(math.ldexp(1 - self.contract.confidence, 1 - self.number), 1e-300)
        first_rung = self.stage.name == self.contract.stages[0].name
        return Standard(alpha, self.contract.false_alarm_every, first_rung, self.stage.mode)

    @cached_property
    def gates(self) -> list[Gate]:
        return self.contract.gates_of(self.stage)

    @cached_property
    def sample_watches(self) -> list[Watch]:
        """The ways in which the sample that people read is looked at, if the stage draws one."""
        read = [gate for gate in self.gates if gate.measure.is_read]
        return list(map(self.standard.sample, read)) if self.contract.draws_a_sample(self.stage) else []

    @cached_property
    def watches(self) -> list[Watch]:
        """Every way in which a look may read the tape."""
        standard, reader = self.standard, self.contract.reader
        read = [as_a_model_reads(gate, reader) for gate in filter(_is_read, self.gates)] if reader else []
        by_model = [standard.watch(gate, reader and reader.fingerprint) for gate in read]
        with_bars = [standard.watch(gate) for gate in self.gates if not gate.at_most_times_people]
        with_people = [sides_watch(gate) for gate in self.gates if gate.is_on_signal]
        return [*with_bars, *with_people, *self.sample_watches, *by_model]


@dataclass(frozen=True, slots=True)
class Hold:
    """One thing that holds a segment, and about what it takes to end it."""

    grounds: Sequence[Ground]
    more_tasks: int | None = None
    more_seconds: float | None = None
    readings: Readings = NO_READINGS
    gate: GateVerdict | None = None
    #: How many more tasks have to go live for it. How many tasks that takes depends on the latest ones.
    live_tasks: int = 0
    #: What the latest tasks show: why more of them would not end it, or else what its forecast allows for.
    blockers: Sequence[Ground] = ()
    remark: Ground | None = None


@dataclass(frozen=True, slots=True)
class Judgement:
    """A segment's verdict, its grounds, and what holds it."""

    verdict: Verdict
    grounds: Sequence[Ground]
    gates: Sequence[GateVerdict]
    holds: Sequence[Hold] = ()
    #: The tasks that it rests on, and their pace. That is 0 while it is not known.
    tasks: int = 0
    seconds_per_task: float = 0
    #: Those that it waits for. Once a gate has failed, none can help.
    readings: Readings = NO_READINGS
    #: Its gates are proven, and no veto rule is in doubt. Something else may still hold it.
    is_proven: bool = False

    @property
    def reason(self) -> str:
        return explain(self.grounds)

    @property
    def gate_failed(self) -> bool:
        return any(gate.verdict == "fail" for gate in self.gates)


def judge(
    attempt: Attempt,
    evidence: Evidence,
    now: float,
    *,
    veto: str | None = None,
    doubts: Sequence[Ground] = (),
    unchecked: Mapping[str, int] | None = None,
    sample_since: float | None = None,
) -> Judgement:
    """Pass a segment if every gate is proven and nothing else holds it. Fail it if a gate fails, or it is halted.

    `veto` says why the version is halted, and `doubts` what holds it whatever its evidence shows.
    `unchecked` has the veto rules that could not be evaluated on the segment's tasks, of earlier attempts too.
    `sample_since` is when the oldest unread task of the segment's sample could first be read.
    """
    unwatched = _unwatched(attempt, sample_since, now)
    gates = [
        _judge_gate(gate, attempt, evidence, unwatched)
        for gate in attempt.gates
        if not isinstance(gate, ImpliedGate) or attempt.has_written_wrongly or _applies(gate, evidence)
    ]
    rules = unchecked_rules(evidence.facts) | Counter(unchecked)
    is_proven = all(gate.verdict == "pass" for gate in gates) and not rules
    if veto:
        return Judgement("fail", [Why.HALTED(cause=veto)], gates, is_proven=is_proven)
    if failed := grounds_of(gates, "fail"):
        return Judgement("fail", failed, gates)
    tasks = evidence.facts.total()
    holds = (
        [
            *(Hold([doubt]) for doubt in doubts),
            *(Hold([_unchecked(rule, n)]) for rule, n in sorted(rules.items())),
            *_unproven(gates, evidence),
            *([Hold([unwatched])] if unwatched and attempt.stage.mode == "draft" else []),
            *(_stale(attempt, evidence, now) if tasks else []),
            *_too_soon(attempt, now),
            *_too_few_live(attempt.stage, evidence),
        ]
        or _one_subject(attempt.stage, evidence)
        or _one_subject_read(attempt, evidence)
    )
    if not holds:
        return Judgement("pass", grounds_of(gates, "pass"), gates, is_proven=True)
    grounds = [ground for hold in holds for ground in hold.grounds]
    if attempt.number > 1 and any(gate.verdict == "hold" for gate in gates):
        grounds.append(Why.LATER_ATTEMPT(number=attempt.number, stage=attempt.stage.name))
    readings = reduce(Readings.joined, (hold.readings for hold in holds if hold.readings.wanted), NO_READINGS)
    if readings.wanted:
        # Before the first answer, the count takes every unread reply to mean the same.
        why = Why.READINGS if any(facts.reading for facts in evidence.facts) else Why.FIRST_READINGS
        grounds.append(why(wanted=readings.wanted))
    age = 0 if evidence.is_fresh_end else now - attempt.began_at
    pace = age / tasks if tasks and age >= _SHORTEST_SAMPLE else 0
    return Judgement("hold", grounds, gates, holds, tasks, pace, readings, is_proven)


def grounds_of(gates: Sequence[GateVerdict], *verdicts: Verdict) -> list[Ground]:
    """The grounds of the gates that have one of these verdicts."""
    return [ground for gate in gates if gate.verdict in verdicts for ground in gate.grounds]


def with_fresh_proof(whole: Judgement, fresh: Judgement, stale_to: float, contract: Contract) -> Judgement:
    """Join the judgements on a whole tape and on what follows its stale days. Both have to pass.

    The fresh end alone would be a second try, with a second chance of a false promotion.
    """
    is_beyond_proof = any(each.verdict == "hold" and each.more_tasks is None for each in whole.gates)
    if fresh.verdict == "pass" or (is_beyond_proof and not whole.readings.wanted):
        return whole
    return replace(fresh, grounds=[Why.STALE_PROOF(at=stale_to, limit=contract.stale_after), *fresh.grounds])


def stale_days(days: Sequence[Day], stale_after: float) -> Sequence[Day]:
    """The oldest days, up to the last silence that is longer than `stale_after` and that the pace does not explain."""
    #: For each silence, the index of the day before it, and the tasks after it.
    silences: list[tuple[int, int]] = []
    left = tasks = sum(each.tasks for each in days)
    for index, (each, following) in enumerate(pairwise(days)):
        left -= each.tasks
        if (following.day - each.day - 1) * DAY >= stale_after:
            silences.append((index, left))
    first = 0
    for passed, (index, left) in enumerate(silences):
        end, span = days[-1].day, days[-1].day - days[first].day
        if all(_keeps_pace(after, tasks, (end - days[before].day) / span) for before, after in silences[passed:]):
            break
        first, tasks = index + 1, left
    return days[:first]


def only_old_news(days: Sequence[Day], heard_at: float, contract: Contract, now: float) -> list[Ground]:
    """A doubt, where something has been heard of late, but only of tasks that are old or were judged long ago."""
    # An outcome that takes all of a very long window is dated earlier than it came.
    limit = contract.stale_after + max(0, contract.outcome_window - LATEST_NEWS)
    if days and now - (days[-1].day + 1) * DAY > limit and now - heard_at <= contract.stale_after:
        return [Why.OLD_NEWS(limit=contract.stale_after)]
    return []


def unread_sample(attempt: Attempt, evidence: Evidence) -> Readings:
    """What people have still to read of the tasks that were drawn."""
    samples = map(evidence.cuts, attempt.sample_watches)
    unread = (Readings(int(each.tallies[-1, READINGS]), each.unread.tolist()) for each in samples)
    return reduce(Readings.joined, unread, NO_READINGS)


def trial_stage(contract: Contract, open_to: int) -> Stage:
    """What a version on trial is held to: every gate on drafts of the rungs that it would take over."""
    stages = contract.stages[: open_to + 1]
    gates = [gate for stage in stages for gate in contract.gates_of(stage) if gate.measure.evidence != "live"]
    strictest = min(stage.max_subject_share for stage in stages)
    distinct = list({repr(gate): gate for gate in gates}.values())
    return stages[0].model_copy(
        update={"mode": "draft", "gates": distinct, "lasts": 0.0, "max_subject_share": strictest}
    )


def unchecked_rules(tasks: Mapping[Facts, int]) -> Counter[str]:
    """The veto rules that could not be evaluated, each with on how many tasks."""
    rules: Counter[str] = Counter()
    for facts, count in tasks.items():
        if facts.unchecked:
            rules[facts.unchecked] += count
    return rules


def tasks_for(gate: GateVerdict, tasks: int) -> int | None:
    """A metric that only some tasks have, such as `correct`, needs that many more in all."""
    return gate.more_tasks and math.ceil(gate.more_tasks * (tasks / gate.share.of if gate.share.of else 1))


def is_dominated(top: int, tasks: int, limit: float, confidence: float) -> bool:
    """Whether a subject with `top` of the tasks is proven to have too large a share. Two of five prove little."""
    return limit < 1 and top <= tasks and log_evidence(top, tasks, limit) >= -math.log(1 - confidence)


def _keeps_pace(since: int, tasks: int, share_of_time: float) -> bool:
    expected = tasks * share_of_time
    return since >= min(_SHARE_OF_PACE * expected, expected - _DEVIATIONS * math.sqrt(expected * (1 - share_of_time)))


def _is_read(gate: Gate) -> bool:
    return gate.measure.is_read and gate.at_least is not None


def _applies(gate: Gate, evidence: Evidence) -> bool:
    """Drafts that nobody saw count too, or a segment could pass on its replies while all of its writes come late."""
    return share(gate.measure, {facts: tasks for facts, tasks in evidence.facts.items() if not facts.aside}).of > 0


def _judge_gate(gate: Gate, attempt: Attempt, evidence: Evidence, unwatched: Ground | None) -> GateVerdict:
    standard, reader = attempt.standard, attempt.contract.reader
    if gate.is_on_signal:
        return judge_signal_gate(gate, evidence, standard, gate.measure.key in attempt.signals_on_people)
    if reader and _is_read(gate) and gate.check not in attempt.trust:
        certificate = "people have not kept up with the sample that checks it" if unwatched else attempt.reader
        verdict = judge_with_reader(gate, evidence, standard, reader, certificate)
    else:
        verdict = judge_with_trust(gate, evidence, standard, attempt.trust)
    if unwatched and standard.mode == "live" and gate.measure.is_read and verdict.verdict != "fail":
        return replace(verdict, verdict="fail", grounds=[unwatched], bound=None)
    return verdict


def _unwatched(attempt: Attempt, sample_since: float | None, now: float) -> Ground | None:
    limit = attempt.contract.stale_after
    return None if sample_since is None or now - sample_since <= limit else Why.UNWATCHED(limit=limit)


def _unchecked(rule: str, tasks: int) -> Ground:
    why = Why.UNCHECKED_REFERENCE if rule.endswith(ON_A_REFERENCE) else Why.UNCHECKED
    return why(rule=rule.removesuffix(ON_A_REFERENCE), tasks=tasks, check=NO_VETO)


def _unproven(gates: Sequence[GateVerdict], evidence: Evidence) -> list[Hold]:
    holding, tasks = [gate for gate in gates if gate.verdict == "hold"], evidence.facts.total()
    holds = [
        Hold(gate.grounds, tasks_for(gate, tasks), readings=gate.readings, gate=gate, live_tasks=gate.live_tasks)
        for gate in holding
    ]
    if tasks:
        return holds
    why = Why.NO_FRESH_TASKS if evidence.is_fresh_end else Why.NO_TASKS
    # With nothing counted, a gate has something to add only if tasks cannot prove it.
    return [Hold([why()], 0), *(each if each.more_tasks is None else replace(each, grounds=()) for each in holds)]


def _stale(attempt: Attempt, evidence: Evidence, now: float) -> list[Hold]:
    if not evidence.heard_at:
        return [Hold([Why.NO_OUTCOMES()])]
    limit = attempt.contract.stale_after
    return [Hold([Why.STALE(at=evidence.heard_at, limit=limit)])] if now - evidence.heard_at > limit else []


def _too_soon(attempt: Attempt, now: float) -> list[Hold]:
    stage = attempt.stage
    if (left := attempt.began_at + stage.lasts - now) <= 0 or not stage.lasts:
        return []
    return [Hold([Why.TOO_SOON(stage=stage.name, lasts=stage.lasts, left=left)], more_seconds=left)]


def _too_few_live(stage: Stage, evidence: Evidence) -> list[Hold]:
    done = sum(tasks for each, tasks in evidence.facts.items() if each.went == "done")
    if stage.mode != "live" or done >= stage.min_live:
        return []
    ground = Why.TOO_FEW_LIVE(done=done, stage=stage.name, wanted=stage.min_live)
    return [Hold([ground], live_tasks=stage.min_live - done)]


def _one_subject(stage: Stage, evidence: Evidence) -> list[Hold]:
    limit, top = stage.max_subject_share, evidence.top_subject
    judged = sum(tasks for facts, tasks in evidence.facts.items() if is_judged(facts))
    if not judged or top / judged <= limit:
        return []
    return [Hold([Why.ONE_SUBJECT(tasks=top, of=judged, limit=limit)], max(1, math.ceil(top / limit) - judged))]


def _one_subject_read(attempt: Attempt, evidence: Evidence) -> list[Hold]:
    """Readings prove a gate on the oldest tasks, and those may be one subject's, however many others came later."""
    limit, top = attempt.stage.max_subject_share, evidence.top_read_subject
    known = sum(n for facts, n in evidence.facts.items() if is_judged(facts) and (facts.reader or not facts.is_unread))
    gate = next(filter(_is_read, attempt.gates), None)
    if gate is None or not top or top / known <= limit:
        return []
    unread, more = evidence.cuts(attempt.standard.watch(gate)).unread.tolist(), max(1, math.ceil(top / limit) - known)
    grounds = [Why.ONE_SUBJECT(tasks=top, of=known, limit=limit)]
    return [Hold(grounds, 0, readings=Readings(more, unread[:more])) if unread else Hold(grounds, more)]
