"""Which files a process may use, and whom it may signal or trace.

The `landlock` package cannot scope signals, so the three calls are made here.
"""

import os
import struct
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from pathlib import Path

from shadow.confinement.kernel import system_call

#: The first version of Landlock that keeps signals in (Linux 6.12).
SCOPED = 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on x86-64 and arm64.
_ASK_VERSION = _PATH_BENEATH = 1
_SOCKETS_AND_SIGNALS = 0b11

_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_ON_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_RIGHTS = 16


def version() -> int:
    """The kernel's version of Landlock. Raises `OSError` if it has none."""
    return system_call(_CREATE_RULESET, None, 0, _ASK_VERSION)


def around(roots: Iterable[Path], hidden: Set[Path]) -> list[tuple[Path, int]]:
    """The rules that let all but the hidden be read."""
    above = {parent for path in hidden for parent in path.parents}
    return [rule for root in roots for rule in _around(root, hidden, above)]


def restrict(readable: Iterable[tuple[Path, int]], writable: Iterable[Path]) -> None:
    """Limit this thread, and all that it starts, to these paths for good. Those that do not exist are passed over."""
    known = version()
    everything = (1 << _RIGHTS_BY_VERSION.get(known, _RIGHTS)) - 1
    handled = struct.pack("QQQ", everything, 0, _SOCKETS_AND_SIGNALS if known >= SCOPED else 0)
    ruleset = system_call(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for path, rights in readable:
            _allow(ruleset, path, rights)
        for path in writable:
            _allow(ruleset, path, everything)
        system_call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _around(name: Path, hidden: Set[Path], above: set[Path]) -> Iterator[tuple[Path, int]]:
    """Landlock can only allow, so a folder that holds something hidden is allowed entry by entry."""
    path = Path(os.path.realpath(name))
    if path in above:
        yield name, _LIST
        with suppress(PermissionError):
            for entry in path.iterdir():
                if entry not in hidden and not (entry.is_symlink() and Path(os.path.realpath(entry)) in above):
                    yield from _around(entry, hidden, above)
    elif path not in hidden:
        yield name, _EXECUTE | _READ | _LIST


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return
    try:
        rule = struct.pack("=Qi", rights if path.is_dir() else rights & _ON_FILES, descriptor)
        system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    finally:
        os.close(descriptor)
