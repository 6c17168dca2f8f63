"""What people do about dead letters: try them again under the contract as it is now, or give them up."""

from collections.abc import Collection
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from comparators.evidence.counters import compare_all_with
from consumers.batches import OF_A_TRACE, Batch, sign
from consumers.dead_letters import Waiting, dismiss_letters, is_kept, load_waiting, reject_again, storing_again
from consumers.mapping.mapper import Mapper
from rollout.ladder.commands import Words
from rollout.pipeline.arrivals import screen
from rollout.pipeline.erasure import erase_arrivals
from rollout.pipeline.ingest import ingest
from rollout.rollout import Rollout
from rollout.state.transaction import Transaction
from shadow.errors import InputError, NotFound
from shadow.json_values import storable

_PAGE = 50
_IDS_LOGGED = 100


class Retried(NamedTuple):
    tried: int
    still_rejected: int


def retry_dead_letters(rollout: Rollout) -> Retried:
    """Read every waiting dead letter again under the present contract, and store those that now pass."""
    tried = rejected = 0
    after = ""
    while True:
        with rollout.transaction() as tx:
            letters = load_waiting(tx.db, tx.state.id, after, _PAGE)
            if not letters:
                if rejected < tried:
                    compare_all_with(tx.db, tx.state.id, "in_gap", "window_in_gap")
                return Retried(tried, rejected)
            rejected += len(letters) - _try_again(tx, letters)
        tried, after = tried + len(letters), letters[-1].id


def dismiss_dead_letters(rollout: Rollout, ids: Collection[str] | None, actor: str, reason: str) -> int:
    """Give up these, or else all, and say how many that was."""
    try:
        reason = TypeAdapter(Words).validate_python(reason)
    except ValidationError as error:
        raise InputError(f"give a reason: {error.errors()[0]['msg']}") from None
    ids = ids and {storable(id) for id in ids}
    with rollout.transaction() as tx:
        dismissed = dismiss_letters(tx.db, tx.state.id, ids)
        if unknown := set(ids or ()).difference(dismissed):
            raise NotFound(f"no dead letter with the id {min(unknown)[:40]} is waiting, so none was dismissed")
        if dismissed:
            compare_all_with(tx.db, tx.state.id, "in_gap", "window_in_gap")
            ids = dismissed[:_IDS_LOGGED]
            tx.record("dead_letters_dismissed", actor, reason=reason, letters=len(dismissed), ids=ids)
    return len(dismissed)


def _try_again(tx: Transaction, letters: list[Waiting]) -> int:
    """Say how many are rejected no more."""
    mapper = Mapper(tx.state.contract.inputs, tx.state.contract.outcomes)
    batch, mended = Batch(), []
    for letter in letters:
        read = screen(tx, _read(mapper, letter))
        batch.records += read.records
        # The kinds that share a topic each have their own letter. A rejection without one must not be lost.
        faults = [
            each
            for each in read.rejections
            if each.kind == letter.rejection.kind or not is_kept(tx.db, tx.state.id, each)
        ]
        if faults:
            reject_again(tx.writer, letter.id, faults[0])
            if tx.state.has_erased:
                erase_arrivals(tx.writer, Batch(rejections=faults))
        else:
            mended.append(letter)
    with storing_again(tx.writer, mended):
        ingest(tx, batch)
    return len(mended)


def _read(mapper: Mapper, letter: Waiting) -> Batch:
    """A record that states no time has that of its arrival, or an old task could go live as a new one."""
    rejection, batch = letter.rejection, Batch()
    if rejection.topic == OF_A_TRACE:  # Its spans are not kept, and have to be sent again.
        return Batch(rejections=[rejection])
    if rejection.topic in mapper.topics:
        mapper.read_topic(rejection.topic or "", rejection.payload, rejection.place, batch, None)
    else:
        mapper.read(rejection.kind, rejection.payload, rejection.place, batch)
    batch.records = [(record, letter.arrived_at) for record, _ in batch.records]
    if rejection.sender:
        sign(batch, rejection.sender)
    return batch
