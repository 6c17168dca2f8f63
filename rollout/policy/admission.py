"""Admission: whether a decision on a task that was picked goes live. Any doubt sends it to a person."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain

from comparators.actions import read_tools
from rollout.contract.model import Contract
from rollout.policy.budgets import Ceiling, Charge, amount_of, ceilings_over, is_ambiguous
from rollout.policy.causes import RefusalCause
from rollout.policy.guardrails import LastDone, broken_guardrails, guarded_references
from rollout.policy.ladder import Rung
from rollout.policy.selection import refusal_by
from rollout.policy.vetoes import Proposal, meant_tool
from shadow.json_values import canonical_json, dump_json
from shadow.records import Decision, Task
from shadow.records.thinking import holds_thinking
from shadow.references import Placeholder, faults_in, names_used
from shadow.stand_ins import holds_made_up_value
from shadow.times import MINUTE, format_duration, format_time

_LARGEST = Decimal(10**12)
_AND = "; "
MOST_SKEW = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class Refusal:
    causes: Sequence[RefusalCause]
    #: Only a guardrail stands in the way, and a person may overrule it.
    held: bool = False
    #: The budget that had no room.
    ceiling: Ceiling | None = None

    @property
    def reason(self) -> str:
        return _AND.join(dict.fromkeys(each.sentence for each in self.causes))


@dataclass(frozen=True, slots=True)
class Approval:
    """A person's leave for one held decision. It overrules what they were told of, and nothing that came later."""

    by: str
    held_because: str
    #: How many events of people its thread had when it was held.
    replies: int | None = None
    held_at: float = math.inf

    def overrules(self, breach: RefusalCause) -> bool:
        return _can_be_overruled(breach) and breach.sentence in self.held_because.split(_AND)


@dataclass(frozen=True, slots=True)
class Forgotten:
    """Until when the database may have lost what was spent, and which writes were made."""

    spending: float | None = None
    writes: float | None = None


NOTHING_FORGOTTEN = Forgotten()


@dataclass(frozen=True, slots=True)
class Situation:
    """What admission needs to know beyond the decision itself."""

    now: float
    rungs: Sequence[Rung]
    rung: int
    spent: Callable[[Ceiling], Charge]
    last_done: LastDone
    #: Why this version, or this task, may not go live at all just now.
    obstacle: RefusalCause | None = None
    approval: Approval | None = None
    #: What holds it for a person beyond the contract's guardrails.
    breaches: Sequence[RefusalCause] = ()
    forgotten: Forgotten = NOTHING_FORGOTTEN


def check_admission(proposal: Proposal, situation: Situation) -> Charge | Refusal:
    """What the grant would charge, or why there is none."""
    rung, now, approval = situation.rungs[situation.rung], situation.now, situation.approval
    if rung.mode != "live":
        return Refusal([not_live(rung.name)])
    if cause := situation.obstacle or _unfit(proposal, situation):
        return Refusal([cause])
    # What a revision has loosened goes on binding until the stage is widened.
    bound = [proposal, *(_under(contract, proposal) for contract in rung.contracts[1:])]
    for contract, stage in zip(rung.contracts, rung.stages, strict=True):
        if contract.selects and (cause := refusal_by(contract, stage, proposal.task, proposal.decision)):
            return Refusal([cause])
    if proposal.references and (cause := _unusable_reference(bound, rung)):
        return Refusal([cause])
    charges = []
    for each in bound:
        charge = _charge(each, "" if each is proposal else " yet")
        if isinstance(charge, RefusalCause):
            return Refusal([charge])
        # Clearing a veto lets the version go on, and never the decision that earned it.
        if objection := each.inspection.objection:
            until = "" if each is proposal else f", under the limits that apply until {rung.name} is widened"
            return Refusal([objection._replace(sentence=objection.sentence + until)])
        charges.append(charge)
    breaches = list(situation.breaches)
    for each, stage in zip(bound, rung.stages, strict=True):
        breaches += broken_guardrails(each, stage, now, situation.last_done, situation.forgotten.writes)
    if breaches := [each for each in dict.fromkeys(breaches) if not (approval and approval.overrules(each))]:
        return Refusal(breaches, held=all(map(_can_be_overruled, breaches)))
    return _over_budget(proposal, situation, max(charges)) or max(charges)


def not_live(stage: str) -> RefusalCause:
    return RefusalCause("not_live", f"its segment stands on {stage}, which is not live", stage)


def why_invalid(contract: Contract, now: float) -> str | None:
    """Why nothing may go live at this time, if it lies outside `valid_from` and `valid_until`."""
    if contract.valid_from is not None and now < contract.valid_from:
        return f"the contract is not valid before {format_time(contract.valid_from)}"
    if contract.valid_until is not None and now >= contract.valid_until:
        return f"the contract was valid until {format_time(contract.valid_until)}"
    return None


def content_of(decision: Decision) -> object:
    """What a grant is bound to."""
    actions = [(each.tool, canonical_json(each.arguments), each.provides) for each in decision.actions or ()]
    return decision.behaviour, decision.text, actions, decision.error


def is_another_task(stored: Task, copy: Task) -> bool:
    """Whether a copy states anything else than the stored task. Both must have their `subject` in the same form."""
    unstated = vars(Task(copy.id))
    copy = replace(copy, topic=stored.topic and copy.topic)  # As the store has it, a first topic is no difference.
    stated = {name: value for name, value in vars(copy).items() if value != unstated[name]}
    return any(canonical_json(value) != canonical_json(getattr(stored, name)) for name, value in stated.items())


def _over_budget(proposal: Proposal, situation: Situation, charge: Charge) -> Refusal | None:
    for ceiling in ceilings_over(situation.rungs, situation.rung):
        stage, budget = ceiling
        if budget.cost is not None and proposal.decision.cost is None:
            return Refusal([RefusalCause("no_cost", f"the decision states no cost, which the budget of {stage} needs")])
        if (lost := situation.forgotten.spending) is not None and situation.now < (until := lost + budget.per):
            sentence = f"the budget of {stage} counts as spent until {format_time(until)}, after a restore"
            return Refusal([RefusalCause("budget_lost", sentence, stage)], ceiling=ceiling)
        if cause := ceiling.exceeded_by(situation.spent(ceiling).plus(charge)):
            return Refusal([cause], ceiling=ceiling)
    return None


def _can_be_overruled(breach: RefusalCause) -> bool:
    """No budget could be charged for an amount in another currency."""
    return breach.code != "currency"


def _says_something(text: str | None) -> bool:
    return any(each.isprintable() and not each.isspace() for each in text or "")


def _unfit(proposal: Proposal, situation: Situation) -> RefusalCause | None:
    decision, contract = proposal.decision, proposal.contract
    if invalid := why_invalid(contract, situation.now):
        return RefusalCause("contract_not_valid", invalid)
    if decision.unknown:
        return RefusalCause("unknown_decision", "the record of the agent's run is incomplete")
    if decision.error:
        return RefusalCause("agent_error", "the agent failed")
    if decision.behaviour == "hand_off":
        return RefusalCause("handed_off", "the agent handed it off")
    if proposal.writes and decision.behaviour not in ("act", "undo"):
        return RefusalCause("unfit", f"the agent would {decision.behaviour}, and yet it makes a write")
    if not (proposal.writes or _says_something(decision.text) or decision.behaviour == "wait"):
        return RefusalCause("unfit", "the decision has no text and no write")
    if holds_thinking(dump_json([decision.text, [each.arguments for each in decision.actions or ()]])):
        return RefusalCause("unfit", "the decision holds a model's thinking")
    if holds_made_up_value(decision):
        return RefusalCause("unfit", "the decision holds a value that a stand-in made up")
    # In a backlog, a person's answer may well be behind the task in the queue.
    longest = contract.outcome_window if situation.approval else min(contract.live_within, contract.outcome_window)
    if (age := situation.now - (proposal.task.at or 0)) > longest:
        return RefusalCause("too_old", f"the task is more than {format_duration(longest)} old")
    # A person's reply on its thread would seem to be older, and so would not revoke the grant.
    if -age > MOST_SKEW:
        ahead = f"the task is dated more than {format_duration(MOST_SKEW)} ahead; check the time zone of its `at`"
        return RefusalCause("dated_ahead", ahead)
    return None


def _unusable_reference(bound: Sequence[Proposal], rung: Rung) -> RefusalCause | None:
    """No approval overrules these: the person who approves could not see the value either."""
    proposal = bound[0]
    if fault := next(faults_in(proposal.decision, read_tools(proposal.contract.tools)), None):
        return RefusalCause("bad_reference", fault)
    if quoted := names_used(proposal.task.input, proposal.references):
        return RefusalCause("bad_reference", f"the task has {Placeholder(min(quoted))} too, so that may be a quotation")
    guarded = (guarded_references(each, stage) for each, stage in zip(bound, rung.stages, strict=True))
    return next(chain.from_iterable(guarded), None)


def _under(earlier: Contract, proposal: Proposal) -> Proposal:
    """The decision as an earlier revision would have it. A read that has been listed since needs no leave."""
    reads = {name: tool for name, tool in proposal.contract.tools.items() if tool.effect == "read"}
    writes = {name: tool for name, tool in earlier.tools.items() if tool.effect == "write"}
    return replace(proposal, contract=earlier.model_copy(update={"tools": reads | writes}))


def _charge(proposal: Proposal, yet: str) -> Charge | RefusalCause:
    total = Decimal(0)
    for action in proposal.writes:
        if (tool := proposal.contract.tools.get(action.tool)) is None:
            meant = meant_tool(action.tool, proposal.contract.tools)
            hint = f", and may be a misspelling of {meant}" if meant else ""
            return RefusalCause("unlisted_tool", f"it calls a tool that is not listed{yet}{hint}")
        if tool.amount:
            amount = amount_of(action, tool.amount)
            if amount is None or not 0 <= amount < _LARGEST:
                return RefusalCause(
                    "bad_amount", f"the {tool.amount} of {action.tool} is missing, negative or out of range"
                )
            if is_ambiguous(action, tool.amount):
                return RefusalCause(
                    "bad_amount", f"the {tool.amount} of {action.tool} is a text that can be read in two ways"
                )
            total += amount
    cost = Decimal(repr(proposal.decision.cost or 0))
    if max(total, cost) >= _LARGEST:
        return RefusalCause("bad_amount", "its amount or cost is out of range")
    return Charge(1, total, cost)
