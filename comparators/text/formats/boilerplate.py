"""Removes the passages that a team's help desk adds to every reply."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice

from comparators.text.diff import UNSPACED
from comparators.text.formats.plain import normalise

#: Each search is linear, so with this limit all of them together are. Further matches stay in the text.
MOST_MATCHES = 20

#: A longer match that names money stays, since each of its figures takes a search.
_LONGEST_PROBED = 4000

_FIGURE_OR_WORD = re.compile(r"\d(?:[ .,']?\d)*+|[^\W\d_]++")
_LETTER = rf"[^\W{UNSPACED}]"

Remover = Callable[[str], str]


@lru_cache(maxsize=1024)
def passage_remover(passage: str) -> Remover:
    """Give a function that removes these words, wherever the lines break, but not from within longer words."""
    passage = normalise(passage)
    if not passage:
        raise ValueError("this passage of boilerplate is empty; write out the words that the help desk adds")
    before = f"(?<!{_LETTER})" if re.match(_LETTER, passage[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, passage[-1]) else ""
    pattern = re.compile(before + r"\s++".join(map(re.escape, passage.split())) + after)
    return lambda text: pattern.sub("", text, MOST_MATCHES)


@lru_cache(maxsize=1024)
def pattern_remover(source: str) -> Remover:
    """Give a function that removes the pattern's matches. RE2 never backtracks, so nothing can stall it."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(f"(?m){source}".encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ValueError(f"the pattern cannot be read ({cause}); use RE2 syntax, which has no look-around") from None
    if pattern.search(b""):
        raise ValueError("the pattern matches an empty text; make it name the words that the help desk adds")

    def fits(text: str) -> bool:
        return pattern.fullmatch(text.encode()) is not None

    def remove(text: str) -> str:
        data = text.encode(errors="surrogatepass")
        matches = islice(pattern.finditer(data), MOST_MATCHES)
        spans = (each.span() for each in matches if not _hides_money(each[0].decode(errors="replace"), source, fits))
        try:
            return _without(data, spans).decode(errors="surrogatepass")
        except UnicodeDecodeError:  # `\C` can match half a character.
            return text

    return remove


def _hides_money(match: str, source: str, fits: Callable[[str], bool]) -> bool:
    """A wildcard matches more than its author foresaw. A figure is spelt out if the pattern fits no other there."""
    # Their word lists would slow the start of every command.
    from comparators.text.formats.stakes import SHARE_CAPITAL, names_money
    from comparators.text.vocabulary import NUMBERS

    if not names_money(match):
        return False
    if len(match) > _LONGEST_PROBED or not fits(match):
        return True

    def unless_spelt_out(found: re.Match[str]) -> str:
        if not (found[0][0].isdigit() or found[0].casefold() in NUMBERS):
            return found[0]
        others = (match[:at] + _another(match[at]) + match[at + 1 :] for at in range(*found.span()))
        return found[0] if any(other != match and fits(other) for other in others) else "some"

    rest = _FIGURE_OR_WORD.sub(unless_spelt_out, match)
    return names_money(SHARE_CAPITAL.sub(lambda each: "" if each["label"].lower() in source.lower() else each[0], rest))


def _another(character: str) -> str:
    if character.isdigit():
        return "4" if character == "3" else "3"
    return "q" if character.isalpha() else character


def _without(data: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    pieces, at = [], 0
    for start, end in spans:
        pieces.append(data[at:start])
        at = end
    return b"".join([*pieces, data[at:]])
