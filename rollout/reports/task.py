"""One task, with the draft beside what was sent."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from sqlalchemy import bindparam, select

from comparators.actions import ActionRow, diff_actions
from comparators.comparison import Found, followed, note_shown, reviewed, takes_reading, what_was_done
from comparators.evidence.counters import load_comparisons
from comparators.facts import Facts
from comparators.tables import CHECKS
from comparators.text.comparison import readable_pair
from comparators.text.diff import Span, diff_words
from rollout.grants.grants import Grant, grants_of
from rollout.grants.held import find_held
from rollout.policy.ladder import Segment
from rollout.reports.fates import fate_of_grant, fate_of_held
from rollout.state.tables import REFUSALS, VETOES
from rollout.state.transaction import View
from rollout.topics.store import TOPIC, with_topic
from shadow.errors import NotFound
from shadow.hashing import digest
from shadow.records import SAME_MEANING, Decision, Outcome, Review, Task
from shadow.redaction import Redactor
from shadow.references import Placeholder, spelt
from shadow.store.records import (
    erased_among,
    erased_in,
    load_task_records,
    load_tasks,
)
from shadow.store.sql import ROLLOUT, Prepared, rows_of
from shadow.store.tables import TASKS

R = TypeVar("R", Task, Decision, Outcome, Review)

_LONGEST = 50_000
_FREE_TEXT = ("input", "labels", "topic", "text", "actions", "sources", "read", "error", "reason", "note")

_DECISION: dict[str, object] = {"task_id": bindparam("task_id"), "version": bindparam("version")}
_VETOES = Prepared(select(*VETOES.c["kind", "reason"]).where(rows_of(VETOES, ROLLOUT, **_DECISION)))
_REFUSAL = Prepared(select(REFUSALS.c.reason).where(rows_of(REFUSALS, ROLLOUT, **_DECISION)))
_TOPIC = Prepared(with_topic(select(TOPIC)).where(rows_of(TASKS, ROLLOUT, id=bindparam("task_id"))))
_FAULTS = Prepared(
    select(*CHECKS.c["name", "finding", "reason"])
    .where(rows_of(CHECKS, ROLLOUT, **_DECISION, finding=["fail", "unscored"]))
    .order_by(CHECKS.c.name)
)


class PersonsReading(NamedTuple):
    """The reading that stands for one person."""

    by: str | None
    at: float | None
    #: `None` if they gave both answers at one time.
    is_same: bool | None


@dataclass(frozen=True, slots=True)
class TaskReport:
    """All that a page shows of one task for one version, redacted throughout."""

    is_erased: bool
    #: The text of the task, a decision or an outcome is gone, so nobody can give a reading.
    is_text_erased: bool
    task: Task
    segment: Segment
    #: The one that the task came with, or else the one that was found.
    topic: str | None
    version: str
    versions: list[str]
    mode: str
    facts: Facts | None
    decision: Decision | None
    outcome: Outcome | None
    #: The two texts as they were compared.
    spans: list[Span]
    #: The draft or the reply is too long for `spans` to hold all of it.
    is_clipped: bool
    #: A reading would have the last word on whether it is agreed.
    takes_reading: bool
    readings: list[PersonsReading]
    actions: list[ActionRow]
    #: By placeholder, the person's values for the decision's references. `spans` and `actions` have them filled in.
    references: dict[str, str]
    #: Why it is not known whether the person's writes build on each other in the same way.
    doubt: str | None
    reviews: list[Review]
    vetoes: list[tuple[str, str]]
    #: The judges' answers that are failures or unscored: the check, its finding and the reason.
    checks: list[tuple[str, str, str | None]]
    grant: Grant | None
    #: What became of it and who has it now, if it was picked to go live.
    fate: str | None
    #: The address of the decision's trace, if it has one and the contract says where traces are shown.
    trace_link: str | None

    @property
    def asked(self) -> str:
        """The task's input as one text."""
        value = "" if self.task.input is None else self.task.input
        return clipped_for_reading(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))

    @property
    def fingerprint(self) -> str:
        """A digest of the two texts. A reading carries it, since a later event may replace the reply that was shown."""
        return str(digest(json.dumps(self.spans).encode()))

    def said_by(self, name: str) -> Found:
        """The answers of one person that still stand."""
        person = Review("", by=name).reviewer
        return reviewed(each for each in self.reviews if each.reviewer == person)

    @property
    def model_reading(self) -> str | None:
        """What a model found, if one has read the task."""
        if not (self.facts and self.facts.reader):
            return None
        return "the same" if self.facts.reader_agrees else "different"


def report_task(view: View, id: str, version: str | None) -> TaskReport:
    """Show a task as this version decided it. By default that is the contract's, or else one that had the task."""
    db, state, rules = view.db, view.state, view.state.rules
    if not (tasks := load_tasks(db, state.id, [id])):
        raise NotFound(f'there is no task "{id}"')
    compared = {
        each.version: each for each in load_comparisons(db, state.id, [id]) if each.facts and not each.known.void
    }
    label = state.version(version).label
    if version is None and label not in compared:
        label = next(iter(compared), label)
    comparison, records = compared.get(label), load_task_records(db, state.id, [id])[id]
    note_shown([(each, records) for each in compared.values()], rules)
    decision = records.decisions.get(label)
    outcome = what_was_done(records, rules.outcomes, rules.window, rules.watched).outcome
    is_text_erased = bool(erased_among(db, state.id, [id])[1])
    filled, values, doubt = followed(records, decision or Decision(id), None if is_text_erased else outcome, rules)
    proposed, done = filled.actions or [], outcome.actions if outcome else None
    redactor = Redactor(state.contract.privacy)
    task = redacted(tasks[0], redactor)
    texts = _texts(view, redactor, filled.text, outcome.text if outcome else None)
    reviews = [each for each in records.reviews if each.version in (label, state.families.get(label))]
    grant = next(iter(grants_of(view, [id])), None)
    vetoes, faults = (db.rows(query, rollout=state.id, task_id=id, version=label) for query in (_VETOES, _FAULTS))
    return TaskReport(
        is_erased=bool(erased_in(db, state.id, "tasks", [id])),
        is_text_erased=is_text_erased,
        task=task,
        segment=state.segments[records.segment],
        topic=redactor.value(db.value(_TOPIC, rollout=state.id, task_id=id)),
        version=label,
        versions=list(compared),
        mode=comparison.mode if comparison else "shadow",
        facts=comparison.known if comparison else None,
        decision=decision and redacted(decision, redactor),
        outcome=outcome and redacted(outcome, redactor),
        spans=_spans([clipped_for_reading(each) for each in texts]),
        is_clipped=any(len(each) > _LONGEST for each in texts),
        takes_reading=comparison is not None and takes_reading(records, comparison, rules),
        readings=_readings(reviews),
        actions=[
            ActionRow(redactor.value(row.proposed), redactor.value(row.done), tuple(map(redactor.text, row.differing)))
            for row in diff_actions(proposed, done or [], rules.tools)
        ],
        references={str(Placeholder(name)): redactor.text(spelt(value)) for name, value in values.items()},
        doubt=doubt,
        reviews=[redacted(each, redactor) for each in reviews],
        vetoes=[(kind, redactor.text(reason)) for kind, reason in vetoes],
        checks=[(check, finding, redactor.value(reason)) for check, finding, reason in faults],
        grant=grant,
        fate=_fate(view, id, label, grant),
        trace_link=state.contract.traces.link_to(decision.trace_id) if decision and decision.trace_id else None,
    )


def redacted(record: R, redactor: Redactor) -> R:
    """Copy a record, with personal data hidden in each of its free texts."""
    return replace(record, **{name: redactor.value(each) for name, each in vars(record).items() if name in _FREE_TEXT})


def clipped_for_reading(text: str) -> str:
    """Cut a text that is too long for a page, and say how much is left out."""
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n… and {len(text) - _LONGEST:,} more characters"


def _fate(view: View, id: str, version: str, grant: Grant | None) -> str | None:
    if grant:
        return ("" if grant.version == version else f"It was granted to {grant.version}. ") + fate_of_grant(view, grant)
    if (reason := view.db.value(_REFUSAL, rollout=view.state.id, task_id=id, version=version)) is None:
        return None
    reason = Redactor(view.state.contract.privacy).text(reason)
    if held := find_held(view, id):
        return f"It was held: {reason}. {fate_of_held(view, held)}"
    return f"It did not go live: {reason}. The task stays with a person."


def _texts(view: View, redactor: Redactor, draft: str | None, sent: str | None) -> list[str]:
    """Both as they were compared, or whichever there is."""
    if draft is None or sent is None:
        return [redactor.text(text) for text in (draft, sent) if text]
    return [redactor.text(each) for each in readable_pair(draft, sent, view.state.contract.compare)]


def _spans(texts: list[str]) -> list[Span]:
    return diff_words(*texts) if len(texts) == 2 else [Span("same", each) for each in texts]


def _readings(reviews: list[Review]) -> list[PersonsReading]:
    people: dict[str | int, list[Review]] = {}
    for number, review in enumerate(reviews):
        people.setdefault(review.reviewer or number, []).append(review)
    readings = []
    for theirs in people.values():
        if SAME_MEANING in (found := reviewed(theirs)):
            last = next(each for each in reversed(theirs) if SAME_MEANING in (each.checks or {}))
            readings.append(PersonsReading(last.by, last.at, found[SAME_MEANING]))
    return readings
