"""What people most often changed in the agent's drafts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal, Protocol

from pydantic import BaseModel

from comparators.actions import diff_actions
from comparators.comparison import followed, what_was_done
from comparators.facts import Facts
from comparators.text.comparison import readable_pair
from comparators.text.diff import Span, diff_words
from rollout.state.transaction import View
from shadow.records import Decision, Outcome
from shadow.redaction import Redactor
from shadow.store.records import erased_in, load_task_records
from shadow.store.sql import in_pages

_MOST_READ, _MOST_GROUPS, _EXAMPLES = 1000, 10, 2
_LONGEST_TEXT, _LONGEST_PHRASE, _CONTEXT = 5000, 60, 60
_CHANGED = ("edited", "discarded")
_FIGURE = re.compile(r"\d+(?:[.,:/-]\d+)*")

_Key = tuple[Literal["text", "action"], str]


class Example(BaseModel):
    task_id: str
    #: Each as `same`, `removed` or `added`, and its text.
    spans: list[tuple[str, str]]


class EditGroup(BaseModel):
    kind: Literal["text", "action"]
    description: str
    tasks: int
    examples: list[Example]


class DecidedTask(Protocol):
    """One task, as one version decided it."""

    @property
    def task_id(self) -> str: ...
    @property
    def lot(self) -> int: ...
    @property
    def version(self) -> str: ...
    @property
    def facts(self) -> Facts: ...


def commonest_edits(view: View, sample: Sequence[DecidedTask]) -> tuple[list[EditGroup], int]:
    """Group what people changed in these tasks, and say how many edited or discarded ones were looked at."""
    changed = sorted((each for each in sample if each.facts.kind in _CHANGED), key=lambda each: each.lot)[:_MOST_READ]
    read = 0
    tasks: Counter[_Key] = Counter()
    examples: defaultdict[_Key, list[Example]] = defaultdict(list)
    for id, edits in _edits_by_task(view, [(each.task_id, each.version, each.facts) for each in changed]):
        read += 1
        for key, spans in edits.items():
            tasks[key] += 1
            if len(examples[key]) < _EXAMPLES:
                examples[key].append(Example(task_id=id, spans=list(spans)))
    groups = [
        EditGroup(kind=key[0], description=key[1], tasks=count, examples=examples[key])
        for key, count in tasks.most_common(_MOST_GROUPS)
        if count > 1
    ]
    return groups, read


def edited_so(view: View, version: str, tasks: Mapping[str, Facts], description: str) -> set[str]:
    """Give the ids of those of these tasks that have an edit of this description."""
    changed = [(id, version, facts) for id, facts in tasks.items() if facts.kind in _CHANGED]
    return {id for id, edits in _edits_by_task(view, changed) if any(each == description for _, each in edits)}


def _edits_by_task(view: View, tasks: list[tuple[str, str, Facts]]) -> Iterator[tuple[str, dict[_Key, list[Span]]]]:
    """Each task is its id, a version and its facts there. Those whose outcome is erased are passed over."""
    db, rollout, rules = view.db, view.state.id, view.state.rules
    for page in in_pages(tasks, 100):
        erased = erased_in(db, rollout, "outcomes", ids := [id for id, _, _ in page])
        records = load_task_records(db, rollout, [id for id in ids if id not in erased])
        for id, version, facts in (each for each in page if each[0] in records):
            task, edits = records[id], {}
            outcome = what_was_done(task, rules.outcomes, rules.window, rules.watched).outcome
            if outcome and (decision := task.decisions.get(version)):
                decision = followed(task, decision, outcome, rules).decision
                edits = dict(_edits(view, decision, outcome, facts.kind == "edited"))
            yield id, edits


def _edits(view: View, decision: Decision, outcome: Outcome, was_kept: bool) -> Iterator[tuple[_Key, list[Span]]]:
    contract = view.state.contract
    redactor = Redactor(contract.privacy)
    if outcome.behaviour not in (None, decision.behaviour):
        yield ("action", f"the agent chose to {decision.behaviour}, and the person to {outcome.behaviour}"), []
    if outcome.actions is not None:
        for proposed, done, differing in diff_actions(decision.actions or [], outcome.actions, contract.tools):
            if proposed and done:
                for path in differing:
                    # `drift.store.erase_quotes` knows this wording.
                    yield ("action", f"changed the {redactor.text(path)} of {proposed.tool}"), []
            elif action := proposed or done:
                yield ("action", f"{'left out' if proposed else 'added'} {action.tool}"), []
    if was_kept and outcome.text is not None:
        draft, sent = map(redactor.text, readable_pair(decision.text or "", outcome.text, contract.compare))
        yield from _text_edits(diff_words(draft[:_LONGEST_TEXT], sent[:_LONGEST_TEXT]))


def _text_edits(spans: list[Span]) -> Iterator[tuple[_Key, list[Span]]]:
    runs = [list(run) for _, run in groupby(spans, key=lambda span: span.kind == "same")]
    for index, run in enumerate(runs):
        removed, added = (
            _phrase("".join(span.text for span in run if span.kind == kind)) for kind in ("removed", "added")
        )
        if not (removed or added):
            continue
        before = [Span("same", _clip(span.text, keep_end=True)) for span in (runs[index - 1] if index else [])]
        after = [Span("same", _clip(span.text)) for each in runs[index + 1 : index + 2] for span in each]
        edited = [Span(span.kind, _clip(span.text, 4 * _CONTEXT)) for span in run]
        yield ("text", _describe(removed, added)), [*before, *edited, *after]


def _describe(removed: str, added: str) -> str:
    if removed == added == "#":
        return "changed a figure"
    if removed == added:
        return f"changed {'the figure in' if '#' in removed else 'the case of'} “{removed}”"
    if removed and added:
        return f"“{removed}” became “{added}”"
    return f"removed “{removed}”" if removed else f"added “{added}”"


def _phrase(text: str) -> str:
    """Edits that differ only in their figures are one edit."""
    return _clip(" ".join(_FIGURE.sub("#", text).lower().split()), _LONGEST_PHRASE)


def _clip(text: str, length: int = _CONTEXT, *, keep_end: bool = False) -> str:
    return text if len(text) <= length else f"…{text[-length:]}" if keep_end else f"{text[:length]}…"
