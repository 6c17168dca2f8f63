"""Suite results as JUnit XML, which CI systems read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from comparators.suites.results import CaseResult, SuiteResult

# XML 1.0 has no way to write these, not even as references.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _JUnitTest(NamedTuple):
    group: str
    name: str
    ending: Literal["failure", "skipped"] | None = None
    reasons: Sequence[str] = ()


def as_junit(rollout: str, results: Mapping[str, SuiteResult]) -> bytes:
    """One test for each case, each lost or retired case, and each suite's own verdict."""
    root = Element("testsuites", name=_writable(rollout))
    for name, result in results.items():
        suite = SubElement(root, "testsuite", name=_writable(f"{rollout}.{name}"))
        for test in _tests(result):
            _add_test(suite, test)
        _count(suite)
    _count(root)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _tests(result: SuiteResult) -> Iterator[_JUnitTest]:
    yield from map(_test_of, result.cases)
    if changes := result.changes:
        for id in changes.lost:
            yield _JUnitTest(
                "lost", id, "failure", ["the last run had this case; put it back, or list it under `retired`"]
            )
        for id, reason in changes.retired.items():
            yield _JUnitTest("retired", id, "skipped", [reason])
    yield _JUnitTest("verdict", "the suite passes", None if result.passed else "failure", [result.summary])


def _test_of(case: CaseResult) -> _JUnitTest:
    if case.passed and not case.vetoes:
        return _JUnitTest(case.type, case.id)
    passes = f"{case.passes} of {case.repeats} repeats passed" + ("; it is held out" if case.held_out else "")
    reasons = [*case.vetoes_and_reasons, passes]
    if case.apart and not case.vetoes:
        return _JUnitTest(case.type, case.id, "skipped", [f"set apart as {case.apart}, and did not pass", *reasons])
    return _JUnitTest(case.type, case.id, "failure", reasons)


def _add_test(suite: Element, test: _JUnitTest) -> None:
    group = _writable(f"{suite.get('name')}.{test.group}")
    element = SubElement(suite, "testcase", classname=group, name=_writable(test.name))
    if test.ending:
        ending = SubElement(element, test.ending, message=_writable(test.reasons[0]))
        ending.text = _writable("\n".join(test.reasons))


def _count(element: Element) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _writable(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
