"""Where a reply's greeting ends and its sign-off starts. Whatever is in doubt stays in the body."""

import re
from itertools import filterfalse
from typing import NamedTuple

from comparators.text import courtesy_phrases as phrases
from comparators.text.diff import split_words
from comparators.text.edit import TextEdit
from comparators.text.formats.plain import normalise_lines
from comparators.text.vocabulary import FACTS, any_of

#: How many characters at each end are searched.
_GREETING_REACH, _SIGN_OFF_REACH = 80, 160
#: Each takes a search of the other text.
_WORDS_TRIED = 30
#: As in "Hi Anna, good morning!".
_MOST_GREETINGS = 2
#: Of a sign-off: its phrases, the name and the team.
_MOST_CLAUSES = 6
#: Not counting titles and particles. More words in capitals are as likely a headline.
_MOST_NAME_WORDS = 2
#: From this length on, a word with such an ending is taken for "Denied" rather than for "Ahmed".
_SHORTEST_VERDICT = 6
_VERDICT_ENDINGS = ("ed", "ing", "able", "ible")

_OPENERS = phrases.GREETINGS | phrases.SALUTATIONS
_CLOSERS = phrases.SIGN_OFFS | phrases.SIGNED_ONLY
_LAST_WORDS = frozenset(phrase.split()[-1] for phrase in _CLOSERS | phrases.TEAMS)
_PHRASES = _OPENERS | _CLOSERS | phrases.TEAMS | phrases.TITLES | phrases.NAME_PARTICLES | phrases.HONORIFICS
_PHRASE_WORDS = frozenset(split_words(" ".join(_PHRASES).casefold()))
_OPENER = re.compile(f"¡?({any_of(_OPENERS)})(?!\\w)")
_END = r"(?: ?[,!.:;…،।]{1,3}(?:\s|\Z)| ?[。！，、：]|(?<=[^\x00-\u2fff])[,!]|\n|\Z| [-–—] (?=[^\W\d]))\s*+"
_GREETING_END = re.compile(_END)
_NAME_WORD = r"[^\W\d_]++(?:['’-][^\W\d_]++)?+"
_ADDRESSEE = re.compile(
    rf"( ?,)? ((?:(?i:{'|'.join(sorted(phrases.TITLES))})\.? ){{0,2}}{_NAME_WORD}(?: {_NAME_WORD}){{0,3}}+)({_END})"
)
_HONOURED = re.compile(
    rf"(?:尊敬的|亲爱的)?([\u3400-\u9fff가-힣]{{1,4}} ?(?:{'|'.join(sorted(phrases.HONORIFICS))}))[,，、：:]?(\s*+)"
)
_CLAUSE_END = re.compile(r"([\n,.!?;:…。！？，、،।؟][\s,.!?;:…。！？，、،।؟¡]*+)")
_NEVER_IN_SIGN_OFF = frozenset("?？؟:;")
_NAME = re.compile(rf"{_NAME_WORD}(?:\.? {_NAME_WORD}){{0,5}}+")

_NOBODY: frozenset[str] = frozenset()


class SplitReply(NamedTuple):
    """A reply without its greeting and its sign-off, and the names in those."""

    body: str
    #: Whether there was a greeting or a sign-off.
    trimmed: bool
    #: The words of the name in the greeting, in lower case.
    greeted: frozenset[str]
    #: The same of a name that may be the customer's, as in "Thanks, Anna!".
    thanked: frozenset[str]


def changes_body(edit: TextEdit) -> bool:
    """A cheap test that most edits pass, and none that leaves the letters between greeting and sign-off as they were.

    It looks for a word that only one of the texts has, and that is neither a name nor part of a phrase.
    """
    for words, text, other in ((edit.old, edit.before, edit.new), (edit.new, edit.after, edit.old)):
        letters = "".join(other).replace("'", "")
        for word in filterfalse(letters.__contains__, words[:_WORDS_TRIED]):
            # The word is in lower case, so it is not found in the text if it is a name.
            if word not in _PHRASE_WORDS and "'" not in word and f" {word} " in text:
                return True
    return False


def split_courtesies(text: str) -> SplitReply:
    """Cut the greeting and the sign-off from a reply. A line break may be all that ends one or starts the other."""
    text = normalise_lines(text)
    start, greeted = _greeting(text)
    end, thanked = _sign_off(text, start)
    return SplitReply(text[start:end], end - start < len(text), greeted, thanked)


def _greeting(text: str) -> tuple[int, frozenset[str]]:
    head = _lower(text[:_GREETING_REACH])
    end, greeted = 0, _NOBODY
    honoured = None if head.isascii() else _HONOURED.match(head)
    if honoured and ("\n" in honoured[2] or _OPENER.match(head, honoured.end())):
        if any(character in FACTS for character in honoured[1]):
            return end, greeted
        end, greeted = honoured.end(), frozenset([honoured[1].replace(" ", "")])
    for _ in range(_MOST_GREETINGS):
        if not (opener := _OPENER.match(head, end)):
            break
        if not greeted and (named := _addressee(text, opener)):
            end, greeted = named
        elif opener[1] in phrases.GREETINGS and (stop := _GREETING_END.match(text, opener.end())):
            end = stop.end()
        else:
            break
    return end, greeted


def _addressee(text: str, opener: re.Match[str]) -> tuple[int, frozenset[str]] | None:
    if not (found := _ADDRESSEE.match(text, opener.end())):
        return None
    comma, name, stop = found.groups()
    # After a comma the reply itself may have begun, as in "Hi, Denied."
    if comma and (opener[1] not in phrases.GREETINGS_WITH_COMMA or "." in stop or stop.strip(" ") == ","):
        return None
    return (found.end(), _name_words(name)) if _is_name(name) else None


def _sign_off(text: str, body_start: int) -> tuple[int, frozenset[str]]:
    start = max(body_start, len(text) - _SIGN_OFF_REACH)
    tail = text[start:]
    # Most texts end in a figure, or in a word that is neither a name nor the last of a phrase.
    last = tail.rstrip(" .,!…").rpartition(" ")[2].rpartition("\n")[2]
    if last[-1:].isdigit() or (last.islower() and last.isalpha() and last not in _LAST_WORDS):
        return len(text), _NOBODY
    pieces = _CLAUSE_END.split(tail)
    # Clauses alternate with what ends them. The first clause may have been cut short.
    for at in range(max(len(pieces) - 1 - 2 * _MOST_CLAUSES, 0 if start == body_start else 2), len(pieces), 2):
        if _lower(pieces[at].strip()) not in _CLOSERS or (at and not _may_start_sign_off(*pieces[at - 1 : at + 1])):
            continue
        if (thanked := _read_sign_off(pieces[at:])) is not None:
            return start + len("".join(pieces[:at]).rstrip("¡")), thanked
    return len(text), _NOBODY


def _may_start_sign_off(stop: str, clause: str) -> bool:
    """A colon announces content, a dot with no space after it may be a host's, and a long line may be wrapped."""
    return ":" not in stop and stop != "." and not (stop == "\n" and clause[0].islower())


def _read_sign_off(pieces: list[str]) -> frozenset[str] | None:
    """Give the name that is thanked, or `None` unless these are phrases with at most a name and a team after them."""
    stops = pieces[1::2]
    if not _NEVER_IN_SIGN_OFF.isdisjoint("".join(stops)):
        return None
    clauses = [clause.strip() for clause in pieces[::2] if clause]
    count = next((at for at, clause in enumerate(clauses) if _lower(clause) not in _CLOSERS), len(clauses))
    last, signature = _lower(clauses[count - 1]), clauses[count:]
    if not signature:
        return None if last in phrases.SIGNED_ONLY else _NOBODY
    stop = stops[count - 1]
    # "Thanks. Shipped." has a sentence where "Thanks, Tom" has a name.
    if "\n" not in stop and stop.strip() != ",":
        return None
    if _lower(signature[-1]) in phrases.TEAMS:
        signature.pop()
    if not signature:
        return _NOBODY
    if len(signature) > 1 or not _is_name(signature[0]):
        return None
    # A line of its own that ends in a full stop is a sentence, not a signature.
    if "\n" in stop:
        return _NOBODY if len(stops) == count or not stops[count].strip(", \n") else None
    return _name_words(signature[0]) if last in phrases.THANKS else _NOBODY


def _is_name(text: str) -> bool:
    if not _NAME.fullmatch(text):
        return False
    words = text.replace(".", "").split()
    own = [word for word in words if _lower(word) not in phrases.TITLES and word not in phrases.NAME_PARTICLES]
    return 0 < len(own) <= _MOST_NAME_WORDS and all(map(_is_name_word, own))


def _is_name_word(word: str) -> bool:
    lower = _lower(word).replace("’", "'")
    return (
        word[0].isupper()
        and not word.isupper()
        and not (lower.endswith(_VERDICT_ENDINGS) and len(lower) >= _SHORTEST_VERDICT)
        and not any(part in phrases.NOT_NAMES or part in FACTS for part in {lower, *re.split("['-]", lower)})
    )


def _name_words(name: str) -> frozenset[str]:
    return frozenset(_lower(name).replace(".", "").replace("’", "'").split())


def _lower(text: str) -> str:
    """The result is as long as the text, so that places agree. Only the Turkish İ would grow in lower case."""
    return text.replace("İ", "i").lower()
