"""Tells a reply's own words from the quoted history and the signature around them."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from comparators.text.formats.attributions import find_attribution, is_reply_marker
from comparators.text.formats.signatures import is_delimiter, is_device_line, is_postscript, signature_length
from comparators.text.formats.stakes import names_an_account, names_money

#: Further lines all count as the writer's own.
MOST_LINES = 10_000

#: A `quote` has `>` before each line, and may be something that the writer cites. Above an `attributed` one,
#: a mail program says who wrote it. An `unmarked` one has only a heading, so where it ends is a guess.
Kind = Literal["own", "signature", "quote", "attributed", "unmarked"]

_QUOTED = re.compile(r">(?![=\d])")
#: These also start a table's row or a prompt, so they count only below an attribution.
_QUOTED_OTHERWISE = re.compile(r"\||[A-Z]\w{0,15}>")
_MARKERS = re.compile(r"^[> ]++", re.M)


class Passage(NamedTuple):
    kind: Kind
    text: str


def quotes_a_mail(text: str) -> bool:
    return any(passage.kind in ("attributed", "unmarked") for passage in _Mail(text, draft="").passages())


def own_words_of_both(draft: str, sent: str) -> tuple[str, str]:
    """Give the draft and the reply without their quoted history and their signatures.

    The agent wrote all of a draft, whatever it looks like. So much less is dropped from it than from the reply.
    """
    passages = _Mail(draft, draft="", is_draft=True).passages()
    ending: list[Passage] = []
    while passages and _may_be_left_out(passages[-1]):
        ending.append(passages.pop())
    ending.reverse()
    body = "\n".join(passage.text for passage in passages)
    if not body:
        body, ending = _join(ending, {"attributed", "signature"}), []
    reply = _Mail(sent, body).passages()
    signature = _join(ending, {"signature"})
    if signature and any(passage.kind == "signature" for passage in reply):
        # Both are signed, and only a comparison can tell that the person did not change the draft's signature.
        body = f"{body}\n\n{signature}"
        reply = _Mail(sent, body).passages()
    return body, _join(reply, {"own"})


def _may_be_left_out(ending: Passage) -> bool:
    if ending.kind == "signature":
        # Below any other rule, a draft more likely goes on.
        return ending.text.startswith("--\n") or "\n" not in ending.text
    return ending.kind == "attributed" or not ending.text


def _join(passages: list[Passage], kinds: set[Kind]) -> str:
    return "\n".join(passage.text for passage in passages if passage.kind in kinds).strip()


def _unwrapped(quote: list[str]) -> str:
    """One line, since mail programs wrap a quote anew and repeat its `>`."""
    return " ".join([">", *_MARKERS.sub("", "\n".join(quote)).split()])


class _Mail:
    """Reads from the top. What goes on as the draft does is the reply's own, whatever it looks like."""

    def __init__(self, text: str, draft: str, is_draft: bool = False) -> None:
        self._lines = text.split("\n", MOST_LINES)
        self._overflow = self._lines.pop() if len(self._lines) > MOST_LINES else ""
        self._draft = "".join(draft.split())
        # An account that the agent wrote is always compared, and one in the person's signature may correct it.
        self._may_have_imprint = not (is_draft or names_an_account(draft))
        self._matched = 0
        self._has_own = self._has_attribution = False
        #: Whether the writer's last words end in a colon, and so make what follows a part of the reply.
        self._introduces = False

    def passages(self) -> list[Passage]:
        passages = [*self._scan(), Passage("own", self._overflow)]
        last_own = max((at for at, passage in enumerate(passages) if passage.kind == "own" and passage.text), default=0)
        first = next((passage.kind for passage in passages if passage.text), "own")
        # Amid a reply that quotes nothing else, a quote is something that the writer cites.
        return [
            Passage("own", passage.text)
            if passage.kind == "quote" and ((first == "own" and at < last_own) or names_money(passage.text))
            else passage
            for at, passage in enumerate(passages)
        ]

    def _scan(self) -> Iterator[Passage]:
        lines, at = self._lines, 0
        while at < len(lines):
            end = self._end_of(_QUOTED, at)
            text = _unwrapped(lines[at:end]) if end > at else lines[at]
            end = max(end, at + 1)
            kind: Kind = "own"
            if text and not self._continues_draft(text):
                kind, length = self._wrapping(at, end)
                if at + length != end:
                    end = at + length
                    text = self._spelt(at, end)
                kind = "own" if self._introduces else kind
            if text:
                self._introduces = kind == "own" and text.endswith((":", "："))
            self._has_own |= kind == "own" and bool(text)
            yield Passage(kind, text)
            at = end

    def _spelt(self, at: int, end: int) -> str:
        pieces = []
        while at < end:
            quote_end = min(self._end_of(_QUOTED, at), end)
            pieces.append(_unwrapped(self._lines[at:quote_end]) if quote_end > at else self._lines[at])
            at = max(quote_end, at + 1)
        return "\n".join(pieces)

    def _continues_draft(self, text: str) -> bool:
        letters = text.replace(" ", "")
        if not self._draft.startswith(letters, self._matched):
            return False
        self._matched += len(letters)
        return True

    def _wrapping(self, at: int, end: int) -> tuple[Kind, int]:
        """What starts at this line, and how many lines it has. A quote that starts here goes on to `end`."""
        lines, line = self._lines, self._lines[at]
        if _QUOTED.match(line):
            inside = [_MARKERS.sub("", quoted) for quoted in lines[at : min(end, at + 12)]]
            attribution = find_attribution(inside, _next_words(inside, 0) % len(inside))
            self._has_attribution |= attribution is not None and attribution.certain
            return "attributed" if self._has_attribution else "quote", end - at
        if self._has_attribution and _QUOTED_OTHERWISE.match(line) and not line.startswith("|"):
            return "attributed", 1
        if is_reply_marker(line):
            return "unmarked", self._end_of_unmarked(at + 1, is_sure=True) - at if self._has_own else 1
        if history := self._history(at):
            self._has_attribution |= history[0] != "quote"
            return history
        if is_delimiter(line):
            length = signature_length(lines, at + 1, self._may_have_imprint)
            # Outlook's headers have a rule above them, and look much like contact details.
            starts = (offset for offset in range(length) if self._starts_history(at + 1 + offset))
            return "signature", 1 + next(starts, length)
        return "signature" if self._has_own and is_device_line(line) else "own", 1

    def _history(self, at: int) -> tuple[Kind, int] | None:
        attribution = find_attribution(self._lines, at)
        if attribution is None:
            return None
        start = _next_words(self._lines, at + attribution.lines)
        end = self._end_of(_QUOTED_OTHERWISE, start)
        if end > start or self._end_of(_QUOTED, start) > start:
            return "attributed" if attribution.certain else "quote", end - at
        if attribution.certain:
            return "unmarked", self._end_of_unmarked(at + attribution.lines, attribution.is_timed) - at
        return None

    def _starts_history(self, at: int) -> bool:
        return bool(self._lines[at]) and find_attribution(self._lines, at) is not None

    def _end_of_unmarked(self, start: int, is_sure: bool) -> int:
        """History without `>` runs to the end of the mail, unless something shows that the writer went on.

        Money counts as such a sign, unless the heading `is_sure` to be a program's.
        """
        lines = self._lines
        is_newest = True
        postscript = None
        for at in range(start, len(lines)):
            if _QUOTED.match(lines[at]):
                if is_newest:
                    return start  # This program does mark its quotes, so the lines without a mark are answers.
            elif self._starts_history(at):
                is_newest, postscript = False, None
            elif postscript is None and (is_postscript(lines[at]) or (not is_sure and names_money(lines[at]))):
                postscript = at
        return len(lines) if postscript is None else postscript

    def _end_of(self, marker: re.Pattern[str], at: int) -> int:
        """The end of the run of marked lines that starts here."""
        lines = self._lines
        if at < len(lines) and marker.match(lines[at]):
            # Within a quote, `>5 days` is quoted too.
            while at < len(lines) and (marker.match(lines[at]) or lines[at].startswith(">")):
                at += 1
        return at


def _next_words(lines: list[str], at: int) -> int:
    while at < len(lines) and not lines[at]:
        at += 1
    return at
