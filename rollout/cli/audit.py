"""`greenroom audit`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from rollout.cli.options import Json, Limit, Which, print_json
from rollout.cli.stores import Store, request_of, with_store
from rollout.cli.terminal import printable
from shadow.errors import InputError

if TYPE_CHECKING:
    from rollout.operations.audit import AuditVerdict
    from rollout.state.audit import AuditEntry


class _ListsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = bool(args) and args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if is_named else ["list", *args])


app = typer.Typer(cls=_ListsByDefault, help="List, verify or export the audit log.", rich_markup_mode=None)


@app.command("list")
@with_store
def list_(
    which: Which = None,
    event: Annotated[str | None, typer.Option("--event", help="Only this event, such as granted or halted.")] = None,
    limit: Limit = 100,
    *,
    store: Store,
    as_json: Json = False,
) -> None:
    """List the newest rows. `greenroom audit` alone does the same."""
    from rollout.operations.audit import RowsOfEvent, list_audit

    asked = request_of(RowsOfEvent, event=event or None)
    rows = store.listing(list_audit, asked, store.rollout(which), limit, lambda each: each.number)
    if as_json:
        print_json(rows)
        return
    for row in reversed(rows):
        print(printable(f"{row.number:>4}  {row.at}  {row.actor}  {row.event}  {_said(row.details)}"))
    if not rows:
        print("No such rows.")


@app.command()
@with_store
def verify(
    which: Which = None,
    file: Annotated[
        Path | None, typer.Option("--file", help="Check this exported file instead of the database.")
    ] = None,
    head: Annotated[str | None, typer.Option("--head", help="The hash on which the export must end.")] = None,
    *,
    store: Store,
    as_json: Json = False,
) -> None:
    """Check that no row was changed or removed, and exit with 1 if one was. In the database, that is a veto."""
    from rollout.operations.audit import AuditVerdict, verify_audit
    from rollout.operations.operation import Nothing
    from rollout.state.audit import verify_entries

    if file:
        found = AuditVerdict.of(verify_entries(_exported(file), lambda _, last: head in (None, last)))
    elif head:
        raise InputError("--head is for an export; name that with --file")
    else:
        found = store.ask(verify_audit, Nothing(), store.rollout(which))
    if as_json:
        print_json(found)
    else:
        print(_verdict(found))
        if found.breaks and not file:
            print("This is the veto record_tampering; `greenroom incidents` shows whether it is still open.")
    raise typer.Exit(1 if found.breaks else 0)


@app.command()
@with_store
def export(which: Which = None, *, store: Store) -> None:
    """Print the whole log as JSON Lines, and its last hash on standard error."""
    from rollout.operations.audit import AuditVerdict, ChainEnd, RowsAfter, read_chain
    from rollout.state.audit import AuditEntry, verify_entries

    name = store.rollout(which)
    part = store.ask(read_chain, RowsAfter(), name)

    def printed() -> Iterator[AuditEntry]:
        """What is verified is what was printed, however the log grows meanwhile."""
        nonlocal part
        while True:
            sys.stdout.writelines(part.lines)
            yield from (AuditEntry(**json.loads(line)) for line in part.lines)
            if part.next is None:
                return
            part = store.ask(read_chain, RowsAfter(after=part.next), name)

    found = verify_entries(printed(), lambda number, hash: part.head == ChainEnd(number=number, hash=hash))
    typer.echo(_verdict(AuditVerdict.of(found)), err=True)
    raise typer.Exit(1 if found.breaks else 0)


def _said(details: object) -> str:
    if not isinstance(details, dict):
        return str(details)
    return " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in details.items())


def _verdict(found: "AuditVerdict") -> str:
    if found.breaks:
        return "\n".join(f"Broken: {each.cause}." for each in found.breaks)
    return f"The audit log is intact. It ends at row {found.entries:,}, on the hash\n{found.head}"


def _exported(path: Path) -> Iterator["AuditEntry"]:
    from pydantic import TypeAdapter, ValidationError

    from consumers.files.content import as_stream, open_content
    from consumers.files.json_lines import read_json_lines
    from rollout.state.audit import AuditEntry

    adapter, number = TypeAdapter(AuditEntry), 0
    with open_content(path, "utf-8", None) as content:
        for number, line in read_json_lines(as_stream(content.chunks)):
            try:
                yield adapter.validate_json(line)
            except ValidationError as error:
                first = error.errors()[0]
                cause = ": ".join([*map(str, first["loc"]), first["msg"]])
                raise InputError(f"{path}:{number} is not a row of `greenroom audit export` ({cause})") from None
    if not number:
        raise InputError(f"{path} is empty; fill it with `greenroom audit export`")
