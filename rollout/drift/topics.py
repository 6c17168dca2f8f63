"""A drift report's topics: in which the agent has changed, and how their mix has shifted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from comparators.facts import Facts
from comparators.metrics.catalogue import Metric
from comparators.statistics.significance import mantel_haenszel
from rollout.drift import changes
from rollout.drift.changes import BothThreads, ChangeTest
from rollout.drift.dependence import Threads
from rollout.drift.model import TopicMix, TopicShare
from rollout.drift.sides import SideTask
from rollout.drift.strata import EVEN
from rollout.policy.ladder import Segment
from shadow.redaction import Redactor

#: A test on fewer tasks could show next to nothing, and would weaken the others.
FEWEST_TESTED = 20
#: A report is stored and sent, so it names no topic that may be one customer's own words.
_FEWEST_PEOPLE = 5
#: A field that is different for each task is no topic, and must not fill the memory.
_MOST_TOPICS = 1000

_Tasks = Counter[tuple[Segment, bool, Facts]]


@dataclass(slots=True)
class _Topic:
    """Each pair has the baseline's, and then the candidate's."""

    tasks: tuple[_Tasks, _Tasks] = field(default_factory=lambda: (Counter(), Counter()))
    threads: tuple[defaultdict[Segment, Threads], defaultdict[Segment, Threads]] = field(
        default_factory=lambda: (defaultdict(Threads), defaultdict(Threads))
    )
    pairs: Counter[tuple[Segment, Facts, Facts]] = field(default_factory=Counter)
    people: set[str] = field(default_factory=set)

    def overall_tests(self, name: str, metric: Metric, *, paired: bool) -> list[ChangeTest]:
        """Within the topic, too, like is compared with like."""
        tests = (
            changes.paired_tests(name, metric, self.pairs, self.threads)
            if paired
            else changes.unpaired_tests(name, metric, *self.tasks, self.threads)
        )
        return [test for test in tests if test.change.language is None]


class TopicTotals:
    """The tasks of both sides, by topic. Those without one are under `None`."""

    def __init__(self, redactor: Redactor) -> None:
        self._topics: defaultdict[str | None, _Topic] = defaultdict(_Topic)
        self._redactor = redactor

    def add(self, side: int, task: SideTask) -> None:
        topic = self._topic_of(task)
        topic.tasks[side][task.segment, task.shown, task.facts] += 1
        topic.threads[side][task.segment].add(task.thread, task.facts)
        if len(topic.people) < _FEWEST_PEOPLE:
            topic.people.add(task.subject or task.thread or task.task_id)

    def add_pair(self, before: SideTask, after: SideTask) -> None:
        self._topic_of(after).pairs[after.segment, before.facts, after.facts] += 1

    def tests(self, tested: Mapping[str, Metric], *, paired: bool) -> Iterator[ChangeTest]:
        """Test each metric in each topic. Which are tested depends on their sizes, and never on how they did."""
        named = self._named()
        for name, metric in tested.items():
            for label, topic in named.items():
                for test in topic.overall_tests(name, metric, paired=paired):
                    if min(test.change.baseline.of, test.change.candidate.of) >= FEWEST_TESTED:
                        test.change.topic = label
                        yield test

    def mix(self, tested: Mapping[str, Metric], threads: BothThreads) -> TopicMix | None:
        """Give each topic's share of two sides that have different tasks, unless there is nothing to tell apart."""
        named = self._named()
        sizes: list[Counter[str | None]] = [Counter(), Counter()]
        for label, topic in self._topics.items():
            for size, tasks in zip(sizes, topic.tasks, strict=True):
                size[label if label in named else None] += tasks.total()
        before, after = sizes
        if not (named and before.total() and after.total()):
            return None
        rows = [
            TopicShare(topic=t, baseline=before[t] / before.total(), candidate=after[t] / after.total()) for t in after
        ]
        rows.sort(key=lambda row: -abs(row.candidate - row.baseline))
        shifted, moved = changes.shift_between(before, after, threads)
        within = {name: self._difference_within(name, metric) for name, metric in tested.items()} if shifted else {}
        known = {name: each for name, each in within.items() if each is not None}
        return TopicMix(shifted=shifted, moved=moved, topics=rows, within=known)

    def _difference_within(self, name: str, metric: Metric) -> float | None:
        tests = (test for each in self._topics.values() for test in each.overall_tests(name, metric, paired=False))
        strata = [group.stratum(EVEN) for test in tests if not test.change.at_best for group in test.groups]
        return mantel_haenszel(strata)[1] if strata else None

    def _named(self) -> dict[str, _Topic]:
        """A topic that has all the tasks would only say again what the whole does."""
        topics = {
            label: topic
            for label, topic in self._topics.items()
            if label and len(topic.people) >= _FEWEST_PEOPLE and self._redactor.text(label) == label
        }
        return dict(sorted(topics.items())) if len(self._topics) > 1 else {}

    def _topic_of(self, task: SideTask) -> _Topic:
        has_room = task.topic in self._topics or len(self._topics) < _MOST_TOPICS
        return self._topics[task.topic if has_room else None]
