"""A rollout as the routes see it."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from fastapi import Request

from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from consumers.quotes import quote
from consumers.settings import Input, Inputs
from consumers.traces.settings import TraceSettings
from rollout.api.commits import SharedCommit
from rollout.api.room import ROOMS, Room
from rollout.grants.admission import Admission
from rollout.grants.grants import Redemption
from rollout.rollout import Rollout
from shadow.errors import InputError, RecordError, Refused
from shadow.json_values import load_json, storable
from shadow.records import KINDS, Decision, Kind, Record, Task
from shadow.store.slices import RequestSlicer
from shadow.telemetry.conventions import TRACEPARENT, Origin, from_request
from shadow.telemetry.spans import is_tracing
from shadow.wording import unknown_name


class AskReader:
    """Maps nothing, and detects a missing language as the contract's `inputs` would."""

    def __init__(self, inputs: Inputs) -> None:
        detections = [_detection(each) for each in inputs.get("tasks", [Input()])]
        self._mapper = Mapper({"tasks": [Input(detect_language=next(filter(None, detections), False))]}, strict=KINDS)

    def read(self, body: bytes) -> tuple[Task, Decision]:
        """The task and the decision of a request to `admit`. Raises `InputError` for any other body."""
        try:
            asked = load_json(body)
        except ValueError as error:
            raise InputError(f"the body cannot be read: {error}") from None
        if not isinstance(asked, dict):
            raise InputError('the body must be a JSON object: {"task": …, "decision": …}')
        for part in _PARTS:
            if not isinstance(asked.get(part), dict):
                raise InputError(f"{part} {'is missing' if asked.get(part) is None else 'must be a JSON object'}")
        if unknown := asked.keys() - _PARTS:
            raise InputError(storable(unknown_name("key", min(unknown)[:40], _PARTS)))
        task = self._record("tasks", asked["task"])
        assert isinstance(task, Task)
        if asked["decision"].get("task_id") is None:
            asked["decision"]["task_id"] = task.id
        decision = self._record("decisions", asked["decision"])
        assert isinstance(decision, Decision)
        if decision.task_id != task.id:
            raise InputError(f'decision: task_id is "{decision.task_id}", but the task is "{task.id}"')
        return task, decision

    def _record(self, kind: Kind, event: object) -> Record:
        batch = Batch()
        self._mapper.read(kind, event, kind, batch)
        if batch.rejections:
            raise RecordError(f"{kind.removesuffix('s')}: {batch.rejections[0].cause}")
        return batch.records[0][0]


_PARTS = ("task", "decision")


def _detection(settings: Input) -> bool | str:
    """A path leads into the team's event, and of that a mapped task holds only what became its `input`."""
    path = settings.detect_language
    if isinstance(path, bool) or not settings.fields:
        return path
    return f"input | {path}" if settings.fields.get("input") == ["@"] else True


class RecordReaders(NamedTuple):
    revision: int
    mapper: Mapper
    asks: AskReader
    #: `None` where the rollout takes no traces.
    traces: TraceSettings | None


class Unmapped(NamedTuple):
    """A request's events."""

    size: int
    #: It is given the mapper, and a function to call between two events.
    read: Callable[[Mapper, Callable[[], None]], Batch]


#: So few bytes are read sooner than a turn could be taken.
_FEW_BYTES = 16 * 1024


class AdmitRequest(NamedTuple):
    """A request to `admit`."""

    body: bytes
    origin: Origin | None
    is_tentative: bool


class Served:
    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout
        self._admissions = RequestSlicer(rollout.lane, most=256)
        self.admitting = SharedCommit(self._admit, self._admissions.size, waiting=rollout.lane.asking)
        self.ingesting = SharedCommit(self._ingest, rollout.intake.size, weigh=len)
        self.confirming = SharedCommit(self._confirm, most=1)
        self.rooms = {route: Room(rollout.name) for route in ROOMS}
        self._reading = {kind: SharedCommit(self._read, most=64) for kind in KINDS}
        self._vetoing = SharedCommit(self._ingest_urgent, most=1000, weigh=len)
        self._redemptions = RequestSlicer(rollout.lane, most=256)
        self._redeeming = SharedCommit(self._redeem, self._redemptions.size, waiting=rollout.lane.asking)
        self._readers: RecordReaders | None = None
        self._checked_at = -math.inf

    def readers(self, up_to_seconds_old: float = 0) -> RecordReaders:
        """Those of the revision in force, which another replica may have changed. Waits on the database."""
        if self._readers and time.monotonic() - self._checked_at < up_to_seconds_old:
            return self._readers
        self._checked_at = time.monotonic()
        revision, contract = self.rollout.in_force()
        if self._readers is None or self._readers.revision != revision:
            mapper, traces = Mapper(contract.inputs, contract.outcomes), contract.traces
            self._readers = RecordReaders(
                revision, mapper, AskReader(contract.inputs), traces if contract.takes_traces else None
            )
        return self._readers

    async def read(self, kind: Kind, events: Unmapped) -> Batch:
        """Make a batch of a request's body. One thread does so for each kind, however many requests there are."""
        if isinstance(batch := await self._reading[kind].submit(events), InputError):
            raise batch
        return batch

    async def store(self, batch: Batch) -> None:
        """What may stop the agent does not queue behind a flood of other records."""
        urgent, rest = batch.split_urgent()
        if urgent:
            await self._vetoing.submit(urgent)
        if rest or not urgent:
            await self.ingesting.submit(rest)

    async def redeem(self, grant: str, actor: str) -> dict[str, Any]:
        """Use a grant up, and give what it allows. Raises `Refused` unless it is valid."""
        if isinstance(terms := await self._redeeming.submit(Redemption(grant, actor)), Refused):
            raise terms
        return terms

    def origin_of(self, request: Request) -> Origin | None:
        """What the tasks of this request are traced from, if any are."""
        return Origin(from_request(self.rollout.name), request.headers.get(TRACEPARENT)) if is_tracing() else None

    def _admit(self, requests: list[AdmitRequest]) -> list[Admission | InputError]:
        with self._admissions.slice(len(requests)):
            return self._answer(requests)

    def _answer(self, requests: list[AdmitRequest]) -> list[Admission | InputError]:
        """A bad body's fault is its result. Raised, it would send its neighbours to one commit each."""
        # The reader only detects languages. What is granted rests on the revision read under the lock.
        reader = self.readers(up_to_seconds_old=1).asks
        read: list[tuple[Task, Decision] | InputError] = []
        origins: dict[str, Origin] = {}
        tentative: dict[str, bool] = {}
        for body, origin, is_tentative in requests:
            try:
                read.append(pair := reader.read(body))
                origins |= {pair[0].id: origin} if origin else {}
                tentative[pair[0].id] = is_tentative and tentative.get(pair[0].id, True)
            except InputError as error:
                read.append(InputError(quote(str(error), body, self.rollout.in_force()[1].privacy).cause))
        asked = [each for each in read if not isinstance(each, InputError)]
        answers = iter(self.rollout.admit(asked, origins, set(filter(tentative.get, tentative))) if asked else [])
        return [each if isinstance(each, InputError) else next(answers) for each in read]

    def _redeem(self, requests: list[Redemption]) -> list[dict[str, Any] | Refused]:
        with self._redemptions.slice(len(requests)):
            return self.rollout.redeem_all(requests)

    def _confirm(self, requests: list[list[str]]) -> list[int]:
        return [self.rollout.confirm(grants) for grants in requests]

    def _read(self, requests: list[Unmapped]) -> list[Batch | InputError]:
        right_of_way = self.rollout.database.right_of_way
        read: list[Batch | InputError] = []
        with (
            right_of_way.in_background("intake") if sum(each.size for each in requests) > _FEW_BYTES else nullcontext()
        ):
            mapper = self.readers().mapper
            for request in requests:
                try:
                    read.append(request.read(mapper, right_of_way.give_way))
                except InputError as error:
                    read.append(error)
        return read

    def _ingest_urgent(self, batches: list[Batch]) -> list[None]:
        self.rollout.ingest(Batch([entry for batch in batches for entry in batch.records]))
        return [None] * len(batches)

    def _ingest(self, batches: list[Batch]) -> list[None]:
        merged = Batch()
        for batch in batches:
            merged.records += batch.records
            merged.rejections += batch.rejections
            merged.spans += batch.spans
            merged.origins |= batch.origins
        self.rollout.ingest_in_slices(merged)
        return [None] * len(batches)
