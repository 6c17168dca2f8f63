"""Fills a draft's placeholders with the values that the help desk put in their place."""

import re
from collections.abc import Collection

from comparators.text.diff import UNSPACED_CHARACTER

#: Further placeholders are ordinary text.
MOST_PLACEHOLDERS = 50
_MOST_WORDS = 5
_LONGEST_VALUE = 300
_MOST_UNSPACED = 12
#: How many characters beside a placeholder are looked for. Fewer will do where the person edited nearby.
_CONTEXTS = (40, 12, 3)

_PARTICLE = re.compile(r"van|von|de[rnl]?|d[aiou]|dos|l[ae]|bin|al|of|y")
_PUNCTUATION = re.compile(r"[\n{}。！？，、；]|[!?;:](?: |$)|[.,]$|, (?!\d)|^\W+ ")
_WITHIN_FIGURE = re.compile(r"(?<=\d)(?:[.,]\d|, \d{4}\b)")
_FULL_STOP = re.compile(r"(\w++)\. ")
_TITLES = frozenset({"Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Sr", "Sra", "Jr"})


def fill_placeholders(draft: str, sent: str, names: Collection[str]) -> str:
    """Fill in each placeholder for which the reply has a short value. A placeholder has one value throughout."""
    placeholder = re.compile(rf"\{{\{{ ?({'|'.join(map(re.escape, names))}) ?\}}\}}")
    pieces = placeholder.split(draft, MOST_PLACEHOLDERS)
    if len(pieces) == 1:
        return draft
    lines = sent.replace("\n\n", "\n") + "\n"
    flat = lines.replace("\n", " ")
    # The space at the end keeps the full stop of "{{url}}." from matching one within the address.
    around = [piece.replace("\n\n", " ").replace("\n", " ") for piece in [*pieces[:-1:2], pieces[-1] + " "]]
    values: dict[str, str] = {}
    at = 0
    for name, before, after in zip(pieces[1::2], around, around[1:], strict=False):
        start = _end_of(before, flat, at)
        if start is None:
            continue
        is_last = after is around[-1] and after.isspace()
        end = lines.find("\n", start) if is_last else _start_of(after, flat, start)
        if end > start and _is_value(lines[start:end]):
            values.setdefault(name, lines[start:end])
            at = end
    return placeholder.sub(lambda found: values.get(found[1], found[0]), draft, MOST_PLACEHOLDERS)


def _end_of(before: str, sent: str, at: int) -> int | None:
    if sent.startswith(before, at):
        return at + len(before)
    for size in _CONTEXTS:
        if (found := sent.find(before[-size:], at)) >= 0:
            return found + len(before[-size:])
    return None


def _start_of(after: str, sent: str, at: int) -> int:
    for size in (*_CONTEXTS, 1):
        found = at
        while (found := sent.find(after[:size], found + 1, at + _LONGEST_VALUE + size)) >= 0:
            if not _WITHIN_FIGURE.match(sent, found):
                return found
    return -1


def _is_value(text: str) -> bool:
    """One word, or a few that spell a name, a date or an amount."""
    words = text.split(" ")
    if len(text) > _LONGEST_VALUE or len(words) > _MOST_WORDS or not all(words) or _PUNCTUATION.search(text):
        return False
    if len(UNSPACED_CHARACTER.findall(text)) > _MOST_UNSPACED:
        return False
    if not all(len(word) == 1 or word in _TITLES or word.isdigit() for word in _FULL_STOP.findall(text)):
        return False
    small = [word for word in words if word.islower() and word[0].isalpha() and not _PARTICLE.fullmatch(word)]
    # A figure may have its unit or its month: "3 days", "5 de mayo".
    return len(words) == 1 or len(small) <= (1 if text[0].isdigit() else 0)
