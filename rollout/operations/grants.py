"""Grants, and the decisions that wait for a person's approval."""

from typing import Any

from pydantic import BaseModel, Field

from comparators.facts import Went
from rollout.operations.operation import Occasion, Paging, operation
from rollout.policy.receipts import GrantState
from rollout.reports import listings
from shadow.records import Behaviour


class GrantAuthority(BaseModel):
    stage: str
    revision: int
    #: The person who approved the decision, if it was held.
    by: str | None
    at: str


class ListedGrant(BaseModel):
    """It holds no customer's text."""

    grant: str
    task_id: str
    version: str
    state: GrantState
    #: What its receipts say.
    went: Went | None
    at: str
    expires_at: str
    authority: GrantAuthority
    #: The tools of its writes.
    tools: list[str]
    has_text: bool
    #: The open grant that has to be carried out before this one.
    waits_for: str | None


class ProposedWrite(BaseModel):
    tool: str
    arguments: dict[str, Any]
    #: The names of the references to its answer, each with its path there.
    provides: dict[str, str] = Field(default={}, exclude_if=lambda paths: not paths)


class Proposed(BaseModel):
    """What the agent would say and do about a task."""

    task_id: str
    version: str
    behaviour: Behaviour
    text: str | None
    actions: list[ProposedWrite]


class HeldDecision(Proposed):
    """Its text and writes are redacted."""

    reason: str
    at: str


class GrantsInState(Paging):
    state: listings.GrantFilter | None = None


@operation("GET", "/rollouts/{name}/grants")
def list_grants(on: Occasion, asked: GrantsInState) -> list[ListedGrant]:
    """List the grants: open ones with the oldest first, and all others with the newest."""
    with on.view() as view:
        return [ListedGrant(**each) for each in listings.grants(view, asked.state, asked.limit, asked.offset)]


@operation("GET", "/rollouts/{name}/held")
def list_held(on: Occasion, asked: Paging) -> list[HeldDecision]:
    """List the decisions that wait for a person to approve or decline them, the newest first."""
    with on.view() as view:
        return [HeldDecision(**each) for each in listings.held(view, asked.offset + asked.limit)[asked.offset :]]
