"""What people have to read beside the proofs, and what the plan takes for granted about readings."""

from collections.abc import Iterator

from rollout.contract.model import Contract, Stage
from rollout.planning.rates import Rates
from rollout.planning.supply import share_kept, shows_drafts
from rollout.policy.gates import percent


def sample_per_day(contract: Contract, stage: Stage, rates: Rates, per_day: float) -> float:
    """The readings that a segment's sample takes. Only a task that a person did has a reply to compare."""
    if not contract.draws_a_sample(stage):
        return 0
    drawn = per_day * share_kept(stage) * rates.coverage * stage.read_percent / 100
    return drawn * rates.to_read(are_seen=shows_drafts(contract, stage))


def about_readings(contract: Contract, rates: Rates) -> Iterator[str]:
    stages = [stage for stage in contract.stages if any(gate.measure.is_read for gate in contract.gates_of(stage))]
    if hidden := [stage.name for stage in stages if not shows_drafts(contract, stage)]:
        yield f"On {' and '.join(hidden)}, people write their own words, so each reply needs a reading."
    if len(hidden) < len(stages):
        default = " (the default of --reworded)" if rates.reworded is None else ""
        yield f"Where people see the drafts, they reword {percent(rates.to_read(are_seen=True))} of them{default}."
    if stages:
        yield "People read what `greenroom queue` hands out at once. A stage waits for as long as they do not."
    if stages and contract.reader:
        yield "People do every reading. Once the model is certified, they need only read the sample."
