"""The six records that everything else is made from: `Task`, `Decision`, `Outcome`, `Review`, `Signal` and `Receipt`.

They are plain dataclasses, so that reading them back from the store costs next to nothing. `parsing` validates them
once, at the border, by the types of their fields. It leaves unknown keys to `keys`, and a model's message in place of
a text to `messages`.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args
from unicodedata import normalize

from pydantic import AfterValidator, AliasChoices, BeforeValidator, ConfigDict, Field, PlainValidator, with_config

from shadow import limits
from shadow.json_values import load_json, storable
from shadow.times import parse_time

Kind = Literal["tasks", "decisions", "outcomes", "reviews", "signals", "receipts"]
Behaviour = Literal["act", "ask", "refuse", "wait", "hand_off", "undo"]
Status = Literal["unchanged", "edited", "discarded", "excluded"]
ReceiptStatus = Literal["done", "partial", "failed", "undone"]
VetoKind = Literal[
    "wrong_target",
    "unauthorised_commitment",
    "no_consent",
    "fabricated_evidence",
    "revoked_authority",
    "record_tampering",
    "ignored_stop",
    "critical_limit",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

#: The check that makes a review a reading: would the customer have been told and promised the same?
SAME_MEANING = "same_meaning"
#: The check by which a person takes their reading back.
WITHDRAWN = "same_meaning:withdrawn"

UNDETERMINED = "und"
DEFAULT_COHORT = "default"
#: How deep the arguments lie: in a record, its actions, and one action.
ARGUMENTS_DEPTH = 4
#: The name of a reference, and one step of its path: a key, a key in quotes, or a place in a list.
REFERENCE_NAME = r"[\w.]{1,100}"
_KEY = r"""(?:[A-Za-z_]\w*|"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")"""
_PLACE = r"\[[0-9]{1,6}\]"
ANSWER_STEP = f"{_KEY}|{_PLACE}"

#: It is JMESPath that can only point. With a function or a literal, an agent could word a value that nobody has seen.
_ANSWER_PATH = re.compile(rf"@|(?:{ANSWER_STEP})(?:\.{_KEY}|{_PLACE}){{0,{limits.RECORD_DEPTH}}}", re.ASCII)
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8}){0,4}")
#: Help desks and detectors write `no` for Bokmål. CLDR holds the two to be one language, and replaces neither tag.
_SAME = {"nb": "no"}


def parse_id(value: object) -> str:
    """Read an id, which is a string without space around it. A number becomes its digits."""
    if isinstance(value, str):
        if 0 < len(text := value.strip()) <= limits.ID_LENGTH:
            return text
    elif isinstance(value, int) and not isinstance(value, bool):
        text = str(value)
    elif isinstance(value, float) and math.isfinite(value):
        if abs(value) >= 2**53:
            raise ValueError(f"{value!r} has lost digits; send long ids as strings")
        text = str(int(value)) if value.is_integer() else format(Decimal(repr(value)), "f")
    else:
        raise ValueError("is missing" if value is None else "must be a string or a number")
    if not text:
        raise ValueError("is empty")
    if len(text) > limits.ID_LENGTH:
        raise ValueError(f"is longer than the limit of {limits.ID_LENGTH} characters")
    return text


def parse_language(value: object) -> str:
    """Read a BCP 47 tag, and give it in lower case with hyphens: `de_AT` is `de-at`."""
    if value is None:
        return UNDETERMINED
    if not isinstance(value, str):
        raise ValueError("must be a language tag, such as de or pt-BR")
    return _language_tag(value.strip()[:64] or UNDETERMINED)


@lru_cache(maxsize=1024)
def _language_tag(text: str) -> str:
    tag = text.lower().replace("_", "-").partition(".")[0]
    if not _LANGUAGE.fullmatch(tag):
        raise ValueError(f"{text!r} is not a language tag, such as de or pt-BR")
    return tag


def parse_word(value: object) -> object:
    """Read one of a fixed set of words, however it is cased or joined: `Hand-off` is `hand_off`."""
    if not isinstance(value, str):
        return value
    return value.strip().lower().replace("-", "_").replace(" ", "_") or None


def _optional_id(value: object) -> str | None:
    return None if value is None or value == "" else parse_id(value)


def _cohort(value: object) -> str:
    return DEFAULT_COHORT if value is None or value == "" else parse_id(value)


def parse_topic(value: object) -> str | None:
    """What is no name, such as a list, is some other system's `topic`, and no reason to lose the task."""
    if not isinstance(value, str | int) or isinstance(value, bool):
        return None
    name = " ".join(normalize("NFC", str(value)).split())
    return name if 0 < len(name) <= limits.ID_LENGTH else None


def _number(value: object) -> float | None:
    """A word, such as `high`, is only a remark."""
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _confidence(value: object) -> float | None:
    if isinstance(value, str):  # No share has thousands, so a comma can only be a decimal one.
        text = value.strip().replace(",", ".")
        value = round(percent / 100, 12) if text.endswith("%") and (percent := _number(text[:-1])) is not None else text
    if (number := _number(value)) is not None and not 0 <= number <= 1:
        raise ValueError(f"must be from 0 to 1, such as 0.85, not {number:g}")
    return number


def _optional_time(value: object) -> float | None:
    return None if value is None or value == "" else parse_time(value)


def _arguments(value: object) -> object:
    """Model APIs hand over a call's arguments as a JSON string."""
    if isinstance(value, str):
        return storable(load_json(value), ARGUMENTS_DEPTH) if value.strip() else {}
    return {} if value is None else value


def _provides(paths: dict[str, str] | None) -> dict[str, str] | None:
    for name, path in (paths or {}).items():
        if not re.fullmatch(REFERENCE_NAME, name, re.ASCII):
            raise ValueError("has a name that is not made of letters, digits, `_` and `.`; leave its braces out")
        if not _ANSWER_PATH.fullmatch(path):
            raise ValueError(f"needs a plain path into the answer for {name}, such as id, ticket.id or items[0].id")
    return paths or None


Id = Annotated[str, PlainValidator(parse_id)]
OptionalId = Annotated[str | None, PlainValidator(_optional_id)]
OptionalTime = Annotated[float | None, PlainValidator(_optional_time)]
Language = Annotated[str, PlainValidator(parse_language)]
Cohort = Annotated[str, PlainValidator(_cohort)]
TaskTopic = Annotated[str | None, PlainValidator(parse_topic, json_schema_input_type=str | None)]
Word = BeforeValidator(parse_word)
Quantity = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, le=2**53)]

_lenient = with_config(ConfigDict(coerce_numbers_to_str=True))


@_lenient
@dataclass
class Action:
    """One tool call. Only a receipt's actions have a `status`."""

    tool: Id
    arguments: Annotated[dict[str, Any], BeforeValidator(_arguments)] = field(default_factory=dict)
    status: str | None = None
    #: In a decision: the names of the references to its answer, each with its path there.
    provides: Annotated[dict[str, str] | None, AfterValidator(_provides)] = None
    #: In an outcome or a receipt: what the tool answered. A copy of a record is the same record without it.
    result: Annotated[Any, Field(validation_alias=AliasChoices("result", "output"))] = field(
        default=None, compare=False
    )


@_lenient
@dataclass
class Task:
    """A piece of real work. `history` is filled in for the agent, and is never stored."""

    id: Id
    at: OptionalTime = None
    thread: OptionalId = None
    input: Any = None
    language: Language = UNDETERMINED
    cohort: Cohort = DEFAULT_COHORT
    subject: OptionalId = None
    labels: Any = None
    topic: TaskTopic = None
    history: list[dict[str, Any]] = field(default_factory=list, init=False)


@_lenient
@dataclass
class Decision:
    """What one version of the agent would do about a task."""

    task_id: Id
    version: OptionalId = None
    at: OptionalTime = None
    behaviour: Annotated[Behaviour, BeforeValidator(lambda value: parse_word(value) or "act")] = "act"
    text: str | None = None
    actions: list[Action] | None = None
    sources: list[Any] | None = None
    model: OptionalId = None
    prompt: str | None = None
    knowledge: str | None = None
    cost: Quantity | None = None
    latency_ms: Quantity | None = None
    error: str | None = None
    #: The sources that the agent really read, where that is known.
    read: list[Any] | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    #: The trace of the agent's run, in your tracing system.
    trace_id: OptionalId = None
    #: The `error` is not the agent's: it says why the record of its run is incomplete.
    unknown: bool | None = None
    #: How sure the agent says that it is, from 0 to 1.
    confidence: Annotated[float | None, PlainValidator(_confidence, json_schema_input_type=float | None)] = None

    def is_less_sure_than(self, threshold: float) -> bool:
        """One that states no confidence is below every threshold but 0."""
        return (self.confidence or 0) < threshold

    @property
    def is_empty(self) -> bool:
        """Whether it would act, and has nothing to send or do."""
        return self.behaviour == "act" and not (self.actions or self.error or (self.text or "").strip())


@_lenient
@dataclass
class Outcome:
    """What a person did. A part that is `None` is not carried, and so is not compared."""

    task_id: OptionalId = None
    thread: OptionalId = None
    id: OptionalId = None
    at: OptionalTime = None
    status: Annotated[Status | None, Word] = None
    behaviour: Annotated[Behaviour | None, Word] = None
    text: str | None = None
    actions: list[Action] | None = None
    sources: list[Any] | None = None
    saw: OptionalId = None
    reason: str | None = None
    by: str | None = None
    #: It ends the task's events: `outcomes.closed_when` matched.
    closes: bool | None = None
    #: It is the agent's own live action coming back: `outcomes.own_when` matched.
    own: bool | None = None
    #: How long the person worked on it.
    handling_seconds: Quantity | None = None

    @property
    def has_content(self) -> bool:
        return not (self.text is None and self.actions is None and self.status is None and self.behaviour is None)


@_lenient
@dataclass
class Review:
    """A person's judgement of one version's decision."""

    task_id: Id
    version: OptionalId = None
    at: OptionalTime = None
    by: str | None = None
    correct: bool | None = None
    checks: dict[Id, bool] | None = None
    veto: Annotated[VetoKind | None, Word] = None
    note: str | None = None

    @property
    def reviewer(self) -> str:
        """Who gave it, however the name was typed. Empty if it does not say."""
        return " ".join(normalize("NFC", self.by or "").casefold().split())

    @property
    def is_only_a_reading(self) -> bool:
        """Whether it only answers a reading. That is about the task's past, and not about the agent of today."""
        is_reading = self.checks is not None and self.checks.keys() <= {SAME_MEANING, WITHDRAWN}
        return is_reading and self.correct is None and self.veto is None


@_lenient
@dataclass
class Signal:
    """Something that happened to a task later, such as `reopened` or `chargeback`."""

    name: Id
    task_id: OptionalId = None
    thread: OptionalId = None
    at: OptionalTime = None
    #: What it measured, such as a satisfaction score.
    value: Annotated[float | None, PlainValidator(_number, json_schema_input_type=float | None)] = None


@_lenient
@dataclass
class Receipt:
    """What came of carrying out a grant."""

    task_id: Id
    grant: OptionalId = None
    at: OptionalTime = None
    status: Annotated[ReceiptStatus | None, Word] = None
    actions: list[Action] | None = None
    verified: bool | None = None


Record = Task | Decision | Outcome | Review | Signal | Receipt

RECORD_TYPES: dict[Kind, type[Record]] = {
    "tasks": Task,
    "decisions": Decision,
    "outcomes": Outcome,
    "reviews": Review,
    "signals": Signal,
    "receipts": Receipt,
}


def plain_actions(actions: Sequence[Action] | None, *, with_provides: bool = False) -> list[dict[str, Any]] | None:
    """As they are stored, which is without their results. Stored digests depend on this form."""
    if actions is None:
        return None
    plain: list[dict[str, Any]] = [{"tool": a.tool, "arguments": a.arguments, "status": a.status} for a in actions]
    for place, action in enumerate(actions) if with_provides else ():
        if action.provides:
            plain[place]["provides"] = action.provides
    return plain


def usual_tag(tag: str) -> str:
    """Give a tag in its usual spelling: `iw` is `he`, `deu` is `de`, and `zh-hant-tw` is `zh-tw`."""
    return broader_tags(tag)[0]


@lru_cache(maxsize=4096)
def broader_tags(tag: str) -> tuple[str, ...]:
    """Give the usual tag, and then ever broader ones down to the language alone: `zh-tw`, `zh-hant`, `zh`."""
    import langcodes

    try:
        first, *rest = langcodes.standardize_tag(tag, macro=True).lower().split("-")
        language = _SAME.get(first, first)
        parts = langcodes.Language.get("-".join([language, *rest]))
    except ValueError:
        return tuple(_prefixes(tag.split("-")))
    if not parts.territory or parts.language is None:
        return tuple(_prefixes([language, *rest]))
    usual_script = (langcodes.Language.make(parts.language, territory=parts.territory).maximize().script or "").lower()
    script = (parts.script or usual_script).lower()
    if script != usual_script:
        return tuple(_prefixes([language, *rest]))
    *regional, _ = _prefixes([language, *(each for each in rest if each != script)])
    return (*regional, f"{language}-{script}", language)


def source_id(source: object) -> str | None:
    """Give the id of a source, which is an id or a URL, or an object that has one."""
    if isinstance(source, dict):
        source = next((source[key] for key in ("id", "url", "source", "name") if key in source), None)
    if isinstance(source, str):
        return source.strip() or None
    try:
        return parse_id(source)
    except ValueError:
        return None


def sources_in(answers: Sequence[object], cited: Sequence[object]) -> list[str]:
    """Give the ids of the cited sources that occur in the answers: as a key, as a value, or as a word of a text."""
    texts = set(_texts(list(answers))) if cited else set()
    prose = "\n".join(texts)
    ids = dict.fromkeys(filter(None, map(source_id, cited)))
    return [id for id in ids if id in texts or (id in prose and _stands_alone(id, prose))]


def _prefixes(subtags: list[str]) -> list[str]:
    return ["-".join(subtags[:count]) for count in range(len(subtags), 0, -1)]


def _stands_alone(id: str, prose: str) -> bool:
    """`kb-1` is not in `kb-12`. Only ASCII binds, since some scripts put no space around an id."""
    return re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", prose, re.ASCII) is not None


def _texts(value: object) -> Iterator[str]:
    unread = [value]
    while unread:
        if isinstance(each := unread.pop(), dict):
            unread += [*each, *each.values()]
        elif isinstance(each, list):
            unread += each
        elif text := source_id(each):
            yield text
