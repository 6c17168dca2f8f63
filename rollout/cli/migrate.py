"""`greenroom migrate`."""

from contextlib import closing

from rollout.cli.options import DEFAULT_DB, OwnDb


def migrate(db: OwnDb = DEFAULT_DB) -> None:
    """Create the database's tables, or bring them up to this release."""
    from rollout.migrations import HEAD, open_database

    with closing(open_database(db, upgrade=True)) as database:
        print(f"{database} is at schema {HEAD}.")
