"""Where to go on in a partition, from what the brokers and the database each remember of it."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self

log = logging.getLogger(__name__)

#: A topic, and the number of one of its partitions.
Partition = tuple[str, int]
#: Of these topics, the member's partitions in which nothing is left to read.
CaughtUp = Callable[[Collection[str]], list[Partition]]


class Note(NamedTuple):
    """The metadata of a commit: what the database held when that was made."""

    stored: int
    serial: int

    def __str__(self) -> str:
        return f"greenroom {self.stored} {self.serial}"

    @classmethod
    def read(cls, metadata: str | None) -> Self | None:
        """Read a commit's metadata. One that Kafka's own tools made has no note."""
        match (metadata or "").split(" "):
            case ["greenroom", stored, serial] if stored.isdecimal() and serial.isdecimal():
                return cls(int(stored), int(serial))
        return None


class Found(NamedTuple):
    """A partition, as the brokers have it."""

    first: int
    end: int
    #: Where one begins that has never been read.
    fresh: int
    committed: int | None
    note: Note | None
    #: That of its first message.
    first_time: float | None

    def is_ahead_of(self, stored: int | None) -> bool:
        """Whether the database has lost what it had stored of it."""
        return self.note is not None and (stored is None or self.note.stored > stored)


class Start(NamedTuple):
    """Where to read a partition from."""

    offset: int
    #: The offset below which all is stored, or known to be lost.
    stored: int
    #: Why messages before it will never be read.
    loss: str | None


def where_to_start(partition: Partition, found: Found, stored: int | None) -> Start:
    """Decide where to go on, and whether messages are lost. `stored` is the offset that the database has, if any."""
    name = "{}[{}]".format(*partition)
    if found.committed is None or found.is_ahead_of(stored):
        earlier = found.fresh if found.committed is None or stored is None else found.committed
        wanted = earlier if stored is None else min(earlier, stored)
        read = wanted if stored is None else stored
    else:
        # Past the last stored record, a commit of our own covers only tombstones and the marks of transactions.
        wanted, is_ours = found.committed, found.note is not None or stored is None
        read = max(wanted if is_ours else 0, stored or 0)
    if max(wanted, read) > found.end:
        return Start(found.first, found.first, f"{name} no longer has offset {read}, so it was cut or made anew")
    offset, loss = max(wanted, found.first), None
    if found.first > read:
        loss = f"{name} no longer has offset {read}, since Kafka deleted up to {found.first} before that was read"
    elif offset > read:
        loss = f"the group's offset on {name} was moved from {read} to {offset}"
    return Start(offset, offset if found.committed is None else max(offset, read), loss)


class Bookmarks:
    """Where a reader has got to. This one has no database, and goes only by the group's commits."""

    def place(self, found: Mapping[Partition, Found]) -> dict[Partition, int]:
        """Give the offsets at which a member begins the partitions that it has been given."""
        starts = {partition: where_to_start(partition, each, None) for partition, each in found.items()}
        for loss in filter(None, (each.loss for each in starts.values())):
            log.error("%s", loss)
        return {partition: each.offset for partition, each in starts.items()}

    def hear(self, notes: Collection[Note]) -> None:
        """Take in the notes of the group's commits, before anything is read or written."""

    def note_for(self, partition: Partition) -> Note | None:
        """Give the note that goes with the next commit."""
        return None

    def still_hold(self, caught_up: CaughtUp) -> bool:
        """Whether the places still hold, which is asked before each commit. If not, all are found again."""
        return True
