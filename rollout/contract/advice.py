"""Warnings about a contract that is valid, and probably not what its author meant."""

from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise

from rollout.contract.model import Contract, Stage


def warnings_about(contract: Contract) -> list[str]:
    """The warnings that `greenroom check` prints. Each is a sentence or two, and ends in what to do."""
    found = [*_gates(contract), *_unseen_drafts(contract), *_stages(contract), *_tools(contract), *_inputs(contract)]
    return list(dict.fromkeys(found))


def _gates(contract: Contract) -> Iterator[str]:
    alone: dict[str, list[tuple[str, Stage]]] = {}
    for stage in contract.stages:
        gates = contract.gates_of(stage)
        gated = {gate.metric for gate in gates}
        countered = {gate.measure.counter_metric for gate in gates}
        for gate in gates:
            metric = gate.measure
            if metric.counter_metric and metric.counter_metric not in gated and metric.name not in countered:
                alone.setdefault(metric.counter_metric, []).append((metric.name, stage))
    for counter_metric, uses in alone.items():
        metrics, stages = zip(*uses, strict=True)
        yield (
            f"Without its counter-metric, a gate on {' or '.join(dict.fromkeys(metrics))} can be gamed. "
            f"Add a gate on {counter_metric} to {_names(stages)}."
        )


def _unseen_drafts(contract: Contract) -> Iterator[str]:
    stages = [each for each in contract.stages if any(g.metric == "unchanged" for g in contract.gates_of(each))]
    if unseen := [stage for stage in stages if stage.mode == "shadow"]:
        yield (
            f"unchanged is gated in {_names(unseen)}, where nobody sees the draft, so equal prose is rare. "
            "Unless the agent only takes actions, gate on agreed or correct there."
        )
    drafting = [stage for stage in contract.stages if stage.mode == "draft"]
    if drafting and contract.agent.kind != "recorded" and not contract.outputs.drafts:
        yield (
            f"The drafts of {_names(drafting)} go nowhere, and a draft that nobody sees proves nothing. "
            "Name a topic or a webhook in outputs.drafts."
        )
    if contract.candidates and any(stage.mode != "shadow" for stage in stages):
        yield (
            "People lean towards the draft that they saw, so a candidate's unchanged is understated. "
            "Compare versions on correct as well."
        )


def _stages(contract: Contract) -> Iterator[str]:
    for stage in contract.stages:
        name = _names([stage])
        if stage.mode != "live" and stage.budget:
            yield f"The budget of {name} is never charged, since it is not live. Move it to a live stage."
        if stage.mode == "live" and (stage.percent == 0 or stage.review_percent == 100):
            yield f"Nothing goes live in {name}. Raise its percent, or lower its review_percent."
    for below, stage in pairwise(contract.stages):
        if below.mode == stage.mode and stage.percent < below.percent:
            yield f"The percent falls from {_names([below])} to {_names([stage])}. Check their order."


def _tools(contract: Contract) -> Iterator[str]:
    if all(stage.mode != "live" for stage in contract.stages):
        return
    for name, tool in contract.tools.items():
        if tool.amount and tool.target is None:
            yield f"Nothing checks whom {name} pays. Give it a target, so that a wrong customer is a veto."


def _inputs(contract: Contract) -> Iterator[str]:
    inputs = [(kind, each) for kind, several in contract.inputs.items() for each in several]
    for kind, each in inputs:
        if "thread" in each.fields and "at" not in each.fields:
            yield f"{kind} have a thread and no time. In files, threads need `at`; add it to their fields."
    for (kind, one), (other_kind, other) in combinations(inputs, 2):
        is_shared = one.topic and one.topic == other.topic and kind != other_kind
        if is_shared and not (one.where or other.where):
            yield (
                f"Every message on {one.topic} is read both as {kind} and as {other_kind}. "
                "Unless each holds both, tell them apart with `where`."
            )


def _names(stages: Iterable[Stage]) -> str:
    names = list(dict.fromkeys(f'"{stage.name}"' for stage in stages))
    return f"stage{'s' if len(names) > 1 else ''} {', '.join(names)}"
