"""The open grants of one rollout, between the thread that lists them and those that carry them out."""

import threading
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from consumers.dispatcher.client import Offer


class OpenGrants(NamedTuple):
    """What one look at the API found."""

    offers: list[Offer]
    #: It came in one answer. Pages shift while they are read, so a grant may be open and yet on none of them.
    is_whole: bool


class GrantBacklog:
    """Hands out the grants that wait for no other. Subjects take turns, so a busy one cannot keep the rest out.

    Greenroom says which grant waits for which. All that is added here is to let the next one go as soon as this
    dispatcher has ended the one before, without asking again.
    """

    def __init__(self, concurrency: int, stop: threading.Event, is_held: Callable[[], bool]) -> None:
        self.concurrency, self._stop, self._is_held = concurrency, stop, is_held
        self._changed = threading.Condition()
        #: A set with an order.
        self._ready: dict[str, None] = {}
        self._next_after: dict[str, str] = {}
        self._in_hand: set[str] = set()
        #: Since the last listing began, which may show them as open still: whether each lets the next one go.
        self._ended: dict[str, bool] = {}
        self._announced: set[str] = set()
        self._has_news = self._was_plenty = False

    @property
    def in_hand(self) -> int:
        return len(self._in_hand)

    @property
    def ready(self) -> int:
        return len(self._ready)

    @property
    def behind_another(self) -> int:
        return len(self._next_after)

    def refresh(self, read: Callable[[], OpenGrants]) -> None:
        """Replace what waits by what `read` finds. Grants are taken and ended meanwhile."""
        with self._changed:
            self._ended.clear()
            announced, self._has_news, self._was_plenty = set(self._announced), False, False
        found = read()
        with self._changed:
            taken = self._in_hand | self._ended.keys()
            ahead = {each.grant: each.waits_for for each in found.offers if each.grant not in taken}
            free = {grant: None for grant, other in ahead.items() if other is None or self._ended.get(other)}
            self._ready = {grant: None for grant in self._ready if grant in free} | free
            self._next_after = {other: grant for grant, other in ahead.items() if other and grant not in free}
            self._was_plenty = len(free) >= self.concurrency
            if found.is_whole:
                self._announced -= announced - ahead.keys() - self._in_hand
            self._changed.notify_all()

    def await_refresh(self, every: float, *, only_if_busy: bool) -> None:
        """Return after `every` seconds, or sooner if there is reason to expect more work."""

        def is_running_dry() -> bool:
            return self._was_plenty and not self._ready and any(self._ended.values())

        def is_busy() -> bool:
            return bool(self._announced or self._ready or self._next_after)

        with self._changed:
            self._changed.wait_for(lambda: self._stop.is_set() or self._has_news or is_running_dry(), every)
            if only_if_busy:
                self._changed.wait_for(lambda: self._stop.is_set() or is_busy())

    def take(self) -> str | None:
        """Wait for a grant that may begin, or give `None` once the dispatcher stops."""
        with self._changed:
            self._changed.wait_for(lambda: self._stop.is_set() or (self._ready and not self._is_held()))
            if self._stop.is_set():
                return None
            del self._ready[grant := next(iter(self._ready))]
            self._in_hand.add(grant)
            if not self._ready:
                self._changed.notify_all()
            return grant

    def end(self, grant: str, *, is_certain: bool) -> None:
        """It was carried out or refused. If nothing of it can still happen, the next of its subject joins the line."""
        with self._changed:
            self._in_hand.remove(grant)
            self._announced.discard(grant)
            self._ended[grant] = is_certain
            if is_certain and grant in self._next_after:
                self._ready[self._next_after.pop(grant)] = None
            self._changed.notify_all()

    def put_off(self, grant: str) -> None:
        """Its redemption got no answer. The others would fare no better, so they wait for the next listing too."""
        with self._changed:
            self._in_hand.remove(grant)
            self._ready.clear()
            self._was_plenty = False

    def announce(self, grants: Iterable[str]) -> None:
        with self._changed:
            self._announced.update(grants)
            self._has_news = True
            self._changed.notify_all()

    def await_end_of(self, announced: Collection[str]) -> bool:
        """Wait until none of these is left to this dispatcher, and say whether that came before it stopped."""
        with self._changed:
            self._changed.wait_for(lambda: self._announced.isdisjoint(announced) or self._stop.is_set())
            return self._announced.isdisjoint(announced)

    def wake(self) -> None:
        """For after `stop` is set, which no waiting thread would notice by itself."""
        with self._changed:
            self._changed.notify_all()
