"""One gate's verdict on one attempt's evidence."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from comparators.evidence.evidence import READINGS, Evidence, Grade, Tally, Watch
from comparators.facts import Facts
from comparators.judges.settings import Reader
from comparators.metrics.catalogue import Share, count_unread, share
from comparators.statistics.sequential import alarm_threshold, interval, log_evidence_many, tasks_needed
from rollout.contract.model import Gate, Mode
from rollout.policy.grounds import GateCounts, Ground, Why, explain
from rollout.policy.readings import NO_READINGS, Readings, readings_to_settle, share_same
from rollout.policy.versus import Versus

Verdict = Literal["pass", "hold", "fail"]

_DOUBTS = {
    Grade.UNREAD: "unread",
    Grade.LOST: "lost",
    Grade.PENDING: "pending",
    Grade.UNKNOWN: "unknown",
    Grade.ERROR: "errors",
}
_ROUNDING = 1e-9


class Certificate(NamedTuple):
    """The lower bounds of a model check's rates."""

    true_positive_rate: float
    true_negative_rate: float


#: For each model check that judges traffic, its certificate, or why it has none.
Trust = Mapping[str, Certificate | str]


@dataclass(frozen=True, slots=True)
class Standard:
    """How strictly an attempt is judged."""

    alpha: float
    false_alarm_every: int
    first_rung: bool
    mode: Mode

    def watch(self, gate: Gate, reader: str | None = None) -> Watch:
        """How the gate reads the evidence. `reader` is the model whose readings count."""
        return Watch(
            measure := gate.measure,
            gate.at_least is not None,
            gate.rollback_bar,
            unknown_is_bad=self.mode == "live",
            whole_threads=gate.per == "conversation",
            only_seen=self.mode == "draft" and measure.compares,
            reader=reader,
        )

    def sample(self, gate: Gate) -> Watch:
        """How the gate reads only the sample that people read in full."""
        return replace(self.watch(gate), only_drawn=True)

    def is_alarmed(self, evidence: Evidence, watch: Watch) -> bool:
        """Whether the alarm has fired. On the first rung, with nowhere to go down to, it can also end again."""
        alarm = evidence.alarm(watch)
        effect = alarm.settled if self.first_rung else alarm.peak
        return effect is not None and effect.level >= alarm_threshold(self.false_alarm_every)


class ProofSoFar(NamedTuple):
    """How far a gate has come that is not settled, in observations."""

    good: float
    #: All but the pending, and of those the ones that stayed unknown or were lost to an error.
    settled: float
    unknown: float
    pending: float
    tasks_in_each: float
    alpha: float

    def tasks_to_prove(self, bar: float, unknown_share: float | None = None) -> int | None:
        """About how many more tasks it takes, if this share of them stays unknown, or else as many as so far."""
        of = self.settled if unknown_share is None else round(self.settled - self.unknown, 9)
        rate = (min(self.good / of, 1) if of > 0 else 1) * (1 - (unknown_share or 0))
        more = tasks_needed(self.good, self.settled, bar, self.alpha, rate)
        return more and max(0, math.ceil((more - self.pending) * self.tasks_in_each))


@dataclass(frozen=True, slots=True)
class GateVerdict:
    gate: Gate
    verdict: Verdict
    #: The finding comes first, and then what adds to it.
    grounds: Sequence[Ground]
    #: In tasks.
    share: Share
    #: Those of the share's unknown tasks that a reading would settle.
    unread: int = 0
    #: Where tasks share threads: the good ones, the unknown and all, with each thread as one observation.
    conversations: tuple[float, float, float] | None = None
    #: For a hold: about how many more tasks in the metric's denominator it takes, if more can do it.
    #: 0 when those that are pending or unread may be enough.
    more_tasks: int | None = None
    readings: Readings = NO_READINGS
    is_alarmed: bool = False
    #: The statistical bound behind the finding.
    bound: Ground | None = None
    #: What `more_tasks` was worked out from.
    progress: ProofSoFar | None = None
    #: For a gate on a signal.
    people: Versus | None = None
    #: For a hold against people's rate: about how many more tasks have to go live.
    live_tasks: int = 0

    @property
    def reason(self) -> str:
        return explain([*self.grounds, self.bound] if self.bound else self.grounds)

    def adding(self, ground: Ground) -> "GateVerdict":
        return replace(self, grounds=[*self.grounds, ground])

    def with_unknown_share(self, share: float) -> "GateVerdict":
        """The same hold, with the tasks that it takes if from now on this share of them stays unknown."""
        finding, *rest = self.grounds
        can_go_on = finding.code in (Why.TOO_FEW, Why.OUT_OF_REACH) and Why.NEEDS_RETRY() not in rest
        more = self.progress.tasks_to_prove(self.gate.bar, share) if self.progress and can_go_on else None
        if more is None:
            return self
        finding = Why.TOO_FEW(finding.gate, more=more) if more else Why.PENDING(finding.gate)
        return replace(self, grounds=[finding, *rest], more_tasks=more)


def judge_gate(gate: Gate, evidence: Evidence, standard: Standard, reader: str | None = None) -> GateVerdict:
    """Say whether the evidence proves the gate, fails it, or does neither. `reader` is as for `Standard.watch`."""
    look = _GateLook(gate, evidence, standard.alpha, standard.watch(gate, reader))
    whole, unread = look.whole, look.whole[Grade.UNREAD] + look.whole[Grade.LOST]
    good, bad = whole[Grade.GOOD], whole[Grade.BAD] + whole[Grade.ERROR]

    miss, is_alarmed = look.miss(), standard.is_alarmed(evidence, look.watch)
    if miss and standard.first_rung:
        missed = replace(look.missed("fail", miss), is_alarmed=is_alarmed)
        return missed.adding(Why.NEEDS_RETRY()) if unread else missed
    if is_alarmed:
        return look.fallen()
    if standard.mode != "shadow" and gate.measure.is_read and standard.is_alarmed(evidence, standard.sample(gate)):
        return look.fallen().adding(Why.IN_SAMPLE())
    if miss and unread:
        # Its oldest tasks stand against it, and later ones are not read.
        return look.missed("hold", miss).adding(Why.NEEDS_RETRY())

    if proof := look.proven([Grade.GOOD], gate.bar, on_a_prefix=True):
        if good + unread >= gate.bar * (good + unread + bad) - _ROUNDING:
            return look.passed(proof)
        return look.verdict("hold", Why.BEGAN_WELL)
    return look.forecast()


def judge_with_trust(gate: Gate, evidence: Evidence, standard: Standard, trust: Trust) -> GateVerdict:
    """Judge a gate that a model's check may feed. Without a certificate, such a gate cannot pass."""
    certificate = trust.get(gate.check)
    if certificate is None:
        return judge_gate(gate, evidence, standard)
    if isinstance(certificate, str):
        # Nobody knows what this judge's answers are worth. But nothing stays live against its word.
        verdict = judge_gate(gate, evidence, standard)
        if verdict.is_alarmed and standard.mode == "live":
            return verdict
        return GateVerdict(gate, "hold", [Why.UNCERTIFIED(metric=gate.metric, cause=certificate)], verdict.share)
    return judge_gate(raised(gate, certificate), evidence, standard).adding(Why.JUDGE_MARGIN(stated=gate.stated_bar))


def judge_with_reader(
    gate: Gate, evidence: Evidence, standard: Standard, reader: Reader, certificate: Certificate | str
) -> GateVerdict:
    """Judge a gate on people's readings and, where those do not settle it, on a certified model's as well."""
    by_people = judge_gate(gate, evidence, standard)
    if by_people.verdict == "fail" or not by_people.unread:
        return by_people
    if isinstance(certificate, str):
        return by_people.adding(Why.READER_UNUSED(cause=certificate)) if by_people.verdict == "hold" else by_people
    by_model = judge_gate(raised(as_a_model_reads(gate, reader), certificate), evidence, standard, reader.fingerprint)
    will_do = by_model.verdict == "pass" or by_model.more_tasks is not None
    if not (by_model.is_alarmed or (will_do and by_people.verdict == "hold")):
        return by_people
    return by_model.adding(Why.READER_MARGIN(stated=gate.bar))


def as_a_model_reads(gate: Gate, reader: Reader) -> Gate:
    """The gate with an alarm that allows for the good replies that a certified model may take for bad ones."""
    return gate.model_copy(update={"rollback_at": round(gate.rollback_bar * reader.certify_at, 12)})


def raised(gate: Gate, certificate: Certificate) -> Gate:
    """The gate with a bar that allows for the bad tasks that the judge lets through. Its alarm stays where it was."""
    wants_passes = (gate.at_least is not None) == gate.measure.higher_is_better
    catches = certificate.true_negative_rate if wants_passes else certificate.true_positive_rate
    bar = round(gate.bar + (1 - gate.bar) * (1 - catches), 12)
    side = {"at_least": bar} if gate.at_least else {"at_most": 1 - bar}
    return gate.model_copy(update={**side, "rollback_at": gate.rollback_at or gate.stated_bar})


class _Cut(NamedTuple):
    """Some of the observations in a prefix of the tape, and all of them."""

    some: float
    of: float


class _GateLook:
    """What one gate sees of the evidence, and the verdicts that it can come to."""

    def __init__(self, gate: Gate, evidence: Evidence, alpha: float, watch: Watch) -> None:
        self.watch, self._gate, self._alpha = watch, gate, alpha
        self._cuts = evidence.cuts(watch)
        self.whole: Tally = self._cuts.tallies[-1]
        self._of = float(self.whole[:READINGS].sum())
        self._tasks: Counter[Facts] = Counter()
        self._grades: Counter[Grade] = Counter()
        self._unseen = 0
        for facts, count in evidence.facts.items():
            if (grade := watch.grade(facts)) != Grade.OUTSIDE:
                self._tasks[watch.as_read(facts)] += count
                self._grades[grade] += count
            elif facts.unseen and watch.only_seen and watch.metric.mark(facts):
                self._unseen += count
        self._share = share(watch.metric, self._tasks)
        self._has_threads = round(self._of) < self._grades.total()
        self._is_known = any(self._grades[grade] for grade in (Grade.GOOD, Grade.BAD, Grade.ERROR))

    def proven(self, grades: list[Grade], rate: float, *, on_a_prefix: bool) -> _Cut | None:
        """The cut that best proves that more than this share have one of the grades, if any does."""
        cut, evidence = self._strongest(grades, rate, on_a_prefix)
        return cut if evidence >= -math.log(self._alpha) else None

    def miss(self) -> _Cut | None:
        """The cut that proves that the bar is missed, if any does.

        Readings go from the oldest on, so a miss has to be proven on a prefix too, or they would never end. That ends
        the attempt, so an early outage is not enough for it, nor is a bad start that the whole makes up for.
        """
        bar = self._gate.bar
        if whole := self.proven([Grade.BAD, Grade.ERROR], 1 - bar, on_a_prefix=False):
            return whole
        if not self.whole[[Grade.UNREAD, Grade.LOST]].any() or self.proven([Grade.GOOD], bar, on_a_prefix=False):
            return None
        return self.proven([Grade.BAD], 1 - bar, on_a_prefix=True)

    def passed(self, cut: _Cut) -> GateVerdict:
        return replace(self.verdict("pass", Why.PROVEN, cut), bound=self._at_worst(cut))

    def missed(self, verdict: Verdict, cut: _Cut) -> GateVerdict:
        best = interval(cut.of - cut.some, 0, cut.of, self._alpha)[1]
        bound = Why.AT_MOST(rate=best) if self._gate.at_least else Why.AT_LEAST(rate=1 - best)
        return replace(self.verdict(verdict, Why.MISSED, cut), bound=bound)

    def fallen(self) -> GateVerdict:
        side, bar = "below" if self._gate.at_least else "above", self._gate.rollback_at or self._gate.stated_bar
        return replace(self.verdict("fail", Why.FALLEN, side=side, bar=bar), is_alarmed=True)

    def forecast(self) -> GateVerdict:
        """The verdict on a gate that is not settled, with what it will take."""
        gate, whole = self._gate, self.whole
        readings, will_do, same = NO_READINGS, False, 1.0
        if whole[READINGS]:
            same = share_same(self._tasks)
            readings, will_do = readings_to_settle(self._cuts, gate.bar, self._alpha, same)
        settled = max(self._of - whole[Grade.PENDING], 0)
        good = min(whole[Grade.GOOD] + same * whole[Grade.UNREAD], settled)
        unknown = whole[[Grade.ERROR, Grade.UNKNOWN, Grade.LOST]].sum()
        tasks_in_each = self._grades.total() / self._of if self._has_threads and self._of else 1
        progress = ProofSoFar(good, settled, unknown, whole[Grade.PENDING], tasks_in_each, self._alpha)
        more = 0 if will_do else progress.tasks_to_prove(gate.bar)
        if more is None and gate.is_on_signal and (pending := whole[Grade.PENDING]):
            # In an open window only a signal settles a task, so the settled ones are the worst and no sample.
            progress = ProofSoFar(good + pending, settled + pending, unknown, 0, tasks_in_each, self._alpha)
            more = progress.tasks_to_prove(gate.bar)

        if more is None:
            held = self.verdict("hold", Why.OUT_OF_REACH)
        elif readings.wanted:
            held = self.verdict("hold", Why.UNREAD)
        else:
            held = self.verdict("hold", Why.TOO_FEW, more=more) if more else self.verdict("hold", Why.PENDING)
        held = replace(held, more_tasks=more, readings=readings, bound=self._proven_so_far(), progress=progress)
        return held.adding(Why.NEEDS_RETRY()) if whole[Grade.LOST] and more is None and not readings.wanted else held

    def verdict(self, verdict: Verdict, why: Why, cut: _Cut | None = None, **figures: object) -> GateVerdict:
        """A verdict with this gate's counts. `cut` is the part of the tape that settles it."""
        gate, whole, metric = self._gate, self.whole, self.watch.metric
        doubts = {name: self._grades[grade] for grade, name in _DOUBTS.items()} | {"unseen": self._unseen}
        counts = GateCounts(
            gate.metric,
            gate.at_least,
            gate.at_most,
            self._share.yes,
            self._share.of,
            self._is_known,
            {name: count for name, count in doubts.items() if count},
            conversations=round(self._of) if self._has_threads else None,
            flawless=round(whole[Grade.GOOD]) if self.watch.whole_threads else None,
            first=round(cut.of) if cut and round(cut.of) < round(self._of) else None,
            says=gate.measure.says,
        )
        grounds = [why(counts, **figures)]
        if metric.remedy and self._grades[Grade.UNKNOWN] > self._grades[Grade.GOOD]:
            grounds.append(Why.REMEDY(remedy=metric.remedy))
        unknown = whole[Grade.UNKNOWN : Grade.GOOD].sum()
        conversations = (float(whole[Grade.GOOD]), float(unknown), self._of) if self._has_threads else None
        return GateVerdict(gate, verdict, grounds, self._share, count_unread(metric, self._tasks), conversations)

    def _proven_so_far(self) -> Ground | None:
        if not (self._share.of and self._is_known):
            return None
        # The best cut may be a short one, which says less than the whole.
        cuts = [_Cut(self.whole[Grade.GOOD], self._of), self._strongest([Grade.GOOD], self._gate.bar, True)[0]]
        return self._at_worst(*(cut for cut in cuts if cut.of))

    def _at_worst(self, *cuts: _Cut) -> Ground:
        low = max(interval(cut.some, 0, cut.of, self._alpha)[0] for cut in cuts)
        return Why.AT_LEAST(rate=low) if self._gate.at_least else Why.AT_MOST(rate=1 - low)

    def _strongest(self, grades: list[Grade], rate: float, on_a_prefix: bool) -> tuple[_Cut, float]:
        """The test holds on every prefix. Without that, the pending tail of a stream would never let a gate pass."""
        rows = self._cuts.tallies[::-1] if on_a_prefix else self._cuts.tallies[-1:]
        of = rows[:, :READINGS].sum(axis=1)
        some = np.minimum(rows[:, grades].sum(axis=1), of)
        best = np.argmax(evidence := log_evidence_many(some, of, rate))
        return _Cut(float(some[best]), float(of[best])), float(evidence[best])
