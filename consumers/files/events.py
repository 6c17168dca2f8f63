"""What the reader of every format gives. The length of an event is about the memory that it holds."""

from dataclasses import dataclass

from consumers.mapping.rows import Row

#: A row of CSV or an event in a JSON document must be held to find its end. A longer one stops the file.
LONGEST_HELD = 16 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A part of a file that is no event. The rest of the file is still read."""

    cause: str
    payload: bytes

    def __len__(self) -> int:
        return len(self.payload)


class BrokenFile(Exception):
    """Nothing further in the file can be trusted."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


#: A line number, and the JSON or the row that begins there.
Entry = tuple[int, bytes | Row | Unreadable]
#: A line number, and the cells of the row that begins there.
Cells = tuple[int, list[str]]
