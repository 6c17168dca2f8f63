"""Looking at a version's attempts: their verdicts, and the step that follows from them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from comparators.evidence.counters import load_totals, load_unread
from comparators.evidence.evidence import Evidence
from comparators.evidence.tapes import Day, load_days, load_evidence
from comparators.metrics import SIGNAL
from consumers.dead_letters import last_arrivals, mostly_rejected
from rollout.assurance.certificates import certificate_of_reader, load_trust
from rollout.assurance.requirements import Requirements
from rollout.contract.model import Contract, Stage
from rollout.policy.ladder import Place, Segment, Step
from rollout.policy.readings import NO_READINGS, Readings
from rollout.policy.verdicts import (
    Attempt,
    Judgement,
    judge,
    only_old_news,
    stale_days,
    trial_stage,
    unchecked_rules,
    unread_sample,
    with_fresh_proof,
)
from rollout.state.state import TRIAL, State
from rollout.state.tables import AttemptRow, VersionRow
from rollout.state.transaction import View
from shadow.times import DAY, format_duration, format_time


def gated_signals(contract: Contract, stage: Stage) -> list[str]:
    metrics = dict.fromkeys(gate.metric for gate in contract.gates_of(stage))
    return [metric.removeprefix(SIGNAL) for metric in metrics if metric.startswith(SIGNAL)]


def signal_doubts(view: View, stage: Stage) -> list[str]:
    """Why the lack of a signal proves nothing on this stage. Signals on people's tasks show the stream alive too."""
    db, state = view.db, view.state
    if not (names := gated_signals(state.contract, stage)):
        return []
    sql = "SELECT 1 FROM signals WHERE rollout = ? AND name = ? LIMIT 1"
    if unseen := [name for name in names if not db.value(sql, state.id, name)]:
        return [f"no signal named {' or '.join(unseen)} has ever come (check the name and the input, or send one)"]
    last, limit = last_arrivals(db, state.id, ["signals"]).get("signals", 0), state.contract.silent_after
    if last <= view.now - limit:
        return [f"no signals have come since {format_time(last)}, and silent_after is {format_duration(limit)}"]
    return []


@dataclass(frozen=True, slots=True)
class Look:
    """One attempt, judged."""

    row: AttemptRow
    attempt: Attempt
    evidence: Evidence
    judgement: Judgement


@dataclass(frozen=True, slots=True)
class Standing:
    segment: Segment
    own: Look
    #: The attempt that it shares with the rest of its pool.
    pooled: Look | None
    #: Its decisions, of all attempts, on which a veto rule could not be evaluated.
    unchecked: int
    #: What is unread of the sample that was drawn on its own tape, and since when the oldest has been.
    sample: Readings
    sample_since: float | None

    @property
    def deciding(self) -> Look:
        """A member of a pool climbs on the pool's evidence, and still falls by its own alarm."""
        return self.own if self.pooled is None or self.own.judgement.verdict == "fail" else self.pooled

    @property
    def is_proven(self) -> bool:
        """Whatever holds it, such as a halt or `lasts`, is nothing that other evidence would mend."""
        return self.deciding.judgement.is_proven and not self.own.judgement.gate_failed

    @property
    def judgement(self) -> Judgement:
        look = self.deciding
        if look is self.own:
            return look.judgement
        scope = "over all segments" if look.row.pool == TRIAL else f"in the pool {look.row.pool}"
        return replace(look.judgement, reason=f"{scope}, {look.judgement.reason}")


@dataclass(frozen=True, slots=True)
class Assessment:
    version: VersionRow
    standings: list[Standing]
    step: Step
    #: The version whose rungs this one has earned by the short way.
    takes_over: VersionRow | None
    #: The stages whose widened limits it has earned.
    earned_again: set[str]

    @property
    def proof_readings(self) -> list[tuple[Look, Readings]]:
        """The readings that gates can use, once for each tape."""
        looks = {each.deciding.row.id: each.deciding for each in self.standings if each.judgement.readings.wanted}
        return [(look, look.judgement.readings) for look in looks.values()]

    @property
    def readings_wanted(self) -> int:
        """About how many, for the gates and the samples together."""
        proof = {look.row.id: readings for look, readings in self.proof_readings}
        in_both = sum(
            len({*each.sample.first} & {*proof.get(each.own.row.id, NO_READINGS).first}) for each in self.standings
        )
        return sum(each.wanted for each in [*proof.values(), *(each.sample for each in self.standings)]) - in_both


def assess(view: View, version: VersionRow, if_approved: Collection[str] = ()) -> Assessment:
    state, predecessor = view.state, view.state.predecessor(version)
    doubts = [
        f"{rejected:,} of the last {of:,} {kind} were rejected, so the mapping looks wrong"
        for kind, (rejected, of) in mostly_rejected(view.db, state.id).items()
    ]
    trial = trial_stage(state.contract, state.rung(predecessor.open_to)) if predecessor else None
    halt, required, trust = state.why_halted(version), Requirements(view, version), load_trust(view)
    reader = cache(partial(certificate_of_reader, view))
    evidence: dict[tuple[int, int], Evidence] = {}
    rows = state.attempts_of(version)
    days = load_days(view.db, [id for row in rows for id in (row.id, row.pooled_in) if id])

    def lacks(stage: str, language: str) -> list[str]:
        """A segment that is there already keeps its place, while admission sends its tasks to a person."""
        if predecessor:
            return required.unmet_for_takeover(state.rung(predecessor.open_to), language)
        return [gap] if version.role == "agent" and (gap := required.unmet(stage, language)) else []

    def tape(row: AttemptRow, attempt: Attempt, stale: Sequence[Day] = ()) -> Evidence:
        if (key := (row.id, len(stale))) not in evidence:
            evidence[key] = load_evidence(view.db, row.id, attempt.watches, stale)
        return evidence[key]

    def look(
        row: AttemptRow, attempt: Attempt, unchecked: Counter[str] | None, gaps: list[str], since: float | None
    ) -> Look:
        seen = tape(row, attempt)
        held = doubts + gaps + only_old_news(days[row.id], seen.heard_at, state.contract, view.now)
        on = partial(judge, attempt, now=view.now, doubts=held, unchecked=unchecked, sample_since=since)
        judgement = on(seen, veto=halt)
        if judgement.verdict != "fail" and (stale := stale_days(days[row.id], state.contract.stale_after)):
            judgement = with_fresh_proof(judgement, on(tape(row, attempt, stale)), stale[-1].day * DAY, state.contract)
        return Look(row, attempt, seen, judgement)

    standings, totals, unheard = [], load_totals(view.db, state.id, version.label), {}
    for row in rows:
        stage, shared = trial or state.contract.stage(row.stage), state.pools.get(row.pooled_in or 0)
        # A decision may come after its attempt has ended, and is no less of a doubt for that.
        rules = unchecked_rules(totals.get(row.segment, {}))
        unchecked = rules if rules.total() > row.excused else None
        if row.stage not in unheard:
            unheard[row.stage] = signal_doubts(view, stage)
        segment = state.segments[row.segment]
        gaps = lacks(row.stage, segment.language) + unheard[row.stage]
        has_erred = any(facts.writes == "other" for facts in totals.get(row.segment, ()))
        certificate = reader(None, shared.pool) if shared else reader(segment.language, None)
        attempt = Attempt(state.contract, stage, row.number, row.began_at, trust, certificate, has_erred)
        sample = unread_sample(attempt, tape(row, attempt))
        since = min((each.since for each in load_unread(view.db, row.id, sample.first)), default=None)
        if trial and sample.wanted:
            # The trial is proven over all segments at once, so only its sample can show that one of them is bad.
            gaps.append(f"people have still to read {sample.wanted:,} of the tasks drawn in {segment}")
        pooled = None
        if shared:
            together = replace(attempt, number=shared.number, began_at=max(row.began_at, shared.began_at))
            pooled = look(shared, together, unchecked, gaps, since)
        # An unread sample says nothing against the member, so it is no reason to leave its pool.
        own = look(row, attempt, unchecked, gaps, None if shared else since)
        is_idle = stage.mode == "shadow" and (pooled or own).judgement.gate_failed
        standings.append(Standing(segment, own, pooled, rules.total(), NO_READINGS if is_idle else sample, since))

    no_climb, earlier = _why_no_climb(state, version), state.earlier_incident(version)
    passing = [each for each in standings if each.judgement.verdict == "pass" and not no_climb and not earlier]
    approved = {*if_approved, *(each.stage for each in state.approvals if each.version == version.label)}
    takes_over = on_trial = unapproved = None
    if predecessor:
        if passing and len(passing) == len(standings):
            rungs = state.rungs[state.rung(version.open_to) + 1 : state.rung(predecessor.open_to) + 1]
            unapproved = next((each.name for each in rungs if each.approval and each.name not in approved), None)
            takes_over = None if unapproved else predecessor
        awaited = f"a person has approved {unapproved}" if unapproved else "no segment fails"
        on_trial = f"it takes over from {predecessor.label} once {awaited}"
    step = state.ladder_of(version).step(
        [
            Place(
                each.segment,
                state.rung(each.own.row.stage),
                each.judgement.verdict == "pass",
                each.judgement.gate_failed,
            )
            for each in standings
        ],
        approved=approved,
        keep_open=state.rung(version.entry),
        no_climb=no_climb or on_trial,
        no_live=f"a veto on {earlier.version} is still open" if earlier else None,
        unmet=required.unmet,
    )
    if unapproved:
        step = replace(step, wants_approval=unapproved)
    # A revision that widens a stage restarts every attempt on it, so whatever passes there is fresh.
    earned_again = {each.own.row.stage for each in passing} & {each.stage for each in state.widenings}
    return Assessment(version, standings, step, takes_over, earned_again)


def _why_no_climb(state: State, version: VersionRow) -> str | None:
    if state.ladder.stopped:
        return f"the rollout is {state.ladder.stopped}"
    return None if version.role == "agent" else "only the contract's agent climbs"
