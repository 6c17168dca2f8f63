"""Where a version stands with its drill, suites, bias tests and judges."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, func, select

from comparators.bias.results import BiasResult
from comparators.judges.calibration import Calibration
from comparators.suites.results import SuiteResult
from comparators.tables import CHECKS
from rollout.assurance.certificates import certificate_of, certificate_of_reader, last_calibration
from rollout.assurance.drills.results import Drill
from rollout.assurance.requirements import Requirements
from rollout.assurance.results import load_results
from rollout.calls.outages import judge_outages
from rollout.state.tables import ResultRow
from rollout.state.transaction import View
from shadow.errors import NotFound
from shadow.redaction import Redactor
from shadow.store.sql import among, rows_of
from shadow.times import format_time

Document = Drill | SuiteResult | BiasResult
Status = Literal["passed", "failed", "stale", "running", "not run"]

_DOCUMENTS: dict[str, type[Document]] = {"drill": Drill, "suite": SuiteResult, "bias": BiasResult}
_FAILURES_SHOWN = 10
_RUNS_SHOWN = 20


class Run(BaseModel):
    """A run that has ended."""

    id: int
    version: str
    model: str | None
    prompt: str | None
    knowledge: str | None
    at: str
    passed: bool
    summary: str


class TestStanding(BaseModel):
    #: `drill`, `suite:NAME` or `bias:NAME`.
    name: str
    #: The stages that require it, and `upgrade` if taking over does.
    required_by: list[str]
    status: Status
    #: Why the requirement is not met.
    reason: str | None
    #: The languages that it holds for. `None` is all.
    languages: list[str] | None
    last: Run | None


class ReaderStanding(BaseModel):
    """The model that reads, in one language or else in one pool."""

    language: str | None
    pool: str | None
    #: Why its readings do not count there. `None` when they do.
    doubt: str | None
    #: What is proven of how often it says as people do, where they found the same meaning and where they did not.
    true_positive_rate: float | None = None
    true_negative_rate: float | None = None


class CheckStanding(BaseModel):
    name: str
    judge: str
    asks_a_model: bool
    #: The share of the traffic that it gets. `None` for the model that reads, which gets whatever needs a reading.
    sample: float | None
    #: Why it may not feed a gate. `None` when it may.
    doubt: str | None
    #: The newest of the check as it is stated now.
    calibration: Calibration | None
    #: Its answers on traffic: `pass`, `fail`, `not_applicable`, `unscored` and `pending`.
    answers: dict[str, int]
    #: Its failures, by their likely cause.
    blame: dict[str, int]
    #: Only for the model that reads, which people's readings certify place by place.
    reads: list[ReaderStanding] | None = None


class Assurance(BaseModel):
    name: str
    version: str
    tests: list[TestStanding]
    checks: list[CheckStanding]
    #: Why answers stay pending.
    outages: list[str] = []


class Failure(BaseModel):
    task_id: str
    finding: str
    reason: str | None
    blame: str | None


def build_assurance(view: View, label: str | None = None, period: tuple[float, float] | None = None) -> Assurance:
    """A version's tests and judges. `period` limits the judges' answers to the tasks of that time."""
    contract, version = view.state.contract, view.state.version(label)
    return Assurance(
        outages=judge_outages(view),
        name=contract.name,
        version=version.label,
        tests=standings(view, version.label),
        checks=[_check(view, name, version.label, period) for name in contract.checks],
    )


def standings(view: View, label: str) -> list[TestStanding]:
    """One for each suite and bias test, and for the drill if it has run or is required."""
    contract, version = view.state.contract, view.state.version(label)
    requirements, found = Requirements(view, version), []
    for name in dict.fromkeys(["drill", *contract.tests]):
        rows = load_results(view, name, [version.label])
        if name == "drill" and not rows and name not in contract.required:
            continue
        current = requirements.current(name)
        last = current or next((each for each in rows if each.passed is not None), None)
        reason, is_running = requirements.why_unmet(name), any((each.free_at or 0) > view.now for each in rows)
        status: Status
        if reason is None or is_running:
            status = "running" if reason else "passed"
        else:
            status = "not run" if last is None else "failed" if current and not current.passed else "stale"
        stages = [stage.name for stage in contract.stages if name in stage.requires]
        found.append(
            TestStanding(
                name=name,
                required_by=stages + ["upgrade"] * (name in contract.upgrade.requires),
                status=status,
                reason=reason,
                languages=last.tested_languages if last else None,
                last=last and _run(last),
            )
        )
    return found


def standing_of(view: View, name: str, label: str) -> TestStanding | None:
    """`None` for a run of a version or a test that the contract in force does not have."""
    listed = standings(view, label) if label in view.state.versions else []
    return next((each for each in listed if each.name == name), None)


def load_run(view: View, id: int) -> tuple[str, Run, Document]:
    """What was run, under which conditions, and all that it found."""
    row = view.db.session.get(ResultRow, id) if 0 < id < 2**31 else None
    if row is None or row.rollout != view.state.id or row.document is None:
        raise NotFound(f"there is no finished run {id}")
    return row.requirement, _run(row), _DOCUMENTS[row.requirement.partition(":")[0]].model_validate_json(row.document)


def earlier_runs(view: View, name: str) -> list[Run]:
    rows = load_results(view, name, list(view.state.versions))
    return [_run(each) for each in rows if each.passed is not None][:_RUNS_SHOWN]


def newest_failures(view: View, name: str, version: str) -> list[Failure]:
    """The newest tasks that failed a check or went unscored, with their reasons redacted."""
    failed = _answers_of(view, name, version) & among(CHECKS.c.finding, ["fail", "unscored"])
    newest = select(*CHECKS.c["task_id", "finding", "reason", "blame"]).where(failed).order_by(CHECKS.c.at.desc())
    hide = Redactor(view.state.contract.privacy).value
    return [
        Failure(task_id=id, finding=finding, reason=hide(reason), blame=blame)
        for id, finding, reason, blame in view.db.rows(newest.limit(_FAILURES_SHOWN))
    ]


def _answers_of(view: View, name: str, version: str) -> ColumnElement[bool]:
    judge, check = view.state.contract.checks[name]
    return rows_of(CHECKS, view.state.id, version=version, name=name, fingerprint=judge.fingerprint(check))


def _run(row: ResultRow) -> Run:
    conditions = {key: getattr(row, key) for key in ("id", "version", "model", "prompt", "knowledge")}
    return Run(**conditions, at=format_time(row.began_at), passed=bool(row.passed), summary=row.summary or "")


def _check(view: View, name: str, version: str, period: tuple[float, float] | None) -> CheckStanding:
    judge, check = view.state.contract.checks[name]
    counts = select(CHECKS.c.finding, CHECKS.c.blame, func.count()).where(_answers_of(view, name, version))
    if period:
        counts = counts.where(CHECKS.c.at >= period[0], CHECKS.c.at < period[1])
    answers = Counter(dict.fromkeys(("pass", "fail", "not_applicable", "unscored", "pending"), 0))
    blames: Counter[str] = Counter()
    for finding, blame, count in view.db.rows(counts.group_by(CHECKS.c.finding, CHECKS.c.blame)):
        answers[finding or "pending"] += count
        blames.update({blame: count} if blame else {})
    reader = view.state.contract.reader
    reads = _reader_standings(view, version) if reader and reader.name == name else None
    certificate = certificate_of(view, name) if check.asks_a_model and reads is None else None
    if reads is not None and all(each.doubt for each in reads):
        certificate = f"people's readings have not certified {name} in any language or pool"
    calibrated = last_calibration(view, name, judge.fingerprint(check)) if reads is None else None
    return CheckStanding(
        name=name,
        judge=judge.name,
        asks_a_model=check.asks_a_model,
        sample=judge.sample if reads is None else None,
        doubt=certificate if isinstance(certificate, str) else None,
        calibration=calibrated and Calibration.model_validate_json(calibrated.document),
        answers=answers,
        blame=blames,
        reads=reads,
    )


def _reader_standings(view: View, version: str) -> list[ReaderStanding]:
    """Where the version's segments stand now: one that is in a pool takes the pool's certificate."""
    state = view.state
    places = dict.fromkeys(
        (None, shared.pool)
        if (shared := state.pools.get(row.pooled_in or 0))
        else (state.segments[row.segment].language, None)
        for row in state.attempts_of(state.version(version))
    )
    found = []
    for language, pool in places:
        certificate = certificate_of_reader(view, language, pool)
        stated = {"doubt": certificate} if isinstance(certificate, str) else {"doubt": None, **certificate._asdict()}
        found.append(ReaderStanding.model_validate({"language": language, "pool": pool, **stated}))
    return found
