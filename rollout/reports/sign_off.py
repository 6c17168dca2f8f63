"""One verdict on a version, for a delivery tool that can only go on, wait or turn back."""

from pydantic import BaseModel
from sqlalchemy import select

from rollout.assurance.requirements import Requirements
from rollout.policy.admission import why_invalid
from rollout.policy.gates import Verdict
from rollout.reports.model import SegmentReport
from rollout.reports.report import build_report
from rollout.state.tables import ATTEMPTS, VersionRow
from rollout.state.transaction import View
from shadow.errors import NotFound
from shadow.store.sql import rows_of
from shadow.wording import unknown_name


class SignOffQuestion(BaseModel):
    """Has this version passed this stage, in every segment that the stage lists?"""

    #: By default the contract's version, and its last stage.
    version: str | None = None
    stage: str | None = None
    #: These narrow the segments.
    language: str | None = None
    cohort: str | None = None


class SignOff(BaseModel):
    verdict: Verdict
    reason: str


def sign_off(view: View, asked: SignOffQuestion) -> SignOff:
    """Answer with the verdict of the worst segment. Raises `NotFound` for an unknown version or stage."""
    state, names = view.state, [each.name for each in view.state.contract.stages]
    version, name = state.version(asked.version or None), asked.stage or names[-1]
    if name not in names:
        raise NotFound(unknown_name("stage", name, names))
    if halted := state.why_halted(version):
        return SignOff(verdict="fail", reason=f"{halted}.")
    stage, requirements = state.contract.stage(name), Requirements(view, version)
    found = [
        _of_segment(view, version, each, names.index(name), requirements)
        for each in build_report(view, version.label).segments
        if stage.lists(each.language, each.cohort)
        and asked.language in (None, "", each.language)
        and asked.cohort in (None, "", each.cohort)
    ]
    if stopped := state.why_stopped(version) or why_invalid(state.contract, view.now):
        found.insert(0, SignOff(verdict="hold", reason=f"{stopped}."))
    if not found:
        return SignOff(verdict="hold", reason=f"{version.label} has had no task in a segment of {name}.")
    passed = SignOff(verdict="pass", reason=f"{version.label} has passed {name} in every segment that was asked for.")
    return next((each for worst in ("fail", "hold") for each in found if each.verdict == worst), passed)


def _of_segment(
    view: View, version: VersionRow, segment: SegmentReport, asked_rung: int, requirements: Requirements
) -> SignOff:
    rung, name = view.state.rung(segment.stage), segment.segment
    if segment.verdict == "fail":
        return SignOff(verdict="fail", reason=segment.reason)
    if rung > asked_rung or (rung == asked_rung and segment.verdict == "pass"):
        unmet = requirements.unmet(segment.stage, segment.language)
        return SignOff(verdict="hold", reason=f"{name}: {unmet}.") if unmet else SignOff(verdict="pass", reason="")
    # An alarm shows for one step only, which a tool that asks each minute would miss.
    if _has_fallen(view, version, segment):
        return SignOff(verdict="fail", reason=f"{name}: moved down to {segment.stage}, and not up again since.")
    return SignOff(verdict="hold", reason=segment.reason + f" It is still on {segment.stage}." * (rung < asked_rung))


def _has_fallen(view: View, version: VersionRow, segment: SegmentReport) -> bool:
    state = view.state
    own = rows_of(ATTEMPTS, state.id, version=version.label, segment=state.segment_ids[segment.segment], pool=None)
    stages = view.db.column(select(ATTEMPTS.c.stage).where(own).order_by(ATTEMPTS.c.id.desc()).limit(2))
    rungs = {stage.name: rung for rung, stage in enumerate(state.contract.stages)}
    places = [rungs.get(stage, 0) for stage in stages]
    return len(places) == 2 and places[0] < places[1]
