"""A rollout's contract and ladder, as one transaction sees them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any, NamedTuple, Self

from sqlalchemy import bindparam, or_
from sqlmodel import select

from comparators.comparison import Rules
from rollout.contract.loader import contract_from_document
from rollout.contract.model import Contract
from rollout.policy.ladder import Ladder, Rung, Scope, Segment, entry_rung
from rollout.policy.terms import held
from rollout.state.tables import (
    APPROVALS,
    ATTEMPTS,
    INCIDENTS,
    LADDERS,
    REVISIONS,
    SEGMENTS,
    VERSIONS,
    WIDENINGS,
    ApprovalRow,
    AttemptRow,
    IncidentRow,
    LadderRow,
    VersionRow,
    WideningRow,
)
from shadow.errors import NotFound
from shadow.records import Decision
from shadow.settings import AgentSettings
from shadow.store.gaps import Gap, load_gaps
from shadow.store.sql import IDS, ROLLOUT, Connection, Prepared, among
from shadow.store.tables import ROLLOUTS
from shadow.wording import folded, unknown_name

#: The pool of all segments of a version that is on trial. No contract can use the name.
TRIAL = "(upgrade)"

# Rows that a transaction may change are loaded as objects. Each statement is built once.
_LADDER = select(LadderRow, ROLLOUTS.c.epoch, ROLLOUTS.c.subject_key, ROLLOUTS.c.has_erased).where(
    LADDERS.c.rollout == ROLLOUT, ROLLOUTS.c.id == LADDERS.c.rollout
)
_VERSIONS = select(VersionRow).where(VERSIONS.c.rollout == ROLLOUT).order_by(VERSIONS.c.id)
_ATTEMPTS = select(AttemptRow).where(ATTEMPTS.c.rollout == ROLLOUT, ATTEMPTS.c.ended_at.is_(None))
_INCIDENTS = select(IncidentRow).where(INCIDENTS.c.rollout == ROLLOUT, INCIDENTS.c.cleared_at.is_(None))
_APPROVALS = select(ApprovalRow).where(APPROVALS.c.rollout == ROLLOUT)
_WIDENINGS = select(WideningRow).where(WIDENINGS.c.rollout == ROLLOUT)
_SEGMENTS = Prepared(select(SEGMENTS.c.id, SEGMENTS.c.language, SEGMENTS.c.cohort).where(SEGMENTS.c.rollout == ROLLOUT))
_REVISIONS = Prepared(
    select(REVISIONS.c.number, REVISIONS.c.document).where(
        REVISIONS.c.rollout == ROLLOUT, or_(REVISIONS.c.number >= bindparam("since"), among(REVISIONS.c.number, IDS))
    )
)


@dataclass(slots=True)
class State:
    """All that a rollout is, but for its records and evidence. A process keeps it until the `epoch` changes."""

    id: int
    epoch: int
    subject_key: str
    #: Whether any text has been erased. Until then, erasure costs a batch nothing.
    has_erased: bool
    ladder: LadderRow
    #: What is in force: the present revision, but for what it loosens and nobody has approved yet.
    contract: Contract
    #: The present revision, as its file has it.
    stated: Contract
    #: In the order in which they were first seen.
    versions: dict[str, VersionRow]
    segments: dict[int, Segment]
    #: The present attempts, by version and segment.
    attempts: dict[tuple[str, int], AttemptRow]
    #: The open incidents, by version.
    incidents: dict[str, IncidentRow]
    approvals: list[ApprovalRow]
    #: The attempts that pools share, by their ids.
    pools: dict[int, AttemptRow]
    widenings: list[WideningRow]
    #: The contracts that the widenings name, by their revisions.
    earlier: dict[int, Contract]
    gaps: list[Gap]
    _derived: "_Derived | None" = None
    segment_ids: dict[Segment, int] = field(init=False)

    def __post_init__(self) -> None:
        self.segment_ids = {segment: id for id, segment in self.segments.items()}

    @classmethod
    def load(cls, db: Connection, rollout: int) -> Self:
        def objects(statement: Any) -> list[Any]:
            return list(db.session.exec(statement, params={"rollout": rollout}))

        [(ladder, epoch, subject_key, has_erased)] = objects(_LADDER)
        present, widenings = objects(_ATTEMPTS), objects(_WIDENINGS)
        since, widened = ladder.loosened_since or ladder.revision, [each.revision for each in widenings]
        rows = db.rows(_REVISIONS, rollout=rollout, since=since, ids=widened)
        contracts = {number: stored_contract(document) for number, document in rows}
        return cls(
            id=rollout,
            epoch=epoch,
            subject_key=subject_key,
            has_erased=bool(has_erased),
            ladder=ladder,
            contract=reduce(held, (contracts[number] for number in range(since, ladder.revision + 1))),
            stated=contracts[ladder.revision],
            versions={each.label: each for each in objects(_VERSIONS)},
            segments={id: Segment(*names) for id, *names in db.rows(_SEGMENTS, rollout=rollout)},
            attempts={(each.version, each.segment): each for each in present if each.pool is None},
            incidents={each.version: each for each in objects(_INCIDENTS)},
            approvals=objects(_APPROVALS),
            pools={each.id: each for each in present if each.pool},
            widenings=widenings,
            earlier={number: contracts[number] for number in widened},
            gaps=load_gaps(db, rollout),
        )

    @property
    def rungs(self) -> list[Rung]:
        """The stages, with the limits that are in force on them."""
        return self._derive().rungs

    @property
    def binding(self) -> list[Contract]:
        """The contract, and the earlier ones whose limits still apply to some stage."""
        return [self.contract, *(self.earlier[each.revision] for each in self.widenings)]

    @property
    def rules(self) -> Rules:
        """What the comparison of a task needs to know of the contract and the versions."""
        return self._derive().rules

    @property
    def families(self) -> Mapping[str | None, str]:
        """For each version that a change of model has made, the version that it came from."""
        return self.rules.families

    @property
    def serving(self) -> list[VersionRow]:
        """The versions whose decisions can be shown as drafts or go live. A candidate's never are."""
        return [version for version in self.versions.values() if version.role in ("agent", "former")]

    @property
    def states_another_model(self) -> bool:
        """Whether the contract has changed a version's model and kept its label."""
        listed = (self.contract.agent, *self.contract.candidates)
        return any(each.model not in (None, self.versions[each.version].model) for each in listed)

    @property
    def active(self) -> list[VersionRow]:
        """The versions that get new tasks, from the earliest to the latest."""
        return sorted((each for each in self.versions.values() if each.role != "idle"), key=lambda each: each.recency)

    def version(self, label: str | None = None) -> VersionRow:
        """The version of that label, or else the contract's."""
        if label is None:
            label = self.label_under(self.versions[self.contract.agent.version], None)
        if label not in self.versions:
            if twins := [each for each in self.versions if folded(each) == folded(label)]:
                raise NotFound(f'unknown version "{label}"; did you mean "{twins[0]}"?')
            raise NotFound(unknown_name("version", label, self.versions))
        return self.versions[label]

    def attempts_of(self, version: VersionRow) -> list[AttemptRow]:
        """A version's present attempts, in the order of their segments."""
        attempts = [attempt for attempt in self.attempts.values() if attempt.version == version.label]
        return sorted(attempts, key=lambda attempt: self.segments[attempt.segment])

    def rung(self, stage: str | None) -> int:
        """A stage's position on the ladder. `None` stands for the first."""
        return self.contract.rung_of(stage) if stage else 0

    def ladder_of(self, version: VersionRow) -> Ladder:
        return Ladder(self.rungs, self.rung(version.open_to))

    def entry_of(self, version: VersionRow, segment: Segment) -> int:
        """The rung on which a segment starts that the version has not seen."""
        return self.ladder_of(version).highest(segment, self.entry_within(version, Scope(*segment)))

    def entry_within(self, version: VersionRow, scope: Scope) -> int:
        """The highest rung on which a new segment of that scope starts, given the rollbacks so far."""
        # A stage that a rollback named, and that is gone since, stands for the first.
        rungs = {stage.name: rung for rung, stage in enumerate(self.contract.stages)}
        lowered = [(Scope(*names), rungs.get(stage, 0)) for *names, stage in json.loads(version.lowered or "[]")]
        return entry_rung(self.rung(version.entry), lowered, scope)

    def earlier_incident(self, version: VersionRow) -> IncidentRow | None:
        """An open incident of an earlier version, which keeps this one from going live."""
        earlier = (each for each in self.incidents.values() if each.recency < version.recency)
        return next((each for each in earlier if each.version != version.label), None)

    def why_halted(self, version: VersionRow) -> str | None:
        """Why every verdict on this version is `fail`."""
        if incident := self.incidents.get(version.label):
            return (
                f"{version.label} is halted until a person clears the veto {incident.kind} on task {incident.task_id}"
            )
        return f"{self.ladder.stopped_by} has halted the rollout" if self.ladder.stopped == "halted" else None

    def why_stopped(self, version: VersionRow) -> str | None:
        """Why nothing of this version goes live."""
        if reason := self.why_halted(version):
            return reason
        if earlier := self.earlier_incident(version):
            return f"a veto on {earlier.version} is still open"
        return f"{self.ladder.stopped_by} has paused the rollout" if self.ladder.stopped else None

    def predecessor(self, version: VersionRow) -> VersionRow | None:
        """The version that this one is on trial to take over from."""
        return self.versions[version.succeeds] if version.succeeds else None

    def label_under(self, version: VersionRow, model: str | None) -> str:
        """The label of what a version is under that model, or else under the one that its settings state."""
        model = model or (_settings(version.settings).model if version.settings else None)
        return version.label if model is None or version.model in (None, model) else f"{version.label}@{model}"

    def _derive(self) -> "_Derived":
        if self._derived is None or self._derived.epoch != self.epoch:
            self._derived = _Derived(
                self.epoch, [self._rung(each.name) for each in self.contract.stages], self._rules()
            )
        return self._derived

    def _rung(self, stage: str) -> Rung:
        earlier = [self.earlier[each.revision] for each in self.widenings if each.stage == stage]
        return Rung(stage, [self.contract, *earlier])

    def _rules(self) -> Rules:
        contract, versions = self.contract, self.versions
        gated = {gate.metric for stage in contract.stages for gate in contract.gates_of(stage)}
        return Rules(
            contract.compare,
            contract.outcomes,
            contract.tools,
            contract.outcome_window,
            limits=list(contract.limits.values()),
            watched=frozenset(name for each in contract.inputs.get("outcomes", ()) for name in each.fields),
            families={label: each.family for label, each in versions.items() if each.family},
            judges=[each for each in contract.judges if each.sampled_checks],
            reader=contract.reader,
            gaps=self.gaps,
            silent_after=contract.silent_after,
            signal_topics={each.topic for each in contract.inputs.get("signals", ()) if each.topic},
            called={label for label, each in versions.items() if called_agent(versions[each.family or label])},
            publishes_drafts=bool(contract.outputs.drafts),
            starts_with_drafts=contract.stages[0].mode == "draft",
            sources=frozenset(contract.sources),
            awaits_confirmation="independently_verified" in gated,
        )


class _Derived(NamedTuple):
    """What is worked out from a state, and holds until its epoch changes."""

    epoch: int
    rungs: list[Rung]
    rules: Rules


def load_revisions(db: Connection, rollout: int) -> dict[int, str]:
    """The document of every revision by its number, from the first."""
    return dict(sorted(db.rows(_REVISIONS, rollout=rollout, since=1, ids=[])))


@lru_cache(maxsize=1024)
def stored_contract(document: str) -> Contract:
    """The contract of a stored revision. Equal documents give the same object."""
    return contract_from_document(json.loads(document))


def settings_of(state: State, version: VersionRow) -> AgentSettings | None:
    """The agent's settings for a version. One under another model has those of the version that it came from."""
    stated = state.versions[version.family or version.label].settings
    return _settings(stated) if stated else None


def called_agent(version: VersionRow) -> AgentSettings | None:
    """The version's settings, if Greenroom calls it rather than receives its decisions."""
    settings = _settings(version.settings) if version.settings else None
    return settings if settings and settings.kind != "recorded" else None


def label_for(state: State, decision: Decision) -> str:
    """The version that a decision belongs to. Under another model it is another version."""
    label = decision.version or state.contract.agent.version
    version = state.versions.get(label)
    if version is None or version.family:
        return label
    return state.label_under(version, decision.model)


@lru_cache(maxsize=1024)
def _settings(document: str) -> AgentSettings:
    return AgentSettings.model_validate_json(document)
