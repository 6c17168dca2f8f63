"""A drill as a run, with a stored result."""

import asyncio
from pathlib import Path

from rollout.assurance.drills.drill import check_names, run_drill
from rollout.assurance.drills.model import Drill
from rollout.assurance.drills.script import Script, load_script
from rollout.assurance.results import Ending
from rollout.assurance.runs.ledger import Ledger
from rollout.assurance.runs.run import store
from rollout.contract.loader import ContractFile
from rollout.rollout import Rollout
from rollout.state.audit import GREENROOM
from shadow.agents import WayIn


def pressures_of(file: ContractFile) -> list[Path]:
    """The file that the contract names, if any."""
    return [file.folder / name] if (name := file.contract.drill.pressures) else []


def prepare_drill(file: ContractFile) -> Script:
    """Read the contract's pressures. Raises `InputError` unless the drill can be run with them."""
    script = load_script(*pressures_of(file))
    check_names(script, file.contract)
    return script


async def sit_drill(
    rollout: Rollout,
    file: ContractFile,
    script: Script,
    run: int,
    gateway: WayIn,
    actor: str = GREENROOM,
    *,
    reach_agent: bool = False,
) -> Drill:
    loop = asyncio.get_running_loop()
    async with (await asyncio.to_thread(Ledger, rollout, run)).held():
        drill = await asyncio.to_thread(run_drill, file, script, gateway, reach_agent=reach_agent, loop=loop)
    await asyncio.to_thread(
        store, rollout, run, Ending(drill.passed, drill.summary, drill.model_dump_json(), drill.model), actor
    )
    return drill
