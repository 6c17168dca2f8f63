"""Which rollouts a replica serves, and which of them the caller of a route may know of.

Routes and pages get their rollouts here and nowhere else, so none can show or change one that is out of reach.
"""

import asyncio
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from fastapi import Depends, Request

from rollout.api.access import Principal
from rollout.api.served import Served
from rollout.rollout import Rollout
from rollout.state.applied import applied_names
from shadow.errors import NotFound
from shadow.store.database import Database
from shadow.wording import unknown_name

#: Seconds for which a list of rollouts may lack one that was applied by way of another replica.
_FRESH_FOR = 1.0


class Roster(Mapping[str, Served]):
    """The rollouts that this replica was started with, and all that have been applied."""

    def __init__(self, database: Database, rollouts: Iterable[Rollout]) -> None:
        self.database, self._adding = database, threading.Lock()
        # Replaced and never changed, so that it can be gone through without a lock.
        self._served = {each.name: Served(each) for each in rollouts}
        self._read_at = -math.inf
        self.applied: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> Served:
        return self._served[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._served)

    def __len__(self) -> int:
        return len(self._served)

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._read_at < _FRESH_FOR

    def refresh(self) -> None:
        """Add what has been applied since. Waits on the database."""
        began = time.monotonic()
        with self.database.read() as db:
            names = applied_names(db)
        with self._adding:
            self.applied, self._read_at = self.applied.union(names), began
            self._served = self._served | {
                name: Served(Rollout(self.database, name)) for name in names if name not in self._served
            }


async def served(request: Request, name: str) -> Served:
    """The rollout of this name, if the caller may do there what the route needs.

    One that is out of their reach gets the same 404 as one that does not exist.
    """
    roster: Roster = request.app.state.served
    principal: Principal = request.state.principal
    if name not in roster or not principal.reaches(name):
        await asyncio.to_thread(roster.refresh)
        if name not in (known := [each for each in roster if principal.reaches(each)]):
            raise NotFound(unknown_name("rollout", name, known))
    principal.on(name).require(request.state.permission)
    return roster[name]


async def within_reach(request: Request) -> list[Served]:
    """Each rollout on which the caller may do what the route needs."""
    roster: Roster = request.app.state.served
    principal: Principal = request.state.principal
    if not roster.is_fresh:
        await asyncio.to_thread(roster.refresh)
    return [each for name, each in roster.items() if principal.on(name).may(request.state.permission)]


Named = Annotated[Served, Depends(served)]
WithinReach = Annotated[list[Served], Depends(within_reach)]
