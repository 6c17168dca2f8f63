"""Running again what the stages require, once a change or an incident has made its result stale."""

import asyncio
import logging
import time
from contextlib import suppress

from rollout.assurance.requirements import is_due
from rollout.assurance.results import Conditions, begin_run
from rollout.assurance.runs.exams import prepare
from rollout.assurance.runs.run import Runner, content_of
from rollout.contract.loader import ContractFile
from rollout.ladder.revisions import is_revised
from rollout.rollout import Rollout
from shadow.errors import InputError, Refused, Unavailable
from shadow.gateway.server import GatewayServer
from shadow.times import MINUTE

log = logging.getLogger(__name__)

_LOOK_EVERY = 2.0
_WAIT_AFTER_A_FAULT = MINUTE


class Renewer:
    """Runs whatever is due. Any number of replicas may have one, since each run is claimed in the database."""

    def __init__(self, rollout: Rollout, file: ContractFile, gateway: GatewayServer) -> None:
        """Raises `InputError` if the files of a required test are not valid."""
        self._rollout, self._file, self._gateway = rollout, file, gateway
        self._files = {each: prepare(file, each).files for each in file.contract.required}
        self._not_before: dict[str, float] = {}

    async def run(self, stop: asyncio.Event) -> None:
        """Go on until `stop`. A run that it cuts short keeps its answers, and the next replica takes it up."""
        renewing = asyncio.create_task(self._keep_renewing())
        await stop.wait()
        renewing.cancel()
        with suppress(asyncio.CancelledError):
            await renewing

    async def _keep_renewing(self) -> None:
        while self._files:
            for requirement in self._files:
                if time.monotonic() < self._not_before.get(requirement, 0):
                    continue
                try:
                    await self._renew(requirement)
                except Refused:
                    continue  # Another replica has it.
                except Exception as error:
                    is_known = isinstance(error, (InputError, Unavailable))
                    log.warning("%s cannot be run just now: %s", requirement, error, exc_info=not is_known)
                    self._not_before[requirement] = time.monotonic() + _WAIT_AFTER_A_FAULT
            await asyncio.sleep(_LOOK_EVERY)

    async def _renew(self, requirement: str) -> None:
        rollout, file = self._rollout, self._file
        if (run := await asyncio.to_thread(self._claim, requirement)) is None:
            return
        log.info("%s: running %s on %s", rollout.name, requirement, file.contract.agent.version)
        exam = await asyncio.to_thread(prepare, file, requirement)
        result = await Runner(rollout, file, requirement, self._gateway).complete(exam, run)
        log.info("%s: %s has ended: %s", rollout.name, requirement, result.summary)

    def _claim(self, requirement: str) -> int | None:
        content = content_of(self._file, self._files[requirement])
        with self._rollout.view() as view:
            if is_revised(view, self._file):
                return None
            # While a loosening waits for approval, a run on the file's terms would count for nothing.
            if Conditions.of(view.state.contract, requirement) != Conditions.of(self._file.contract, requirement):
                return None
            if not is_due(view, requirement, content):
                return None
        with self._rollout.transaction() as tx:
            return (
                begin_run(tx, self._file.contract, requirement, content) if is_due(tx, requirement, content) else None
            )
