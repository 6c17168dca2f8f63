"""The parts of the traffic to which a stage's `only` limits it."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from comparators.topics.words import has_phrase, request_text, words_of
from shadow.records import Id, Language, Task, broader_tags, parse_topic, usual_tag
from shadow.section import Section


def _is_share(threshold: float) -> float:
    if not 0 < threshold <= 1:
        raise ValueError(f"a threshold is above 0 and at most 1, such as 0.9, not {threshold:g}")
    return threshold


def _has_words(phrase: str) -> str:
    if not words_of(phrase):
        raise ValueError(f'"{phrase}" has no words, so no request could have them')
    return phrase


Threshold = Annotated[float, Field(strict=True), AfterValidator(_is_share)]


class TrafficSlice(Section):
    """The tasks that fit all that it states. Each key is known when a task arrives."""

    language: Language | None = None
    cohort: Id | None = None
    #: The one that the task was given.
    topic: Annotated[Id, AfterValidator(parse_topic)] | None = None
    #: The request has all the words of one of these, in any order.
    words: list[Annotated[str, AfterValidator(_has_words)]] | None = Field(default=None, min_length=1, max_length=100)
    min_confidence: Threshold | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if (self.language, self.cohort, self.topic, self.words) == (None,) * 4:
            raise ValueError("a slice needs a language, a cohort, a topic or words")
        return self

    def lists(self, language: str, cohort: str) -> bool:
        """Whether any task of such a segment can fit. Those in `pt-br` may be counted in the segment `pt`."""
        is_a_variant = self.language is not None and usual_tag(language) in broader_tags(self.language)
        return (self._has_language(language) or is_a_variant) and self.cohort in (None, cohort)

    def fits(self, task: Task) -> bool:
        is_of_its_segments = self._has_language(task.language) and self.cohort in (None, task.cohort)
        if not is_of_its_segments or self.topic not in (None, task.topic):
            return False
        words = set(words_of(request_text(task.input))) if self.words else ()
        return self.words is None or any(has_phrase(words, each) for each in self.words)

    def includes(self, other: Self) -> bool:
        """Whether every task of the other slice fits this one too."""
        return (
            (self.language is None or (other.language is not None and self._has_language(other.language)))
            and self.cohort in (None, other.cohort)
            and self.topic in (None, other.topic)
            and (self.words is None or (other.words is not None and {*other.words} <= {*self.words}))
        )

    def _has_language(self, tag: str) -> bool:
        """`pt` has `pt-br` too."""
        return self.language is None or usual_tag(self.language) in broader_tags(tag)
