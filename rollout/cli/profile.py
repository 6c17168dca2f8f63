"""`greenroom profile`."""

from datetime import datetime
from typing import Annotated

import typer

from rollout.cli.options import DEFAULT_DB, Db, Json, Version, Which, print_json, stored_view
from shadow.errors import InputError


def profile(
    which: Which = None,
    db: Db = DEFAULT_DB,
    version: Version = None,
    language: Annotated[str | None, typer.Option(help="Only this language.")] = None,
    cohort: Annotated[str | None, typer.Option(help="Only this cohort.")] = None,
    label: Annotated[str | None, typer.Option(help="Only tasks with this label: WORD, or KEY=VALUE.")] = None,
    week: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="Only the week of this day.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show how the agent behaves in seven areas, and what it is ready for."""
    from rollout.cli.profile_tables import print_behaviour
    from rollout.reports.behaviour import build_behaviour
    from rollout.reports.behaviour_model import Cut
    from shadow.records import parse_language

    try:
        tag = language and parse_language(language)
    except ValueError as error:
        raise InputError(f"--language: {error}") from None
    with stored_view(db, which) as view:
        tag = tag and view.state.contract.segment_language(tag)
        cut = Cut(language=tag, cohort=cohort, label=label, week=week and week.date())
        report = build_behaviour(view, version, cut)
    if as_json:
        print_json(report)
    else:
        print_behaviour(report)
