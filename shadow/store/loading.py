"""Reading records back, a batch of tasks at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from pydantic_core import from_json

from shadow.records import Action, Decision, Outcome, Receipt, Review, Task
from shadow.store.bulk import Readers, among, select
from shadow.store.database import Transaction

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
class Dossier:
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


def load_dossiers(tx: Transaction, rollout: int, ids: list[str]) -> dict[str, Dossier]:
    """The dossiers of those ids whose task has come."""
    columns = "id, at, segment, subject, replay, superseded, version, read_text, read_after"
    dossiers = {each.id: each for each in select(tx, Dossier, "tasks", columns, among(rollout, "id", ids))}
    known = ids if len(dossiers) == len(ids) else list(dossiers)
    [(has_reviews, has_signals, has_receipts)] = tx.rows(_RARER_KINDS, rollout, rollout, rollout)
    for decision in load_decisions(tx, rollout, known):
        dossiers[decision.task_id].decisions[decision.version] = decision
    for outcome in load_outcomes(tx, rollout, known):
        dossiers[outcome.task_id or ""].outcomes.append(outcome)
    for review in load_reviews(tx, rollout, known) if has_reviews else ():
        dossiers[review.task_id].reviews.append(review)
    for task_id, receipts in load_receipts(tx, rollout, known).items() if has_receipts else ():
        dossiers[task_id].receipts = receipts
    if has_signals:
        condition, parameters = among(rollout, "task_id", known)
        for task_id, name, at in tx.rows(f"SELECT task_id, name, at FROM signals WHERE {condition}", *parameters):
            dossiers[task_id].signals += ((name, at),)
    return dossiers


def load_tasks(tx: Transaction, rollout: int, ids: list[str]) -> list[Task]:
    readers = {"input": from_json, "labels": from_json}
    return select(tx, Task, "tasks", TASK_COLUMNS, among(rollout, "id", ids), readers=readers)


def load_decisions(tx: Transaction, rollout: int, ids: list[str]) -> list[Decision]:
    readers: Readers = {"actions": load_actions, "sources": from_json, "read": from_json}
    return select(tx, Decision, "decisions", DECISION_COLUMNS, among(rollout, "task_id", ids), readers=readers)


def load_outcomes(tx: Transaction, rollout: int, ids: list[str]) -> list[Outcome]:
    columns, where = f"task_id, {OUTCOME_COLUMNS}", among(rollout, "task_id", ids)
    readers: Readers = {"actions": load_actions, "sources": from_json}
    return sorted(select(tx, Outcome, "outcomes", columns, where, "task_id, digest", readers), key=attrgetter("at"))


def load_reviews(tx: Transaction, rollout: int, ids: list[str]) -> list[Review]:
    columns, where = "task_id, version, at, author, correct, checks, veto, note", among(rollout, "task_id", ids)
    return select(tx, Review, "reviews", columns, where, "at, digest", {"correct": bool, "checks": from_json})


def load_receipts(tx: Transaction, rollout: int, ids: list[str]) -> defaultdict[str, list[Receipt]]:
    columns, where = "task_id, grant_id, at, status, actions, verified", among(rollout, "task_id", ids)
    receipts = defaultdict(list)
    for each in select(tx, Receipt, "receipts", columns, where, readers={"actions": load_actions, "verified": bool}):
        receipts[each.task_id].append(each)
    return receipts


def load_actions(text: Any) -> list[Action] | None:
    return None if text is None else [Action(**action) for action in from_json(text)]
