"""What happens at the help desk. The story sets what people do; what becomes of it is Greenroom's doing.

Advice has three things to find in the upgraded agent. It is good at deliveries and exchanges. It keeps the postage
back from French refunds, and is sure of itself there. On invoices it often guesses, and then its confidence is low.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from rollout.advice.model import Advice
from rollout.advice.report import build_advice
from rollout.assurance.standings import Assurance, build_assurance
from rollout.contract.loader import ContractFile, load_contract
from rollout.demo.assurance import calibrate_judge, run_tests, write_test_files
from rollout.demo.phrases import DUTCH, ENGLISH, FRENCH, GERMAN, INVOICES
from rollout.demo.simulation import DeskWrite, SimulatedReading, Simulation
from rollout.demo.traffic import HelpDesk, SimulatedAgent, Stream
from rollout.drift.model import DriftReport
from rollout.drift.store import list_reports, load_report
from rollout.ladder.commands import Order
from rollout.readings.queue import ReadingQueue
from rollout.readings.texts import QueuedTask, report_queue
from rollout.reports.model import Report
from rollout.state.audit import read_entries
from rollout.topics.finding import update_topics
from shadow.store.database import Database
from shadow.times import DAY, MINUTE

_OPERATOR = "demo operator"
_FIRST = SimulatedAgent("replies-v1", "model-1", seconds=2.4, cost=0.02)
_UPGRADED = SimulatedAgent("replies-v2", "model-2", seconds=1.5, cost=0.012, keeps_postage=[FRENCH.tag])
AGENTS = (_FIRST, _UPGRADED)


@dataclass(frozen=True, slots=True)
class Chapter:
    """Some days with the same traffic and the same agent."""

    days: int
    streams: Sequence[Stream]
    #: What is new at the help desk. It tells of the traffic, and never of a verdict.
    opening: str
    agent: SimulatedAgent = _FIRST
    #: Whether its last evening brings a rush, and in it a refund to the wrong customer.
    ends_badly: bool = False
    #: Whether the generated readers answer the queue each morning.
    is_read: bool = True


_GERMAN = (Stream(GERMAN, "web", 44), Stream(GERMAN, "app", 32))
_FRENCH = (Stream(FRENCH, "web", 26), Stream(FRENCH, "app", 20))
_ENGLISH = Stream(ENGLISH, "web", 26, misleading=0.04)
_USUAL = (*_GERMAN, *_FRENCH, _ENGLISH)
_OLD_PRICES = (*_GERMAN, *_FRENCH, replace(_ENGLISH, wrong_figure=0.7))
#: Nobody reads these but the visitor, so they are in the story's language, and right, so that a few answers will do.
_FOR_THE_VISITOR = Stream(ENGLISH, "app", 20, wrong_figure=0, misleading=0, off_the_mark=0, escalated=0)
_INVOICES = Stream(INVOICES, "web", 30, guessed=0.32)
_WITH_INVOICES = (*_USUAL, _INVOICES)
_LATEST = (*_WITH_INVOICES, _FOR_THE_VISITOR, Stream(DUTCH, "web", 1), Stream(DUTCH, "app", 1))
_DAMAGED_PARCELS = replace(_GERMAN[0], language=replace(GERMAN, topics=GERMAN.topics[:1]))

CHAPTERS = (
    Chapter(3, _USUAL, "Tickets come in German, French and English. People answer in their own words.", is_read=False),
    Chapter(9, _USUAL, "Generated readers start to do the readings.", ends_badly=True),
    Chapter(4, _OLD_PRICES, "In English, the agent quotes outdated prices for four days."),
    Chapter(5, _WITH_INVOICES, "English customers begin to ask about invoices."),
    Chapter(11, _WITH_INVOICES, f"The team upgrades to {_UPGRADED.model}, as {_UPGRADED.version}.", _UPGRADED),
    Chapter(
        3, _LATEST, "Dutch tickets trickle in. The English app launches, and its readings are left to you.", _UPGRADED
    ),
)
DAYS = sum(chapter.days for chapter in CHAPTERS)
#: The tickets of the rush, and how many grants the dispatcher gets through before the next ticket comes.
_RUSH, _KEPT_UP_WITH = 120, 2
#: The refunds that are asked for in the story's last minute, so that no person has got to them yet.
_LAST_REFUNDS = 30


class StoryEntry(NamedTuple):
    """A row of the audit log."""

    at: float
    actor: str
    event: str
    details: dict[str, Any]


@dataclass(frozen=True, slots=True)
class History:
    """What Greenroom stored and reported while the story ran, and what reached the desk."""

    began_at: float
    #: The contract in force at the end.
    file: ContractFile
    audit_log: list[StoryEntry]
    #: The report at the end of each day.
    evenings: list[Report]
    ending: Report
    drift_reports: list[DriftReport]
    writes: list[DeskWrite]
    readings: list[SimulatedReading]
    #: How many tasks were read for the advice, beyond what the queue asked for.
    further_readings: int
    #: The first draft in English whose fault only a reader could find, as the queue showed it.
    caught: QueuedTask | None
    #: The tests, the judge and the advice of the last version.
    assurance: Assurance
    advice: Advice


def write_contract(folder: Path, address: str, agent: SimulatedAgent = _FIRST) -> ContractFile:
    """Put the demo's contract for this agent into the folder, and load it. `address` is the scripts'."""
    path = folder / "contract.yaml"
    text = Template(files(__package__).joinpath(path.name).read_text(encoding="utf-8"))
    path.write_text(text.substitute(address=address, version=agent.version, model=agent.model), encoding="utf-8")
    return load_contract(path)


def play(database: Database, folder: Path, address: str, ends_at: float, seed: int = 0) -> History:
    """Run the whole story, on a clock that reaches `ends_at` on its last evening. `address` is the scripts'."""
    source, start = HelpDesk(seed), ends_at - DAYS * DAY
    write_test_files(folder)
    agent, file = _FIRST, write_contract(folder, address)
    simulation = Simulation(database, file, agent, source, start)
    calibrate_judge(simulation.rollout, file, _OPERATOR)
    evenings: list[Report] = []
    for chapter in CHAPTERS:
        for day in range(1, chapter.days + 1):
            simulation.begin_day()
            if chapter.agent is not agent:
                agent, file = chapter.agent, write_contract(folder, address, chapter.agent)
                simulation.upgrade(file, agent)
                run_tests(simulation.rollout, file, _OPERATOR)
            # What the upgraded agent asks for is left to the visitor.
            if evenings and agent is _FIRST:
                _operate(simulation, evenings[-1])
            if chapter.is_read:
                simulation.read(but=[_FOR_THE_VISITOR])
            simulation.run_day(chapter.streams)
            if chapter.ends_badly and day == chapter.days:
                _misdirect_a_refund(simulation, source, agent)
            evenings.append(simulation.report())

    simulation.expect(source.broken_tickets(_FRENCH[1], simulation.now))
    simulation.rush(_DAMAGED_PARCELS, _LAST_REFUNDS)
    simulation.dispatch(simulation.open_grants())
    further = simulation.read_unread(but=[_FOR_THE_VISITOR])
    # An answer of "no" can make a gate ask for more.
    while simulation.read(but=[_FOR_THE_VISITOR]):
        pass
    simulation.end_day()
    update_topics(simulation.rollout)
    ending, readings = simulation.report(), simulation.readings
    with simulation.rollout.view() as view:
        rows = read_entries(view.db, view.state.id)
        log = [StoryEntry(row.at, row.actor, row.event, json.loads(row.details)) for row in rows]
        reports = [load_report(view, each.id) for each in reversed(list_reports(view))]
        missed = [
            each for each in readings if each.truth.flaw == "misleading" and each.truth.stream.language is ENGLISH
        ]
        caught = report_queue(view, ReadingQueue(1, [missed[0].task])).tasks[0] if missed else None
        assurance, advice = build_assurance(view), build_advice(view)
    return History(
        start, file, log, evenings, ending, reports, simulation.writes, readings, further, caught, assurance, advice
    )


def _operate(simulation: Simulation, report: Report) -> None:
    """What the operator does about last evening's report."""
    if report.vetoes:
        simulation.rollout.command(
            "clear", _OPERATOR, Order(reason="A stale customer cache caused it, and is switched off")
        )
    for stage in report.stages:
        if stage.wants_approval:
            simulation.rollout.command(
                "approve", _OPERATOR, Order(stage=stage.name, reason="Last evening's report asks for it")
            )


def _misdirect_a_refund(simulation: Simulation, source: HelpDesk, agent: SimulatedAgent) -> None:
    simulation.rush(_GERMAN[0], _RUSH)
    queue = list(simulation.open_grants())
    simulation.dispatch(queue[:_KEPT_UP_WITH])
    simulation.expect(source.misdirected_refund(_GERMAN[0], agent, simulation.now))
    simulation.advance(MINUTE)
    # The dispatcher has not heard of the halt, and works on through its queue.
    simulation.dispatch(queue[_KEPT_UP_WITH:])
