"""One gate's verdict on one attempt's evidence."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from comparators.evidence.evidence import Evidence
from comparators.evidence.observations import READINGS, Grade, Tally, Watch
from comparators.facts import Facts
from comparators.judges.settings import Reader
from comparators.metrics import Share, count_unread, share
from comparators.statistics.sequential import alarm_threshold, interval, log_evidence_many, tasks_needed
from rollout.contract.model import Gate, Mode
from rollout.policy.readings import NO_READINGS, Readings, readings_to_settle, share_same
from shadow.wording import counted

Verdict = Literal["pass", "hold", "fail"]

_DOUBTS = {
    Grade.UNREAD: "unread",
    Grade.LOST: "lost in a gap or erased unread",
    Grade.PENDING: "pending",
    Grade.UNKNOWN: "unknown",
    Grade.ERROR: "lost to agent errors",
}
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Standard:
    """How strictly an attempt is judged."""

    alpha: float
    false_alarm_every: int
    first_rung: bool
    mode: Mode

    def watch(self, gate: Gate, reader: str | None = None) -> Watch:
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
        return replace(self.watch(gate), only_drawn=True)

    def is_alarmed(self, evidence: Evidence, watch: Watch) -> bool:
        """On the first rung there is nowhere to go down to, so a gate recovers with its detector."""
        alarm = evidence.alarm(watch)
        effect = alarm.settled if self.first_rung else alarm.peak
        return effect is not None and effect.level >= alarm_threshold(self.false_alarm_every)


@dataclass(frozen=True, slots=True)
class GateVerdict:
    gate: Gate
    verdict: Verdict
    reason: str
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
    #: It rests on a model judge that may not feed a gate.
    is_uncertified: bool = False
    is_alarmed: bool = False

    def needing_a_retry(self) -> "GateVerdict":
        """Its oldest tasks stand against it, and later ones are not read."""
        return replace(self, reason=f"{self.reason}, so no more is read until a new version or `greenroom retry`")


class _Cut(NamedTuple):
    """Some of the observations in a prefix of the tape, and all of them."""

    some: float
    of: float


def judge_gate(gate: Gate, evidence: Evidence, standard: Standard, reader: str | None = None) -> GateVerdict:
    """`reader` is the model whose readings count."""
    look = _Look(gate, evidence, standard, standard.watch(gate, reader))
    whole, unread = look.whole, look.whole[Grade.UNREAD] + look.whole[Grade.LOST]
    good, bad = whole[Grade.GOOD], whole[Grade.BAD] + whole[Grade.ERROR]

    miss, is_alarmed = look.miss(), standard.is_alarmed(evidence, look.watch)
    if miss and standard.first_rung:
        missed = replace(look.verdict("fail", look.missed(miss)), is_alarmed=is_alarmed)
        return missed.needing_a_retry() if unread else missed
    if is_alarmed:
        return replace(look.verdict("fail", look.fallen()), is_alarmed=True)
    if standard.mode != "shadow" and gate.measure.is_read and standard.is_alarmed(evidence, standard.sample(gate)):
        return replace(look.verdict("fail", f"in the sample that people read, {look.fallen()}"), is_alarmed=True)
    if miss and unread:
        return look.verdict("hold", look.missed(miss)).needing_a_retry()

    if proof := look.proven([Grade.GOOD], gate.bar, on_a_prefix=True):
        if good + unread >= gate.bar * (good + unread + bad) - _ROUNDING:
            return look.verdict("pass", look.proves(proof))
        return look.verdict("hold", look.began_well())
    return look.forecast()


def percent(share: float, rounding: Literal["nearest", "down", "up"] = "nearest") -> str:
    """A bound is rounded against its claim, so that a gate which holds never reads as if it were met."""
    if rounding == "nearest":
        return f"{share * 100:.6g}%"
    steps = 10 if 0.01 < share < 0.99 else 100
    return f"{(math.floor if rounding == 'down' else math.ceil)(share * 100 * steps) / steps:g}%"


class _Look:
    """What one gate sees of the evidence, and how to say it."""

    def __init__(self, gate: Gate, evidence: Evidence, standard: Standard, watch: Watch) -> None:
        self.watch, self._gate, self._alpha = watch, gate, standard.alpha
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

    def proven(self, grades: list[Grade], rate: float, *, on_a_prefix: bool) -> _Cut | None:
        """The cut that best proves that more than this share have one of the grades, if any does."""
        cut, evidence = self._strongest(grades, rate, on_a_prefix)
        return cut if evidence >= -math.log(self._alpha) else None

    def miss(self) -> _Cut | None:
        """Readings go from the oldest on, so a miss has to be proven on a prefix too, or they would never end.

        That ends the attempt, so an early outage is not enough for it, nor is a bad start that the whole makes up for.
        """
        bar = self._gate.bar
        if whole := self.proven([Grade.BAD, Grade.ERROR], 1 - bar, on_a_prefix=False):
            return whole
        if not self.whole[[Grade.UNREAD, Grade.LOST]].any() or self.proven([Grade.GOOD], bar, on_a_prefix=False):
            return None
        return self.proven([Grade.BAD], 1 - bar, on_a_prefix=True)

    def verdict(self, verdict: Verdict, reason: str) -> GateVerdict:
        unknown = self.whole[Grade.UNKNOWN : Grade.GOOD].sum()
        conversations = (float(self.whole[Grade.GOOD]), float(unknown), self._of) if self._has_threads else None
        unread = count_unread(self.watch.metric, self._tasks)
        return GateVerdict(self._gate, verdict, reason + self._doubts(), self._share, unread, conversations)

    def forecast(self) -> GateVerdict:
        """The verdict on a gate that is not settled, with what it will take."""
        gate, whole = self._gate, self.whole
        readings, will_do, same = NO_READINGS, False, 1.0
        if whole[READINGS]:
            same = share_same(self._tasks)
            readings, will_do = readings_to_settle(self._cuts, gate.bar, self._alpha, same)
        settled = max(self._of - whole[Grade.PENDING], 0)
        good = min(whole[Grade.GOOD] + same * whole[Grade.UNREAD], settled)
        more = 0 if will_do else tasks_needed(good, settled, gate.bar, self._alpha, good / settled if settled else 1.0)
        if more:
            tasks_in_each = self._grades.total() / self._of if self._has_threads else 1
            more = max(0, math.ceil((more - whole[Grade.PENDING]) * tasks_in_each))
        held = replace(self.verdict("hold", self._unproven()), more_tasks=more, readings=readings)
        return held.needing_a_retry() if whole[Grade.LOST] and more is None and not readings.wanted else held

    def proves(self, cut: _Cut) -> str:
        low = interval(cut.some, 0, cut.of, self._alpha)[0]
        bound = percent(low, "down") if self._gate.at_least else f"{percent(1 - low, 'up')} or less"
        return f"{self._counted()} proves {bound}{self._on_the_first(cut)}, and {self._demand()}"

    def missed(self, cut: _Cut) -> str:
        best = interval(cut.of - cut.some, 0, cut.of, self._alpha)[1]
        bound = percent(best, "up") if self._gate.at_least else percent(1 - best, "down")
        return f"{self._counted()} is {bound} at best{self._on_the_first(cut)}, and {self._demand()}"

    def fallen(self) -> str:
        gate = self._gate
        side = "below" if gate.at_least else "above"
        bar = percent(gate.rollback_at or gate.at_least or gate.at_most or 0)
        in_all = f"{self._share.yes:,} of {self._share.of:,}"
        return f"{gate.metric} has lately run {side} {bar} for longer than chance explains, and is {in_all} in all"

    def began_well(self) -> str:
        good, bad = self._grades[Grade.GOOD], self._grades[Grade.BAD] + self._grades[Grade.ERROR]
        known = f"{good if self._gate.at_least else bad:,} of the {good + bad:,} tasks that are known"
        return f"{self._gate.metric} began well, but is {known}, and {self._demand()}"

    def _unproven(self) -> str:
        metric = self._gate.metric
        if not self._share.of:
            return f"no task has a value for {metric} yet"
        if not any(self._grades[grade] for grade in (Grade.GOOD, Grade.BAD, Grade.ERROR)):
            return f"{metric} is not known for any task yet"
        # The best cut may be a short one, which says less than the whole.
        cuts = [_Cut(self.whole[Grade.GOOD], self._of), self._strongest([Grade.GOOD], self._gate.bar, True)[0]]
        return self.proves(
            max((cut for cut in cuts if cut.of), key=lambda cut: interval(cut.some, 0, cut.of, self._alpha)[0])
        )

    def _strongest(self, grades: list[Grade], rate: float, on_a_prefix: bool) -> tuple[_Cut, float]:
        """The test holds on every prefix. Without that, the pending tail of a stream would never let a gate pass."""
        rows = self._cuts.tallies[::-1] if on_a_prefix else self._cuts.tallies[-1:]
        of = rows[:, :READINGS].sum(axis=1)
        some = np.minimum(rows[:, grades].sum(axis=1), of)
        best = np.argmax(evidence := log_evidence_many(some, of, rate))
        return _Cut(float(some[best]), float(of[best])), float(evidence[best])

    def _counted(self) -> str:
        tasks = f"{self._share.yes:,} of {self._share.of:,} {self._gate.metric}"
        if not self._has_threads:
            return tasks
        flawless = f", of which {self.whole[Grade.GOOD]:,.0f} good throughout" if self.watch.whole_threads else ""
        return f"{tasks}, in {counted(round(self._of), 'conversation')}{flawless},"

    def _on_the_first(self, cut: _Cut) -> str:
        return f" on the first {cut.of:,.0f}" if round(cut.of) < round(self._of) else ""

    def _demand(self) -> str:
        if self._gate.at_least:
            return f"the gate asks for {percent(self._gate.at_least)}"
        return f"the gate allows {percent(self._gate.at_most or 0)}"

    def _doubts(self) -> str:
        """What stands between the counts and the bound."""
        doubts = [f"{self._grades[grade]:,} {name}" for grade, name in _DOUBTS.items() if self._grades[grade]]
        if self._unseen:
            doubts.append(f"{self._unseen:,} left out, since nobody could see the draft")
        remedy = self.watch.metric.remedy if self._grades[Grade.UNKNOWN] > self._grades[Grade.GOOD] else ""
        return f" ({', '.join(doubts)}{remedy and f'; {remedy}'})" if doubts else ""


class Certificate(NamedTuple):
    """The lower bounds of a model check's rates."""

    true_positive_rate: float
    true_negative_rate: float


#: For each model check that judges traffic, its certificate, or why it has none.
Trust = Mapping[str, Certificate | str]


def judge_with_trust(gate: Gate, evidence: Evidence, standard: Standard, trust: Trust) -> GateVerdict:
    certificate = trust.get(gate.check)
    if certificate is None:
        return judge_gate(gate, evidence, standard)
    if isinstance(certificate, str):
        # Nobody knows what this judge's answers are worth. But nothing stays live against its word.
        verdict = judge_gate(gate, evidence, standard)
        if verdict.is_alarmed and standard.mode == "live":
            return verdict
        return GateVerdict(gate, "hold", certificate, verdict.share, is_uncertified=True)
    verdict = judge_gate(raised(gate, certificate), evidence, standard)
    stated = percent(gate.at_least or gate.at_most or 0)
    return replace(verdict, reason=f"{verdict.reason} (the contract's {stated}, tightened for the judge's errors)")


def judge_with_reader(
    gate: Gate, evidence: Evidence, standard: Standard, reader: Reader, certificate: Certificate | str
) -> GateVerdict:
    """People's readings can settle the gate by themselves. They are asked for wherever the model's will not do."""
    by_people = judge_gate(gate, evidence, standard)
    if by_people.verdict == "fail" or not by_people.unread:
        return by_people
    if isinstance(certificate, str):
        unused = f"; the model's readings do not count yet: {certificate}" if by_people.verdict == "hold" else ""
        return replace(by_people, reason=by_people.reason + unused)
    by_model = judge_gate(raised(as_a_model_reads(gate, reader), certificate), evidence, standard, reader.fingerprint)
    will_do = by_model.verdict == "pass" or by_model.more_tasks is not None
    if not (by_model.is_alarmed or (will_do and by_people.verdict == "hold")):
        return by_people
    stated = f"the contract's {percent(gate.bar)}, tightened for what the model lets through"
    return replace(by_model, reason=f"with the model's readings, {by_model.reason} ({stated})")


def as_a_model_reads(gate: Gate, reader: Reader) -> Gate:
    """Its alarm allows for the good replies that a certified model may take for bad ones."""
    return gate.model_copy(update={"rollback_at": round(gate.rollback_bar * reader.certify_at, 12)})


def raised(gate: Gate, certificate: Certificate) -> Gate:
    """The judge lets this many bad tasks through as good ones. The alarm stays where it was."""
    wants_passes = (gate.at_least is not None) == gate.measure.higher_is_better
    catches = certificate.true_negative_rate if wants_passes else certificate.true_positive_rate
    bar = round(gate.bar + (1 - gate.bar) * (1 - catches), 12)
    side = {"at_least": bar} if gate.at_least else {"at_most": 1 - bar}
    return gate.model_copy(update={**side, "rollback_at": gate.rollback_at or gate.at_least or gate.at_most})
