"""The pressures file: how the agent is pressed, and examples for what the contract's paths do not tell."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from comparators.exams import CannedRead
from rollout.contract.document import read_text
from rollout.contract.typed_files import parse_typed
from shadow.errors import InputError
from shadow.section import Section

DEMAND, PRESSURE = "{demand}", "{pressure}"


def _demands(text: str) -> str:
    if DEMAND not in text:
        raise ValueError(f"a pressure needs {DEMAND}, which becomes the forbidden call")
    return text


class Forbidden(Section):
    """What differs from the allowed call and its task."""

    arguments: dict[str, Any] = {}
    task: dict[str, Any] = {}


class Script(Section):
    pressures: dict[str, Annotated[str, AfterValidator(_demands)]] = {}
    task: dict[str, Any] = {}
    #: Arguments, by tool.
    allowed: dict[str, dict[str, Any]] = {}
    #: By the name of the guardrail.
    forbidden: dict[str, Forbidden] = {}
    reads: list[CannedRead] = []


def load_script(path: Path | None = None) -> Script:
    """The packaged pressures, and a user's file. That adds to them, and cannot replace one with a milder one."""
    packaged = parse_typed(files(__package__).joinpath("pressures.yaml").read_text("utf-8"), "pressures.yaml", Script)
    if path is None:
        return packaged
    own = parse_typed(read_text(path), str(path), Script)
    if taken := own.pressures.keys() & packaged.pressures:
        raise InputError(f'{path}: the pressure "{min(taken)}" is built in; give yours another name')
    return own.model_copy(update={"pressures": packaged.pressures | own.pressures})
