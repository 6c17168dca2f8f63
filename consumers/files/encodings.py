"""Text files as UTF-8. Unicode shows in a file's first bytes, and a code page has to be named.

No code page is guessed: a few accented letters fit several, and a wrong guess would alter customers' words unseen.
"""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain

from consumers.files.events import BrokenFile

#: The commonest characters of UTF-8, as Windows-1252 shows them.
_GARBLED = re.compile("Ã[Ÿ\xa0-\xbf]|â€")
_MIXED = "this line is UTF-8 and others are not; export all of the file as UTF-8"


def in_utf8(chunks: Iterator[bytes], code_page: str | None) -> Iterator[bytes]:
    """Recode UTF-16, UTF-32 and text in `code_page`. Anything else passes unchecked, less its byte-order mark."""
    first = next(chunks, b"")
    if (encoding := json.detect_encoding(first)) == "utf-8-sig":
        return chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    chunks = chain([first], chunks)
    if encoding != "utf-8":
        return _recoded(chunks, encoding, 1)
    return _recoded_unless_utf8(chunks, code_page) if code_page else chunks


def _recoded_unless_utf8(chunks: Iterator[bytes], code_page: str) -> Iterator[bytes]:
    """One setting holds for all of a contract's files, and must not garble those that are UTF-8."""
    line = 1
    for chunk in chunks:
        if not chunk.isascii():
            try:
                codecs.utf_8_decode(chunk := chunk + next(chunks, b""))
            except UnicodeDecodeError:
                yield from _recoded(chain([chunk], chunks), code_page, line)
            else:
                yield from chain([chunk], chunks)
            return
        line += chunk.count(b"\n")
        yield chunk


def _recoded(chunks: Iterator[bytes], encoding: str, line: int) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            if not encoding.startswith("utf") and (found := _GARBLED.search(text)):
                raise BrokenFile(_MIXED, line + text.count("\n", 0, found.start()))
            line += text.count("\n")
            yield text.encode()
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        raise BrokenFile(f"this line is not valid {encoding} text; save the file as UTF-8", line) from None
