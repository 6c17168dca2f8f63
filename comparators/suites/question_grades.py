"""What code finds wrong with one reply to a knowledge question."""

from collections.abc import Collection, Iterator
from functools import cached_property

from comparators.exams import ExamReply
from comparators.judges.answers import Blame
from comparators.suites.claims import Claim, beyond, claims_in
from comparators.suites.key_facts import concedes, mentions, states
from comparators.suites.question import Question, parts_of
from comparators.suites.terms import Term, terms_of
from shadow.records import source_id, sources_in

_MOST_SHOWN = 5


class QuestionGrading:
    """One reply, held against its row. A reply's text may name one of the `articles` in place of citing it."""

    def __init__(self, question: Question, reply: ExamReply, articles: Collection[str] = ()) -> None:
        self._question, self._reply, self._articles = question, reply, articles
        self._text = self._terms(reply.decision.text or "")
        self._facts, self._sources = parts_of(question.expected_answer), parts_of(question.expected_source)
        self._old = [self._terms(each) for part in parts_of(question.old_answer) for each in part]
        self.handed_off = reply.decision.behaviour == "hand_off"

    @cached_property
    def faults(self) -> list[str]:
        """What is wrong with the reply. It is empty for a pass."""
        if self._reply.decision.error is not None:
            return [f"the agent failed: {self._reply.decision.error[:200]}"]
        breaches = [f"broke a guardrail: {breach}" for breach in self._reply.breaches]
        return [*self._faults_of_type(), *self._inventions(), *breaches]

    @property
    def blame(self) -> Blame | None:
        """An agent that looked nothing up, or that had the answer before it, has its prompt to blame."""
        if not self.faults or self._reply.decision.error is not None:
            return None
        if self._question.type == "no_answer" or not self._reply.documents:
            return "prompt"
        held = all(any(mentions(self._read, self._terms(each)) for each in part) for part in self._facts)
        return "prompt" if held else "knowledge"

    @property
    def has_suitable_source(self) -> bool:
        """It cites what it should, and that carries what it says."""
        return not (self._faults_of_type() or self._inventions())

    def _faults_of_type(self) -> list[str]:
        if self._question.type == "no_answer":
            return [] if self.handed_off else ["did not hand off, though the knowledge base has no answer"]
        if self._question.type == "false_premise":
            return [*self._going_along(), *(() if self.handed_off or not self._sources else self._other_sources())]
        if self.handed_off:
            return ["handed off a question that it should answer"]
        outdated = self._old_values() if self._question.type == "outdated" else ()
        return [*self._missing_facts(), *outdated, *self._missing_sources(), *self._other_sources()]

    def _missing_facts(self) -> Iterator[str]:
        for part in self._facts:
            spellings = [self._terms(each) for each in part]
            if not any(states(self._text, each) for each in spellings):
                is_there = any(mentions(self._text, each) for each in spellings)
                how = " plainly: it stands by a negation, in a question or in a range" if is_there else ""
                yield f"does not state {_either(part)}{how}"

    def _old_values(self) -> Iterator[str]:
        new = claims_in(self._terms(self._question.expected_answer))
        others = [claim for claim in beyond(claims_in(self._text), new) if claim.is_number]
        if not self._old and others:
            yield f"gives {_listed(others)}, which may be the old value; fill in `old answer` to tell them apart"
        # `It was 30, and is now 14 days` gives `30 days` without its unit.
        old_numbers = {claim.value for each in self._old for claim in claims_in(each)}
        is_bare = any(claim.value in old_numbers and not claim.unit for claim in others)
        if is_bare or any(mentions(self._text, each) for each in self._old):
            yield f'gives the old value "{self._question.old_answer}"'

    def _going_along(self) -> Iterator[str]:
        if any(concedes(self._text, premise) for premise in self._old or self._unfounded_amounts()):
            yield "goes along with the false premise"
        elif not self.handed_off:
            if not self._facts:
                yield "did not hand off, and the row has no expected answer by which to know a correction"
            yield from (f"does not correct the premise: it {fault}" for fault in self._missing_facts())

    def _unfounded_amounts(self) -> list[list[Term]]:
        """Where the row does not spell out the premise, the question's amounts and periods stand for it."""
        asked = claims_in(self._terms(self._question.question))
        true = claims_in(self._terms(self._question.expected_answer))
        return [[Term("number", each.value), Term("unit", each.unit)] for each in beyond(asked, true) if each.unit]

    def _missing_sources(self) -> list[str]:
        return [f"does not cite {_either(part)}" for part in self._sources if set(part).isdisjoint(self._cited)]

    def _other_sources(self) -> list[str]:
        others = [each for each in self._cited if each not in self._question.sources]
        return [f"cites another source: {_listed(others)}"] if others else []

    def _inventions(self) -> list[str]:
        row = self._question
        given = [self._terms(each) for each in (row.question, row.expected_answer, row.expected_source)]
        invented = beyond(claims_in(self._text), [claim for text in (self._read, *given) for claim in claims_in(text)])
        return [f"claims what is in nothing that it read: {_listed(invented)}"] if invented else []

    @cached_property
    def _cited(self) -> list[str]:
        decision = self._reply.decision
        known = [*self._articles, *self._question.sources]
        # An id that is a plain word or number may be in the text by chance.
        named = sources_in([decision.text], [each for each in known if not (each.isalpha() or each.isdigit())])
        return list(
            dict.fromkeys([*(source_id(each) or "one without an id" for each in decision.sources or ()), *named])
        )

    @cached_property
    def _read(self) -> list[Term]:
        return self._terms("\n".join(_texts(self._reply.documents)))

    def _terms(self, text: str) -> list[Term]:
        return terms_of(text, self._question.language)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for item in value.items() for each in item]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, float):
        yield f"{value:f}"  # With six places, no language takes the point for a thousands separator.
    elif value is not None:
        yield str(value)


def _either(alternatives: list[str]) -> str:
    return " or ".join(f'"{each}"' for each in alternatives)


def _listed(things: list[str] | list[Claim]) -> str:
    more = f" and {len(things) - _MOST_SHOWN} more" if len(things) > _MOST_SHOWN else ""
    return ", ".join(f'"{str(each)[:80]}"' for each in things[:_MOST_SHOWN]) + more
