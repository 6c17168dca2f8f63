"""What the service sets up for one confined worker, and clears away after it."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shadow.confinement.levels import Level
from shadow.confinement.lockdown import SandboxPlan
from shadow.confinement.seccomp import Filter
from shadow.confinement.switchboard import Address, Switchboard

_BESIDE_A_DATABASE = ("", "-wal", "-shm", "-journal")
_KEPT: set[str] = set()


def keep_from_agents(paths: Iterable[Path]) -> None:
    """No worker that this process starts from now on can read these, even if they lie beside its code."""
    _KEPT.update(map(os.path.realpath, paths))


@dataclass(slots=True)
class Confinement:
    """What all workers of an agent have in common."""

    filter: Filter
    readable: Sequence[Path]
    gateway: Callable[[], Address | None]
    least: Level


class Sandbox:
    def __init__(self, confinement: Confinement) -> None:
        self._scratch = tempfile.mkdtemp(prefix="greenroom-agent-")
        self._switchboard = Switchboard(confinement.gateway)
        self.environment = {"HOME": self._scratch, "TMPDIR": self._scratch}
        self.plan = SandboxPlan(
            filter=confinement.filter,
            scratch=self._scratch,
            readable=[str(path) for path in confinement.readable],
            hidden=[*_KEPT, *(path + ending for path in _being_written() for ending in _BESIDE_A_DATABASE)],
            switchboard=self._switchboard.far.fileno(),
            least=confinement.least,
        )

    def close(self) -> None:
        self._switchboard.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _being_written() -> Iterator[str]:
    """The service's database and logs. They often lie beside the contract, where the agent may read."""
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR and link.is_file():
                yield os.path.realpath(link)
