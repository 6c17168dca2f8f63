"""A command is first planned, on a view, and then carried out. A preview is the plan alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from hashlib import sha256
from itertools import starmap
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, StringConstraints

from rollout.assurance.requirements import Requirements
from rollout.ladder.revisions import waiting_loosening
from rollout.policy.ladder import Scope
from rollout.state.actors import LONGEST_WORDS
from rollout.state.state import State
from rollout.state.tables import AttemptRow, VersionRow
from rollout.state.transaction import Transaction, View
from shadow.errors import InputError, NotFound, Refused
from shadow.records import Id, Language, usual_tag
from shadow.wording import folded, unknown_name

#: A person's name or reason.
Words = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_WORDS, pattern=r"^[^\x00]*$")
]


class Order(BaseModel):
    """The reason for a command, and what it applies to."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    reason: Words
    version: Id | None = None
    stage: Id | None = None
    language: Language | None = None
    cohort: Id | None = None
    task_id: Id | None = None
    force: bool = False
    #: From a preview. With it the command acts once, and only on the state that the preview showed.
    shown: Id | None = None


class CommandPlan(NamedTuple):
    """What a command would do to the rollout as it stands."""

    #: A sentence for each thing that will change.
    changes: Sequence[str]
    #: What the person decides on. It leaves out counts that traffic moves, or no preview would last until it is read.
    basis: object
    #: Takes the actor, and says what came of it.
    carry_out: Callable[[Transaction, str], str]
    #: What one might expect to change, and will not.
    stays: Sequence[str] = ()


class Preview(NamedTuple):
    changes: Sequence[str]
    stays: Sequence[str]
    shown: str


class AlreadyDone(Refused):
    """The second half of a double click, or a request that was sent again."""


@dataclass(frozen=True, slots=True)
class Command:
    """One thing that a person can order. Call it to carry the order out."""

    plan: Callable[[View, Order], CommandPlan]
    #: The parts of an order that say what it applies to.
    scope: tuple[str, ...] = ()
    #: For a command that stops the rollout, the state that it leads to. Whoever gives one must not have to look again.
    stops: str | None = None

    @property
    def name(self) -> str:
        return self.plan.__name__

    @property
    def does(self) -> str:
        return self.plan.__doc__ or ""

    def check(self, order: Order) -> None:
        """Raise `InputError` if the order has a part that this command would ignore."""
        if extra := order.model_dump(exclude_defaults=True).keys() - {"reason", "shown", *self.scope}:
            raise InputError(f"{self.name} takes no {' or '.join(sorted(extra))}")

    def preview(self, view: View, order: Order) -> Preview:
        """Say what the command would change. It raises what the command would, as far as that can be foreseen."""
        self.check(order)
        if order.shown:
            raise InputError(f"a preview of {self.name} takes no shown")
        plan = self.plan(view, order)
        return Preview(plan.changes, plan.stays, self._fingerprint(view, plan))

    def __call__(self, tx: Transaction, actor: str, order: Order) -> str:
        if order.shown is None or self.stops:
            return self.plan(tx, order).carry_out(tx, actor)
        if tx.has_told(given := f"command {_digest(self.name, actor, order.model_dump())}"):
            raise AlreadyDone(f"this {self.name} was carried out already, and has not been repeated")
        plan = self.plan(tx, order)
        if order.shown != self._fingerprint(tx, plan):
            raise Refused("the rollout has changed since the preview, so nothing was done; look at a new preview")
        tx.mark_told(given)
        return plan.carry_out(tx, actor)

    def _fingerprint(self, view: View, plan: CommandPlan) -> str:
        return _digest(self.name, view.state.contract.name, view.state.ladder.revision, plan.basis)


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


def named_version(state: State, label: str | None) -> VersionRow:
    """The version that a person names. An idle twin of an active one came from a misspelt record, and is refused."""
    version = state.version(label)
    twins = [each.label for each in state.active if folded(each.label) == folded(version.label)]
    if version.role == "idle" and twins and version.label not in state.incidents:
        raise NotFound(f'version "{label}" is not in use; did you mean "{twins[0]}"?')
    return version


def named_scope(state: State, order: Order) -> Scope:
    """The segments that an order names. A cohort need not have come yet, unless it looks like a slip for another."""
    known = {each.cohort for each in state.segments.values()}
    known |= {name for stage in state.contract.stages for name in stage.cohorts if "*" not in name}
    if order.cohort and order.cohort not in known:
        spelt = {folded(each): each for each in sorted(known)}
        for near in get_close_matches(folded(order.cohort), spelt, n=1, cutoff=0.75):
            raise NotFound(f'unknown cohort "{order.cohort}"; did you mean "{spelt[near]}"?')
    return Scope(order.language and state.contract.segment_language(order.language), order.cohort)


def attempts_in(state: State, version: VersionRow, scope: Scope) -> list[AttemptRow]:
    """A version's attempts in a scope. A language with a cohort means exactly one segment, as its page shows it."""
    placed = [(state.segments[each.segment], each) for each in state.attempts_of(version)]
    if all(scope):
        return [each for (language, cohort), each in placed if (usual_tag(language), cohort) == scope]
    return [each for segment, each in placed if scope.covers(*segment)]


def check_stage(state: State, stage: str | None) -> None:
    names = [each.name for each in state.contract.stages]
    if stage is None or stage in names:
        return
    if any(each.name == stage for each in state.stated.stages) and (loosening := waiting_loosening(state)):
        raise NotFound(f"{stage} is new, and the changed contract is not yet in force; approve {loosening.stage} first")
    raise NotFound(unknown_name("stage", stage, names))


def check_requirements(view: View, version: VersionRow, places: Iterable[tuple[str, str | None]]) -> None:
    """Refuse unless each stage has what it requires. A place is a stage, and the language that would stand on it."""
    if reason := next(filter(None, starmap(Requirements(view, version).unmet, places)), None):
        raise Refused(reason)


def check_not_stopped(state: State, version: VersionRow) -> None:
    if reason := state.why_stopped(version):
        raise Refused(reason)
