"""How well a judge agrees with people, and whether that is enough to trust it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from comparators.judges.answers import Finding, JudgeAnswer
from comparators.statistics.significance import exact_lower_bound
from shadow.errors import InputError
from shadow.redaction import PrivacySettings, Redactor

#: The bounds are one-sided, at 95%.
_ALPHA = 0.05


@dataclass(frozen=True, slots=True)
class LabelledCase:
    """A person's label, and the judge's answer in each run."""

    id: str
    human: bool
    answers: Sequence[JudgeAnswer]

    @property
    def counted(self) -> JudgeAnswer:
        """The first wrong answer, if there is one. So a case counts once, and asking again can never help a judge."""
        return next((each for each in self.answers if each.finding != _finding(self.human)), self.answers[0])


class LabelShare(BaseModel):
    count: int
    of: int


class Rate(LabelShare):
    #: The Clopper–Pearson lower bound.
    low: float

    @property
    def proven(self) -> str:
        """The bound, rounded down so that one just short of the bar does not read as the bar."""
        return f"{math.floor(self.low * 1000) / 1000:.1%}"

    def __str__(self) -> str:
        return f"{self.count} of {self.of}, which proves at least {self.proven}"


class Disagreement(BaseModel):
    id: str
    human: bool
    finding: Finding
    reason: str


class Flip(BaseModel):
    id: str
    human: bool
    #: One for each run.
    findings: list[Finding]


class Calibration(BaseModel):
    agreement: LabelShare
    #: Cohen's. There is none when people and judge all gave one and the same answer.
    kappa: float | None
    #: Of the cases that people passed.
    true_positive_rate: Rate
    #: Of the cases that people failed.
    true_negative_rate: Rate
    #: Both count as wrong in every figure.
    unscored: int
    not_applicable: int
    certified: bool
    certify_at: float
    #: These three are known when the answers were asked for.
    check: str | None = None
    fingerprint: str | None = None
    model: str | None = None
    repeats: int = 1
    cost: float | None = None
    disagreements: list[Disagreement] = []
    flips: list[Flip] = []

    @property
    def summary(self) -> str:
        positive, negative = self.true_positive_rate, self.true_negative_rate
        text = (
            f"it is proven to pass {positive.proven} of what people pass and to fail {negative.proven} of what they"
            f" fail, and both must reach {100 * self.certify_at:g}%"
        )
        fewest = math.ceil(math.log(_ALPHA) / math.log(self.certify_at))
        if min(positive.of, negative.of) < fewest:
            text += f". Even a flawless judge needs {fewest} cases that people passed and {fewest} that they failed"
        return text


def calibrate(cases: Sequence[LabelledCase], certify_at: float, privacy: PrivacySettings) -> Calibration:
    """Hold a judge's answers to people's labels. Raises `InputError` if more than one model answered."""
    wrong = [case for case in cases if case.counted.finding != _finding(case.human)]
    labels, misses = Counter(case.human for case in cases), Counter(case.human for case in wrong)
    positive, negative = (_rate(labels[side] - misses[side], labels[side]) for side in (True, False))
    findings = Counter(case.counted.finding for case in cases)
    costs = [each.cost for case in cases for each in case.answers if each.cost is not None]
    return Calibration(
        agreement=LabelShare(count=len(cases) - len(wrong), of=len(cases)),
        kappa=_kappa(positive, negative),
        true_positive_rate=positive,
        true_negative_rate=negative,
        unscored=findings["unscored"],
        not_applicable=findings["not_applicable"],
        certified=min(positive.low, negative.low) >= certify_at,
        certify_at=certify_at,
        model=_model(cases),
        repeats=max((len(case.answers) for case in cases), default=1),
        cost=sum(costs) if costs else None,
        disagreements=[_disagreement(case, Redactor(privacy)) for case in wrong],
        flips=[
            Flip(id=case.id, human=case.human, findings=runs)
            for case in cases
            if len(set(runs := [each.finding for each in case.answers])) > 1
        ],
    )


def _model(cases: Sequence[LabelledCase]) -> str | None:
    models = sorted({each.model for case in cases for each in case.answers if each.model})
    if len(models) > 1:
        raise InputError(
            f"both {models[0]} and {models[1]} answered, and a calibration is of one model;"
            " name an exact one in the judge's upstream.model"
        )
    return models[0] if models else None


def _disagreement(case: LabelledCase, redactor: Redactor) -> Disagreement:
    answer = case.counted
    return Disagreement(id=case.id, human=case.human, finding=answer.finding, reason=redactor.text(answer.reason))


def _finding(human: bool) -> Finding:
    return "pass" if human else "fail"


def _rate(count: int, of: int) -> Rate:
    return Rate(count=count, of=of, low=exact_lower_bound(count, of, _ALPHA))


def _kappa(positive: Rate, negative: Rate) -> float | None:
    """A missing answer stands as the opposite of the label. As a third class it would lower kappa by less."""
    total, passed = positive.of + negative.of, positive.count + negative.of - negative.count
    by_chance = positive.of * passed + negative.of * (total - passed)
    if by_chance == total**2:
        return None
    return ((positive.count + negative.count) * total - by_chance) / (total**2 - by_chance)
