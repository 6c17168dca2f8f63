"""From a YAML file, or a stored revision, to a valid contract. Every fault is an `InputError`."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from consumers.files.content import OLD_WORKBOOK, ZIP
from rollout.contract.consistency import inconsistencies
from rollout.contract.document import CONTRACT_BYTES, decoded, read_document, typing_slip
from rollout.contract.faults import Fault, fault_of
from rollout.contract.hazards import hazards
from rollout.contract.model import Contract
from rollout.contract.secrets import literal_secrets
from shadow.errors import InputError

_TOO_LARGE = f"larger than the limit of {CONTRACT_BYTES // 1024} KiB for a contract"
_IS_YAML = "a contract is YAML text, such as `greenroom init` writes, and records go after --tasks"
_TABLE = re.compile(r'sep=|"?\w[\w .]*"?[,;\t|][^:\n]*\n|\{".*\}\n\{"')


@dataclass(frozen=True, slots=True)
class ContractFile:
    contract: Contract
    #: The YAML as plain JSON values, with `${ENV}` unexpanded. This is what a revision stores.
    document: dict[str, Any]
    #: Where a Python agent is imported from.
    folder: Path
    path: Path | None = None
    #: The file's time of modification.
    written_at: float | None = field(default=None, compare=False)


def load_contract(path: Path) -> ContractFile:
    """Read and check a contract file. An `InputError` names the first fault, with its line."""
    text, written_at = read_contract(path)
    return replace(parse_contract(text, str(path), path.absolute().parent), path=path, written_at=written_at)


def read_contract(path: Path) -> tuple[str, float]:
    """A contract file's text, and its time of modification."""
    try:
        with path.open("rb") as file:
            raw, written_at = file.read(CONTRACT_BYTES + 1), os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file; `greenroom init` writes a contract") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return _text(raw, path), written_at


def _text(raw: bytes, path: Path) -> str:
    if raw.startswith((ZIP, OLD_WORKBOOK)):
        raise InputError(f"{path}: this is a spreadsheet or another office document; {_IS_YAML}")
    if len(raw) > CONTRACT_BYTES:
        raise InputError(f"{path}: {_TOO_LARGE}")
    text = decoded(raw, path)
    if _TABLE.match(text):
        raise InputError(f"{path}: this is a table or a file of records; {_IS_YAML}")
    return text


def parse_contract(text: str, name: str = "contract.yaml", folder: Path = Path()) -> ContractFile:
    document = read_document(text.removeprefix("\ufeff"), name)
    try:
        contract = _validate(document.values)
        if hazard := next(hazards(contract, document.values), None):
            raise hazard
        return ContractFile(contract, document.values, folder)
    except Fault as fault:
        line = document.line_of(fault.keys)
        raise InputError(f"{name}:{line}: {fault}{typing_slip(text, line)}") from None


def contract_from_document(document: dict[str, Any]) -> Contract:
    """The contract of a stored revision. It opens even if a file with its content would be refused as a hazard."""
    try:
        return _validate(document)
    except Fault as fault:
        raise InputError(f"the stored contract is not valid: {fault}") from None


def _validate(document: object) -> Contract:
    # Secrets come first, because the message for another fault may quote the value.
    if secret := next(literal_secrets(document), None):
        raise secret
    try:
        contract = Contract.model_validate(document)
    except ValidationError as error:
        raise fault_of(error, document) from None
    if fault := next(inconsistencies(contract), None):
        raise fault
    return contract
