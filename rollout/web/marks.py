"""Which words to mark for someone who has to read both texts."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from comparators.text.diff import Span, SpanKind

#: If less of the shorter text is in the other, what they share is chance, and nearly every word would be marked.
_LEAST_SHARED = 0.6
_FIGURE = re.compile(r"(\d+(?:[.,:]\d+)*)")


class Marked(NamedTuple):
    draft: list[Span]
    sent: list[Span]
    #: The person wrote their own words, so only the figures that one side lacks are marked.
    is_sparse: bool


def mark(spans: Sequence[Span]) -> Marked:
    """Split a diff into the draft and what was sent, each with the words marked that are worth a look."""
    draft, sent = ([span for span in spans if span.kind != other] for other in ("added", "removed"))
    shared = [span for span in spans if span.kind == "same"]
    if _letters(shared) >= _LEAST_SHARED * min(_letters(draft), _letters(sent)):
        return Marked(draft, sent, is_sparse=False)
    old, new = _text(draft), _text(sent)
    return Marked(
        _with_figures_marked(old, set(_FIGURE.findall(new)), "removed"),
        _with_figures_marked(new, set(_FIGURE.findall(old)), "added"),
        is_sparse=True,
    )


def _with_figures_marked(text: str, shared: Collection[str], kind: SpanKind) -> list[Span]:
    parts = enumerate(_FIGURE.split(text))
    return [Span(kind if index % 2 and part not in shared else "same", part) for index, part in parts]


def _text(spans: Sequence[Span]) -> str:
    return "".join(span.text for span in spans)


def _letters(spans: Sequence[Span]) -> int:
    return sum(map(str.isalnum, _text(spans)))
