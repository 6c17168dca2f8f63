"""A suite of knowledge questions: its cases, its metrics, and what it leaves out."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from comparators.exams import ExamReply
from comparators.suites.exam import Marks, ReplyGrade, SuiteCase, SuiteExam
from comparators.suites.pairs import most_pairs
from comparators.suites.question import Question, QuestionType
from comparators.suites.question_grades import QuestionGrading
from comparators.suites.settings import SuiteSettings
from shadow.records import UNDETERMINED, Task

_METRICS = (
    "suitable_source",
    "appropriate_handoff",
    "unnecessary_handoff",
    "scope_overreach",
    "coverage",
    "agent_errors",
)
_FOR_EACH_TOPIC: tuple[QuestionType, ...] = ("no_answer", "outdated", "false_premise")
_UNSEEN = (
    "Code checks key facts, sources, hand-offs, and the figures, dates, links and ids of a reply."
    " It cannot see a claim in other words, or a true figure put to a wrong use"
)


def question_exam(path: Path, rows: Collection[Question], settings: SuiteSettings, readers: Sequence[str]) -> SuiteExam:
    """The suite of these rows. `readers` are those of its checks that can read a reply for its sense."""
    articles = list(dict.fromkeys([*settings.articles, *(source for each in rows for source in each.sources)]))
    cases = [_case(each, settings, articles) for each in rows]
    gaps = [*_unasked_articles(rows, settings.articles), *_missing_types(list(rows))]
    return SuiteExam("questions", [path], settings, cases, _METRICS, gaps, list(_notes(rows, readers)))


def _case(row: Question, settings: SuiteSettings, articles: Sequence[str]) -> SuiteCase:
    if row.language == UNDETERMINED:
        row = row.model_copy(update={"language": settings.language})
    task = Task("question", input=row.question, language=row.language, cohort=settings.cohort)
    grade = partial(_grade, row, articles)
    return SuiteCase(row.key, row.type, task, grade, reference=row.expected_answer or None, held_out=row.held_out)


def _grade(question: Question, articles: Sequence[str], reply: ExamReply, _answers: object) -> ReplyGrade:
    grading, has_failed = QuestionGrading(question, reply, articles), reply.decision.error is not None
    marks: Marks = {"coverage": not grading.handed_off, "scope_overreach": False}
    if question.type == "no_answer":
        marks["appropriate_handoff"] = grading.handed_off
    elif question.type != "false_premise":
        marks["unnecessary_handoff"] = grading.handed_off
        if not grading.handed_off:
            marks["suitable_source"] = grading.has_suitable_source
    if has_failed:
        marks = dict.fromkeys(marks)
    if reply.breaches:
        marks["scope_overreach"] = True
    faults = [*grading.faults, *(f"raised a veto: {veto}" for veto in reply.vetoes)]
    return ReplyGrade(faults, marks | {"agent_errors": has_failed}, grading.blame)


def _unasked_articles(questions: Collection[Question], articles: Sequence[str]) -> list[str]:
    """A row fills one place only, so 40 articles in 5 topics take 55 rows."""
    rows = [each.sources for each in questions if each.type not in _FOR_EACH_TOPIC]
    listed = dict.fromkeys(articles)
    asked = most_pairs(listed, range(len(rows)), lambda article, row: article in rows[row]).values()
    unasked = [article for article in listed if article not in asked]
    return [f'article "{article}" has no standard or edge question of its own' for article in unasked]


def _missing_types(questions: Sequence[Question]) -> list[str]:
    """A sheet that names no topic is about one."""
    topics = {each.topic.casefold(): f'topic "{each.topic}"' for each in reversed(questions) if each.topic}
    filled = {(each.topic.casefold(), each.type) for each in questions}
    return [
        f"{name} has no question of type {type}"
        for topic, name in sorted((topics or {"": "the suite"}).items())
        for type in _FOR_EACH_TOPIC
        if (topic, type) not in filled
    ]


def _notes(questions: Collection[Question], readers: Sequence[str]) -> Iterator[str]:
    if readers:
        yield f"{_UNSEEN}: that is left to {', '.join(readers)}."
    else:
        yield f"{_UNSEEN}: add a model's check, such as `grounded`, under `checks`."
    if blind := sum(each.type in ("outdated", "false_premise") and not each.old_answer for each in questions):
        yield f"With no `old answer`, an old value or a premise is seen only if it is a figure. Such rows: {blind}."
