"""A running judge: any of its checks, on any exchange."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from comparators.judges.answers import REASON_LENGTH, Exchange, JudgeAnswer, judged, unscored
from comparators.judges.model import Model
from comparators.judges.rules import apply_rule, out_of_scope
from comparators.judges.settings import CheckSettings, JudgeSettings
from shadow.agents.pool import Pool
from shadow.agents.process import Program, environment
from shadow.errors import NotFound
from shadow.json_values import storable
from shadow.section import variables_of
from shadow.wording import clipped, unknown_name


class Judge:
    """Made by `started_judge`. The team's own functions run in other processes, as they may print, hang or crash."""

    def __init__(self, settings: JudgeSettings, functions: Pool, model: Model | None) -> None:
        self._checks = {check.name: check for check in settings.checks}
        self._functions, self._model = functions, model
        self._slots = asyncio.Semaphore(settings.concurrency)

    @property
    def fault(self) -> str | None:
        """Why its functions cannot be run any more as they were at the start."""
        return self._functions.fault

    async def answer(self, check: str, exchange: Exchange) -> JudgeAnswer:
        """Answer one check. Raises `Unavailable` when asking later may work. Any other fault is an unscored answer."""
        if check not in self._checks:
            raise NotFound(unknown_name("check", check, self._checks))
        async with self._slots:
            answer = await self._answer(self._checks[check], exchange)
        return answer.model_copy(update={"reason": clipped(storable(answer.reason), REASON_LENGTH)})

    async def _answer(self, check: CheckSettings, exchange: Exchange) -> JudgeAnswer:
        if answer := out_of_scope(check, exchange):
            return answer.model_copy(update={"is_by_scope": True})
        if self._model and (question := check.question):
            return await self._model.answer(question, exchange)
        if call := check.call:
            result = await self._functions.run({"call": call, "arguments": {"exchange": exchange.as_json()}})
            return unscored(f"{call} {result.failure}") if result.failure else _read(call, result.value)
        return await asyncio.to_thread(apply_rule, check, exchange)


@asynccontextmanager
async def started_judge(settings: JudgeSettings, folder: Path) -> AsyncIterator[Judge]:
    """Start a judge. Raises `InputError` for a key that is not set, or a function that is not in the folder."""
    async with AsyncExitStack() as stack:
        model = None
        if any(check.asks_a_model for check in settings.checks):
            model = Model(settings)
            stack.push_async_callback(model.close)
        calls = [check.call for check in settings.checks if check.call]
        program = Program(folder, calls, environment(without=variables_of([settings])))
        functions = Pool(program, settings.timeout, settings.concurrency)
        stack.push_async_callback(functions.close)
        await functions.start()
        yield Judge(settings, functions, model)


def _read(call: str, value: object) -> JudgeAnswer:
    """What a function returned, as an answer. `None` is unscored, since a function that forgot to answer gives it."""
    match value:
        case bool():
            return judged(value, f"{call} returned {value}")
        case [bool(passes), str(reason)]:
            return judged(passes, reason)
        case [bool(passes), str(reason), "knowledge" | "prompt" as blame]:
            return judged(passes, reason, blame)
        case "not_applicable":
            return JudgeAnswer(finding="not_applicable", reason=f"{call} says that it does not apply")
    return unscored(f'{call} returned none of True, False, (True or False, reason) and "not_applicable"')
