"""The commands that follow on this one, spelt so that they can be pasted."""

import shlex
from dataclasses import dataclass
from itertools import count
from os.path import isfile, lexists  # Unlike pathlib's, they never raise.
from pathlib import Path
from typing import Self

from rollout.cli.stores import Store

#: Stands for the contract's file, which a database does not know.
SOME_CONTRACT = "CONTRACT"


@dataclass(frozen=True, slots=True)
class NextSteps:
    """What the next commands need to name the same rollout. Each part is quoted for a shell."""

    #: The option that leads to its database or its server.
    store: str
    contract: str
    #: Only where there are several.
    rollout: str | None
    version: str | None

    @classmethod
    def after(cls, store: Store, rollout: str, which: str | None, version: str | None) -> Self:
        """The steps after a command on this rollout, to which the person gave this `which` and `version`."""
        return cls(
            store=store.flag,
            contract=shlex.quote(which) if which and isfile(which) else SOME_CONTRACT,  # noqa: PTH113
            rollout=None if len(store.names) == 1 else shlex.quote(rollout),
            version=version and shlex.quote(version),
        )

    def write_sheet(self, sheet: Path) -> str:
        words = ["greenroom queue", self.rollout, self.store, self.version and f"--version {self.version}"]
        return " ".join([*filter(None, words), "--out", shlex.quote(str(sheet))])

    def take_answers(self, file: Path) -> str:
        version = f" --version {self.version}" if self.version else ""
        return f"greenroom replay {self.contract} --reviews {shlex.quote(str(file))} {self.store}{version}"

    def by_sheet(self) -> list[str]:
        """How to do the readings in a spreadsheet, with a line for each step."""
        sheet = _unused_sheet()
        return [
            f"  1. {self.write_sheet(sheet)}",
            "  2. In that sheet, put yes or no under same_meaning, and save it.",
            f"  3. {self.take_answers(sheet)}",
            *([f"     ({SOME_CONTRACT} is your contract's file.)"] if self.contract == SOME_CONTRACT else []),
        ]


def _unused_sheet() -> Path:
    names = (f"readings-{number}.xlsx" if number > 1 else "readings.xlsx" for number in count(1))
    return Path(next(name for name in names if not lexists(name)))
