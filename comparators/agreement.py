"""How a decision and what a person did compare, part by part, and what only a reader can tell."""

from typing import NamedTuple

from comparators.actions import ActionsComparison, Tools, compare_actions, writes
from comparators.facts import Class, Edit, Writes
from comparators.settings import CompareSettings
from comparators.text import compare_text
from shadow.records import Decision, Outcome, Status


class Agreement(NamedTuple):
    kind: Class
    edit: Edit | None = None
    #: The outcome says `unchanged`, and its parts say otherwise.
    conflict: bool = False
    #: No rule can tell whether the customer would have been told the same.
    needs_reading: bool = False
    #: All but the text agrees, and the person did not throw the draft away. So a reading has the last word.
    takes_reading: bool = False


def compare_parts(
    decision: Decision,
    outcome: Outcome,
    actions: ActionsComparison | None,
    stated: Status | None,
    was_seen: bool,
    settings: CompareSettings,
) -> Agreement:
    """`actions` is how the writes compare, if the outcome carries any. `stated` is its status for this version."""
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


def compare_writes(
    decision: Decision | None, outcome: Outcome | None, stated: Status | None, tools: Tools
) -> tuple[ActionsComparison | None, Writes | None]:
    """How the two lists of calls compare, if there are two, and the fact of that, if either side wrote."""
    proposed, done = (decision.actions if decision else None) or [], outcome.actions if outcome else None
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
    kind: Class = "discarded" if text.kept < settings.discard_below else "edited"
    if text.form:
        return Agreement(kind, "form", takes_reading=True)
    # Two people who say the same in their own words differ in many a figure and negation. The rule is for edits.
    is_own = not was_seen and bool(draft.strip() and sent.strip())
    if kind == "discarded":
        return Agreement(kind, needs_reading=is_own, takes_reading=not was_seen)
    if text.material:
        return Agreement(kind, "material", needs_reading=is_own and not text.close, takes_reading=True)
    return Agreement(kind, "wording", needs_reading=True, takes_reading=True)


_UNCHANGED = Agreement("unchanged")
