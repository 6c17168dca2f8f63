"""Made-up results of a suite, for the tests of what shows them."""

from comparators.suites.results import CaseResult, SuiteResult


def case(id, passed=True, **fields):
    stated = {"type": "positive", "language": "en", "passes": 3 if passed else 0, "repeats": 3}
    return CaseResult(id=id, passed=passed, **stated | fields)


def result(*cases, passed=True, **fields):
    stated = {"kind": "scenarios", "passing": {}, "metrics": {}, "gaps": [], "changes": None, "notes": []}
    return SuiteResult(passed=passed, summary="as summed up", languages=["en"], cases=list(cases), **stated | fields)
