"""`greenroom suite`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Json, OwnDb, Version, with_gateway
from rollout.cli.runs import Afresh, ContractPath, RunBy, conclude, run_tests
from rollout.cli.stores import Store, request_of, with_store
from rollout.cli.terminal import print_list, printable, say
from shadow.errors import InputError
from shadow.wording import unknown_name

if TYPE_CHECKING:
    from comparators.suites.results import CaseResult, Figure, SuiteResult
    from comparators.suites.settings import SuiteSettings
    from rollout.contract.loader import ContractFile
    from shadow.gateway.server import GatewayAddress

app = typer.Typer(help="Run known cases through the agent, and add more.", no_args_is_help=True, rich_markup_mode=None)

_MOST_CASES = 20
_FIGURES = ("Cases", "Share", "Interval")


@app.command()
@with_gateway
def run(
    contract: ContractPath,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all suites.")] = None,
    db: OwnDb = DEFAULT_DB,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a copy of the question sheet here, with the results.")
    ] = None,
    afresh: Afresh = False,
    by: RunBy = None,
    *,
    gateway: "GatewayAddress",
    as_json: Json = False,
) -> None:
    """Run suites through the agent, and store their results. No write is carried out."""
    from comparators.suites.junit import as_junit
    from rollout.assurance.runs.sheets import check_copy, write_results
    from rollout.contract.loader import load_contract

    file = load_contract(contract)
    suites = [_suite_named(file, name) for name in dict.fromkeys(names)] if names else file.contract.suites
    sheet = _only_sheet(suites) if results else None
    taken = [contract, Path(db), *(file.folder / each.path for each in file.contract.suites)]
    for option, path in (("--junit", junit), ("--results", results)):
        if path:
            _check_output(option, path, taken)
            taken.append(path)
    if results and sheet:
        check_copy(file.folder / sheet.path, results)
    if junit:
        _write(junit, None)  # Or CI would show the last run's report for a run that broke off.

    requirements = [f"suite:{each.name}" for each in suites]
    found = run_tests(file, requirements, db, gateway, None if as_json else _print_suite, by=by, afresh=afresh)

    if junit:
        _write(junit, as_junit(file.contract.name, found))
    if results and sheet:
        today = datetime.now(UTC).date()
        write_results(file.folder / sheet.path, found[sheet.name], results, today, file.contract.files.encoding)
    conclude(found, key="suites", plural="suites", as_json=as_json)


@app.command()
@with_store
def add(
    contract: ContractPath,
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="The suite that gets the case.")],
    task: Annotated[str | None, typer.Option(metavar="ID", help="A task that a person did.")] = None,
    incident: Annotated[int | None, typer.Option(metavar="N", min=1, max=2**31 - 1, help="An incident.")] = None,
    version: Version = None,
    *,
    store: Store,
    only_print: Annotated[bool, typer.Option("--print", help="Print the case, and change no file.")] = False,
) -> None:
    """Turn a task or an incident into a case, and append it to a suite's file."""
    from comparators.suites.question import Question
    from rollout.assurance.runs.scenarios import append_scenario, as_yaml
    from rollout.assurance.runs.sheets import append_question
    from rollout.contract.loader import load_contract
    from rollout.operations.assurance import CaseSource, make_case

    if (task is None) == (incident is None):
        raise InputError("say what the case is made of: either --task ID or --incident N")
    if incident and version:
        raise InputError("an incident has its own version; leave --version out")
    file = load_contract(contract)
    settings = _suite_named(file, suite)
    if incident and settings.questions:
        raise InputError(f"{suite} is a suite of questions, which cannot prohibit an action; name one of scenarios")
    source = request_of(CaseSource, task=task, incident=incident, version=version, question=bool(settings.questions))
    case = store.ask(make_case, source, file.contract.name)
    if only_print:
        cells = (f"{name.replace('_', ' ')}: {cell}" for name, cell in case.model_dump(exclude_defaults=True).items())
        print("\n".join(map(printable, cells)) if isinstance(case, Question) else as_yaml(case).removesuffix("\n"))
        return
    path = file.folder / settings.path
    if isinstance(case, Question):
        append_question(path, case, file.contract.files.encoding)
        id, doubts = case.key, [f"It expects these words: {case.expected_answer}"] if case.expected_answer else []
    else:
        append_scenario(path, case, file.contract.tools)
        id, doubts = case.scenario_id, case.uncertainties or []
    for line in (f"Added {id} to {path}. Read it before you commit it: redaction does not find names.", *doubts):
        print(printable(line))


def _suite_named(file: "ContractFile", name: str) -> "SuiteSettings":
    suites = {each.name: each for each in file.contract.suites}
    if name not in suites:
        raise InputError(unknown_name("suite", name, suites) if suites else f"{file.contract.name} lists no `suites`")
    return suites[name]


def _only_sheet(suites: Sequence["SuiteSettings"]) -> "SuiteSettings":
    sheets = [each for each in suites if each.questions]
    if len(sheets) != 1:
        raise InputError(
            f"--results copies one sheet of questions, and this run has {len(sheets)}; name one such suite"
        )
    return sheets[0]


def _check_output(option: str, path: Path, taken: Sequence[Path]) -> None:
    """Called before the run, which may be long and cost money."""
    if path.resolve() in map(Path.resolve, taken):
        raise InputError(f"{option}: {path} is in use for something else, and would be overwritten; name another file")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{option}: {path} cannot be written; name a file in a folder that exists")


def _write(path: Path, content: bytes | None) -> None:
    """Write a file, or with `None` remove it."""
    try:
        if content is not None:
            path.write_bytes(content)
        elif path.is_file():
            path.resolve().unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _print_suite(name: str, result: "SuiteResult") -> None:
    from rollout.cli.tables import show, table_of

    print(f"Suite {name}: {len(result.cases)} {result.kind}\n")
    show(table_of(["Passing cases", *_FIGURES], [_row(*each) for each in result.passing.items()], _FIGURES), "")
    if result.metrics:
        show(table_of(["Metric, and its counter-metric", *_FIGURES], _metric_rows(result.metrics), _FIGURES), "")
    failing = [case for case in result.cases if not (case.apart or case.passed)]
    _print_cases("Failing", [case for case in failing if not case.held_out])
    _print_cases("Failing and held out, so without reasons", [case for case in failing if case.held_out])
    _print_cases("Set apart, and not in the figures", [case for case in result.cases if case.apart])
    print_list("Not covered", result.gaps)
    if result.changes:
        print_list("Since the last run", [": ".join(each) for each in result.changes.lines] or ["no case has changed"])
    print_list("Notes", result.notes)
    say(f"The suite {name} {'passes' if result.passed else 'does not pass'}: {result.summary.rstrip('.')}.")


def _metric_rows(metrics: Mapping[str, "Figure"]) -> Iterator[list[str]]:
    """Each metric, and its counter-metric below it. Two that counter each other are shown once."""
    from comparators.metrics.catalogue import CATALOGUE

    shown: set[frozenset[str | None]] = set()
    for name, figure in metrics.items():
        counter = CATALOGUE[name].counter_metric if name in CATALOGUE else None
        if (pair := frozenset((name, counter))) not in shown:
            shown.add(pair)
            yield _row(name, figure)
            if counter:
                yield _row(f"  against {counter}", metrics.get(counter))


def _row(name: str, figure: "Figure | None") -> list[str]:
    if figure is None or figure.rate is None:
        return [name, "not measured"]
    return [name, figure.cases, f"{figure.rate:.1%}", f"{figure.low:.1%} to {figure.high:.1%}"]


def _print_cases(heading: str, cases: Sequence["CaseResult"]) -> None:
    if not cases:
        return
    say(f"{heading}:")
    for case in sorted(cases, key=lambda each: (not each.vetoes, each.passed))[:_MOST_CASES]:
        about = ", ".join(filter(None, (case.type, case.language, case.apart)))
        blame = f"; the likely cause is the agent's {case.blame}" if case.blame else ""
        say(f"{case.id} ({about}): {case.passes} of {case.repeats} repeats passed{blame}", indent=2)
        for reason in case.vetoes_and_reasons:
            say(f"- {reason}", indent=4)
    if len(cases) > _MOST_CASES:
        say(f"and {len(cases) - _MOST_CASES} more, which --json and --junit list", indent=2)
    print()
