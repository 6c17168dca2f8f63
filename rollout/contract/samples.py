"""What a contract's mapping makes of a file of sample events."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from consumers.batches import Rejection
from consumers.files import read_file
from consumers.mapping.mapper import Mapper
from consumers.quotes import quote
from consumers.settings import FIELDS
from rollout.contract.model import Contract
from shadow import limits
from shadow.errors import InputError
from shadow.records import DEFAULT_COHORT, UNDETERMINED, Kind, Record, Task
from shadow.redaction import PrivacySettings
from shadow.times import format_time

_RECORDS_SHOWN = 3
_CAUSES_KEPT = 20
_OTHER_CAUSES = "other causes"
_TOO_MANY_SEGMENTS = (
    f"The tasks fall into more than the limit of {limits.SEGMENTS:,} segments. Further ones are counted as `other` "
    "and never go live; map `cohort` from something coarser."
)
_NO_DRAFTS = (
    "No decision has a `text` or `actions`, so there is no draft to compare. "
    "Unless the agent only decides who answers, map one under `inputs.decisions.fields`."
)
#: Set by `outcomes.closed_when` and `outcomes.own_when`. Nobody maps them.
_MARKS = ("closes", "own")
_WHEN_ABSENT = {"language": UNDETERMINED, "cohort": DEFAULT_COHORT}


@dataclass(slots=True)
class CountedCause:
    """One cause for which samples were rejected, and the place of the first."""

    cause: str
    first_at: str
    count: int = 0


@dataclass(slots=True)
class MappedSample:
    """What came of one file. Its fields are those of `check --json`."""

    kind: Kind
    file: str
    mapped: int = 0
    skipped: int = 0
    rejected: int = 0
    causes: list[CountedCause] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    always_empty: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def try_mapping(contract: Contract, kind: Kind, path: Path) -> MappedSample:
    """Read a whole file as `replay` would, and store nothing."""
    mapper, sample = Mapper(contract.inputs, contract.outcomes), MappedSample(kind, str(path))
    causes: dict[str, CountedCause] = {}
    filled: Counter[str] = Counter()
    segments: set[tuple[str, str]] = set()
    for batch in read_file(path, kind, mapper, settings=contract.files):
        for record, _ in batch.records:
            values = _values(kind, record)
            filled.update(name for name, value in values.items() if value != _WHEN_ABSENT.get(name))
            if isinstance(record, Task) and len(segments) <= limits.SEGMENTS:
                segments.add((contract.segment_language(record.language), record.cohort))
            if len(sample.records) < _RECORDS_SHOWN:
                sample.records.append(_as_json(values))
        for rejection in batch.rejections:
            _tally(rejection, causes, contract.privacy)
        sample.mapped += len(batch.records)
        sample.rejected += len(batch.rejections)
    sample.skipped = mapper.skipped[kind]
    if not sample.mapped + sample.skipped + sample.rejected:
        raise InputError(f"{path}: the file holds no events")
    sample.causes = sorted(causes.values(), key=lambda cause: -cause.count)
    if sample.mapped:
        sample.always_empty = [name for name in FIELDS[kind] if not filled[name] and name not in _MARKS]
    sample.warnings = _warnings(contract, sample, filled)
    if len(segments) > limits.SEGMENTS:
        sample.warnings.append(_TOO_MANY_SEGMENTS)
    return sample


def _values(kind: Kind, record: Record) -> dict[str, Any]:
    return {name: value for name in FIELDS[kind] if (value := getattr(record, name)) is not None}


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = to_jsonable_python(values, inf_nan_mode="null")
    if "actions" in plain:
        plain["actions"] = [{key: each[key] for key in ("tool", "arguments")} for each in plain["actions"]]
    return plain | ({"at": format_time(values["at"])} if "at" in values else {})


def _tally(rejection: Rejection, causes: dict[str, CountedCause], privacy: PrivacySettings) -> None:
    cause = quote(rejection.cause, rejection.payload, privacy).cause
    cause = cause if cause in causes or len(causes) < _CAUSES_KEPT else _OTHER_CAUSES
    causes.setdefault(cause, CountedCause(cause, rejection.place)).count += 1


def _warnings(contract: Contract, sample: MappedSample, filled: Counter[str]) -> list[str]:
    kind = sample.kind
    warnings = [
        f"The {name} of {kind} is empty in every sample: nothing is at {', '.join(paths)}."
        for each in contract.inputs.get(kind, [])
        for name, paths in each.fields.items()
        if name in sample.always_empty
    ]
    if sample.skipped and not sample.mapped + sample.rejected:
        warnings.append(f"The `where` of {kind} matches none of the samples.")
    if kind == "decisions" and {"text", "actions"} <= set(sample.always_empty):
        warnings.append(_NO_DRAFTS)
    if undated := sample.mapped - filled["at"]:
        missing = f"it is missing from {undated:,} of the {kind}"
        if filled["thread"]:
            warnings.append(f"In files, threads need `at`, and {missing}. Map it, or replies cannot be matched.")
        outcomes = contract.outcomes
        if (
            kind == "outcomes"
            and outcomes.keep == "merge"
            and (outcomes.settle is not None or not outcomes.closed_when)
        ):
            warnings.append(f"In files, `keep: merge` needs `at` to tell when `settle` has passed, and {missing}.")
    return warnings
