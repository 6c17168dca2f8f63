"""The differences in plain text that a reader cannot see."""

import re
import unicodedata

# The zero-width joiner and non-joiner are not among these: they change the spelling in Persian and Sinhala.
_ZERO_WIDTH_SPACES = "\u200b\u2060\ufeff"
# NFC sorts a run of combining marks in quadratic time, so a long text is cut within runs that no script has.
_RUN_OF_MARKS = re.compile(r"([^\x00-\u02ff\w]{32})")
_LONG_TEXT = 1000


def normalise(text: str) -> str:
    """Give the text on one line, without the differences that a reader cannot see."""
    if "\n" in text:
        text = text.replace("\n\n", " ").replace("\n", " ")  # Mostly that spares the slow way below.
    # Of all white space and zero-width characters, only the plain space is printable.
    if "  " in text or not text.isprintable():
        for space in _ZERO_WIDTH_SPACES:
            text = text.replace(space, "")
        text = " ".join(text.split())
    text = text.strip()
    if len(text) > _LONG_TEXT and not text.isascii():
        return "".join([unicodedata.normalize("NFC", piece) for piece in _RUN_OF_MARKS.split(text)])
    return unicodedata.normalize("NFC", text)


def normalise_lines(text: str) -> str:
    """Normalise each line, and leave at most one empty line in a row."""
    text = "\n".join(map(normalise, text.splitlines()))
    while "\n\n\n" in text:
        text = text.replace("\n\n\n", "\n\n")
    return text.strip()
