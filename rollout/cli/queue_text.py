"""The queue of readings in a terminal."""

import json
from pathlib import Path

from rich.table import Table
from rich.text import Text

from comparators.text.diff import Span, SpanKind, diff_words
from rollout.cli.next_steps import NextSteps
from rollout.cli.tables import labelled, show, styled
from rollout.cli.terminal import printable, say
from rollout.readings.texts import QueuedTask, QueueReport
from shadow.records import SAME_MEANING
from shadow.wording import counted, segment_name

_EMPTY = "Nothing to read: no gate and no sample waits for a reading."
# The brackets carry the meaning where there is no colour, as in a pipe.
_MARKS: dict[SpanKind, tuple[str, str, str]] = {
    "same": ("", "", ""),
    "removed": ("[-", "-]", "red"),
    "added": ("{+", "+}", "green"),
}


def print_queue(report: QueueReport, steps: NextSteps) -> None:
    if not report.tasks:
        say(_EMPTY)
        return
    for number, task in enumerate(report.tasks, 1):
        sample = "; a spot check" if task.purpose == "sample" else ""
        about = f"  version {task.version}; {segment_name(task.language, task.cohort)}{sample}"
        show(styled(f"{number}. Task {task.task_id}", "bold") + styled(about, "dim"), _side_by_side(task), "")
    say(f"{_how_many(report, 'Listed')} [-This-] is only in the draft, and {{+this+}} only in the reply.")
    print("\nTo answer in a spreadsheet:", *map(printable, steps.by_sheet()), sep="\n")
    first = report.tasks[0]
    example = {"task_id": first.task_id, "version": first.version, "by": "your name", "checks": {SAME_MEANING: True}}
    print("Or write a line for each task into answers.jsonl, with true for yes and false for no:")
    print(f"  {json.dumps(example)}")
    print(printable(f"  {steps.take_answers(Path('answers.jsonl'))}"))
    print("While `greenroom serve` runs, its console takes each answer with one key.")


def print_written(report: QueueReport, sheet: Path, steps: NextSteps) -> None:
    if not report.tasks:
        say(f"{_EMPTY} No sheet was written.")
        return
    say(_how_many(report, "Wrote", f" to {sheet}"))
    say(f"Put yes or no under {SAME_MEANING}, from the top down, and your name in the first row. Then run:")
    print(printable(f"  {steps.take_answers(sheet)}"))


def print_taken(report: QueueReport, steps: NextSteps) -> None:
    """What is left to do, once answers have been stored."""
    if report.tasks:
        print(f"About {counted(report.left, 'task')} left to read:", *map(printable, steps.by_sheet()), sep="\n")
    else:
        say(f"{_EMPTY} `greenroom status` gives the verdict.")


def _how_many(report: QueueReport, done: str, where: str = "") -> str:
    count = len(report.tasks)
    sentence = f"{done} {counted(count, 'task')}{where}"
    if report.left > count:
        return f"{sentence}, of about {report.left:,} that are left to read; --limit gives more."
    return f"{sentence}, which is all for now. The answers may call for more."


def _side_by_side(task: QueuedTask) -> Table:
    if task.sent is None:
        draft, reply = _plain(task.draft), _plain(task.reply_or_deeds)
    else:
        spans = diff_words(task.draft, task.sent)
        draft, reply = (_marked([each for each in spans if each.kind != other]) for other in ("added", "removed"))
    texts = {"Request": _plain(task.question), "Draft": draft, "Reply": reply}
    rows = [(Text(f"   {label}", "dim"), text or Text("(empty)", "dim")) for label, text in texts.items()]
    return labelled([*rows, (Text(), Text(task.ask, "italic"))])


def _plain(text: str) -> Text:
    return _marked([Span("same", text)])


def _marked(spans: list[Span]) -> Text:
    text = Text()
    for span in spans:
        before, after, style = _MARKS[span.kind]
        lines = span.text.replace("\r\n", "\n").replace("\t", " ").split("\n")
        text.append(before + "\n".join(map(printable, lines)) + after, style)
    return text
