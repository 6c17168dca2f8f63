"""Whether an edit touched a number, amount, date, URL, address, id or negation: here, a *fact*.

An edit that is not material counts as agreement, so every doubt is settled for "material". That is also
why the words of all languages apply to every text: a task's language tag may be missing or wrong.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise

from comparators.text.diff import UNSPACED, UNSPACED_CHARACTER, Change, find_changes, split_words
from comparators.text.edit import TextEdit
from comparators.text.vocabulary import FACTS, NEGATING_PREFIXES, NEGATING_SUFFIXES, PHRASE, QUALIFIERS, STREET_WORDS

#: Arabic vowel marks, and the dot that is left of a Turkish İ in lower case.
_OPTIONAL_MARKS = re.compile("[\u064b-\u0652\u0307]")

# A figure is a run of characters around a digit, a sign, the dot of a host or the "://" of a link.
_SIGNS = "$¢-¥%#@_§°±¼-¾²³¹‰؉٪฿₠-⃀⅐-↋①-⒛﷼＃-％＠￠-￦"
_IN_FIGURE = f"[^ —…、。，；！？（）「」【】।{UNSPACED}]"
_FIGURE_END = re.compile(rf"[\d{_SIGNS}.:](?:(?<![.:])|(?<=\.)\w\w|//){_IN_FIGURE}*+")
_FIGURE_START_REVERSED = re.compile(rf"{_IN_FIGURE}*+(?: [-+−–<>≤≥~](?!\S))?")
_OPENING, _CLOSING = "([{\"'*«»„“‘‚¿¡", ".,;:!?)]}\"'*«»“”’،؛؟："

_POSTCODE_AND_TOWN = re.compile(r"\d(?<!\d\d)(?:\d{3,4}|\d-\d{3})(?: [A-Z]{2})? [A-ZÀ-ÞČŁŚŠŻŽА-Я]\w+")
_CAPITALS = re.compile("[A-Z][A-Z][A-Z]+")

#: Anything longer is an id.
_LONGEST_WORD = 64
_CACHED_WORDS = 16_384
#: An edit with more changed words or more figures than this is not searched any further, and is material.
_MOST_SEARCHED = 20_000
#: How many words from "street" still belong to the address.
_ADDRESS_REACH = 4
#: A common word has moved only if it turns up again within this many words. Further off, it is chance.
_MOVE_REACH = 10
_COMMON_WORDS = frozenset(
    split_words("the a an and to of in for is it that this der die das und zu le la les de et el que и в 的 了 の")
)


def is_material(edit: TextEdit) -> bool:
    """Whether the edit added, removed, changed or moved a fact."""
    changes = find_changes(edit.old, edit.new)
    removed: list[str] = []
    added: list[str] = []
    for old_start, old_end, new_start, new_end in changes:
        removed += edit.old[old_start:old_end]
        added += edit.new[new_start:new_end]
    changed = removed + added
    return (
        len(changed) > _MOST_SEARCHED
        or _holds_fact(changed)
        or _changes_figure(edit.before, edit.after)
        or _changes_code(edit, changed)
        or _negates(changed)
        or (not QUALIFIERS.isdisjoint(changed) and _changes_qualifier(edit, changes))
        or (not STREET_WORDS.isdisjoint(edit.old + edit.new) and _changes_street(edit, changes))
        or (bool(moved := set(removed).intersection(added)) and _moves_past_fact(edit, changes, moved))
    )


def _holds_fact(words: list[str]) -> bool:
    # The length comes first, so that no huge word is cached.
    return bool(words) and (max(map(len, words)) > _LONGEST_WORD or any(map(_is_fact, words)))


@lru_cache(maxsize=_CACHED_WORDS)
def _is_fact(word: str) -> bool:
    if word.isalpha():
        return word in FACTS
    bare = _OPTIONAL_MARKS.sub("", word)
    return any(map(str.isdigit, bare)) or any(part in FACTS for part in {bare, *bare.split("'")})


def _changes_figure(before: str, after: str) -> bool:
    """Whether a figure changed, the town after a postcode, or a phrase that is a fact in a script without spaces."""
    figures = _figures(before)
    return (
        len(figures) > _MOST_SEARCHED
        # Joined, so that "5€" and "5 €" are the same amount.
        or "".join(figures) != "".join(_figures(after))
        or (bool(figures) and _POSTCODE_AND_TOWN.findall(before) != _POSTCODE_AND_TOWN.findall(after))
        or _phrases(before) != _phrases(after)
    )


def _figures(text: str) -> list[str]:
    """The numbers, ids, links and mail addresses as written, in which case and punctuation matter."""
    figures: list[str] = []
    searched = 0
    # Looking for the telling character and then going back is several times faster than trying each word.
    while len(figures) <= _MOST_SEARCHED and (end := _FIGURE_END.search(text, searched)):
        start = _FIGURE_START_REVERSED.match(text[searched : end.start()][::-1])
        figure = text[end.start() - (start.end() if start else 0) : end.end()]
        figures.append(figure.lstrip(_OPENING).rstrip(_CLOSING).replace(" ", ""))
        searched = end.end()
    return figures


def _phrases(text: str) -> list[str]:
    return [] if text.isascii() or not UNSPACED_CHARACTER.search(text) else PHRASE.findall(text)


def _changes_code(edit: TextEdit, changed: list[str]) -> bool:
    """Currencies, airports and booking references are written in capitals, and need no digit."""
    codes = _CAPITALS.findall(f"{edit.before} {edit.after}")
    return bool(codes) and not {code.lower() for code in codes}.isdisjoint(changed)


def _negates(changed: list[str]) -> bool:
    """Whether two of the changed words differ only by a negating prefix or suffix."""
    return any(map(_opposites, changed)) and not set(changed).isdisjoint(chain.from_iterable(map(_opposites, changed)))


@lru_cache(maxsize=_CACHED_WORDS)
def _opposites(word: str) -> tuple[str, ...]:
    """The words of which this one could be the negation."""
    stems = []
    if word.startswith(NEGATING_PREFIXES):
        stems += [word[length:] for length in (1, 2, 3) if word[:length] in NEGATING_PREFIXES]
    if word.endswith(NEGATING_SUFFIXES):
        stems += [word.removesuffix(suffix) for suffix in NEGATING_SUFFIXES if word.endswith(suffix)]
    # Short English words make such pairs by chance, as "into" and "to" do.
    return tuple([stem for stem in stems if len(stem) > (3 if stem.isascii() else 1)]) if stems else ()


def _changes_qualifier(edit: TextEdit, changes: list[Change]) -> bool:
    return any(
        words[at] in QUALIFIERS and _holds_fact(words[max(at - 1, 0) : at + 3])
        for words, at in _changed_places(edit, changes)
    )


def _changes_street(edit: TextEdit, changes: list[Change]) -> bool:
    """Whether a name changed near a word such as "street"."""
    near = {
        words[at]
        for words, at in _changed_places(edit, changes)
        if not STREET_WORDS.isdisjoint(words[max(at - _ADDRESS_REACH, 0) : at + _ADDRESS_REACH + 1])
    }
    return bool(near) and any(
        not word.islower() and word.casefold() in near for word in split_words(f"{edit.before} {edit.after}")
    )


def _moves_past_fact(edit: TextEdit, changes: list[Change], moved: set[str]) -> bool:
    """Of two things that changed places the alignment keeps one, and that may be the fact.

    So it is in "Ann pays 5, Bob 10" and "Bob pays 5, Ann 10", or when "not" steps over one word.
    """
    in_figures, has_phrases = set(split_words(" ".join(_figures(edit.before)).casefold())), bool(_phrases(edit.before))

    def holds_fact(words: list[str]) -> bool:
        if _holds_fact(words) or not in_figures.isdisjoint(words):
            return True
        return has_phrases and PHRASE.search("".join(words)) is not None

    if not holds_fact(edit.old[changes[0][0] : changes[-1][1]]):
        return False
    stretches: list[list[int]] = []
    for start, end in sorted(_moves(edit, changes, moved)):
        if stretches and start <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])
    return any(holds_fact(edit.old[start:end]) for start, end in stretches)


def _moves(edit: TextEdit, changes: list[Change], moved: set[str]) -> Iterator[tuple[int, int]]:
    """The stretches of the draft between where a word was taken out and where it was put in."""
    places: defaultdict[str, list[tuple[int, bool]]] = defaultdict(list)
    for old_start, old_end, new_start, new_end in changes:
        for word in moved.intersection(edit.new[new_start:new_end]):
            places[word].append((old_start, False))
        for at in range(old_start, old_end):
            if edit.old[at] in moved:
                places[edit.old[at]].append((at, True))
    uses = Counter(edit.old)
    for word, found in places.items():
        common = uses[word] > 1 or word in _COMMON_WORDS
        for (start, taken_out), (end, taken_out_next) in pairwise(found):
            if taken_out != taken_out_next and (not common or end - start <= _MOVE_REACH):
                yield start, end + taken_out_next


def _changed_places(edit: TextEdit, changes: list[Change]) -> Iterator[tuple[list[str], int]]:
    for old_start, old_end, new_start, new_end in changes:
        for at in range(old_start, old_end):
            yield edit.old, at
        for at in range(new_start, new_end):
            yield edit.new, at
