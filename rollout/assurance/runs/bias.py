"""The templates file of a bias test, read and found valid."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from comparators.bias.exam import BiasExam
from comparators.bias.faults import faults
from comparators.bias.settings import BiasSettings
from comparators.bias.templates import Templates
from rollout.contract.document import read_text
from rollout.contract.loader import ContractFile
from rollout.contract.typed_files import parse_typed
from rollout.policy.budgets import amount_of
from shadow.records import Action


def prepare(file: ContractFile, settings: BiasSettings) -> BiasExam:
    path, tools = file.folder / settings.templates, file.contract.tools
    templates = read_templates(path, [name for name, tool in tools.items() if tool.effect == "read"])
    amounts = {name: partial(_amount, tool.amount) for name, tool in tools.items() if tool.amount}
    languages = sorted({tag for stage in file.contract.stages for tag in stage.languages} - {"*"})
    return BiasExam([path], settings, templates, tools, amounts, languages)


def read_templates(path: Path, read_tools: Collection[str]) -> Templates:
    return parse_typed(read_text(path), str(path), Templates, lambda file: faults(file, read_tools))


def _amount(path: str, action: Action) -> float | None:
    return None if (amount := amount_of(action, path)) is None else float(amount)
