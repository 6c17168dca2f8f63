"""The stretch in which two texts differ, and how much of the draft it keeps."""

from rapidfuzz.distance import LCSseq, Postfix, Prefix

from comparators.text.diff import count_lost, split_words

_MOST_SYMBOLS = 1000
#: Words on each side of a change that can make it material, as "street" does for a name.
_CONTEXT = 6
#: The share of each side's words that a small change may touch.
_SMALL_CHANGE = 0.25


class TextEdit:
    """The edit between two normalised texts. Most questions about it take no look at their shared ends."""

    __slots__ = ("after", "before", "draft", "lost", "new", "old", "sent")

    def __init__(self, draft: str, sent: str) -> None:
        self.draft, self.sent = draft, sent
        #: The changed stretch of each text, with its context.
        self.before, self.after = changed_stretch(draft, sent, _CONTEXT)
        #: The words of those two, in lower case.
        self.old, self.new = _folded_words(self.before), _folded_words(self.after)
        #: How many of the draft's words were not sent in their order.
        self.lost = count_lost(self.old, self.new)

    @property
    def words(self) -> int:
        """How many words the whole draft has."""
        return len(self.old if len(self.before) == len(self.draft) else _folded_words(self.draft))

    @property
    def kept(self) -> float:
        """The share of the draft's words that were sent in their order, whatever their case and punctuation."""
        if words := self.words:
            return (words - self.lost) / words
        # A draft without words, such as an emoji, goes by its symbols. Of an empty one nothing is kept.
        draft, sent = self.draft, self.sent
        return LCSseq.similarity(draft[:_MOST_SYMBOLS], sent[:_MOST_SYMBOLS]) / len(draft) if draft else 0.0

    def keeps_less_than(self, share: float) -> bool:
        """Whether `kept` is below this share."""
        # The shared ends can only raise the share, so their words are counted only if the stretch keeps too little.
        words = len(self.old)
        return not (words and (words - self.lost) / words >= share) and self.kept < share

    def keeps_letters(self) -> bool:
        """A cheap test that every edit of form passes, and few others do."""
        return "".join(self.old).replace("'", "") == "".join(self.new).replace("'", "")

    def is_small(self) -> bool:
        """Whether it only adds words, or else touches no more than a small share of each text."""
        words, lost = self.words, self.lost
        added = len(self.new) - len(self.old) + lost
        sent_words = words - lost + added
        if not words or not sent_words:
            return False
        return not lost or (lost <= max(1, words * _SMALL_CHANGE) and added <= max(1, sent_words * _SMALL_CHANGE))


def changed_stretch(draft: str, sent: str, context: int) -> tuple[str, str]:
    """Cut both texts at the `context`th space before their first difference, and after their last."""
    start = Prefix.similarity(draft, sent)
    end = Postfix.similarity(draft[start:], sent[start:])
    head, tail = draft[:start].rsplit(" ", context), draft[len(draft) - end :].split(" ", context)
    first = len(head[0]) + 1 if len(head) > context else 0
    last = -len(tail[-1]) - 1 if len(tail) > context else None
    return draft[first:last], sent[first:last]


def _folded_words(text: str) -> list[str]:
    return split_words(text.lower() if text.isascii() else text.casefold().replace("’", "'").replace("ʼ", "'"))
