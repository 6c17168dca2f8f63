"""What a contract file may not say. A stored revision that says it still opens, since its rollout must go on."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from comparators.metrics.catalogue import CATALOGUE
from rollout.contract.faults import Fault, Keys
from rollout.contract.model import UNLIMITED, Contract, Gate
from shadow.times import format_duration

_SUBJECT = re.compile(r"\btask\.subject\b(?!\s*[!=]=\s*`?null)")


def hazards(contract: Contract, document: dict[str, Any]) -> Iterator[Fault]:
    """Each place that looks safe and is not, such as a gate that rewards a worse agent, or a limit on nothing."""
    yield from _directions(contract)
    for rung, stage in enumerate(contract.stages):
        if stage.mode == "live" and stage.budget:
            yield from _spending(contract, rung)
        elif stage.mode == "live" and document["stages"][rung].get("budget") != UNLIMITED:
            yield Fault(
                ("stages", rung),
                f'live stage "{stage.name}" has no budget; set a ceiling, such as budget: {{actions: 50, per: 1d}}, '
                f"or write budget: {UNLIMITED}",
            )
    if (retention := contract.privacy.retention) is not None and retention <= contract.outcome_window:
        yield Fault(
            ("privacy", "retention"),
            "texts would be erased while their task still waits for its outcome; make retention longer than "
            f"outcome_window, which is {format_duration(contract.outcome_window)}, or shorten that",
        )
    yield from _echoes(contract)
    for index, rule in enumerate(contract.vetoes):
        if _SUBJECT.search(rule.when):
            message = "task.subject is a hash, which equals no customer's id; read the id from task.input"
            yield Fault(("vetoes", index, "when"), message)


def _directions(contract: Contract) -> Iterator[Fault]:
    gated: list[tuple[Keys, list[Gate]]] = [(("gates",), contract.gates)]
    gated += [(("stages", rung, "gates"), stage.gates or []) for rung, stage in enumerate(contract.stages)]
    for keys, gates in gated:
        for index, gate in enumerate(gates):
            yield from _direction((*keys, index), gate.metric, gate.at_least, gate.measure.higher_is_better)
    for at, suite in enumerate(contract.suites):
        for index, bar in enumerate(suite.gates):
            if metric := CATALOGUE.get(bar.metric):
                yield from _direction(("suites", at, "gates", index), bar.metric, bar.at_least, metric.higher_is_better)


def _direction(keys: Keys, metric: str, at_least: float | None, higher_is_better: bool) -> Iterator[Fault]:
    if higher_is_better != (at_least is not None):
        written, meant = ("at_most", "at_least") if higher_is_better else ("at_least", "at_most")
        yield Fault((*keys, written), f"the gate on {metric} has {written}, which rewards a worse agent; use {meant}")


def _spending(contract: Contract, rung: int) -> Iterator[Fault]:
    """A budget that reads like a limit on money, and is none."""
    stage, keys = contract.stages[rung], ("stages", rung, "budget")
    writes = {name: tool for name, tool in contract.tools.items() if tool.effect == "write"}
    charged = {name: tool for name, tool in writes.items() if tool.amount}
    if (budget := stage.budget) and budget.amount is not None and not charged:
        if writes or (budget.actions, budget.cost) == (None, None):
            message = "nothing is ever charged to this amount; name the argument that holds it as a tool's `amount`"
            yield Fault((*keys, "amount"), message)
    elif not any(each.budget and each.budget.amount is not None for each in contract.stages[rung:]):
        for name, tool in charged.items():
            tightened = stage.tools.get(name, tool)
            if (tool.max_amount, tool.never_above, tightened.max_amount) == (None, None, None):
                message = f'nothing limits what "{name}" may spend; give this budget an amount, or it a max_amount'
                yield Fault(keys, message)


def _echoes(contract: Contract) -> Iterator[Fault]:
    """A draft that is read as the person's reply too would always agree with itself."""
    outcomes = enumerate(contract.inputs.get("outcomes", []))
    for decisions, (index, outcome) in product(contract.inputs.get("decisions", []), outcomes):
        ours, theirs = decisions.paths_of("decisions"), outcome.paths_of("outcomes")
        is_told_apart = outcome.where not in (None, decisions.where) or contract.outcomes.own_when
        if outcome.topic and outcome.topic == decisions.topic and not (is_told_apart or "own" in outcome.fields):
            for part in ("text", "actions"):
                if part in ours and ours[part] == theirs.get(part):
                    yield Fault(
                        ("inputs", "outcomes", index),
                        f"the {part} of a decision on {outcome.topic} would be read as the person's too, and agree "
                        "with itself; give the outcomes a `where` that only people's events match",
                    )
