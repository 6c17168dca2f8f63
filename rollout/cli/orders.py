"""The commands by which a person steers a rollout."""

from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, By, Db, Json, Version, Which, print_json, stored_rollout, valid_name
from rollout.cli.terminal import printable
from shadow.errors import InputError

Reason = Annotated[str, typer.Option("--reason", help="Why, for the audit log.")]
Stage = Annotated[str | None, typer.Option("--stage", help="The stage that you mean.")]
Language = Annotated[str | None, typer.Option("--language", help="Only the segments of this language.")]
Cohort = Annotated[str | None, typer.Option("--cohort", help="Only the segments of this cohort.")]
Preview = Annotated[bool, typer.Option("--preview", help="Say what it would change, and change nothing.")]
Shown = Annotated[str | None, typer.Option("--shown", help="From a preview: act once, and only on what that showed.")]


def pause(
    by: By,
    reason: Reason,
    which: Which = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Grant nothing new and let nothing climb. Grants that are out stay valid."""
    _give("pause", **locals())


def resume(
    by: By,
    reason: Reason,
    which: Which = None,
    force: Annotated[bool, typer.Option("--force", help="Answer for what was spent and written in a gap.")] = False,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """End a pause or a halt. A veto needs `clear`."""
    _give("resume", **locals())


def halt(
    by: By,
    reason: Reason,
    which: Which = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Stop everything at once, and revoke every unused grant."""
    given = dict(locals())
    from rollout.cli.early_halt import halt_early

    if preview or (result := halt_early(db, which, by, reason)) is None:
        _give("halt", **given)
    elif as_json:
        print_json({"result": result})
    else:
        print(printable(result))


def approve(
    by: By,
    reason: Reason,
    which: Which = None,
    stage: Stage = None,
    task_id: Annotated[str | None, typer.Option("--task", help="The task whose held decision may go live.")] = None,
    version: Version = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Approve the stage that waits, or one held decision."""
    _give("approve", **locals())


def decline(
    by: By,
    reason: Reason,
    task_id: Annotated[str, typer.Option("--task", help="The task whose decision is held.")],
    which: Which = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Decline one held decision, and leave its task to a person."""
    _give("decline", **locals())


def rollback(
    by: By,
    reason: Reason,
    which: Which = None,
    stage: Annotated[str | None, typer.Option("--stage", help="The stage to move down to.")] = None,
    language: Language = None,
    cohort: Cohort = None,
    version: Annotated[str | None, typer.Option("--version", help="By default, every version that serves.")] = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Move segments down: to the stage named, or else as an alarm would."""
    _give("rollback", **locals())


def retry(
    by: By,
    reason: Reason,
    which: Which = None,
    language: Language = None,
    cohort: Cohort = None,
    version: Version = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Start the evidence of segments that do not pass anew."""
    _give("retry", **locals())


def promote(
    by: By,
    reason: Reason,
    which: Which = None,
    force: Annotated[bool, typer.Option("--force", help="Overrule the gates. It is refused without this.")] = False,
    stage: Annotated[str | None, typer.Option("--stage", help="Only the segments one rung below this stage.")] = None,
    language: Language = None,
    cohort: Cohort = None,
    version: Version = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Move segments up one rung without the evidence."""
    _give("promote", **locals())


def clear(
    by: By,
    reason: Reason,
    which: Which = None,
    version: Version = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Clear a version's open vetoes, so that it can go on."""
    _give("clear", **locals())


def retire(
    by: By,
    reason: Reason,
    which: Which = None,
    version: Annotated[str | None, typer.Option("--version", help="By default, every former version.")] = None,
    preview: Preview = False,
    shown: Shown = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Stop a former version from serving."""
    _give("retire", **locals())


VERBS = (pause, resume, halt, approve, decline, rollback, retry, promote, clear, retire)


def _give(name: str, db: str, which: str | None, by: str, as_json: bool, preview: bool, **given: object) -> None:
    from pydantic import ValidationError

    from rollout.ladder.commands import COMMANDS, Order

    try:
        actor, order = valid_name(by), Order.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{str(fault['loc'][0]).removesuffix('_id')}: {fault['msg']}") from None
    with stored_rollout(db, which) as rollout:
        if preview:
            with rollout.view() as view:
                plan = COMMANDS[name].preview(view, order)
            confirm = f"Nothing was changed. To do just this, give --shown {plan.shown} in place of --preview."
            answer, lines = plan._asdict(), [*plan.changes, *plan.stays, confirm]
        else:
            lines = [rollout.command(name, actor, order)]
            answer = {"result": lines[0]}
    if as_json:
        print_json(answer)
    else:
        print("\n".join(map(printable, lines)))
