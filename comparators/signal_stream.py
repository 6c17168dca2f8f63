"""When a signal would have been heard, had there been one."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

Span = tuple[float, float]


class UnreadSignals(NamedTuple):
    """The signals that wait among the dead letters."""

    task_ids: set[str]
    #: When those came that name no task, from the earliest.
    times: Sequence[float]

    def came_between(self, since: float, until: float) -> bool:
        """Whether one that names no task did."""
        return bisect_left(self.times, since) < bisect_right(self.times, until)


class Heard(NamedTuple):
    #: For each stream, the times with no silence longer than `silent_after`, from the earliest.
    streams: Sequence[Sequence[Span]]
    #: Later signals may still be waiting on a topic.
    read_to: float
    #: Asked only when a window has closed.
    unread: Callable[[], UnreadSignals]

    def throughout(self, since: float, until: float) -> bool | None:
        """`None` until every stream has been heard past that time."""
        if self.read_to < until or any(not spans or spans[-1][1] < until for spans in self.streams):
            return None
        return all(any(began <= since and until <= ended for began, ended in spans) for spans in self.streams)
