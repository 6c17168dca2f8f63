"""Noticing that a worker's files have been replaced, as by the kubelet or an editor.

Landlock allows a file and not its name, so the worker cannot read the new one.
"""

import os
from collections.abc import Iterable
from pathlib import Path

Identity = tuple[int, int]


def identify(paths: Iterable[Path]) -> dict[str, Identity]:
    """What each of the paths leads to just now."""
    return {str(path): (found.st_dev, found.st_ino) for path in paths if (found := _stat(path))}


class Bindings:
    """The files that a worker was allowed, by their paths."""

    def __init__(self, allowed: dict[str, Identity]) -> None:
        self._allowed = allowed
        self._folders = {Path(path).parent for path in allowed}
        self._seen: list[tuple[int, int] | None] = []
        self._are_outdated = False

    def are_outdated(self) -> bool:
        """Whether a path now leads to another file. Each call asks, so only a changed folder prompts a look."""
        times = [(found.st_ino, found.st_mtime_ns) if (found := _stat(each)) else None for each in self._folders]
        if times != self._seen and not self._are_outdated:
            self._seen, now = times, identify(map(Path, self._allowed))
            self._are_outdated = any(self._allowed[path] != identity for path, identity in now.items())
        return self._are_outdated


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
