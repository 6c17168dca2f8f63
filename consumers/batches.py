"""What every source hands to the pipeline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from consumers.traces.spans import AgentSpan
from shadow.records import Decision, Kind, Receipt, Record, Review, Task
from shadow.telemetry.conventions import Origin

#: The `topic` of a rejection that came of a trace. No topic can have this name.
OF_A_TRACE = "(traces)"

#: By topic and partition: its first offset, the one after its last, and the time of its last message.
Offsets = dict[tuple[str, int], tuple[int, int, float | None]]

_LAST: dict[type, int] = {Task: 1, Decision: 2}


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

    def split_urgent(self) -> tuple["Batch", "Batch"]:
        """What may stop the agent, and the rest. A task's reviews stay together, since their order counts."""
        vetoed = {each.task_id for each, _ in self.records if type(each) is Review and each.veto}
        urgent, rest = self._part([]), replace(self, records=[])
        for entry in self.records:
            is_urgent = type(each := entry[0]) is Receipt or (type(each) is Review and each.task_id in vetoed)
            (urgent if is_urgent else rest).records.append(entry)
        return urgent, rest

    def in_slices(self, size: Callable[[], int], now: float) -> Iterator["Batch"]:
        """Parts that can be stored one after another, with what is urgent in the first. `size` is asked anew for each.

        Tasks and decisions go last, so that no grant overtakes a doubt or a person's answer in the same batch. The
        last part moves the offsets, and has all spans, or a run might be read without some of its steps.
        """
        if size() >= len(self.rejections) + len(self.records):
            yield self
            return
        # Or a record without a time would be dated by its slice.
        urgent, rest = replace(self, records=[(each, at or now) for each, at in self.records]).split_urgent()
        if urgent:
            yield urgent
        ordered = sorted(rest.records, key=lambda entry: _LAST.get(type(entry[0]), 0))
        start, rejected, total = 0, len(self.rejections), len(self.rejections) + len(ordered)
        while (end := start + size()) < total:
            yield self._part(ordered[max(0, start - rejected) : max(0, end - rejected)], self.rejections[start:end])
            start = end
        yield replace(self, records=ordered[max(0, start - rejected) :], rejections=self.rejections[start:])

    def _part(self, records: Sequence[tuple[Record, float | None]], rejections: Sequence[Rejection] = ()) -> "Batch":
        unmoved: Offsets = {partition: (first, first, None) for partition, (first, _, _) in self.offsets.items()}
        return replace(self, records=list(records), rejections=list(rejections), spans=[], offsets=unmoved)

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
