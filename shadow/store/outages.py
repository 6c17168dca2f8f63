"""Why the calls of an agent or a judge are being put off, for the replicas that do not make them."""

from typing import NamedTuple

from shadow.redaction import PrivacySettings, Redactor
from shadow.store.bulk import insert
from shadow.store.sql import Connection


class Outage(NamedTuple):
    since: float
    cause: str


def note_outage(db: Connection, rollout: int, account: str, now: float, cause: str | None) -> None:
    """`None` ends it. The cause may quote a server."""
    if cause is None:
        db.run("DELETE FROM outages WHERE rollout = ? AND account = ?", rollout, account)
    else:
        row = (rollout, account, now, Redactor(PrivacySettings()).text(cause))
        anew = "(rollout, account) DO UPDATE SET cause = excluded.cause"
        insert(db, "outages", "rollout, account, since, cause", [row], anew)


def load_outages(db: Connection, rollout: int) -> dict[str, Outage]:
    rows = db.rows("SELECT account, since, cause FROM outages WHERE rollout = ?", rollout)
    return {account: Outage(since, cause) for account, since, cause in rows}
