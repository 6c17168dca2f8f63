"""The rejected records: to list, to try again and to give up."""

from dataclasses import asdict
from typing import Literal

from pydantic import BaseModel, ConfigDict

from consumers import dead_letters
from rollout.ladder.commands import Words
from rollout.operations.operation import Nothing, Occasion, Paging, operation
from rollout.upkeep import retries
from shadow.records import Kind
from shadow.times import format_time


class ListedLetter(BaseModel):
    id: str
    kind: Kind
    at: str
    topic: str | None
    place: str
    cause: str | None
    #: Its beginning, redacted, or null once it is erased.
    record: str | None


class LetterCount(BaseModel):
    rejected: int


class LettersRetried(BaseModel):
    tried: int
    still_rejected: int


class Dismissal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[str] | Literal["all"]
    reason: Words


class LettersDismissed(BaseModel):
    dismissed: int


@operation("GET", "/rollouts/{name}/dead-letters")
def list_dead_letters(on: Occasion, asked: Paging) -> list[ListedLetter]:
    """List the rejected records, the newest first."""
    with on.view() as view:
        privacy = view.state.contract.privacy
        letters = dead_letters.list_dead_letters(view.db, view.state.id, asked.limit, asked.offset, privacy)
    return [ListedLetter(**asdict(each) | {"at": format_time(each.at)}) for each in letters]


@operation("GET", "/rollouts/{name}/dead-letters/count")
def count_dead_letters(on: Occasion, _: Nothing) -> LetterCount:
    """Say how many records are rejected."""
    with on.view() as view:
        return LetterCount(rejected=dead_letters.count_rejected(view.db, view.state.id))


@operation("POST", "/rollouts/{name}/dead-letters/retry")
def retry_dead_letters(on: Occasion, _: Nothing) -> LettersRetried:
    """Try the rejected records again, under the contract as it is now."""
    return LettersRetried(**retries.retry_dead_letters(on.rollout)._asdict())


@operation("POST", "/rollouts/{name}/dead-letters/dismiss")
def dismiss_dead_letters(on: Occasion, asked: Dismissal) -> LettersDismissed:
    """Give up these rejected records, or all."""
    ids = None if asked.ids == "all" else asked.ids
    return LettersDismissed(dismissed=retries.dismiss_dead_letters(on.rollout, ids, on.actor, asked.reason))
