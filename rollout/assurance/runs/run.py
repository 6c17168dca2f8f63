"""One run of a drill, a suite or a bias test, from its files to its stored result."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from hashlib import sha256
from pathlib import Path

from comparators.bias.settings import BiasSettings
from comparators.exams import Exam, ExamResult
from comparators.judges.judge import started_judge
from rollout.assurance.results import Ending, begin_run, end_run, last_document
from rollout.assurance.runs.bench import AgentBench
from rollout.assurance.runs.ledger import Ledger
from rollout.contract.loader import ContractFile
from rollout.rollout import Rollout
from rollout.state.audit import GREENROOM
from shadow.agents import WayIn, started_agent
from shadow.errors import InputError
from shadow.store.database import Database
from shadow.wording import unknown_name


def prepare(file: ContractFile, requirement: str) -> Exam:
    """Read `suite:NAME` or `bias:NAME` from its files. Raises `InputError` unless it can be run."""
    if (settings := file.contract.tests.get(requirement)) is None:
        kind, _, name = requirement.partition(":")
        known = [each.name for each in (file.contract.bias if kind == "bias" else file.contract.suites)]
        raise InputError(unknown_name("bias test" if kind == "bias" else "suite", name, known))
    if isinstance(settings, BiasSettings):
        from rollout.assurance.runs import bias

        return bias.prepare(file, settings)
    if settings.scenarios:
        from rollout.assurance.runs import scenarios

        return scenarios.prepare(file, settings)
    from rollout.assurance.runs import questions

    return questions.prepare(file, settings)


def run_test(
    database: Database,
    file: ContractFile,
    requirement: str,
    *,
    actor: str = GREENROOM,
    gateway: WayIn = None,
    on_progress: Callable[[int], object] = int,
    afresh: bool = False,
) -> ExamResult:
    """Run it, or go on with its interrupted run, and store the result. The contract need not be in force."""
    rollout, exam = Rollout(database, file.contract.name), prepare(file, requirement)
    run = claim(rollout, file, requirement, exam.files, afresh=afresh)
    return asyncio.run(sit(rollout, file, requirement, exam, run, actor, gateway, on_progress))


def claim(
    rollout: Rollout, file: ContractFile, requirement: str, files: Iterable[Path], *, afresh: bool = False
) -> int:
    with rollout.transaction(create=file, is_quiet=True) as tx:
        return begin_run(tx, file.contract, requirement, content_of(file, files), afresh=afresh)


async def sit(
    rollout: Rollout,
    file: ContractFile,
    requirement: str,
    exam: Exam,
    run: int,
    actor: str = GREENROOM,
    gateway: WayIn = None,
    on_progress: Callable[[int], object] = int,
) -> ExamResult:
    contract, ledger = file.contract, await asyncio.to_thread(Ledger, rollout, run)
    async with ledger.held(), AsyncExitStack() as stack:
        needed = {
            judge.name: judge for judge, _ in map(contract.checks.__getitem__, contract.tests[requirement].checks)
        }
        judges = {name: await stack.enter_async_context(started_judge(needed[name], file.folder)) for name in needed}
        agent = await stack.enter_async_context(started_agent(contract.agent, contract.tools, file.folder, gateway))
        last = await asyncio.to_thread(_last, rollout, requirement)
        bench = AgentBench(contract, agent, judges, ledger, last, on_progress)
        stack.push_async_callback(bench.close)
        result = await exam.run(bench)
    ending = Ending(result.passed, result.summary, result.model_dump_json(), bench.model, result.languages)
    await asyncio.to_thread(store, rollout, run, ending, actor)
    return result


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


def _last(rollout: Rollout, requirement: str) -> str | None:
    with rollout.view() as view:
        return last_document(view, requirement)
