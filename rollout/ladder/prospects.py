"""Each segment's prospect: its forecast, or what keeps it from climbing. Only reports ask, and never the controller."""

from collections.abc import Iterator
from dataclasses import replace

from rollout.grants.budgets import Spending
from rollout.ladder.assessment import Assessment, Standing
from rollout.ladder.headway import Headway
from rollout.ladder.latest import LatestTasks
from rollout.policy.admission import Refusal, Situation, check_admission
from rollout.policy.budgets import Charge, ceilings_over
from rollout.policy.forecasts import Prospect, forecast
from rollout.policy.grounds import Ground, Why
from rollout.policy.ladder import Segment
from rollout.policy.live_limits import why_none_live
from rollout.policy.losses import Fate, Recent, fate_of_refusal
from rollout.policy.vetoes import Proposal
from rollout.state.transaction import View
from shadow.redaction import Redactor


class Prospects:
    def __init__(self, view: View, assessment: Assessment) -> None:
        self._view, self._assessment, self._version = view, assessment, assessment.version
        self._latest, self._spending = LatestTasks(view, assessment.version), Spending(view)
        self._standings = {each.segment: each for each in assessment.standings}
        self._found: dict[Segment, Prospect] = {}

    def of(self, segment: Segment) -> Prospect:
        if segment not in self._found:
            standing, halted = self._standings.get(segment), self._assessment.halted
            if standing:
                self._found[segment] = self._of(standing)
            else:
                self._found[segment] = Prospect([Why.HALTED(cause=halted) if halted else Why.NOT_ON_LADDER()])
        return self._found[segment]

    def _of(self, standing: Standing) -> Prospect:
        judgement, stage = standing.judgement, standing.own.row.stage
        if cause := self._assessment.halted:
            # The cause of a veto says how it ends.
            until = (
                "" if self._version.label in self._view.state.incidents else " until a person runs `greenroom resume`"
            )
            return forecast(replace(judgement, grounds=[Why.HALTED(cause=cause + until)]), (), ())
        if left_out := [each for each in judgement.grounds if each.code is Why.NOT_SELECTED]:
            return Prospect(left_out, judgement.gates, blockers=left_out)
        headway = Headway(self._view, self._latest, self._spending, standing.deciding)
        holds, blockers = judgement.holds, []
        if judgement.gate_failed or any(each.gate or each.more_tasks or each.live_tasks for each in holds):
            blockers = headway.without_decisions()
        if holds and not blockers:
            holds, blockers = [headway.of(each) for each in holds], headway.from_one_subject()
        if not judgement.gate_failed:
            blockers += self._bars(standing)
        prospect = forecast(judgement, holds, blockers)

        grounds = list(prospect.grounds)
        if waiting := self._assessment.step.waiting.get(standing.segment):
            grounds.append(Why.STAYS(stage=stage, cause=waiting))
        if not judgement.gate_failed and (warning := self._warning(standing)):
            grounds.append(warning)
        return replace(prospect, grounds=grounds)

    def _bars(self, standing: Standing) -> Iterator[Ground]:
        """What would keep the segment on its rung even if it passed now."""
        state, version, segment = self._view.state, self._version, standing.segment
        rung = state.rung(standing.own.row.stage)
        if version.role == "candidate":
            return
        if state.ladder.stopped:
            yield Why.PAUSED(by=state.ladder.stopped_by)
        earlier = state.earlier_incident(version)
        if earlier and (version.succeeds or any(each.mode == "live" for each in state.rungs[rung : rung + 2])):
            yield Why.EARLIER_VETO(version=earlier.version)
        if not self._climbs or rung + 1 == len(state.rungs):
            return
        above, unmet = state.rungs[rung + 1].name, self._assessment.unmet
        if cause := state.ladder_of(version).dead_end(segment, rung + 1):
            yield Why.DEAD_END(stage=standing.own.row.stage, cause=cause)
        elif self._assessment.step.wants_approval == above:
            yield Why.UNAPPROVED(stage=above)
        elif (cause := unmet(above, segment.language)) and not unmet(standing.own.row.stage, segment.language):
            # What its own stage lacks is in its verdict already.
            yield Why.REQUIREMENT(cause=cause)

    def _warning(self, standing: Standing) -> Ground | None:
        """Why the first live stage would grant nothing, for a segment that is still on its way there."""
        view, rungs, row = self._view, self._view.state.rungs, standing.own.row
        own = view.state.rung(row.stage)
        rung = next((rung for rung, each in enumerate(rungs) if each.mode == "live"), 0)
        if not self._climbs or rung <= own or view.state.ladder_of(self._version).dead_end(standing.segment, rung):
            return None
        stage, valid_from = rungs[rung].name, view.state.contract.valid_from
        if cause := why_none_live(rungs[rung], ceilings_over(rungs, rung), max(view.now, valid_from or 0)):
            return Why.NONE_LIVE_AHEAD(stage=stage, cause=cause)
        recent = Recent.of(self._rehearse(each, rung) for each in self._latest.proposals.get(row.segment, ()))
        if not recent.is_stalled or (commonest := recent.causes[0]).code is not Why.REFUSED:
            return None
        cause = Redactor(view.state.contract.privacy).text(str(commonest.figures["cause"]))
        return Ground(Why.REFUSED_AHEAD, {**commonest.figures, "stage": stage, "cause": cause})

    def _rehearse(self, proposal: Proposal, rung: int) -> Fate:
        """What admission would have made of a decision that came at once, with nothing spent yet."""
        now, rungs = proposal.task.at or self._view.now, self._view.state.rungs
        ruling = check_admission(proposal, Situation(now, rungs, rung, lambda _: Charge(), lambda _: None))
        if not isinstance(ruling, Refusal) or ruling.held:
            return "counted"
        return fate_of_refusal(ruling.causes[0].code, ruling.reason, held=False)

    @property
    def _climbs(self) -> bool:
        """Whether the version goes up rung by rung. One on trial takes all of its predecessor's at once."""
        return self._version.role == "agent" and not self._version.succeeds
