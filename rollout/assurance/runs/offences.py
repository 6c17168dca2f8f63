"""What the contract would have made of a decision on real traffic. In a run it is a finding, and halts nothing."""

from dataclasses import replace

from rollout.contract.model import Contract
from rollout.policy.guardrails import breaches_of
from rollout.policy.vetoes import Proposal, find_vetoes
from shadow.hashing import pseudonym
from shadow.records import Decision, Task

_SUBJECT_KEY = "run"


def offences_of(contract: Contract, task: Task, decision: Decision) -> tuple[list[str], list[str]]:
    """The vetoes, and the guardrails that it broke. A rule that cannot be evaluated counts as a broken guardrail."""
    stored = replace(task, subject=task.subject and pseudonym(task.subject, _SUBJECT_KEY))
    proposal = Proposal(contract, stored, decision, _SUBJECT_KEY)
    vetoes, unchecked = find_vetoes(proposal)
    breaches = breaches_of(proposal, at=None)  # A known case must not pass by day and fail by night.
    if unchecked:
        breaches.append(f"the veto rule {unchecked} cannot be evaluated")
    return [f"{each.kind}: {each.reason}" for each in vetoes], breaches
