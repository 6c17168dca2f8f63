"""Some tasks by topic, with examples: what `greenroom topics` shows of a file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nsmallest

from pydantic import BaseModel

from comparators.topics.requests import CustomerRequest, read_request
from comparators.topics.rule import sort_requests
from comparators.topics.search import SAMPLE, search_topics
from comparators.topics.usage import strict_redaction
from comparators.topics.words import request_text
from shadow.hashing import digest
from shadow.records import Task
from shadow.redaction import PrivacySettings, Redactor
from shadow.wording import clipped

_EXAMPLES, _EXAMPLE_LENGTH = 3, 140
#: How far down a topic's tasks are searched for examples that differ.
_TRIED_AS_EXAMPLES = 100


class TopicGroup(BaseModel):
    name: str
    #: Its tasks came with it.
    given: bool
    phrases: list[str]
    #: Redacted.
    examples: list[str]
    task_ids: list[str]


class Grouping(BaseModel):
    tasks: int
    #: The largest first.
    topics: list[TopicGroup]
    without_topic: list[str]
    #: How many of those have nothing to read.
    without_text: int


def group_tasks(
    tasks: Iterable[Task], privacy: PrivacySettings, *, ignore_given: bool = False, model: str | None = None
) -> Grouping:
    """Of two tasks with one id, the first stands."""
    by_id: dict[str, Task] = {}
    for task in tasks:
        by_id.setdefault(task.id, task)
    given: defaultdict[str, list[Task]] = defaultdict(list)
    unsorted: list[Task] = []
    for task in sorted(by_id.values(), key=lambda each: digest(each.id.encode())):
        (given[task.topic] if task.topic and not ignore_given else unsorted).append(task)
    groups = [_group(name, members, privacy) for name, members in given.items()]
    others = nsmallest(SAMPLE // 4, (task for each in given.values() for task in each), lambda t: digest(t.id.encode()))
    redact = strict_redaction(privacy)
    if search := search_topics(_read(unsorted[:SAMPLE]), redact, others=_read(others), taken=given, model=model):
        fitting: defaultdict[int | None, list[tuple[float, Task]]] = defaultdict(list)
        for start in range(0, len(unsorted), SAMPLE):
            page = unsorted[start : start + SAMPLE]
            for task, place, fit in zip(page, *sort_requests([search.rule], _read(page)), strict=True):
                fitting[place].append((fit, task))
        for place, (name, phrases) in enumerate(search.topics):
            if typical := [task for _, task in sorted(fitting[place], key=lambda each: -each[0])]:
                groups.append(_group(name, typical, privacy, phrases))
        unsorted = [task for _, task in fitting[None]]
    return Grouping(
        tasks=len(by_id),
        topics=sorted(groups, key=lambda each: (-len(each.task_ids), each.name)),
        without_topic=sorted(each.id for each in unsorted),
        without_text=sum(not request_text(each.input).strip() for each in unsorted),
    )


def _read(tasks: Sequence[Task]) -> list[CustomerRequest]:
    return [read_request(each.input, each.subject or each.thread or each.id) for each in tasks]


def _group(
    name: str, members: list[Task], privacy: PrivacySettings, phrases: Sequence[str] | None = None
) -> TopicGroup:
    """The first members are the best examples. Only a found topic has `phrases`."""
    examples: dict[tuple[str, ...], str] = {}
    for task in members[:_TRIED_AS_EXAMPLES]:
        if len(examples) < _EXAMPLES and (request := read_request(task.input, "")).terms:
            shown = clipped(" ".join(Redactor(privacy).text(request.text).split()), _EXAMPLE_LENGTH)
            examples.setdefault(tuple(filter(str.isalpha, request.terms)), shown)
    return TopicGroup(
        name=name,
        given=phrases is None,
        phrases=list(phrases or ()),
        examples=list(examples.values()),
        task_ids=sorted(each.id for each in members),
    )
