"""Where a command asks: a database, or a server. It gets a `Store`, and never learns which of the two that is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from os.path import isfile  # Unlike pathlib's, it never raises.
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from rollout.cli.options import DEFAULT_DB, Db, options_for, setting, source_of
from shadow.errors import InputError, NotFound

if TYPE_CHECKING:
    from rollout.operations.operation import AnswerT, Operation, Paging, RequestT

Item = TypeVar("Item")
Paged = TypeVar("Paged", bound="Paging")

_Url = Annotated[
    str | None,
    setting(
        "--url", "Ask the server at this URL, with the token in GREENROOM_TOKEN, and open no database.", metavar="URL"
    ),
]
#: For a command with a `Store`, which takes it in `act_as`.
Actor = Annotated[
    str | None, setting("--by", "Your name, for the audit log. A server takes the token's name.", metavar="NAME")
]


class Store(ABC):
    """Greenroom's rollouts, as one person can reach them. As text it is its place, without any secret."""

    #: The most items that one answer may hold.
    page_size: int

    @abstractmethod
    def act_as(self, by: str | None, otherwise: str | None = None) -> None:
        """Take `--by`, before anything is changed. `otherwise` stands in where the audit log would lack a name."""

    @abstractmethod
    def ask(
        self, operation: "Operation[RequestT, AnswerT]", request: "RequestT", rollout: str | None = None
    ) -> "AnswerT":
        """Carry out an operation. Raises `InputError` or `Unavailable`, in the same words from any store."""

    @abstractmethod
    def halt(self, which: str | None, reason: str) -> str:
        """The same as to `ask` for a halt, without the second that it takes to import the operation."""

    @property
    @abstractmethod
    def flag(self) -> str:
        """The option that leads another command here, quoted for a shell."""

    @property
    def is_absent(self) -> bool:
        """Whether nobody has named a place, and there is no database in the usual one."""
        return False

    @cached_property
    def names(self) -> list[str]:
        """The rollouts that this person sees."""
        return self._read_names()

    def rollout(self, which: str | None) -> str:
        """The name of the rollout that `which` names, by its name or its contract file, or else of the only one."""
        if which is None:
            if len(self.names) == 1:
                return self.names[0]
            if self.names:
                raise InputError(f"there are several rollouts; name one of {', '.join(self.names)}")
            raise InputError(self._why_empty())
        if (isfile(which) or which.endswith((".yaml", ".yml"))) and which not in self.names:  # noqa: PTH113
            from rollout.contract.loader import load_contract

            return load_contract(Path(which)).contract.name
        # Anything else could lead a request to another route.
        if not re.fullmatch(r"\w[\w.-]*", which):
            from shadow.wording import unknown_name

            raise NotFound(unknown_name("rollout", which, self.names))
        return which

    def listing(
        self,
        operation: "Operation[Paged, list[Item]]",
        request: Paged,
        rollout: str,
        limit: int,
        key: Callable[[Item], Hashable],
    ) -> list[Item]:
        """Up to `limit` items, however many answers that takes. `key` spots one that has slid on to the next page."""
        pages = self.pages(operation, request, rollout, limit, len)
        return list({key(each): each for page in pages for each in page}.values())

    def pages(
        self,
        operation: "Operation[Paged, Item]",
        request: Paged,
        rollout: str,
        limit: int,
        count: Callable[[Item], int],
    ) -> list[Item]:
        """The answers that hold the first `limit` items. A short one need not be the last: some items have lapsed."""
        pages, offset = [], 0
        while True:
            size = min(self.page_size, limit - offset)
            pages.append(self.ask(operation, request.model_copy(update={"limit": size, "offset": offset}), rollout))
            if offset + size == limit or not count(pages[-1]):
                return pages
            offset += count(pages[-1])

    @abstractmethod
    def _read_names(self) -> list[str]: ...

    @abstractmethod
    def _why_empty(self) -> str: ...


def _store(context: typer.Context, db: Db = DEFAULT_DB, url: _Url = None) -> Store:
    """A flag beats a variable. Two of a kind are refused: a guess could halt the wrong rollout, and report success."""
    of_db, of_url = source_of(context, "db"), source_of(context, "url")
    if of_db == of_url == "flag":
        raise InputError("give either --db or --url, and not both")
    if of_db == of_url == "variable":
        raise InputError("GREENROOM_DB and GREENROOM_URL are both set; say which is meant, with --db or --url")
    if url is not None and of_db != "flag" and (of_url == "flag" or of_db == "default"):
        from rollout.cli.remote import RemoteStore

        return RemoteStore(url, "--url" if of_url == "flag" else "GREENROOM_URL", source_of(context, "by") == "flag")
    from rollout.cli.local import LocalStore

    return context.with_resource(LocalStore(db))


#: For a command with a parameter `store: Store`.
with_store = options_for("store", _store)


def request_of(model: type["RequestT"], flags: dict[str, str] | None = None, /, **options: object) -> "RequestT":
    """A request from a command's options, which an error names. `flags` has those that are not spelt as their field."""
    from pydantic import ValidationError

    from shadow.json_values import storable

    def refusal(field: str, cause: str) -> InputError:
        return InputError(f"{(flags or {}).get(field) or '--' + field.replace('_', '-')}: {cause}")

    for field, value in options.items():
        if storable(value) != value:
            raise refusal(field, "it holds a character that is not text; check the terminal's encoding")
    try:
        return model.model_validate({field: value for field, value in options.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise refusal(str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")) from None
