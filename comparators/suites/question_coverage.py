"""Which questions a suite should have, and lacks."""

from collections.abc import Sequence

from comparators.suites.pairs import most_pairs
from comparators.suites.question import Question, QuestionType, parts_of

_FOR_EACH_TOPIC: tuple[QuestionType, ...] = ("no_answer", "outdated", "false_premise")


def gaps_in(questions: Sequence[Question], articles: Sequence[str]) -> list[str]:
    """A row fills one place only, so 40 articles in 5 topics take 55 rows."""
    return [*_unasked_articles(questions, articles), *_missing_types(questions)]


def _unasked_articles(questions: Sequence[Question], articles: Sequence[str]) -> list[str]:
    rows = [
        {source for part in parts_of(each.expected_source) for source in part}
        for each in questions
        if each.type not in _FOR_EACH_TOPIC
    ]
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
