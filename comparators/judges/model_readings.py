"""The model reader's part of a comparison: which tasks it is asked about, what it is shown, and what it has said."""

from collections.abc import Mapping
from dataclasses import replace

from comparators.comparison import Rules
from comparators.evidence.counters import Comparison
from comparators.facts import Facts
from comparators.judges.answers import Exchange
from comparators.judges.queue import Owed, owe_answers
from comparators.judges.settings import Reader
from comparators.readings import sent_text, text_digest
from comparators.text.comparison import readable_pair
from shadow.store.bulk import among
from shadow.store.records import TaskRecords, Writer, load_task_records
from shadow.store.sql import Row


class ModelReadings:
    """For one page of comparisons."""

    def __init__(self, writer: Writer, rules: Rules, reader: Reader, ids: list[str]) -> None:
        self._writer, self._rules, self._reader = writer, rules, reader
        condition, parameters = among(writer.rollout, "task_id", ids)
        sql = f"""SELECT task_id, version, finding, read_text FROM checks
                  WHERE {condition} AND name = ? AND fingerprint = ?"""
        rows = writer.db.rows(sql, *parameters, reader.name, reader.fingerprint)
        self._said = {(id, version): (finding, read) for id, version, finding, read in rows}
        self._owed: list[Row] = []

    def add_to(self, facts: Facts, stamp: Comparison, task: TaskRecords, *, is_erased: bool) -> Facts:
        """For a task that needs a reading. The model is asked also where a person has read it, to be held to that."""
        name, fingerprint, _ = self._reader
        finding, read = self._said.get((stamp.task_id, stamp.version), (None, None))
        text = sent_text(task, self._rules)
        if is_erased or read == text_digest(text):
            is_answered = finding in ("pass", "fail")
            return facts._replace(reader=fingerprint, reader_agrees=finding == "pass") if is_answered else facts
        # Where no reply is on record, only a person can judge the draft.
        if text and not facts.aside:
            about, at = (self._writer.rollout, stamp.task_id, stamp.version), min(task.at, self._writer.now)
            self._owed.append((*about, name, fingerprint, at, at, text_digest(text)))
        return facts

    def write(self) -> None:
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
