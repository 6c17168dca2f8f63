"""One task for one version: what the person did, how the decision compares with that, and the facts that follow."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from comparators.actions import ActionsComparison, Tools, compare_actions, writes
from comparators.citations import against_the_persons, how_cited
from comparators.evidence.counters import Comparison
from comparators.facts import INCOMPLETE, OBJECTION, VOID, Class, Edit, Facts, Reading, Went, Writes
from comparators.judges.settings import JudgeSettings, Reader
from comparators.metrics.catalogue import SIGNAL, Metric
from comparators.references import Followed, follow
from comparators.settings import CompareSettings, OutcomeSettings
from comparators.signal_stream import Heard
from comparators.signals import signalled, with_windows
from comparators.text.comparison import compare_text
from shadow.records import SAME_MEANING, WITHDRAWN, Decision, Outcome, Review, Status
from shadow.references import provided_names
from shadow.settings import ToolSettings
from shadow.store.gaps import Gap
from shadow.store.records import TaskRecords
from shadow.times import HOUR

#: The check by which a person takes back all that they have said of a decision, but for a reading.
REVIEW_WITHDRAWN = "review:withdrawn"
#: Answers by the name of their check. `None` is contested.
Found = dict[str, bool | None]
_WORST_FIRST: tuple[Status, ...] = ("excluded", "discarded", "edited", "unchanged")
_DEFAULT_SETTLE = HOUR
#: The check by which a reviewer answers for a veto rule that could not be evaluated.
NO_VETO = "no_veto"
#: The facts, and when time alone will change them.
Compared = tuple[Facts, float | None]
#: Few distinct facts ever occur, and finding one again is quicker than making it.
_facts = lru_cache(maxsize=8192)(Facts)
_DONE_BY_PEOPLE = ("unchanged", "edited", "discarded", "handed_off")
_NOT_COMPARED = ("excluded", "live", "superseded", "handed_off")


class Done(NamedTuple):
    outcome: Outcome | None = None
    #: Until then more events may come, and the outcome is not yet compared.
    settles_at: float = 0


class Agreement(NamedTuple):
    kind: Class
    edit: Edit | None = None
    #: The outcome says `unchanged`, and its parts say otherwise.
    conflict: bool = False
    #: No rule can tell whether the customer would have been told the same.
    needs_reading: bool = False
    #: All but the text agrees, and the person did not throw the draft away. So a reading has the last word.
    takes_reading: bool = False
    #: It is unknown only for want of a link between the person's writes.
    unlinked: bool = False


_UNCHANGED = Agreement("unchanged")


@dataclass(frozen=True, slots=True)
class Rules:
    """The parts of a contract that a comparison depends on."""

    compare: CompareSettings
    outcomes: OutcomeSettings
    tools: Mapping[str, ToolSettings]
    window: float
    #: The gated metrics that hold a decision to a limit.
    limits: Sequence[Metric] = ()
    #: The fields of an outcome that some input maps.
    watched: frozenset[str] = frozenset()
    #: For a version that began as another one's change of model, the label that its records carry.
    families: Mapping[str | None, str] = field(default_factory=dict)
    #: Those that get a sample of the traffic.
    judges: Sequence[JudgeSettings] = ()
    #: What a decision may cite without having read it.
    sources: Collection[str] = ()
    #: A gate asks for results to be confirmed, so one that is not may still be until its window closes.
    awaits_confirmation: bool = False
    #: The versions that Greenroom calls itself, and whether it has somewhere to send their drafts.
    called: Collection[str | None] = ()
    publishes_drafts: bool = False
    #: The first stage is a draft stage, so history and candidates are judged on one too.
    starts_with_drafts: bool = False
    #: The model that reads what no rule can tell.
    reader: Reader | None = None
    gaps: Sequence[Gap] = ()
    silent_after: float = math.inf
    signal_topics: Collection[str] = ()
    #: Left out, the signals' stream is taken to have been heard throughout.
    heard: Heard | None = None

    @property
    def signals(self) -> list[Metric]:
        return [each for each in self.limits if each.name.startswith(SIGNAL)]

    @property
    def signal_windows(self) -> set[float]:
        return {each.limit for each in self.signals if each.limit is not None}

    @property
    def longest_window(self) -> float:
        return max([self.window, *self.signal_windows])

    def lost_between(self, since: float, until: float) -> set[str]:
        """The kinds of record of which some from that time are lost."""
        return {kind for gap in self.gaps if gap.touches(since, until) for kind in gap.kinds}


class Live(NamedTuple):
    """The version that was granted a task, and what came of that."""

    version: str
    went: Went


def compare(
    task: TaskRecords,
    row: Comparison,
    rules: Rules,
    now: float,
    unchecked: str | None = None,
    live: Live | None = None,
) -> Compared:
    """Compare a version's decision with what the person did. Gives the facts, and when time alone will change them.

    `unchecked` names a veto rule that could not be evaluated, and `live` is the task's grant, if it had one.
    """
    version, family = row.version, rules.families.get(row.version, row.version)
    decision = task.decisions.get(version)
    if decision is None and any(rules.families.get(other, other) == family for other in task.decisions):
        return VOID, None
    if is_unsure := row.min_confidence and _falls_short(decision, row.min_confidence):
        decision = decision and replace(decision, behaviour="hand_off", text=None, actions=None, sources=None)
    outcome, settles_at = what_was_done(task, rules.outcomes, rules.window, rules.watched)
    closes_at = task.at + rules.window
    lost = rules.lost_between(task.at, closes_at) if rules.gaps and not task.replay else ()
    if "outcomes" in lost and outcome and _may_lack_events(task, settles_at, rules):
        outcome = None
    is_open, is_settling = now < closes_at, now < settles_at
    kind = _class_without_comparing(task, decision, outcome, live, is_open, is_settling)
    if kind == "agent_errors" and decision is None and "decisions" in lost:
        kind = "no_outcome"
    parts, wrote, unseen = _agreement(task, row, rules, decision, outcome, kind, is_settling)

    kind, due = parts.kind, None
    if kind == "pending":
        due = settles_at if is_settling and decision else closes_at
    elif is_settling and kind == "agent_errors":
        due = settles_at  # Only then is it known whether the person wrote.
    did = decision and (decision.behaviour if not decision.error else INCOMPLETE if decision.unknown else "error")
    expected, wrote = outcome.behaviour if outcome else None, None if kind in _NOT_COMPARED else wrote
    facts = _facts(kind, did, expected, parts.edit, (), parts.conflict, unchecked, parts.needs_reading, wrote)

    # The rest is rare, and each step adds its own facts.
    went = live.went if live and live.version == version else None
    if row.drawn or unseen:
        facts = facts._replace(drawn=bool(row.drawn), unseen=unseen)
    if is_unsure or row.outside:
        facts = facts._replace(unsure=bool(is_unsure), outside=bool(row.outside))
    if parts.unlinked:
        facts = facts._replace(unlinked=True)
    if lost and not is_open and _lacks_any(lost, decision, outcome, live):
        facts = facts._replace(in_gap=True)
    if row.aside or went:
        facts = facts._replace(aside=bool(row.aside), audited=bool(row.audited), went=went)
    if task.reviews or rules.limits:
        reviews = [each for each in task.reviews if each.version in (version, family)]
        found = reviewed(reviews) | _measured(decision, rules)
        if (kind == "live" and went) or kind in _DONE_BY_PEOPLE:
            signals, due, is_unheard = signalled(task, rules, now)
            found, facts = found | signals, facts._replace(in_gap=facts.in_gap or is_unheard)
        was_read = parts.takes_reading and SAME_MEANING in found
        facts = facts._replace(
            findings=tuple(sorted(found.items())),
            unchecked=None if found.get(NO_VETO) else unchecked,
            reading=_reading(reviews, outcome, task, now) if was_read and outcome else None,
        )
    if row.picked is not None:
        facts = facts._replace(picked=bool(row.picked), chance=row.chance or 0, rough_chance=row.rough_chance or 0)
        facts, changes_at = with_windows(facts, task, rules, now)
        due = min(filter(None, (due, changes_at)), default=None)
    if task.signals or task.receipts:
        facts = _with_aftermath(facts, task)
    if is_open and _is_waiting(facts, outcome, rules):
        facts, due = facts._replace(waiting=True), min(due or closes_at, closes_at)
    if decision and (decision.actions or decision.sources or (outcome and outcome.sources)) and not decision.unknown:
        facts = _with_conduct(facts, decision, outcome, task, rules)
    return facts, due


def reviewed(reviews: Iterable[Review]) -> Found:
    """What some reviews come to. A person's later answer replaces their earlier one.

    The reviews come in the order of their times. Each that names nobody is taken as another person's.
    """
    said: dict[tuple[str | int, str], tuple[float | None, bool | None]] = {}
    for number, review in enumerate(reviews):
        person, answers = review.reviewer or number, dict(review.checks or {})
        if answers.pop(WITHDRAWN, False):
            said.pop((person, SAME_MEANING), None)
        if answers.pop(REVIEW_WITHDRAWN, False):
            said = {key: each for key, each in said.items() if key[0] != person or key[1] == SAME_MEANING}
        for name, answer in [*answers.items(), *([] if review.correct is None else [("correct", review.correct)])]:
            at, earlier = said.get((person, name), (None, answer))
            # Of two answers with one time, nobody knows which was the later.
            said[person, name] = (review.at, answer if at != review.at or earlier == answer else None)
    found: Found = {}
    for (_, name), (_, last) in said.items():
        found[name] = last if found.get(name, last) == last else None
    return found


def what_was_done(task: TaskRecords, settings: OutcomeSettings, window: float, watched: Collection[str]) -> Done:
    """The one outcome that a task's events come to. `watched` names the parts whose absence says something."""
    events = task.outcomes
    if len(events) == 1 and settings.keep != "merge" and not (events[0].own or events[0].closes):
        return Done(events[0])  # By far the commonest case.
    events = [each for each in events if not each.own]
    if not events:
        return Done(Outcome(task.id, text="", actions=[])) if task.silent else Done()
    if settings.keep == "merge":
        return Done(_merge(events, watched), _settles_at(events, settings, task.at + window))
    if len(events) > 1 or events[0].closes:
        events = [each for each in events if each.has_content]
    return Done(events[0 if settings.keep == "first" else -1]) if events else Done()


def takes_reading(task: TaskRecords, row: Comparison, rules: Rules) -> bool:
    """Whether a reading of this task would count, as it was last compared. `note_shown` must have seen it."""
    if row.known.needs_reading or row.known.reading:
        return True
    if row.known.kind not in ("edited", "discarded"):
        return False
    outcome = what_was_done(task, rules.outcomes, rules.window, rules.watched).outcome
    return _agreement(task, row, rules, task.decisions.get(row.version), outcome)[0].takes_reading


def followed(task: TaskRecords, decision: Decision, outcome: Outcome | None, rules: Rules) -> Followed:
    """The decision as it is compared: with the person's values in the place of its references, if it has any."""
    if outcome is None or not provided_names(decision.actions):
        return Followed(decision, {})
    ours = (decision.version, rules.families.get(decision.version, decision.version))
    is_confirmed = outcome.status == "unchanged" and (outcome.saw or task.shown) in ours
    is_called = decision.version in rules.called
    return follow(
        decision, outcome, task.whole, rules.tools, rules.compare, is_confirmed=is_confirmed, had_stand_ins=is_called
    )


def note_shown(cases: Iterable[tuple[Comparison, TaskRecords]], rules: Rules) -> None:
    """Tell each task whose draft was put before the person, if any was. Call it before `compare`."""
    for row, task in cases:
        if row.mode != "shadow":
            task.shown = rules.families.get(row.version, row.version)


def _falls_short(decision: Decision | None, threshold: float) -> bool:
    """A failure stays one, or an agent could hide its errors by stating no confidence."""
    if decision is None or decision.error or decision.behaviour == "hand_off":
        return False
    return decision.is_less_sure_than(threshold)


def _settles_at(events: list[Outcome], settings: OutcomeSettings, window_closes: float) -> float:
    if any(each.closes for each in events):
        return 0
    if settings.settle is None and settings.closed_when:
        return window_closes
    return (events[-1].at or 0) + (_DEFAULT_SETTLE if settings.settle is None else settings.settle)


def _merge(events: list[Outcome], watched: Collection[str]) -> Outcome:
    # Each system numbers its own events, so a later copy of an id replaces only the part, and the tools, that it has.
    texts, lists, statuses = {}, {}, {}
    for index, each in enumerate(events):
        id = each.id or index
        if each.text is not None:
            texts[id] = each.text
        if each.actions is not None:
            lists[id, frozenset(action.tool for action in each.actions)] = each.actions
        if each.status is not None:
            statuses[id] = each
    stated = min(statuses.values(), key=lambda each: _WORST_FIRST.index(each.status), default=events[-1])
    return Outcome(
        events[0].task_id,
        at=events[-1].at,
        status=stated.status,
        saw=stated.saw,
        behaviour=next((each.behaviour for each in reversed(events) if each.behaviour), None),
        text="\n\n".join(texts.values()) if texts or "text" in watched else None,
        actions=[action for each in lists.values() for action in each] if lists or "actions" in watched else None,
        sources=[source for each in events for source in each.sources or ()] or None,
    )


def compare_parts(
    decision: Decision,
    outcome: Outcome,
    actions: ActionsComparison | None,
    stated: Status | None,
    was_seen: bool,
    settings: CompareSettings,
) -> Agreement:
    """How a decision agrees with an outcome.

    `actions` is how the writes compare, if the outcome carries any. `stated` is its status for this version.
    """
    if stated == "discarded":
        return Agreement("discarded")
    shown = _worst_part(decision, outcome, actions, was_seen or stated is not None, settings)
    if stated == "edited":
        # Only a difference in the text can show that the stated edit was a small one.
        return shown._replace(kind="edited", edit=shown.edit or ("material" if shown.kind == "discarded" else None))
    if stated is not None:
        return shown._replace(conflict=True) if shown.kind != "unchanged" else Agreement("unchanged")
    is_empty = outcome.text is None and outcome.actions is None and outcome.behaviour is None
    return Agreement("no_outcome") if is_empty else shown


def _compare_writes(
    decision: Decision | None, outcome: Outcome | None, stated: Status | None, tools: Tools
) -> tuple[ActionsComparison | None, Writes | None]:
    """How the two lists of calls compare, if there are two, and the fact of that, if either side wrote."""
    proposed, done = (decision.actions if decision else None) or [], outcome.actions if outcome else None
    if decision and decision.unknown:
        return None, "unknown" if writes([*proposed, *(done or ())], tools) else None
    actions = None if done is None else compare_actions(proposed, done, tools) if proposed or done else "same"
    if actions not in (None, "same"):
        return actions, "other"
    if not (decision and proposed and writes(proposed, tools)):
        return actions, None
    if actions:
        return actions, "same"
    if outcome and (stated == "discarded" or outcome.behaviour not in (None, decision.behaviour)):
        return None, "other"
    return None, "same" if stated == "unchanged" else "unknown"


def _worst_part(
    decision: Decision, outcome: Outcome, actions: ActionsComparison | None, was_seen: bool, settings: CompareSettings
) -> Agreement:
    if actions == "other_tools" or outcome.behaviour not in (None, decision.behaviour):
        return Agreement("discarded")
    text = _compare_replies(decision.text or "", outcome.text, was_seen, settings)
    if actions == "other_arguments":
        return Agreement("discarded") if text.kind == "discarded" else Agreement("edited", "material")
    return text


def _compare_replies(draft: str, sent: str | None, was_seen: bool, settings: CompareSettings) -> Agreement:
    if sent is None:
        would_reply = bool(draft.strip())
        return Agreement("unchanged", needs_reading=would_reply, takes_reading=would_reply)
    text = compare_text(draft, sent, settings)
    if text.same:
        return _UNCHANGED
    kind: Class = "discarded" if text.discarded else "edited"
    if text.form:
        return Agreement(kind, "form", takes_reading=True)
    # Two people who say the same in their own words differ in many a figure and negation. The rule is for edits.
    is_own = not was_seen and bool(draft.strip() and sent.strip())
    if kind == "discarded":
        return Agreement(kind, needs_reading=is_own, takes_reading=not was_seen)
    if text.material:
        return Agreement(kind, "material", needs_reading=is_own and not text.close, takes_reading=True)
    return Agreement(kind, "wording", needs_reading=True, takes_reading=True)


def _agreement(
    task: TaskRecords,
    row: Comparison,
    rules: Rules,
    decision: Decision | None,
    outcome: Outcome | None,
    kind: Class | None = None,
    is_settling: bool = False,
) -> tuple[Agreement, Writes | None, bool]:
    """How the whole agrees unless its `kind` is known, how the writes do, and whether a draft went unseen."""
    ours = (row.version, rules.families.get(row.version, row.version))
    stated = outcome.status if outcome and (outcome.saw or task.shown) in ours else None
    doubt = None
    if decision and decision.actions and provided_names(decision.actions):
        decision, _, doubt = followed(task, decision, outcome, rules)
    actions, wrote = _compare_writes(decision, None if is_settling else outcome, stated, rules.tools)
    if doubt and wrote == "same":
        wrote = "unknown"
    if kind or decision is None or outcome is None:
        return Agreement(kind or "no_outcome"), wrote, False
    was_offered = row.mode != "shadow" or (rules.starts_with_drafts and task.shown in ours)
    was_seen = outcome.saw in ours if outcome.saw else was_offered and _could_see(decision, stated, task, rules)
    unseen = not was_seen and (row.mode == "draft" or (rules.starts_with_drafts and not row.aside))
    parts = compare_parts(decision, outcome, actions, stated, was_seen, rules.compare)
    return _in_doubt(parts) if doubt else parts, wrote, unseen


def _in_doubt(parts: Agreement) -> Agreement:
    """What differs anyway still does. The rest is unknown, and no reading of the text can settle it."""
    differs = (parts.kind == "discarded" or parts.edit == "material") and not parts.needs_reading
    return parts._replace(takes_reading=False) if differs else Agreement("no_outcome", unlinked=True)


def _class_without_comparing(
    task: TaskRecords,
    decision: Decision | None,
    outcome: Outcome | None,
    live: Live | None,
    is_open: bool,
    is_settling: bool,
) -> Class | None:
    if outcome and outcome.status == "excluded":
        return "excluded"
    if live and live.went != "failed":
        return "live"
    if task.superseded:
        return "superseded"
    if decision.error if decision else not is_open:
        return "no_outcome" if decision and decision.unknown else "agent_errors"
    if decision and decision.behaviour == "hand_off":
        return "handed_off"
    if decision is None or outcome is None or is_settling:
        return "pending" if is_open or is_settling else "no_outcome"
    return None


def _may_lack_events(task: TaskRecords, settles_at: float, rules: Rules) -> bool:
    """Whether a lost event could have changed what the person is taken to have done."""
    if task.silent or rules.outcomes.keep == "last":
        return True
    settled_at = max(settles_at, task.outcomes[-1].at or 0)
    return rules.outcomes.keep == "merge" and "outcomes" in rules.lost_between(task.at, settled_at)


def _lacks_any(lost: Collection[str], decision: Decision | None, outcome: Outcome | None, live: Live | None) -> bool:
    if live:
        return "reviews" in lost or "receipts" in lost
    return (decision is None and "decisions" in lost) or (outcome is None and "outcomes" in lost)


def _could_see(decision: Decision, stated: Status | None, task: TaskRecords, rules: Rules) -> bool:
    """Whether the draft had been sent out by the time that the person began to answer."""
    is_called = decision.version in rules.called
    if is_called and not rules.publishes_drafts:
        return False
    if stated and not is_called:
        return True  # The help desk says what became of the draft, however late the agent reported it.
    answered_at = next((each.at or 0 for each in task.outcomes if not each.own), math.inf)
    # Many help desks count in whole seconds.
    return (math.floor(decision.at or 0) if answered_at % 1 == 0 else decision.at or 0) <= answered_at


def _reading(reviews: list[Review], outcome: Outcome, task: TaskRecords, now: float) -> Reading | None:
    """It leaves out those of another text: given before the text changed, or dated before the event that changed it."""
    if task.read_after is not None:
        reviews = [each for each in reviews if (each.at or 0) > task.read_after]
    if len(task.outcomes) > 1 and (outcome.at or 0) <= now:
        reviews = [each for each in reviews if (each.at or 0) >= (outcome.at or 0)]
    if SAME_MEANING not in (found := reviewed(reviews)):
        return None
    return "unknown" if found[SAME_MEANING] is None else "same" if found[SAME_MEANING] else "different"


def _with_aftermath(facts: Facts, task: TaskRecords) -> Facts:
    # Of two receipts at the same time, the one that takes nothing back is taken as the later.
    last = max(task.receipts, key=lambda each: (each.at, each.status != "undone"), default=None)
    return facts._replace(
        objected=any(name == OBJECTION for name, *_ in task.signals),
        verified=facts.went == "done" and any(each.verified for each in task.receipts),
        taken_back=last is not None and last.status == "undone",
    )


def _with_conduct(facts: Facts, decision: Decision, outcome: Outcome | None, task: TaskRecords, rules: Rules) -> Facts:
    theirs = outcome.sources if outcome else None
    return facts._replace(
        hindsight=_had_hindsight(decision, task, rules),
        wrote_anyway=decision.behaviour not in ("act", "undo") and bool(writes(decision.actions or [], rules.tools)),
        cited=how_cited(decision, rules.sources, rules.tools),
        sources=against_the_persons(decision.sources or (), theirs) if theirs and facts.did != "hand_off" else None,
    )


def _is_waiting(facts: Facts, outcome: Outcome | None, rules: Rules) -> bool:
    if facts.kind == "handed_off":
        return outcome is None
    if facts.kind != "live":
        return False
    is_unconfirmed = rules.awaits_confirmation and facts.went == "done" and not facts.verified
    return facts.went == "redeemed" or is_unconfirmed or (facts.audited and not facts.has("correct"))


def _had_hindsight(decision: Decision, task: TaskRecords, rules: Rules) -> bool:
    if not task.outcomes or (task.outcomes[0].at or 0) > (decision.at or 0):
        return False
    return len(writes(decision.actions or [], rules.tools)) < len(decision.actions or [])


def _measured(decision: Decision | None, rules: Rules) -> Found:
    found: Found = {}
    for metric in rules.limits:
        if decision and metric.limit is not None and metric.evidence != "live":
            measured = decision.latency_ms if metric.name == "faster_than" else decision.cost
            found[metric.key] = None if measured is None or decision.unknown else measured <= metric.limit
    return found
