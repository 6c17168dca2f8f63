"""The grants that may begin, and which of them gets the next free thread."""

from collections import Counter
from collections.abc import Iterable, Iterator

from consumers.dispatcher.client import Endpoints, Offer


class ReadyGrants:
    """One queue for each set of endpoints, so that the grants for a slow tool cannot keep all threads to themselves."""

    def __init__(self) -> None:
        #: None of them is empty.
        self._queues: dict[Endpoints, dict[str, Offer]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def __iter__(self) -> Iterator[str]:
        return (grant for queue in self._queues.values() for grant in queue)

    def add(self, offer: Offer) -> None:
        """A grant that is here already keeps its place."""
        self._queues.setdefault(offer.endpoints, {})[offer.grant] = offer

    def replace(self, offers: dict[str, Offer]) -> None:
        """Those that stay keep their places, and the others join behind them."""
        staying = [offers[grant] for grant in self if grant in offers]
        self._queues = {}
        for offer in (*staying, *offers.values()):
            self.add(offer)

    def pop(self, in_hand: Iterable[Offer]) -> Offer:
        """The first of the queue that has the fewest threads. Queues that have equally many take turns."""
        threads = Counter(offer.endpoints for offer in in_hand)
        queue = self._queues.pop(endpoints := min(self._queues, key=threads.__getitem__))
        offer = queue.pop(next(iter(queue)))
        if queue:
            self._queues[endpoints] = queue
        return offer
