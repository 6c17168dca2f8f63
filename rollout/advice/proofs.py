"""Whether some tasks prove a bar, and whether they prove that it is missed. What is unknown counts against a proof."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comparators.evidence.evidence import FAILING, WAITING, Grade, thread_shares
from comparators.statistics.sequential import alarm_of, alarm_threshold, log_evidence, log_evidence_many
from rollout.advice.bars import GateBar
from rollout.advice.traffic import NONE, Places, TaskColumns

#: Where tasks are waiting, so many prefixes are tried.
_PREFIXES = 48


class _ByThread(NamedTuple):
    """For each thread, in the order of their first tasks, the share of its tasks that have some grades."""

    good: NDArray[np.float64]
    failing: NDArray[np.float64]
    waiting: NDArray[np.float64]


def chance_of_as_many(count: float, of: float, rate: float) -> float:
    """The exact binomial test: the chance of at least `count` in `of`, if each comes at that rate."""
    from scipy.special import betainc

    return float(betainc(count, of - count + 1, rate)) if count > 0 else 1


def could_pass(bar: GateBar, tasks: Places, threshold: float, alpha: float) -> bool:
    """Whether the ladder's own test would pass, if all that waits turned out well. It is quick, and no proof."""
    tally = bar.tally(tasks, threshold)
    good, of = int(tally[[Grade.GOOD, *WAITING]].sum()), int(tally.sum())
    return good > bar.bar * of and log_evidence(good, of, bar.bar) >= -math.log(alpha)


def has_fallen(bar: GateBar, tasks: Places, threshold: float, false_alarm_every: int) -> bool:
    """Whether the gate's alarm would be firing now. A good past does not make up for that."""
    _, failing, waiting = _by_thread(bar, tasks, threshold)
    lately = alarm_of(failing, waiting < 1, bar.gate.rollback_bar).settled
    return lately is not None and lately.level >= alarm_threshold(false_alarm_every)


def is_proven(bar: GateBar, tasks: Places, threshold: float, alpha: float) -> bool:
    """Whether the share of good tasks is above the bar. If it is not, this says yes with a chance of `alpha`."""
    good, _, waiting = seen = _by_thread(bar, tasks, threshold)
    if not len(good):
        return False
    exact = chance_of_as_many(min(good.sum(), len(good)), len(good), bar.bar)
    if not waiting.any():
        return exact <= alpha
    if (good + waiting).mean() < bar.bar:
        return False  # It began well at best.
    # Outcomes and readings come from the oldest task on, and people read a sample of the rest.
    chances = [exact, _on_a_prefix(seen, bar.bar)]
    if bar.gate.measure.is_read and len(drawn := _fair_sample(bar.columns, tasks)):
        chances.append(_on_a_prefix(_by_thread(bar, drawn, threshold), bar.bar))
    return min(chances) <= alpha / len(chances)


def chance_of_failing_so(bar: GateBar, tasks: Places, threshold: float, rate: float) -> float:
    """The chance that as many of the tasks fail, if a share `rate` of such tasks is good."""
    failing = _by_thread(bar, tasks, threshold).failing
    return chance_of_as_many(min(failing.sum(), len(failing)), len(failing), 1 - rate)


def chance_of_failing_more(bar: GateBar, tasks: Places, others: Places) -> float:
    """The chance that as many of all the failures fall on these tasks, if they are as good as the others."""
    own, rest = (_by_thread(bar, each, 0) for each in (tasks, others))
    size, other_size = (len(each.waiting) - each.waiting.sum() for each in (own, rest))
    failing = own.failing.sum()
    return chance_of_as_many(failing, failing + rest.failing.sum(), size / max(size + other_size, 1))


def _fair_sample(columns: TaskColumns, tasks: Places) -> Places:
    """Those that were drawn for reading. None is, of what `only` leaves out or in a segment whose stage draws none."""
    drawn = tasks[columns.where([each.drawn for each in columns.palette], tasks)]
    is_of_all = np.isin(columns.segment[tasks], columns.segment[drawn]).all()
    return drawn if is_of_all and not columns.is_outside[tasks].any() else drawn[:0]


def _on_a_prefix(seen: _ByThread, bar: float) -> float:
    """The ladder's test holds on every prefix at once. Its inverse serves as a chance."""
    if not len(seen.good):
        return 1
    first_waiting = int(np.argmax(seen.waiting > 0))
    sizes = np.append(np.geomspace(1, len(seen.good), _PREFIXES).round().astype(np.intp), max(first_waiting, 1))
    good = np.minimum(seen.good.cumsum()[sizes - 1], sizes)
    return math.exp(-max(0, float(log_evidence_many(good, sizes, bar).max())))


def _by_thread(bar: GateBar, tasks: Places, threshold: float) -> _ByThread:
    """The turns of a conversation are not independent, so a whole thread is one observation."""
    grades = bar.grades(tasks, threshold)
    tasks, grades = tasks[grades != Grade.OUTSIDE], grades[grades != Grade.OUTSIDE]
    shares = np.eye(Grade.OUTSIDE)[grades]
    if bar.columns.has_threads and len(tasks):
        threads = bar.columns.thread[tasks]
        keys = np.where(threads == NONE, NONE - tasks, threads)
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        whole = bar.gate.per == "conversation"
        shares = thread_shares(numbers, grades.astype(np.intp), len(firsts), whole)[np.argsort(firsts)]
    return _ByThread(shares[:, Grade.GOOD], shares[:, FAILING].sum(axis=1), shares[:, WAITING].sum(axis=1))
