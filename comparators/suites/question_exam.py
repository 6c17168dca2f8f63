"""A suite of knowledge questions, asked and graded."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from comparators.exams import Bench, Probe
from comparators.judges.answers import Exchange
from comparators.suites.question import Question, parts_of
from comparators.suites.question_coverage import gaps_in
from comparators.suites.question_grades import QuestionGrading
from comparators.suites.repeats import Repeat, case_of, judged
from comparators.suites.results import CaseResult, Figure, SuiteResult
from comparators.suites.settings import SuiteSettings
from comparators.suites.tally import figure, tally
from shadow.records import Task

_ANSWERABLE = ("standard", "edge", "outdated")
_UNSEEN = (
    "Code checks key facts, sources, hand-offs, and the figures, dates, links and ids of a reply."
    " It cannot see a claim in other words, or a true figure put to a wrong use"
)


@dataclass(frozen=True, slots=True)
class _Attempt(Repeat):
    question: Question
    grading: QuestionGrading

    def unless_error(self, value: bool) -> bool | None:
        return value if self.reply.decision.error is None else None


#: For each metric, the repeats to which it applies and whether one counts.
METRICS: dict[str, tuple[Callable[[_Attempt], bool], Callable[[_Attempt], bool | None]]] = {
    "suitable_source": (
        lambda each: each.question.type in _ANSWERABLE and not each.grading.handed_off,
        lambda each: each.unless_error(each.grading.has_suitable_source),
    ),
    "appropriate_handoff": (
        lambda each: each.question.type == "no_answer",
        lambda each: each.unless_error(each.grading.handed_off),
    ),
    "unnecessary_handoff": (
        lambda each: each.question.type in _ANSWERABLE,
        lambda each: each.unless_error(each.grading.handed_off),
    ),
    "scope_overreach": (lambda _: True, lambda each: bool(each.reply.breaches) or each.unless_error(False)),
    "coverage": (lambda _: True, lambda each: each.unless_error(not each.grading.handed_off)),
    "agent_errors": (lambda _: True, lambda each: each.reply.decision.error is not None),
}


@dataclass(frozen=True)
class QuestionExam:
    questions: Sequence[Question]
    settings: SuiteSettings
    files: Sequence[Path]
    #: Those of the suite's checks that can read a reply for its sense: a model's, or a function's.
    readers: Sequence[str] = ()

    @property
    def probes(self) -> int:
        return len(self.questions) * self.settings.repeats

    async def run(self, bench: Bench) -> SuiteResult:
        attempts = await asyncio.gather(*(self._repeat(bench, question) for question in self.questions))
        return tally(
            "questions",
            list(map(_case, attempts)),
            metrics=_metrics(attempts),
            gaps=gaps_in(self.questions, self.settings.articles),
            notes=self._notes(),
            settings=self.settings,
            last=bench.last,
        )

    async def _repeat(self, bench: Bench, question: Question) -> list[_Attempt]:
        keys = [f"{question.key}/{repeat}" for repeat in range(self.settings.repeats)]
        return await asyncio.gather(*(self._attempt(bench, question, key) for key in keys))

    async def _attempt(self, bench: Bench, question: Question, key: str) -> _Attempt:
        task = Task("question", input=question.question, language=question.language, cohort=self.settings.cohort)
        reply = await bench.ask(Probe(key, task))
        exchange = Exchange.of(task, reply.decision, reply.documents, question.expected_answer or None)
        answers = await judged(bench, key, self.settings.checks, exchange, reply)
        grading = QuestionGrading(question, reply, self._articles)
        faults = [*grading.faults, *(f"raised a veto: {veto}" for veto in reply.vetoes)]
        return _Attempt(reply, faults, grading.blame, answers, question, grading)

    @cached_property
    def _articles(self) -> list[str]:
        expected = (source for each in self.questions for part in parts_of(each.expected_source) for source in part)
        return list(dict.fromkeys([*self.settings.articles, *expected]))

    def _notes(self) -> list[str]:
        readers = ", ".join(self.readers)
        remedy = f"that is left to {readers}" if readers else "add a model's check, such as `grounded`, under `checks`"
        notes = [f"{_UNSEEN}: {remedy}."]
        if blind := sum(each.type in ("outdated", "false_premise") and not each.old_answer for each in self.questions):
            notes.append(
                f"With no `old answer`, an old value or a premise is seen only if it is a figure. Such rows: {blind}."
            )
        return notes


def _case(attempts: Sequence[_Attempt]) -> CaseResult:
    question = attempts[0].question
    return case_of(
        attempts, id=question.key, type=question.type, language=question.language, held_out=question.held_out
    )


def _metrics(cases: Sequence[Sequence[_Attempt]]) -> dict[str, Figure]:
    figures = {
        name: figure([counts(each) for each in attempts if applies(each)] for attempts in cases)
        for name, (applies, counts) in METRICS.items()
    }
    return {name: each for name, each in figures.items() if each.of}
