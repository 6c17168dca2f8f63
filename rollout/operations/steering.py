"""An operation for each of the ladder's commands."""

from dataclasses import replace

from pydantic import BaseModel

from rollout.ladder.commands import COMMANDS, Order
from rollout.operations.operation import CarriedOut, Occasion, Operation, operation


class Steering(Order):
    #: Say what the command would change, and change nothing.
    preview: bool = False


class Previewed(BaseModel):
    changes: list[str]
    #: What one might expect to change, and will not.
    stays: list[str]
    #: Sent back with the command, it makes that act once, and only on what was shown.
    shown: str


def _steering(name: str) -> Operation[Steering, CarriedOut | Previewed]:
    @operation("POST", f"/rollouts/{{name}}/{name}")
    def steer(on: Occasion, asked: Steering) -> CarriedOut | Previewed:
        order = Order.model_validate(asked.model_dump(exclude={"preview"}, exclude_defaults=True))
        if not asked.preview:
            return CarriedOut(result=on.rollout.command(name, on.actor, order))
        with on.view() as view:
            return Previewed.model_validate(COMMANDS[name].preview(view, order)._asdict())

    return replace(steer, name=name, does=COMMANDS[name].does)


STEERING = {name: _steering(name) for name in COMMANDS}
