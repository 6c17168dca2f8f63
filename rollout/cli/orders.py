"""The commands by which a person steers a rollout."""

from dataclasses import dataclass
from typing import Annotated

import typer

from rollout.cli.options import (
    DEFAULT_DB,
    By,
    Contracts,
    Db,
    Json,
    Reason,
    Version,
    Which,
    options_for,
    print_answer,
    stored_database,
    stored_rollout,
)
from rollout.cli.terminal import printable
from rollout.state.actors import valid_name, valid_words
from shadow.errors import InputError

_Language = Annotated[str | None, typer.Option("--language", help="Only the segments of this language, such as de.")]
_Cohort = Annotated[str | None, typer.Option("--cohort", help="Only the segments of this cohort.")]
_Shown = Annotated[str | None, typer.Option("--shown", help="From a preview: act once, and only on what that showed.")]


@dataclass(frozen=True)
class _Steering:
    """The options that every one of these commands has."""

    by: By
    reason: Reason
    which: Which = None
    preview: Annotated[bool, typer.Option("--preview", help="Say what it would change, and change nothing.")] = False
    shown: _Shown = None
    db: Db = DEFAULT_DB
    as_json: Json = False

    def give(self, name: str, **scope: object) -> None:
        """Carry out the command of that name, or preview it, and print the answer."""
        actor, reason = valid_name(self.by), valid_words("--reason", self.reason)
        from pydantic import ValidationError

        from rollout.ladder.commands import COMMANDS, Order

        try:
            order = Order.model_validate({"reason": reason, "shown": self.shown, **scope})
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"--{str(fault['loc'][0]).removesuffix('_id')}: {fault['msg']}") from None
        with stored_rollout(self.db, self.which) as rollout:
            if self.preview:
                with rollout.view() as view:
                    plan = COMMANDS[name].preview(view, order)
                confirm = f"Nothing was changed. To do just this, give --shown {plan.shown} in place of --preview."
                print_answer(self.as_json, plan._asdict(), *plan.changes, *plan.stays, confirm)
            else:
                result = rollout.command(name, actor, order)
                print_answer(self.as_json, {"result": result}, result)


_steers = options_for("steering", _Steering)


@_steers
def pause(steering: _Steering) -> None:
    """Grant nothing new and let nothing climb. Grants that are out stay valid."""
    steering.give("pause")


@_steers
def resume(
    steering: _Steering,
    force: Annotated[
        bool, typer.Option("--force", help="After a restore or lost records: go on at your own risk.")
    ] = False,
) -> None:
    """End a pause or a halt. A veto needs `clear`."""
    steering.give("resume", force=force)


@_steers
def halt(steering: _Steering) -> None:
    """Stop everything at once, and revoke every unused grant."""
    from rollout.cli.early_halt import halt_early

    actor, reason = valid_name(steering.by), valid_words("--reason", steering.reason)
    if not steering.preview and (result := halt_early(steering.db, steering.which, actor, reason)):
        print_answer(steering.as_json, {"result": result}, result)
    else:
        steering.give("halt")


@_steers
def approve(
    steering: _Steering,
    stage: Annotated[str | None, typer.Option("--stage", help="Which stage, if several are waiting.")] = None,
    task_id: Annotated[str | None, typer.Option("--task", help="The task whose held decision may go live.")] = None,
    version: Version = None,
) -> None:
    """Approve the stage that waits, or one held decision."""
    steering.give("approve", stage=stage, task_id=task_id, version=version)


@_steers
def decline(
    steering: _Steering, task_id: Annotated[str, typer.Option("--task", help="The task whose decision is held.")]
) -> None:
    """Decline one held decision, and leave its task to a person."""
    steering.give("decline", task_id=task_id)


@_steers
def rollback(
    steering: _Steering,
    stage: Annotated[str | None, typer.Option("--stage", help="The stage to move down to.")] = None,
    language: _Language = None,
    cohort: _Cohort = None,
    version: Annotated[str | None, typer.Option("--version", help="By default, every version that serves.")] = None,
) -> None:
    """Move segments down: to the stage named, or else as an alarm would."""
    steering.give("rollback", stage=stage, language=language, cohort=cohort, version=version)


@_steers
def retry(steering: _Steering, language: _Language = None, cohort: _Cohort = None, version: Version = None) -> None:
    """Start the evidence of segments that do not pass anew."""
    steering.give("retry", language=language, cohort=cohort, version=version)


@_steers
def promote(
    steering: _Steering,
    force: Annotated[bool, typer.Option("--force", help="Overrule the gates. It is refused without this.")] = False,
    stage: Annotated[str | None, typer.Option("--stage", help="Only the segments one rung below this stage.")] = None,
    language: _Language = None,
    cohort: _Cohort = None,
    version: Version = None,
) -> None:
    """Move segments up one rung without the evidence."""
    steering.give("promote", force=force, stage=stage, language=language, cohort=cohort, version=version)


@_steers
def clear(steering: _Steering, version: Version = None) -> None:
    """Clear a version's open vetoes, so that it can go on."""
    steering.give("clear", version=version)


@_steers
def retire(
    steering: _Steering,
    version: Annotated[str | None, typer.Option("--version", help="By default, every former version.")] = None,
) -> None:
    """Stop a former version from serving."""
    steering.give("retire", version=version)


def revert(contracts: Contracts, by: By, reason: Reason, db: Db = DEFAULT_DB) -> None:
    """Put an earlier contract back in force, however old its file is."""
    from rollout.contract.loader import load_contract
    from rollout.ladder import revisions
    from rollout.rollout import Rollout

    actor, reason = valid_name(by), valid_words("--reason", reason)
    files = [load_contract(path) for path in contracts]
    with stored_database(db) as database:
        for file in files:
            with Rollout(database, file.contract.name).transaction() as tx:
                done = revisions.revert(tx, file, actor, reason)
            print(printable(done))


VERBS = (pause, resume, halt, approve, decline, rollback, retry, promote, clear, retire)
