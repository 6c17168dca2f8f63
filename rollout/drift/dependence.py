"""How far a segment's tasks fall short of being independent, since the turns of a thread go well or badly together."""

from collections import Counter
from collections.abc import Callable
from zlib import crc32

from comparators.facts import Facts

#: At least this many threads are kept, drawn by a hash of their ids.
_SAMPLE = 1000


class Threads:
    """The threads of one segment on one side. Its size does not grow with their number."""

    def __init__(self) -> None:
        self._alone: Counter[Facts] = Counter()
        self._threaded: Counter[Facts] = Counter()
        self._sample: dict[int, list[Facts]] = {}
        self._below = 2**32

    def add(self, thread: str | None, facts: Facts) -> None:
        if thread is None:
            self._alone[facts] += 1
            return
        self._threaded[facts] += 1
        if (lot := crc32(thread.encode(errors="replace"))) < self._below:
            self._sample.setdefault(lot, []).append(facts)
        if len(self._sample) > 2 * _SAMPLE:
            self._below = sorted(self._sample)[_SAMPLE]
            self._sample = {lot: turns for lot, turns in self._sample.items() if lot < self._below}

    def turns(self, counts: Callable[[Facts], bool]) -> float:
        """Give the size of the average task's thread, among the tasks that count.

        If threads are good or bad as a whole, it takes that many tasks to say as much as an independent one.
        """
        wanted = set(filter(counts, self._threaded))
        sizes = [sum(facts in wanted for facts in turns) for turns in self._sample.values()]
        if not any(sizes):
            return 1
        threaded = sum(self._threaded[facts] for facts in wanted)
        alone = sum(tasks for facts, tasks in self._alone.items() if counts(facts))
        return (alone + threaded * sum(size * size for size in sizes) / sum(sizes)) / (alone + threaded)
