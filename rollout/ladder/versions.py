"""A rollout's versions: their roles, the stages that are open and approved for each, their trials and their models."""

import json
from typing import Any, Literal

from rollout.contract.model import Contract
from rollout.ladder.attempts import end_attempt, regroup
from rollout.policy.ladder import Scope
from rollout.state.actors import GREENROOM
from rollout.state.state import State, called_agent
from rollout.state.tables import ApprovalRow, VersionRow
from rollout.state.transaction import Transaction
from shadow import limits
from shadow.confinement.levels import LEVELS, Level, weakest
from shadow.settings import AgentSettings
from shadow.store.calls import drop_calls_of_version

Isolation = Level | Literal["not_enforced", "no_team_code"]

#: Further models of one version are recorded, and are not on the ladder.
_MOST_MODELS = 5


def enlist_versions(tx: Transaction, document: dict[str, Any], old: Contract | None = None) -> None:
    """Give each version the role that the contract has for it."""
    state, contract = tx.state, tx.state.contract
    listed = [contract.agent, *contract.candidates]
    has_same_tools = old is not None and old.tools == contract.tools
    predecessor = _predecessor(state) if has_same_tools else None
    for version in state.active:
        _step_back(tx, version, listed)
    for settings, written in zip(listed, [document["agent"], *document.get("candidates", [])], strict=True):
        role = "agent" if settings is contract.agent else "candidate"
        version = state.versions.get(settings.version) or add_version(tx, settings.version)
        version.settings, version.model = json.dumps(written), version.model or settings.model
        is_new_agent = role == "agent" and version.role in ("idle", "candidate")
        if is_new_agent and predecessor and _shows_its_work(state, predecessor):
            version.model = version.model or predecessor.model
            version.succeeds = predecessor.label if version.model == predecessor.model else None
        elif version.succeeds and not (settings.succeeds and has_same_tools):
            end_trial(tx, version, "the tools have changed" if settings.succeeds else "it succeeds no version now")
        for member in _family(state, version):
            if is_new_agent:
                member.recency = _latest(state)
            member.role = role
            tx.save(member)
        if settings.model not in (None, version.model):
            version_for_model(tx, version, settings.model or "")
    for version in state.active:
        regroup(tx, version)


def add_version(tx: Transaction, label: str) -> VersionRow:
    """Store a label that has not been seen before, as an idle version."""
    version = tx.state.versions[label] = VersionRow(
        rollout=tx.state.id, label=label, role="idle", began_at=tx.now, recency=_latest(tx.state)
    )
    tx.save(version)
    return version


def learn_model(tx: Transaction, version: VersionRow, model: str) -> None:
    """Make the first model that a version's decisions name its own. A trial under another model ends."""
    version.model = model
    tx.save(version)
    for each in tx.state.active:
        if (before := tx.state.predecessor(each)) and before.model and each.model not in (None, before.model):
            end_trial(tx, each, f"it answers with {each.model}, and {before.label} with {before.model}")


def version_for_model(tx: Transaction, base: VersionRow, model: str) -> None:
    """Make the version that `base` is under this model. It starts at the first rung."""
    state = tx.state
    label = state.label_under(base, model)
    if label in state.versions or len(state.versions) >= limits.VERSIONS:
        return
    version = add_version(tx, label)
    version.family, version.model = base.label, model
    if base.role in ("agent", "candidate") and sum(each.family == base.label for each in state.active) < _MOST_MODELS:
        version.role, version.entry = base.role, state.contract.stages[0].name
    tx.save(version)
    tx.record("model_changed", version=label, model=model, from_model=base.model)
    text = f"{base.label} now answers with {model}, not {base.model}. As {label} it starts at the first stage."
    tx.notify("model_changed", text, version=label)


def open_up_to(tx: Transaction, version: VersionRow, rung: int, actor: str = GREENROOM) -> None:
    """Make that rung the version's highest open one. Opening a stage uses up its approval."""
    state, before = tx.state, tx.state.rung(version.open_to)
    if rung == before:
        return
    stages = state.contract.stages
    for stage in stages[before + 1 : rung + 1]:
        approval = next((a for a in state.approvals if (a.version, a.stage) == (version.label, stage.name)), None)
        tx.record("opened", actor, version=version.label, stage=stage.name, approved_by=approval and approval.actor)
        if approval:
            state.approvals.remove(approval)
            tx.delete(approval)
    for stage in reversed(stages[rung + 1 : before + 1]):
        tx.record("closed", actor, version=version.label, stage=stage.name)
    version.open_to = stages[rung].name
    tx.save(version)


def approve_stage(tx: Transaction, version: VersionRow, stage: str, actor: str) -> None:
    """Let the next step open that stage for the version."""
    row = ApprovalRow(rollout=tx.state.id, version=version.label, stage=stage, actor=actor, at=tx.now)
    tx.state.approvals.append(row)
    tx.save(row)


def drop_approvals(tx: Transaction) -> None:
    while tx.state.approvals:
        tx.delete(tx.state.approvals.pop())


def set_stages(tx: Transaction, version: VersionRow, *, open_to: str | None, entry: str | None) -> None:
    """Name a version's highest open stage, and the one on which its segments start, with no word in the audit log."""
    version.open_to, version.entry = open_to, entry
    tx.save(version)


def lower_entry(tx: Transaction, version: VersionRow, scope: Scope, rung: int) -> None:
    """Start new segments of that scope no higher than this rung, or they would still start on `start_at`."""
    if rung >= tx.state.entry_within(version, scope):
        return
    stage = tx.state.contract.stages[rung].name
    if any(scope):
        version.lowered = json.dumps([*json.loads(version.lowered or "[]"), [*scope, stage]])
    else:
        version.entry = stage
    tx.save(version)


def retire(tx: Transaction, version: VersionRow, reason: str, actor: str = GREENROOM) -> None:
    """Give a version no more tasks, and take its rungs away."""
    state = tx.state
    for attempt in state.attempts_of(version):
        end_attempt(tx, attempt)
    version.role, version.open_to, version.entry, version.succeeds = "idle", None, state.contract.stages[0].name, None
    tx.save(version)
    tx.record("retired", actor, version=version.label, reason=reason)
    family = version.family or version.label
    if all((each.family or each.label) != family for each in state.active):
        drop_calls_of_version(tx.db, state.id, family)
    for successor in state.active:
        if successor.succeeds == version.label:
            end_trial(tx, successor, f"{version.label} is retired")


def end_trial(tx: Transaction, version: VersionRow, reason: str) -> None:
    """End a trial that has not been passed. The version climbs rung by rung from here on."""
    tx.record("trial_ended", version=version.label, reason=reason)
    leave_trial(tx, version)


def leave_trial(tx: Transaction, version: VersionRow) -> None:
    """From now on, the version's segments are judged by themselves or in their own pools."""
    version.succeeds = None
    tx.save(version)
    regroup(tx, version)


def record_isolation(tx: Transaction, label: str, level: Level) -> None:
    """Note how well a worker has confined a version. All workers add to one evidence, so the weakest counts."""
    version = tx.state.version(label)
    version.isolation = weakest(level, _stored(version) or level)
    tx.save(version)


def isolation_of(state: State, version: VersionRow) -> Isolation | None:
    """How well a version has been kept from side effects, or `None` for a Python agent that has not run yet."""
    version = state.version(version.family or version.label)
    settings = called_agent(version)
    if settings is None or settings.kind == "http":
        # A version that only a backfill has run has a level, and no settings.
        return _stored(version) or "not_enforced"
    return _stored(version) or ("no_team_code" if settings.kind == "openai" else None)


def _latest(state: State) -> int:
    return max((each.recency for each in state.versions.values()), default=0) + 1


def _family(state: State, version: VersionRow) -> list[VersionRow]:
    """The version, and what it is under the other models that are in use or that the contract states."""
    stated = state.label_under(version, None)
    siblings = [each for each in state.versions.values() if each.family == version.label]
    return [version, *(each for each in siblings if each.role != "idle" or each.label == stated)]


def _predecessor(state: State) -> VersionRow | None:
    """The version that the contract's agent succeeds. One that is still on trial hands on its own predecessor."""
    named = state.versions.get(state.contract.agent.succeeds or "")
    return named and (state.predecessor(named) or named)


def _shows_its_work(state: State, version: VersionRow) -> bool:
    """A trial is judged on drafts shown in its predecessor's place, so without those it would never end."""
    return version.role == "former" and state.rungs[state.rung(version.open_to)].mode != "shadow"


def _step_back(tx: Transaction, version: VersionRow, listed: list[AgentSettings]) -> None:
    """Deal with a version that is not the contract's agent."""
    agent, label = listed[0], version.family or version.label
    is_listed = any(label == each.version for each in listed)
    if label == agent.version or (version.role == "candidate" and is_listed):
        return
    if version.role == "candidate":
        retire(tx, version, "the contract no longer lists it")
    elif is_listed:
        retire(tx, version, "the contract lists it as a candidate")
    elif _shares_code(tx.state.versions[label], agent):
        retire(tx, version, f"{agent.version} has replaced its code")
    else:
        # Should it come back, `start_at` must not lift the segments that it has lost or handed over since.
        version.role, version.succeeds, version.entry = "former", None, tx.state.contract.stages[0].name
        tx.save(version)


def _shares_code(version: VersionRow, agent: AgentSettings) -> bool:
    """Calling it on would run the new code on rungs that the old code earned.

    With `succeeds`, the contract says that one function serves both, each with its own prompt.
    """
    settings = called_agent(version)
    return settings is not None and agent.code is not None and settings.code == agent.code and agent.succeeds is None


def _stored(version: VersionRow) -> Level | None:
    return next((level for level in LEVELS if level == version.isolation), None)
