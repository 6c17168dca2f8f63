"""A role, and the rollouts that it is held on."""

import re
from typing import Literal, NamedTuple, Self, cast, get_args

from shadow.section import NAME
from shadow.wording import unknown_name

Role = Literal["viewer", "ingest", "reviewer", "dispatcher", "operator"]


class Remit(NamedTuple):
    """Written as `viewer` for every rollout, and as `operator@billing+refunds` for some."""

    role: Role | Literal["admin"]
    #: `None` is every rollout, also those that are added later.
    rollouts: frozenset[str] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError`. The admin's role cannot be written."""
        role, is_limited, names = (each.strip() for each in text.partition("@"))
        if role not in get_args(Role):
            raise ValueError(unknown_name("role", role, get_args(Role)))
        rollouts = frozenset(each.strip() for each in names.split("+")) if is_limited else None
        if not all(re.fullmatch(NAME, each) for each in rollouts or ()):
            raise ValueError(f'"{names}" are no names of rollouts; write {role}@billing, or {role}@billing+refunds')
        return cls(cast(Role, role), rollouts)

    def __str__(self) -> str:
        return self.role if self.rollouts is None else f"{self.role}@{'+'.join(sorted(self.rollouts))}"

    def reaches(self, rollout: str) -> bool:
        return self.rollouts is None or rollout in self.rollouts
