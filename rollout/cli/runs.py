"""What `suite run`, `bias run`, `drill` and `judge calibrate` share."""

import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollout.cli.options import print_json, setting
from rollout.state.actors import valid_name
from shadow.errors import InputError, Unavailable

if TYPE_CHECKING:
    from comparators.exams import ExamResult
    from rollout.contract.loader import ContractFile
    from shadow.gateway.server import GatewayAddress

ContractPath = Annotated[Path, typer.Argument(metavar="CONTRACT", help="The contract. It need not be in force.")]
Afresh = Annotated[bool, typer.Option("--afresh", help="Drop an interrupted run, instead of going on with it.")]
RunBy = Annotated[str | None, setting("--by", "Your name, for the audit log.", metavar="NAME")]

_GO_ON = "Its answers so far are kept, and the same command goes on from there."


def actor_of(by: str | None) -> str:
    from rollout.state.actors import GREENROOM

    return valid_name(by) if by else GREENROOM


def run_tests(
    file: "ContractFile",
    requirements: Sequence[str],
    db: str,
    gateway: "GatewayAddress",
    show: Callable[[str, Any], None] | None,
    *,
    by: str | None,
    afresh: bool,
) -> dict[str, Any]:
    """Run each `suite:NAME` or `bias:NAME`, `show` its result at once, and give the results by name."""
    from rollout.assurance.runs.exams import prepare_test
    from rollout.assurance.runs.run import Runner
    from rollout.cli.tables import progress_bars
    from rollout.migrations import open_database
    from rollout.rollout import Rollout

    if not requirements:
        raise InputError(f"{file.contract.name} lists nothing to run; add it to the contract's `suites` or `bias`")
    actor, found = actor_of(by), dict[str, Any]()
    # A fault in the last test's file must not show only after the others have been paid for.
    sizes = {each: prepare_test(file, each).probes for each in requirements}
    with closing(open_database(db)) as database:
        for requirement, size in sizes.items():
            name, rollout = requirement.partition(":")[2], Rollout(database, file.contract.name)
            try:
                with _interruptible(), progress_bars() as bars:
                    advance = partial(bars.advance, bars.add_task(f"Running {requirement}", total=size))
                    runner = Runner(rollout, file, requirement, gateway, actor, advance)
                    found[name] = runner.run(prepare_test(file, requirement), afresh=afresh)
            except KeyboardInterrupt:
                typer.echo(f"{requirement} was interrupted, and has no verdict. {_GO_ON}", err=True)
                raise typer.Exit(130) from None
            except Unavailable as error:
                raise Unavailable(f"{requirement} has no verdict: {error}. {_GO_ON}") from None
            if show:
                print(end="\n" if len(found) > 1 else "")
                show(name, found[name])
    return found


def conclude(found: Mapping[str, "ExamResult"], *, key: str, plural: str, as_json: bool) -> None:
    """Give the verdict on all the results, and exit with 1 unless each passed."""
    failed = [name for name, result in found.items() if not result.passed]
    if as_json:
        print_json({"passed": not failed, key: dict(found)})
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
