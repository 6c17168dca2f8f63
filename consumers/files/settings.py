"""The contract's `files`: what a file may leave in doubt."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from consumers.mapping.cells import Mark
from shadow.records import Kind
from shadow.section import Section
from shadow.settings import Zone
from shadow.times import Order

Separator = Literal["comma", "semicolon", "tab", "pipe"]


def _known_encoding(name: str) -> str:
    # Text that is all ASCII is read without asking, so an encoding that hides in ASCII could never apply.
    probe = "+-~{\x1b$B\\u0041"
    try:
        if probe.encode().decode(name, "replace") == probe:
            return name
    except (LookupError, ValueError):
        pass
    raise ValueError(f'"{name[:40]}" is not a code page, such as cp1250 or shift_jis; Unicode needs no setting')


class Dialect(Section):
    """How the files of one kind are written, where they do not show it themselves."""

    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    separator: Separator | None = None
    sheet: str | None = None
    dates: Order | None = None
    decimal: Mark | None = None
    timezone: Zone | None = None


class FileSettings(Dialect):
    """The settings for all files, and for those of one kind, which may come from another system."""

    tasks: Dialect = Dialect.model_construct()
    decisions: Dialect = Dialect.model_construct()
    outcomes: Dialect = Dialect.model_construct()
    reviews: Dialect = Dialect.model_construct()
    signals: Dialect = Dialect.model_construct()

    def of(self, kind: Kind) -> Dialect:
        """Give the settings of this kind, with those for all files where it has none."""
        own = getattr(self, kind, self)
        return Dialect.model_construct(**{key: getattr(own, key) or getattr(self, key) for key in Dialect.model_fields})
