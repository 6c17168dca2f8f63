"""A stored rollout, and the two ways to it: a view to read, and a transaction to change."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import reduce
from typing import Any, Self, TypeVar

from sqlalchemy import bindparam, func, select

from comparators.evidence.counters import due_tasks
from consumers.batches import Batch
from consumers.traces.spool import has_old_spans, has_runs
from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract
from rollout.grants.admission import Admission, answer
from rollout.grants.gaps import halt_after_restore
from rollout.grants.grants import Redemption, confirm, expire_grants, has_expired_grants, redeem
from rollout.grants.incidents import raise_veto
from rollout.ladder.assessment import assess
from rollout.ladder.commands import COMMANDS, Order
from rollout.ladder.controller import has_work, take_step
from rollout.ladder.outlines import changed_outlines, store_outlines
from rollout.ladder.revisions import begin_serving, create_rollout, revise
from rollout.pipeline.ingest import PAGE, ingest, settle
from rollout.pipeline.replay import replay_history
from rollout.pipeline.replay_dates import Misdated
from rollout.pipeline.traces import ingest_runs
from rollout.policy.terms import held
from rollout.policy.vetoes import Veto
from rollout.state.actors import GREENROOM
from rollout.state.audit import Verification, verify_chain
from rollout.state.halts import PATIENCE, HaltRequest, Overtaken, halt_at_once, strike_off, waiting_halts
from rollout.state.ladders import show_as_halted
from rollout.state.restores import Witness
from rollout.state.state import State, stored_contract
from rollout.state.tables import AUDIT, LADDERS, REVISIONS
from rollout.state.transaction import Transaction, View, find_rollout, rollout_names
from shadow.errors import Refused, Unavailable
from shadow.records import Decision, Record, Task
from shadow.store.database import Database, holding
from shadow.store.slices import Slicer
from shadow.store.sql import Connection, Prepared, rows_of
from shadow.store.tables import ROLLOUTS
from shadow.telemetry.conventions import Origin
from shadow.times import Clock

T = TypeVar("T")

#: The records of one commit while no other rollout is asked anything. The first that is may have to wait for it.
_MOST_RECORDS = 2 * PAGE

_IN_FORCE = Prepared(
    select(*REVISIONS.c["number", "document"])
    .join_from(ROLLOUTS, LADDERS, LADDERS.c.rollout == ROLLOUTS.c.id)
    .join(REVISIONS, REVISIONS.c.rollout == ROLLOUTS.c.id)
    .where(ROLLOUTS.c.name == bindparam("name"))
    .where(REVISIONS.c.number >= func.coalesce(LADDERS.c.loosened_since, LADDERS.c.revision))
    .order_by(REVISIONS.c.number)
)


def heed_all_halts(database: Database, clock: Clock) -> None:
    """After a long write, carry out the halts that have waited for it. There may be no service to do so."""
    with database.read() as db:
        names = [name for name in rollout_names(db) if waiting_halts(database, db, name)]
    for name in names:
        Rollout(database, name, clock).heed_halts()


def _halts_logged(db: Connection, rollout: int) -> int:
    return db.count(AUDIT, rows_of(AUDIT, rollout, event="halted"))


class Rollout:
    """Safe to use from many threads and many processes at once."""

    def __init__(self, database: Database, name: str, clock: Clock = time.time) -> None:
        self.database, self.name, self.clock = database, name, clock
        self.witness = Witness(database, name)
        self.lane = database.right_of_way.lane(name)
        self.intake, self._settling = Slicer(self.lane, _MOST_RECORDS), Slicer(self.lane, PAGE)
        self._lock = threading.Lock()
        self._state: State | None = None
        #: The serial and the time as of which the ladder was last judged.
        self._judged = (0, -math.inf)

    @classmethod
    def serve(cls, database: Database, file: ContractFile, clock: Clock = time.time) -> Self:
        """Put the contract in force, as a new revision if it has changed."""
        rollout = cls(database, file.contract.name, clock)
        with rollout.transaction(create=file) as tx:
            revise(tx, file)
            begin_serving(tx)
        return rollout

    @classmethod
    def replay(
        cls,
        database: Database,
        file: ContractFile,
        batches: Iterable[Batch],
        on_compared: Callable[[int], object] = int,
        clock: Clock = time.time,
        on_misdated: Callable[[list[Misdated]], object] = len,
    ) -> Self:
        """Store and compare history. The rollout's clock stands still at the newest time in it."""
        with cls(database, file.contract.name, clock).transaction(create=file, is_quiet=True) as tx:
            as_of, _, misdated = replay_history(tx, file, batches, on_compared)
        heed_all_halts(database, clock)
        on_misdated(misdated)
        return cls(database, file.contract.name, lambda: as_of)

    def in_force(self) -> tuple[int, Contract]:
        """The revision and the state's `contract`, for less than a view costs."""
        with self.database.read() as db:
            rows = db.rows(_IN_FORCE, name=self.name)
        return rows[-1][0], reduce(held, (stored_contract(document) for _, document in rows))

    @contextmanager
    def view(self) -> Iterator[View]:
        """Read the rollout as of one moment, without a lock. A halt that is still waiting shows as in force."""
        with self.database.read() as db:
            halts = waiting_halts(self.database, db, self.name)
            state = State.load(db, find_rollout(db, self.name)[0])
            view = View(db, state, self.clock())
            by, because = (halts[-1].actor, halts[-1].reason) if halts else (GREENROOM, self.witness.sign)
            if because:
                show_as_halted(view, by, because)
            yield view

    @contextmanager
    def transaction(
        self, create: ContractFile | None = None, *, is_quiet: bool = False, patience: float | None = None
    ) -> Iterator[Transaction]:
        """Lock the rollout. Its records, counters, budgets and audit log all change under this one lock.

        Each halt that waits for the lock goes first, in a commit of its own and as of when it was asked for.
        So does the halt that follows a restore.
        """
        with holding(self._lock, patience):
            while True:
                # Kept for the next transaction only if this one commits.
                state, self._state = self._state, None
                with self.database.write(patience) as db:
                    if create:
                        create_rollout(db, create, self.clock())
                    rollout, epoch = find_rollout(db, self.name, lock=True)
                    restored, halts = self.witness.begin_transaction(db, rollout, serves=bool(create) and not is_quiet)
                    if restored or state is None or state.epoch != epoch:
                        state = State.load(db, rollout)
                    if restored:
                        halt_after_restore(tx := Transaction(db, state, self.clock()), restored)
                    elif halts:
                        self._carry_out(tx := Transaction(db, state, halts[0].at), halts[0])
                    else:
                        yield (tx := Transaction(db, state, self.clock(), is_quiet))
                    self._finish(tx)
                self._state = state
                if not (restored or halts):
                    return

    def ingest(self, batch: Batch) -> None:
        """Send a batch through the pipeline, and commit it."""
        self._retrying(lambda tx: ingest(tx, batch))

    def ingest_in_slices(self, batch: Batch, store: Callable[[Transaction, Batch], object] | None = None) -> None:
        """The same in as many commits as it takes to hold nobody up. If one fails, those before it stand.

        Vetoes and receipts wait for nobody. `store` takes the pipeline's place, for a source that has more to write.
        """

        def commit(part: Batch) -> None:
            with nullcontext() if part.split_urgent()[0] else self.intake.slice(len(part)):
                self._retrying(lambda tx: (store or ingest)(tx, part))

        for part in batch.in_slices(self.intake.size, self.clock()):
            commit(part)

    def read_traces(self, since: float = 0) -> bool:
        """Turn some of the runs that are over into decisions, and say whether to call again at once.

        Nothing was listening for spans before `since`.
        """
        with self.database.read() as db:
            now, (rollout, _) = self.clock(), find_rollout(db, self.name)
            if not (has_runs(db, rollout, now) or has_old_spans(db, rollout, now)):
                return False
        self._retrying(lambda tx: ingest_runs(tx, since))
        return True

    def admit(
        self,
        asked: Sequence[tuple[Task, Decision]],
        origins: dict[str, Origin] | None = None,
        tentative: Collection[str] = (),
    ) -> list[Admission]:
        """Store tasks with their decisions, and say for each who does it.

        The grants of the `tentative` tasks wait for `confirm`. To ask for one in the plain way confirms it too.
        """

        def admit(tx: Transaction) -> list[Admission]:
            records: list[tuple[Record, float | None]] = [(record, None) for pair in asked for record in pair]
            tx.tentative.update(tentative)
            answers = answer(tx, asked, ingest(tx, Batch(records, origins=origins or {})))
            plain = (each for (task, _), each in zip(asked, answers, strict=True) if task.id not in tentative)
            confirm(tx, [each.grant for each in plain if each.grant and each.is_tentative])
            return answers

        return self._retrying(admit)

    def confirm(self, grants: list[str]) -> int:
        """Hand tentative grants to the dispatchers, and say how many of them were still open."""
        return self._retrying(lambda tx: confirm(tx, grants))

    def redeem(self, grant: str, actor: str) -> dict[str, Any]:
        """Use a grant up, and give what it allows. Raises `Refused` unless it is valid."""
        [result] = self.redeem_all([Redemption(grant, actor)])
        if isinstance(result, Refused):
            raise result
        return result

    def redeem_all(self, asked: Sequence[Redemption]) -> list[dict[str, Any] | Refused]:
        """The same for several grants in one commit. A refusal is its grant's result."""
        results = self._retrying(lambda tx: redeem(tx, asked))
        return [Refused(each) if isinstance(each, str) else each for each in results]

    def command(self, name: str, actor: str, order: Order) -> str:
        """Carry out a person's command, and say what came of it. A refusal goes into the audit log too."""
        COMMANDS[name].check(order)
        with self.database.read() as db:
            halts = len(waiting_halts(self.database, db, self.name)) + _halts_logged(db, find_rollout(db, self.name)[0])
        if name == "halt":
            return halt_at_once(self.database, self.name, self.clock(), actor, order.reason, self.heed_halts)

        def carry_out(tx: Transaction) -> str:
            if name == "resume" and _halts_logged(tx.db, tx.state.id) > halts:
                raise Refused(f"{tx.state.ladder.stopped_by} has halted the rollout since this was asked for")
            # A reason is kept for good, so no erasure could take a customer's address out of it.
            return COMMANDS[name](tx, actor, order.model_copy(update={"reason": tx.redacted(order.reason)}))

        try:
            return self._retrying(carry_out)
        except Refused as refusal:
            with self.transaction() as tx:
                tx.record("command_refused", actor, command=name, reason=order.reason, cause=str(refusal))
            raise

    def heed_halts(self) -> None:
        """Carry out those that wait, unless the lock is held."""
        with suppress(Unavailable), self.transaction(patience=PATIENCE):
            pass

    def verify_audit(self) -> Verification:
        """Check the whole chain. A break is a veto on every version that serves."""
        with self.view() as view:
            verification = verify_chain(view.db, view.state.id)
        if verification.breaks:
            with self.transaction() as tx:
                for number, cause in verification.breaks:
                    for version in tx.state.serving:
                        raise_veto(tx, version.label, f"audit:{number}", Veto("record_tampering", cause), None)
        return verification

    def heed_restore(self) -> None:
        """Notice a restore, or vouch for a failover, without waiting for the next write."""
        with self.database.right_of_way.in_background("upkeep"):
            is_due = self.witness.look()
        if is_due:
            with self.transaction():
                pass

    def step(self, rest: float = 0) -> None:
        """Close the windows that are due, and take one step of the ladder.

        While nothing is written, only time can change a verdict. The ladder is then left alone for `rest` seconds.
        """
        self.heed_restore()
        while self._is_anything_due():
            with self._settling.slice(size := self._settling.size()), self.transaction() as tx:
                expire_grants(tx)
                settle(tx, due_tasks(tx.db, tx.state.id, tx.now, size))
                tx.set_clock(tx.now)
        serial, judged_at = self._judged
        if serial != self.witness.serial or not judged_at <= self.clock() < judged_at + rest:
            as_of = self.witness.serial, self.clock()
            self._step_ladder()
            self._judged = as_of

    def _step_ladder(self) -> None:
        with self.view() as view:
            assessments = [assess(view, each) for each in view.state.active]
            is_step_due, outlines = has_work(view, assessments), changed_outlines(view, assessments)
        store_outlines(self.database, outlines)
        if is_step_due:
            with self.transaction() as tx:
                take_step(tx)

    def _carry_out(self, tx: Transaction, request: HaltRequest) -> None:
        COMMANDS["halt"](tx, request.actor, Order.model_construct(reason=tx.redacted(request.reason)))
        strike_off(self.database, tx.db, request)
        tx.mark_told(request.condition)

    def _finish(self, tx: Transaction) -> None:
        while tx.unsettled:
            settle(tx, [tx.unsettled.pop() for _ in range(len(tx.unsettled))])
        tx.finish()
        # A large batch may have begun long before the halt was asked for.
        if tx.lets_the_agent_act and waiting_halts(self.database, tx.db, self.name):
            raise Overtaken(f"{self.name} has just been halted; try again")

    def _retrying(self, work: Callable[[Transaction], T]) -> T:
        """For work that may grant or redeem. If a halt overtakes it, it is done again under that halt."""
        while True:
            with suppress(Overtaken), self.transaction() as tx:
                return work(tx)

    def _is_anything_due(self) -> bool:
        """An idle rollout is never locked."""
        with self.database.read() as db:
            if waiting_halts(self.database, db, self.name):
                return True
            now, (rollout, _) = self.clock(), find_rollout(db, self.name)
            return bool(due_tasks(db, rollout, now, 1)) or has_expired_grants(db, rollout, now)
