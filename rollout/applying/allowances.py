"""The stored allowances, and who is bound by them."""

import json
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import select

from rollout.contract.allowance import Allowance
from rollout.contract.model import Contract
from rollout.ladder.revisions import mistaken_for
from rollout.rollout import Rollout
from rollout.state.tables import ALLOWANCES
from rollout.state.transaction import rollout_names
from shadow.errors import InputError, NotAllowed, NotFound
from shadow.store.database import Database
from shadow.store.sql import Connection, overwrite
from shadow.times import format_time


class Applicant(NamedTuple):
    """Whoever changes a contract."""

    name: str
    #: The admin and whoever has the database are not held to an allowance.
    is_bound: bool = False
    #: Their token or group names this very rollout, so the platform team means it to exist.
    may_create: bool = False


class StoredAllowance(BaseModel):
    allowance: Allowance
    set_at: str
    set_by: str
    #: What the present contract names beyond it. That stays in force, and no team can apply it again.
    overstepped: list[str]


def set_allowance(database: Database, allowance: Allowance, actor: str, now: float) -> StoredAllowance:
    """Store it in place of any other. Its rollout need not exist yet."""
    with database.write() as db:
        if twin := mistaken_for(allowance.rollout, names := rollout_names(db)):
            raise InputError(f'an allowance for "{allowance.rollout}" would not hold for "{twin}"; write that exactly')
        if allowance.rollout not in names:
            _store(db, allowance, actor, now)
    if allowance.rollout in names:
        with Rollout(database, allowance.rollout).transaction() as tx:
            _store(tx.db, allowance, actor, now)
            tx.record("allowance_set", actor, allowance=allowance.model_dump(mode="json", exclude_defaults=True))
    return show_allowance(database, allowance.rollout)


def show_allowance(database: Database, name: str) -> StoredAllowance:
    with database.read() as db:
        rows, exists = _rows(db, name), name in rollout_names(db)
    for document, at, by in rows:
        allowance = Allowance.model_validate_json(document)
        overstepped = allowance.overstepped_by(Rollout(database, name).in_force()[1]) if exists else []
        return StoredAllowance(allowance=allowance, set_at=format_time(at), set_by=by, overstepped=overstepped)
    raise NotFound(_has_none(name))


def why_not_allowed(db: Connection, contract: Contract, applicant: Applicant, *, is_new: bool) -> list[str]:
    """Each thing that keeps the applicant from applying this contract."""
    if not applicant.is_bound:
        return []
    for document, *_ in _rows(db, contract.name):
        return Allowance.model_validate_json(document).overstepped_by(contract)
    if is_new and applicant.may_create:
        return Allowance(rollout=contract.name).overstepped_by(contract)
    return [_has_none(contract.name)]


def require_allowed(db: Connection, contract: Contract, applicant: Applicant, *, is_new: bool) -> None:
    if causes := why_not_allowed(db, contract, applicant, is_new=is_new):
        lines = [
            f"{applicant.name} may not apply this contract, and nothing is changed:",
            *(f"- {it}" for it in causes),
        ]
        advice = "The platform team can allow it. `greenroom allowance of CONTRACT` prints what to ask them for."
        raise NotAllowed("\n".join([*lines, advice]))


def begin_allowance(db: Connection, name: str, actor: str, now: float) -> None:
    """A rollout that a team has made stays theirs to change, with an empty allowance unless it has one."""
    if not _rows(db, name):
        _store(db, Allowance(rollout=name), actor, now)


def _has_none(name: str) -> str:
    return f"{name} has no allowance, so only the admin may change its contract"


def _rows(db: Connection, name: str) -> list[tuple[str, float, str]]:
    return db.rows(select(*ALLOWANCES.c["document", "set_at", "set_by"]).where(ALLOWANCES.c.name == name))


def _store(db: Connection, allowance: Allowance, actor: str, now: float) -> None:
    document = json.dumps(allowance.model_dump(mode="json", exclude_defaults=True))
    db.insert(ALLOWANCES, "name, document, set_at, set_by", [(allowance.rollout, document, now, actor)], overwrite)
