"""What the service sets up for one confined worker, and clears away after it."""

import os
import shutil
import site
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shadow.confinement.levels import Level
from shadow.confinement.lockdown import SandboxPlan
from shadow.confinement.seccomp import Filter
from shadow.confinement.switchboard import HostAndPort, Switchboard

_BESIDE_A_DATABASE = ("", "-wal", "-shm", "-journal")
_KEPT: set[str] = set()
_HARMLESS = frozenset(
    {"LANG", "LANGUAGE", "LD_LIBRARY_PATH", "PATH", "TZ", "VIRTUAL_ENV"}
    | {"MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"}
    | {"PYTHONHASHSEED", "PYTHONHOME", "PYTHONIOENCODING", "PYTHONPATH", "PYTHONUTF8", "PYTHONWARNINGS"}
)


def allowed_environment(variables: Mapping[str, str], passed: Collection[str]) -> dict[str, str]:
    """The variables that a confined agent gets: the harmless ones, and those that its contract lets it see."""
    kept = {name: value for name, value in variables.items() if name in {*_HARMLESS, *passed} or name[:3] == "LC_"}
    # Its home will be the scratch folder, where Python would not find the user's packages.
    return kept | {"PYTHONUSERBASE": site.getuserbase()}


def keep_from_agents(paths: Iterable[Path]) -> None:
    """Hide these paths from every worker that this process starts from now on, even if they lie beside its code."""
    _KEPT.update(map(os.path.realpath, paths))


@dataclass(slots=True)
class Confinement:
    """What all workers of an agent have in common."""

    filter: Filter
    readable: Sequence[Path]
    gateway: Callable[[], HostAndPort | None]
    least: Level


class Sandbox:
    """One worker's scratch folder and switchboard, and the `plan` by which the worker confines itself."""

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
