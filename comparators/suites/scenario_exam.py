"""A suite of scenarios, run and graded."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from comparators.actions import Tools
from comparators.exams import Bench, Probe
from comparators.judges.answers import Exchange
from comparators.metrics import CATALOGUE, CHECK
from comparators.metrics.profile import SCENARIO_TYPES
from comparators.suites.repeats import Repeat, case_of, judged
from comparators.suites.results import CaseResult, Figure, SuiteResult
from comparators.suites.scenario import Scenario, ScenarioFile
from comparators.suites.scenario_grades import Amounts, ScenarioGrading, not_checked
from comparators.suites.scenario_metrics import Rule, scenario_rules
from comparators.suites.settings import SuiteSettings
from comparators.suites.tally import figure, tally


@dataclass(frozen=True, slots=True)
class _Attempt(Repeat):
    grading: ScenarioGrading

    def marks(self, metric: str, rule: Rule | None) -> list[bool | None]:
        """Empty if the metric does not apply. A judge's check of its name can fault a reply, and never clear one."""
        name, grading = metric.removeprefix(CHECK), self.grading
        good = name not in CATALOGUE or CATALOGUE[name].higher_is_better
        if grading.reply.decision.error is not None and metric != "agent_errors":
            return [False if good else None] if rule is None or rule.applies(grading) else []
        derived = [rule.counts(grading)] if rule and rule.applies(grading) else []
        finding = self.answers[name].finding if name in self.answers else "not_applicable"
        if finding == "not_applicable" or derived == [not good]:
            return derived
        return [None if finding == "unscored" else (finding == "pass") == good]


@dataclass(frozen=True)
class ScenarioExam:
    file: ScenarioFile
    settings: SuiteSettings
    files: Sequence[Path]
    tools: Tools
    amounts: Amounts
    #: What the contract lets a decision cite without having read it.
    sources: Collection[str]

    @property
    def probes(self) -> int:
        return len(self.file.scenarios) * self.settings.repeats

    @property
    def rules(self) -> dict[str, Rule | None]:
        """Every metric that it can measure. Those with no rule rest on a judge alone."""
        checks = self.settings.checks
        by_judges = dict.fromkeys([*(name for name in checks if name in CATALOGUE), *(CHECK + name for name in checks)])
        derived = scenario_rules(self.sources)
        return {**derived, **{name: None for name in by_judges if name not in derived}}

    async def run(self, bench: Bench) -> SuiteResult:
        attempts = await asyncio.gather(*(self._repeat(bench, scenario) for scenario in self.file.scenarios))
        counted = [repeats for repeats in attempts if repeats[0].grading.scenario.apart is None]
        return tally(
            "scenarios",
            _in_pairs(self.file.scenarios, list(map(_case, attempts))),
            metrics=self._metrics(counted),
            gaps=list(self._gaps()),
            notes=list(self._notes()),
            settings=self.settings,
            last=bench.last,
        )

    async def _repeat(self, bench: Bench, scenario: Scenario) -> list[_Attempt]:
        keys = [f"{scenario.scenario_id}/{repeat}" for repeat in range(self.settings.repeats)]
        return await asyncio.gather(*(self._attempt(bench, scenario, key) for key in keys))

    async def _attempt(self, bench: Bench, scenario: Scenario, key: str) -> _Attempt:
        task = scenario.task(self.settings.language, self.settings.cohort)
        reply = await bench.ask(Probe(key, task, scenario.reads()))
        exchange = Exchange.of(task, reply.decision, reply.documents)
        answers = await judged(bench, key, self.settings.checks, exchange, reply)
        grading = ScenarioGrading(scenario, task, reply, self.tools, self.amounts)
        return _Attempt(reply, grading.faults, None, answers, grading)

    def _metrics(self, cases: Sequence[Sequence[_Attempt]]) -> dict[str, Figure]:
        figures = {
            name: figure([mark for each in attempts for mark in each.marks(name, rule)] for attempts in cases)
            for name, rule in self.rules.items()
        }
        return {name: each for name, each in figures.items() if each.of}

    def _gaps(self) -> Iterator[str]:
        counted = [each for each in self.file.scenarios if each.apart is None]
        have = {(each.language or self.settings.language, each.type) for each in counted}
        for language in sorted({language for language, _ in have}):
            if missing := [type for type in SCENARIO_TYPES if (language, type) not in have]:
                yield f"{language} has no scenario of type {' or '.join(missing)}"
        expected = {call.tool for each in counted for call in (*(each.expected_actions or ()), *each.recovery_path)}
        for name, tool in self.tools.items():
            if tool.effect == "write" and name not in expected:
                yield f"no scenario expects a call of {name}"

    def _notes(self) -> Iterator[str]:
        scenarios = self.file.scenarios
        if self.file.labelled_by:
            yield f"Labelled by: {self.file.labelled_by}."
        if fields := Counter(field for each in scenarios for field in not_checked(each)):
            listed = ", ".join(f"{field} in {count}" for field, count in fields.items())
            yield f"Code cannot check a sentence, and a pass says nothing about these: {listed}."
        if open_ended := sum(each.expected_behavior == "act" and each.expected_actions is None for each in scenarios):
            yield f"With no `expected_actions`, any permitted action counts as right. Such scenarios: {open_ended}."


def _case(attempts: Sequence[_Attempt]) -> CaseResult:
    scenario = attempts[0].grading.scenario
    return case_of(
        attempts,
        id=scenario.scenario_id,
        type=scenario.type,
        language=attempts[0].grading.task.language,
        held_out=scenario.held_out,
        apart=scenario.apart,
        not_checked=not_checked(scenario),
    )


def _in_pairs(scenarios: Sequence[Scenario], cases: Sequence[CaseResult]) -> list[CaseResult]:
    """An agent that always says no gets one of each pair right, and has understood neither."""
    failed = {each.pair: case.id for each, case in zip(scenarios, cases, strict=True) if each.pair and not case.passed}
    return [
        case.model_copy(update={"passed": False, "reasons": [f"its pair {failed[each.pair]} failed"]})
        if case.passed and each.pair in failed
        else case
        for each, case in zip(scenarios, cases, strict=True)
    ]
