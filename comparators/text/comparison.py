"""Whether a person sent the draft as it was, and if not, how much of it and with what changed."""

from typing import NamedTuple

from rapidfuzz.distance import LCSseq, Postfix, Prefix

from comparators.settings import CompareSettings
from comparators.text.courtesies import SplitReply, split_courtesies
from comparators.text.diff import find_changes, split_words
from comparators.text.form import differ_in_form
from comparators.text.formats.plain import normalise, normalise_lines
from comparators.text.material import Edit, is_material

_MOST_SYMBOLS = 1000
#: Words on each side of a change that can make it material, as "street" does for a name.
_CONTEXT = 6
#: The share of each side's words that a small change may touch.
_SMALL_CHANGE = 0.25


class TextComparison(NamedTuple):
    same: bool
    #: The share of the draft's words that were sent in their order, whatever their case and punctuation.
    kept: float
    material: bool
    #: Not the same, but only in case, punctuation, spacing, a greeting or a sign-off. `kept` may still be low.
    form: bool
    #: What was sent is evidently the draft, at most with a small change or with more text, and not someone's own words.
    close: bool


_SAME = TextComparison(same=True, kept=1.0, material=False, form=False, close=True)


def readable(text: str, settings: CompareSettings) -> str:
    """What is compared of a text that a person sent, with its line breaks."""
    from comparators.text.formats.readable import read_one

    return read_one(text, settings)


def readable_pair(draft: str, sent: str, settings: CompareSettings) -> tuple[str, str]:
    """Exactly what is compared of both. Each side bears on the other, as where a placeholder was filled in."""
    from comparators.text.formats.readable import read_both

    return read_both(draft, sent, settings)


def compare_text(draft: str, sent: str, settings: CompareSettings) -> TextComparison:
    if draft == sent:
        return _SAME
    if settings.unwraps:
        draft, sent = readable_pair(draft, sent, settings)
    flat_draft, flat_sent = normalise(draft), normalise(sent)
    if flat_draft == flat_sent:
        return _SAME
    edit, words = _find_edit(flat_draft, flat_sent)
    lost = _lost(edit)
    kept = (words - lost) / words if words else _symbols_kept(flat_draft, flat_sent)
    if _keeps_letters(edit) and differ_in_form(flat_draft, flat_sent):
        return TextComparison(False, kept, material=False, form=True, close=True)
    old, new = _reply(draft, flat_draft), _reply(sent, flat_sent)
    close = _is_close(edit, words, lost)
    if old.trimmed or new.trimmed:
        old_body, new_body = normalise(old.body), normalise(new.body)
        body_edit, body_words = _find_edit(old_body, new_body)
        if body_words and _keeps_letters(body_edit) and _same_customer(old, new) and differ_in_form(old_body, new_body):
            return TextComparison(False, kept, material=False, form=True, close=True)
        close = _is_close(body_edit, body_words, _lost(body_edit))
    # What is as good as thrown away needs no closer look.
    material = kept < settings.discard_below or is_material(edit)
    return TextComparison(False, kept, material, form=False, close=close)


def _find_edit(draft: str, sent: str) -> tuple[Edit, int]:
    """The part of two normalised texts that holds their differences, and how many words the whole draft has."""
    start, end = _shared_ends(draft, sent)
    before, after = draft[start : len(draft) - end], sent[start : len(sent) - end]
    old, new = _folded_words(before), _folded_words(after)
    words = len(_folded_words(draft)) if start or end else len(old)
    return Edit(before, after, old, new, find_changes(old, new)), words


def _lost(edit: Edit) -> int:
    return sum([last - first for first, last, _, _ in edit.changes])


def _keeps_letters(edit: Edit) -> bool:
    """A cheap test that every edit of form passes, and few others do."""
    return "".join(edit.old).replace("'", "") == "".join(edit.new).replace("'", "")


def _reply(text: str, flat: str) -> SplitReply:
    """A line break may be all that ends a greeting or starts a sign-off."""
    return split_courtesies(flat if text.isprintable() else normalise_lines(text))


def _same_customer(old: SplitReply, new: SplitReply) -> bool:
    """A name may be added, dropped or made fuller, but not exchanged."""
    return all(a <= b or b <= a for a, b in ((old.greeted, new.greeted), (old.thanked, new.thanked)))


def _is_close(edit: Edit, words: int, lost: int) -> bool:
    added = len(edit.new) - len(edit.old) + lost
    sent_words = words - lost + added
    if not words or not sent_words:
        return False
    return not lost or (lost <= max(1, words * _SMALL_CHANGE) and added <= max(1, sent_words * _SMALL_CHANGE))


def _shared_ends(draft: str, sent: str) -> tuple[int, int]:
    """How many characters at each end need no look: whole words that are the same, and not near the change."""
    start = Prefix.similarity(draft, sent)
    end = min(Postfix.similarity(draft, sent), len(draft) - start, len(sent) - start)
    head, tail = draft[:start].rsplit(" ", _CONTEXT), draft[len(draft) - end :].split(" ", _CONTEXT)
    return len(head[0]) + 1 if len(head) > _CONTEXT else 0, len(tail[-1]) + 1 if len(tail) > _CONTEXT else 0


def _folded_words(text: str) -> list[str]:
    return split_words(text.casefold().replace("’", "'").replace("ʼ", "'"))


def _symbols_kept(draft: str, sent: str) -> float:
    """For a draft without words, such as an emoji. Of an empty one nothing is kept."""
    return LCSseq.similarity(draft[:_MOST_SYMBOLS], sent[:_MOST_SYMBOLS]) / len(draft) if draft else 0.0
