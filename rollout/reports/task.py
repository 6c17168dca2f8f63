"""One task, with the draft beside what was sent."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from comparators.actions import ActionRow, diff_actions
from comparators.comparison import Found, compare, note_shown, reviewed, what_was_done
from comparators.evidence.counters import Comparison, load_comparisons
from comparators.facts import Facts, load_facts
from comparators.text.comparison import readable_pair
from comparators.text.diff import Span, diff_words
from rollout.grants.grants import Grant, load_grants
from rollout.grants.held import find_held
from rollout.policy.ladder import Segment
from rollout.reports.fates import fate_of_grant, fate_of_held
from rollout.state.transaction import View
from shadow.errors import NotFound
from shadow.hashing import digest
from shadow.records import SAME_MEANING, Decision, Outcome, Review, Task
from shadow.redaction import Redactor
from shadow.store.records import (
    TaskRecords,
    erased_among,
    erased_in,
    load_decisions,
    load_outcomes,
    load_task_records,
    load_tasks,
)
from shadow.times import LATEST

R = TypeVar("R", Task, Decision, Outcome, Review)

_LONGEST = 50_000
_FAULTED = """SELECT name, finding, reason FROM checks WHERE rollout = ? AND task_id = ? AND version = ?
              AND finding IN ('fail', 'unscored') ORDER BY name"""
_FREE_TEXT = ("input", "labels", "text", "actions", "sources", "read", "error", "reason", "note")


class PersonsReading(NamedTuple):
    """One person's last word."""

    by: str | None
    at: float | None
    #: `None` if they gave both answers at one time.
    is_same: bool | None


@dataclass(frozen=True, slots=True)
class TaskReport:
    """Redacted throughout."""

    is_erased: bool
    #: That of the task, a decision or an outcome. Then nobody can read it.
    is_text_erased: bool
    task: Task
    #: The task's input, laid out for reading.
    asked: str
    segment: Segment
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
    reviews: list[Review]
    vetoes: list[tuple[str, str]]
    #: The judges' answers that are failures or unscored: the check, its finding and the reason.
    checks: list[tuple[str, str, str | None]]
    grant: Grant | None
    #: What became of it and who has it now, if it was picked to go live.
    fate: str | None

    @property
    def fingerprint(self) -> str:
        """Of the two texts. An answer carries it, since a later event may replace the reply that was shown."""
        return str(digest(json.dumps(self.spans).encode()))

    def said_by(self, name: str) -> Found:
        """The answers of one person that still stand."""
        person = Review("", by=name).reviewer
        return reviewed(each for each in self.reviews if each.reviewer == person)

    @property
    def model_reading(self) -> str | None:
        if not (self.facts and self.facts.reader):
            return None
        return "the same" if self.facts.reader_agrees else "different"


def report_task(view: View, id: str, version: str | None) -> TaskReport:
    db, state = view.db, view.state
    if not (tasks := load_tasks(db, state.id, [id])):
        raise NotFound(f'there is no task "{id}"')
    stamps = {
        each.version: each
        for each in load_comparisons(db, state.id, [id])
        if each.facts and not load_facts(each.facts).void
    }
    label = state.version(version).label
    if version is None and label not in stamps:
        label = next(iter(stamps), label)
    stamp, records, rules = stamps.get(label), load_task_records(db, state.id, [id])[id], state.rules
    records.outcomes = load_outcomes(db, state.id, [id])
    decision = next((each for each in load_decisions(db, state.id, [id]) if each.version == label), None)
    outcome = what_was_done(records, rules.outcomes, rules.window, rules.watched).outcome
    proposed, done = (decision.actions if decision else None) or [], outcome.actions if outcome else None
    about = (state.id, id, label)
    redactor = Redactor(state.contract.privacy)
    task = redacted(tasks[0], redactor)
    texts = _texts(view, redactor, decision.text if decision else None, outcome.text if outcome else None)
    reviews = [each for each in records.reviews if each.version in (label, state.families.get(label))]
    grant = next(iter(load_grants(view, "task_id = ?", id)), None)
    vetoes = db.rows("SELECT kind, reason FROM vetoes WHERE rollout = ? AND task_id = ? AND version = ?", *about)
    note_shown([(each, records) for each in stamps.values()], rules)
    return TaskReport(
        is_erased=bool(erased_in(db, state.id, "tasks", [id])),
        is_text_erased=bool(erased_among(db, state.id, [id])[1]),
        task=task,
        asked=laid_out(task.input),
        segment=state.segments[records.segment],
        version=label,
        versions=list(stamps),
        mode=stamp.mode if stamp else "shadow",
        facts=load_facts(stamp.facts) if stamp and stamp.facts else None,
        decision=decision and redacted(decision, redactor),
        outcome=outcome and redacted(outcome, redactor),
        spans=_spans([_clipped(each) for each in texts]),
        is_clipped=any(len(each) > _LONGEST for each in texts),
        takes_reading=stamp is not None and _takes_reading(view, records, stamp),
        readings=_readings(reviews),
        actions=[
            ActionRow(redactor.value(row.proposed), redactor.value(row.done), tuple(map(redactor.text, row.differing)))
            for row in diff_actions(proposed, done or [], rules.tools)
        ],
        reviews=[redacted(each, redactor) for each in reviews],
        vetoes=[(kind, redactor.text(reason)) for kind, reason in vetoes],
        checks=[(check, finding, redactor.value(reason)) for check, finding, reason in db.rows(_FAULTED, *about)],
        grant=grant,
        fate=_fate(view, id, label, grant),
    )


def redacted(record: R, redactor: Redactor) -> R:
    return replace(record, **{name: redactor.value(each) for name, each in vars(record).items() if name in _FREE_TEXT})


def _fate(view: View, id: str, version: str, grant: Grant | None) -> str | None:
    if grant:
        return ("" if grant.version == version else f"It was granted to {grant.version}. ") + fate_of_grant(view, grant)
    sql = "SELECT reason FROM refusals WHERE rollout = ? AND task_id = ? AND version = ?"
    if (reason := view.db.value(sql, view.state.id, id, version)) is None:
        return None
    reason = Redactor(view.state.contract.privacy).text(reason)
    if held := find_held(view, id):
        return f"It was held: {reason}. {fate_of_held(view, held)}"
    return f"It did not go live: {reason}. The task is a person’s."


def _texts(view: View, redactor: Redactor, draft: str | None, sent: str | None) -> list[str]:
    """Both as they were compared, or whichever there is."""
    if draft is None or sent is None:
        return [redactor.text(text) for text in (draft, sent) if text]
    return [redactor.text(each) for each in readable_pair(draft, sent, view.state.contract.compare)]


def _spans(texts: list[str]) -> list[Span]:
    return diff_words(*texts) if len(texts) == 2 else [Span("same", each) for each in texts]


def _takes_reading(view: View, task: TaskRecords, stamp: Comparison) -> bool:
    """Found by trying one, so that the rule stays in one place."""
    facts = stamp.known
    if facts.needs_reading or facts.reading:
        return True
    if facts.kind not in ("edited", "discarded"):
        return False
    trial = replace(task, reviews=[Review(task.id, stamp.version, LATEST, checks={SAME_MEANING: True})])
    return compare(trial, stamp, view.state.rules, view.now)[0].reading is not None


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


def laid_out(value: object) -> str:
    if value is None:
        return ""
    return _clipped(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n… and {len(text) - _LONGEST:,} more characters"
