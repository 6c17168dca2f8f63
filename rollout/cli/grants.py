"""`greenroom grants` and `greenroom held`."""

import json
from typing import Annotated, Literal

import typer

from rollout.cli.options import Json, Limit, Which, print_json
from rollout.cli.stores import Store, with_store
from rollout.cli.terminal import printable


@with_store
def grants(
    which: Which = None,
    state: Annotated[
        Literal["open", "tentative", "unknown", "redeemed", "expired", "revoked", "halted", "handed_back"] | None,
        typer.Option("--state", help="Only these. `unknown` has no receipt, and `handed_back` waits for a person."),
    ] = None,
    limit: Limit = 100,
    *,
    store: Store,
    as_json: Json = False,
) -> None:
    """List the grants (the permissions that the agent got to act), and what came of each."""
    from rollout.cli.tables import print_table
    from rollout.operations.grants import GrantsInState, list_grants

    items = store.listing(list_grants, GrantsInState(state=state), store.rollout(which), limit, lambda each: each.grant)
    if as_json:
        print_json(items)
        return
    rows = [
        (
            item.at[:19].replace("T", " "),
            item.task_id,
            item.version,
            item.authority.by or item.authority.stage,
            item.went or ("unknown" if item.state == "redeemed" else item.state),
        )
        for item in items
    ]
    print_table(("Granted (UTC)", "Task", "Version", "Allowed by", "State"), rows, "No such grants.")


@with_store
def held(which: Which = None, limit: Limit = 100, *, store: Store, as_json: Json = False) -> None:
    """List the decisions that wait for a person to approve or decline them."""
    from rollout.operations.grants import list_held
    from rollout.operations.operation import Paging

    items = store.listing(list_held, Paging(), store.rollout(which), limit, lambda each: each.task_id)
    if as_json:
        print_json(items)
        return
    for item in items:
        print(printable(f"Task {item.task_id}, held at {item.at}: {item.reason}"))
        if item.text:
            print(printable(f"  says  {item.text}"))
        for action in item.actions:
            print(printable(f"  does  {action.tool} {json.dumps(action.arguments, ensure_ascii=False)}"))
    if not items:
        print("No decision is held.")
