"""The model reader's part of a comparison: which tasks it is asked about, what it is shown, and what it has said."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import bindparam, select

from comparators.comparison import Rules
from comparators.evidence.counters import Comparison
from comparators.facts import Facts
from comparators.judges.answers import Exchange
from comparators.judges.queue import Owed, owe_answers
from comparators.judges.settings import Reader
from comparators.readings import sent_text, text_digest
from comparators.tables import CHECKS
from comparators.text.comparison import readable_pair
from shadow.store.records import TaskRecords, Writer, load_task_records
from shadow.store.sql import IDS, ROLLOUT, Prepared, Row, rows_of

_READINGS = Prepared(
    select(*CHECKS.c["task_id", "version", "finding", "read_text"]).where(
        rows_of(CHECKS, ROLLOUT, task_id=IDS, name=bindparam("name"), fingerprint=bindparam("fingerprint"))
    )
)


class ModelReadings:
    """The model's readings for one page of comparisons."""

    def __init__(self, writer: Writer, rules: Rules, reader: Reader, ids: list[str]) -> None:
        self._writer, self._rules, self._reader = writer, rules, reader
        name, fingerprint, _ = reader
        rows = writer.db.rows(_READINGS, rollout=writer.rollout, ids=ids, name=name, fingerprint=fingerprint)
        self._said = {(id, version): (finding, read) for id, version, finding, read in rows}
        self._owed: list[Row] = []

    def add_to(self, facts: Facts, comparison: Comparison, task: TaskRecords, *, is_erased: bool) -> Facts:
        """The facts with the model's reading. It is asked also where a person has read, since that certifies it."""
        name, fingerprint, _ = self._reader
        finding, read = self._said.get((comparison.task_id, comparison.version), (None, None))
        text = sent_text(task, self._rules)
        if is_erased or read == text_digest(text):
            is_answered = finding in ("pass", "fail")
            return facts._replace(reader=fingerprint, reader_agrees=finding == "pass") if is_answered else facts
        # Where no reply is on record, only a person can judge the draft.
        if text and not facts.aside:
            about, at = (self._writer.rollout, comparison.task_id, comparison.version), min(task.at, self._writer.now)
            self._owed.append((*about, name, fingerprint, at, at, text_digest(text)))
        return facts

    def write(self) -> None:
        """Queue the readings that `add_to` found missing."""
        owe_answers(self._writer.db, self._owed)


def with_what_was_sent(writer: Writer, rules: Rules, exchanges: Mapping[Owed, Exchange]) -> dict[Owed, Exchange]:
    """The reader's exchanges among these, with the two texts as they were compared."""
    asked = {owed: each for owed, each in exchanges.items() if rules.reader and owed.name == rules.reader.name}
    tasks = load_task_records(writer.db, writer.rollout, list({owed.task_id for owed in asked})) if asked else {}
    shown = {}
    for owed, exchange in asked.items():
        if text := sent_text(tasks[owed.task_id], rules):
            draft, sent = readable_pair(exchange.reply, text, rules.compare)
            shown[owed] = replace(exchange, reply=draft, reference=sent, sources=(), documents=())
    return shown
