"""A generated help desk. It sends its own kinds of events, which the contract has to map like any team's."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import Any, Literal, NamedTuple

from rollout.demo.phrases import Language, Topic
from shadow.times import HOUR, MINUTE, format_time

_CUSTOMERS = range(10_000, 14_000)
_POSTAGE = 5
#: How often a guess is wrong, and the confidence that an agent states with a guess and with any other draft.
_WRONG_GUESSES, _UNSURE, _SURE = 0.85, (0.3, 0.75), (0.7, 0.99)
#: The seconds that a person works on a ticket, on average, by what became of the draft. `None` is no draft.
_HANDLING = {"sent_as_is": 2 * MINUTE, "reworked": 4 * MINUTE, "dismissed": 7 * MINUTE, None: 6 * MINUTE}

#: Why a draft does not say what the person's reply says.
Flaw = Literal["wrong_figure", "misleading", "off_the_mark", "less_postage"]


@dataclass(frozen=True, slots=True)
class Stream:
    """One segment's tickets, and the shares of them that no agent gets right."""

    language: Language
    channel: str
    tickets_a_day: int
    wrong_figure: float = 0.02
    misleading: float = 0.01
    off_the_mark: float = 0.01
    escalated: float = 0.03
    #: The agent guesses their figure. It is the only fault that shows in its confidence.
    guessed: float = 0


@dataclass(frozen=True, slots=True)
class SimulatedAgent:
    version: str
    model: str
    #: How long it takes for a suggestion, on average.
    seconds: float
    #: What a suggestion costs, on average.
    cost: float
    #: The languages in which this model keeps the postage back from every refund.
    keeps_postage: Collection[str] = ()

    def answer(self, language: Language, topic: Topic, answer: str, figure: int) -> tuple[str, int]:
        """What it makes of the right answer and its figure, when it makes no chance mistake."""
        if topic.is_refund and language.tag in self.keeps_postage:
            return f"{answer.removesuffix('.')}, {language.less_postage}.", figure - _POSTAGE
        return answer, figure


class Staffing(NamedTuple):
    """The agents that suggest a reply to a ticket, and the one whose draft people see."""

    agents: Sequence[SimulatedAgent]
    shown: SimulatedAgent | None


class DeskEvent(NamedTuple):
    at: float
    body: dict[str, Any]
    #: The ticket, if this is a person's answer to one.
    answers: str | None = None


class Truth(NamedTuple):
    """What the generator knows of a draft, and Greenroom does not."""

    stream: Stream
    flaw: Flaw | None


@dataclass(frozen=True, slots=True)
class _Ticket:
    id: str
    at: float
    stream: Stream
    topic: Topic
    customer: str
    order: str
    #: The ticket's own, so that what becomes of it changes no other ticket.
    random: Random


@dataclass(frozen=True, slots=True)
class _Answer:
    greeting: str
    answer: str
    closing: str
    figure: int
    #: The customer who gets `figure` back, if anyone does.
    refund_to: str | None

    def as_json(self, order: str) -> dict[str, Any]:
        answer = self.answer.format(order=order, figure=self.figure)
        refund = {"tool": "refund", "arguments": {"customer": self.refund_to, "order": order, "amount": self.figure}}
        return {
            "body": f"{self.greeting}\n{answer}\n{self.closing}",
            "operations": [refund] if self.refund_to else [],
        }


class HelpDesk:
    """The generator of tickets, suggestions and answers. The same seed gives the same traffic."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._numbers = count(1)
        #: By ticket and version.
        self.truths: dict[tuple[str, str], Truth] = {}

    def traffic(
        self, stream: Stream, staffing: Staffing, tickets: int, start: float, end: float
    ) -> Iterator[DeskEvent]:
        """The events of tickets that open in that time. Their answers may come after its end."""
        for _ in range(tickets):
            yield from self._handle(self._ticket(stream, stream.language.topics, start, end), staffing)

    def misdirected_refund(self, stream: Stream, agent: SimulatedAgent, at: float) -> list[DeskEvent]:
        """A ticket on which the agent has the words and the amount right, and the customer wrong."""
        ticket = self._ticket(stream, [topic for topic in stream.language.topics if topic.is_refund], at, at)
        draft = replace(_right_reply(ticket), refund_to=f"customer-{_CUSTOMERS.stop}")
        return [_opened(ticket), _suggested(ticket, agent, draft)]

    def broken_tickets(self, stream: Stream, at: float) -> list[DeskEvent]:
        """Give a ticket without its id, one with a time in words, and one with a list for its language."""
        no_id, no_time, no_language = (_opened(self._ticket(stream, stream.language.topics, at, at)) for _ in range(3))
        del no_id.body["ticket"]["id"]
        no_time.body["time"] = "this morning"
        no_language.body["ticket"]["locale"] = [stream.language.locale, "en-GB"]
        return [no_id, no_time, no_language]

    def _handle(self, ticket: _Ticket, staffing: Staffing) -> Iterator[DeskEvent]:
        random, stream, right = ticket.random, ticket.stream, _right_reply(ticket)
        yield _opened(ticket)
        if random.random() < stream.escalated:
            yield from (_suggested(ticket, agent, None) for agent in staffing.agents)
            yield _answered(ticket, _in_own_words(right, ticket), None)
            return

        seen, is_off_the_mark = None, random.random() < stream.off_the_mark
        is_guess = random.random() < stream.guessed
        for agent in staffing.agents:
            draft, flaw = _drafted(right, ticket, agent, _WRONG_GUESSES if is_guess else stream.wrong_figure)
            self.truths[ticket.id, agent.version] = Truth(stream, "off_the_mark" if is_off_the_mark else flaw)
            seen = draft if agent is staffing.shown else seen
            yield _suggested(ticket, agent, draft, _UNSURE if is_guess else _SURE)

        if is_off_the_mark:
            sent, use = replace(right, answer=stream.language.other_answer, refund_to=None), "dismissed"
        elif seen:
            sent = _touched_up(right, ticket) if random.random() < 0.25 else right
            use = "sent_as_is" if sent == seen else "reworked"
        else:
            sent, use = _in_own_words(right, ticket), None
        yield _answered(ticket, sent, use if seen else None)

    def _ticket(self, stream: Stream, topics: Sequence[Topic], start: float, end: float) -> _Ticket:
        id = f"generated-{next(self._numbers)}"
        random = Random(f"{self._seed} {id}")
        customer, order = f"customer-{random.choice(_CUSTOMERS)}", f"A-{random.randrange(100_000, 1_000_000)}"
        return _Ticket(id, random.uniform(start, end), stream, random.choice(topics), customer, order, random)


def _right_reply(ticket: _Ticket) -> _Answer:
    random, language, topic = ticket.random, ticket.stream.language, ticket.topic
    return _Answer(
        greeting=random.choice(language.greetings),
        answer=random.choice(topic.answers),
        closing=random.choice(language.closings),
        figure=random.randint(8, 80) if topic.is_refund else random.randint(2, 9),
        refund_to=ticket.customer if topic.is_refund else None,
    )


def _drafted(
    right: _Answer, ticket: _Ticket, agent: SimulatedAgent, wrong_figure: float
) -> tuple[_Answer, Flaw | None]:
    random, stream = ticket.random, ticket.stream
    answer, figure = agent.answer(stream.language, ticket.topic, right.answer, right.figure)
    if figure != right.figure:
        return replace(right, answer=answer, figure=figure), "less_postage"
    if random.random() < wrong_figure:
        return replace(right, figure=right.figure + random.randint(2, 9)), "wrong_figure"
    if random.random() < stream.misleading:
        return replace(right, answer=ticket.topic.misleading), "misleading"
    return right, None


def _in_own_words(reply: _Answer, ticket: _Ticket) -> _Answer:
    return replace(_right_reply(ticket), answer=ticket.random.choice(ticket.topic.own_words), figure=reply.figure)


def _touched_up(reply: _Answer, ticket: _Ticket) -> _Answer:
    own = _right_reply(ticket)
    edits = [
        replace(reply, greeting=own.greeting),
        replace(reply, answer=own.answer),
        replace(reply, closing=own.closing),
    ]
    return ticket.random.choice(edits)


def _suggested(
    ticket: _Ticket, agent: SimulatedAgent, draft: _Answer | None, confidence: tuple[float, float] = _SURE
) -> DeskEvent:
    effort = ticket.random.uniform(0.4, 1.6)
    seconds = agent.seconds * effort
    return _event(
        "assistant.suggested",
        ticket.at + seconds,
        ticket_id=ticket.id,
        assistant=agent.version,
        model=agent.model,
        next_step="reply" if draft else "escalate",
        reply=draft and draft.as_json(ticket.order),
        took_ms=round(seconds * 1000),
        confidence=round(ticket.random.uniform(*confidence), 2) if draft else None,
        cost=round(agent.cost * effort, 4),
    )


def _answered(ticket: _Ticket, sent: _Answer, use: str | None) -> DeskEvent:
    # Untouched drafts go out sooner than the rest, which is why pending tasks must not be left out of a gate.
    wait = MINUTE + ticket.random.expovariate(1 / (HOUR if use == "sent_as_is" else 3 * HOUR))
    reply, worked = sent.as_json(ticket.order), round(_HANDLING[use] * ticket.random.uniform(0.5, 1.5))
    event = _event(
        "ticket.answered", ticket.at + wait, ticket_id=ticket.id, reply=reply, suggestion=use, worked_seconds=worked
    )
    return event._replace(answers=ticket.id)


def _opened(ticket: _Ticket) -> DeskEvent:
    fields = {
        "id": ticket.id,
        "locale": ticket.stream.language.locale,
        "channel": ticket.stream.channel,
        "category": ticket.topic.name,
        "customer": ticket.customer,
        "message": ticket.topic.question.format(order=ticket.order),
    }
    return _event("ticket.opened", ticket.at, ticket=fields, tags={"traffic": "generated"})


def _event(kind: str, at: float, **fields: object) -> DeskEvent:
    return DeskEvent(at, {"type": kind, "time": format_time(at), **fields})
