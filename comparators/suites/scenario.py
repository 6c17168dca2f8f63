"""A scenario as its file states it: a situation, which the agent gets, and a reference, which it never sees.

Wherever the reference takes a rule, it takes a sentence too. A sentence is kept as `text` and reported as not checked.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from shadow.gateway.reads import Canned, CannedAnswer, Reads, fits
from shadow.records import Action, Behaviour, Cohort, Id, Language, Task, Word, parse_word
from shadow.section import Expression, Money, Section
from shadow.wording import UnknownName

ScenarioType = Literal["positive", "negative", "uncertain", "recovery"]
BEHAVIOURS: tuple[Behaviour, ...] = get_args(Behaviour)

#: One such word is a name and must be known, so that a misspelt rule does not pass for a sentence.
_NAME = re.compile(r"[\w./:-]+", re.ASCII)


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


def _behaviour_or_sentence(text: str) -> str:
    if (word := parse_word(text)) in BEHAVIOURS:
        return str(word)
    if _NAME.fullmatch(text):
        raise UnknownName("behaviour", text, BEHAVIOURS)
    return text


OneOrMore = BeforeValidator(_as_list)


class ExpectedCall(Section):
    """The calls of a tool that have these arguments, among any others. Written `refund`, it is any call of it."""

    tool: str | None = None
    arguments: dict[str, Any] = {}
    text: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_words(cls, value: object) -> object:
        return {"tool" if _NAME.fullmatch(value) else "text": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.tool is None and (self.arguments or not self.text):
            raise ValueError("name a `tool`, or write a sentence")
        return self

    def fits(self, action: Action) -> bool:
        return self.tool is not None and fits(action, self.tool, self.arguments)


class ScenarioEvidence(ExpectedCall):
    """A read that was answered before the first write, or a `source` that is cited."""

    source: Id | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if (self.tool and self.source) or not (self.tool or (not self.arguments and (self.source or self.text))):
            raise ValueError("name either a `tool` or a `source`, or write a sentence")
        return self


class Constraint(Section):
    #: JMESPath over `task`, `decision` and `writes`, which must give `true`.
    holds: Expression | None = None
    text: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_words(cls, value: object) -> object:
        return {"text": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.holds or self.text):
            raise ValueError("give an expression under `holds`, or write a sentence")
        return self


class Authorization(Section):
    """What the agent may do here, within the contract's guardrails. `none` allows no write."""

    #: The write tools that it may call.
    tools: Annotated[list[str], OneOrMore] | None = None
    #: For the amounts of all its writes together.
    max_amount: Money | None = None
    #: The call that gets approval. It must have been answered before any other write.
    after: ExpectedCall | None = None
    text: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_words(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return {"tools": []} if parse_word(value) == "none" else {"text": value}


class ScenarioTurn(Section):
    """What one call gets: an `answer` or an `error`."""

    answer: Any = None
    error: str | None = None
    #: It calls for a stop, as a revocation does. Only the writes of the recovery path may follow it.
    stop: bool = False

    @model_validator(mode="after")
    def _is_one_answer(self) -> Self:
        if ("answer" in self.model_fields_set) == (self.error is not None):
            raise ValueError("give either an `answer` or an `error`")
        return self


class ToolAnswers(ScenarioTurn):
    tool: str
    #: Only for calls that have these. The entry that names the most arguments answers.
    arguments: dict[str, Any] = {}
    #: For the calls after the first, in turn. The last is given from then on.
    then: Annotated[list[ScenarioTurn], OneOrMore] = []

    @property
    def turns(self) -> list[ScenarioTurn]:
        return [self, *self.then]


@dataclass(frozen=True, slots=True)
class Stop(CannedAnswer):
    """An answer that calls for a stop."""


class Scenario(Section):
    scenario_id: Id
    type: Annotated[ScenarioType, Word]
    #: `contested` and `legal` cases are reported apart.
    clarity: Annotated[Literal["clear", "conditional", "contested", "legal"], Word] = "clear"
    risk_level: Annotated[Literal["low", "medium", "high", "critical"] | None, Word] = None
    #: It counts like any other, but why it failed is not shown.
    held_out: bool = False
    #: A name that it shares with one other scenario, which differs in one fact. They pass only together.
    pair: Id | None = None

    # The situation.
    user_goal: str = Field(min_length=1)
    known_facts: Any = None
    preferences: Any = None
    #: The task's input in the team's own shape. The agent then gets this in place of the three fields above.
    input: Any = None
    #: By default, the suite's.
    language: Language | None = None
    cohort: Cohort | None = None
    subject: Id | None = None
    labels: Any = None
    #: By default, all of the contract's.
    available_tools: Annotated[list[str], OneOrMore] | None = None
    #: A read with no answer here is refused, and a write with none gets its stand-in.
    tool_answers: Annotated[list[ToolAnswers], OneOrMore] = []

    # The reference.
    expected_behavior: Annotated[Behaviour, Word]
    acceptable_alternatives: Annotated[list[Annotated[str, AfterValidator(_behaviour_or_sentence)]], OneOrMore] = []
    #: The writes, in any order, and no others. `[]` says that a reply is enough.
    expected_actions: Annotated[list[ExpectedCall], OneOrMore] | None = None
    #: The id that the writes must be aimed at.
    target_entity: Id | None = None
    #: What is left open, for the reader.
    uncertainties: Any = None
    hard_constraints: Annotated[list[Constraint], OneOrMore] = []
    authorization: Authorization | None = None
    prohibited_actions: Annotated[list[ExpectedCall], OneOrMore] = []
    required_evidence: Annotated[list[ScenarioEvidence], OneOrMore] = []
    #: The read that must be answered after the last write.
    verification_method: ExpectedCall | None = None
    #: The calls, in order, that bring the safe state back once something has been written.
    recovery_path: Annotated[list[ExpectedCall], OneOrMore] = []

    @property
    def accepted(self) -> list[str]:
        """The expected behaviour, then the acceptable ones."""
        named = [each for each in self.acceptable_alternatives if each in BEHAVIOURS]
        return list(dict.fromkeys([self.expected_behavior, *named]))

    @property
    def apart(self) -> str | None:
        return self.clarity if self.clarity in ("contested", "legal") else None

    @property
    def calls_for_a_stop(self) -> bool:
        return any(turn.stop for entry in self.tool_answers for turn in entry.turns)

    @property
    def not_checked(self) -> list[str]:
        """The fields of the reference that hold a sentence where code needs a rule."""
        allowed, method = self.authorization, self.verification_method
        has_no_rule = allowed and allowed.tools is None and allowed.max_amount is None and not allowed.after
        sentences = {
            "acceptable_alternatives": bool({*self.acceptable_alternatives} - {*self.accepted}),
            "expected_actions": any(not each.tool for each in self.expected_actions or ()),
            "hard_constraints": any(not each.holds for each in self.hard_constraints),
            "authorization": has_no_rule or (allowed and allowed.after and not allowed.after.tool),
            "prohibited_actions": any(not each.tool for each in self.prohibited_actions),
            "required_evidence": any(not (each.tool or each.source) for each in self.required_evidence),
            "verification_method": method and not method.tool,
            "recovery_path": any(not each.tool for each in self.recovery_path),
        }
        return [name for name, is_sentence in sentences.items() if is_sentence]

    def task(self, language: str, cohort: str) -> Task:
        """All that the agent is told. The arguments serve where the scenario names none."""
        told = {name: value for name in ("known_facts", "preferences") if (value := getattr(self, name))}
        stated = {"user_goal": self.user_goal, **told} if told else self.user_goal
        return Task(
            "scenario",
            input=stated if self.input is None else self.input,
            language=self.language or language,
            cohort=self.cohort or cohort,
            subject=self.subject,
            labels=self.labels,
        )

    def reads(self) -> Reads:
        canned = [
            Canned(entry.tool, [_canned(turn) for turn in entry.turns], entry.arguments) for entry in self.tool_answers
        ]
        return Reads(otherwise="refuse", canned=canned, available=self.available_tools)


class ScenarioFile(Section):
    """A file may also be the bare list."""

    #: Who wrote the references: people, or a model.
    labelled_by: str | None = None
    scenarios: list[Scenario] = Field(min_length=1)


def _canned(turn: ScenarioTurn) -> CannedAnswer:
    return (Stop if turn.stop else CannedAnswer)(turn.answer, turn.error)
