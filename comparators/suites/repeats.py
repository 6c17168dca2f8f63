"""The repeats of one case, and what they come to."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from comparators.exams import Bench, ExamReply
from comparators.judges.answers import Blame, Exchange, JudgeAnswer
from comparators.suites.results import CaseResult

_VERBS = {"fail": "failed", "unscored": "is unscored"}


@dataclass(frozen=True, slots=True)
class Repeat:
    """One repeat."""

    reply: ExamReply
    #: What code found wrong with it, and what that is put down to.
    faults: Sequence[str]
    blame: Blame | None
    #: The judges', by check.
    answers: dict[str, JudgeAnswer]

    @property
    def reasons(self) -> list[str]:
        faulted = {name: each for name, each in self.answers.items() if each.finding in _VERBS}
        return [*self.faults, *(f"check {name} {_VERBS[it.finding]}: {it.reason}" for name, it in faulted.items())]


async def judged(
    bench: Bench, key: str, checks: Sequence[str], exchange: Exchange, reply: ExamReply
) -> dict[str, JudgeAnswer]:
    asked = checks if reply.decision.error is None else []
    return dict(zip(asked, await asyncio.gather(*(bench.judge(key, each, exchange) for each in asked)), strict=True))


def case_of(attempts: Sequence[Repeat], **about: Any) -> CaseResult:
    passes = sum(not each.reasons for each in attempts)
    blames = {each.blame for each in attempts}
    blames |= {answer.blame for each in attempts for answer in each.answers.values() if answer.finding == "fail"}
    return CaseResult(
        **about,
        passed=passes == len(attempts),
        passes=passes,
        repeats=len(attempts),
        reasons=_each_once(each.reasons for each in attempts),
        # No prompt can be judged on a knowledge base that lacks the answer.
        blame="knowledge" if "knowledge" in blames else "prompt" if "prompt" in blames else None,
        vetoes=_each_once(each.reply.vetoes for each in attempts),
    )


def _each_once(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(text for texts in lists for text in texts))
