"""A database that the command opens itself, and on which it runs each operation."""

import os
import shlex
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rollout.cli.early_halt import halt_early
from rollout.cli.options import DEFAULT_DB
from rollout.cli.stores import Store
from rollout.migrations import open_database
from rollout.state.actors import valid_name
from rollout.state.halts import stored_names
from shadow.errors import InputError, NotFound
from shadow.store.database import Database

if TYPE_CHECKING:
    from rollout.operations.operation import AnswerT, Operation, RequestT
    from rollout.rollout import Rollout


class LocalStore(Store, ExitStack):
    """Opens the database when it is first needed, and closes it with its `with` block."""

    page_size = 10**9

    def __init__(self, db: str) -> None:
        super().__init__()
        self._db, self._actor = db, ""

    def __str__(self) -> str:
        return str(self.database)

    @cached_property
    def database(self) -> Database:
        return self.enter_context(closing(open_database(self._db, create=False)))

    @property
    def is_absent(self) -> bool:
        return self._db == DEFAULT_DB and not Path(self._db).exists()

    @property
    def flag(self) -> str:
        # A URL may hold a password, which the database's own spelling leaves out.
        is_hidden = not self.database.is_sqlite and self._db == os.environ.get("GREENROOM_DB")
        return '--db "$GREENROOM_DB"' if is_hidden else f"--db {shlex.quote(str(self))}"

    def act_as(self, by: str | None, otherwise: str | None = None) -> None:
        if (name := otherwise if by is None else by) is None:
            raise InputError("the audit log needs --by NAME, with your name")
        self._actor = valid_name(name)

    def ask(
        self, operation: "Operation[RequestT, AnswerT]", request: "RequestT", rollout: str | None = None
    ) -> "AnswerT":
        from rollout.operations.operation import Occasion

        return operation.run(Occasion(self.database, self._actor, self.open(rollout) if rollout else None), request)

    def halt(self, which: str | None, reason: str) -> str:
        if (name := self.rollout(which)) not in self.names:
            from shadow.wording import unknown_name

            raise NotFound(unknown_name("rollout", name, self.names))
        return halt_early(self.database, name, self._actor, reason)

    def open(self, name: str) -> "Rollout":
        """The rollout of this name, which need not be stored."""
        from rollout.rollout import Rollout

        rollout = Rollout(self.database, name)
        if name in self.names:
            rollout.witness.look()  # So that a restore shows before any service has run.
        return rollout

    def _read_names(self) -> list[str]:
        with self.database.read() as db:
            return sorted(stored_names(db))

    def _why_empty(self) -> str:
        return f"{self} holds no rollouts; run `greenroom serve` or `greenroom replay` first"
