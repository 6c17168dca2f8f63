"""One run of a drill, a suite or a bias test: claim it in the store, put it to the agent, and store its result."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from comparators.exams import Exam, ExamResult
from comparators.judges.judge import started_judge
from rollout.assurance.drills.drill import DrillExam
from rollout.assurance.drills.results import Drill
from rollout.assurance.results import Ending, begin_run, end_run, last_document
from rollout.assurance.runs.bench import AgentBench
from rollout.assurance.runs.ledger import Ledger
from rollout.contract.loader import ContractFile
from rollout.rollout import Rollout
from rollout.state.actors import GREENROOM
from shadow.agents import WayIn, started_agent
from shadow.errors import InputError


@dataclass(frozen=True)
class Runner:
    """Runs one requirement on the agent of a contract file. The contract need not be in force."""

    rollout: Rollout
    file: ContractFile
    #: `drill`, `suite:NAME` or `bias:NAME`.
    requirement: str
    gateway: WayIn = None
    actor: str = GREENROOM
    #: Called with 1 for each reply of the agent in a suite or a bias test.
    on_progress: Callable[[int], object] = int

    def run(self, exam: Exam | DrillExam, *, afresh: bool = False) -> ExamResult | Drill:
        """Run it, or go on with its interrupted run, and store the result."""
        run = claim(self.rollout, self.file, self.requirement, exam.files, afresh=afresh)
        return asyncio.run(self.complete(exam, run))

    async def complete(self, exam: Exam | DrillExam, run: int) -> ExamResult | Drill:
        """Carry out a run that has been claimed, and store the result."""
        result: ExamResult | Drill
        ledger = await asyncio.to_thread(Ledger, self.rollout, run)
        async with ledger.held():
            if isinstance(exam, DrillExam):  # It starts the agent itself, with every tool out of reach.
                result = await exam.run(self.gateway)
                model, languages = result.model, None
            else:
                async with self._started_bench(ledger) as bench:
                    result = await exam.run(bench)
                model, languages = bench.model, result.languages
        ending = Ending(result.passed, result.summary, result.model_dump_json(), model, languages)
        await asyncio.to_thread(store, self.rollout, run, ending, self.actor)
        return result

    @asynccontextmanager
    async def _started_bench(self, ledger: Ledger) -> AsyncIterator[AgentBench]:
        contract, folder = self.file.contract, self.file.folder
        checks = contract.tests[self.requirement].checks
        needed = {judge.name: judge for judge, _ in map(contract.checks.__getitem__, checks)}
        async with AsyncExitStack() as stack:
            judges = {name: await stack.enter_async_context(started_judge(needed[name], folder)) for name in needed}
            agent = await stack.enter_async_context(started_agent(contract.agent, contract.tools, folder, self.gateway))
            bench = AgentBench(contract, agent, judges, ledger, await asyncio.to_thread(self._last), self.on_progress)
            stack.push_async_callback(bench.close)
            yield bench

    def _last(self) -> str | None:
        with self.rollout.view() as view:
            return last_document(view, self.requirement)


def claim(
    rollout: Rollout, file: ContractFile, requirement: str, files: Iterable[Path], *, afresh: bool = False
) -> int:
    """Begin a run or take up an interrupted one, and give its id. It makes the rollout if there is none."""
    with rollout.transaction(create=file, is_quiet=True) as tx:
        return begin_run(tx, file.contract, requirement, content_of(file, files), afresh=afresh)


def store(rollout: Rollout, run: int, ending: Ending, actor: str = GREENROOM) -> None:
    with rollout.transaction(is_quiet=True) as tx:
        end_run(tx, run, ending, actor)


def content_of(file: ContractFile, files: Iterable[Path]) -> str:
    """A hash of a test's files and the agent's instructions, which can change while the contract stays the same."""
    instructions = file.contract.agent.instructions_file
    content = sha256()
    for path in (*files, *([file.folder / instructions] if instructions else ())):
        try:
            content.update(sha256(path.read_bytes()).digest())
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return content.hexdigest()[:32]
