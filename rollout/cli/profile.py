"""`greenroom profile`."""

from datetime import datetime
from typing import Annotated

import typer

from rollout.cli.options import Json, Version, Which, print_json
from rollout.cli.stores import Store, request_of, with_store
from shadow.errors import InputError


@with_store
def profile(
    which: Which = None,
    *,
    store: Store,
    version: Version = None,
    language: Annotated[str | None, typer.Option(help="Only this language.")] = None,
    cohort: Annotated[str | None, typer.Option(help="Only this cohort.")] = None,
    topic: Annotated[str | None, typer.Option(help="Only this topic, given or found.")] = None,
    label: Annotated[str | None, typer.Option(help="Only tasks with this label: WORD, or KEY=VALUE.")] = None,
    week: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="Only the week of this day.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show how the agent behaves in seven areas, and what it is ready for."""
    from rollout.cli.profile_tables import print_behaviour
    from rollout.operations.assurance import VersionCut, behaviour
    from shadow.records import parse_language

    try:
        tag = language and parse_language(language)
    except ValueError as error:
        raise InputError(f"--language: {error}") from None
    cut = request_of(
        VersionCut, version=version, language=tag, cohort=cohort, topic=topic, label=label, week=week and week.date()
    )
    report = store.ask(behaviour, cut, store.rollout(which))
    if as_json:
        print_json(report)
    else:
        print_behaviour(report)
