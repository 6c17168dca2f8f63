"""Judging a version from the stored evidence: each segment's verdict, and the step that follows from them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from sqlalchemy import bindparam, select

from comparators.evidence.counters import load_totals, load_unread
from comparators.evidence.evidence import Evidence
from comparators.evidence.tapes import Day, load_days, load_evidence
from comparators.metrics.catalogue import for_people, share
from consumers.dead_letters import last_arrivals, mostly_rejected
from rollout.assurance.certificates import certificate_of_reader, load_trust
from rollout.assurance.requirements import Requirements
from rollout.contract.model import Stage
from rollout.policy.grounds import Ground, Why
from rollout.policy.ladder import Place, Segment, Step
from rollout.policy.readings import NO_READINGS, Readings
from rollout.policy.routing import selections_for
from rollout.policy.selection import takes_on_more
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
from rollout.state.state import TRIAL
from rollout.state.tables import AttemptRow, VersionRow
from rollout.state.transaction import View
from shadow.store.sql import ROLLOUT, Prepared, rows_of
from shadow.store.tables import SIGNALS
from shadow.times import DAY

_HAS_SIGNAL = Prepared(select(SIGNALS.c.name).where(rows_of(SIGNALS, ROLLOUT, name=bindparam("name"))).limit(1))


@dataclass(frozen=True, slots=True)
class Look:
    """One attempt, judged."""

    row: AttemptRow
    attempt: Attempt
    evidence: Evidence
    judgement: Judgement


@dataclass(frozen=True, slots=True)
class Standing:
    """One segment of a version, judged on its own evidence and on that of its pool."""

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
        """The look that counts. A member of a pool climbs on the pool's evidence, and falls by its own alarm."""
        return self.own if self.pooled is None or self.own.judgement.verdict == "fail" else self.pooled

    @property
    def is_proven(self) -> bool:
        """Whether its gates are proven. Something that no evidence mends, such as a halt, may still hold it."""
        return self.deciding.judgement.is_proven and not self.own.judgement.gate_failed

    @property
    def judgement(self) -> Judgement:
        look = self.deciding
        if look is self.own:
            return look.judgement
        shared = Why.ON_TRIAL() if look.row.pool == TRIAL else Why.IN_POOL(pool=look.row.pool)
        return replace(look.judgement, grounds=[shared, *look.judgement.grounds])


@dataclass(frozen=True)
class Assessment:
    """Where a version stands in each segment, and what the controller would do about it."""

    version: VersionRow
    standings: list[Standing]
    step: Step
    #: The version whose rungs this one has earned on its trial.
    takes_over: VersionRow | None
    #: The stages whose widened limits it has earned.
    earned_again: set[str]
    #: Why every verdict on the version is `fail`.
    halted: str | None
    #: What a stage requires, and the version does not have for a language.
    unmet: Callable[[str, str], str | None]

    @property
    def proof_readings(self) -> list[tuple[Look, Readings]]:
        """The readings that gates can use, once for each tape."""
        looks = {each.deciding.row.id: each.deciding for each in self.standings if each.judgement.readings.wanted}
        return [(look, look.judgement.readings) for look in looks.values()]

    @property
    def readings_wanted(self) -> int:
        """About how many readings the gates and the samples need together."""
        proof = {look.row.id: readings for look, readings in self.proof_readings}
        in_both = sum(
            len({*each.sample.first} & {*proof.get(each.own.row.id, NO_READINGS).first}) for each in self.standings
        )
        return sum(each.wanted for each in [*proof.values(), *(each.sample for each in self.standings)]) - in_both


def assess(view: View, version: VersionRow, if_approved: Collection[str] = ()) -> Assessment:
    """Judge every segment of a version, and work out the ladder's next step. It changes nothing.

    The stages in `if_approved` are taken as approved, for a preview.
    """
    state, assessor = view.state, _Assessor(view, version)
    standings = [assessor.standing(row) for row in assessor.rows]

    no_climb = None if version.role == "agent" else "only the contract's agent climbs"
    if state.ladder.stopped:
        no_climb = f"the rollout is {state.ladder.stopped}"
    earlier = state.earlier_incident(version)
    passing = [each for each in standings if each.judgement.verdict == "pass" and not no_climb and not earlier]
    approved = {*if_approved, *(each.stage for each in state.approvals if each.version == version.label)}

    takes_over = unapproved = None
    if predecessor := assessor.predecessor:
        # A version on trial does not climb. It takes all of its predecessor's rungs at once.
        if passing and len(passing) == sum(assessor.takes_on(each.own.row) for each in standings):
            rungs = state.rungs[state.rung(version.open_to) + 1 : state.rung(predecessor.open_to) + 1]
            unapproved = next((each.name for each in rungs if each.approval and each.name not in approved), None)
            takes_over = None if unapproved else predecessor
        awaited = f"a person has approved {unapproved}" if unapproved else "every segment passes"
        no_climb = no_climb or f"it takes over from {predecessor.label} once {awaited}"

    judged = [(each.segment, state.rung(each.own.row.stage), each.judgement) for each in standings]
    step = state.ladder_of(version).step(
        [Place(segment, rung, each.verdict == "pass", each.gate_failed) for segment, rung, each in judged],
        approved=approved,
        keep_open=state.rung(version.entry),
        no_climb=no_climb,
        no_live=f"a veto on {earlier.version} is still open" if earlier else None,
        unmet=assessor.unmet,
    )
    if unapproved:
        step = replace(step, wants_approval=unapproved)
    # A revision that widens a stage restarts every attempt on it, so whatever passes there is fresh.
    earned_again = {each.own.row.stage for each in passing} & {each.stage for each in state.widenings}
    # What a confidence or a topic is worth differs between segments, so none earns a wider selection for another.
    earned_again -= {
        widening.stage
        for widening in state.widenings
        for each in standings
        if each.own.row.stage == widening.stage
        and each.judgement.verdict != "pass"
        and takes_on_more(state.earlier[widening.revision], state.contract, widening.stage, *each.segment)
    }
    return Assessment(version, standings, step, takes_over, earned_again, assessor.halted, assessor.unmet)


class _Assessor:
    """Judges the segments of one version, and loads what they share only once."""

    def __init__(self, view: View, version: VersionRow) -> None:
        db, state, contract = view.db, view.state, view.state.contract
        self.rows = state.attempts_of(version)
        self.predecessor, self.halted = state.predecessor(version), state.why_halted(version)
        self._view, self._version = view, version
        self._trial = trial_stage(contract, state.rung(self.predecessor.open_to)) if self.predecessor else None
        self._required = Requirements(view, version) if contract.required else None
        self._trust = load_trust(view) if contract.judges else {}
        self._reader = cache(partial(certificate_of_reader, view))
        self._rejected = [
            Why.REJECTED(rejected=rejected, of=of, kind=kind)
            for kind, (rejected, of) in mostly_rejected(db, state.id).items()
        ]
        self._totals = load_totals(db, state.id, version.label)
        self._signals_on_people = [
            each.key
            for each in state.rules.signals
            if any(share(for_people(each), tasks).yes for tasks in self._totals.values())
        ]
        self._days = load_days(db, [id for row in self.rows for id in (row.id, row.pooled_in) if id])
        self._tapes: dict[tuple[int, int], Evidence] = {}
        self._unheard: dict[str, list[Ground]] = {}

    def unmet(self, stage: str, language: str) -> str | None:
        """What the stage requires, and does not have for that language."""
        return self._required.unmet(stage, language) if self._required else None

    def takes_on(self, row: AttemptRow) -> bool:
        """Whether its stage's `only` lets any task of the attempt's segment in."""
        state = self._view.state
        trial_to = state.rung(self.predecessor.open_to) if self.predecessor else None
        selections = selections_for(state.contract, state.rung(row.stage), trial_to)
        return any(each.lists(*state.segments[row.segment]) for each in selections)

    def standing(self, row: AttemptRow) -> Standing:
        state, contract = self._view.state, self._view.state.contract
        segment, shared = state.segments[row.segment], state.pools.get(row.pooled_in or 0)
        stage, tasks = self._trial or contract.stage(row.stage), self._totals.get(row.segment, Counter())
        has_erred = any(facts.writes == "other" for facts in tasks)
        attempt = Attempt(
            contract,
            stage,
            row.number,
            row.began_at,
            self._trust,
            has_written_wrongly=has_erred,
            signals_on_people=self._signals_on_people,
        )
        if contract.reader:
            certificate = self._reader(None, shared.pool) if shared else self._reader(segment.language, None)
            attempt = replace(attempt, reader=certificate)

        sample = unread_sample(attempt, self._tape(row, attempt))
        unread = load_unread(self._view.db, row.id, sample.first) if sample.first else []
        since = min((each.since for each in unread), default=None)
        doubts = [*self._rejected, *self._lacks(row.stage, segment.language), *self._signal_doubts(stage)]
        if not self.takes_on(row):
            doubts.insert(0, Why.NOT_SELECTED(stage=row.stage))
        if self._trial and sample.wanted:
            # The trial is proven over all segments at once, so only its sample can show that one of them is bad.
            doubts.append(Why.TRIAL_SAMPLE(wanted=sample.wanted))
        # A decision may come after its attempt has ended, and is no less of a doubt for that.
        rules = unchecked_rules(tasks)
        unchecked = rules if rules.total() > row.excused else None

        pooled = None
        if shared:
            together = replace(attempt, number=shared.number, began_at=max(row.began_at, shared.began_at))
            pooled = self._look(shared, together, doubts, unchecked, since)
        # An unread sample says nothing against the member, so it is no reason to leave its pool.
        own = self._look(row, attempt, doubts, unchecked, None if shared else since)
        is_idle = stage.mode == "shadow" and (pooled or own).judgement.gate_failed
        return Standing(segment, own, pooled, rules.total(), NO_READINGS if is_idle else sample, since)

    def _look(
        self, row: AttemptRow, attempt: Attempt, doubts: list[Ground], rules: Counter[str] | None, since: float | None
    ) -> Look:
        contract, now, days, whole = attempt.contract, self._view.now, self._days[row.id], self._tape(row, attempt)
        doubts = doubts + only_old_news(days, whole.heard_at, contract, now)
        judged = partial(judge, attempt, now=now, doubts=doubts, unchecked=rules, sample_since=since)
        judgement = judged(whole, veto=self.halted)
        if judgement.verdict != "fail" and (stale := stale_days(days, contract.stale_after)):
            fresh = judged(self._tape(row, attempt, stale))
            judgement = with_fresh_proof(judgement, fresh, stale[-1].day * DAY, contract)
        return Look(row, attempt, whole, judgement)

    def _tape(self, row: AttemptRow, attempt: Attempt, stale: Sequence[Day] = ()) -> Evidence:
        if (key := (row.id, len(stale))) not in self._tapes:
            self._tapes[key] = load_evidence(self._view.db, row.id, attempt.watches, stale)
        return self._tapes[key]

    def _lacks(self, stage: str, language: str) -> list[Ground]:
        """A segment that is there already keeps its place, while admission sends its tasks to a person."""
        if self._required and self.predecessor:
            gaps = self._required.unmet_for_takeover(self._view.state.rung(self.predecessor.open_to), language)
        else:
            gaps = [gap] if self._version.role == "agent" and (gap := self.unmet(stage, language)) else []
        return [Why.REQUIREMENT(cause=each) for each in gaps]

    def _signal_doubts(self, stage: Stage) -> list[Ground]:
        if stage.name not in self._unheard:
            self._unheard[stage.name] = _signal_doubts(self._view, stage)
        return self._unheard[stage.name]


def _signal_doubts(view: View, stage: Stage) -> list[Ground]:
    """Why the lack of a signal proves nothing on this stage. Signals on people's tasks show the stream alive too."""
    db, state = view.db, view.state
    if not (names := state.contract.gated_signals(stage)):
        return []
    if unseen := [name for name in names if not db.rows(_HAS_SIGNAL, rollout=state.id, name=name)]:
        return [Why.NO_SIGNAL(names=" or ".join(unseen))]
    last, limit = last_arrivals(db, state.id, ["signals"]).get("signals", 0), state.contract.silent_after
    return [Why.SILENT_SIGNALS(at=last, limit=limit)] if last <= view.now - limit else []
