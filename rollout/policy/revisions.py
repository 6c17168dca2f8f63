"""What a change to the contract means for the evidence gathered under the old one."""

from collections.abc import Mapping
from typing import get_args

from rollout.contract.model import Contract, Gate, ImpliedGate, Stage
from shadow.records import Kind


def why_anew(old: Contract, new: Contract, stage: Stage) -> str | None:
    """Why the evidence on this stage of the new contract has to start anew, if it does."""
    if (_mappings(old), old.files) != (_mappings(new), new.files):
        return "records are mapped differently"
    if _comparison(old) != _comparison(new):
        return "records are compared differently"
    if old.pools != new.pools:
        return "the pools are different"
    before = next((each for each in old.stages if each.name == stage.name), None)
    if before is None or before.mode != stage.mode:
        return f"{stage.name} is another stage now"
    gates = new.gates_of(stage)
    if (
        new.confidence < old.confidence
        or new.false_alarm_every > old.false_alarm_every
        or stage.max_subject_share > before.max_subject_share
        or not all(any(as_strict(gate, was) for gate in gates) for was in old.gates_of(before))
    ):
        return "a gate is looser"
    if not {gate.measure.key for gate in gates if gate.measure.limit is not None} <= set(old.limits):
        return "a gate has a limit that was not measured"
    if any(_judging(old, gate) != _judging(new, gate) for gate in gates):
        return "a gated check is judged differently"
    return None


def _mappings(contract: Contract) -> Mapping[str, object]:
    """How records get mapped. Where they come from does not matter."""
    return {
        kind: [each.model_dump(exclude={"topic"}, exclude_defaults=True) for each in contract.inputs.get(kind, [])]
        or [{}]
        for kind in get_args(Kind)
    }


def _comparison(contract: Contract) -> object:
    # A tool that is not listed is a write, so listing one as such changes nothing.
    tools = {name: (t.effect, t.ignore) for name, t in contract.tools.items() if t.effect == "read" or t.ignore}
    return contract.compare, contract.outcomes, contract.outcome_window, tools


def _judging(contract: Contract, gate: Gate) -> object:
    judge, check = contract.checks.get(gate.check, (None, None))
    return (judge.fingerprint(check), judge.sample) if judge and check and check in judge.sampled_checks else None


def as_strict(gate: Gate, was: Gate) -> bool:
    same = gate.measure.key == was.measure.key and (gate.at_least is None) == (was.at_least is None)
    is_now_implied = isinstance(gate, ImpliedGate) and not isinstance(was, ImpliedGate)
    if is_now_implied or (was.per, gate.per) == ("conversation", "task"):
        return False
    return same and gate.bar >= was.bar and gate.rollback_bar >= was.rollback_bar
