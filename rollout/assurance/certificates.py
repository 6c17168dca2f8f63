"""Which model checks are certified, as the contract states them now."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from sqlmodel import col, select

from comparators.evidence.counters import Audit, load_audits
from comparators.statistics.sequential import CALM, alarm_threshold, detector_levels, interval
from comparators.tables import CertificateRow
from rollout.policy.gates import Certificate, Trust, percent
from rollout.state.state import TRIAL
from rollout.state.transaction import View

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


def load_trust(view: View) -> Trust:
    checks = [check for judge in view.state.contract.judges for check in judge.sampled_checks]
    return {check.name: certificate_of(view, check.name) for check in checks if check.asks_a_model}


def certificate_of_reader(view: View, language: str | None, pool: str | None = None) -> Certificate | str:
    """That of the model that reads, in one language or else in a pool, or why it has none there."""
    contract, segments = view.state.contract, view.state.segments
    if pool == TRIAL:
        return "on a trial only people read"
    if contract.reader is None:
        return "the contract names none"
    among = [
        id for id, each in segments.items() if each.language == language or (pool and contract.pool_of(*each) == pool)
    ]
    audits = [
        audit
        for id in among
        for audit in load_audits(view.db, view.state.id, contract.reader.fingerprint, id, NEWEST_AUDITS)
    ]
    return certify_reader(audits, contract.reader.certify_at, 1 - contract.confidence)


def certificate_of(view: View, name: str) -> Certificate | str:
    """A model check's certificate, or why it has none."""
    judge, check = view.state.contract.checks[name]
    if (row := last_calibration(view, name, judge.fingerprint(check))) is None:
        cause = "its prompt or model has changed" if last_calibration(view, name) else "it has not been calibrated"
    elif (weakest := min(row.true_positive_rate, row.true_negative_rate)) < judge.certify_at:
        cause = f"its calibration proves {percent(weakest, 'down')}, and {percent(judge.certify_at)} is asked"
    else:
        return Certificate(row.true_positive_rate, row.true_negative_rate)
    return f"the model check {name} is not certified, since {cause} (run `greenroom judge calibrate`)"


def last_calibration(view: View, name: str, fingerprint: str | None = None) -> CertificateRow | None:
    rows = select(CertificateRow).where(CertificateRow.rollout == view.state.id, CertificateRow.name == name)
    if fingerprint:
        rows = rows.where(CertificateRow.fingerprint == fingerprint)
    return view.db.session.exec(rows.order_by(col(CertificateRow.id).desc()).limit(1)).first()
