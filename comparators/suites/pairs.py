"""Pairing what is wanted with what is there, so that nothing serves twice."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Wanted = TypeVar("Wanted")
Offered = TypeVar("Offered", bound=Hashable)


def most_pairs(
    wanted: Iterable[Wanted], offered: Sequence[Offered], fits: Callable[[Wanted, Offered], bool]
) -> dict[Offered, Wanted]:
    """As many pairs as can be made. A want gives up its offer for another want, if it can take a different one."""
    pairs: dict[Offered, Wanted] = {}

    def find_offer(want: Wanted, tried: set[Offered]) -> bool:
        for offer in offered:
            if offer not in tried and fits(want, offer):
                tried.add(offer)
                if offer not in pairs or find_offer(pairs[offer], tried):
                    pairs[offer] = want
                    return True
        return False

    for want in wanted:
        find_offer(want, set())
    return pairs
