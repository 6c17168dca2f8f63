"""The order of one subject's grants. It is read from the database, so it holds for any number of dispatchers."""

from sqlalchemy import bindparam, select

from rollout.grants.grants import AWAITS_RECEIPT, IS_OPEN, IS_UNDONE
from rollout.state.tables import GRANTS
from rollout.state.transaction import View
from shadow.store.sql import IDS, ROLLOUT, Prepared, rows_of
from shadow.store.tables import TASKS

#: Seconds after which a tentative grant is taken for lost, and holds up no other.
_CONFIRMED_WITHIN = 30

_HOLDS_ITS_PLACE = GRANTS.c.is_tentative.is_(None) | (GRANTS.c.at > bindparam("lately"))
_GRANTS = select(*GRANTS.c["id", "task_id", "at"]).where(rows_of(GRANTS, ROLLOUT))
_LATELY_REDEEMED = _GRANTS.where(GRANTS.c.ended_at > bindparam("since"))
_OPEN = Prepared(_GRANTS.where(IS_OPEN, GRANTS.c.expires_at > bindparam("now"), _HOLDS_ITS_PLACE))
#: A write of these is under way, or got no answer and may yet take effect. Two queries, for the two partial indexes.
_IN_DOUBT = (
    Prepared(_LATELY_REDEEMED.where(AWAITS_RECEIPT)),
    Prepared(_LATELY_REDEEMED.where(IS_UNDONE, GRANTS.c.went == "partial")),
)
_TASKS = Prepared(select(*TASKS.c["id", "at", "subject", "thread"]).where(rows_of(TASKS, ROLLOUT, id=IDS)))


def predecessors(view: View) -> dict[str, str]:
    """For each open grant that has to wait, the grant just ahead of it. A task with no subject goes by its thread.

    A grant in doubt stays ahead for `grant_ttl` after its redemption. So whatever was waiting for it by then goes to
    a person sooner than past it, and yet a lost receipt does not shut a customer out for good.
    """
    db, rollout, since = view.db, view.state.id, view.now - view.state.contract.grant_ttl
    unused = db.rows(_OPEN, rollout=rollout, now=view.now, lately=view.now - _CONFIRMED_WITHIN)
    begun = [row for query in _IN_DOUBT for row in db.rows(query, rollout=rollout, since=since)]
    rows = db.rows(_TASKS, rollout=rollout, ids=[task_id for _, task_id, _ in (*begun, *unused)])
    came_at = {id: at for id, at, _, _ in rows}
    lines = {id: (subject, None if subject else thread) for id, _, subject, thread in rows if subject or thread}
    last = {lines[task_id]: id for id, task_id, _ in begun if task_id in lines}
    # The grants of one batch have the same time.
    queue = sorted((at, came_at[task_id], task_id, id) for id, task_id, at in unused if task_id in lines)
    ahead = {}
    for _, _, task_id, id in queue:
        if (line := lines[task_id]) in last:
            ahead[id] = last[line]
        last[line] = id
    return ahead
