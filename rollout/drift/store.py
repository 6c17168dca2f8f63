"""The stored drift reports. Only this module writes their table."""

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import select

from rollout.drift.tables import DRIFT_REPORTS, DriftRow
from rollout.rollout import Rollout
from rollout.state.transaction import Transaction, View
from shadow.errors import NotFound
from shadow.json_values import dump_json
from shadow.store.records import erased_in
from shadow.store.sql import rows_of
from shadow.times import format_time

if TYPE_CHECKING:
    from rollout.drift.model import DriftReport

#: A stored edit has only its description. The argument that it names may be a customer's word, such as a guest's name.
_ARGUMENT = re.compile(r"\Achanged the .* of ", re.DOTALL)


@dataclass(frozen=True, slots=True)
class DriftSummary:
    """A report's line in the list of them."""

    id: int
    at: str
    title: str
    finding: str
    headline: str


def list_reports(view: View, limit: int = 100, offset: int = 0) -> list[DriftSummary]:
    """List the stored reports, the newest first."""
    query = select(*DRIFT_REPORTS.c["id", "at", "title", "finding", "headline"]).order_by(DRIFT_REPORTS.c.id.desc())
    rows = view.db.rows(query.where(rows_of(DRIFT_REPORTS, view.state.id)).limit(limit).offset(offset))
    return [DriftSummary(id, format_time(at), *rest) for id, at, *rest in rows]


def load_report(view: View, id: int) -> "DriftReport":
    from rollout.drift.model import DriftReport  # It is slow to import, and `serve` starts without it.

    if not 0 < id < 2**31 or (body := _body(view, id)) is None:
        raise NotFound(f"there is no drift report {id}")
    return DriftReport.model_validate_json(body)


def reported_occasions(view: View) -> set[str]:
    """Give the keys of the occasions that have their report."""
    return set(view.db.column(select(DRIFT_REPORTS.c.occasion).where(rows_of(DRIFT_REPORTS, view.state.id))))


def store_report(tx: Transaction, occasion: str, report: "DriftReport") -> None:
    """Store a report and announce it, unless another replica has stored one for this occasion."""
    if occasion in reported_occasions(tx):
        return
    row = DriftRow(
        rollout=tx.state.id,
        occasion=occasion,
        at=tx.now,
        title=report.title,
        finding=report.finding,
        headline=report.summary[0],
        body=report.model_dump_json(),
    )
    tx.db.session.add(row)
    tx.db.flush()
    tx.record("drift_report", report=row.id, title=report.title, finding=report.finding)
    text = " ".join([f"{report.title}.", *report.summary, *([report.advice.summary] if report.advice else [])])
    path = f"/rollouts/{report.name}/drift/{row.id}"
    tx.notify("drift_report", text, report=row.id, finding=report.finding, path=path)


def erase_quotes(rollout: Rollout) -> int:
    """Take the words of erased tasks out of the stored reports, and say how many reports changed."""
    with rollout.view() as view:
        stored = select(DRIFT_REPORTS.c.id).where(rows_of(DRIFT_REPORTS, view.state.id))
        ids = view.db.column(stored) if view.state.has_erased else []
        quoting = [id for id in ids if _without_erased_quotes(view, id)]
    for id in quoting:
        with rollout.transaction() as tx:
            if body := _without_erased_quotes(tx, id):
                tx.db.run(DRIFT_REPORTS.update().where(DRIFT_REPORTS.c.id == id).values(body=body))
    return len(quoting)


def _without_erased_quotes(view: View, id: int) -> str | None:
    """An edit keeps its count. Its words go with its examples, as they may be found in no other task."""
    report = json.loads(stored := _body(view, id) or "")
    spots = (report.get("advice") or {}).get("fix_first", [])
    edits = [*report["edits"], *(group for spot in spots for group in spot["changes"])]
    quoted = [(group, {each["task_id"] for each in group["examples"]}) for group in edits]
    erased = erased_in(view.db, view.state.id, "tasks", [id for _, ids in quoted for id in ids])
    for group, ids in quoted:
        if ids & erased or not ids:
            group["examples"] = []
            unnamed = _ARGUMENT.sub("changed an argument of ", group["description"])
            group["description"] = "an edit whose text is erased" if group["kind"] == "text" else unnamed
    return dump_json(report) if report != json.loads(stored) else None


def _body(view: View, id: int) -> str | None:
    body: str | None = view.db.value(select(DRIFT_REPORTS.c.body).where(rows_of(DRIFT_REPORTS, view.state.id, id=id)))
    return body
