"""The automatic reports: one each week, and one after each change of version or model."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import Select, exists, func, select

from rollout.contract.sides import Side, parse_side
from rollout.drift.store import reported_occasions, store_report
from rollout.rollout import Rollout
from rollout.state.state import State
from rollout.state.tables import REVISIONS
from rollout.state.transaction import View
from rollout.topics.finding import update_topics
from shadow.store.sql import Row, rows_of
from shadow.store.tables import DECISIONS, TASKS
from shadow.times import DAY, HOUR, MINUTE, format_duration, format_time

log = logging.getLogger(__name__)

_WEEK = 7 * DAY
#: After a long stop, older weeks are not made up for.
_MOST_WEEKS = 8
_LONGEST_WAIT = 6 * HOUR


class Setback(NamedTuple):
    """When a report that could not be made is tried again."""

    wait: float
    retry_at: float


class _Occasion(NamedTuple):
    #: It is stored with the report, so that no second one is made.
    key: str
    title: str
    sides: tuple[Side, Side]
    period: tuple[float, float]
    pinned: Side | None = None
    #: Advice is for today, so a week that is only made up for has none.
    with_advice: bool = False


def make_due_reports(rollout: Rollout, setbacks: dict[str, Setback] | None = None) -> None:
    """Make, store and announce each report that is due, once. Any replica may call this at any time.

    A caller that comes often keeps `setbacks` between its calls, so that a failing report is tried ever more rarely.
    """
    setbacks = {} if setbacks is None else setbacks
    with rollout.view() as view:
        made = reported_occasions(view)
        query = select(*REVISIONS.c["at", "document"]).where(rows_of(REVISIONS, view.state.id))
        revisions = view.db.rows(query.order_by(REVISIONS.c.number))
        due = [*_weeks(view, revisions, made), *_changes(view, revisions, made)]
    for key, title, sides, period, pinned, with_advice in sorted(due, key=lambda each: each.period[1]):
        setback = setbacks.get(key)
        if setback and rollout.clock() < setback.retry_at:
            continue
        try:
            # With all reports' models, these are too slow for every start.
            from rollout.advice.report import build_advice
            from rollout.drift.report import build_drift

            update_topics(rollout)  # Or tasks that wait to be sorted would look like a shift in the mix.
            with rollout.view() as view:
                report = build_drift(view, *sides, pinned=pinned, title=title, period=period)
                if with_advice and (advice := build_advice(view)).tasks:
                    report.advice = advice.to_keep()
            with rollout.transaction() as tx:
                store_report(tx, key, report)
        except Exception:
            wait = min(2 * setback.wait, _LONGEST_WAIT) if setback else MINUTE
            setbacks[key] = Setback(wait, rollout.clock() + wait)
            message = "%s: the drift report %r failed, and is tried again in %s"
            log.exception(message, rollout.name, title, format_duration(wait))


def _weeks(view: View, revisions: list[Row], made: set[str]) -> Iterator[_Occasion]:
    """A week's tasks are the last seven days of those whose window has closed."""
    contract = view.state.contract
    began, revised = min(at for at, _ in revisions), max(at for at, _ in revisions)
    first_task = view.db.value(select(func.min(TASKS.c.at)).where(rows_of(TASKS, view.state.id)))
    latest = max((key for key in made if key.startswith("week ")), default="")
    # When the clocks change, a week is an hour longer or shorter. No hour may fall between two reports.
    dues = [contract.drift.last_due(view.now)]
    while len(dues) < _MOST_WEEKS + 2:
        dues.append(contract.drift.last_due(dues[-1] - 1))
    for due, previous, before_that in zip(dues, dues[1:], dues[2:], strict=False):
        key = f"week {format_time(due)}"
        # A change of the day or hour must not bring past weeks round again.
        if due <= began or (due <= revised and key <= latest):
            return
        first, middle, end = (max(0, each - contract.outcome_window) for each in (before_that, previous, due))
        if first_task is not None and first_task >= end:
            return  # No window had closed yet.
        last, this = Side(since=first, until=middle), Side(since=middle, until=end)
        pinned = None
        if contract.drift.baseline:
            pinned = parse_side(contract.drift.baseline)
        elif first_task is not None and first_task + _WEEK <= last.since + DAY:
            pinned = Side(since=first_task, until=first_task + _WEEK)
        if pinned:
            pinned = replace(pinned, until=min(pinned.until, this.since))
        if key not in made:
            yield _Occasion(key, f"The week of {this}", (last, this), (previous, due), pinned, due == dues[0])


def _changes(view: View, revisions: list[Row], made: set[str]) -> Iterator[_Occasion]:
    state, contract = view.state, view.state.contract
    named = [(at, json.loads(document)["agent"]["version"]) for at, document in revisions]
    changes = [(at, str(old).strip(), str(new).strip()) for (_, old), (at, new) in pairwise(named) if old != new]
    changes += [(each.began_at, each.family, each.label) for each in state.versions.values() if each.family]
    for at, family, new in changes:
        key, until = f"change {format_time(at)} {new}", at + contract.drift.after_change
        if key in made or view.now < until + contract.outcome_window:
            continue
        old = _under_last_model(state, family, at, new)
        since = max(0, _last_decided(view, old, before=at) - _WEEK)
        replaced = [then for then, earlier, _ in changes if earlier == new and then < at]
        began = _backlog_began(view, new, max([since, *replaced]), at)
        sides = Side(old, since=since, until=until), Side(new, since=began, until=until)
        yield _Occasion(key, f"{new} against {old}", sides, (at, view.now))


def _last_decided(view: View, version: str, before: float) -> float:
    """After a stop or a restore, that may be long before the change was recorded."""
    query = _times_decided_by(view, version).where(TASKS.c.at < before)
    return float(view.db.value(query.order_by(TASKS.c.at.desc()).limit(1)) or before)


def _backlog_began(view: View, version: str, since: float, change: float) -> float:
    """Tasks that waited in a topic are older than the change, though they were read after it.

    Those before the first that the new version decided were the old one's, and would count as the new one's errors.
    """
    query = _times_decided_by(view, version).where(TASKS.c.at >= since, TASKS.c.at < change)
    # A version may have decided tasks as a candidate, before the contract named it. A model is new when first seen.
    if version not in view.state.families:
        query = query.where(TASKS.c.version == version)
    return float(view.db.value(query.order_by(TASKS.c.at).limit(1)) or change)


def _times_decided_by(view: View, version: str) -> Select[tuple[float]]:
    its_decision = (DECISIONS.c.rollout == TASKS.c.rollout) & (DECISIONS.c.task_id == TASKS.c.id)
    is_decided = exists().where(its_decision, DECISIONS.c.version == version)
    return select(TASKS.c.at).where(rows_of(TASKS, view.state.id), is_decided)


def _under_last_model(state: State, family: str, at: float, new: str) -> str:
    """What a version was called under the newest model that it had before a change."""
    members = [each for each in state.versions.values() if each.family == family and each.label != new]
    earlier = [each for each in members if each.began_at < at]
    return max(earlier, key=lambda each: each.began_at).label if earlier else family
