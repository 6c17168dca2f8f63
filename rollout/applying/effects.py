"""What a change of contract does, in words. They are read off the change itself, so they cannot differ from it."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract, Stage
from rollout.contract.reach import agents_of
from rollout.ladder.revisions import begin_serving, is_revised, revise, waiting_loosening
from rollout.policy.revisions import why_anew, wider
from rollout.state.audit import AuditEvent
from rollout.state.state import State, load_revisions
from rollout.state.transaction import Transaction
from shadow.times import format_duration
from shadow.wording import clipped, counted, segment_name

_SEGMENTS_NAMED = 5
#: What an agent does depends on these, and its evidence goes by its `version` alone.
_BEHAVIOUR = ("kind", "call", "url", "instructions", "instructions_file", "options", "prompt", "knowledge")


class ContractDiff(BaseModel):
    """Each list holds sentences for people."""

    rollout: str
    #: The revision that the contract is compared with, or `null` for a new rollout.
    present: int | None
    #: The revision that the contract is, or would be.
    revision: int
    #: Each key that differs, with both values.
    changes: list[str] = []
    widens: list[str] = []
    needs_approval: list[str] = []
    starts_anew: list[str] = []
    #: What else follows, for versions and grants.
    follows: list[str] = []
    #: Why the caller may not apply it.
    not_allowed: list[str] = []


def effects_of_creating(contract: Contract) -> ContractDiff:
    stage = contract.stage(contract.start_at) if contract.start_at else contract.stages[0]
    above = contract.stages[contract.rung_of(stage.name) + 1 :]
    return ContractDiff(
        rollout=contract.name,
        present=None,
        revision=1,
        widens=list(_head_start(contract, stage.name)),
        needs_approval=[f"{each.name} opens only when a person approves it." for each in above if each.approval],
        follows=[f"{_start(contract, stage)}."] if stage is contract.stages[0] else [],
    )


def revise_and_tell(tx: Transaction, file: ContractFile, actor: str, reason: str | None) -> ContractDiff:
    """Put the contract in force, and say what that did."""
    state, is_changed = tx.state, is_revised(tx, file)
    present, old, stated = state.ladder.revision, state.contract, state.stated
    written = json.loads(load_revisions(tx.db, state.id)[present])
    roles, recorded = {label: each.role for label, each in state.versions.items()}, len(tx.events)
    approvals, has_begun = _cancelled(state), any(each.entry for each in state.versions.values())
    revise(tx, file, actor, reason)
    begin_serving(tx)
    events, entry = tx.events[recorded:], None if has_begun else state.version().entry
    return ContractDiff(
        rollout=old.name,
        present=present,
        revision=state.ladder.revision,
        changes=list(_changes(written, file.document)) if is_changed else [],
        widens=[*(_widens(state, old) if is_changed else ()), *_head_start(state.contract, entry)],
        needs_approval=[*_needs_approval(state), *(approvals if is_changed else ())],
        starts_anew=[*_new_versions(state, roles), *_moves(events, "restarted", "demoted"), *_once_approved(state)],
        follows=[
            *_unversioned(stated, state.stated),
            *(_late_start(stated, state.stated) if has_begun else ()),
            *_erasure(old, state.contract),
            *_moves(events, "promoted"),
            *_others(state, roles, events),
        ],
    )


def _start(contract: Contract, stage: Stage) -> str:
    return f"{contract.agent.version} starts on {stage.name}, in {stage.mode} mode"


def _head_start(contract: Contract, entry: str | None) -> Iterator[str]:
    if entry and contract.rung_of(entry):
        yield f"{_start(contract, contract.stage(entry))}, with no evidence, since start_at says so."


def _late_start(old: Contract, new: Contract) -> Iterator[str]:
    if old.start_at != new.start_at:
        yield "The change of start_at moves nothing. It counts only when a rollout is first served."


def _erasure(old: Contract, new: Contract) -> Iterator[str]:
    if (kept := new.privacy.retention) is not None and kept < (old.privacy.retention or math.inf):
        yield f"Customers' text that is older than {format_duration(kept)} is erased, for good."


def _cancelled(state: State) -> list[str]:
    """What a new revision does to the approvals that have not taken effect yet."""
    return [
        f"The approval of {each.stage} for {each.version}, by {each.actor}, is cancelled. It has to be given again."
        for each in state.approvals
    ]


def _changes(was: Any, now: Any, path: str = "") -> Iterator[str]:
    one, other = _parts(was), _parts(now)
    if one is not None and other is not None:
        for key in one | other:
            yield from _changes(one.get(key), other.get(key), f"{path}.{key}".lstrip("."))
        if isinstance(now, list) and [key for key in one if key in other] != [key for key in other if key in one]:
            yield f"{path}: the order is now {', '.join(other)}"
    elif was is None and now is not None:
        yield f"{path}: added, as {_value(now)}"
    elif now is None and was is not None:
        yield f"{path}: removed (was {_value(was)})"
    elif was != now:
        yield f"{path}: {_value(was)} becomes {_value(now)}"


def _parts(value: Any) -> dict[str, Any] | None:
    """A mapping, or a list whose items are told apart by a name."""
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        names = [each.get("name") or each.get("metric") or each.get("version") for each in value]
        named = {str(name): each for name, each in zip(names, value, strict=True) if name}
        return named if len(named) == len(value) else None
    return value if isinstance(value, dict) else None


def _value(value: object) -> str:
    return clipped(json.dumps(value, ensure_ascii=False), 120)


def _widens(state: State, old: Contract) -> Iterator[str]:
    new, waiting = state.stated, {each.stage for each in state.widenings}
    before = {each.name: each.mode for each in old.stages}
    for stage in new.stages:
        if before.get(stage.name) != stage.mode:
            yield from [f"{stage.name} is a new live stage."] if stage.mode == "live" else []
        elif ways := list(wider(old, new, stage.name)):
            when = "The old limits stay until it is earned again or approved." if stage.name in waiting else ""
            yield f"{stage.name}: {'; '.join(ways)}. {when}".strip()


def _needs_approval(state: State) -> Iterator[str]:
    if loosening := waiting_loosening(state):
        yield loosening.notice
    for stage in dict.fromkeys(each.stage for each in state.widenings):
        yield f"The wider limits of {stage} apply when a person approves {stage}, or when new evidence earns them."


def _new_versions(state: State, roles: dict[str, str]) -> Iterator[str]:
    for version in state.active:
        if roles.get(version.label, "idle") == "idle" or (version.succeeds and roles[version.label] != version.role):
            role = "the agent" if version.role == "agent" else "a candidate"
            start = f"is on trial to take over from {version.succeeds}" if version.succeeds else f"begins as {role}"
            yield f"{version.label} {start}, with no evidence on any stage."


def _moves(events: list[AuditEvent], *kinds: str) -> Iterator[str]:
    segments = defaultdict(list)
    for _, kind, it in events:
        if kind in kinds:
            name = segment_name(str(it["language"]), str(it["cohort"]))
            segments[it["version"], it["from_stage"], it["stage"], it["reason"]].append(name)
    for (version, before, stage, reason), names in segments.items():
        move = f"starts again on {stage}" if stage == before else f"moves from {before} to {stage}"
        more = f" and {len(names) - _SEGMENTS_NAMED:,} more" if len(names) > _SEGMENTS_NAMED else ""
        which = "; ".join(names[:_SEGMENTS_NAMED]) + more
        yield f"{version} {move} in {counted(len(names), 'segment')} ({which}): {reason}"


def _once_approved(state: State) -> Iterator[str]:
    if state.ladder.loosened_since is not None:
        in_use = {attempt.stage for attempt in state.attempts.values()}
        for stage in state.stated.stages:
            if stage.name in in_use and (reason := why_anew(state.contract, state.stated, stage)):
                yield f"Once it is approved, the evidence on {stage.name} starts anew: {reason}."


def _unversioned(old: Contract, new: Contract) -> Iterator[str]:
    before = {agent.version: agent for _, agent in agents_of(old)}
    for key, agent in agents_of(new):
        was = before.get(agent.version, agent)
        if changed := [f"{key}.{name}" for name in _BEHAVIOUR if getattr(was, name) != getattr(agent, name)]:
            yield (
                f"{agent.version} keeps its evidence, although {' and '.join(changed)} changed. "
                "If it now behaves differently, give it a new version."
            )


def _others(state: State, roles: dict[str, str], events: list[AuditEvent]) -> Iterator[str]:
    for version in state.active:
        if version.role == "former" and roles.get(version.label) != "former":
            yield f"{version.label} goes on serving until {state.version().label} has earned its segments."
        elif version.role == "agent" and roles.get(version.label) in ("candidate", "former"):
            yield f"{version.label} becomes the agent."
    for _, kind, it in events:
        if kind == "retired":
            yield f"{it['version']} is retired, and loses its stages: {it['reason']}."
        elif kind == "trial_ended":
            yield f"The trial of {it['version']} ends: {it['reason']}."
    if revoked := sum(each.event == "revoked" for each in events):
        yield f"Unused grants are revoked, and people get their tasks: {revoked:,}."
