"""The commands by which a person steers a rollout."""

from dataclasses import dataclass
from typing import Annotated

import typer

from rollout.cli.options import (
    Json,
    Reason,
    Version,
    Which,
    options_for,
    print_answer,
)
from rollout.cli.stores import Actor, Store, request_of, with_store
from rollout.state.actors import valid_words

_Language = Annotated[str | None, typer.Option("--language", help="Only the segments of this language, such as de.")]
_Cohort = Annotated[str | None, typer.Option("--cohort", help="Only the segments of this cohort.")]
_Shown = Annotated[str | None, typer.Option("--shown", help="From a preview: act once, and only on what that showed.")]


@dataclass(frozen=True, kw_only=True)
class _Steering:
    """The options that every one of these commands has."""

    reason: Reason
    which: Which = None
    by: Actor = None
    preview: Annotated[bool, typer.Option("--preview", help="Say what it would change, and change nothing.")] = False
    shown: _Shown = None
    store: Store
    as_json: Json = False

    def __post_init__(self) -> None:
        self.store.act_as(self.by)
        valid_words("--reason", self.reason)

    def give(self, name: str, **scope: object) -> None:
        """Carry out the command of that name, or preview it, and print the answer."""
        from rollout.operations.steering import STEERING, Previewed, Steering

        order = request_of(
            Steering, {"task_id": "--task"}, reason=self.reason, shown=self.shown, preview=self.preview, **scope
        )
        answer = self.store.ask(STEERING[name], order, self.store.rollout(self.which))
        if isinstance(answer, Previewed):
            confirm = f"Nothing was changed. To do just this, give --shown {answer.shown} in place of --preview."
            print_answer(self.as_json, answer, *answer.changes, *answer.stays, confirm)
        else:
            print_answer(self.as_json, answer, answer.result)


_steers = options_for("steering", with_store(_Steering))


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
    if steering.preview:
        steering.give("halt")
    else:
        result = steering.store.halt(steering.which, steering.reason.strip())
        print_answer(steering.as_json, {"result": result}, result)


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


VERBS = (pause, resume, halt, approve, decline, rollback, retry, promote, clear, retire)
