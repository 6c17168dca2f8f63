"""JSON Lines: one event on each line."""

from collections.abc import Iterator
from functools import partial
from io import BufferedReader

from consumers.files.events import BrokenFile
from shadow import limits

_LONGEST = limits.RECORD_BYTES + len(b"\r\n")
_LONGEST_SKIPPED = 256 * 1024 * 1024


def read_json_lines(stream: BufferedReader) -> Iterator[tuple[int, bytes]]:
    """Give each line that is not blank, with its number. One that is too large for a record is cut short."""
    next_piece = partial(stream.readline, _LONGEST)
    for number, line in enumerate(iter(next_piece, b""), 1):
        if len(line) == _LONGEST and not line.endswith(b"\n"):
            # Its beginning is enough to have it refused as too large.
            for _ in range(_LONGEST_SKIPPED // _LONGEST):
                if not (rest := next_piece()) or rest.endswith(b"\n"):
                    break
            else:
                raise BrokenFile(f"{limits.RECORD_TOO_LARGE}, and its end is not in sight", number)
            yield number, line
        elif event := line.strip():
            yield number, event
