"""Where to fix first: the topics and segments in which the most tasks are to be won, and what people changed there."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from comparators.evidence.evidence import FAILING, Grade
from comparators.facts import Facts
from rollout.advice.bars import GateBar
from rollout.advice.lines import limits_of
from rollout.advice.model import RequestExample, WeakSpot
from rollout.advice.proofs import chance_of_failing_more, chance_of_failing_so
from rollout.advice.traffic import NONE, Places, TaskColumns, grouped
from rollout.policy.ladder import Scope, Segment
from rollout.reports.edits import commonest_edits
from rollout.state.transaction import View
from shadow.hashing import digest
from shadow.json_values import leaves
from shadow.redaction import Redactor
from shadow.store.records import load_tasks
from shadow.wording import clipped

_MOST_SPOTS, _MOST_CHANGES, _MOST_READ, _EXAMPLES, _LONGEST_EXAMPLE = 5, 5, 300, 3, 160
#: A change is worth a mention if people made it in this share of the failing tasks.
_RECURRING = 0.03
#: A spot is narrowed to a part of it, if that has this share of what is to be won, and less of its tasks.
_NEARLY_ALL = 0.8

#: Each with the ids of its segments.
_Scopes = Mapping[Scope, list[int]]


class _Spot(NamedTuple):
    to_win: float
    bar: GateBar
    tasks: Places
    #: The share of good tasks that it is held to.
    target: float
    scope: Scope
    topic: int | None


class _FailingTask(NamedTuple):
    task_id: str
    lot: int
    version: str
    facts: Facts


def weak_spots(view: View, version: str, bars: Sequence[GateBar], seen: Collection[Segment]) -> list[WeakSpot]:
    """The one with the most to win comes first. No task is counted in two of them."""
    columns = bars[0].columns
    scopes = _scopes_of(view.state.segments, columns)
    places = len(columns.topics) + len(scopes) + len(columns.topics) * len(scopes) * (len(seen) > 1)
    level = (1 - view.state.contract.confidence) / max(1, places * len(bars))
    spots = []
    for spot, others in _ranked(scopes, bars, level):
        is_proven = _chance_of(spot, others) <= level
        if not _is_below_the_bar(spot) and not (is_proven and spot.bar.is_on_quality):
            continue
        failing = spot.tasks[np.isin(spot.bar.sure[spot.tasks], FAILING)]
        drawn = _drawn(columns, failing, version)
        changes, read = commonest_edits(view, drawn)
        spots.append(
            WeakSpot(
                **limits_of(spot.scope, seen),
                topic=None if spot.topic is None else columns.topics[spot.topic],
                metric=spot.bar.gate.measure.key,
                count=len(failing),
                of=(of := _counted(spot.bar, spot.tasks)[1]),
                elsewhere=_counted(spot.bar, _all_tasks_of(spot, scopes))[1] - of,
                to_win=round(spot.to_win),
                is_proven=is_proven,
                changes=[each for each in changes if each.tasks >= _RECURRING * read][:_MOST_CHANGES],
                changes_read=read,
                examples=_examples(view, [each.task_id for each in drawn[: 5 * _EXAMPLES]]),
            )
        )
    return spots


def _ranked(scopes: _Scopes, bars: Sequence[GateBar], level: float) -> list[tuple[_Spot, Places]]:
    """Each with the other tasks that it was held against."""
    left, spots = np.arange(len(bars[0].columns)), list[tuple[_Spot, Places]]()
    while len(spots) < _MOST_SPOTS:
        found = [each for bar in bars if (each := _worst(scopes, bar, left, level))]
        if not found or (worst := _narrowed(scopes, max(found, key=lambda each: each.to_win))).to_win < 1:
            break
        left = np.setdiff1d(left, worst.tasks, assume_unique=True)
        spots.append((worst, left))
    return sorted(spots, key=lambda each: -each[0].to_win)


def _is_below_the_bar(spot: _Spot) -> bool:
    failing, of = _counted(spot.bar, spot.tasks)
    return failing > (1 - spot.bar.bar) * of


def _chance_of(spot: _Spot, others: Places) -> float:
    """The others' rate is only an estimate. Taken for the truth, a flawless few would prove one failure a fault."""
    bar, tasks = spot.bar, spot.tasks
    below_the_bar = chance_of_failing_so(bar, tasks, 0, bar.bar)
    return (
        below_the_bar if spot.target <= bar.bar else 2 * min(below_the_bar, chance_of_failing_more(bar, tasks, others))
    )


def _scopes_of(segments: Mapping[int, Segment], columns: TaskColumns) -> _Scopes:
    """Each segment, and each language and cohort that has several. A fault may be in all of a language's cohorts."""
    members: defaultdict[Scope, list[int]] = defaultdict(list)
    for id in (seen := np.unique(columns.segment).tolist()):
        language, cohort = segments[id]
        for scope in (Scope(language, cohort), Scope(language), Scope(None, cohort)):
            members[scope].append(id)
    return {scope: ids for scope, ids in members.items() if all(scope) or 1 < len(ids) < len(seen)}


def _by_scope(scopes: _Scopes, columns: TaskColumns, tasks: Places) -> Iterator[tuple[Scope, Places]]:
    by_segment = grouped(columns.segment, tasks)
    for scope, ids in scopes.items():
        if parts := [by_segment[id] for id in ids if id in by_segment]:
            yield scope, np.sort(np.concatenate(parts), kind="stable")


def _worst(scopes: _Scopes, bar: GateBar, tasks: Places, level: float) -> _Spot | None:
    """A topic, unless a scope has more to win against the other tasks alone, or is a segment without topics.

    Held to the bar, any segment would outrank its own topics where all of them fail alike.
    """
    failing, of = _counted(bar, tasks)

    def against_the_rest(its: Places, scope: Scope, topic: int | None = None) -> _Spot:
        own_failing, own = _counted(bar, its)
        return _spot(bar, its, 1 - (failing - own_failing) / (of - own) if of > own else 0, scope, topic)

    def to_the_bar(spot: _Spot) -> _Spot:
        return spot if spot.target >= bar.bar else _spot(bar, spot.tasks, bar.bar, spot.scope, spot.topic)

    spots = [
        to_the_bar(against_the_rest(its, Scope(), code)) for code, its in grouped(bar.columns.topic, tasks).items()
    ]
    for scope, its in _by_scope(scopes, bar.columns, tasks):
        spot = against_the_rest(its, scope)
        if all(scope) and (bar.columns.topic[its] == NONE).mean() > 0.5:
            spots.append(to_the_bar(spot))
        elif spot.to_win > 0 and chance_of_failing_so(bar, its, 0, spot.target) <= level:
            spots.append(spot)
    return to_the_bar(max(spots, key=lambda each: each.to_win)) if spots else None


def _spot(bar: GateBar, tasks: Places, target: float, scope: Scope, topic: int | None) -> _Spot:
    failing, of = _counted(bar, tasks)
    return _Spot(failing - (1 - target) * of, bar, tasks, min(target, 1 - 1e-9), scope, topic)


def _narrowed(scopes: _Scopes, spot: _Spot) -> _Spot:
    bar, tasks, columns = spot.bar, spot.tasks, spot.bar.columns
    places = [(its, scope, spot.topic) for scope, its in _by_scope(scopes, columns, tasks) if spot.scope.covers(*scope)]
    places += [(its, spot.scope, code) for code, its in grouped(columns.topic, tasks).items()]
    parts = [
        _spot(bar, its, spot.target, scope, topic)
        for its, scope, topic in places
        if len(its) < _NEARLY_ALL * len(tasks)
    ]
    best = max(parts, key=lambda each: each.to_win, default=None)
    return _narrowed(scopes, best) if best and best.to_win >= _NEARLY_ALL * spot.to_win else spot


def _all_tasks_of(spot: _Spot, scopes: _Scopes) -> Places:
    """With those that other spots have."""
    columns = spot.bar.columns
    is_in_scope = np.isin(columns.segment, scopes.get(spot.scope, columns.segment))
    return np.flatnonzero(is_in_scope if spot.topic is None else is_in_scope & (columns.topic == spot.topic))


def _counted(bar: GateBar, tasks: Places) -> tuple[int, int]:
    """The tasks that fail, and all that have a result. An unread task has one, and is not known to fail."""
    tally = bar.tally(tasks, 0)
    return int(tally[FAILING].sum()), int(tally[[*FAILING, Grade.UNREAD, Grade.GOOD]].sum())


def _drawn(columns: TaskColumns, tasks: Places, version: str) -> list[_FailingTask]:
    """An even sample of the tasks, the newest first."""
    places = tasks[:: -max(1, len(tasks) // _MOST_READ)][:_MOST_READ].tolist()
    return [
        _FailingTask(id := columns.ids[place], digest(id.encode()), version, columns.palette[columns.facts[place]])
        for place in places
    ]


def _examples(view: View, ids: list[str]) -> list[RequestExample]:
    redactor, inputs = Redactor(view.state.contract.privacy), load_tasks(view.db, view.state.id, ids)
    texts = {each.id: " ".join(_longest_text(redactor.value(each.input)).split()) for each in inputs}
    distinct = {clipped(texts[id], _LONGEST_EXAMPLE): id for id in ids if texts[id]}
    return [RequestExample(task_id=id, request=text) for text, id in distinct.items()][:_EXAMPLES]


def _longest_text(request: object) -> str:
    """Of an input with several fields, that is the message, and not an id or a name beside it."""
    return max((value for _, value in leaves(request) if isinstance(value, str)), key=len, default="")
