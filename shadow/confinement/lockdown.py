"""A worker confines itself, before it imports the team's code. There is no way back, also for its children."""

import ctypes
import os
import socket
import struct
import sys
from pathlib import Path
from typing import TypedDict

from shadow.confinement import landlock
from shadow.confinement.bindings import Identity, identify
from shadow.confinement.kernel import system_call
from shadow.confinement.levels import Level, weakest
from shadow.confinement.seccomp import Filter

# What programs need to run. The rest of /etc holds secrets that root could read.
_SYSTEM = """
    /bin /lib /lib64 /sbin /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/sbin /usr/share /usr/local/bin /usr/local/lib
    /etc/group /etc/hosts /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/nsswitch.conf /etc/os-release
    /etc/passwd /etc/pki/ca-trust /etc/pki/tls/certs /etc/ssl/certs /etc/ssl/openssl.cnf /etc/timezone
    /dev/random /dev/urandom /dev/zero /proc/cpuinfo /proc/meminfo /proc/self /proc/stat
    /sys/devices/system/cpu /sys/fs/cgroup
"""
_NO_NEW_PRIVILEGES = 38
_CAPABILITIES_V3 = 0x20080522
_SET_FILTER, _WITH_LISTENER = 1, 8
_INSTRUCTION_BYTES = 8


class SandboxPlan(TypedDict):
    """What the service tells a worker about its confinement."""

    filter: Filter
    scratch: str
    readable: list[str]
    hidden: list[str]
    #: The socket on which the switchboard waits for the filter's listener.
    switchboard: int
    #: Below this level the team's code is not imported.
    least: Level


def enter(plan: SandboxPlan, folder: Path) -> tuple[Level, str | None, dict[str, Identity]]:
    """Confine this process. Gives the level reached, why it is not full, and the team's files that were allowed."""
    teams = [folder, *map(Path, plan["readable"])]
    teams += [Path(each).absolute() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    hidden = _hidden(plan, folder)
    rules = landlock.around(teams, hidden)
    allowed = identify(path for path, _ in rules)
    rules += landlock.around(map(Path, (*sys.path, sys.prefix, sys.base_prefix, *_SYSTEM.split())), hidden)
    level, why = _confine(plan, rules)
    return level, why, {} if level == "none" else allowed


def _confine(plan: SandboxPlan, readable: list[tuple[Path, int]]) -> tuple[Level, str | None]:
    with socket.socket(fileno=plan["switchboard"]) as switchboard:
        try:
            known = landlock.version()
        except OSError as error:
            return "none", f"the kernel or the container offers no Landlock ({error.strerror})"
        try:
            if len(list(Path("/proc/self/task").iterdir())) > 1:
                return "none", "a start-up hook of Python has started a thread, which would stay free"
            system_call(plan["filter"]["numbers"]["prctl"], _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
            landlock.restrict(readable, writable=[Path(plan["scratch"]), Path("/dev/null")])
            # Root keeps its user id, and loses all that sets it above other users.
            header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0))
            system_call(plan["filter"]["numbers"]["capset"], header, bytes(24))
            listener = _load(plan["filter"])
        except OSError as error:
            return "none", f"the kernel refused to confine the process ({error.strerror})"
        socket.send_fds(switchboard, [b"."], [listener])
        os.close(listener)  # With it, the agent could answer its own calls.
    if known < landlock.SCOPED:
        return "partial", "Linux before 6.12 cannot stop signals"
    return "full", None


def suffices(level: Level, plan: SandboxPlan) -> bool:
    """Whether the team's code may be imported at this level."""
    return weakest(level, plan["least"]) == plan["least"]


def _hidden(plan: SandboxPlan, folder: Path) -> set[Path]:
    """A ConfigMap's files are links into `..data`. The kubelet keeps names with two dots for that, so they are not
    hidden, and a hidden file is hidden where its link leads."""
    code = [folder.resolve(), *(Path(each).resolve() for each in sys.path)]
    named = [Path(each).resolve() for each in (sys.prefix, sys.base_prefix, *plan["readable"])]
    dotted = {entry for each in code for entry in each.glob(".*") if not _is_the_kubelets(entry)}
    dotted |= {entry for entry in code[0].glob("[!.]*/.env*") if entry.is_file()}
    dotted = {entry for entry in dotted if Path(os.path.realpath(entry)) not in (*code, *named)}
    behind = {
        Path(os.path.realpath(entry)) for entry in dotted if entry.is_file() or (entry.parent / "..data").is_symlink()
    }
    return dotted | behind | set(map(Path, plan["hidden"]))


def _is_the_kubelets(entry: Path) -> bool:
    return entry.name.startswith("..") and (entry.parent / "..data").is_symlink()


def _load(rules: Filter) -> int:
    program = ctypes.create_string_buffer(bytes.fromhex(rules["program"]))
    described = struct.pack("HP", len(program) // _INSTRUCTION_BYTES, ctypes.addressof(program))
    return system_call(rules["numbers"]["seccomp"], _SET_FILTER, _WITH_LISTENER, described)
