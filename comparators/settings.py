"""The contract's sections `compare` and `outcomes`."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from comparators.text.formats.boilerplate import passage_remover, pattern_remover
from shadow.section import Duration, Expression, Section


def _boilerplate(entry: object) -> object:
    """Check an entry as a whole, so that a mistake gets one message and not one for each shape."""
    match entry:
        case str():
            passage_remover(entry)
        case {"pattern": str(source), **others} if not others:
            pattern_remover(source)
        case BoilerplatePattern():
            pattern_remover(entry.pattern)
        case _:
            raise ValueError("boilerplate is a passage of text, or `{pattern: ...}` with a regular expression")
    return entry


def _placeholder(name: str) -> str:
    if not name or name != name.strip() or "{" in name or "}" in name:
        raise ValueError(f"{name!r} is not a placeholder's name; for {{{{first_name}}}}, write first_name")
    return name


class BoilerplatePattern(Section):
    pattern: str


class CompareSettings(Section):
    format: Literal["plain", "html", "email"] = "plain"
    discard_below: float = Field(default=0.3, ge=0, le=1)
    boilerplate: tuple[Annotated[str | BoilerplatePattern, BeforeValidator(_boilerplate)], ...] = ()
    placeholders: tuple[Annotated[str, AfterValidator(_placeholder)], ...] = ()

    @cached_property
    def unwraps(self) -> bool:
        """Whether anything is taken from a text, or filled in, before it is compared."""
        return self.format != "plain" or bool(self.boilerplate or self.placeholders)


class OutcomeSettings(Section):
    keep: Literal["first", "last", "merge"] = "first"
    settle: Duration | None = None
    closed_when: Expression | None = None
    on_silence: Literal["unknown", "did_nothing"] = "unknown"
    own_when: Expression | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.keep != "merge" and (self.settle is not None or self.closed_when):
            raise ValueError("settle and closed_when end a merge, so they need `keep: merge`")
        return self
