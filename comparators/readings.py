"""A reading is of one text. When a late event changes what the person sent, the readings so far no longer count."""

from collections.abc import Iterable

from comparators.comparison import Rules, what_was_done
from shadow.hashing import digest
from shadow.records import SAME_MEANING
from shadow.store.records import TaskRecords, Writer, note_read_texts


def sent_text(task: TaskRecords, rules: Rules) -> str | None:
    """The reply that the task's outcomes come to, which a reading is of."""
    outcome = what_was_done(task, rules.outcomes, rules.window, rules.watched).outcome
    return outcome.text if outcome else None


def text_digest(text: str | None) -> int:
    return digest((text or "").encode())


def bind_readings(writer: Writer, rules: Rules, tasks: Iterable[TaskRecords]) -> None:
    """Note which text each task's readings are of. Call it before they are compared."""
    changed = []
    for task in tasks:
        times = [each.at or 0 for each in task.reviews if SAME_MEANING in (each.checks or ())]
        if times and task.outcomes and (present := text_digest(sent_text(task, rules))) != task.read_text:
            task.read_after = None if task.read_text is None else max(times)
            changed.append((writer.rollout, task.id, present, task.read_after))
    note_read_texts(writer.db, changed)
