"""A running judge: any of its checks, on any exchange."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from comparators.judges.answers import REASON_LENGTH, Exchange, JudgeAnswer
from comparators.judges.functions import Functions
from comparators.judges.model import Model
from comparators.judges.rules import apply_rule, out_of_scope
from comparators.judges.settings import CheckSettings, JudgeSettings
from shadow.errors import NotFound
from shadow.gateway.endpoint import new_client
from shadow.json_values import storable
from shadow.wording import clipped, unknown_name


class Judge:
    def __init__(self, settings: JudgeSettings, functions: Functions, model: Model | None) -> None:
        self._checks = {check.name: check for check in settings.checks}
        self._functions, self._model = functions, model
        self._slots = asyncio.Semaphore(settings.concurrency)

    @property
    def fault(self) -> str | None:
        """Why its functions cannot be run any more as they were at the start."""
        return self._functions.fault

    async def answer(self, check: str, exchange: Exchange) -> JudgeAnswer:
        """Raises `Unavailable` when asking later may work. Any other fault is an unscored answer."""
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
        if check.call:
            return await self._functions.answer(check.call, exchange)
        return await asyncio.to_thread(apply_rule, check, exchange)


@asynccontextmanager
async def started_judge(settings: JudgeSettings, folder: Path) -> AsyncIterator[Judge]:
    """Raises `InputError` for a key that is not set, or a function that cannot be imported from the folder."""
    async with AsyncExitStack() as stack:
        model = None
        if any(check.asks_a_model for check in settings.checks):
            model = Model(settings, await stack.enter_async_context(new_client()))
        functions = Functions(settings, folder)
        stack.push_async_callback(functions.close)
        await functions.start()
        yield Judge(settings, functions, model)
