"""What `suite run` and `bias run` share."""

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from rollout.cli.options import print_json, valid_name
from shadow.errors import InputError, Unavailable

if TYPE_CHECKING:
    from comparators.exams import ExamResult
    from rollout.contract.loader import ContractFile
    from shadow.gateway.server import GatewayAddress

ContractPath = Annotated[Path, typer.Argument(metavar="CONTRACT", help="The contract. It need not be in force.")]
Afresh = Annotated[bool, typer.Option("--afresh", help="Drop an interrupted run, instead of going on with it.")]
RunBy = Annotated[
    str | None, typer.Option("--by", envvar="GREENROOM_BY", metavar="NAME", help="Who you are, for the record.")
]

_R = TypeVar("_R", bound="ExamResult")

_GO_ON = "Its answers so far are kept, and the same command goes on from there."


def run_tests(
    file: "ContractFile",
    requirements: Sequence[str],
    db: str,
    *,
    by: str | None = None,
    gateway: "GatewayAddress | None" = None,
    afresh: bool = False,
) -> Iterator[tuple[str, "ExamResult"]]:
    """Run each `suite:NAME` or `bias:NAME`, once the files of all have been found valid."""
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from rollout.assurance.runs.run import prepare, run_test
    from rollout.migrations import open_database
    from rollout.state.audit import GREENROOM

    if not requirements:
        raise InputError(f"{file.contract.name} lists nothing to run; add it to the contract's `suites` or `bias`")
    actor, errors = valid_name(by) if by else GREENROOM, Console(stderr=True)
    sizes = {each: prepare(file, each).probes for each in requirements}
    with closing(open_database(db)) as database:
        for requirement, size in sizes.items():
            try:
                bar = Progress(console=errors, transient=True, disable=not errors.is_terminal)
                with _interruptible(), bar as progress:
                    advance = partial(progress.advance, progress.add_task(f"Running {requirement}", total=size))
                    result = run_test(
                        database, file, requirement, actor=actor, gateway=gateway, on_progress=advance, afresh=afresh
                    )
            except KeyboardInterrupt:
                typer.echo(f"{requirement} was interrupted, and has no verdict. {_GO_ON}", err=True)
                raise typer.Exit(130) from None
            except Unavailable as error:
                raise Unavailable(f"{requirement} has no verdict: {error}. {_GO_ON}") from None
            yield requirement, result


def collect(
    runs: Iterable[tuple[str, "ExamResult"]], kind: type[_R], show: Callable[[str, _R], None], *, as_json: bool
) -> dict[str, _R]:
    """The results by name. A person sees each as soon as it is there."""
    found: dict[str, _R] = {}
    for requirement, result in runs:
        assert isinstance(result, kind)
        name = requirement.partition(":")[2]
        if not as_json:
            print(end="\n" if found else "")
            show(name, result)
        found[name] = result
    return found


def conclude(found: Mapping[str, "ExamResult"], *, key: str, plural: str, as_json: bool) -> None:
    """Give the verdict on all the results, and exit with 1 unless each passed."""
    failed = [name for name, result in found.items() if not result.passed]
    if as_json:
        print_json({"passed": not failed, key: {name: each.model_dump(mode="json") for name, each in found.items()}})
    elif len(found) > 1:
        verdict = f"Not passing: {', '.join(failed)}." if failed else "All pass."
        print(f"\n{len(found)} {plural} ran. {verdict}")
    if failed:
        raise typer.Exit(1)


@contextmanager
def _interruptible() -> Iterator[None]:
    """CI cancels a job with SIGTERM. Taken as Ctrl-C, it frees the run at once for the job's next try."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
