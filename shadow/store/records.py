"""The six tables of records, and the only module that writes them. Storing a record twice changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, TypeVar

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Table, bindparam, false, func, or_, select

from shadow.hashing import digest, pseudonym
from shadow.records import Action, Decision, Kind, Outcome, Receipt, Review, Signal, Task, plain_actions
from shadow.references import provided_names
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, Row, rows_of
from shadow.store.tables import CONFLICTS, DECISIONS, OUTCOMES, RECEIPTS, REVIEWS, SIGNALS, TASKS, UNMATCHED

R = TypeVar("R")

#: A record, and the time that its source gave it.
Timed = tuple[R, float | None]

TABLES: dict[Kind, Table] = {
    "tasks": TASKS,
    "decisions": DECISIONS,
    "outcomes": OUTCOMES,
    "reviews": REVIEWS,
    "signals": SIGNALS,
    "receipts": RECEIPTS,
}
#: The `task_id` of a record whose thread has no task for it yet.
UNLINKED = ""

#: Seconds between two reviews of one person that come at once, to keep their order.
_MOMENT = 0.001
_POINTING_TO_TASKS = (DECISIONS, OUTCOMES, REVIEWS, SIGNALS, RECEIPTS)
# In the order of the records' own fields.
_TASK = "id, at, thread, input, language, cohort, subject, labels, topic"
_DECISION = (
    "task_id, version, at, behaviour, text, actions, sources, model, prompt, knowledge, cost, latency_ms, error, read, "
    "input_tokens, output_tokens, trace_id, unknown, confidence"
)
_OUTCOME = (
    "task_id, thread, id, at, status, behaviour, text, actions, sources, saw, reason, author, closes, own, "
    "handling_seconds, results"
)
_REVIEW = "task_id, version, at, author, correct, checks, veto, note"
_RECEIPT = "task_id, grant_id, at, status, actions, verified, results"

_KNOWN = Prepared(select(TASKS.c.id).where(rows_of(TASKS, ROLLOUT, id=IDS)))
_MATCH = Prepared(UNMATCHED.delete().where(rows_of(UNMATCHED, ROLLOUT, task_id=IDS)).returning(UNMATCHED.c.task_id))
# `max` is one look into the index. For EXISTS, PostgreSQL may read every row of the other rollouts.
_HAS_RARER_KINDS = Prepared(
    select(
        *(
            select(func.max(table.c.task_id)).where(rows_of(table, ROLLOUT)).scalar_subquery().is_not(None)
            for table in (REVIEWS, SIGNALS, RECEIPTS)
        )
    )
)


class IdRange(list[str]):
    """Ids in the database's order, with no other stored between them. A range finds their rows sooner than a list."""


@dataclass(slots=True)
class TaskRecords:
    """All that is known about one task. Its input is loaded only where a rule needs it."""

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
    reviews: Sequence[Review] = ()
    #: Each as its name, time and value.
    signals: tuple[tuple[str, float, float | None], ...] = ()
    receipts: Sequence[Receipt] = ()
    #: The window closed with no outcome while other tasks were getting theirs.
    silent: bool = False
    #: The task with its input, once that has been needed.
    whole: Task | None = None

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


@dataclass(frozen=True, slots=True)
class Writer:
    """Writes one batch of a rollout's records, and fills in what they leave out. Each method says how many were new."""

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
    _rows: dict[Table, list[Row]] = field(default_factory=dict)

    def tasks(self, timed: Sequence[Timed[Task]], segment_of: Callable[[str, str], int]) -> int:
        """`segment_of` takes a language and a cohort."""
        rollout, key, replay, now, version = self.rollout, self.subject_key, self.replay, self.now, self.version
        rows = [
            (rollout, t.id, time or now if t.at is None else t.at, t.thread, _json(t.input), t.language, t.cohort,
             t.subject and pseudonym(t.subject, key), _json(t.labels), t.topic, segment_of(t.language, t.cohort),
             digest(t.id.encode()), replay, version)
            for t, time in timed
        ]  # fmt: skip
        new = self._insert(TASKS, f"{_TASK}, segment, lot, replay, version", rows)
        if new < len(rows):
            ids = [task.id for task, _ in timed]
            standing = {task.id: task for task in load_tasks(self.db, rollout, ids)}
            erased = erased_in(self.db, rollout, "tasks", ids)
            for task in (task for task, _ in timed if task.id not in erased):
                stored, copy = standing[task.id], replace(task, subject=task.subject and pseudonym(task.subject, key))
                copy.topic = stored.topic and copy.topic  # Releases that kept no topic stored the same task.
                if self._is_new_conflict("tasks", task.id, stored, copy) or task.at not in (None, stored.at):
                    self.differing_tasks.append((stored, copy))
            if replay:
                self.db.run(TASKS.update().where(rows_of(TASKS, rollout, id=ids)).values(replay=replay))
        return new

    def decisions(self, timed: Sequence[Timed[Decision]]) -> int:
        rollout, version, now = self.rollout, self.version, self.now
        rows = [
            (rollout, d.task_id, d.version or version, time or now if d.at is None else d.at, d.behaviour, d.text,
             _json(plain_actions(d.actions, with_provides=True)), _json(d.sources), d.model, d.prompt, d.knowledge,
             d.cost, d.latency_ms, d.error, _json(d.read), d.input_tokens, d.output_tokens, d.trace_id, d.unknown,
             d.confidence)
            for d, time in timed
        ]  # fmt: skip
        new = self._insert(DECISIONS, _DECISION, rows)
        if new < len(rows):
            stored = load_decisions(self.db, rollout, [decision.task_id for decision, _ in timed])
            standing = {(decision.task_id, decision.version): decision for decision in stored}
            erased = erased_in(self.db, rollout, "decisions", [decision.task_id for decision in stored])
            for decision in (decision for decision, _ in timed if decision.task_id not in erased):
                copy = replace(decision, version=decision.version or version)
                if standing[copy.task_id, copy.version].confidence is None:  # As for a task's topic.
                    copy.confidence = None
                if self._is_new_conflict("decisions", copy.task_id, standing[copy.task_id, copy.version], copy):
                    self.differing_decisions.append((standing[copy.task_id, copy.version], copy))
        return new

    def outcomes(self, timed: Sequence[Timed[Outcome]]) -> int:
        rows = []
        for o, time in timed:
            thread = None if o.task_id else o.thread
            content = (o.status, o.behaviour, o.text, _json(plain_actions(o.actions)), _json(o.sources))
            # Only its time tells one "Thanks!" on a thread from the next.
            when = o.at or (time if thread and not o.id else None)
            identity = digest(to_json((thread, o.id, when, (o.saw, o.by, o.closes, o.own), content)))
            rows.append(
                (self.rollout, o.task_id or UNLINKED, thread, o.id, self.time_of(o.at, time), *content, o.saw, o.reason,
                 o.by, o.closes, o.own, o.handling_seconds, _results(o.actions), identity)
            )  # fmt: skip
        return self._insert(OUTCOMES, f"{_OUTCOME}, digest", rows)

    def reviews(self, timed: Sequence[Timed[Review]]) -> int:
        """A review that has no time is its reviewer's latest word, even if they have said the same before."""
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
                said_again.append((self.rollout, review.task_id, identity, at))
            rows.append(
                (self.rollout, review.task_id, review.version, at, review.by, review.correct, _json(review.checks),
                 review.veto, review.note, identity)
            )  # fmt: skip
        new = self._insert(REVIEWS, f"{_REVIEW}, digest", rows)
        if new < len(rows):
            _run_each(self.db, _SAY_AGAIN, "rollout, task_id, digest, later", said_again)
        return new

    def signals(self, timed: Sequence[Timed[Signal]]) -> int:
        rows = []
        for signal, time in timed:
            thread = None if signal.task_id else signal.thread
            stated = (thread, signal.name, signal.at or (time if thread else None))
            identity = digest(to_json(stated if signal.value is None else (*stated, signal.value)))
            at = self.time_of(signal.at, time)
            rows.append((self.rollout, signal.task_id or UNLINKED, identity, thread, signal.name, at, signal.value))
        return self._insert(SIGNALS, "task_id, digest, thread, name, at, value", rows)

    def receipts(self, timed: Sequence[Timed[Receipt]]) -> int:
        rows = []
        for r, time in timed:
            actions = plain_actions(r.actions)
            rows.append(
                (self.rollout, r.task_id, r.grant, self.time_of(r.at, time), r.status, _json(actions), r.verified,
                 _results(r.actions), digest(to_json(vars(r) | {"actions": actions})))
            )  # fmt: skip
        return self._insert(RECEIPTS, f"{_RECEIPT}, digest", rows)

    def time_of(self, stated: float | None, from_source: float | None) -> float:
        """A record's time: the one that it states, or else its source's, or else the present."""
        return stated if stated is not None else from_source or self.now

    def just_written(self, ids: Collection[str]) -> dict[str, TaskRecords]:
        """What loading these tasks would give, where this writer has stored all that there is: a task and decisions.

        It reads the rows as they were written. If it met any copy, it gives nothing, and the store has the last word.
        """
        if TASKS not in self._rows or DECISIONS not in self._rows:
            return {}
        rows = [row for row in self._rows[TASKS] if row[1] in ids]
        tasks = {
            task.id: TaskRecords(task.id, at, segment, task.subject, replay, None, version, whole=task)
            for task, (_, _, at, *_, segment, _, replay, version) in zip(
                _as_loaded(Task, _TASK, rows), rows, strict=True
            )
        }
        for decision in _as_loaded(Decision, _DECISION, [row for row in self._rows[DECISIONS] if row[1] in tasks]):
            tasks[decision.task_id].decisions[decision.version] = decision
        return tasks

    def _is_new_conflict(self, kind: Kind, task_id: str, standing: Task | Decision, copy: Task | Decision) -> bool:
        """Count a copy that differs, unless it has been counted before."""
        # Each copy may have been given its own time of arrival.
        timeless, stored = replace(copy, at=None), replace(standing, at=None)
        if stored == timeless or to_json(stored) == to_json(timeless):  # NaN equals nothing, but is spelt the same.
            return False
        row = (self.rollout, kind, task_id, digest(to_json(timeless)))
        return self.db.insert(CONFLICTS, "rollout, kind, task_id, digest", [row]) > 0

    def _insert(self, table: Table, columns: str, rows: list[Row]) -> int:
        if (new := self.db.insert(table, f"rollout, {columns}", rows)) == len(rows):
            self._rows[table] = rows
        return new


def _setter(table: Table, keys: str, *conditions: ColumnElement[bool], **values: str) -> Prepared:
    """Sets columns of the row with these keys. `values` names the parameter for each."""
    row = rows_of(table, ROLLOUT, **{name: bindparam(name) for name in keys.split(", ")})
    return Prepared(table.update().where(row, *conditions).values({name: bindparam(to) for name, to in values.items()}))


_SAY_AGAIN = _setter(REVIEWS, "task_id, digest", REVIEWS.c.at < bindparam("later"), at="later")
_SUPERSEDE = _setter(TASKS, "id", superseded="superseded")
_MARK_UNKNOWN = _setter(DECISIONS, "task_id, version", error="cause", unknown="is_unknown")
_NOTE_READ_TEXT = _setter(TASKS, "id", read_text="text", read_after="after")
_RELINK = {
    table: Prepared(
        table.update()
        .where(rows_of(table, ROLLOUT, task_id=bindparam("old"), digest=bindparam("digest")))
        .values(task_id=bindparam("new"))
    )
    for table in (OUTCOMES, SIGNALS)
}


def relink(db: Connection, table: Table, moves: Sequence[tuple[int, int, str, str]]) -> None:
    """Move outcomes or signals to other tasks. A move is a rollout, a record's digest, and the old and the new task."""
    _run_each(db, _RELINK[table], "rollout, digest, old, new", moves)


def set_superseded(db: Connection, changes: Sequence[tuple[int, str, bool]]) -> None:
    """Each change is a rollout, a task's id, and whether the answer to a later task has settled it."""
    _run_each(db, _SUPERSEDE, "rollout, id, superseded", changes)


def note_read_texts(db: Connection, changes: Sequence[tuple[int, str, int, float | None]]) -> None:
    """Each change is a rollout, a task's id, and its new `read_text` and `read_after`."""
    _run_each(db, _NOTE_READ_TEXT, "rollout, id, text, after", changes)


def mark_unknown(db: Connection, rollout: int, decisions: Sequence[Decision], cause: str) -> None:
    """These stored decisions have turned out not to show all that the agent did."""
    changes = [(rollout, each.task_id, each.version, cause, True) for each in decisions]
    _run_each(db, _MARK_UNKNOWN, "rollout, task_id, version, cause, is_unknown", changes)


def redate(db: Connection, rollout: int, table: Table, condition: ColumnElement[bool], at: object) -> None:
    """Give the records that meet a condition another time, which may be an expression."""
    db.run(table.update().where(rows_of(table, rollout), condition).values(at=at))


def load_task_records(db: Connection, rollout: int, ids: list[str]) -> dict[str, TaskRecords]:
    """The records of those ids whose task has come."""
    columns = "id, at, segment, subject, replay, superseded, version, read_text, read_after"
    tasks = {each.id: each for each in load_rows(db, TaskRecords, TASKS, columns, rollout, ids)}
    if not (known := ids if len(tasks) == len(ids) else list(tasks)):
        return tasks
    [(has_reviews, has_signals, has_receipts)] = db.rows(_HAS_RARER_KINDS, rollout=rollout)
    referring = set()
    for decision in load_decisions(db, rollout, known):
        tasks[decision.task_id].decisions[decision.version] = decision
        if decision.actions and provided_names(decision.actions):
            referring.add(decision.task_id)
    for whole in load_tasks(db, rollout, list(referring)):  # An id that the task names is not a write's new one.
        tasks[whole.id].whole = whole
    for outcome in load_outcomes(db, rollout, known):
        tasks[outcome.task_id or ""].outcomes.append(outcome)
    for review in load_reviews(db, rollout, known) if has_reviews else ():
        tasks[review.task_id].reviews = (*tasks[review.task_id].reviews, review)
    for task_id, receipts in load_receipts(db, rollout, known).items() if has_receipts else ():
        tasks[task_id].receipts = receipts
    signals = load_rows(db, _row, SIGNALS, "task_id, name, at, value", rollout, known) if has_signals else ()
    for task_id, *signal in signals:
        tasks[task_id].signals += (tuple(signal),)
    return tasks


def load_tasks(db: Connection, rollout: int, ids: list[str]) -> list[Task]:
    return load_rows(db, Task, TASKS, _TASK, rollout, ids)


def load_decisions(db: Connection, rollout: int, ids: list[str]) -> list[Decision]:
    """Those of every version on these tasks."""
    return load_rows(db, Decision, DECISIONS, _DECISION, rollout, ids)


def load_outcomes(db: Connection, rollout: int, ids: list[str]) -> list[Outcome]:
    """Those of these tasks, from the earliest to the latest."""
    return sorted(load_rows(db, Outcome, OUTCOMES, _OUTCOME, rollout, ids, "task_id, digest"), key=attrgetter("at"))


def load_reviews(db: Connection, rollout: int, ids: list[str]) -> list[Review]:
    """Those of these tasks, from the earliest to the latest."""
    return load_rows(db, Review, REVIEWS, _REVIEW, rollout, ids, "at, digest")


def load_receipts(db: Connection, rollout: int, ids: list[str]) -> defaultdict[str, list[Receipt]]:
    """By task."""
    receipts = defaultdict(list)
    for each in load_rows(db, Receipt, RECEIPTS, _RECEIPT, rollout, ids):
        receipts[each.task_id].append(each)
    return receipts


def load_actions(text: Any) -> list[Action] | None:
    """From a stored column of `actions`."""
    return None if text is None else [Action(**action) for action in from_json(text)]


def load_rows(
    db: Connection, make: Callable[..., R], table: Table, columns: str, rollout: int, ids: list[str], order: str = ""
) -> list[R]:
    """Call `make` with these columns of each row that belongs to one of the tasks. JSON comes as values.

    Fetching a NULL is slow, and most optional columns are empty throughout. So a connection fetches only those
    in which it has met a value, and one flag for whether any other has one.
    """
    if not ids:
        return []
    names, is_range = columns.split(", "), isinstance(ids, IdRange)
    required = {column.name for column in table.columns if not column.nullable}
    filled: set[str] = db.connection.info.setdefault(("filled columns", table), required)
    which = {"rollout": rollout, "ids": ids, "first": ids[0], "last": ids[-1]}
    while True:
        fetched, skipped = tuple(n for n in names if n in filled), tuple(n for n in names if n not in filled)
        loading, counting = _loaders(table, fetched, skipped, is_range, order)
        if not (rows := db.rows(loading, **which)):
            return []
        *values, flags = zip(*rows, strict=True)
        if not any(flags):
            return _made(make, names, dict(zip(fetched, values, strict=True)))
        filled.update(compress(skipped, db.rows(counting, **which)[0]))


def known_tasks(db: Connection, rollout: int, ids: list[str]) -> set[str]:
    """Those of these ids whose task has come."""
    return set(db.column(_KNOWN, rollout=rollout, ids=ids)) if ids else set()


def erased_in(db: Connection, rollout: int, kind: Kind, ids: list[str]) -> set[str]:
    """Those of the tasks that have an erased record of this kind."""
    return {
        id for id, erased in load_rows(db, _row, TABLES[kind], f"{_key(TABLES[kind])}, erased", rollout, ids) if erased
    }


def erased_among(db: Connection, rollout: int, ids: list[str]) -> tuple[set[str], set[str]]:
    """The tasks whose decisions can no longer be read, and those that can no longer be compared."""
    unreadable = erased_in(db, rollout, "tasks", ids) | erased_in(db, rollout, "decisions", ids)
    return unreadable, unreadable | erased_in(db, rollout, "outcomes", ids)


def match_waiting(db: Connection, rollout: int, ids: list[str]) -> set[str]:
    """These tasks have come. Gives those that records were waiting for, which are unmatched no more."""
    return set(db.column(_MATCH, rollout=rollout, ids=ids)) if ids else set()


def note_unmatched(db: Connection, rollout: int, ids: list[str]) -> None:
    """Records name these tasks, which have not come."""
    db.insert(UNMATCHED, "rollout, task_id", [(rollout, id) for id in ids])


def find_unmatched(db: Connection, rollout: int) -> None:
    """Look through every record for those whose task has not come. A replay does so once, when all is stored."""
    db.run(UNMATCHED.delete().where(rows_of(UNMATCHED, rollout)))
    for table in _POINTING_TO_TASKS:
        named = select(*table.c["rollout", "task_id"]).where(rows_of(table, rollout), table.c.task_id != UNLINKED)
        missing = named.except_(select(*TASKS.c["rollout", "id"]).where(rows_of(TASKS, rollout)))
        # The order lets SQLite walk both tables side by side.
        db.insert_from(UNMATCHED, "rollout, task_id", missing.order_by("rollout", "task_id"))


def count_unmatched(db: Connection, rollout: int) -> int:
    """How many records wait for their task."""
    waiting = (
        select(UNMATCHED.c.task_id).where(rows_of(UNMATCHED, rollout)).union_all(select(bindparam(None, UNLINKED)))
    )
    return sum(db.count(table, rows_of(table, rollout) & table.c.task_id.in_(waiting)) for table in _POINTING_TO_TASKS)


def all_tasks(db: Connection, rollout: int, page: int) -> Iterable[list[str]]:
    """The ids of a rollout's tasks, by pages. A page is an `IdRange`, unless unmatched records lie within it."""
    query, after = select(TASKS.c.id).where(rows_of(TASKS, ROLLOUT), TASKS.c.id > bindparam("after")), ""
    following = Prepared(query.order_by(TASKS.c.id).limit(page))
    has_unmatched = db.exists(UNMATCHED, rows_of(UNMATCHED, rollout))
    while ids := db.column(following, rollout=rollout, after=after):
        within = rows_of(UNMATCHED, rollout) & UNMATCHED.c.task_id.between(ids[0], ids[-1])
        yield ids if has_unmatched and db.exists(UNMATCHED, within) else IdRange(ids)
        after = ids[-1]


#: For a column, what turns its stored form into its value.
_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("input", "labels", "sources", "read", "checks", "results"), from_json),
    "actions": load_actions,
    "correct": bool,
    "unknown": bool,
    "verified": bool,
}


def _run_each(db: Connection, statement: Prepared, names: str, rows: Sequence[Row]) -> None:
    db.run_many(statement, [dict(zip(names.split(", "), row, strict=True)) for row in rows])


def _as_loaded(make: Callable[..., R], columns: str, rows: list[Row]) -> list[R]:
    """The records that these rows would be loaded as. A row begins with its rollout, and may end in more columns."""
    if not rows:
        return []
    names, (_, *values) = columns.split(", "), zip(*rows, strict=True)
    return _made(make, names, dict(zip(names, values, strict=False)))


def _made(make: Callable[..., R], names: list[str], found: dict[str, Iterable[Any]]) -> list[R]:
    for name in found.keys() & _READERS:
        found[name] = [None if value is None else _READERS[name](value) for value in found[name]]
    for actions, results in zip(found.get("actions", ()), found.get("results", ()), strict=False):
        for action, result in zip(actions or (), results or (), strict=False):
            action.result = result
    return list(map(make, *(found.get(name, repeat(None)) for name in names if name != "results")))


@cache
def _loaders(
    table: Table, fetched: tuple[str, ...], skipped: tuple[str, ...], is_range: bool, order: str
) -> tuple[Prepared, Prepared]:
    where = rows_of(table, ROLLOUT, **{_key(table): IDS})
    if is_range:
        where = rows_of(table, ROLLOUT) & table.c[_key(table)].between(bindparam("first"), bindparam("last"))
    any_other = or_(false(), *(table.c[name].is_not(None) for name in skipped))
    loading = select(*table.c[fetched], any_other).where(where).order_by(*(table.c[n] for n in order.split(", ") if n))
    return Prepared(loading), Prepared(select(*(func.count(table.c[name]) for name in skipped)).where(where))


def _key(table: Table) -> str:
    return "id" if table is TASKS else "task_id"


def _row(*values: Any) -> Row:
    return values


def _results(actions: Sequence[Action] | None) -> str | None:
    if actions and any(action.result is not None for action in actions):
        return _json([action.result for action in actions])
    return None


def _json(value: object) -> str | None:
    return None if value is None else to_json(value).decode()
