"""One run of an agent, as a decision and a task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from comparators.actions import read_tools
from comparators.text.language import detect_language
from consumers.batches import OF_A_TRACE, Batch, Rejection
from consumers.traces.attributes import opened_or_text
from consumers.traces.calls import MadeCall
from consumers.traces.omissions import Omission, may_lack_usage, missing_content, missing_span
from consumers.traces.runs import AgentRun
from consumers.traces.settings import TraceSettings
from consumers.traces.steps import RunSteps
from consumers.traces.usage import meter_of
from shadow import limits
from shadow.errors import RecordError
from shadow.expressions import compile_expression
from shadow.gateway.tariff import Tariff
from shadow.json_values import dump_json, storable
from shadow.records import ARGUMENTS_DEPTH, Action, Decision, Task, sources_in
from shadow.records.parsing import parse_value
from shadow.records.thinking import StillThinking, without_thinking
from shadow.references import with_references
from shadow.settings import ToolSettings

_NANOSECONDS = 1e9
#: A structured reply with no other keys than these says so of the decision.
_STATED = {"text", "behaviour", "sources", "confidence"}


@dataclass(slots=True)
class RunRecords:
    """What a run comes to. It has a rejection in place of the others where its task or version is not known."""

    task: Task | None = None
    decision: Decision | None = None
    rejection: Rejection | None = None
    #: More spans may come that would change it.
    is_unfinished: bool = False

    @property
    def ended_at(self) -> float:
        return (self.decision and self.decision.at) or 0

    def add_to(self, batch: Batch) -> None:
        batch.records += [(each, None) for each in (self.task, self.decision) if each]
        batch.rejections += [self.rejection] if self.rejection else []


def rejection_of(trace_id: str, cause: str, span_id: str | None = None, task_id: str | None = None) -> Rejection:
    """It holds no text, since the spans are gone by the time that anybody could try it again."""
    payload = dump_json({"trace_id": trace_id, "span_id": span_id}).encode()
    return Rejection("decisions", f"trace {trace_id}", cause, payload, OF_A_TRACE, task_id=task_id)


class RunReader:
    """Reads runs under one contract."""

    def __init__(self, settings: TraceSettings, tools: Mapping[str, ToolSettings], *, gives_tasks: bool) -> None:
        self.settings, self._tools, self._gives_tasks = settings, tools, gives_tasks
        self._reads = read_tools(tools)
        self._tariff = Tariff(settings.prices, {})

    def read(self, run: AgentRun) -> RunRecords:
        top, named, labels = run.top, self.settings.named, run.labels
        for label in ("task_id", "version"):
            if label in named and label not in labels:
                cause = f"no span of the run has one value for {named[label]}, which traces.{label} names"
                rejection = rejection_of(top.trace_id, cause, top.id, labels.get("task_id"))
                return RunRecords(rejection=rejection, is_unfinished=True)
        steps = RunSteps(run, self._tools)
        decision = Decision(labels.get("task_id", top.trace_id), labels.get("version"), trace_id=top.trace_id)
        decision.at, is_unfinished = max(each.end for each in run.spans) / _NANOSECONDS or None, False
        if omission := self._fill_in(decision, steps):
            decision.error, decision.unknown, is_unfinished = storable(omission.cause), True, omission.may_pass
        elif top.output_tokens is None and may_lack_usage(steps):
            decision.cost, decision.input_tokens, decision.output_tokens, is_unfinished = None, None, None, True
        records = RunRecords(decision=_within_the_limit(decision), is_unfinished=is_unfinished)
        try:
            records.task = _task(decision.task_id, steps) if self._gives_tasks else None
        except RecordError as error:
            records.rejection = replace(rejection_of(top.trace_id, str(error), top.id, decision.task_id), kind="tasks")
        return records

    def _fill_in(self, decision: Decision, steps: RunSteps) -> Omission | None:
        """As much as is known. The calls come first, since the vetoes are to see them whatever else is missing."""
        root, calls = steps.run.top, steps.calls[: limits.RUN_CALLS]
        try:
            decision.actions = [_action(each, each.arguments or {}) for each in calls]
        except ValueError as error:
            decision.actions = [_action(each, _short_values(each.arguments or {})) for each in calls]
            return Omission(f"the arguments of a call cannot be kept: {error}")
        if omission := missing_span(steps):
            return omission
        if 0 < root.start <= root.end:
            decision.latency_ms = round((root.end - root.start) / 1e6, 3)
        meter_of(root, steps.models, self._tariff).fill_in(decision)
        if steps.failure:
            decision.error = storable(steps.failure)
            return None
        if omission := missing_content(steps, has_reply_path=self.settings.reply is not None):
            return omission
        try:
            self._read_reply(decision, steps)
            self._follow_answers(decision, steps)
        except StillThinking:
            decision.error = "the agent's text holds a model's thinking, and no whole reply after it"
        except (RecordError, ValueError) as error:
            return Omission(f"the reply cannot be read: {error}")
        return None

    def _read_reply(self, decision: Decision, steps: RunSteps) -> None:
        reply, stated = steps.reply, opened_or_text(steps.reply)
        confidence = stated.get("confidence") if type(stated) is dict and self.settings.reply else None
        if path := self.settings.reply:
            found = map(compile_expression(path), (stated, steps.run.top.output))
            if (stated := next((each for each in found if each is not None), None)) is None:
                raise RecordError(f"the run's output has nothing at {path}, which traces.reply names")
            reply = stated if type(stated) is str else dump_json(stated)
        event = stated if type(stated) is dict and stated and stated.keys() <= _STATED else {"text": reply}
        event = {"task_id": decision.task_id, "behaviour": steps.run.labels.get("behaviour"), "actions": []} | event
        said = cast(Decision, parse_value("decisions", {"confidence": confidence} | event))
        if said.actions:
            raise RecordError("it is a model's message with tool calls; name the way to its text as traces.reply")
        decision.behaviour, decision.sources, decision.confidence = said.behaviour, said.sources, said.confidence
        decision.text = said.text and without_thinking(said.text)

    def _follow_answers(self, decision: Decision, steps: RunSteps) -> None:
        """Note which sources the reads gave, and which values came from the answer of a write."""
        answers = [(steps.is_read(each), each.ran_in.answer if each.ran_in else None) for each in steps.calls]
        if read := [answer for is_read, answer in answers if is_read]:
            decision.read = sources_in(read, decision.sources or [])
        if written := [answer for is_read, answer in answers if not is_read]:
            before = next(at for at, (is_read, _) in enumerate(answers) if not is_read)
            known = [steps.question, decision.task_id, *read[:before]]
            vars(decision).update(vars(with_references(decision, storable(written), known, self._reads)))


def _action(call: MadeCall, arguments: dict[str, Any]) -> Action:
    return Action(storable(call.tool).strip()[: limits.ID_LENGTH] or "(unnamed)", storable(arguments, ARGUMENTS_DEPTH))


def _within_the_limit(decision: Decision) -> Decision:
    if len(dump_json(decision)) <= limits.RECORD_BYTES:
        return decision
    actions = [Action(each.tool, _short_values(each.arguments)) for each in decision.actions or ()]
    error = "the reply and the tool calls are larger than the limit of 4 MiB"
    return replace(decision, text=None, sources=None, read=None, actions=actions, error=error)


def _short_values(arguments: dict[str, Any]) -> dict[str, Any]:
    """Enough of a call for a veto to see its target and its amount."""
    plain = [(key, each) for key, each in arguments.items() if not isinstance(each, dict | list)]
    return {key: each for key, each in plain[:10] if len(key) + len(str(each)) <= limits.ID_LENGTH}


def _task(id: str, steps: RunSteps) -> Task:
    labels = {name: steps.run.labels.get(name) for name in ("thread", "subject", "language", "cohort")}
    labels["language"] = labels["language"] or detect_language(steps.question)
    task = cast(Task, parse_value("tasks", {"id": id, "input": steps.question, **labels}))
    task.at = min(each.start for each in steps.run.spans) / _NANOSECONDS or None
    return task
