"""Work that kills the replica which does it, as by using up the container's memory, is not begun for ever.

A try is counted before it begins, and taken back if the replica lives to put it off or hand it back.
"""

from collections.abc import Collection, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_TRIES = 3
GIVEN_UP = f"the worker ended {MOST_TRIES} times while it had this task, the last time with no other; it is given up"


class Tries(Generic[T]):
    """All that a replica had in hand dies with it. So the last try is made alone, where only the cause can fail."""

    def __init__(self) -> None:
        self._alone: T | None = None

    def choose(self, free: Mapping[T, int], running: Collection[T]) -> tuple[list[T], list[T]]:
        """Of the free work, with its tries so far: what to begin now, and what to give up."""
        free = {each: tries for each, tries in free.items() if each not in running}
        given_up = [each for each, tries in free.items() if tries >= MOST_TRIES]
        suspects = [each for each, tries in free.items() if tries == MOST_TRIES - 1]
        if running and (suspects or self._alone in running):
            return [], given_up
        self._alone = suspects[0] if suspects else None
        return suspects[:1] or [each for each, tries in free.items() if tries < MOST_TRIES], given_up
