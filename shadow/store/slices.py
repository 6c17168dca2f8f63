"""How much of a rollout's backlog goes into one commit: a lot while it is alone, and else what fits into a turn."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from shadow.store.right_of_way import RequestLane

#: Fewer items than this cost little more than an empty commit. They go at once, and no slice is smaller.
FEW = 8


class Slicer:
    """For one kind of a rollout's writes. They give way to the requests of any other rollout."""

    def __init__(self, lane: RequestLane, most: int) -> None:
        self._lane, self._most, self._fitting = lane, most, float(FEW)

    def size(self) -> int:
        """How many items the next write should take."""
        return int(self._fitting) if self._gives_way() else self._most

    @contextmanager
    def slice(self, items: int) -> Iterator[None]:
        """Around that write, outside its locks."""
        self._lane.right_of_way.written_at = self._lane.right_of_way.clock()
        with self._in_turn(items) if self._must_wait(items) else nullcontext():
            yield

    def _gives_way(self) -> bool:
        return bool(self._lane.neighbours())

    def _must_wait(self, items: int) -> bool:
        return items >= FEW and self._gives_way()

    @contextmanager
    def _in_turn(self, items: int) -> Iterator[None]:
        right_of_way = self._lane.right_of_way
        with right_of_way.in_background("intake"), right_of_way.writing():
            began = right_of_way.clock()
            yield
            turns = (right_of_way.clock() - began) / right_of_way.turn_seconds
        if turns > 1:
            self._fitting = max(FEW, self._fitting / min(turns, 1.5))
        elif items >= int(self._fitting):  # Slowly, since the next items may cost several times as much.
            self._fitting = min(self._most, self._fitting * 1.02)


class RequestSlicer(Slicer):
    """For the commits of the lane's own requests. They give way only to a rollout that asks less than half as much."""

    @contextmanager
    def slice(self, items: int) -> Iterator[None]:
        right_of_way, must_wait = self._lane.right_of_way, self._must_wait(items)
        self._lane.mark(is_flooded=must_wait)
        began = right_of_way.clock()
        with self._in_turn(items) if must_wait else nullcontext():
            yield
        if items < FEW:
            right_of_way.note_request(right_of_way.clock() - began)

    def _gives_way(self) -> bool:
        return any(2 * each.demand < self._lane.demand for each in self._lane.neighbours())
