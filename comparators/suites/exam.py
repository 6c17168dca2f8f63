"""A suite of either kind, from its cases to its result. Each case is put to the agent several times."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from comparators.exams import Bench, ExamReply, Probe
from comparators.judges.answers import Blame, Exchange, JudgeAnswer
from comparators.statistics.significance import exact_lower_bound
from comparators.suites.results import CaseResult, Figure, RunChanges, SuiteResult
from comparators.suites.settings import SuiteGate, SuiteSettings
from shadow.errors import InputError
from shadow.gateway.reads import Reads
from shadow.records import UNDETERMINED, Task
from shadow.wording import counted, language_name, unknown_name

#: For each metric that applies to a reply, whether it counts the reply. `None` is unknown.
Marks = dict[str, bool | None]

_TAIL = 0.025
#: Averaged repeats are thirds and the like, whose sums are not exact.
_ROUNDING = 1e-9
_VERBS = {"fail": "failed", "unscored": "is unscored"}


class ReplyGrade(NamedTuple):
    """What code finds of one reply. It passes if it has no faults."""

    faults: list[str]
    marks: Marks
    blame: Blame | None = None


@dataclass(frozen=True, slots=True)
class SuiteCase:
    """A scenario or a question, ready to be asked."""

    id: str
    type: str
    task: Task
    #: It gets the reply, and the judges' answers by check.
    grade: Callable[[ExamReply, Mapping[str, JudgeAnswer]], ReplyGrade]
    #: Called for each repeat, since a call of the agent fills its `Reads` in.
    reads: Callable[[], Reads] = Reads
    #: The right answer, for the judges.
    reference: str | None = None
    #: A name that it shares with the one other case that must pass with it.
    pair: str | None = None
    #: These three are as in `CaseResult`.
    held_out: bool = False
    apart: str | None = None
    not_checked: Sequence[str] = ()


class _Repeat(NamedTuple):
    """One reply to a case, as code and the judges together find it."""

    reasons: list[str]
    blames: list[Blame | None]
    vetoes: list[str]
    marks: Marks


@dataclass(frozen=True)
class SuiteExam:
    """Making one raises `InputError` for a gate on a metric that it cannot measure, so that a typo costs no run."""

    kind: Literal["scenarios", "questions"]
    files: Sequence[Path]
    settings: SuiteSettings
    cases: Sequence[SuiteCase]
    metrics: Sequence[str]
    gaps: list[str]
    notes: list[str]

    def __post_init__(self) -> None:
        for gate in self.settings.gates:
            if gate.metric not in self.metrics:
                cause = unknown_name("metric", gate.metric, self.metrics)
                raise InputError(f"the suite {self.settings.name} has a gate on an {cause}")

    @property
    def probes(self) -> int:
        return len(self.cases) * self.settings.repeats

    async def run(self, bench: Bench) -> SuiteResult:
        numbers = range(self.settings.repeats)
        asked = [asyncio.gather(*(self._repeat(bench, case, number) for number in numbers)) for case in self.cases]
        graded = list(zip(self.cases, await asyncio.gather(*asked), strict=True))
        cases = _in_pairs(self.cases, [_case_result(*each) for each in graded])
        marks = [[each.marks for each in repeats] for case, repeats in graded if case.apart is None]
        figures = {name: _figure([it[name] for it in case if name in it] for case in marks) for name in self.metrics}
        changes = _changes(cases, bench.last, self.settings.retired) if bench.last else None
        return self._result(cases, {name: each for name, each in figures.items() if each.of}, changes)

    async def _repeat(self, bench: Bench, case: SuiteCase, number: int) -> _Repeat:
        key = f"{case.id}/{number}"
        reply = await bench.ask(Probe(key, case.task, case.reads()))
        exchange = Exchange.of(case.task, reply.decision, reply.documents, case.reference)
        checks = self.settings.checks if reply.decision.error is None else []
        said = await asyncio.gather(*(bench.judge(key, check, exchange) for check in checks))
        answers = dict(zip(checks, said, strict=True))
        grade = case.grade(reply, answers)
        faulted = [
            f"check {name} {_VERBS[it.finding]}: {it.reason}" for name, it in answers.items() if it.finding in _VERBS
        ]
        blames = [grade.blame, *(each.blame for each in said if each.finding == "fail")]
        return _Repeat(grade.faults + faulted, blames, reply.vetoes, grade.marks)

    def _result(self, cases: list[CaseResult], metrics: dict[str, Figure], changes: RunChanges | None) -> SuiteResult:
        counting = [case for case in cases if case.apart is None]
        passing, languages = _passing(counting), sorted({case.language for case in counting})
        objections = []
        if vetoed := [case for case in cases if case.vetoes]:
            kinds = _kinds(veto for case in vetoed for veto in case.vetoes)
            objections.append(f"{counted(len(vetoed), 'case')} raised a veto ({', '.join(sorted(kinds))})")
        if changes and changes.lost:
            objections.append(f"{counted(len(changes.lost), 'case')} went missing with no reason under `retired`")
        objections += _too_few(passing, languages, self.settings.at_least)
        objections += filter(None, (_missed(gate, metrics.get(gate.metric)) for gate in self.settings.gates))
        return SuiteResult(
            kind=self.kind,
            passed=not objections,
            summary="; ".join([f"{passing['all'].cases} {self.kind} pass", *objections]),
            languages=languages,
            cases=[_sealed(case) if case.held_out else case for case in cases],
            passing=passing,
            metrics=metrics,
            gaps=self.gaps,
            changes=changes,
            notes=self.notes,
            objections=objections,
        )


def _case_result(case: SuiteCase, repeats: Sequence[_Repeat]) -> CaseResult:
    passes = sum(not each.reasons for each in repeats)
    blames = {blame for each in repeats for blame in each.blames}
    return CaseResult(
        id=case.id,
        type=case.type,
        language=case.task.language,
        passed=passes == len(repeats),
        passes=passes,
        repeats=len(repeats),
        reasons=list(dict.fromkeys(reason for each in repeats for reason in each.reasons)),
        # No prompt can be judged on a knowledge base that lacks the answer.
        blame="knowledge" if "knowledge" in blames else "prompt" if "prompt" in blames else None,
        vetoes=list(dict.fromkeys(veto for each in repeats for veto in each.vetoes)),
        held_out=case.held_out,
        apart=case.apart,
        not_checked=list(case.not_checked),
    )


def _in_pairs(cases: Sequence[SuiteCase], results: Sequence[CaseResult]) -> list[CaseResult]:
    """An agent that always says no gets one of each pair right, and has understood neither."""
    failed = {
        case.pair: case.id for case, result in zip(cases, results, strict=True) if case.pair and not result.passed
    }
    return [
        result.model_copy(update={"passed": False, "reasons": [f"its pair {failed[case.pair]} failed"]})
        if result.passed and case.pair in failed
        else result
        for case, result in zip(cases, results, strict=True)
    ]


def _figure(cases: Iterable[Sequence[bool | None]]) -> Figure:
    """The share over cases, each of which gives a mark for every repeat to which the metric applies.

    A case weighs one however often it ran, and nothing if it has no mark. The interval holds whichever way the unknown
    turn out.
    """
    marked = [repeats for repeats in cases if repeats]
    if not (of := len(marked)):
        return Figure(count=0, unknown=0, of=0, rate=None, low=None, high=None)
    count = round(sum(repeats.count(True) / len(repeats) for repeats in marked), 10)
    unknown = round(sum(repeats.count(None) / len(repeats) for repeats in marked), 10)
    low, high = exact_lower_bound(count, of, _TAIL), 1 - exact_lower_bound(of - count - unknown, of, _TAIL)
    return Figure(count=count, unknown=unknown, of=of, rate=count / of, low=low, high=high)


def _passing(cases: Sequence[CaseResult]) -> dict[str, Figure]:
    """Under `all`, `type:NAME`, `language:TAG`, and `held_out` beside `open` if any case is held out."""
    groups: defaultdict[str, list[list[bool]]] = defaultdict(list, all=[])
    some_held_out = any(case.held_out for case in cases)
    for case in cases:
        for name in ("all", f"type:{case.type}", f"language:{case.language}"):
            groups[name].append([case.passed])
        if some_held_out:
            groups["held_out" if case.held_out else "open"].append([case.passed])
    return {name: _figure(groups[name]) for name in sorted(groups, key=lambda name: (":" in name, name))}


def _changes(cases: Sequence[CaseResult], last_document: str, reasons: Mapping[str, str]) -> RunChanges:
    last = SuiteResult.model_validate_json(last_document)
    before, now = ({case.id: case.passed for case in run} for run in (last.cases, cases))
    # What the last run had lost is still owed, or running twice would make a deleted case go away.
    owed = dict.fromkeys([*before, *(last.changes.lost if last.changes else ())])
    gone = [id for id in owed if id not in now]
    retired = {id: reasons[id] for id in gone if reasons.get(id, "").strip()}
    return RunChanges(
        broken=[id for id, passed in now.items() if not passed and before.get(id) is True],
        mended=[id for id, passed in now.items() if passed and before.get(id) is False],
        new=[id for id in now if id not in owed],
        lost=[id for id in gone if id not in retired],
        retired=retired,
    )


def _too_few(passing: Mapping[str, Figure], languages: Sequence[str], at_least: float) -> Iterator[str]:
    if not languages:
        yield "every case is set apart as contested or legal, so the run proves nothing"
    for language in languages:
        share = passing[f"language:{language}"]
        if share.count / share.of < at_least - _ROUNDING:
            where = "" if language == UNDETERMINED else f" in {language_name(language)}"
            yield f"only {share.cases} pass{where}, and the suite asks for {at_least * 100:g}%"


def _missed(gate: SuiteGate, share: Figure | None) -> str | None:
    if share is None:
        return f"{gate.metric} has a gate, and no case measures it"
    if gate.at_least is not None and share.count / share.of < gate.at_least - _ROUNDING:
        return f"{gate.metric} is {share.cases}, and its gate asks for at least {gate.at_least * 100:g}%"
    if gate.at_most is not None and (share.count + share.unknown) / share.of > gate.at_most + _ROUNDING:
        return f"{gate.metric} is {share.cases}, and its gate allows at most {gate.at_most * 100:g}%"
    return None


def _sealed(case: CaseResult) -> CaseResult:
    """Whoever reads why a held-out case failed will tune the agent to it."""
    return case.model_copy(update={"reasons": [], "blame": None, "vetoes": _kinds(case.vetoes)})


def _kinds(vetoes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(veto.partition(":")[0] for veto in vetoes))
