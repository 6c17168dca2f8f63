"""What a reader or a reviewer has done so far. It is in the address, so each tab has its own on any replica."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

from fastapi import Depends, Query, Request

from rollout.web.destinations import link

_MOST_SKIPPED, _MOST_UNDONE = 20, 5

_Recent = Annotated[list[str] | None, Query(max_length=_MOST_UNDONE)]


@dataclass(frozen=True, slots=True)
class Progress:
    path: str
    #: Only this version's tasks are handed out.
    version: str | None
    skipped: list[str]
    #: The tasks and versions that undo goes back through, the latest last.
    read: list[tuple[str, str]]

    def after_skipping(self, task_id: str) -> Self:
        return replace(self, skipped=[*self.skipped, task_id][-_MOST_SKIPPED:])

    def without(self, task: tuple[str, str]) -> Self:
        return replace(self, read=[each for each in self.read if each != task])

    def after_answering(self, task: tuple[str, str]) -> Self:
        return replace(self, read=[*self.without(task).read, task][-_MOST_UNDONE:])

    def starting_again(self) -> Self:
        return replace(self, skipped=[])

    def address(self, id: str | None = None, of: str | None = None) -> str:
        """Give the address of the next task, or else of task `id` of version `of`."""
        ids, versions = [each for each, _ in self.read], [version for _, version in self.read]
        return link(self.path, version=self.version, skip=self.skipped, read=ids, read_of=versions, id=id, of=of)


def _progress(
    request: Request,
    version: str = "",
    skip: Annotated[list[str] | None, Query(max_length=_MOST_SKIPPED)] = None,
    read: _Recent = None,
    read_of: _Recent = None,
) -> Progress:
    return Progress(request.url.path, version or None, skip or [], list(zip(read or [], read_of or [], strict=False)))


SoFar = Annotated[Progress, Depends(_progress)]
