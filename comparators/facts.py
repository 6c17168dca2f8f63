"""What a comparison found, without any of the text.

Metrics are functions of these facts, and the counters count equal facts. Few distinct ones ever occur,
so a new metric reads old counters without a recount.
"""

import json
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

Class = Literal[
    "unchanged",
    "edited",
    "discarded",
    "pending",
    "no_outcome",
    "agent_errors",
    "handed_off",
    "superseded",
    "live",
    "excluded",
]
CLASSES: tuple[Class, ...] = get_args(Class)

#: `wording` is any edit that is neither of form alone nor material.
Edit = Literal["form", "wording", "material"]
#: What people found. It is `unknown` where they disagree, and `lost` where the text was erased unread.
Reading = Literal["same", "different", "unknown", "lost"]
#: The agent's writes against the person's. They are `unknown` while no outcome says what the person's were.
Writes = Literal["same", "other", "unknown"]
#: `redeemed` has no receipt yet. `undone` was reported done, and then found to have failed.
Went = Literal["granted", "redeemed", "done", "partial", "failed", "undone"]
Findings = tuple[tuple[str, bool | None], ...]
#: `unversioned` sources were listed or read, but nothing says which state of the knowledge they are from.
Cited = Literal["traceable", "unversioned", "made_up"]
#: The decision's sources against the person's: all among them, some, or none.
Sources = Literal["same", "mixed", "other"]

#: Whether a signal came in its window. One that is `unvalued` lacks the value that its gate asks for, and a `rejected`
#: one waits among the dead letters.
Came = Literal["yes", "no", "unvalued", "rejected"]
#: An open window is `behind` while a person's late answer has left it less time than the agent's would have.
#: A closed one is `unheard` until the stream has been heard past its end, and `lost` if signals may be missing.
WindowState = Literal["behind", "open", "unheard", "lost", "heard"]

#: After a signal's key, the finding that the signal came without the value that its gate asks for.
UNVALUED = ":unvalued"
#: What the agent `did`, where the record of its run is incomplete.
INCOMPLETE = "unknown"
#: The check by which a reviewer says that what went wrong cannot be taken back.
IRREVERSIBLE = "irreversible"
#: The signal by which someone objects to what was decided.
OBJECTION = "objection"
#: The check that answers an objection: the decision was changed, or else upheld.
DECISION_CHANGED = "objection:changed"


class SignalWindow(NamedTuple):
    """The time in which a gated signal counts for a task."""

    #: The metric's.
    key: str
    came: Came
    state: WindowState


class Facts(NamedTuple):
    """The facts of one task for one version."""

    kind: Class
    #: The agent's behaviour, `error`, `INCOMPLETE`, or `None` while there is no decision.
    did: str | None = None
    #: The behaviour that the outcome states.
    expected: str | None = None
    #: For an edit, what it touched. `None` when the outcome says `edited` and does not show how.
    edit: Edit | None = None
    #: Yes-or-no findings by name, sorted: reviews, checks, limits. `None` is contested, not measured or not yet due.
    findings: Findings = ()
    #: The outcome says `unchanged`, and its text or actions say otherwise.
    conflict: bool = False
    #: A veto rule that could not be evaluated on the decision.
    unchecked: str | None = None
    #: All but the text agrees, and no rule can tell whether that means the same.
    needs_reading: bool = False
    #: `None` when neither side wrote.
    writes: Writes | None = None
    #: Set only where it has the last word.
    reading: Reading | None = None
    #: The fingerprint of the model that has read it, and whether that found the same meaning.
    reader: str | None = None
    reader_agrees: bool = False
    #: Drawn, before the decision was seen, for the sample that people read in full.
    drawn: bool = False
    #: It was to be shown as a draft, and the person cannot have seen it.
    unseen: bool = False
    #: Set aside, before the decision was seen, from the evidence that rests on people's work.
    aside: bool = False
    #: Drawn for review, should it go live.
    audited: bool = False
    #: What came of this version's grant.
    went: Went | None = None
    #: Not pending, but its window is open and an outcome, review or receipt is still to come.
    waiting: bool = False
    #: The agent read from its tools after the person had answered.
    hindsight: bool = False
    #: Decided under another model, and so not this version's task after all.
    void: bool = False
    #: The names of the checks that a judge has still to answer. Its answers are among the `findings`.
    awaited: tuple[str, ...] = ()
    #: A judge has passed or failed it on some check.
    scored: bool = False
    #: The decision earned a veto, or broke one of the contract's own guardrails.
    overreach: bool = False
    #: `None` when it cites nothing, or nothing says what it could have read.
    cited: Cited | None = None
    #: `None` unless the outcome names sources.
    sources: Sources | None = None
    #: It calls a write tool, though its behaviour is not to act.
    wrote_anyway: bool = False
    #: A receipt shows an action that no redeemed grant covers.
    unauthorised: bool = False
    #: A receipt says that the result was confirmed.
    verified: bool = False
    #: The last word of the receipts is that it was undone.
    taken_back: bool = False
    #: Someone has objected to it.
    objected: bool = False
    #: What it lacks may have been lost on the way to Greenroom.
    in_gap: bool = False
    #: It has an outcome, which does not show what the decision's references stand for.
    unlinked: bool = False
    #: It is a hand-off only because its confidence is below its stage's threshold.
    unsure: bool = False
    #: Its stage's `only` left it out. It is `aside` too, and on no tape.
    outside: bool = False
    #: On a live stage, whether the hashes picked it or kept it with people. `None` is on neither side.
    picked: bool | None = None
    #: That of being picked, given the tasks before it. It is 0 if those had settled its side.
    chance: float = 0
    #: The same, were its subject a new one. It is set only now and then for each subject, and serves only the alarm.
    rough_chance: float = 0
    #: For a task on a side: its windows, whether a signal may have been lost in one, and whether nobody has done it.
    windows: tuple[SignalWindow, ...] = ()
    window_in_gap: bool = False
    unanswered: bool = False

    @property
    def is_unread(self) -> bool:
        return self.needs_reading and self.reading is None

    def finding(self, name: str) -> bool | None:
        return dict(self.findings).get(name)

    def has(self, name: str) -> bool:
        return name in dict(self.findings)

    def window(self, key: str) -> SignalWindow | None:
        return next((each for each in self.windows if each.key == key), None)


VOID = Facts("excluded", aside=True, void=True)


@lru_cache(maxsize=8192)
def dump_facts(facts: Facts) -> str:
    """The stored form. Defaults are left out, so that a later field does not change old keys."""
    defaults = Facts._field_defaults
    stated = {name: value for name, value in facts._asdict().items() if value != defaults.get(name)}
    return json.dumps(stated, separators=(",", ":"))


@lru_cache(maxsize=8192)
def load_facts(text: str) -> Facts:
    stated = json.loads(text)
    findings, awaited = tuple(map(tuple, stated.get("findings", ()))), tuple(stated.get("awaited", ()))
    windows = tuple(SignalWindow(*each) for each in stated.get("windows", ()))
    return Facts(**stated | {"findings": findings, "awaited": awaited, "windows": windows})
