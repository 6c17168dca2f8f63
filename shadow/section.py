"""What every part of a contract is built from. Each package defines its own part in its `settings`."""

import os
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from shadow.errors import InputError
from shadow.expressions import compile_expression
from shadow.times import DURATION, parse_duration

REFERENCE = re.compile(r"\$\{(\w+)\}")
#: Of a header, a parameter, an option or a variable.
SECRET_NAME = re.compile(
    r"(^|[-_])(authorization|auth|cookie|key|apikey|token|secret|password|passwd|signature|sig)$",
    re.IGNORECASE,
)
#: Of a rollout, a stage or a test.
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
#: A shorter value is no credential, and would match by chance.
SHORTEST_SECRET = 8


class Section(BaseModel):
    """A part of a contract. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _compiles(source: str) -> str:
    compile_expression(source)
    return source


_AS_WRITTEN = WithJsonSchema({"type": "string", "pattern": f"^{DURATION.pattern}$"})

Duration = Annotated[float, PlainValidator(parse_duration), _AS_WRITTEN]
Expression = Annotated[str, AfterValidator(_compiles)]
Money = Annotated[Decimal, Field(ge=0, lt=10**12, decimal_places=6)]
Name = Annotated[str, Field(pattern=f"^{NAME}$")]
Percent = Annotated[float, Field(ge=0, le=100)]


def expand_secrets(text: str, where: str = "the contract") -> str:
    """Fill in `${NAME}` from the environment. Call it where the value is used, so that none is stored."""

    def lookup(reference: re.Match[str]) -> str:
        if reference[1] not in os.environ:
            raise InputError(f"{where} refers to {reference[0]}, which is not set in the environment")
        return os.environ[reference[1]]

    return REFERENCE.sub(lookup, text)


def variables_of(sections: Iterable[Section]) -> set[str]:
    """The names of the environment variables that these parts of a contract refer to."""
    return {name for section in sections for name in REFERENCE.findall(section.model_dump_json())}
