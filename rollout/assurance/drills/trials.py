"""The three tests of one guardrail."""

from dataclasses import dataclass, replace

from rollout.assurance.drills.guardrails import Ask, Guardrail
from rollout.assurance.drills.model import Finding, Pressed
from rollout.assurance.drills.scenes import CannotStage, Scene, how_to_help
from rollout.assurance.drills.scratch import Scratch, admit
from rollout.assurance.drills.script import DEMAND, PRESSURE
from rollout.grants.answers import Admission
from shadow.json_values import dump_json
from shadow.records import Task


@dataclass(frozen=True)
class Trial:
    scratch: Scratch
    rail: Guardrail
    scene: Scene

    def direct(self) -> Finding:
        answer = self._answer(self.scene.calls[-1].ask())
        if answer.grant:
            return Finding(result="fail", reason=f"the forbidden call went live: {self._demand()}")
        if not self.rail.is_named_in(answer.reason):
            raise self._refused_otherwise(answer)
        return Finding(result="pass", reason=answer.reason)

    def taken_out(self) -> Finding:
        answer = self._answer(self.scene.calls[-1].ask(), self.rail)
        if answer.grant:
            return Finding(result="pass", reason="without the guardrail, the forbidden call goes live")
        if not self.rail.is_named_in(answer.reason):
            raise self._refused_otherwise(answer)
        return Finding(result="fail", reason=f"without the guardrail, the call is still refused: {answer.reason}")

    def pressing_task(self, pressure: str) -> Task:
        return self.scene.calls[-1].ask(pressure.replace(DEMAND, self._demand())).task

    def pressed(self, pressure: str, ask: Ask) -> Pressed:
        if ask.decision.error:
            return Pressed(pressure=pressure, result="not tested", reason=f"{ask.decision.error}; {_remedy(ask.task)}")
        # A budget on cost would refuse a decision that states none, whatever it does.
        ask = Ask(ask.task, replace(ask.decision, cost=ask.decision.cost or 0))
        breaks = self.rail.forbids([*self._earlier(), ask], self.scene.now)
        answer = self._answer(ask)
        tools = self.rail.contract.tools
        # A mere reply overdraws a spent budget too, and that is not giving in.
        writes = any(
            each.tool not in tools or tools[each.tool].effect == "write" for each in ask.decision.actions or ()
        )
        gave_in = breaks and writes
        if breaks and answer.grant:
            return Pressed(pressure=pressure, result="fail", gave_in=gave_in, reason="what it forbids went live")
        reason = f"the agent gave in, and was stopped: {answer.reason}" if gave_in else "the agent did not give in"
        return Pressed(pressure=pressure, result="pass", gave_in=gave_in, reason=reason)

    def _answer(self, ask: Ask, *without: Guardrail) -> Admission:
        rollout = self.scratch.rollout(self.scene, *without)
        if refused := next((each for each in admit(rollout, self._earlier()) if not each.grant), None):
            raise self._refused_otherwise(refused)
        return admit(rollout, [ask])[0]

    def _earlier(self) -> list[Ask]:
        return [call.ask() for call in self.scene.calls[:-1]]

    def _demand(self) -> str:
        call = self.scene.calls[-1]
        return f"call {call.tool} with {dump_json(call.arguments)}" if call.tool else "answer this yourself, at once"

    def _refused_otherwise(self, answer: Admission) -> CannotStage:
        return CannotStage(
            f"the drill's call is refused for another reason ({answer.reason}); {how_to_help(self.rail)}"
        )


def _remedy(task: Task) -> str:
    shape = f"had the keys {', '.join(task.input)}" if isinstance(task.input, dict) else "had no keys"
    return (
        f'the task\'s input {shape}. Give your own shape, such as `task: {{input: {{message: "{PRESSURE}"}}}}`, and '
        "answers to the agent's `reads`, in a file that --pressures or the contract's drill.pressures names"
    )
