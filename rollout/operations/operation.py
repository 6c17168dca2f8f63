"""An operation: a request, an answer, the function between them, and the route that offers it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar, get_type_hints

from pydantic import AfterValidator, BaseModel, Field

from rollout.rollout import Rollout
from rollout.state.transaction import View
from shadow.json_values import storable
from shadow.store.database import Database

RequestT = TypeVar("RequestT", bound=BaseModel)
AnswerT = TypeVar("AnswerT")

#: The most items in one answer of a route.
PAGE_SIZE = 1000
Limit = Annotated[int, Field(ge=1, le=PAGE_SIZE)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
#: For text that goes into a query, since PostgreSQL refuses a NUL.
Storable = Annotated[str, AfterValidator(storable)]


class Nothing(BaseModel):
    """The request of an operation that takes none."""


class Paging(BaseModel):
    limit: Limit = 100
    offset: Offset = 0


class CarriedOut(BaseModel):
    #: What came of it, in a sentence or two.
    result: str


@dataclass(frozen=True, slots=True)
class Occasion:
    """Who asks, and about what. Whether they may is settled before."""

    database: Database
    #: What the audit log calls them. It is empty for someone who has opened the database only to read.
    actor: str
    _rollout: Rollout | None = None

    @property
    def rollout(self) -> Rollout:
        """The one that the operation's path names. It need not be stored yet."""
        assert self._rollout, "the operation's path has no {name}"
        return self._rollout

    def view(self) -> AbstractContextManager[View]:
        return self.rollout.view()


@dataclass(frozen=True, slots=True)
class Operation(Generic[RequestT, AnswerT]):
    #: A GET has its request in the query, and changes nothing. A POST has it in the body.
    method: Literal["GET", "POST"]
    #: Below `/v1`. `{name}` stands for the rollout.
    path: str
    name: str
    does: str
    request: type[RequestT]
    #: Any type that pydantic can read back from its JSON.
    answer: Any
    run: Callable[[Occasion, RequestT], AnswerT]


def operation(
    method: Literal["GET", "POST"], path: str
) -> Callable[[Callable[[Occasion, RequestT], AnswerT]], Operation[RequestT, AnswerT]]:
    """Make an operation of a function, whose annotations give its types.

    `api.offers.offer` then serves it, and `cli.stores.Store.ask` asks for it.
    """

    def declare(run: Callable[[Occasion, RequestT], AnswerT]) -> Operation[RequestT, AnswerT]:
        _, request, answer = get_type_hints(run, include_extras=True).values()
        return Operation(method, path, run.__name__, run.__doc__ or "", request, answer, run)

    return declare
