"""Why the calls of an agent or a judge are being put off, for the replicas that do not make them."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from shadow.redaction import PrivacySettings, Redactor
from shadow.store.sql import ROLLOUT, Connection, Prepared, rows_of
from shadow.store.tables import OUTAGES

_END = Prepared(OUTAGES.delete().where(rows_of(OUTAGES, ROLLOUT, account=bindparam("account"))))


class Outage(NamedTuple):
    since: float
    cause: str


def note_outage(db: Connection, rollout: int, account: str, now: float, cause: str | None) -> None:
    """Store an outage's latest cause, redacted since it may quote a server. `None` ends the outage."""
    if cause is None:
        db.run(_END, rollout=rollout, account=account)
    else:
        row = (rollout, account, now, Redactor(PrivacySettings()).text(cause))
        db.insert(OUTAGES, "rollout, account, since, cause", [row], _with_new_cause)


def load_outages(db: Connection, rollout: int) -> dict[str, Outage]:
    """The outages that have not ended, by version or by `judge_account`."""
    rows = db.rows(select(*OUTAGES.c["account", "since", "cause"]).where(rows_of(OUTAGES, rollout)))
    return {account: Outage(since, cause) for account, since, cause in rows}


def _with_new_cause(_stored: Any, new: Any) -> dict[str, Any]:
    return {"cause": new["cause"]}
