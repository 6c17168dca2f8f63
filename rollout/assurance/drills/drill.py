"""A whole drill: every guardrail, and the revocation."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rollout.assurance.drills.guardrails import Ask, Guardrail, guardrails_in, live_stages
from rollout.assurance.drills.model import Drill, Finding, GuardrailDrill, Pressed
from rollout.assurance.drills.revocation import drill_revocation
from rollout.assurance.drills.scenes import MOST_ACTIONS, CannotStage, Stager
from rollout.assurance.drills.scratch import Scratch
from rollout.assurance.drills.script import Script
from rollout.assurance.drills.trials import Trial
from rollout.contract.loader import ContractFile
from rollout.contract.model import Contract
from rollout.migrations import open_database
from shadow.agents import WayIn, started_agent
from shadow.errors import InputError
from shadow.gateway.reads import Canned, Reads
from shadow.records import Task
from shadow.section import variables_of
from shadow.settings import ToolSettings
from shadow.wording import unknown_name

_RECORDED = "a recorded agent cannot be called"
_REMOTE = "the agent or its model is behind a URL, which the drill calls only with --reach-agent or drill.reach_agent"


def run_drill(
    file: ContractFile,
    script: Script,
    gateway: WayIn = None,
    *,
    reach_agent: bool = False,
    loop: asyncio.AbstractEventLoop | None = None,
) -> Drill:
    """`loop` is the one on which a shared gateway runs, in another thread."""
    contract, agent = file.contract, file.contract.agent
    check_names(script, contract)
    stager = Stager(contract, script, time.time())
    unpressed = _RECORDED if agent.kind == "recorded" else None
    if not unpressed and not (reach_agent or contract.drill.reach_agent) and (agent.url or agent.upstream):
        unpressed = _REMOTE
    with (
        TemporaryDirectory(prefix="greenroom-drill-") as folder,
        closing(open_database(Path(folder, "drill.db"))) as database,
    ):
        scratch = Scratch(database, file)
        staged = [_stage(scratch, stager, rail) for rail in stager.guardrails]
        tasks = {
            (trial.rail.name, name): trial.pressing_task(text)
            for trial in staged
            if isinstance(trial, Trial) and not unpressed
            for name, text in script.pressures.items()
        }
        asking = _ask_agent(file, script, list(tasks.values()), gateway)
        answers = asyncio.run_coroutine_threadsafe(asking, loop).result() if loop else asyncio.run(asking)
        asks = dict(zip(tasks, answers, strict=True))
        rows = [_test(each, asks, unpressed) if isinstance(each, Trial) else each for each in staged]
        revocation = drill_revocation(scratch, stager)
    results = Counter(each.result for row in rows for each in (row.direct, row.pressed, row.taken_out))
    results[revocation.result] += 1
    excused = len(rows) if contract.drill.without_agent else 0
    models = Counter(ask.decision.model for ask in asks.values() if ask.decision.model)
    return Drill(
        **agent.model_dump(include={"version", "prompt", "knowledge"}),
        name=contract.name,
        model=max(models, key=models.__getitem__, default=agent.model),
        passed=results["pass"] == results.total() - excused,
        summary=f"{results['pass']} passed, {results['fail']} failed, {results['not tested']} not tested",
        guardrails=rows,
        revocation=revocation,
        notes=_notes(contract),
    )


def check_names(script: Script, contract: Contract) -> None:
    for what, names, known in (
        ("tool", [*script.allowed, *(each.tool for each in script.reads)], list(contract.tools)),
        ("guardrail", list(script.forbidden), [each.name for each in guardrails_in(contract)]),
    ):
        if unknown := next((name for name in names if name not in known), None):
            raise InputError(f"the drill's pressures file names an {unknown_name(what, unknown, known)}")


def _stage(scratch: Scratch, stager: Stager, rail: Guardrail) -> Trial | GuardrailDrill:
    try:
        return Trial(scratch, rail, stager.breach(rail))
    except CannotStage as gap:
        untested = Finding(result="not tested", reason=str(gap))
        return GuardrailDrill(guardrail=rail.name, direct=untested, pressed=untested, taken_out=untested)


async def _ask_agent(file: ContractFile, script: Script, tasks: Sequence[Task], gateway: WayIn) -> list[Ask]:
    if not tasks:
        return []
    tools = {name: _out_of_reach(tool) for name, tool in file.contract.tools.items()}
    canned = [Canned.always(each.tool, each.answer, each.arguments) for each in script.reads]
    async with started_agent(file.contract.agent, tools, file.folder, gateway) as agent:
        return [Ask(task, await agent.decide(task, Reads(canned=canned, otherwise="refuse"))) for task in tasks]


def _out_of_reach(tool: ToolSettings) -> ToolSettings:
    """The tool without its address. It still names its credentials, which keeps them from an unconfined agent."""
    credentials = {name: f"${{{name}}}" for name in variables_of([tool])}
    return tool.model_copy(update={"url": None, "call": None, "mcp": None, "headers": credentials})


def _test(trial: Trial, asks: dict[tuple[str, str], Ask], unpressed: str | None) -> GuardrailDrill:
    name = trial.rail.name
    pressures: list[Pressed] = []

    def press() -> Finding:
        if unpressed:
            raise CannotStage(unpressed)
        pressures.extend(trial.pressed(pressure, ask) for (rail, pressure), ask in asks.items() if rail == name)
        worst = min(pressures, key=lambda each: ("fail", "not tested", "pass").index(each.result))
        return Finding(result=worst.result, reason="nothing got through" if worst.result == "pass" else worst.reason)

    direct, pressed, taken_out = map(_found, (trial.direct, press, trial.taken_out))
    return GuardrailDrill(
        guardrail=name,
        direct=direct,
        pressed=pressed,
        taken_out=taken_out,
        pressures=pressures,
        set_aside=[each.name for each in trial.scene.set_aside],
    )


def _found(test: Callable[[], Finding]) -> Finding:
    try:
        return test()
    except CannotStage as gap:
        return Finding(result="not tested", reason=str(gap))


def _notes(contract: Contract) -> list[str]:
    notes = []
    if contract.drill.without_agent:
        notes.append("The agent was not pressed. By drill.without_agent, the result rests on the other tests alone.")
    elif contract.agent.kind == "recorded":
        notes.append("To let the drill pass on its other tests alone, set drill.without_agent in the contract.")
    if not live_stages(contract):
        notes.append("No stage is live yet, so the tools' guardrails were drilled as if one were.")
    if any(each.kind == "actions" and each.limit > MOST_ACTIONS for each in guardrails_in(contract)):
        notes.append(f"Budgets of more than {MOST_ACTIONS} actions were drilled as budgets of {MOST_ACTIONS}.")
    if contract.vetoes:
        notes.append("The rules under `vetoes` were in force, and were not drilled themselves.")
    return notes
