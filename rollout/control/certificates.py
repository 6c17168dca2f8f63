"""Which model checks are certified, as the contract states them now."""

from sqlmodel import col, select

from comparators.readings import load_audits
from comparators.tables import CertificateRow
from rollout.control.attempts import TRIAL
from rollout.control.turn import View
from rollout.policy.gates import percent
from rollout.policy.judged_gates import Certificate, Trust
from rollout.policy.reader import NEWEST_AUDITS, certify_reader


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
        for audit in load_audits(view.tx, view.state.id, contract.reader.fingerprint, id, NEWEST_AUDITS)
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
    return view.tx.session.exec(rows.order_by(col(CertificateRow.id).desc()).limit(1)).first()
