"""The bullets and numbers of a list in plain text, lent to the items of the same list in HTML."""

import re
from collections import deque

_MARKER = re.compile(r"^(?:([-*+•◦▪–])|([0-9]{1,9}[.)])) (?![-*] )", re.M)


class Markers:
    """Each is lent once and in order, so a list in a footer gets none."""

    def __init__(self, text: str = "") -> None:
        found = _MARKER.findall(text)
        self._bullets = deque(bullet for bullet, _ in found if bullet)
        self._numbers = deque(number for _, number in found if number)

    def __bool__(self) -> bool:
        return bool(self._bullets or self._numbers)

    def take(self, number: int | None) -> str:
        """What stands before an item. Its number is the one that a browser shows, whatever the text has."""
        if number is None:
            return f"{self._bullets.popleft()} " if self._bullets else ""
        return f"{number}{self._numbers.popleft()[-1]} " if self._numbers else ""
