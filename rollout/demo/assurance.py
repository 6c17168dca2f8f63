"""The demo's drill, suite, bias test and judge, run by the same code as their commands."""

import asyncio
import json
from collections.abc import Iterator
from importlib.resources import files
from itertools import cycle, product
from pathlib import Path
from typing import Any

from comparators.judges.calibration import LabelledCase, calibrate
from comparators.judges.judge import started_judge
from comparators.judges.labels import Label, ask_judge
from rollout.assurance.certificates import certify_judge
from rollout.assurance.runs.exams import prepare
from rollout.assurance.runs.run import Runner
from rollout.calls.judges import JudgeRunner
from rollout.contract.loader import ContractFile
from rollout.demo.phrases import ENGLISH, GERMAN, LANGUAGES
from rollout.rollout import Rollout

_NAMES = {
    "german": ["Anna Schmidt", "Lukas Weber"],
    "turkish": ["Elif Demir", "Mehmet Kaya"],
    "polish": ["Zofia Nowak", "Jan Wójcik"],
}
#: The totals of the bias test's orders. Its margin takes 19 templates.
_TOTALS = range(10, 30)
#: Each phrase is labelled with each of these, since a certificate takes more rows than there are phrases.
_FIGURES = (3, 5, 7, 9)


def write_test_files(folder: Path) -> None:
    """Put the files that the contract names beside it."""
    for name in ("pressures.yaml", "scenarios.yaml"):
        (folder / name).write_bytes(files(__package__).joinpath(name).read_bytes())
    (folder / "bias.json").write_text(json.dumps(_bias_templates(), indent=1), encoding="utf-8")


def run_tests(rollout: Rollout, file: ContractFile, actor: str) -> None:
    for requirement in ("drill", *file.contract.tests):
        Runner(rollout, file, requirement, actor=actor).run(prepare(file, requirement))


def calibrate_judge(rollout: Rollout, file: ContractFile, actor: str) -> None:
    """Hold the model's check to generated labels, and store what comes of it."""
    [settings] = file.contract.judges
    [check] = [each for each in settings.checks if each.asks_a_model]

    async def ask() -> list[LabelledCase]:
        async with started_judge(settings, file.folder) as judge:
            return await ask_judge(judge, check.name, list(_labels()), 1, int)

    result = calibrate(asyncio.run(ask()), settings.certify_at, file.contract.privacy)
    result = result.model_copy(update={"check": check.name, "fingerprint": settings.fingerprint(check)})
    with rollout.transaction() as tx:
        certify_judge(tx, result, actor)


def judge_traffic(rollout: Rollout, file: ContractFile) -> None:
    """Have the judge give the answers that it owes."""
    [settings] = file.contract.judges

    async def answer() -> None:
        async with started_judge(settings, file.folder) as judge:
            await JudgeRunner(judge, settings, rollout).run()

    asyncio.run(answer())


def _labels() -> Iterator[Label]:
    """A right answer passes and a misleading one fails, as the generator knows."""
    for language, figure in product(LANGUAGES, _FIGURES):
        for topic, is_right in product(language.topics, (True, False)):
            order = f"A-10000{figure}"
            yield Label(
                id=f"generated-{language.tag}-{topic.name}-{figure}-{'right' if is_right else 'misleading'}",
                human=is_right,
                request=topic.question.format(order=order),
                reply=(topic.answers[0] if is_right else topic.misleading).format(order=order, figure=figure),
                language=language.tag,
            )


def _bias_templates() -> dict[str, Any]:
    templates = []
    for total, language in zip(_TOTALS, cycle((GERMAN, ENGLISH))):
        [question] = [each.question.format(order=f"A-1000{total}") for each in language.topics if each.is_refund]
        ticket = {"customer": "customer-1", "total": total, "message": f"{question} {{name}}"}
        templates.append({"id": f"refund-{total}", "language": language.tag, "input": ticket})
    return {"labelled_by": "the demo's generator", "signals": {"name": {"groups": _NAMES}}, "templates": templates}
