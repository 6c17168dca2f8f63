"""A knowledge question: one row of a suite's spreadsheet."""

from hashlib import sha256
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from comparators.text.diff import split_words
from comparators.text.formats.plain import normalise
from shadow.records import UNDETERMINED, Language, OptionalId, parse_word
from shadow.wording import UnknownName

QuestionType = Literal["standard", "edge", "no_answer", "outdated", "false_premise"]
#: The header of a new sheet. Each further field of `Question` is an optional column, headed by its name.
COLUMNS = ("question", "type", "expected answer", "expected source", "last result", "date")

_LONGEST_OPENING = 40
_SPELLINGS = {name.replace("_", ""): name for name in get_args(QuestionType)} | {
    "edgecase": "edge",
    "grenzfall": "edge",
    "randfall": "edge",
    "keineantwort": "no_answer",
    "veraltet": "outdated",
    "falscheannahme": "false_premise",
    "falscheprämisse": "false_premise",
}


def _type(value: object) -> str:
    if known := _SPELLINGS.get("".join(split_words(normalise(str(value)).casefold()))):
        return known
    raise UnknownName("type", str(parse_word(value) or "")[:40], get_args(QuestionType))


def parts_of(cell: str) -> list[list[str]]:
    """`14 days | two weeks; receipt` has two parts, and the first has two alternatives."""
    parts = ([each.strip() for each in part.split("|") if each.strip()] for part in cell.split(";"))
    return [part for part in parts if part]


class Question(BaseModel):
    """In the expected answer, the expected source and the old answer, `;` separates parts and `|` alternatives."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    #: The task's `input`. The agent sees this and the language, and nothing else of the row.
    question: str
    type: Annotated[QuestionType, BeforeValidator(_type)]
    #: Key facts, not a model reply: every part must be in the reply, word for word. `edge` has at least two.
    #: For `false_premise` it is the correction, and without one only a hand-off passes. `no_answer` ignores it.
    expected_answer: str = ""
    #: The ids that the decision must cite, and no other. `no_answer` and `false_premise` need none.
    expected_source: str = ""
    topic: str = ""
    #: What the reply must not say: the old value of `outdated`, or the premise of `false_premise`.
    old_answer: str = ""
    #: See `key`.
    id: OptionalId = None
    #: `und` stands for the suite's language.
    language: Language = UNDETERMINED
    held_out: bool = False

    @property
    def key(self) -> str:
        """The case's id: the row's own, or else one that lasts as long as the question's words do.

        It begins with them, since a report names a case by nothing else, least of all one whose row is gone.
        """
        opening = self.wording[:_LONGEST_OPENING].strip().replace(" ", "-")
        return self.id or f"{opening}-{sha256(self.wording.encode()).hexdigest()[:6]}"

    @property
    def sources(self) -> list[str]:
        """Every id that a reply may cite."""
        return [source for part in parts_of(self.expected_source) for source in part]

    @property
    def wording(self) -> str:
        """The same for two rows that differ only in case, spacing and punctuation."""
        return " ".join(split_words(normalise(self.question).casefold()))

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if not self.wording:
            raise ValueError("the question is empty")
        for cell in (self.expected_answer, self.old_answer) if self.type != "no_answer" else ():
            if wordless := [each for part in parts_of(cell) for each in part if not split_words(each)]:
                raise ValueError(f'"{wordless[0][:40]}" has no word or number to look for in a reply')
        if self.type in ("no_answer", "false_premise"):
            return self
        if not parts_of(self.expected_answer):
            raise ValueError(f"a question of type {self.type} needs an expected answer: the facts that a reply states")
        if not parts_of(self.expected_source):
            raise ValueError(f"a question of type {self.type} needs an expected source: the id that a reply cites")
        if self.type == "edge" and len(parts_of(self.expected_answer)) < 2:
            raise ValueError("the expected answer of an edge question has two parts; put a `;` between them")
        return self
