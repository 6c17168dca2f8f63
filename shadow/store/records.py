"""Writing records. Storing one twice changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from shadow.hashing import digest, pseudonym
from shadow.records import Action, Decision, Kind, Outcome, Receipt, Review, Signal, Task
from shadow.store.bulk import Readers, among, insert, select
from shadow.store.sql import Connection, Row


def has_erased(db: Connection, rollout: int) -> bool:
    """Until then, this one look is all that erasure costs a batch."""
    return bool(db.value("SELECT has_erased FROM rollouts WHERE id = ?", rollout))


def erased_in(db: Connection, rollout: int, table: str, ids: list[str]) -> set[str]:
    """Those of the tasks that have an erased row in this table."""
    column = "id" if table == "tasks" else "task_id"
    sql = f"SELECT {column} FROM {table} WHERE rollout = ? AND {column} IN ? AND erased"
    return {id for (id,) in db.rows(sql, rollout, ids)}


# In the order of the records' own fields.
TASK_COLUMNS = "id, at, thread, input, language, cohort, subject, labels"
DECISION_COLUMNS = (
    "task_id, version, at, behaviour, text, actions, sources, model, prompt, knowledge, cost, latency_ms, error, read, "
    "input_tokens, output_tokens"
)
OUTCOME_COLUMNS = "thread, id, at, status, behaviour, text, actions, sources, saw, reason, author, closes, own"
# `max` is one look into the index. For EXISTS, PostgreSQL may read every row of the other rollouts.
_RARER_KINDS = "SELECT " + ", ".join(
    f"(SELECT max(task_id) FROM {table} WHERE rollout = ?) IS NOT NULL" for table in ("reviews", "signals", "receipts")
)


@dataclass(slots=True)
class TaskRecords:
    """All that is known about one task, but for its input."""

    id: str
    at: float
    segment: int
    subject: str | None
    replay: int
    superseded: bool | None
    #: The version whose draft the person saw, unless the outcome says otherwise.
    shown: str
    #: A digest of the reply that its readings are of, and the time of the last reading of an earlier one.
    read_text: int | None = None
    read_after: float | None = None
    decisions: dict[str | None, Decision] = field(default_factory=dict)
    #: From the earliest to the latest. A tie is broken by content.
    outcomes: list[Outcome] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    #: Each as its name and time.
    signals: tuple[tuple[str, float], ...] = ()
    receipts: Sequence[Receipt] = ()
    #: The window closed with no outcome while other tasks were getting theirs.
    silent: bool = False

    @property
    def heard_at(self) -> float:
        """The time of the newest outcome or review, or 0. Neither an echo nor a reading is news of what people do."""
        outcome = 0.0
        for each in self.outcomes:
            if not each.own:
                outcome = each.at or 0
        if not self.reviews:
            return outcome
        return max([outcome, *(each.at or 0 for each in self.reviews if not each.is_only_a_reading)])


def load_task_records(db: Connection, rollout: int, ids: list[str]) -> dict[str, TaskRecords]:
    """The dossiers of those ids whose task has come."""
    columns = "id, at, segment, subject, replay, superseded, version, read_text, read_after"
    tasks = {each.id: each for each in select(db, TaskRecords, "tasks", columns, among(rollout, "id", ids))}
    known = ids if len(tasks) == len(ids) else list(tasks)
    [(has_reviews, has_signals, has_receipts)] = db.rows(_RARER_KINDS, rollout, rollout, rollout)
    for decision in load_decisions(db, rollout, known):
        tasks[decision.task_id].decisions[decision.version] = decision
    for outcome in load_outcomes(db, rollout, known):
        tasks[outcome.task_id or ""].outcomes.append(outcome)
    for review in load_reviews(db, rollout, known) if has_reviews else ():
        tasks[review.task_id].reviews.append(review)
    for task_id, receipts in load_receipts(db, rollout, known).items() if has_receipts else ():
        tasks[task_id].receipts = receipts
    if has_signals:
        condition, parameters = among(rollout, "task_id", known)
        for task_id, name, at in db.rows(f"SELECT task_id, name, at FROM signals WHERE {condition}", *parameters):
            tasks[task_id].signals += ((name, at),)
    return tasks


def load_tasks(db: Connection, rollout: int, ids: list[str]) -> list[Task]:
    readers = {"input": from_json, "labels": from_json}
    return select(db, Task, "tasks", TASK_COLUMNS, among(rollout, "id", ids), readers=readers)


def load_decisions(db: Connection, rollout: int, ids: list[str]) -> list[Decision]:
    readers: Readers = {"actions": load_actions, "sources": from_json, "read": from_json}
    return select(db, Decision, "decisions", DECISION_COLUMNS, among(rollout, "task_id", ids), readers=readers)


def load_outcomes(db: Connection, rollout: int, ids: list[str]) -> list[Outcome]:
    columns, where = f"task_id, {OUTCOME_COLUMNS}", among(rollout, "task_id", ids)
    readers: Readers = {"actions": load_actions, "sources": from_json}
    return sorted(select(db, Outcome, "outcomes", columns, where, "task_id, digest", readers), key=attrgetter("at"))


def load_reviews(db: Connection, rollout: int, ids: list[str]) -> list[Review]:
    columns, where = "task_id, version, at, author, correct, checks, veto, note", among(rollout, "task_id", ids)
    return select(db, Review, "reviews", columns, where, "at, digest", {"correct": bool, "checks": from_json})


def load_receipts(db: Connection, rollout: int, ids: list[str]) -> defaultdict[str, list[Receipt]]:
    columns, where = "task_id, grant_id, at, status, actions, verified", among(rollout, "task_id", ids)
    receipts = defaultdict(list)
    for each in select(db, Receipt, "receipts", columns, where, readers={"actions": load_actions, "verified": bool}):
        receipts[each.task_id].append(each)
    return receipts


def load_actions(text: Any) -> list[Action] | None:
    return None if text is None else [Action(**action) for action in from_json(text)]


R = TypeVar("R")

#: A record, and the time that its source gave it.
Timed = tuple[R, float | None]

#: The `task_id` of a record whose thread has no task for it yet.
UNLINKED = ""
#: Seconds between two reviews of one person that come at once, to keep their order.
_MOMENT = 0.001


def _json(value: object) -> str | None:
    return None if value is None else to_json(value).decode()


@dataclass(frozen=True, slots=True)
class Writer:
    """Writes one rollout's records, and fills in what they leave out. Each method says how many were new."""

    db: Connection
    rollout: int
    now: float
    #: The contract's version.
    version: str
    subject_key: str
    replay: int = 0
    #: The copies that it has met which differ from the record that stands, each after that record.
    differing_tasks: list[tuple[Task, Task]] = field(default_factory=list)
    differing_decisions: list[tuple[Decision, Decision]] = field(default_factory=list)

    def tasks(self, timed: Sequence[Timed[Task]], segment_of: Callable[[Task], int]) -> int:
        rollout, key, replay, when = self.rollout, self.subject_key, self.replay, self.time_of
        rows = [
            (rollout, t.id, when(t.at, time), t.thread, _json(t.input), t.language, t.cohort,
             t.subject and pseudonym(t.subject, key), _json(t.labels), segment_of(t), digest(t.id.encode()), replay,
             self.version)
            for t, time in timed
        ]  # fmt: skip
        new = self._insert("tasks", f"{TASK_COLUMNS}, segment, lot, replay, version", rows)
        if new < len(rows):
            ids = [task.id for task, _ in timed]
            standing = {task.id: task for task in load_tasks(self.db, rollout, ids)}
            erased = erased_in(self.db, rollout, "tasks", ids)
            for task in (task for task, _ in timed if task.id not in erased):
                copy = replace(task, subject=task.subject and pseudonym(task.subject, key))
                if self._is_new_conflict("tasks", task.id, standing[task.id], copy) or task.at not in (
                    None,
                    standing[task.id].at,
                ):
                    self.differing_tasks.append((standing[task.id], copy))
            if replay:
                self.db.run("UPDATE tasks SET replay = ? WHERE rollout = ? AND id IN ?", replay, rollout, ids)
        return new

    def decisions(self, timed: Sequence[Timed[Decision]]) -> int:
        rollout, version, when = self.rollout, self.version, self.time_of
        rows = [
            (rollout, d.task_id, d.version or version, when(d.at, time), d.behaviour, d.text, _json(d.actions),
             _json(d.sources), d.model, d.prompt, d.knowledge, d.cost, d.latency_ms, d.error, _json(d.read),
             d.input_tokens, d.output_tokens)
            for d, time in timed
        ]  # fmt: skip
        new = self._insert("decisions", DECISION_COLUMNS, rows)
        if new < len(rows):
            stored = load_decisions(self.db, rollout, [decision.task_id for decision, _ in timed])
            standing = {(decision.task_id, decision.version): decision for decision in stored}
            erased = erased_in(self.db, rollout, "decisions", [decision.task_id for decision in stored])
            for decision in (decision for decision, _ in timed if decision.task_id not in erased):
                copy = replace(decision, version=decision.version or version)
                if self._is_new_conflict("decisions", copy.task_id, standing[copy.task_id, copy.version], copy):
                    self.differing_decisions.append((standing[copy.task_id, copy.version], copy))
        return new

    def outcomes(self, timed: Sequence[Timed[Outcome]]) -> int:
        rows = []
        for outcome, time in timed:
            thread = None if outcome.task_id else outcome.thread
            content = (outcome.status, outcome.behaviour, outcome.text, _json(outcome.actions), _json(outcome.sources))
            # Only its time tells one "Thanks!" on a thread from the next.
            when = outcome.at or (time if thread and not outcome.id else None)
            marks = (outcome.saw, outcome.by, outcome.closes, outcome.own)
            identity = digest(to_json((thread, outcome.id, when, marks, content)))
            rows.append(
                (self.rollout, outcome.task_id or UNLINKED, identity, thread, outcome.id,
                 self.time_of(outcome.at, time), *content, outcome.saw, outcome.reason, outcome.by,
                 outcome.closes, outcome.own)
            )  # fmt: skip
        return self._insert("outcomes", f"task_id, digest, {OUTCOME_COLUMNS}", rows)

    def reviews(self, timed: Sequence[Timed[Review]]) -> int:
        """One that has no time is its reviewer's latest word, even if they have said the same before."""
        untimed = [review.task_id for review, time in timed if review.at is None and time is None]
        latest = {(r.task_id, r.reviewer): (r.at or 0, r) for r in load_reviews(self.db, self.rollout, untimed)}
        rows, said_again = [], []
        for review, time in timed:
            review = replace(review, version=review.version or self.version)
            at, identity = self.time_of(review.at, time), digest(to_json(review))
            last_at, last = latest.get(key := (review.task_id, review.reviewer), (0, None))
            if review.at is None and time is None and review.reviewer:
                at = max(at, last_at + _MOMENT)
                latest[key] = (at, review)
            # A mere copy changes nothing. But a reading may be given again because another reply has been sent since.
            if review.is_only_a_reading or (review.reviewer and not (last and replace(last, at=None) == review)):
                said_again.append((at, self.rollout, review.task_id, identity, at))
            rows.append(
                (self.rollout, review.task_id, identity, review.version, at, review.by, review.correct,
                 _json(review.checks), review.veto, review.note)
            )  # fmt: skip
        new = self._insert("reviews", "task_id, digest, version, at, author, correct, checks, veto, note", rows)
        if new < len(rows):
            later = "UPDATE reviews SET at = ? WHERE rollout = ? AND task_id = ? AND digest = ? AND at < ?"
            self.db.run_many(later, said_again)
        return new

    def signals(self, timed: Sequence[Timed[Signal]]) -> int:
        rows = []
        for signal, time in timed:
            thread = None if signal.task_id else signal.thread
            identity = digest(to_json((thread, signal.name, signal.at or (time if thread else None))))
            at = self.time_of(signal.at, time)
            rows.append((self.rollout, signal.task_id or UNLINKED, identity, thread, signal.name, at))
        return self._insert("signals", "task_id, digest, thread, name, at", rows)

    def receipts(self, timed: Sequence[Timed[Receipt]]) -> int:
        rows = [
            (self.rollout, receipt.task_id, digest(to_json(receipt)), receipt.grant, self.time_of(receipt.at, time),
             receipt.status, _json(receipt.actions), receipt.verified)
            for receipt, time in timed
        ]  # fmt: skip
        return self._insert("receipts", "task_id, digest, grant_id, at, status, actions, verified", rows)

    def time_of(self, stated: float | None, from_source: float | None) -> float:
        return stated if stated is not None else from_source or self.now

    def _is_new_conflict(self, kind: Kind, task_id: str, standing: Task | Decision, copy: Task | Decision) -> bool:
        """Count a copy that differs, unless it has been counted before."""
        # Each copy may have been given its own time of arrival.
        timeless = replace(copy, at=None)
        stored = replace(standing, at=None)
        if stored == timeless or to_json(stored) == to_json(timeless):  # NaN equals nothing, but is spelt the same.
            return False
        row = (self.rollout, kind, task_id, digest(to_json(timeless)))
        return self._insert("conflicts", "kind, task_id, digest", [row]) > 0

    def _insert(self, table: str, columns: str, rows: list[Row]) -> int:
        return insert(self.db, table, f"rollout, {columns}", rows)


_POINTING_TO_TASKS = ("decisions", "outcomes", "reviews", "signals", "receipts")


def note_unmatched(db: Connection, rollout: int, *, found: list[str], missing: list[str]) -> None:
    db.run("DELETE FROM strays WHERE rollout = ? AND task_id IN ?", rollout, found)
    add = "INSERT INTO strays (rollout, task_id) VALUES (?, ?) ON CONFLICT DO NOTHING"
    db.run_many(add, [(rollout, task_id) for task_id in missing])


def find_strays(db: Connection, rollout: int) -> None:
    """Look through every record. For use after records were stored without being settled."""
    db.run("DELETE FROM strays WHERE rollout = ?", rollout)
    for table in _POINTING_TO_TASKS:
        # The order lets SQLite walk both tables side by side.
        db.run(
            f"""INSERT INTO strays (rollout, task_id)
                SELECT rollout, task_id FROM {table} WHERE rollout = ? AND task_id <> ?
                EXCEPT SELECT rollout, id FROM tasks WHERE rollout = ? ORDER BY 1, 2
                ON CONFLICT DO NOTHING""",
            rollout,
            UNLINKED,
            rollout,
        )


def any_stray_between(db: Connection, rollout: int, first: str, last: str) -> bool:
    sql = "SELECT 1 FROM strays WHERE rollout = ? AND task_id BETWEEN ? AND ? LIMIT 1"
    return bool(db.value(sql, rollout, first, last))


def count_unmatched(db: Connection, rollout: int) -> int:
    waiting = "SELECT task_id FROM strays WHERE rollout = ? UNION ALL SELECT ''"
    return sum(
        db.value(f"SELECT count(*) FROM {table} WHERE rollout = ? AND task_id IN ({waiting})", rollout, rollout)
        for table in _POINTING_TO_TASKS
    )


def known_tasks(db: Connection, rollout: int, ids: list[str]) -> set[str]:
    """Those of these ids whose task has come."""
    return (
        {id for (id,) in db.rows("SELECT id FROM tasks WHERE rollout = ? AND id IN ?", rollout, ids)} if ids else set()
    )


def erased_among(db: Connection, rollout: int, ids: list[str]) -> tuple[set[str], set[str]]:
    """The tasks whose decisions can no longer be read, and those that can no longer be compared."""
    tasks, decisions, outcomes = (erased_in(db, rollout, table, ids) for table in ("tasks", "decisions", "outcomes"))
    return tasks | decisions, tasks | decisions | outcomes
