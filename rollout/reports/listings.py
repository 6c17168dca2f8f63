"""Grants, held decisions and the audit log, as the API and `--json` list them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from sqlalchemy import ColumnElement, true

from comparators.actions import writes
from rollout.grants.grants import AWAITS_RECEIPT, IS_OPEN, Grant, decisions_of, describe, load_grants
from rollout.grants.held import list_handed_back, list_held
from rollout.grants.order import predecessors
from rollout.reports.task import redacted
from rollout.reports.timeline import newest_entries
from rollout.state.audit import AuditEntry, Verification, read_entries
from rollout.state.tables import GRANTS
from rollout.state.transaction import View
from shadow.json_values import load_json
from shadow.redaction import Redactor
from shadow.times import format_time

GrantFilter = Literal["open", "tentative", "unknown", "redeemed", "expired", "revoked", "halted", "handed_back"]

Item = dict[str, Any]


def grants(view: View, state: GrantFilter | None = None, limit: int = 100, offset: int = 0) -> list[Item]:
    """List the grants in a state. Open ones are a queue of work, so their oldest is first. Otherwise the newest is."""
    is_over = GRANTS.c.expires_at <= view.now
    conditions: dict[GrantFilter | None, ColumnElement[bool]] = {
        None: true(),
        "open": IS_OPEN & ~is_over & GRANTS.c.is_tentative.is_(None),
        "tentative": IS_OPEN & ~is_over & GRANTS.c.is_tentative,
        "unknown": AWAITS_RECEIPT,
        "expired": (GRANTS.c.state == "expired") | (IS_OPEN & is_over),
    }
    order = (GRANTS.c.at if state == "open" else GRANTS.c.at.desc(), GRANTS.c.id)
    if state == "handed_back":
        found = list_handed_back(view, limit, offset)
    else:
        condition = conditions.get(state, GRANTS.c.state == state)
        found = load_grants(view, condition, order=order, limit=limit, offset=offset)
    decisions, tools = decisions_of(view, found), view.state.contract.tools
    ahead = predecessors(view) if any(grant.state == "open" for grant in found) else {}
    return [
        _grant(grant, view.now)
        # Enough for a dispatcher to know that it cannot carry one out, and none of the customer's text.
        | {
            "tools": [action.tool for action in writes(decisions[grant.task_id].actions or [], tools)],
            "has_text": bool(decisions[grant.task_id].text),
            "waits_for": ahead.get(grant.id),
        }
        for grant in found
    ]


def held(view: View, limit: int = 100) -> list[Item]:
    """List the decisions that wait for approval, with their text and writes redacted."""
    items = []
    for each in list_held(view, limit):
        described = describe(view, "held", redacted(each.decision, Redactor(view.state.contract.privacy)), None)
        proposal = {key: described[key] for key in ("task_id", "version", "behaviour", "text", "actions")}
        items.append(proposal | {"reason": each.reason, "at": format_time(each.at)})
    return items


def audit(view: View, event: str | None = None, limit: int = 100, offset: int = 0) -> list[Item]:
    """List the audit log's entries, or those of one event, the newest first and redacted."""
    entries = newest_entries(view, event, limit, offset=offset)
    return [_entry(each, Redactor(view.state.contract.privacy)) for each in entries]


def audit_lines(view: View, after: int = 0) -> Iterator[tuple[int, str]]:
    """Give each row's number, and the row as a line of JSON that holds exactly what was hashed, in ASCII."""
    for entry in read_entries(view.db, view.state.id, after):
        yield entry.number, json.dumps(entry._asdict()) + "\n"


def verification(found: Verification) -> Item:
    breaks = [{"number": number, "cause": cause} for number, cause in found.breaks]
    return {"intact": not breaks, "entries": found.entries, "head": found.head, "breaks": breaks}


def _grant(grant: Grant, now: float) -> Item:
    at = format_time(grant.at)
    return {
        "grant": grant.id,
        "task_id": grant.task_id,
        "version": grant.version,
        "state": grant.state_at(now),
        "went": grant.went,
        "at": at,
        "expires_at": format_time(grant.expires_at),
        "authority": {"stage": grant.stage, "revision": grant.revision, "by": grant.approved_by, "at": at},
    }


def _entry(entry: AuditEntry, redactor: Redactor) -> Item:
    item = entry._asdict()
    # A row that was tampered with is shown as it is.
    with suppress(ValueError, OverflowError, TypeError):
        item["details"] = load_json(entry.details)
        item["at"] = format_time(entry.at)
    if isinstance(item["details"], dict):
        item["details"] = redactor.reasons(item["details"])
    return item
