"""Which tasks a browser session has taken from the queue of readings."""

import hmac

from rollout.control.readings import CLAIM_LASTS
from rollout.control.rollout import Rollout
from rollout.control.turn import View
from rollout.web.pages import SESSION, Visit
from shadow.store.bulk import insert


def holder_of(visit: Visit) -> str:
    """One for each session, since two people may share a token. It is stored, so it gives no secret away."""
    return "console:" + hmac.new(visit.request.cookies[SESSION].encode(), b"holder", "sha256").hexdigest()[:32]


def take_back(rollout: Rollout, holder: str, task_id: str, version: str) -> None:
    """Hold this task instead of any other. Once its reading is withdrawn, it would go to the next reader who asks."""
    with rollout.turn() as turn:
        turn.tx.run(
            "DELETE FROM claims WHERE rollout = ? AND (holder = ? OR until <= ?)", turn.state.id, holder, turn.now
        )
        row = (turn.state.id, task_id, version, holder, turn.now + CLAIM_LASTS)
        insert(turn.tx, "claims", "rollout, task_id, version, holder, until", [row])


def others_are_reading(view: View, holder: str, version: str | None) -> bool:
    sql = "SELECT DISTINCT version FROM claims WHERE rollout = ? AND holder <> ? AND until > ?"
    return any(version in (None, label) for (label,) in view.tx.rows(sql, view.state.id, holder, view.now))
