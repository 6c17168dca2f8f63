"""A contract on its way to a worker, which alone can try it out, and the answer on its way back.

A rollout has one at a time. It is stored with its answer in one commit, or withdrawn, so none applies after its
sender was told that it did not.
"""

import json
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, select

from rollout.applying.allowances import Applicant
from rollout.applying.effects import ContractDiff
from rollout.state.tables import PROPOSALS
from shadow.errors import Refused, Unavailable
from shadow.store.database import Database
from shadow.store.sql import Connection, Prepared

#: Seconds for a worker to take it, and to answer. The second is less than the minute for which proxies commonly wait.
TAKEN_WITHIN, ANSWERED_WITHIN = 10.0, 50.0

_POLL = 0.1
_UNTAKEN = Prepared(select(*PROPOSALS.c["id", "asked"]).where(~PROPOSALS.c.is_taken))


@dataclass(frozen=True, slots=True)
class ProposedContract:
    id: str
    document: dict[str, Any]
    applicant: Applicant
    reason: str


def propose(database: Database, document: dict[str, Any], applicant: Applicant, reason: str) -> ContractDiff:
    """Wait until a worker has stored the contract. Raises `Refused` if it found a fault, or if none did in time."""
    id, name, began = secrets.token_hex(16), document["name"], time.time()
    row = (name, id, json.dumps([document, applicant, reason]), began + 2 * ANSWERED_WITHIN, False)
    with database.write() as db:
        db.run(PROPOSALS.delete().where(PROPOSALS.c.until < began))  # Left by a process that was killed.
        if not db.insert(PROPOSALS, "name, id, asked, until, is_taken", [row]):
            raise Refused(f"another contract for {name} is being tried out; try again in a minute")
    while _is_awaited(database, id, time.time() - began):
        time.sleep(_POLL)
    with database.write() as db:
        ended = db.rows(PROPOSALS.delete().where(PROPOSALS.c.id == id).returning(*PROPOSALS.c["is_taken", "answer"]))
    is_taken, answer = ended[0] if ended else (False, None)
    if answer is None:
        late = f"the worker took more than {ANSWERED_WITHIN:.0f} seconds to try the contract out"
        absent = "a worker has to try out this contract's agents, topics and channels, and no `greenroom serve` did"
        raise Refused(f"{late if is_taken else absent}; nothing is changed")
    if isinstance(answered := json.loads(answer), str):
        raise Refused(f"{answered}\nThe contract is refused, and nothing is changed.")
    return ContractDiff.model_validate(answered)


def take_proposals(database: Database) -> list[ProposedContract]:
    """Those that no other worker has taken."""
    with database.read() as db:
        waiting = db.rows(_UNTAKEN)
    taken = []
    for id, asked in waiting:
        with database.write() as db:
            mine = PROPOSALS.update().where(PROPOSALS.c.id == id, ~PROPOSALS.c.is_taken, _is_in_time())
            if db.run(mine.values(is_taken=True)):
                document, applicant, reason = json.loads(asked)
                taken.append(ProposedContract(id, document, Applicant(*applicant), reason))
    return taken


def answer_proposal(db: Connection, proposal: ProposedContract, answer: ContractDiff | str) -> bool:
    """Say what storing it did, or why it is refused. False if nobody waits for that any more."""
    written = json.dumps(answer) if isinstance(answer, str) else answer.model_dump_json()
    awaited = PROPOSALS.update().where(PROPOSALS.c.id == proposal.id, PROPOSALS.c.answer.is_(None), _is_in_time())
    return bool(db.run(awaited.values(answer=written)))


def refuse_proposal(database: Database, proposal: ProposedContract, cause: str) -> None:
    """If the database is away, its sender gives up waiting, which comes to the same."""
    with suppress(Unavailable), database.write() as db:
        answer_proposal(db, proposal, cause)


def _is_in_time() -> ColumnElement[bool]:
    return PROPOSALS.c.until >= time.time()


def _is_awaited(database: Database, id: str, waited: float) -> bool:
    with database.read() as db:
        rows = db.rows(select(*PROPOSALS.c["is_taken", "answer"]).where(PROPOSALS.c.id == id))
    return any(answer is None and waited < (ANSWERED_WITHIN if is_taken else TAKEN_WITHIN) for is_taken, answer in rows)
