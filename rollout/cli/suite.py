"""`greenroom suite`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Db, GatewayHost, GatewayPort, GatewayUrl, Json, Version, stored_rollout
from rollout.cli.runs import Afresh, ContractPath, RunBy, collect, conclude, run_tests
from rollout.cli.terminal import printable
from shadow.errors import InputError

if TYPE_CHECKING:
    from comparators.suites.question import Question
    from comparators.suites.scenario import Scenario
    from comparators.suites.settings import SuiteSettings
    from rollout.contract.loader import ContractFile

app = typer.Typer(help="Run known cases through the agent, and add more.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def run(
    contract: ContractPath,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all suites.")] = None,
    db: Db = DEFAULT_DB,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a copy of the question sheet here, with the results.")
    ] = None,
    afresh: Afresh = False,
    by: RunBy = None,
    gateway_host: GatewayHost = "127.0.0.1",
    gateway_port: GatewayPort = 0,
    gateway_url: GatewayUrl = None,
    as_json: Json = False,
) -> None:
    """Run suites through the agent, and store their results. No write is carried out."""
    from comparators.suites.results import SuiteResult
    from rollout.assurance.runs.sheets import check_copy, write_results
    from rollout.cli.suite_tables import print_suite
    from rollout.contract.loader import load_contract
    from rollout.reports.junit import as_junit
    from shadow.gateway.server import GatewayAddress

    file = load_contract(contract)
    suites = [_suite_named(file, name) for name in dict.fromkeys(names)] if names else file.contract.suites
    sheet = _only_sheet(suites) if results else None
    taken = [contract, Path(db), *(_path_of(file, each) for each in file.contract.suites)]
    for option, path in (("--junit", junit), ("--results", results)):
        if path:
            _check_output(option, path, taken)
            taken.append(path)
    if results and sheet:
        check_copy(_path_of(file, sheet), results)
    if junit:
        _remove(junit)  # Or CI would show the last run's report for a run that broke off.

    gateway = GatewayAddress(gateway_host, gateway_port, gateway_url)
    requirements = [f"suite:{each.name}" for each in suites]
    runs = run_tests(file, requirements, db, by=by, gateway=gateway, afresh=afresh)
    found = collect(runs, SuiteResult, print_suite, as_json=as_json)

    if junit:
        _write(junit, as_junit(file.contract.name, found))
    if results and sheet:
        today = datetime.now(UTC).date()
        write_results(_path_of(file, sheet), found[sheet.name], results, today, file.contract.files.encoding)
    conclude(found, key="suites", plural="suites", as_json=as_json)


@app.command()
def add(
    contract: ContractPath,
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="The suite that gets the case.")],
    task: Annotated[str | None, typer.Option(metavar="ID", help="A task that a person did.")] = None,
    incident: Annotated[int | None, typer.Option(metavar="N", min=1, max=2**31 - 1, help="An incident.")] = None,
    version: Version = None,
    db: Db = DEFAULT_DB,
    only_print: Annotated[bool, typer.Option("--print", help="Print the case, and change no file.")] = False,
) -> None:
    """Turn a task or an incident into a case, and append it to a suite's file."""
    from rollout.contract.loader import load_contract
    from rollout.reports.cases import case_from_incident, case_from_task, question_from_task

    if (task is None) == (incident is None):
        raise InputError("say what the case is made of: either --task ID or --incident N")
    if incident and version:
        raise InputError("an incident has its own version; leave --version out")
    file = load_contract(contract)
    settings = _suite_named(file, suite)
    if incident and settings.questions:
        raise InputError(f"{suite} is a suite of questions, which cannot prohibit an action; name one of scenarios")
    with stored_rollout(db, file.contract.name) as rollout, rollout.view() as view:
        make = question_from_task if settings.questions else case_from_task
        case = case_from_incident(view, incident) if incident else make(view, task or "", version)
    if only_print:
        print(_as_text(case), end="")
    else:
        _append(file, settings, case)


def _as_text(case: "Scenario | Question") -> str:
    from comparators.suites.question import Question
    from rollout.reports.cases import as_yaml

    if isinstance(case, Question):
        cells = case.model_dump(exclude_defaults=True)
        return "".join(f"{name.replace('_', ' ')}: {printable(str(cell))}\n" for name, cell in cells.items())
    return as_yaml(case)


def _append(file: "ContractFile", settings: "SuiteSettings", case: "Scenario | Question") -> None:
    from comparators.suites.question import Question
    from rollout.assurance.runs import scenarios
    from rollout.assurance.runs.sheets import append_question
    from rollout.cli.suite_files import append_scenario

    path = _path_of(file, settings)
    if isinstance(case, Question):
        append_question(path, case, file.contract.files.encoding)
        id, doubts = case.key, [f"It expects these words: {case.expected_answer}"] if case.expected_answer else []
    else:
        append_scenario(
            path, case, lambda at: scenarios.prepare(file, settings.model_copy(update={"scenarios": str(at)}))
        )
        id, doubts = case.scenario_id, case.uncertainties or []
    print(printable(f"Added {id} to {path}. Read it before you commit it: redaction does not find names."))
    for doubt in doubts:
        print(printable(doubt))


def _suite_named(file: "ContractFile", name: str) -> "SuiteSettings":
    from shadow.wording import unknown_name

    suites = {each.name: each for each in file.contract.suites}
    if name not in suites:
        raise InputError(unknown_name("suite", name, suites) if suites else f"{file.contract.name} lists no `suites`")
    return suites[name]


def _path_of(file: "ContractFile", suite: "SuiteSettings") -> Path:
    return file.folder / (suite.scenarios or suite.questions or "")


def _only_sheet(suites: Sequence["SuiteSettings"]) -> "SuiteSettings":
    sheets = [each for each in suites if each.questions]
    if len(sheets) != 1:
        raise InputError(
            f"--results copies one sheet of questions, and this run has {len(sheets)}; name one such suite"
        )
    return sheets[0]


def _check_output(option: str, path: Path, taken: Sequence[Path]) -> None:
    """Before the run, which may be long and cost money."""
    if path.resolve() in map(Path.resolve, taken):
        raise InputError(f"{option}: {path} is in use for something else, and would be overwritten; name another file")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{option}: {path} cannot be written; name a file in a folder that exists")


def _remove(path: Path) -> None:
    try:
        if path.is_file():
            path.resolve().unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot be replaced: {error.strerror}") from None


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
