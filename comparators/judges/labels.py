"""People's labels, and the judge's answers to hold against them."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StrictBool, ValidationError, field_validator

from comparators.judges.answers import Exchange, JudgeAnswer, judged, unscored
from comparators.judges.calibration import LabelledCase
from comparators.judges.judge import Judge
from shadow.errors import InputError
from shadow.json_values import canonical_json, dump_json
from shadow.records import Behaviour, parse_id, parse_language, parse_word

_FAULTS_SHOWN = 10


class Label(BaseModel):
    id: Annotated[str, BeforeValidator(parse_id)]
    human: StrictBool
    #: `None` is an answer that could not be read. A row without the key is asked of the judge.
    judge: StrictBool | None = None
    reason: str | None = None
    request: Any = None
    reply: str | None = None
    language: Annotated[str, BeforeValidator(parse_language)] = "und"
    behaviour: Annotated[Behaviour, BeforeValidator(parse_word)] = "act"
    sources: list[Any] = []
    documents: list[Any] = []
    reference: str | None = None

    @field_validator("sources", "documents", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        return value if isinstance(value, list) else [] if value is None else [value]

    @property
    def given(self) -> JudgeAnswer | None:
        """The judge's answer, if the row has it already."""
        if "judge" not in self.model_fields_set:
            return None
        if self.judge is None:
            return unscored(self.reason or "")
        return judged(self.judge, self.reason or "")

    @property
    def exchange(self) -> Exchange:
        rest = self.language, self.behaviour, self.sources, self.documents, self.reference
        return Exchange(self.request, self.reply or "", *rest)


def parse_labels(name: str, rows: Iterable[tuple[int, dict[str, Any] | ValueError]], can_ask: bool) -> list[Label]:
    """The labels in a file's rows. One bad row refuses the file, since the rows left out could be the hard ones."""
    labels, faults = [], []
    seen: dict[tuple[str, str], int] = {}
    for line, row in rows:
        try:
            label = _parse(row, can_ask)
        except ValueError as error:
            faults.append(f"{name}:{line}: {error}")
            continue
        labels.append(label)
        for key, fault in _identities(label):
            if key in seen:
                faults.append(f"{name}:{line}: {fault} on line {seen[key]} too; a case may count only once")
                break
            seen[key] = line
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more"] if len(faults) > _FAULTS_SHOWN else []
        raise InputError("\n".join(faults[:_FAULTS_SHOWN] + more))
    if not labels:
        raise InputError(f"{name} holds no labels; each row needs an id, human and judge")
    return labels


async def ask_judge(
    judge: Judge, check: str, labels: Sequence[Label], repeats: int, on_answered: Callable[[], object]
) -> list[LabelledCase]:
    """Ask about each label that has no answer, `repeats` times. If one call cannot be made, the rest are called off."""
    calls = [
        [] if label.given else [asyncio.create_task(judge.answer(check, label.exchange)) for _ in range(repeats)]
        for label in labels
    ]
    every = [call for runs in calls for call in runs]
    for call in every:
        call.add_done_callback(lambda _: on_answered())
    try:
        await asyncio.gather(*every)
    finally:
        for call in every:
            call.cancel()
        await asyncio.gather(*every, return_exceptions=True)
    return [
        LabelledCase(label.id, label.human, [label.given] if label.given else [call.result() for call in runs])
        for label, runs in zip(labels, calls, strict=True)
    ]


def _identities(label: Label) -> list[tuple[tuple[str, str], str]]:
    found = [(("id", label.id), f'the id "{label.id}" is')]
    if not label.given:
        found.append((("exchange", canonical_json(label.exchange.as_json())), "this request and reply are"))
    return found


def _parse(row: dict[str, Any] | ValueError, can_ask: bool) -> Label:
    if isinstance(row, ValueError):
        raise row
    try:
        label = Label.model_validate(row)
    except ValidationError as error:
        fault = error.errors()[0]
        field = fault["loc"][0]
        if fault["type"] == "missing":
            raise ValueError(f"{field} is missing") from None
        if fault["type"] == "bool_type":
            raise ValueError(f"{field} is {dump_json(fault['input'])[:40]}; write true or false") from None
        raise ValueError(f"{field}: {fault['msg'].removeprefix('Value error, ')}") from None
    if not label.given and not can_ask:
        raise ValueError("judge is missing; give its answer, or have it asked with --contract and --name")
    if not label.given and (label.request is None or (label.reply is None and label.behaviour == "act")):
        raise ValueError("a row without the judge's answer needs the request and the reply to ask about")
    return label
