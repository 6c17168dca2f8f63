"""Where judges are certified. A model's check may feed a gate only while it has a certificate.

A check is certified against a file of people's labels, by `certify_judge`. The model that reads in people's place is
certified by their readings of the same tasks, in `certify_reader`. This module owns the table `certificates`.
"""

from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from sqlmodel import select

from comparators.evidence.counters import Audit, load_audits
from comparators.statistics.sequential import CALM, alarm_threshold, detector_levels, interval
from comparators.tables import CERTIFICATES, CertificateRow
from rollout.policy.gates import Certificate, Trust
from rollout.state.state import TRIAL
from rollout.state.transaction import Transaction, View
from shadow.store.sql import rows_of
from shadow.wording import percent

if TYPE_CHECKING:
    from comparators.judges.calibration import Calibration

#: A reader's certificate rests on this many of the newest audits of each kind.
_NEWEST_AUDITS = 200
#: A model that is right at `certify_at` is wrongly taken to have got worse about once in this many audits.
_FALSE_SLIP_EVERY = 100


def certify_judge(tx: Transaction, calibration: "Calibration", actor: str) -> None:
    """Store and log the calibration of a check. It replaces any earlier one, also if it falls short of the bar."""
    assert calibration.check and calibration.fingerprint
    row = CertificateRow(
        rollout=tx.state.id,
        name=calibration.check,
        fingerprint=calibration.fingerprint,
        at=tx.now,
        model=calibration.model,
        true_positive_rate=calibration.true_positive_rate.low,
        true_negative_rate=calibration.true_negative_rate.low,
        document=calibration.model_dump_json(),
    )
    tx.db.session.add(row)
    stored = row.model_dump(include={"fingerprint", "model", "true_positive_rate", "true_negative_rate"})
    tx.record(
        "calibrated", actor, check=row.name, certified=calibration.certified, **stored, reason=calibration.summary
    )


def certificate_of(view: View, name: str) -> Certificate | str:
    """The certificate of a model's check as the contract states it now, or why it has none."""
    judge, check = view.state.contract.checks[name]
    if (row := last_calibration(view, name, judge.fingerprint(check))) is None:
        cause = "its prompt or model has changed" if last_calibration(view, name) else "it has not been calibrated"
    elif (weakest := min(row.true_positive_rate, row.true_negative_rate)) < judge.certify_at:
        cause = f"its calibration proves {percent(weakest, 'down')}, and {percent(judge.certify_at)} is asked"
    else:
        return Certificate(row.true_positive_rate, row.true_negative_rate)
    return f"the model check {name} is not certified, since {cause} (run `greenroom judge calibrate`)"


def load_trust(view: View) -> Trust:
    """The `certificate_of` each check with which a model judges traffic."""
    checks = [check for judge in view.state.contract.judges for check in judge.sampled_checks]
    return {check.name: certificate_of(view, check.name) for check in checks if check.asks_a_model}


def last_calibration(view: View, name: str, fingerprint: str | None = None) -> CertificateRow | None:
    rows = select(CertificateRow).where(rows_of(CERTIFICATES, view.state.id, name=name))
    if fingerprint:
        rows = rows.where(CERTIFICATES.c.fingerprint == fingerprint)
    return view.db.session.exec(rows.order_by(CERTIFICATES.c.id.desc()).limit(1)).first()


def certify_reader(audits: Sequence[Audit], certify_at: float, alpha: float) -> Certificate | str:
    """The certificate that these audits earn, or why they earn none. An audit is a task that a person has read too.

    The bounds hold however often they are consulted, as a gate's do.
    """
    if not audits:
        return "no person has read a task that it has read"
    kinds = [
        sorted((a for a in audits if a.is_same == same), key=lambda a: a.at)[-_NEWEST_AUDITS:] for same in (True, False)
    ]
    slipped_at = max(_last_slip(each, certify_at) for each in kinds)
    same, different = ([each.is_right for each in kind if each.at > slipped_at] for kind in kinds)
    bounds = [interval(sum(each), 0, len(each), alpha)[0] if each else 0 for each in (same, different)]
    if min(bounds) >= certify_at:
        return Certificate(*bounds)
    since = "since its last run of mistakes, " if slipped_at >= 0 else ""
    return (
        f"{since}it has agreed with people on {sum(same):,} of {len(same):,} replies that mean the same and on"
        f" {sum(different):,} of {len(different):,} that do not, which does not yet prove {percent(certify_at)}"
        " for both"
    )


def certificate_of_reader(view: View, language: str | None, pool: str | None = None) -> Certificate | str:
    """The reader's certificate in one language or else in a pool, or why it has none there."""
    contract, reader = view.state.contract, view.state.contract.reader
    if pool == TRIAL:
        return "on a trial only people read"
    if reader is None:
        return "the contract names none"
    audits = [
        audit
        for id, segment in view.state.segments.items()
        if segment.language == language or (pool and contract.pool_of(*segment) == pool)
        for audit in load_audits(view.db, view.state.id, reader.fingerprint, id, _NEWEST_AUDITS)
    ]
    return certify_reader(audits, reader.certify_at, 1 - contract.confidence)


def _last_slip(audits: Sequence[Audit], certify_at: float) -> float:
    """The time of the last mistake that left the change detector up, or -1. A good past does not outweigh it."""
    wrong = np.array([not each.is_right for each in audits], np.bool_)
    is_up = detector_levels(CALM, wrong, certify_at).max(axis=1) >= alarm_threshold(_FALSE_SLIP_EVERY)
    return max((each.at for each in compress(audits, is_up & wrong)), default=-1)
