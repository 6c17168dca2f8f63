"""English that many messages need: counts, shares, names of segments, and help with a misspelt name."""

import math
import re
import string
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import Literal
from unicodedata import normalize

_SEPARATORS = re.compile(r"[\W_]+")


class UnknownName(ValueError):
    """For a validator to raise. Its message, which `unknown_name` gives, is shown without the path of its key."""

    def __init__(self, what: str, name: object, valid: Iterable[str]) -> None:
        super().__init__(unknown_name(what, name, valid))
        self.what = what


def counted(count: int, noun: str) -> str:
    """`1 task`, or `1,200 tasks`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float, rounding: Literal["nearest", "down", "up"] = "nearest") -> str:
    """`80%` for 0.8. Round a bound against its claim, so that a gate which holds never reads as if it were met."""
    if rounding == "nearest":
        return f"{share * 100:.6g}%"
    steps = 10 if 0.01 < share < 0.99 else 100
    return f"{(math.floor if rounding == 'down' else math.ceil)(share * 100 * steps) / steps:g}%"


def segment_name(language: str, cohort: str) -> str:
    """`Dutch, web`. A language tag that has no English name is shown as it is."""
    return f"{language_name(language)}, {cohort}"


def language_name(tag: str) -> str:
    """`French`, or `French (Belgium)` for a region's variant that has no name of its own."""
    names, (language, _, region) = _language_names(), tag.lower().partition("-")
    if tag.lower() not in names and language in names and (place := _region_names().get(region.upper())):
        return f"{names[language]} ({place})"
    return names.get(tag.lower(), tag)


def clipped(text: str, most: int) -> str:
    """Shorten a text. It is never cut within an address or a number, since half of one would escape redaction."""
    if len(text) <= most:
        return text
    words = text[: most - 1].rstrip(string.ascii_letters + string.digits + string.punctuation)
    return words.rstrip(string.digits + string.punctuation + " ") + "…"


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


@cache
def _language_names() -> dict[str, str]:
    from babel import Locale

    return {code.lower().replace("_", "-"): name for code, name in Locale("en").languages.items()}


@cache
def _region_names() -> dict[str, str]:
    from babel import Locale

    return dict(Locale("en").territories)
