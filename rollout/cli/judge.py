"""`greenroom judge`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import Json, print_json, valid_name
from rollout.cli.terminal import say
from shadow.errors import InputError

if TYPE_CHECKING:
    from comparators.judges.calibration import Calibration
    from rollout.contract.loader import ContractFile
    from shadow.store.database import Database

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def judge() -> None:
    """Hold a judge to people's labels."""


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
    by: Annotated[
        str | None, typer.Option("--by", envvar="GREENROOM_BY", metavar="NAME", help="Who you are, for the record.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 unless the judge is certified.")] = False,
    as_json: Json = False,
) -> None:
    """Measure how well a judge agrees with people, and certify it if that is good enough."""
    from rollout.cli.judge_tables import print_calibration

    if (contract is None) != (name is None):
        raise InputError("--contract and --name go together: the contract, and which of its checks is calibrated")
    if contract and name:
        result, stored = _of_a_contract(labels, contract, name, db, repeats, by)
    elif db or repeats > 1:
        raise InputError(f"{'--db' if db else '--repeats'} needs a judge to ask; add --contract and --name")
    else:
        result, stored = _of_given_answers(labels), None
    if as_json:
        print_json(result.model_dump())
    else:
        print_calibration(result)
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
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from comparators.judges import calibration
    from comparators.judges.judge import started_judge
    from comparators.judges.labels import ask_judge
    from consumers.files.labels import read_labels
    from rollout.contract.loader import load_contract
    from rollout.migrations import open_database
    from rollout.state.audit import GREENROOM
    from shadow.records import SAME_MEANING
    from shadow.wording import unknown_name

    file, actor = load_contract(contract), valid_name(by) if by else GREENROOM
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
        errors, calls = Console(stderr=True), (len(labels) - len(given)) * repeats
        with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
            advance = partial(progress.advance, progress.add_task(f"Asking {name}", total=calls))
            async with started_judge(settings, file.folder) as running:
                return await ask_judge(running, name, labels, repeats, advance)

    with ExitStack() as stack:
        # Opened first, so that no answer is paid for and then lost.
        database = stack.enter_context(closing(open_database(db))) if db else None
        result = calibration.calibrate(asyncio.run(ask()), settings.certify_at, file.contract.privacy)
        if given:
            return result, "It is no certificate, since some answers were given and not asked for."
        result = result.model_copy(update={"check": name, "fingerprint": settings.fingerprint(check)})
        if not database:
            return result, "It is not stored: a gate on this check needs --db."
        _store(database, file, result, actor)
        aside = " As a reader of traffic, only people's readings certify it." if check.starter == SAME_MEANING else ""
        return result, f"It is stored in {database}.{aside}"


def _store(database: "Database", file: "ContractFile", result: "Calibration", actor: str) -> None:
    from comparators.tables import CertificateRow
    from rollout.rollout import Rollout

    assert result.check and result.fingerprint
    with Rollout(database, file.contract.name).transaction(create=file, is_quiet=True) as tx:
        row = CertificateRow(
            rollout=tx.state.id,
            name=result.check,
            fingerprint=result.fingerprint,
            at=tx.now,
            model=result.model,
            true_positive_rate=result.true_positive_rate.low,
            true_negative_rate=result.true_negative_rate.low,
            document=result.model_dump_json(),
        )
        tx.db.session.add(row)
        details = row.model_dump(include={"fingerprint", "model", "true_positive_rate", "true_negative_rate"})
        tx.record("calibrated", actor, check=row.name, certified=result.certified, **details, reason=result.summary)
