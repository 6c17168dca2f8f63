"""Help with a misspelt name."""

import re
import string
from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clipped(text: str, most: int) -> str:
    """Not within an address or a number, since half of one would escape redaction."""
    if len(text) <= most:
        return text
    words = text[: most - 1].rstrip(string.ascii_letters + string.digits + string.punctuation)
    return words.rstrip(string.digits + string.punctuation + " ") + "…"


_SEPARATORS = re.compile(r"[\W_]+")


def folded(name: str) -> str:
    """What is equal for names that differ only in case, width, or how their words are joined."""
    return _SEPARATORS.sub("-", normalize("NFKC", name).casefold()).strip("-") or name


def unknown_name(what: str, name: object, valid: Iterable[str]) -> str:
    """`unknown metric "unchaged"; did you mean "unchanged"?`, or the valid names when none is near."""
    names = list(valid)
    message = f'unknown {what} "{name}"'
    if nearest := get_close_matches(str(name).lower(), names, n=1):
        return f'{message}; did you mean "{nearest[0]}"?'
    return f"{message}; choose from {', '.join(names)}" if names else message
