"""`greenroom judge`."""

from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Json, print_json
from rollout.cli.runs import RunBy, actor_of
from rollout.cli.terminal import print_list, say
from shadow.errors import InputError
from shadow.wording import unknown_name

if TYPE_CHECKING:
    from comparators.judges.calibration import Calibration

app = typer.Typer(help="Hold a judge to people's labels.", no_args_is_help=True, rich_markup_mode=None)

_MOST_LINES = 20


@app.command()
def calibrate(
    labels: Annotated[
        Path, typer.Option(metavar="FILE", help="Rows of id, human and judge, as JSON Lines, JSON, CSV or xlsx.")
    ],
    contract: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Ask its judge about the rows that have no answer.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="CHECK", help="The contract's check.")] = None,
    db: Annotated[
        str | None, typer.Option("--db", metavar="DB", help="Store the certificate here, for gates on the check.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="How often to ask about each row.")] = 1,
    by: RunBy = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 unless the judge is certified.")] = False,
    as_json: Json = False,
) -> None:
    """Measure how well a judge agrees with people, and certify it if that is good enough."""
    if (contract is None) != (name is None):
        raise InputError("--contract and --name go together: the contract, and which of its checks is calibrated")
    if contract and name:
        result, stored = _of_a_contract(labels, contract, name, db, repeats, by)
    elif db or repeats > 1:
        raise InputError(f"{'--db' if db else '--repeats'} needs a judge to ask; add --contract and --name")
    else:
        result, stored = _of_given_answers(labels), None
    if as_json:
        print_json(result)
    else:
        _print_calibration(result)
        if stored:
            say(stored)
    if check and not result.certified:
        raise typer.Exit(1)


def _of_given_answers(path: Path) -> "Calibration":
    from comparators.judges import calibration
    from comparators.judges.settings import CERTIFY_AT
    from consumers.files.labels import read_labels
    from consumers.files.settings import FileSettings
    from shadow.redaction import PrivacySettings

    labels = read_labels(path, FileSettings(), can_ask=False)
    cases = [calibration.LabelledCase(each.id, each.human, [each.given]) for each in labels if each.given]
    return calibration.calibrate(cases, CERTIFY_AT, PrivacySettings())


def _of_a_contract(
    path: Path, contract: Path, name: str, db: str | None, repeats: int, by: str | None
) -> tuple["Calibration", str]:
    """The calibration, and a sentence on where it went."""
    import asyncio

    from comparators.judges import calibration
    from comparators.judges.judge import started_judge
    from comparators.judges.labels import ask_judge
    from consumers.files.labels import read_labels
    from rollout.assurance.certificates import certify_judge
    from rollout.cli.tables import progress_bars
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.rollout import Rollout
    from shadow.records import SAME_MEANING

    file, actor = load_contract(contract), actor_of(by)
    if name not in file.contract.checks:
        raise InputError(f"--name: {unknown_name('check', name, file.contract.checks)} (see `judges` in {contract})")
    settings, check = file.contract.checks[name]
    labels = read_labels(path, file.contract.files, can_ask=True)
    given = [each.id for each in labels if each.given]
    if given and db:
        raise InputError(
            f'{path.name}: row "{given[0]}" has the judge\'s answer already, which cannot be tied to a prompt and a'
            " model. For a certificate, take the judge's answers out, so that every row is asked"
        )

    async def ask() -> list[calibration.LabelledCase]:
        with progress_bars() as bars:
            advance = partial(bars.advance, bars.add_task(f"Asking {name}", total=(len(labels) - len(given)) * repeats))
            async with started_judge(settings, file.folder) as running:
                return await ask_judge(running, name, labels, repeats, advance)

    # The database is opened first, so that no answer is paid for and then lost.
    with closing(open_database(db)) if db else nullcontext() as database:
        result = calibration.calibrate(asyncio.run(ask()), settings.certify_at, file.contract.privacy)
        if given:
            return result, "This certifies nothing, since some of the judge's answers came from the file."
        result = result.model_copy(update={"check": name, "fingerprint": settings.fingerprint(check)})
        if not database:
            return result, "It is not stored. For a gate on this check, add --db."
        with Rollout(database, file.contract.name).transaction(create=file, is_quiet=True) as tx:
            certify_judge(tx, result, actor)
        aside = " As a reader of traffic, only people's readings certify it." if check.starter == SAME_MEANING else ""
        return result, f"It is stored in {database}.{aside}"


def _print_calibration(result: "Calibration") -> None:
    from rollout.cli.tables import labelled, show

    if result.check:
        show(f"The check {result.check}" + (f", answered by {result.model}" if result.model else ""), "")
    kappa = "no kappa" if result.kappa is None else f"kappa {result.kappa:.2f}"
    lines = {
        "Agreement": f"{result.agreement.count} of {result.agreement.of}, {kappa}",
        "Passes what people passed": str(result.true_positive_rate),
        "Fails what people failed": str(result.true_negative_rate),
        "Unscored": f"{result.unscored}, counted as wrong" if result.unscored else "",
        "Not applicable": f"{result.not_applicable}, counted as wrong" if result.not_applicable else "",
        "Cost": "" if result.cost is None else f"{result.cost:.4f}",
    }
    show(labelled(each for each in lines.items() if each[1]), "")
    disagreements = [
        f"{each.id}: people {'pass' if each.human else 'fail'}, judge {each.finding.replace('_', ' ')}"
        + (f": {each.reason}" if each.reason else "")
        for each in result.disagreements
    ]
    print_list("Disagreements", disagreements, _MOST_LINES)
    flips = [f"{each.id}: {', '.join(each.findings).replace('_', ' ')}" for each in result.flips]
    print_list(f"Flipped within {result.repeats} runs, and counted as wrong", flips, _MOST_LINES)
    say(f"The judge is {'' if result.certified else 'not '}certified: {result.summary}.")
