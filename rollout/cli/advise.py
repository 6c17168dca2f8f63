"""`greenroom advise`."""

from typing import Annotated

import typer

from rollout.cli.options import Json, Version, Which, print_json
from rollout.cli.stores import Store, request_of, with_store


@with_store
def advise(
    which: Which = None,
    *,
    store: Store,
    version: Version = None,
    days: Annotated[int, typer.Option(help="Look at the tasks of so many days, up to the newest.")] = 90,
    as_json: Json = False,
) -> None:
    """Say what to automate, what to fix, and what it is worth."""
    from rollout.operations.advice import AdviceWanted, advice

    found = store.ask(advice, request_of(AdviceWanted, version=version, days=days), store.rollout(which))
    if as_json:
        print_json(found)
    else:
        from rollout.cli.advice_text import print_advice

        print_advice(found)
