"""The commands that follow on this one, spelt so that they can be pasted."""

import shlex
from dataclasses import dataclass
from itertools import count
from os.path import lexists  # Unlike pathlib's, it never raises.
from pathlib import Path
from typing import Self

from rollout.cli.stores import Store


@dataclass(frozen=True, slots=True)
class NextSteps:
    """What the next commands need to name the same rollout."""

    #: The option that leads to its database or its server, quoted for a shell.
    store: str
    #: Only where there are several.
    rollout: str | None
    version: str | None
    #: After a replay: its contract. That person goes on with replays, each of which ends in the verdict.
    replayed: Path | None = None

    @classmethod
    def after(cls, store: Store, rollout: str, version: str | None, replayed: Path | None = None) -> Self:
        """The steps after a command on this rollout, to which the person gave this `version`."""
        return cls(store.flag, None if len(store.names) == 1 else rollout, version, replayed)

    def write_sheet(self, sheet: Path) -> str:
        return self._command("queue", self.rollout, "--out", sheet)

    def take_answers(self, file: Path) -> str:
        if self.replayed:
            return self._command("replay", str(self.replayed), "--reviews", file)
        return self._command("queue", self.rollout, "--answers", file)

    def by_sheet(self) -> list[str]:
        """How to do the readings in a spreadsheet, with a line for each step."""
        sheet = _unused_sheet()
        return [
            f"  1. {self.write_sheet(sheet)}",
            "  2. In that sheet, put yes or no under same_meaning, and save it.",
            f"  3. {self.take_answers(sheet)}",
        ]

    def _command(self, name: str, argument: str | None, option: str, file: Path) -> str:
        first = ["greenroom", name, *filter(None, [argument])]
        last = [*(["--version", self.version] if self.version else []), option, str(file)]
        return f"{shlex.join(first)} {self.store} {shlex.join(last)}"


def _unused_sheet() -> Path:
    names = (f"readings-{number}.xlsx" if number > 1 else "readings.xlsx" for number in count(1))
    return Path(next(name for name in names if not lexists(name)))
