"""What the advised slices would have saved on the tasks that were looked at. What is not known is not guessed."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from comparators.evidence.evidence import FAILING, Grade
from rollout.advice.automation import Chosen
from rollout.advice.bars import GateBar
from rollout.advice.model import LowHigh, Worth
from rollout.advice.traffic import Places, TaskColumns
from rollout.contract.model import Contract, Stage
from rollout.policy.ladder import Segment
from rollout.policy.live_limits import share_picked
from rollout.state.transaction import View
from shadow.store.sql import rows_of
from shadow.store.tables import OUTCOMES
from shadow.times import HOUR, format_duration
from shadow.wording import counted, percent

#: A low and a high figure.
Bounds = NDArray[np.float64]

#: Fewer measurements than this say too little of the rest.
_FEWEST_MEASURED = 20
_USUAL = Stage.model_construct(name="a live stage with the default settings", mode="live")


def worth_of(view: View, chosen: Sequence[Chosen], lead: GateBar) -> Worth:
    """The low figures take only the proven share of tasks to be good, and every cost at its highest."""
    contract, columns, value, basis = view.state.contract, lead.columns, view.state.contract.value, list[str]()
    stage = contract.stages[-1] if contract.stages[-1].mode == "live" else _USUAL
    taken = _let_in(stage, view.state.segments, columns, chosen, basis)
    live = _live(stage, columns, taken, basis)
    tasks = live * _share_good(lead, taken, basis)
    readings = _readings(contract, stage, columns, taken, live, basis)
    handling = _handling(view, columns, taken[lead.sure[taken] == Grade.GOOD], basis)

    # In tasks' worth of a person's time. Unless the contract says, a reading takes no longer than the task would.
    per_reading: Bounds = np.array([1.0, 0.0])
    if value.reading_time is not None and handling is not None and handling.all():
        per_reading = value.reading_time / handling
    net = tasks - readings * per_reading
    hours = None if handling is None else net * handling / HOUR
    if value.per_task is not None:
        money: Bounds | None = net * float(value.per_task)
    else:
        money = None if hours is None or value.per_hour is None else hours * float(value.per_hour)
    if money is None:
        basis.append("For money, state `value.per_task` in the contract, or a handling time and `value.per_hour`.")
    else:
        asked = np.unique(np.concatenate([each.slice.tasks for each in chosen]))
        cost = _agents_cost(contract, columns, asked, basis)
        money = None if cost is None else money - cost
    return Worth(
        tasks=_rounded(tasks, 0),
        hours=None if hours is None else _rounded(hours, 1),
        money=None if money is None else _rounded(money, 2),
        currency=value.currency,
        basis=basis,
    )


def _let_in(
    stage: Stage, segments: Mapping[int, Segment], columns: TaskColumns, chosen: Sequence[Chosen], basis: list[str]
) -> Places:
    """The slices' tasks, as far as the stage lists their segments and finds their decisions sure enough."""
    taken = np.unique(np.concatenate([each.taken for each in chosen]))
    basis.append(f"The slices take on {counted(len(taken), 'task')}.")
    listed = [id for id, each in segments.items() if stage.lists(*each)]
    let_in = columns.taken_on(taken[np.isin(columns.segment[taken], listed)], stage.min_confidence or 0)
    if len(let_in) < len(taken):
        basis.append(f"The `languages`, `cohorts` and `min_confidence` of {stage.name} leave {len(let_in):,}.")
    if stage.only:
        basis.append(f"These figures hold only once {stage.name} has no `only` of its own.")
    return let_in


def _live(stage: Stage, columns: TaskColumns, taken: Places, basis: list[str]) -> float:
    share = share_picked(stage)
    basis.append(f"On {stage.name}, {percent(share)} of them go to the agent, by its `percent` and `review_percent`.")
    if stage.budget and stage.budget.actions is not None:
        # What a quiet day leaves of a budget is of no use on a busy one.
        _, by_window = np.unique((columns.at[taken] - columns.at[0]) // stage.budget.per, return_counts=True)
        if (by_window * share > stage.budget.actions).any():
            room = float(np.minimum(by_window * share, stage.budget.actions).sum())
            basis.append(f"Its budget has room for {room:,.0f}.")
            return room
    return len(taken) * share


def _share_good(lead: GateBar, taken: Places, basis: list[str]) -> Bounds:
    tally = lead.tally(taken, 0)
    at_best = max(lead.bar, 1 - tally[FAILING].sum() / max(1, tally.sum()))
    basis.append(
        f"Of those, {percent(lead.bar, 'down')} are proven to be good, and up to {percent(at_best, 'up')} may be. "
        "The others save nothing, and the harm that they may do is not counted."
    )
    return np.array([lead.bar, at_best])


def _readings(
    contract: Contract, stage: Stage, columns: TaskColumns, taken: Places, live: float, basis: list[str]
) -> float:
    """The sample of what people keep is read where no rule can tell, and some live tasks are audited."""
    compared = columns.where([each.kind in ("unchanged", "edited", "discarded") for each in columns.palette], taken)
    needing = columns.where([each.needs_reading for each in columns.palette], taken).sum() / max(1, compared.sum())
    sample = stage.read_percent / 100 if contract.draws_a_sample(stage) else 0
    readings = float((len(taken) - live) * sample * needing + live * stage.audit_percent / 100)
    if round(readings):
        time = contract.value.reading_time
        each = "at most as long as a task" if time is None else format_duration(time)
        basis.append(f"People read or audit about {counted(round(readings), 'task')}, each of which takes {each}.")
    return readings


def _handling(view: View, columns: TaskColumns, good: Places, basis: list[str]) -> Bounds | None:
    """It goes by the tasks that the agent did well, which may be the quicker ones."""
    contract, seconds = view.state.contract, OUTCOMES.c.handling_seconds
    total = func.sum(seconds) if contract.outcomes.keep == "merge" else func.min(seconds)
    query = select(OUTCOMES.c.task_id, total).where(rows_of(OUTCOMES, view.state.id), seconds.is_not(None))
    stated: dict[str, float] = dict(view.db.rows(query.group_by(OUTCOMES.c.task_id)))
    times = np.array([stated[id] for place in good.tolist() if (id := columns.ids[place]) in stated] if stated else [])
    if len(times) >= _FEWEST_MEASURED:
        margin = NormalDist().inv_cdf((1 + contract.confidence) / 2) * times.std(ddof=1) / math.sqrt(len(times))
        basis.append(f"A person takes {_minutes(times.mean())} for such a task, by {counted(len(times), 'outcome')}.")
        return np.array([max(0, times.mean() - margin), times.mean() + margin])
    if (time := contract.value.handling_time) is not None:
        basis.append(f"A person takes {_minutes(time)} for a task, by the contract's `value`.")
        return np.array([time, time])
    basis.append(
        "For hours, send `handling_seconds` with the outcomes, or state `value.handling_time` in the contract."
    )
    return None


def _agents_cost(contract: Contract, columns: TaskColumns, asked: Places, basis: list[str]) -> Bounds | None:
    """The higher cost comes first: the agent may go on deciding every task, or only those of the slices."""
    stated = columns.cost[~np.isnan(columns.cost)]
    if len(stated) >= max(1, columns.is_decided.sum() / 2):
        each, source = float(stated.mean()), "on average"
    elif contract.value.agent_cost is not None:
        each, source = float(contract.value.agent_cost), "by the contract's `value`"
    else:
        basis.append("For money, send each decision's `cost`, or state `value.agent_cost` in the contract.")
        return None
    basis.append(f"A decision costs {each:.3g} {source}. The low figure pays for one on every task.")
    return each * np.array([len(columns), len(asked)], np.float64)


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:.3g} minutes"


def _rounded(bounds: Bounds, digits: int) -> LowHigh:
    low, high = np.sort(bounds * 10**digits).round(6).tolist()
    return LowHigh(low=math.floor(low) / 10**digits, high=math.ceil(high) / 10**digits)
