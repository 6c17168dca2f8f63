"""Running a benchmark on SQLite and on PostgreSQL."""

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers.postgres import DurablePostgres

#: Gets the store's name, a folder, the database and the options. Says whether its targets are met.
Comparison = Callable[[str, Path, str, argparse.Namespace], bool]


def on_each_store(compare: Comparison, parser: argparse.ArgumentParser) -> int:
    """Gives the exit status. It adds `--store` to the options."""
    parser.add_argument("--store", choices=("sqlite", "postgres"), help="by default, both")
    options, met = parser.parse_args(), []
    with TemporaryDirectory() as folder:
        if options.store != "postgres":
            met.append(compare("SQLite", Path(folder), f"{folder}/g.db", options))
        if options.store != "sqlite":
            with DurablePostgres() as postgres:
                met.append(compare("PostgreSQL", Path(folder), postgres.create_database(), options))
    return 0 if all(met) else 1
