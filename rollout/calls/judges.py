"""Feeding a judge from the queue of owed answers, and its answers back into the pipeline."""

import asyncio
import logging
import time
from collections.abc import Collection
from dataclasses import dataclass

from comparators.judges.answers import Exchange, JudgeAnswer, unscored
from comparators.judges.judge import Judge
from comparators.judges.model import ModelUnavailable
from comparators.judges.model_readings import with_what_was_sent
from comparators.judges.queue import Owed, calibrated_model, is_owed, longest_owed, move_leases, save_answers
from comparators.judges.settings import JudgeSettings
from rollout.calls.leases import GIVEN_UP, Tries
from rollout.pipeline.ingest import settle
from rollout.rollout import Rollout
from rollout.state.transaction import Transaction
from shadow.errors import Unavailable
from shadow.gateway.reads import plain_answer
from shadow.network.backoff import back_off
from shadow.store.bills import add_to_bill, judge_account, load_bill
from shadow.store.outages import note_outage
from shadow.store.reads import load_reads
from shadow.store.records import Writer, erased_in, load_decisions, load_tasks

log = logging.getLogger(__name__)

#: Renewed while a check runs, so this is how long a killed replica's checks wait for another.
LEASE = 20.0
#: How long running checks get to finish at a stop. They are paid for, and would otherwise be paid again.
GRACE = 5.0
_IDLE = 0.25
#: Checks in code are quick and free, so many share one transaction.
_IN_CODE_AT_ONCE = 100
#: How often a judge that has spent its day's money looks whether the day is over.
_SPENT_PAUSE = 30.0
#: A `Retry-After` is heeded up to here, so that one wild header does not silence a judge until the next restart.
_LONGEST_PAUSE = 3600.0

_ERASED = unscored("the task was erased before it was judged")


@dataclass(slots=True)
class _Outage:
    since: float
    failures: int = 0
    cause: str = ""


class JudgeRunner:
    """Runs one judge. No transaction is open while it is being asked."""

    def __init__(
        self,
        judge: Judge,
        settings: JudgeSettings,
        rollout: Rollout,
    ) -> None:
        self._judge, self._settings, self._database, self._locked = (
            judge,
            settings,
            rollout.database,
            rollout.transaction,
        )
        self._by_model = {each.name: settings.fingerprint(each) for each in settings.checks if each.asks_a_model}
        self._in_code = {each.name: settings.fingerprint(each) for each in settings.checks if not each.asks_a_model}
        self._rollout: int | None = None
        self._running: dict[asyncio.Task[JudgeAnswer], Owed] = {}
        self._answered: dict[Owed, JudgeAnswer] = {}
        self._put_off: list[Owed] = []
        self._tries = Tries[Owed]()
        self._renewed_at = 0.0
        #: The model is not asked before then.
        self._paused_until = 0.0
        self._is_spent = False
        self._outage: _Outage | None = None

    async def run(self, stop: asyncio.Event | None = None) -> None:
        """Until `stop` is set. Without one, until nothing is owed but what an outage or `max_cost` rules out,
        or until its functions cannot be run."""
        try:
            while not (stop.is_set() if stop else self._judge.fault):
                try:
                    if not await self._advance(may_give_up=stop is None) and not stop:
                        break
                    await self._collect(_IDLE)
                except Exception as error:
                    if not stop:
                        raise
                    log.warning("%s", error, exc_info=not isinstance(error, Unavailable))
                    await asyncio.sleep(1)
            if self._running:
                await self._collect(GRACE)
            if self._running or self._answered or self._put_off:
                await asyncio.to_thread(self._hand_back)
        finally:
            for call in self._running:
                call.cancel()

    async def _advance(self, may_give_up: bool) -> bool:
        """Store what is answered, and start what there is room for. Says whether there is more to wait for."""
        leased, owed = await asyncio.to_thread(self._exchange, may_give_up)
        for each, exchange in leased.items():
            self._running[asyncio.create_task(self._judge.answer(each.name, exchange))] = each
        return owed or bool(self._running)

    async def _collect(self, timeout: float) -> None:
        if not self._running:
            return await asyncio.sleep(timeout)
        done, _ = await asyncio.wait(self._running, timeout=timeout)
        for call in done:
            owed = self._running.pop(call)
            try:
                self._answered[owed] = call.result()
            except Unavailable as error:
                self._put_off.append(owed)
                self._pause(error)
            else:
                if self._ends_an_outage(owed, call.result()):
                    self._outage = None
        return None

    def _pause(self, cause: Unavailable) -> None:
        now = time.monotonic()
        if self._outage is None:
            log.warning("checks are put off, and stay pending: %s", cause)
            self._outage = _Outage(now)
        self._outage.cause = str(cause)
        if now >= self._paused_until:  # Calls that fail together are one failure.
            self._outage.failures += 1
            self._paused_until = now + back_off(self._outage.failures)
        if isinstance(cause, ModelUnavailable):
            self._paused_until = max(self._paused_until, now + min(cause.wait, _LONGEST_PAUSE))

    def _exchange(self, may_give_up: bool) -> tuple[dict[Owed, Exchange], bool]:
        now = time.monotonic()
        must_renew = bool(self._running) and now - self._renewed_at > LEASE / 4
        if self._rollout is not None and not (self._answered or self._put_off or must_renew):
            # Most looks find nothing to do, and can find that out without the lock.
            with self._database.read() as db:
                if not any(room and is_owed(db, self._rollout, checks) for checks, room in self._rooms(may_give_up)):
                    return {}, is_owed(db, self._rollout, self._awaited(may_give_up))
        with self._locked() as tx:
            writer = tx.writer
            self._store(tx)
            move_leases(writer.db, writer.rollout, self._running.values(), writer.now + LEASE)
            leased = self._lease(tx, may_give_up)
            owed = is_owed(writer.db, writer.rollout, self._awaited(may_give_up))
        self._rollout, self._renewed_at, self._answered, self._put_off = writer.rollout, now, {}, []
        return leased, owed

    def _awaited(self, may_give_up: bool) -> dict[str, str]:
        """The checks that are worth waiting for. What is owed of the others stays so, and is reported as pending."""
        is_down = self._outage is not None and time.monotonic() - self._outage.since >= self._settings.timeout
        return self._in_code if may_give_up and (is_down or self._is_spent) else self._in_code | self._by_model

    def _rooms(self, may_give_up: bool) -> list[tuple[dict[str, str], int]]:
        """The checks in code and those by the model, each with how many more may be started."""
        asking = sum(each.name in self._by_model for each in self._running.values())
        may_ask = time.monotonic() >= self._paused_until and self._by_model.keys() <= self._awaited(may_give_up).keys()
        return [
            (self._in_code, _IN_CODE_AT_ONCE - (len(self._running) - asking)),
            (self._by_model, self._settings.concurrency - asking if may_ask else 0),
        ]

    def _lease(self, tx: Transaction, may_give_up: bool) -> dict[Owed, Exchange]:
        writer = tx.writer
        (_, for_code), (_, for_model) = self._rooms(may_give_up)
        free = longest_owed(writer.db, writer.rollout, self._in_code, for_code, writer.now)
        if for_model:
            free |= longest_owed(
                writer.db, writer.rollout, self._by_model, self._affordable(writer, for_model), writer.now
            )
        taken, given_up = self._tries.choose(free, self._running.values())
        _settle(tx, dict.fromkeys(given_up, unscored(GIVEN_UP)))
        move_leases(writer.db, writer.rollout, taken, writer.now + LEASE, tries=1)
        exchanges = _load_exchanges(writer, taken)
        exchanges |= with_what_was_sent(writer, tx.state.rules, exchanges)
        _settle(tx, {each: _ERASED for each in taken if each not in exchanges})
        return exchanges

    def _affordable(self, writer: Writer, room: int) -> int:
        settings = self._settings
        if settings.max_cost is None:
            return room
        bill = load_bill(writer.db, writer.rollout, judge_account(settings.name), writer.now)
        affordable = bill.room(settings.max_cost)
        if not affordable:
            self._paused_until = time.monotonic() + _SPENT_PAUSE
            if not self._is_spent:
                log.warning("the judge %s has reached its max_cost of %s for today", settings.name, settings.max_cost)
        self._is_spent = not affordable
        running = settings.concurrency - room
        return max(0, min(room, affordable - running))

    def _hand_back(self) -> None:
        with self._locked() as tx:
            self._store(tx)
            move_leases(tx.writer.db, tx.writer.rollout, self._running.values(), 0, tries=-1)

    def _store(self, tx: Transaction) -> None:
        writer = tx.writer
        # To the end of the queue, so that a request that always fails holds up no other.
        move_leases(writer.db, writer.rollout, self._put_off, writer.now, tries=-1)
        account = judge_account(self._settings.name)
        if self._put_off or any(self._ends_an_outage(*each) for each in self._answered.items()):
            note_outage(writer.db, writer.rollout, account, writer.now, self._outage.cause if self._outage else None)
        if not self._answered:
            return
        answers = dict(self._answered)
        if asked := {owed: answer for owed, answer in answers.items() if self._asked_the_model(owed, answer)}:
            add_to_bill(writer.db, writer.rollout, account, writer.now, [*asked.values()])
            models = {each: calibrated_model(writer.db, writer.rollout, each) for each in self._by_model.values()}
            answers |= {owed: _vouched_for(answer, models[owed.fingerprint]) for owed, answer in asked.items()}
        erased = _erased(writer, [each.task_id for each in answers])
        _settle(tx, answers | {each: _ERASED for each in answers if each.task_id in erased})

    def _ends_an_outage(self, owed: Owed, answer: JudgeAnswer) -> bool:
        return self._asked_the_model(owed, answer) or not self._by_model

    def _asked_the_model(self, owed: Owed, answer: JudgeAnswer) -> bool:
        return owed.name in self._by_model and not answer.is_by_scope


def _vouched_for(answer: JudgeAnswer, calibrated: str | None) -> JudgeAnswer:
    """A name in a contract may be an alias, behind which the provider puts another model."""
    if calibrated in (None, answer.model) or answer.finding == "unscored":
        return answer
    return unscored(f"{answer.model or 'an unnamed model'} answered, and the check was calibrated with {calibrated}")


def _settle(tx: Transaction, answers: dict[Owed, JudgeAnswer]) -> None:
    if answers:
        save_answers(tx.writer.db, tx.writer.rollout, answers)
        settle(tx, sorted({each.task_id for each in answers}))


def _erased(writer: Writer, ids: list[str]) -> set[str]:
    return erased_in(writer.db, writer.rollout, "tasks", ids) | erased_in(writer.db, writer.rollout, "decisions", ids)


def _load_exchanges(writer: Writer, rows: Collection[Owed]) -> dict[Owed, Exchange]:
    """Of those whose text is still there."""
    if not rows:
        return {}
    db, rollout, ids = writer.db, writer.rollout, list({each.task_id for each in rows})
    erased, reads = _erased(writer, ids), load_reads(db, rollout, ids)
    tasks = {task.id: task for task in load_tasks(db, rollout, ids) if task.id not in erased}
    exchanges = {
        (task.id, decision.version): Exchange.of(
            task, decision, [*map(plain_answer, reads[task.id].values())] or decision.read or ()
        )
        for decision in load_decisions(db, rollout, ids)
        if (task := tasks.get(decision.task_id))
    }
    return {each: exchange for each in rows if (exchange := exchanges.get((each.task_id, each.version)))}
