"""Saying what a contract would do, and putting it in force."""

from collections.abc import Callable
from contextlib import suppress

from rollout.access.tokens import log_tokens_of
from rollout.applying.allowances import Applicant, begin_allowance, require_allowed, why_not_allowed
from rollout.applying.effects import ContractDiff, effects_of_creating, revise_and_tell
from rollout.applying.proposals import ProposedContract, answer_proposal, propose
from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract
from rollout.contract.reach import uses_of
from rollout.ladder.revisions import check_name, is_revised, mark_applied, revert
from rollout.rollout import Rollout
from rollout.state.transaction import Transaction, rollout_names
from shadow.errors import Refused
from shadow.store.database import Database


class _Undone(Exception):
    """Ends a transaction that was only a rehearsal."""


def diff_contract(database: Database, file: ContractFile, applicant: Applicant) -> ContractDiff:
    """What applying it would do now. It is done, and then rolled back."""
    contract = file.contract
    with database.read() as db:
        is_new = _is_new(rollout_names(db), contract)
        not_allowed = why_not_allowed(db, contract, applicant, is_new=is_new)
    if is_new:
        effects = effects_of_creating(contract)
    else:
        with suppress(_Undone), Rollout(database, contract.name).transaction() as tx:
            effects = revise_and_tell(tx, file, applicant.name, None)
            raise _Undone
    return effects.model_copy(update={"not_allowed": not_allowed})


def apply_contract(database: Database, file: ContractFile, applicant: Applicant, reason: str) -> ContractDiff:
    """Put it in force, or change nothing. Nothing that it names is touched before it is known to be allowed."""
    with database.read() as db:
        require_allowed(db, file.contract, applicant, is_new=_is_new(rollout_names(db), file.contract))
    if _is_for_a_worker(file.contract):
        return propose(database, file.document, applicant, reason)
    return _store(database, file, applicant, reason)


def store_proposal(database: Database, file: ContractFile, proposal: ProposedContract) -> None:
    """For the worker that has tried it out."""

    def answer(tx: Transaction, effects: ContractDiff) -> None:
        if not answer_proposal(tx.db, proposal, effects):
            raise Refused("whoever applied it has stopped waiting")

    _store(database, file, proposal.applicant, proposal.reason, answer)


def revert_contract(rollout: Rollout, file: ContractFile, applicant: Applicant, reason: str) -> str:
    """Bring back an earlier revision, which needs no trying out. An allowance binds it like any other."""
    with rollout.transaction() as tx:
        require_allowed(tx.db, file.contract, applicant, is_new=False)
        is_changed, done = is_revised(tx, file), revert(tx, file, applicant.name, reason)
        # A team cannot bring the old file back, and a replica that waits for it is not ready for any team.
        if is_changed and applicant.is_bound:
            mark_applied(tx, applicant.name, reason)
        return done


def _store(
    database: Database,
    file: ContractFile,
    applicant: Applicant,
    reason: str,
    before_commit: Callable[[Transaction, ContractDiff], None] = lambda *_: None,
) -> ContractDiff:
    contract = file.contract
    with database.read() as db:
        is_new = contract.name not in rollout_names(db)
    with Rollout(database, contract.name).transaction(create=file) as tx:
        # Again, since the allowance may have been narrowed, or the rollout made from a file, in the meantime.
        is_new = is_new and tx.state.stated == contract
        require_allowed(tx.db, contract, applicant, is_new=is_new)
        effects = revise_and_tell(tx, file, applicant.name, reason or None)
        mark_applied(tx, applicant.name, reason)
        if is_new:
            effects = effects_of_creating(contract)
            log_tokens_of(tx, contract.name)
        if is_new and applicant.is_bound:
            begin_allowance(tx.db, contract.name, applicant.name, tx.now)
        before_commit(tx, effects)
    return effects


def _is_new(names: list[str], contract: Contract) -> bool:
    check_name(contract.name, names)
    return contract.name not in names


def _is_for_a_worker(contract: Contract) -> bool:
    """Whether it names anything that could be wrong or missing where the workers run."""
    return bool(contract.judges or contract.required) or any(use.kind != "services" for use in uses_of(contract))
