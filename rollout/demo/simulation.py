"""A real rollout and a real dispatcher on a simulated clock. It stands in for the broker, the API and the desk."""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from consumers.batches import Batch
from consumers.dispatcher import Dispatcher
from consumers.dispatcher.dispatcher import Terms, WriteResult
from consumers.mapping.mapper import Mapper
from consumers.outbox.queue import due_lanes, release, take
from rollout.contract.loader import ContractFile
from rollout.demo.assurance import judge_traffic
from rollout.demo.traffic import DeskEvent, HelpDesk, SimulatedAgent, Staffing, Stream, Truth
from rollout.drift.occasions import make_due_reports
from rollout.grants.grants import open_grants
from rollout.policy.ladder import Segment
from rollout.readings.queue import Wanted, wanted_readings
from rollout.reports.model import Report
from rollout.reports.report import build_report
from rollout.reports.search import Search, find_tasks
from rollout.rollout import Rollout
from shadow.records import SAME_MEANING, Kind
from shadow.store.database import Database
from shadow.times import DAY, MINUTE

_DISPATCHER = "demo dispatcher"
_READER = "generated reader"

#: A task goes live only while it is fresh, so tickets come in a few short waves, with a step after each.
_WAVES_A_DAY, _WAVE = 2, 40 * MINUTE
#: What is left of a day after its last wave.
_EVENING = 5 * MINUTE
#: The most that the readers take from the queue at one sitting.
_SITTING = 500


class DeskWrite(NamedTuple):
    """What the dispatcher had the help desk do."""

    #: `refund` or `reply`.
    tool: str
    task_id: str
    grant: str


class SimulatedReading(NamedTuple):
    """A generated reader's answer to a task of the queue."""

    at: float
    task: Wanted
    truth: Truth


class Simulation:
    """A help desk with Greenroom beside it. The story moves its clock, and plays the operator and the readers."""

    def __init__(
        self, database: Database, file: ContractFile, agent: SimulatedAgent, source: HelpDesk, start: float
    ) -> None:
        self.now, self._agents = start, [agent]
        self._mornings = count(start, DAY)
        self._source, self.file = source, file
        self.rollout = Rollout.serve(database, file, lambda: self.now)
        self._mapper = Mapper(file.contract.inputs, file.contract.outcomes)
        self._kinds = list(file.contract.inputs)
        self._coming: list[DeskEvent] = []
        self.readings: list[SimulatedReading] = []
        self.writes: list[DeskWrite] = []
        self._dispatcher = Dispatcher(
            partial(self.rollout.redeem, actor=_DISPATCHER),
            lambda _, receipt: self._deliver([receipt], ["receipts"]),
            {"refund": partial(self._write, "refund")},
            partial(self._write, "reply"),
        )

    def upgrade(self, file: ContractFile, agent: SimulatedAgent) -> None:
        """Serve a new version. The former agent goes on suggesting wherever it still serves."""
        self.rollout, self.file = Rollout.serve(self.rollout.database, file, lambda: self.now), file
        self._agents.append(agent)

    def begin_day(self) -> None:
        self.now = next(self._mornings)

    def run_day(self, streams: Sequence[Stream]) -> None:
        pause = (DAY - _EVENING) / _WAVES_A_DAY
        for wave in range(_WAVES_A_DAY):
            end = self.now + pause - MINUTE
            for stream, staffing in zip(streams, self._staffing(streams), strict=True):
                tickets = (stream.tickets_a_day + wave) // _WAVES_A_DAY
                self.expect(self._source.traffic(stream, staffing, tickets, end - _WAVE, end))
            self.advance(pause)
            self.dispatch(self.open_grants())
        self.end_day()

    def end_day(self) -> None:
        """Do what a running service does all the time: hand the drafts to the desk, judge, and report on drift."""
        database = self.rollout.database
        for lane in due_lanes(database, [self.rollout.name], self.now):
            while (lease := take(database, lane, self.now)).messages:
                release(database, lease, dict.fromkeys(each.id for each in lease.messages), self.now)
        judge_traffic(self.rollout, self.file)
        make_due_reports(self.rollout)

    def rush(self, stream: Stream, tickets: int) -> None:
        """Have that many tickets come in one minute."""
        [staffing] = self._staffing([stream])
        self.expect(self._source.traffic(stream, staffing, tickets, self.now, self.now + 1))
        self.advance(MINUTE)

    def expect(self, events: Iterable[DeskEvent]) -> None:
        """Deliver each of these events once the clock has reached it."""
        self._coming += events

    def advance(self, seconds: float) -> None:
        """Deliver what happens in that time, and take one step of the ladder."""
        self.now += seconds
        due = sorted((event for event in self._coming if event.at <= self.now), key=lambda event: event.at)
        self._coming = [event for event in self._coming if event.at > self.now]
        self._deliver([event.body for event in due if not event.answers], self._kinds)
        # People see a ticket after Greenroom has, and leave alone what the agent has done or is about to do.
        taken = {write.task_id for write in self.writes} | set(self.open_grants().values())
        self._deliver([event.body for event in due if event.answers and event.answers not in taken], self._kinds)
        self.rollout.step()

    def read(self, but: Collection[Stream]) -> int:
        """Answer the queue from what the generator knows, except for those streams. Gives the number of answers."""
        with self.rollout.view() as view:
            queue = wanted_readings(view, limit=_SITTING)
        asked = (SimulatedReading(self.now, task, self._source.truths[task.key]) for task in queue.tasks)
        readings = [each for each in asked if each.truth.stream not in but]
        self._deliver([_as_review(each.task.key, each.truth) for each in readings], ["reviews"])
        self.readings += readings
        return len(readings)

    def read_unread(self, but: Collection[Stream]) -> int:
        """The same for the newest version's unread tasks, which the queue leaves out once their gate is decided."""
        version = self._agents[-1].version
        with self.rollout.view() as view:
            hits = find_tasks(view, Search(version, lambda facts: facts.is_unread), limit=_SITTING).hits
        truths = {key: self._source.truths[key] for key in ((hit.id, version) for hit in hits)}
        reviews = [_as_review(key, truth) for key, truth in truths.items() if truth.stream not in but]
        self._deliver(reviews, ["reviews"])
        return len(reviews)

    def open_grants(self) -> dict[str, str]:
        """Give the task of each open grant, by the grant's id and from the oldest."""
        with self.rollout.view() as view:
            return {grant.id: grant.task_id for grant in open_grants(view)}

    def dispatch(self, grants: Iterable[str]) -> None:
        for grant in grants:
            self._dispatcher.carry_out(grant)

    def report(self) -> Report:
        with self.rollout.view() as view:
            return build_report(view)

    def _write(self, tool: str, _arguments: object, _key: str, terms: Terms) -> WriteResult:
        self.writes.append(DeskWrite(tool, terms.task_id, terms.grant))
        return WriteResult("done")

    def _deliver(self, bodies: Sequence[dict[str, Any]], kinds: Sequence[Kind]) -> None:
        batch = Batch()
        for body in bodies:
            raw = json.dumps(body).encode()
            for kind in kinds:
                self._mapper.read(kind, raw, "generated", batch)
        if batch:
            self.rollout.ingest(batch)

    def _staffing(self, streams: Sequence[Stream]) -> list[Staffing]:
        with self.rollout.view() as view:
            state = view.state
            modes = {
                (agent.version, state.segments[attempt.segment]): state.contract.stage(attempt.stage).mode
                for agent in self._agents
                for attempt in state.attempts_of(state.version(agent.version))
            }
        staffing = []
        for stream in streams:
            segment = Segment(stream.language.tag, stream.channel)
            agents = [*(each for each in self._agents[:-1] if (each.version, segment) in modes), self._agents[-1]]
            shown = [each for each in agents if modes.get((each.version, segment), "shadow") != "shadow"]
            staffing.append(Staffing(agents, shown[-1] if shown else None))
        return staffing


def _as_review(draft: tuple[str, str], truth: Truth) -> dict[str, Any]:
    task_id, version = draft
    return {"task_id": task_id, "version": version, "by": _READER, "checks": {SAME_MEANING: truth.flaw is None}}
