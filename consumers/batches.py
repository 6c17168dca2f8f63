"""What every source hands to the pipeline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from consumers.traces.spans import AgentSpan
from shadow.records import Decision, Kind, Record, Review, Task
from shadow.telemetry.conventions import Origin

#: The `topic` of a rejection that came of a trace. No topic can have this name.
OF_A_TRACE = "(traces)"

#: By topic and partition: its first offset, the one after its last, and the time of its last message.
Offsets = dict[tuple[str, int], tuple[int, int, float | None]]


@dataclass(frozen=True, slots=True)
class Rejection:
    """A record that cannot be used, with the bytes needed to try it again.

    `place` is `tasks.csv:14` for a file, `tickets[2]@1731` for Kafka, `request[3]` for HTTP.
    `topic` says which of a kind's inputs applies; without one, all of them are tried.
    """

    kind: Kind
    place: str
    cause: str
    payload: bytes
    topic: str | None = None
    #: Whose it is, as far as that could be read, so that it can be erased with them.
    subject: str | None = None
    task_id: str | None = None
    thread: str | None = None
    #: The time that it states, if that could be read.
    at: float | None = None
    #: Who held the token with which a review was sent.
    sender: str | None = None


@dataclass(slots=True)
class Batch:
    """Records that are stored in one transaction, in their order of arrival.

    Each comes with the time its source gave it (Kafka's timestamp), which stands in for a missing `at`.
    """

    records: list[tuple[Record, float | None]] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    #: They become records once their run is over.
    spans: list[AgentSpan] = field(default_factory=list)
    #: By task id, while tasks are traced.
    origins: dict[str, Origin] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=dict)
    #: The topic on which a signal came, by its `id()`.
    signal_topics: dict[int, str] = field(default_factory=dict)
    #: Some of it had been stored before the database was restored from a backup.
    is_read_again: bool = False

    def trace(self, origin: Origin, since: int = 0) -> None:
        """Note how the tasks came, for those among the records from the index `since` on."""
        for record, _ in self.records[since:]:
            if isinstance(record, Task):
                self.origins.setdefault(record.id, origin)

    def in_slices(self, size: Callable[[], int]) -> Iterator["Batch"]:
        """Parts that can be stored one after another. `size` is asked anew for each.

        Rejections go first and decisions last, so that nothing is granted that the whole batch would have prevented
        by a doubt or a person's answer. The last part moves the offsets, and has all spans, or a run might be read
        without some of its steps.
        """
        start, end, rejected = 0, size(), len(self.rejections)
        if end >= rejected + len(self.records):
            yield self
            return
        ordered = sorted(self.records, key=lambda entry: isinstance(entry[0], Decision))
        unmoved: Offsets = {partition: (first, first, None) for partition, (first, _, _) in self.offsets.items()}
        while start < rejected + len(ordered):
            records = ordered[max(0, start - rejected) : max(0, end - rejected)]
            part = replace(self, rejections=self.rejections[start:end], records=records)
            yield part if end >= rejected + len(ordered) else replace(part, spans=[], offsets=unmoved)
            start, end = end, end + size()

    def __len__(self) -> int:
        return len(self.records) + len(self.rejections) + len(self.spans)


def sign(batch: Batch, holder: str) -> None:
    """Put the token's holder before any other name in a batch of reviews: `helpdesk for maria`.

    That is a reviewer apart from Maria, who can neither replace her word nor withdraw it. The people behind one
    token also stay apart, or the last of them would overrule the others.
    """
    own = Review("", by=holder).reviewer
    for record, _ in batch.records:
        if isinstance(record, Review):
            record.by = holder if record.reviewer in ("", own) else f"{holder} for {record.by}"
    # Or a review would pass for anybody's once it is tried again.
    batch.rejections = [replace(each, sender=holder) for each in batch.rejections]
