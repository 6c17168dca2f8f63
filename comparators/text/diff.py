"""What a word is, and which words differ between two texts."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from rapidfuzz.distance import LCSseq, Postfix, Prefix

#: For a character class: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, which are written without spaces.
UNSPACED = (
    r"\u0e00-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3040-\u30fa\u30fc-\u312f"
    r"\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
# White space, punctuation, symbols and emoji. `\w` will not do for the rest, as it leaves out vowel signs.
_ASCII_GAPS = r"\x00-/:-@\[-`{-\x7f"
_OTHER_GAPS = (
    r"\x80-\xa9\xab-\xb4\xb6-\xb9\xbb-\xbf×÷\u0589\u05be\u060c\u061b\u061f\u066a-\u066d\u06d4"
    r"\u0964\u0965\u0f04-\u0f14\u1361-\u1368\u1680\u17d4-\u17da\u2000-\u200b\u200e-\u2bff\u2e00-\u2e7f"
    r"\u3000-\u3004\u3008-\u303f\u30fb\ufe00-\ufe6f\ufeff-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
    r"\uffe0-\uffee\U0001f000-\U0001faff"
)
_LETTER = f"[^{_ASCII_GAPS}{_OTHER_GAPS}{UNSPACED}]"
_WORD = re.compile(f"[^{_ASCII_GAPS}{_OTHER_GAPS}](?:(?<![{UNSPACED}]){_LETTER}*+(?:'{_LETTER}++)*+|)")
_NEEDS_PATTERN = re.compile(f"[{_OTHER_GAPS}{UNSPACED}\\ud800-\\udfff]")
_GAPS_TO_SPACES = re.sub(f"(?!')[{_ASCII_GAPS}]".encode(), b" ", bytes(range(256)))
_APOSTROPHE_OUTSIDE_A_WORD = re.compile("'(?:(?<![^ ']')|(?![^ ']))")
_PIECE = rf"\s*+(?:{_WORD.pattern}|\S)|\s++"

#: Aligning needs a bit of memory for each pair of words. Longer texts are aligned a window at a time.
_MOST_PAIRS = 16_384**2
_WINDOW = 2048
_MOST_CHANGES = 20_000

#: `draft[start:end]` became `sent[start:end]`, as the four indexes in that order.
Change = tuple[int, int, int, int]

SpanKind = Literal["same", "removed", "added"]


class Span(NamedTuple):
    """A piece of an edit as it is shown."""

    kind: SpanKind
    text: str


def split_words(text: str) -> list[str]:
    """Give the words without their punctuation. In a script without spaces, each character is one."""
    if not text.isascii() and _NEEDS_PATTERN.search(text):
        return _WORD.findall(text)
    # The same words as the pattern finds, in a third of the time.
    spaced = text.encode().translate(_GAPS_TO_SPACES).decode()
    return (_APOSTROPHE_OUTSIDE_A_WORD.sub(" ", spaced) if "'" in spaced else spaced).split()


def diff_words(draft: str, sent: str) -> list[Span]:
    """Give the edit in spans to show. Without those added they spell `draft`, and without those removed, `sent`."""
    old, new = re.findall(_PIECE, draft), re.findall(_PIECE, sent)
    spans: list[Span] = []
    # White space takes no part in the alignment, where it would outvote the words.
    changes = find_changes([piece.strip() for piece in old], [piece.strip() for piece in new])
    old_at = new_at = 0
    for old_start, old_end, new_start, new_end in [*changes, (len(old), len(old), len(new), len(new))]:
        kept_old, kept_new = old[old_at:old_start], new[new_at:new_start]
        if kept_old == kept_new:
            spans.append(Span("same", "".join(kept_old)))
        else:
            for before, after in zip(kept_old, kept_new, strict=True):
                spans += _spans(before, after, shared_end=len(before.strip()))
        spans += _spans("".join(old[old_start:old_end]), "".join(new[new_start:new_end]))
        old_at, new_at = old_end, new_end
    runs = groupby((span for span in spans if span.text), key=lambda span: span.kind)
    return [Span(kind, "".join(span.text for span in run)) for kind, run in runs]


def count_lost(draft: Sequence[str], sent: Sequence[str]) -> int:
    """Count the words of the draft that `find_changes` would report, which is quicker than finding them."""
    if len(draft) * len(sent) > _MOST_PAIRS:
        return sum(end - start for start, end, _, _ in _changes_in_long_texts(draft, sent))
    return len(draft) - LCSseq.similarity(draft, sent)


def find_changes(draft: Sequence[str], sent: Sequence[str]) -> list[Change]:
    """Find what lies outside a longest common subsequence. In very long texts it may report more than that."""
    if len(draft) * len(sent) > _MOST_PAIRS:
        return _changes_in_long_texts(draft, sent)
    changes: list[Change] = []
    was_equal = True
    for tag, old_start, old_end, new_start, new_end in LCSseq.opcodes(draft, sent).as_list():
        if tag != "equal":
            # A removal and an addition side by side are one change.
            if not was_equal:
                old_start, _, new_start, _ = changes.pop()
            changes.append((old_start, old_end, new_start, new_end))
        was_equal = tag == "equal"
    return changes


def _changes_in_long_texts(draft: Sequence[str], sent: Sequence[str]) -> list[Change]:
    """Linear in the length. What it has no time to align counts as changed, so it never flatters a draft."""
    old_at = new_at = Prefix.similarity(draft, sent)
    shared_end = min(Postfix.similarity(draft, sent), len(draft) - old_at, len(sent) - new_at)
    old_end, new_end = len(draft) - shared_end, len(sent) - shared_end
    changes: list[Change] = []
    while old_at < old_end and new_at < new_end and len(changes) < _MOST_CHANGES:
        old = draft[old_at : min(old_at + _WINDOW, old_end)]
        new = sent[new_at : min(new_at + _WINDOW, new_end)]
        found = find_changes(old, new)
        old_step, new_step = len(old), len(new)
        # Words left over at the window's edge may have their match just beyond it.
        if found and (found[-1][1], found[-1][3]) == (old_step, new_step) and found[-1][0] >= _WINDOW // 4:
            old_step, _, new_step, _ = found.pop()
        changes += [(old_at + a, old_at + b, new_at + c, new_at + d) for a, b, c, d in found]
        old_at, new_at = old_at + old_step, new_at + new_step
    if old_at < old_end or new_at < new_end:
        changes.append((old_at, old_end, new_at, new_end))
    return changes


def _spans(before: str, after: str, shared_end: int = 0) -> list[Span]:
    """One replacement, without the white space that both sides start with or their last `shared_end`."""
    start = min(Prefix.similarity(before, after), len(before) - len(before.lstrip()))
    return [
        Span("same", before[:start]),
        Span("removed", before[start : len(before) - shared_end]),
        Span("added", after[start : len(after) - shared_end]),
        Span("same", before[len(before) - shared_end :]),
    ]
