"""The reports that make themselves: one each week, and one after each change of version or model."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from rollout.contract.sides import Side, parse_side
from rollout.drift.model import DriftReport
from rollout.drift.report import build_drift
from rollout.drift.tables import DriftRow
from rollout.rollout import Rollout
from rollout.state.state import State
from rollout.state.transaction import View
from shadow.errors import NotFound
from shadow.times import DAY, HOUR, MINUTE, format_duration, format_time

log = logging.getLogger(__name__)

_WEEK = 7 * DAY
#: After a long stop, older weeks are not made up for.
_MOST_WEEKS = 8
_LONGEST_WAIT = 6 * HOUR
_DECIDED_BY = "EXISTS (SELECT 1 FROM decisions d WHERE d.rollout = t.rollout AND d.task_id = t.id AND d.version = ?)"


@dataclass(frozen=True, slots=True)
class Occasion:
    key: str
    title: str
    baseline: Side
    candidate: Side
    period: tuple[float, float]
    pinned: Side | None = None


@dataclass(frozen=True, slots=True)
class DriftSummary:
    id: int
    at: str
    title: str
    finding: str
    headline: str


class Setback(NamedTuple):
    """A report that could not be made."""

    wait: float
    retry_at: float


def make_due_reports(rollout: Rollout, setbacks: dict[str, Setback] | None = None) -> None:
    """Any replica may call this at any time. A report is stored, and its channels are told, once.

    A caller that comes often keeps `setbacks` between its calls, so that a failing report is tried ever more rarely.
    """
    setbacks = {} if setbacks is None else setbacks
    with rollout.view() as view:
        made = {key for (key,) in view.db.rows("SELECT occasion FROM drift_reports WHERE rollout = ?", view.state.id)}
        due = [*(each for each in _weeks(view) if each.key not in made), *_changes(view, made)]
    for occasion in sorted(due, key=lambda each: each.period[1]):
        setback = setbacks.get(occasion.key)
        if setback and rollout.clock() < setback.retry_at:
            continue
        try:
            _store(rollout, occasion, _build(rollout, occasion))
        except Exception:
            wait = min(2 * setback.wait, _LONGEST_WAIT) if setback else MINUTE
            setbacks[occasion.key] = Setback(wait, rollout.clock() + wait)
            message = "%s: the drift report %r failed, and is tried again in %s"
            log.exception(message, rollout.name, occasion.title, format_duration(wait))


def list_reports(view: View, limit: int = 100, offset: int = 0) -> list[DriftSummary]:
    """The newest first."""
    sql = "SELECT id, at, title, finding, headline FROM drift_reports WHERE rollout = ? ORDER BY id DESC"
    rows = view.db.rows(f"{sql} LIMIT ? OFFSET ?", view.state.id, limit, offset)
    return [DriftSummary(id, format_time(at), *rest) for id, at, *rest in rows]


def load_report(view: View, id: int) -> DriftReport:
    sql = "SELECT body FROM drift_reports WHERE rollout = ? AND id = ?"
    if not 0 < id < 2**31 or (body := view.db.value(sql, view.state.id, id)) is None:
        raise NotFound(f"there is no drift report {id}")
    return DriftReport.model_validate_json(body)


def _build(rollout: Rollout, occasion: Occasion) -> DriftReport:
    sides = (occasion.baseline, occasion.candidate)
    with rollout.view() as view:
        return build_drift(view, *sides, pinned=occasion.pinned, title=occasion.title, period=occasion.period)


def _store(rollout: Rollout, occasion: Occasion, report: DriftReport) -> None:
    with rollout.transaction() as tx:
        if tx.db.value("SELECT 1 FROM drift_reports WHERE rollout = ? AND occasion = ?", tx.state.id, occasion.key):
            return
        row = DriftRow(
            rollout=tx.state.id,
            occasion=occasion.key,
            at=tx.now,
            title=report.title,
            finding=report.finding,
            headline=report.summary[0],
            body=report.model_dump_json(),
        )
        tx.db.session.add(row)
        tx.db.flush()
        tx.record("drift_report", report=row.id, title=report.title, finding=report.finding)
        path = f"/rollouts/{rollout.name}/drift/{row.id}"
        text = " ".join([f"{report.title}.", *report.summary])
        tx.notify("drift_report", text, report=row.id, finding=report.finding, path=path)


def _weeks(view: View) -> Iterator[Occasion]:
    """A week's tasks are the last seven days of those whose window has closed."""
    state, contract = view.state, view.state.contract
    [(began, revised)] = view.db.rows("SELECT min(at), max(at) FROM revisions WHERE rollout = ?", state.id)
    first_task = view.db.value("SELECT min(at) FROM tasks WHERE rollout = ?", state.id)
    latest = view.db.value(
        "SELECT max(occasion) FROM drift_reports WHERE rollout = ? AND occasion LIKE ?", state.id, "week %"
    )
    # When the clocks change, a week is an hour longer or shorter. No hour may fall between two reports.
    dues = [contract.drift.last_due(view.now)]
    while len(dues) < _MOST_WEEKS + 2:
        dues.append(contract.drift.last_due(dues[-1] - 1))
    for due, previous, before_that in zip(dues, dues[1:], dues[2:], strict=False):
        key = f"week {format_time(due)}"
        # A change of the day or hour must not bring past weeks round again.
        if due <= began or (due <= revised and key <= (latest or "")):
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
        yield Occasion(key, f"The week of {this}", last, this, (previous, due), pinned)


def _changes(view: View, made: set[str]) -> Iterator[Occasion]:
    state, contract = view.state, view.state.contract
    revisions = view.db.rows("SELECT at, document FROM revisions WHERE rollout = ? ORDER BY number", state.id)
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
        baseline, candidate = Side(old, since=since, until=until), Side(new, since=began, until=until)
        yield Occasion(key, f"{new} against {old}", baseline, candidate, (at, view.now))


def _last_decided(view: View, version: str, before: float) -> float:
    """After a stop or a restore, that may be long before the change was recorded."""
    sql = f"SELECT at FROM tasks t WHERE rollout = ? AND at < ? AND {_DECIDED_BY} ORDER BY at DESC LIMIT 1"
    return float(view.db.value(sql, view.state.id, before, version) or before)


def _backlog_began(view: View, version: str, since: float, change: float) -> float:
    """Tasks that waited in a topic are older than the change, though they were read after it.

    Those before the first that the new version decided were the old one's, and would count as the new one's errors.
    """
    # A version may have decided tasks as a candidate, before the contract named it. A model is new when first seen.
    known = view.state.versions.get(version)
    named, names = ("", []) if known and known.family else ("AND version = ?", [version])
    sql = f"""SELECT at FROM tasks t WHERE rollout = ? AND at >= ? AND at < ? AND {_DECIDED_BY} {named}
              ORDER BY at LIMIT 1"""
    return float(view.db.value(sql, view.state.id, since, change, version, *names) or change)


def _under_last_model(state: State, family: str, at: float, new: str) -> str:
    """What a version was called under the newest model that it had before a change."""
    members = [each for each in state.versions.values() if each.family == family and each.label != new]
    earlier = [each for each in members if each.began_at < at]
    return max(earlier, key=lambda each: each.began_at).label if earlier else family
