"""Whether two texts differ in case, punctuation and spacing alone.

Such an edit counts as agreement with nobody reading it, so every doubt is settled for "no".
"""

import re
from itertools import pairwise

from comparators.text.diff import UNSPACED, UNSPACED_CHARACTER, split_words
from comparators.text.edit import changed_stretch
from comparators.text.vocabulary import FACTS, PHRASE, is_negation

_SPELLINGS = {
    "'": "‘’‚‛ʼ",
    '"': "“”„‟«»「」『』＂",
    "-": "‐‑‒–−•",
    " - ": "—―",
    "...": "…",
    ". ": "。।۔",
    ", ": "，、،",
    "; ": "；؛",
    ": ": "：",
    "! ": "！",
    "? ": "？؟",
    " (": "（",
    ") ": "）",
    "": "¡\ufe0f",
}
_ONE_SPELLING = {ord(mark): plain for plain, marks in _SPELLINGS.items() for mark in marks}
#: The only marks that may come and go. Any other, such as "?", "€" or an emoji, says something.
_WITHOUT_PUNCTUATION = dict.fromkeys(map(ord, " .,;:!'\"-()¿"))
_OPERATORS = frozenset("=<>|&\\{}[]+*^~")
_EMOTICON = re.compile(r"[:;]'?-?[()]")
_PAUSE = re.compile(r"[.,;:!?()]| -|- ")
_FULL_STOP = re.compile(r"[.!?;]")
#: As in "-5", "-$5", ".5", "--force" and ".env".
_PREFIX = re.compile(r"(?:^|(?<=[ (\"':]))(?:--?|[.,])(?=[^ .,\"'-]{0,2}\Z)")

# Marks that are not listed count as letters, and so have to stay as they are.
_GAP = (
    r"\x00-/:-@\[-`{-\x7f\xa1-\xa9\xab-\xb1\xb6\xb7\xbf×÷\u2010-\u206f\u20a0-\u20cf\u2190-\u2bff\U0001f000-\U0001faff"
)
_WORD = re.compile(f"([{UNSPACED}]|[^{_GAP}{UNSPACED}]++)")
_GREEK = re.compile("[ά-ώ]")

_RUN = re.compile(f"`[^`]*+`|[^ —…、。，；：！？（）「」【】।{UNSPACED}]++")
_LINK = re.compile(r"://|[@_\\`=]|\w\.[a-z]{2}|^[~.]{0,2}/\w|^#\w|[^\W\d]\d|[A-Z]{2}-[A-Z]{2}")
_DIGIT = re.compile(r"\d")
_AROUND_A_CODE = "([{\"'«„“‘‚¿¡", ".,;:!?)]}\"'»“”’"

#: What follows one of these within a few words may be an id, whatever it looks like.
_ID_WORDS = frozenset(
    split_words(
        "code codes id password passcode passphrase pin key token reference ref voucher coupon username login"
        " passwort kennwort gutscheincode passe código codice contraseña senha wachtwoord hasło kod код пароль 码 碼"
    )
)
#: The same for a word in capitals.
_WORDS_BEFORE_CODES = frozenset(split_words("booking order ticket account sku use enter type quote"))
_ID_REACH = 3
#: Other words with a capital than without.
_NAMES_TOO = frozenset(split_words("may march polish turkey china bill"))
_LONGEST_ACRONYM = 5
_LONGEST_UNIT = 3
#: A pause within this many words after a negation, or just before one, decides what is negated.
_NEGATION_REACH = 3
#: A comma that is dropped within this many words of one that is added has moved.
_MOVE_REACH = 8
#: No prose has more between two words.
_LONGEST_GAP = 40


def differ_in_form(draft: str, sent: str) -> bool:
    """Whether two normalised texts differ in form at most."""
    if draft == sent:
        return True
    (old, old_gaps), (new, new_gaps) = _split(draft), _split(sent)
    words = list(map(str.lower, old))
    if old != new and words != list(map(str.lower, new)):
        return False
    if not words and not old_gaps[0].translate(_WITHOUT_PUNCTUATION):
        return False
    # Only code between backticks goes on past a space.
    before, after = (draft, sent) if "`" in draft + sent else changed_stretch(draft, sent, 1)
    return (
        _codes(before) == _codes(after)
        and (old == new or _case_is_form(old, new, words, old_gaps))
        and (old_gaps == new_gaps or _gaps_are_form(words, old_gaps, new_gaps))
    )


def _split(text: str) -> tuple[list[str], list[str]]:
    """The words, and what stands before, between and after them."""
    plain = text if text.isascii() else text.translate(_ONE_SPELLING)
    if ";" in plain and _GREEK.search(plain):
        # That is how Greek writes a question mark.
        plain = plain.replace(";", "?")
    # Tokenisers write "do n't".
    pieces = _WORD.split(plain.replace(" n't", "n't"))
    return pieces[1::2], pieces[::2]


def _codes(text: str) -> list[str]:
    """The links, addresses, ids and pieces of code, in which every character counts."""
    opening, closing = _AROUND_A_CODE
    runs = (run.lstrip(opening).rstrip(closing) for run in _RUN.findall(text) if not run.isalpha())
    return [run for run in runs if _LINK.search(run) or (_DIGIT.search(run) and run != run.lower())]


def _case_is_form(old: list[str], new: list[str], words: list[str], gaps: list[str]) -> bool:
    # The words that changed, each in the spelling that has more capitals.
    changed = {at: max(pair, key=_capitals) for at, pair in enumerate(zip(old, new, strict=True)) if pair[0] != pair[1]}
    initials = {at for at in changed if {old[at], new[at]} == {words[at], words[at].capitalize()}}
    # When a whole text was put in one case, the case of one word in it says nothing.
    all_upper = (len(changed) > 1 or len(words) == 1) and any(" ".join(side).isupper() for side in (old, new))
    all_lower = bool(initials) and words in (old, new)
    for at, word in changed.items():
        if at in initials and (not at or _FULL_STOP.search(gaps[at])):
            continue
        before = words[max(at - _ID_REACH, 0) : at]
        if not _ID_WORDS.isdisjoint(before) or _is_scrambled(word):
            return False
        if all_upper:
            continue
        if before and before[-1].isdigit() and len(word) <= _LONGEST_UNIT:
            # "5 Mb" is not "5 MB".
            harmless = words[at] in ("am", "pm")
        elif at not in initials:
            harmless = all_lower and _capitals(word) <= _LONGEST_ACRONYM and _WORDS_BEFORE_CODES.isdisjoint(before)
        else:
            # The capital may be all that shows a new line, as in "No Refund is due".
            harmless = (all_lower and len(changed) > 1) or not (words[at] in _NAMES_TOO or is_negation(before[-1], ""))
        if not harmless:
            return False
    return True


def _capitals(word: str) -> int:
    return sum(map(str.isupper, word))


def _is_scrambled(word: str) -> bool:
    """As an id is, and "iPhone", "McDonald" and "URLs" are not."""
    return not word.removesuffix("s").isupper() and _capitals(word[1:]) > 1


def _gaps_are_form(words: list[str], old_gaps: list[str], new_gaps: list[str]) -> bool:
    padded = ["", *words, ""]
    pauses: list[tuple[int, bool]] = []
    stops_added: set[bool] = set()
    for at, (old, new) in enumerate(zip(old_gaps, new_gaps, strict=True)):
        if old == new:
            continue
        left, right = padded[at], padded[at + 1]
        if not _gap_is_form(left, right, old, new):
            return False
        if not (left and right):
            continue
        if bool(_FULL_STOP.search(old)) != (stop := bool(_FULL_STOP.search(new))):
            stops_added.add(stop)
        if bool(_PAUSE.search(old)) != (pause := bool(_PAUSE.search(new))):
            if _is_near_negation(words, old_gaps, at):
                return False
            if _marks(old) != _marks(new):
                # "Twenty, five" is not "twenty five".
                if left in FACTS and right in FACTS:
                    return False
                pauses.append((at, pause))
    # A stop or a comma that has moved gives words to another clause.
    return len(stops_added) < 2 and not any(
        added != added_next and at_next - at <= _MOVE_REACH for (at, added), (at_next, added_next) in pairwise(pauses)
    )


def _gap_is_form(left: str, right: str, old: str, new: str) -> bool:
    """`left` and `right` are the words around it, and empty at the ends of the text."""
    if max(len(old), len(new)) > _LONGEST_GAP or _symbols(old) != _symbols(new):
        return False
    old_marks, new_marks = _marks(old), _marks(new)
    respaced = old_marks == new_marks
    if not respaced and _EMOTICON.findall(old) != _EMOTICON.findall(new):
        return False
    if not _OPERATORS.isdisjoint(old) and old_marks.rstrip(".,") != new_marks.rstrip(".,"):
        return False
    if left[-1:].isdigit() and right[:1].isdigit():
        return respaced and _is_same_between_figures(old, new)
    if right and _prefix(left, old) != _prefix(left, new):
        return False
    if right[:1].isdigit() and _sign(old) != _sign(new):
        return False
    # Feet, inches, and the minus that accountants put last.
    if left[-1:].isdigit() and not respaced and _suffix(old) != _suffix(new):
        return False
    if not left or not right or UNSPACED_CHARACTER.match(left) or UNSPACED_CHARACTER.match(right):
        return True
    # With no space in it, a gap is part of a word. Only a hyphen can be spared there.
    joints = [gap for gap in (old, new) if " " not in gap]
    return respaced or not joints or joints == ["-"]


def _is_same_between_figures(old: str, new: str) -> bool:
    """So "5-10" is "5 - 10", but "1,5" is not "1, 5", nor is "5 - 3" "5 -3"."""
    if _marks(old) in ("-", "/"):
        return all(gap.startswith(" ") == gap.endswith(" ") for gap in (old, new))
    return (" " in old) == (" " in new) and _prefix("0", old) == _prefix("0", new)


def _marks(gap: str) -> str:
    return gap.replace(" ", "")


def _symbols(gap: str) -> str:
    return re.sub(r"\?+", "?", gap.translate(_WITHOUT_PUNCTUATION))


def _prefix(left: str, gap: str) -> str:
    """The mark that belongs to the next word. One that touches the word before does not."""
    found = _PREFIX.search(gap, 1 if left else 0)
    return found[0] if found else ""


def _sign(gap: str) -> tuple[bool, ...]:
    """What before a figure could change its value: a dash, how near it stands, a bracket, a decimal point."""
    return "-" in gap, gap.endswith("-"), "(" in gap, gap.endswith((".", ","))


def _suffix(gap: str) -> str:
    return gap[:1] if gap.startswith(("'", '"', "-")) else ""


def _is_near_negation(words: list[str], gaps: list[str], at: int) -> bool:
    near = range(max(at - _NEGATION_REACH, 0), min(at + 2, len(words)))
    text = "".join([gaps[place] + words[place] for place in near])
    return bool(PHRASE.search(text)) or any(is_negation(word, "") for word in split_words(text))
