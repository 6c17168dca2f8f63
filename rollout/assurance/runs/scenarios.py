"""A file of scenarios, read and found valid."""

from functools import partial

from comparators.suites.scenario import ScenarioFile
from comparators.suites.scenario_exam import ScenarioExam
from comparators.suites.scenario_faults import faults_in
from comparators.suites.settings import SuiteSettings
from rollout.contract.document import read_text
from rollout.contract.loader import ContractFile
from rollout.contract.typed_files import parse_typed
from rollout.policy.budgets import amount_of


def prepare(file: ContractFile, settings: SuiteSettings) -> ScenarioExam:
    assert settings.scenarios is not None
    path, tools = file.folder / settings.scenarios, file.contract.tools
    scenarios = parse_typed(read_text(path), str(path), ScenarioFile, partial(faults_in, tools=tools), "scenarios")
    amounts = {name: partial(amount_of, path=tool.amount) for name, tool in tools.items() if tool.amount}
    exam = ScenarioExam(scenarios, settings, [path], tools, amounts, file.contract.sources)
    settings.check_gates(exam.rules)
    return exam
