"""Changing a rollout's contract, and what it may name."""

import time
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from rollout.applying.allowances import Applicant, StoredAllowance, set_allowance, show_allowance
from rollout.applying.contracts import apply_contract, diff_contract, revert_contract
from rollout.applying.effects import ContractDiff
from rollout.contract.allowance import Allowance
from rollout.contract.document import CONTRACT_BYTES
from rollout.contract.loader import ContractFile, parse_contract
from rollout.ladder.commands import Words
from rollout.operations.operation import CarriedOut, Nothing, Occasion, operation
from shadow.errors import InputError


@dataclass(frozen=True, slots=True)
class TeamOccasion(Occasion):
    """That of someone who is held to the rollout's allowance."""

    may_create: bool = False


class WrittenContract(BaseModel):
    model_config = ConfigDict(extra="forbid")

    #: Its YAML, or its JSON.
    contract: Annotated[str, Field(max_length=CONTRACT_BYTES)]


class Application(WrittenContract):
    reason: Words | None = None


class Reversion(WrittenContract):
    reason: Words


@operation("POST", "/rollouts/{name}/diff")
def diff(on: Occasion, asked: WrittenContract) -> ContractDiff:
    """Say what applying a contract would do, and change nothing."""
    return diff_contract(on.database, _file(on, asked), _applicant(on))


@operation("POST", "/rollouts/{name}/apply")
def apply(on: Occasion, asked: Application) -> ContractDiff:
    """Put a contract in force, as a new revision or a new rollout, and say what that did."""
    return apply_contract(on.database, _file(on, asked), _applicant(on), asked.reason or "")


@operation("POST", "/rollouts/{name}/revert")
def revert(on: Occasion, asked: Reversion) -> CarriedOut:
    """Put an earlier revision back in force, without trying it out."""
    return CarriedOut(result=revert_contract(on.rollout, _file(on, asked), _applicant(on), asked.reason))


@operation("GET", "/rollouts/{name}/allowance")
def allowance(on: Occasion, _asked: Nothing) -> StoredAllowance:
    """Say what a team's contract for this rollout may name."""
    return show_allowance(on.database, on.rollout.name)


@operation("POST", "/rollouts/{name}/allowance")
def allow(on: Occasion, asked: Allowance) -> StoredAllowance:
    """Replace a rollout's allowance. The rollout need not exist yet."""
    _check_is_for(on, "allowance", asked.rollout)
    return set_allowance(on.database, asked, on.actor, time.time())


def _file(on: Occasion, asked: WrittenContract) -> ContractFile:
    file = parse_contract(asked.contract, "contract")
    _check_is_for(on, "contract", file.contract.name)
    return file


def _check_is_for(on: Occasion, what: str, name: str) -> None:
    """The caller's rights were checked for the rollout in the path."""
    if name != on.rollout.name:
        raise InputError(f"the {what} is for {name}, and was sent to {on.rollout.name}")


def _applicant(on: Occasion) -> Applicant:
    return Applicant(on.actor, True, on.may_create) if isinstance(on, TeamOccasion) else Applicant(on.actor)
