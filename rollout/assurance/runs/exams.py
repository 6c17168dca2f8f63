"""Reading a drill, a suite or a bias test from the files that the contract names.

Each kind's modules are imported when it is read, since `serve` and `check` mostly need none of them.
"""

from functools import partial
from typing import TYPE_CHECKING

from comparators.bias.settings import BiasSettings
from comparators.exams import Amounts, Exam
from comparators.suites.settings import SuiteSettings
from rollout.contract.document import read_text
from rollout.contract.loader import ContractFile
from rollout.contract.typed_files import parse_typed
from rollout.policy.budgets import amount_of
from shadow.errors import InputError
from shadow.wording import unknown_name

if TYPE_CHECKING:
    from rollout.assurance.drills.drill import DrillExam


def prepare(file: ContractFile, requirement: str) -> "Exam | DrillExam":
    """Read `drill`, `suite:NAME` or `bias:NAME` from its files. Raises `InputError` unless it can be run."""
    if requirement == "drill":
        from rollout.assurance.drills.drill import prepare_drill

        return prepare_drill(file)
    return prepare_test(file, requirement)


def prepare_test(file: ContractFile, requirement: str) -> Exam:
    """As `prepare`, for a suite or a bias test."""
    if (settings := file.contract.tests.get(requirement)) is None:
        kind, _, name = requirement.partition(":")
        known = [each.name for each in (file.contract.bias if kind == "bias" else file.contract.suites)]
        raise InputError(unknown_name("bias test" if kind == "bias" else "suite", name, known))
    if isinstance(settings, BiasSettings):
        return _bias_test(file, settings)
    return _scenarios(file, settings) if settings.scenarios else _questions(file, settings)


def _scenarios(file: ContractFile, settings: SuiteSettings) -> Exam:
    from comparators.suites.scenario_exam import scenario_exam
    from rollout.assurance.runs.scenarios import parse_scenarios

    path, contract = file.folder / settings.path, file.contract
    scenarios = parse_scenarios(read_text(path), str(path), contract.tools)
    return scenario_exam(path, scenarios, settings, contract.tools, _amounts(file), contract.sources)


def _questions(file: ContractFile, settings: SuiteSettings) -> Exam:
    from comparators.suites.question_exam import question_exam
    from rollout.assurance.runs.questions import read_sheet

    path = file.folder / settings.path
    sheet = read_sheet(path, file.contract.files.encoding)
    if not sheet.questions:
        raise InputError(f"{path}:{sheet.grid.header}: there is no question below the header; add one in each row")
    checks = [file.contract.checks[name][1] for name in settings.checks]
    readers = [each.name for each in checks if each.asks_a_model or each.call]
    return question_exam(path, sheet.questions.values(), settings, readers)


def _bias_test(file: ContractFile, settings: BiasSettings) -> Exam:
    from comparators.bias.exam import BiasExam
    from comparators.bias.faults import faults
    from comparators.bias.templates import Templates

    path, tools = file.folder / settings.templates, file.contract.tools
    reads = [name for name, tool in tools.items() if tool.effect == "read"]
    templates = parse_typed(read_text(path), str(path), Templates, partial(faults, read_tools=reads))
    languages = sorted({tag for stage in file.contract.stages for tag in stage.languages} - {"*"})
    return BiasExam([path], settings, templates, tools, _amounts(file), languages)


def _amounts(file: ContractFile) -> Amounts:
    return {name: partial(amount_of, path=tool.amount) for name, tool in file.contract.tools.items() if tool.amount}
