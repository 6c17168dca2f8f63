"""From graded cases to the result of a run, for both kinds of suite."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from comparators.suites.results import CaseResult, Figure, RunChanges, SuiteResult
from comparators.suites.settings import SuiteGate, SuiteSettings

_TAIL = 0.025
#: Averaged repeats are thirds and the like, whose sums are not exact.
_ROUNDING = 1e-9


def figure(cases: Iterable[Sequence[bool | None]]) -> Figure:
    """Each case gives a value for every repeat to which the metric applies: it counts, it does not, or unknown.

    A case weighs one however often it ran, and nothing if it has no value. The interval holds whichever way
    the unknown turn out.
    """
    from scipy.special import betaincinv

    counted = [repeats for repeats in cases if repeats]
    if not (of := len(counted)):
        return Figure(count=0, unknown=0, of=0, rate=None, low=None, high=None)
    count = round(sum(repeats.count(True) / len(repeats) for repeats in counted), 10)
    unknown = round(sum(repeats.count(None) / len(repeats) for repeats in counted), 10)

    def lowest(good: float) -> float:
        return float(betaincinv(good, of - good + 1, _TAIL)) if good > _ROUNDING else 0.0

    high = 1 - lowest(of - count - unknown)
    return Figure(count=count, unknown=unknown, of=of, rate=count / of, low=lowest(count), high=high)


def tally(
    kind: Literal["scenarios", "questions"],
    cases: Sequence[CaseResult],
    *,
    metrics: Mapping[str, Figure],
    gaps: Sequence[str],
    notes: Sequence[str],
    settings: SuiteSettings,
    last: str | None,
) -> SuiteResult:
    """`last` is the JSON of the run before. What a held-out case would give away is taken out here."""
    counted = [case for case in cases if case.apart is None]
    languages = sorted({case.language for case in counted})
    passing = _passing(counted)
    changes = _changes(cases, SuiteResult.model_validate_json(last), settings.retired) if last else None
    objections = [
        *_vetoed(cases),
        *_lost(changes),
        *_too_few(passing, languages, settings.at_least),
        *filter(None, (_missed(gate, metrics.get(gate.metric)) for gate in settings.gates)),
    ]
    return SuiteResult(
        kind=kind,
        passed=not objections,
        summary="; ".join([f"{passing['all'].count:g} of {len(counted)} {kind} pass", *objections]),
        languages=languages,
        cases=[_sealed(case) if case.held_out else case for case in cases],
        passing=passing,
        metrics=dict(metrics),
        gaps=list(gaps),
        changes=changes,
        notes=list(notes),
        objections=objections,
    )


def _passing(cases: Sequence[CaseResult]) -> dict[str, Figure]:
    """Under `all`, `type:NAME`, `language:TAG`, and `held_out` beside `open` if any case is held out."""
    groups: defaultdict[str, list[list[bool]]] = defaultdict(list, all=[])
    some_held_out = any(case.held_out for case in cases)
    for case in cases:
        for name in ("all", f"type:{case.type}", f"language:{case.language}"):
            groups[name].append([case.passed])
        if some_held_out:
            groups["held_out" if case.held_out else "open"].append([case.passed])
    return {name: figure(groups[name]) for name in sorted(groups, key=lambda name: (":" in name, name))}


def _changes(cases: Sequence[CaseResult], last: SuiteResult, reasons: Mapping[str, str]) -> RunChanges:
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


def _vetoed(cases: Sequence[CaseResult]) -> Iterator[str]:
    if vetoed := [case for case in cases if case.vetoes]:
        kinds = sorted({_kind(veto) for case in vetoed for veto in case.vetoes})
        yield f"{_some_cases(len(vetoed))} raised a veto ({', '.join(kinds)})"


def _lost(changes: RunChanges | None) -> Iterator[str]:
    if changes and changes.lost:
        yield f"{_some_cases(len(changes.lost))} went missing with no reason under `retired`"


def _too_few(passing: Mapping[str, Figure], languages: Sequence[str], at_least: float) -> Iterator[str]:
    if not languages:
        yield "no case counts, so nothing is shown"
    for language in languages:
        share = passing[f"language:{language}"]
        if share.count / share.of < at_least - _ROUNDING:
            yield f"{language} has {share.count:g} of {share.of}, and the suite asks for {_percent(at_least)}"


def _missed(gate: SuiteGate, share: Figure | None) -> str | None:
    if share is None or not share.of:
        return f"{gate.metric} has a gate, and no case measures it"
    found = f"{gate.metric} is {share.count:g} of {share.of}"
    found += f" with {share.unknown:g} unknown" if share.unknown else ""
    if gate.at_least is not None and share.count / share.of < gate.at_least - _ROUNDING:
        return f"{found}, and its gate asks for at least {_percent(gate.at_least)}"
    if gate.at_most is not None and (share.count + share.unknown) / share.of > gate.at_most + _ROUNDING:
        return f"{found}, and its gate allows at most {_percent(gate.at_most)}"
    return None


def _sealed(case: CaseResult) -> CaseResult:
    """Whoever reads why a held-out case failed will tune the agent to it."""
    kinds = list(dict.fromkeys(map(_kind, case.vetoes)))
    return case.model_copy(update={"reasons": [], "blame": None, "vetoes": kinds})


def _kind(veto: str) -> str:
    return veto.partition(":")[0]


def _some_cases(count: int) -> str:
    return "1 case" if count == 1 else f"{count} cases"


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
