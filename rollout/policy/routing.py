"""Which version may do a task, whose draft a person sees, and whose evidence it is.

All of it follows from hashes, before any decision is seen. Nothing the agent does can steer its own evidence.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple

from rollout.contract.model import Contract, Mode, Stage
from rollout.policy.chances import Allotment, Cutoffs, Draws, side_of
from rollout.policy.ladder import Rung, Segment
from rollout.policy.selection import Selection, selection_of
from shadow.hashing import digest
from shadow.records import Task, usual_tag

#: The sample is drawn by a lot's last digits, since its first ones order the tasks that have the same time.
LOTS = 1_000_000


@dataclass(frozen=True, slots=True)
class Contender:
    """One version in the task's segment."""

    version: str
    family: str
    rung: Rung
    #: Whether its decisions can be shown or go live. A candidate's never are.
    serves: bool = True
    #: It is on trial for its predecessor's rungs.
    on_trial: bool = False
    #: It takes on what any of these does.
    selections: Sequence[Selection] = (Selection(),)

    def threshold_for(self, task: Task) -> float | None:
        """As `Selection.threshold_for`."""
        thresholds = (each.threshold_for(task) for each in self.selections)
        return min((each for each in thresholds if each is not None), default=None)


class Route(NamedTuple):
    """What becomes of one version's decision on a task."""

    mode: Mode
    #: The task is no evidence of how the version compares with people.
    aside: bool = False
    audited: bool = False
    #: The confidence that its decision needs, if any.
    min_confidence: float | None = None
    #: Its stage does not take the task on.
    outside: bool = False


class Sample(NamedTuple):
    """The tasks that people read in full."""

    percent: float
    #: A gate on whole conversations can be watched only on whole ones.
    by_thread: bool

    def draws(self, task: Task) -> bool:
        return is_drawn((self.by_thread and task.thread) or task.id, self.percent)


def segment_for(contract: Contract, known: Collection[Segment], tag: str, cohort: str) -> Segment:
    """The segment for a task's language and cohort.

    One that is stored under another spelling of its language keeps its tasks, and with them its rung. Otherwise the
    tasks of an `iw` that was rolled back would go live as `he`.
    """
    usual = Segment(contract.segment_language(tag), cohort)
    if f"{tag}-".startswith(f"{usual.language}-") and usual in known:
        return usual
    twins = sorted(each for each in known if each.cohort == cohort and usual_tag(each.language) == usual.language)
    own = [each for each in twins if f"{tag}-".startswith(f"{each.language}-")]
    return own[-1] if own else usual if usual in twins or not twins else twins[0]


def sample_of(contract: Contract, stages: Sequence[Stage]) -> Sample | None:
    """A stage's sample, if it draws one. `stages` has it as the contract and each binding revision state it."""
    if not contract.draws_a_sample(stages[0]):
        return None
    by_thread = any(gate.per == "conversation" for gate in contract.gates_of(stages[0]))
    return Sample(max(stage.read_percent for stage in stages), by_thread)


def draw(rollout: str, purpose: str, key: str) -> float:
    """A stable number from 0 up to 100. Whoever is below a percent stays below every greater one."""
    return int.from_bytes(sha256(f"{rollout}\0{purpose}\0{key}".encode()).digest()[:6]) / 2**48 * 100


def route(contract: Contract, task: Task, me: Contender, contenders: Sequence[Contender]) -> Route:
    """The route of one version, `me`, among all that have a place in the task's segment. Those come newest first."""
    if not contract.selects:
        return _route(contract, task, me, contenders)
    placed = [_on_a_rung_for(contract, task, each) for each in contenders]
    routed = _route(contract, task, placed[contenders.index(me)], placed)
    if (threshold := me.threshold_for(task)) is None:
        return Route(routed.mode, aside=True, outside=True)
    return routed._replace(min_confidence=threshold or None)


def side_for(contract: Contract, task: Task, me: Contender, contenders: Sequence[Contender]) -> Allotment | None:
    """Whether the hashes picked the task for `me` or kept it with people, and with what chance, if they did either."""
    if contract.selects:
        placed = [_on_a_rung_for(contract, task, each) for each in contenders]
        me, contenders = placed[contenders.index(me)], placed
    serving = _serving(me, contenders)
    live = [each for each in serving if each.rung.mode == "live" and not each.on_trial]
    if me not in live or (any(each.on_trial for each in serving) and _is_for_trial(contract, task)):
        return None
    return side_of(_draws(contract.name, task), [_cutoffs(each.rung, task) for each in live], live.index(me))


def selections_for(contract: Contract, rung: int, on_trial_for: int | None = None) -> list[Selection]:
    """What a version takes on. On trial, that is all that would go live on the rungs up to `on_trial_for`."""
    stages = contract.stages[: 1 + (rung if on_trial_for is None else on_trial_for)]
    live = [] if on_trial_for is None else [each for each in stages if each.mode == "live"]
    return [selection_of(contract, each) for each in live or stages[-1:]]


def is_drawn(id: str, percent: float) -> bool:
    """Whether an id falls into a sample of that size. For a task it goes by the lot, which SQL can read too."""
    return abs(digest(id.encode())) % LOTS < percent / 100 * LOTS


def _on_a_rung_for(contract: Contract, task: Task, me: Contender) -> Contender:
    """A task that its stage leaves out still gets a draft, if a draft stage further down takes it on."""
    if me.threshold_for(task) is not None:
        return me
    for stage in [] if me.on_trial else contract.stages[: contract.rung_of(me.rung.name)]:
        if stage.mode == "draft" and selection_of(contract, stage).threshold_for(task) is not None:
            return replace(me, rung=Rung(stage.name, [contract]))
    return replace(me, serves=False)


def _route(contract: Contract, task: Task, me: Contender, contenders: Sequence[Contender]) -> Route:
    serving = _serving(me, contenders)
    drafting = [each for each in serving if each.rung.fallback == "draft" or each.rung.mode == "live"]
    trial = next((each for each in serving if each.on_trial), None)
    established = [each for each in drafting if not each.on_trial]
    if trial and established and _is_for_trial(contract, task):
        shown: Contender | None = trial
    elif live := next((each for each in established if _picks(contract.name, each.rung, task)), None):
        audit_percent = max(stage.audit_percent for stage in live.rung.stages)
        audited = me is live and draw(contract.name, "audit", task.id) < audit_percent
        return Route("live" if me is live else "shadow", aside=True, audited=audited)
    else:
        family = _whose_turn(contract.name, task, contenders)
        shown = next((each for each in established if each.family == family and each.rung.fallback == "draft"), None)
    if me is shown:
        return Route("draft")
    # A version that is judged on its drafts is not judged on a task where the person saw another's.
    return Route("shadow", aside=me.on_trial or (shown is not None and me in established))


def _serving(me: Contender, contenders: Sequence[Contender]) -> list[Contender]:
    """Of one version under several models only one will decide, so each is routed as if it were that one."""
    return [each for each in contenders if each.serves and (each is me or each.family != me.family)]


def _is_for_trial(contract: Contract, task: Task) -> bool:
    return draw(contract.name, "upgrade", task.id) < contract.upgrade.percent


def _whose_turn(rollout: str, task: Task, contenders: Sequence[Contender]) -> str | None:
    """The family that a task kept for people is evidence for.

    The newest that drafts shares these tasks with every one that is live, since no gate could watch it without them.
    """
    established = [each for each in contenders if each.serves and not each.on_trial]
    newest = [each for each in established if each.rung.fallback == "draft"][:1]
    families = list({each.family: None for each in established if each in newest or each.rung.mode == "live"})
    if len(families) < 2:
        return next(iter(families), None)
    return families[int(draw(rollout, "turn", task.thread or task.id) / 100 * len(families))]


def _picks(rollout: str, rung: Rung, task: Task) -> bool:
    return rung.mode == "live" and all(
        draw(rollout, "percent", (stage.pick_by == "subject" and task.subject) or task.id) < stage.percent
        and draw(rollout, "review", task.id) >= stage.review_percent
        for stage in rung.stages
    )


def _draws(rollout: str, task: Task) -> Draws:
    by_subject = draw(rollout, "percent", task.subject) if task.subject else 0
    return Draws(by_subject, draw(rollout, "percent", task.id), draw(rollout, "review", task.id))


def _cutoffs(rung: Rung, task: Task) -> Cutoffs:
    """The rule of `_picks`, in a form that its chances can be worked out from."""
    percents = [(bool(task.subject) and stage.pick_by == "subject", stage.percent) for stage in rung.stages]
    return Cutoffs(
        min((percent for by_subject, percent in percents if by_subject), default=100),
        min((percent for by_subject, percent in percents if not by_subject), default=100),
        max(stage.review_percent for stage in rung.stages),
    )
