"""Which readings a gate can use, and about how many it will take."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comparators.evidence.evidence import READINGS, Cuts, Grade
from comparators.facts import Facts
from comparators.statistics.sequential import log_evidence_many, tasks_needed


class Readings(NamedTuple):
    """Readings that are wanted on one tape."""

    wanted: int = 0
    #: The positions of the first of them, the oldest first.
    first: Sequence[int] = ()

    def joined(self, other: "Readings") -> "Readings":
        """Those that serve both needs."""
        first = list(dict.fromkeys([*self.first, *other.first]))
        return Readings(max(self.wanted, other.wanted, len(first)), first)


NO_READINGS = Readings()


def share_same(tasks: Mapping[Facts, int]) -> float:
    """The share of the unread that can be expected to mean the same. It starts at 1, to ask for few at first."""
    read = [(facts.reading, count) for facts, count in tasks.items() if facts.needs_reading]
    same, different = (sum(count for said, count in read if said == answer) for answer in ("same", "different"))
    return (same + 1) / (same + different + 1)


def readings_to_settle(cuts: Cuts, bar: float, alpha: float, same: float) -> tuple[Readings, bool]:
    """The unread of the shortest prefix that is expected to settle the gate, and whether it is expected to prove it.

    If none is, every unread task is wanted, since it comes before whatever is still to arrive.
    """
    rows, proof = cuts.tallies, -math.log(alpha)
    of, unread = rows[:, :READINGS].sum(axis=1), rows[:, Grade.UNREAD]

    def proves(count: NDArray[np.float64], rate: float) -> NDArray[np.bool_]:
        return log_evidence_many(np.minimum(count, of), of, rate) >= proof

    good = rows[:, Grade.GOOD] + same * unread
    bad = rows[:, Grade.BAD] + (1 - same) * unread
    # What has stayed unknown proves no miss, but there can be so much of it that no reading will help.
    if (
        proves(rows[:, : Grade.PENDING].sum(axis=1), 1 - bar)[-1]
        and not proves(rows[:, Grade.GOOD] + unread, bar).any()
    ):
        return NO_READINGS, False
    passes = proves(good, bar)
    settling = np.flatnonzero(passes | proves(bad, 1 - bar))
    wanted = int(rows[settling[0] if len(settling) else -1, READINGS])
    if len(settling) and wanted > len(cuts.unread):
        # It lies beyond the tasks that the look has read, so the rate of the whole has to say where.
        count, against = (good, bar) if passes[settling[0]] else (bad, 1 - bar)
        if needed := tasks_needed(0, 0, against, alpha, min(count[-1] / of[-1], 1)):
            wanted = min(wanted, max(len(cuts.unread), math.ceil(needed * rows[-1, READINGS] / of[-1])))
    return Readings(wanted, cuts.unread[:wanted].tolist()), bool(len(settling) and passes[settling[0]])
