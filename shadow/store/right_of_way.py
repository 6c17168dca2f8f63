"""Who goes first in a process that serves many rollouts.

They share one interpreter, and on SQLite one writer. An `admit` gives the interpreter up at each of its statements,
and beside a busy thread it has to wait for it as often. So it is not enough to be fair between transactions:

- A request that a customer waits for has right of way, and never queues here.
- Work that can wait runs in turns, one thread at a time, and not while such a request is under way.
- A read stops at its next query. A write cannot stop, since it holds locks, so `slices` keeps it short.

None of this applies to a process without traffic. Every wait ends, and no grant's safety rests on it.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

#: Each gets half of the time when both want it, so that a flood cannot stall the ladders, nor many ladders the records.
Work = Literal["intake", "upkeep"]

#: A turn lasts as long as so many lone requests, which scales it to the machine and to the way to the database.
#: With one writer, a request has to wait until a turn's write is over. With several, it is only slowed by it.
_REQUESTS_IN_A_TURN, _WITH_SEVERAL_WRITERS = 1.5, 4
#: Seconds after which the next turn begins anyway. Whoever has this one may be waiting for a replay's lock.
LONGEST_TURN = 0.05
#: Requests that never let up are waited for during so many turns. After that, the background gets a third of the time.
_TURNS_OF_PATIENCE, _WAITS_FOR_EACH_TURN = 4, 2
#: A rollout is expected to ask again until it has been silent for so many of its usual pauses, or so many seconds.
_PAUSES_EXPECTED, _SECONDS_EXPECTED = 300, 60


@dataclass(slots=True, eq=False)
class _Turn:
    work: Work
    #: Moved on by the time for which it has stood aside, and `inf` meanwhile.
    began: float
    #: Patience has run out, and it goes on although requests are under way.
    is_overdue: bool = False


class _ThreadState(threading.local):
    work: Work | None = None
    is_writing = False
    turn: _Turn | None = None


class RightOfWay:
    """Safe to use from any thread. The event loop uses only `RequestLane.asking`, which never waits."""

    def __init__(self, clock: Callable[[], float] = time.monotonic, *, has_one_writer: bool = True) -> None:
        self.clock = clock
        self._requests_in_a_turn = _REQUESTS_IN_A_TURN if has_one_writer else _WITH_SEVERAL_WRITERS
        #: When records were last stored. They do not stop upkeep, but ten threads of it would all but stop them.
        self.written_at = -math.inf
        self._lanes: dict[str, RequestLane] = {}
        self._urgent: set[RequestLane] = set()
        self._changed = threading.Condition()
        self._queues: dict[Work, threading.Lock] = {"intake": threading.Lock(), "upkeep": threading.Lock()}
        #: The queues whose first thread waits for a turn.
        self._waiting: set[Work] = set()
        #: Seconds by which intake has lately had more than upkeep.
        self._intakes_lead = 0.0
        self._turn: _Turn | None = None
        #: Seconds that the background has waited for requests, and not yet made up for.
        self._owed = 0.0
        self._request_seconds = LONGEST_TURN / self._requests_in_a_turn
        self._thread = _ThreadState()

    def lane(self, rollout: str) -> "RequestLane":
        return self._lanes.setdefault(rollout, RequestLane(self))

    def expected(self) -> list["RequestLane"]:
        """The lanes in which a request may come at any moment."""
        now = self.clock()
        return [each for each in list(self._lanes.values()) if each.asked or now < each.expected_until]

    @property
    def turn_seconds(self) -> float:
        return min(self._requests_in_a_turn * self._request_seconds, LONGEST_TURN)

    @property
    def is_in_background(self) -> bool:
        return self._thread.work is not None

    @contextmanager
    def in_background(self, work: Work) -> Iterator[None]:
        """For work that can wait. It runs in turns, which end at `give_way`. Hold no lock when you enter."""
        thread, outer = self._thread, self._thread.work
        thread.work = outer or work
        try:
            self.give_way()
            yield
        finally:
            thread.work = outer
            if not outer:
                self._end_turn()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A thread that has a lock does not give way: the request may be waiting for that very lock."""
        was_writing, self._thread.is_writing = self._thread.is_writing, True
        try:
            yield
        finally:
            self._thread.is_writing = was_writing

    def give_way(self) -> None:
        """In the background, wait here for the requests that are under way, and for the turns of others."""
        work, turn = self._thread.work, self._thread.turn
        if not work or self._thread.is_writing:
            return
        if not turn or self.clock() - turn.began >= self.turn_seconds:
            self._end_turn()
            is_busy = self.expected() or (work == "upkeep" and self.clock() < self.written_at + 1)
            turn = self._thread.turn = self._await_turn(work) if is_busy else _Turn(work, self.clock())
        if self._urgent and not turn.is_overdue:
            self._stand_aside(turn)

    def note_urgency(self, lane: "RequestLane") -> None:
        """Call it whenever a lane's first request has come, its last has gone, or `is_flooded` has changed."""
        with self._changed:
            if lane.asked and not lane.is_flooded:
                self._urgent.add(lane)
            else:
                self._urgent.discard(lane)
                self._changed.notify_all()

    def note_request(self, seconds: float) -> None:
        """The fastest of late counts. The others have waited for a turn, and would make turns ever longer."""
        self._request_seconds = min(seconds, self._request_seconds * 1.02)

    def _await_turn(self, work: Work) -> _Turn:
        with self._queues[work], self._changed:
            self._waiting.add(work)
            while (left := self._left_of_the_turn()) or not self._is_next(work):
                self._changed.wait(left or LONGEST_TURN)
            self._waiting.remove(work)
            self._turn = _Turn(work, self.clock())
            return self._turn

    def _left_of_the_turn(self) -> float:
        return min(max(0, self._turn.began + LONGEST_TURN - self.clock()), LONGEST_TURN) if self._turn else 0

    def _is_next(self, work: Work) -> bool:
        return len(self._waiting) == 1 or work == ("upkeep" if self._intakes_lead > 0 else "intake")

    def _stand_aside(self, turn: _Turn) -> None:
        """It keeps its turn. Back in the queue, every short read would hold one of the pool's connections."""
        with self._changed:
            since, began, turn.began = self.clock(), turn.began, math.inf
            until = since + _TURNS_OF_PATIENCE * self.turn_seconds - self._owed
            while self._urgent and (left := until - self.clock()) > 0:
                self._changed.wait(left)
            waited = self.clock() - since
            turn.began, turn.is_overdue = began + waited, bool(self._urgent)
            self._owed += waited

    def _end_turn(self) -> None:
        turn, self._thread.turn = self._thread.turn, None
        if turn:
            with self._changed:
                used = self.clock() - turn.began
                self._owed = max(0, self._owed - _WAITS_FOR_EACH_TURN * used)
                lead = self._intakes_lead + (used if turn.work == "intake" else -used)
                self._intakes_lead = min(max(-LONGEST_TURN, lead), LONGEST_TURN)
                if self._turn is turn:
                    self._turn = None
                    self._changed.notify_all()


class RequestLane:
    """One rollout's requests."""

    def __init__(self, right_of_way: RightOfWay) -> None:
        self.right_of_way = right_of_way
        #: How many are under way.
        self.asked = 0
        self.expected_until = -math.inf
        #: They queue up while a far quieter rollout is about, and so have lost their right of way.
        self.is_flooded = False
        self._rate, self._asked_at = 0.0, -math.inf

    @property
    def demand(self) -> float:
        """About how many came in the second before the last one. Those that still wait count twice."""
        return self._rate + self.asked

    def neighbours(self) -> list["RequestLane"]:
        return [each for each in self.right_of_way.expected() if each is not self]

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Around a request that a customer waits for, from its arrival to its answer."""
        now = self.right_of_way.clock()
        self._rate, self._asked_at = 1 + self._rate * math.exp(self._asked_at - now), now
        self.expected_until = now + min(_PAUSES_EXPECTED / self._rate, _SECONDS_EXPECTED)
        self.asked += 1
        if self.asked == 1:
            self.right_of_way.note_urgency(self)
        try:
            yield
        finally:
            self.asked -= 1
            if not self.asked:
                self.mark(is_flooded=False)

    def mark(self, *, is_flooded: bool) -> None:
        self.is_flooded = is_flooded
        self.right_of_way.note_urgency(self)
