"""Erasing a customer's text."""

from pydantic import BaseModel, ConfigDict

from rollout.ladder.commands import Words
from rollout.operations.operation import Occasion, operation
from rollout.upkeep.erasure import erase_subject
from shadow.records import Id


class Erasure(BaseModel):
    """The subject is in the body, since paths end up in access logs."""

    model_config = ConfigDict(extra="forbid")

    subject: Id
    reason: Words


class ErasureCounts(BaseModel):
    tasks: int
    dead_letters: int
    #: Dead letters that keep their text, and of which it is not known whose they are.
    unattributed: int


@operation("POST", "/rollouts/{name}/erase")
def erase(on: Occasion, asked: Erasure) -> ErasureCounts:
    """Erase the text of one customer's tasks, for good. Counts and the audit log stay."""
    return ErasureCounts(**erase_subject(on.rollout, asked.subject, on.actor, asked.reason)._asdict())
