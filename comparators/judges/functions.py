"""Checks that are the team's own Python functions. They run in workers, since they may print, hang or crash."""

from pathlib import Path

from comparators.judges.answers import Exchange, JudgeAnswer, judged, unscored
from comparators.judges.settings import JudgeSettings
from shadow.agents.pool import Pool
from shadow.agents.process import Program
from shadow.agents.readers import environment
from shadow.section import variables_of


class Functions:
    def __init__(self, settings: JudgeSettings, folder: Path) -> None:
        calls = [check.call for check in settings.checks if check.call]
        program = Program(folder, calls, environment(without=variables_of([settings])))
        self._pool = Pool(program, settings.timeout, settings.concurrency)

    @property
    def fault(self) -> str | None:
        return self._pool.fault

    async def start(self) -> None:
        await self._pool.start()

    async def answer(self, call: str, exchange: Exchange) -> JudgeAnswer:
        result = await self._pool.run({"call": call, "arguments": {"exchange": exchange.as_json()}})
        return unscored(f"{call} {result.failure}") if result.failure else _read(call, result.value)

    async def close(self) -> None:
        await self._pool.close()


def _read(call: str, value: object) -> JudgeAnswer:
    """`None` is what a function gives that forgot to answer, so it does not stand for "not applicable"."""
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
