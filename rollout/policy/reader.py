"""Whether a model may read in people's place: its certificate, from the tasks that people have read too."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from comparators.readings import Audit
from comparators.statistics import CALM, alarm_threshold, detector_levels, interval
from rollout.policy.gates import percent
from rollout.policy.judged_gates import Certificate

#: A certificate rests on this many of the newest audits of each kind.
NEWEST_AUDITS = 200
#: A model that is right at `certify_at` is taken to have slipped at most about once in this many audits.
_FALSE_SLIP_EVERY = 100


def certify_reader(audits: Sequence[Audit], certify_at: float, alpha: float) -> Certificate | str:
    """The certificate, or why there is none. The bounds hold however often they are consulted, as a gate's do."""
    kinds = [
        sorted((a for a in audits if a.is_same == same), key=lambda a: a.at)[-NEWEST_AUDITS:] for same in (True, False)
    ]
    slipped_at = max(_last_slip(each, certify_at) for each in kinds)
    same, different = ([each.is_right for each in kind if each.at > slipped_at] for kind in kinds)
    certificate = Certificate(
        *(interval(sum(each), 0, len(each), alpha)[0] if each else 0 for each in (same, different))
    )
    if min(certificate) >= certify_at:
        return certificate
    if not audits:
        return "no person has read a task that it has read"
    since = "since it slipped, " if slipped_at >= 0 else ""
    return (
        f"{since}it has matched people on {sum(same):,} of {len(same):,} replies that mean the same and on"
        f" {sum(different):,} of {len(different):,} that do not, and each has to prove {percent(certify_at)}"
    )


def _last_slip(audits: Sequence[Audit], certify_at: float) -> float:
    """The time of the last mistake that left the change detector up, or -1. A good past does not outweigh it."""
    wrong = np.array([not each.is_right for each in audits], np.bool_)
    is_up = detector_levels(CALM, wrong, certify_at).max(axis=1) >= alarm_threshold(_FALSE_SLIP_EVERY)
    return max((each.at for each in compress(audits, is_up & wrong)), default=-1)
