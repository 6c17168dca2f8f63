"""`greenroom topics`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Json, print_answer
from shadow.wording import counted

if TYPE_CHECKING:
    from comparators.topics.grouping import Grouping


def topics(
    file: Annotated[Path, typer.Argument(help="A file of tasks: JSON Lines, JSON, CSV or xlsx.")],
    contract: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Map and redact the tasks as this contract does.")
    ] = None,
    ignore_given: Annotated[
        bool, typer.Option("--ignore-given", help="Find topics for the tasks that have a `topic` too.")
    ] = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            envvar="GREENROOM_TOPICS_MODEL",
            help="Use this sentence model, by its name on the hub or its folder. It needs the extra [topics].",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the topics in a file of tasks. Nothing is stored."""
    from comparators.topics.grouping import group_tasks
    from comparators.topics.sentences import require_extra
    from rollout.cli.history import read_tasks
    from rollout.contract.loader import load_contract
    from shadow.redaction import PrivacySettings

    if model:
        require_extra(model)
    settings = load_contract(contract).contract if contract else None
    privacy = settings.privacy if settings else PrivacySettings()
    grouping = group_tasks(read_tasks(file, settings), privacy, ignore_given=ignore_given, model=model)
    print_answer(as_json, grouping, *_lines(grouping))


def _lines(grouping: "Grouping") -> list[str]:
    lines = []
    for topic in grouping.topics:
        size = len(topic.task_ids)
        lines.append(f"{topic.name}: {counted(size, 'task')}, {size / grouping.tasks:.1%}{', given' * topic.given}")
        lines += [*(f"    {example}" for example in topic.examples), ""]
    none = len(grouping.without_topic)
    lines.append(
        f"{counted(len(grouping.topics), 'topic')} in {counted(grouping.tasks, 'task')}; {none:,} without a topic."
    )
    if grouping.without_text == grouping.tasks:
        lines.append("No task has words in its `input`. If they are in another field, map it and give --contract.")
    elif not grouping.topics:
        lines.append("A topic takes five requests that are alike, from three customers or more.")
    return lines
