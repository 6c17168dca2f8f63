"""The open grants of one rollout, between the thread that lists them and those that carry them out."""

import threading
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from consumers.dispatcher.client import Offer
from consumers.dispatcher.ready import ReadyGrants
from shadow.records import ReceiptStatus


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
        self._concurrency, self._stop, self._is_held = concurrency, stop, is_held
        self._changed = threading.Condition()
        self._ready = ReadyGrants()
        self._next_after: dict[str, Offer] = {}
        self._in_hand: dict[str, Offer] = {}
        #: Those of them that count against `concurrency`.
        self._at_work: dict[str, Offer] = {}
        #: Since the last listing began, which may show them as open still: whether each lets the next one go.
        self._ended: dict[str, bool] = {}
        self._announced: set[str] = set()
        self._has_news = self._was_plenty = self._awaits_listing = False

    @property
    def in_hand(self) -> int:
        return len(self._in_hand)

    @property
    def ready(self) -> int:
        with self._changed:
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
            taken = self._in_hand.keys() | self._ended.keys()
            offers = {each.grant: each for each in found.offers if each.grant not in taken}
            self._next_after = {}
            free = {}
            for grant, offer in offers.items():
                if offer.waits_for is None or self._ended.get(offer.waits_for):
                    free[grant] = offer
                else:
                    self._next_after[offer.waits_for] = offer
            self._ready.replace(free)
            self._was_plenty, self._awaits_listing = len(free) >= self._concurrency, False
            if found.is_whole:
                self._announced -= announced - {each.grant for each in found.offers} - self._in_hand.keys()
            self._changed.notify_all()

    def await_refresh(self, seconds: float) -> None:
        """Return after that long, or sooner if there is reason to expect more work."""

        def is_running_dry() -> bool:
            return self._was_plenty and not self._ready and any(self._ended.values())

        with self._changed:
            self._changed.wait_for(lambda: self._stop.is_set() or self._has_news or is_running_dry(), seconds)

    def take(self) -> str | None:
        """Wait for a grant that may begin, or give `None` once the dispatcher stops."""

        def may_begin() -> bool:
            has_place = len(self._at_work) < self._concurrency
            return has_place and bool(self._ready) and not self._awaits_listing and not self._is_held()

        with self._changed:
            self._changed.wait_for(lambda: self._stop.is_set() or may_begin())
            if self._stop.is_set():
                return None
            offer = self._ready.pop(self._at_work.values())
            self._in_hand[offer.grant] = self._at_work[offer.grant] = offer
            if not self._ready:
                self._changed.notify_all()
            return offer.grant

    def make_way(self, grant: str) -> None:
        """Only its receipt is left. Another may take its place, though not the next of its subject."""
        with self._changed:
            self._at_work.pop(grant, None)
            self._changed.notify_all()

    def end(self, grant: str, receipt: ReceiptStatus | None) -> None:
        """If nothing of it can still happen, the next of its subject joins the line.

        With no receipt, its redemption was refused. It may be in other hands, or open still: the next listing tells.
        """
        with self._changed:
            del self._in_hand[grant]
            self._at_work.pop(grant, None)
            if receipt:
                self._announced.discard(grant)
            self._ended[grant] = is_certain = receipt in ("done", "failed")
            if is_certain and grant in self._next_after:
                self._ready.add(self._next_after.pop(grant))
            self._changed.notify_all()

    def put_off(self, grant: str) -> None:
        """Its redemption got no answer. The others may fare no better, so all wait for the next listing.

        It goes to the back, in case the fault is its own.
        """
        with self._changed:
            del self._at_work[grant]
            self._ready.add(self._in_hand.pop(grant))
            self._awaits_listing = True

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
