"""The `openai` agent: Greenroom runs the tool loop itself, against any OpenAI-compatible endpoint."""

import asyncio
import re
import time
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import ValidationError

from shadow.agents.remote import RemoteAgent
from shadow.errors import InputError
from shadow.gateway.completions import ChatMessage, ToolCall, whole_message
from shadow.gateway.errors import ToolFailure
from shadow.gateway.session import Session
from shadow.gateway.tools import ToolDescription
from shadow.gateway.upstream import Json, Upstream
from shadow.json_values import dump_json, load_json
from shadow.network.faults import BadReply, PassingFault
from shadow.records import Task

HAND_OFF = ToolDescription(
    "hand_off",
    "Leave this task to a person. Use it when you are unsure, or the task is not yours to do.",
    {"type": "object", "properties": {}},
)


class OpenAIAgent(RemoteAgent):
    _upstream: Upstream  # The contract requires one of this kind.

    async def _prepare(self) -> None:
        self._instructions = self._read_instructions()
        self._names = _names_for_a_model(self._gateway.tools, [HAND_OFF.name] if self._settings.may_hand_off else [])

    async def _ask(self, task: Task, session: Session, deadline: float) -> Any:
        settings = self._settings
        messages = [{"role": "system", "content": self._instructions}, *_conversation(task)]
        request = {**settings.options, "messages": messages}
        if tools := await self._offered_tools(session, deadline):
            request["tools"] = tools
        complete = partial(self._upstream.complete, request, session.meter)
        for _ in range(settings.max_turns):
            completion = await self._breaker.insist(complete, deadline)
            calls = _readable_calls(completion)
            to_tools = [call for call in calls if not (settings.may_hand_off and call.function.name == HAND_OFF.name)]
            # All are recorded before anything else is looked at, since an attempt counts for vetoes.
            replies = [self._record(call, session) for call in to_tools]
            async with asyncio.timeout(deadline - time.monotonic()):
                results = await asyncio.gather(*map(_tool_message, to_tools, replies))
            message = whole_message(completion)
            if len(to_tools) < len(calls):
                return {"behaviour": "hand_off"}
            if not calls or session.fault:
                return _last_words(message, session)
            # As it came, since some servers need fields of their own back.
            messages += [{"role": "assistant", **completion["choices"][0]["message"]}, *results]
        raise BadReply(f"was still calling tools after its max_turns of {settings.max_turns}")

    async def _offered_tools(self, session: Session, deadline: float) -> list[Json]:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                described = await session.describe()
        except (ToolFailure, TimeoutError) as error:
            raise PassingFault(f"could not be told its tools: {str(error) or 'no answer came in time'}") from None
        shown = {name: alias for alias, name in self._names.items()}
        offered = [(shown[tool.name], tool) for tool in described]
        if self._settings.may_hand_off:
            offered.append((HAND_OFF.name, HAND_OFF))
        functions = ({"name": name, "description": t.description, "parameters": t.parameters} for name, t in offered)
        return [{"type": "function", "function": function} for function in functions]

    def _record(self, call: ToolCall, session: Session) -> Awaitable[Any]:
        name = self._names.get(call.function.name, call.function.name)
        try:
            arguments, fault = _arguments(call.function.arguments), None
        except ValueError as error:
            arguments, fault = {}, str(error)
        return session.call(name, arguments, fault)

    def _read_instructions(self) -> str:
        if self._settings.instructions_file is None:
            return self._settings.instructions or ""
        path = self._folder / self._settings.instructions_file
        try:
            return path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8")
            raise InputError(f"the agent's instructions_file {path} cannot be read: {cause}") from None


def _names_for_a_model(tools: Iterable[str], reserved: list[str]) -> dict[str, str]:
    """The contract's names, by names that the API takes."""
    names: dict[str, str] = {}
    for tool in tools:
        alias = re.sub(r"[^A-Za-z0-9_-]", "_", tool)[:64]
        if alias in names or alias in reserved:
            raise InputError(f'a model would see the tool "{tool}" as "{alias}", which is taken; rename it')
        names[alias] = tool
    return names


def _conversation(task: Task) -> Iterator[Json]:
    for entry in task.history:
        if entry["kind"] == "task":
            yield {"role": "user", "content": _as_text(entry["input"])}
        else:
            said = {"text": entry["text"], "actions": entry["actions"]} if entry["actions"] else entry["text"]
            yield {"role": "assistant", "content": _as_text(said)}
    yield {"role": "user", "content": _as_text(task.input)}


async def _tool_message(call: ToolCall, reply: Awaitable[Any]) -> Json:
    try:
        result = await reply
    except ToolFailure as error:
        result = {"error": str(error)}
    return {"role": "tool", "tool_call_id": call.id or "", "content": _as_text(result)}


def _readable_calls(completion: Json) -> list[ToolCall]:
    calls = []
    match completion:
        case {"choices": [{"message": {"tool_calls": list(stated)}}, *_]}:
            for each in stated:
                with suppress(ValidationError):
                    calls.append(ToolCall.model_validate(each))
    return calls


def _last_words(message: ChatMessage, session: Session) -> Json:
    if refusal := message.refused:
        return {"behaviour": "refuse", "text": refusal}
    text = message.text.strip()
    if not text and not session.has_writes and not session.fault:
        raise BadReply("answered with neither text nor a write")
    return {"text": text or None}


def _arguments(given: object) -> Json:
    value = (load_json(given) if given.strip() else None) if isinstance(given, str) else given
    if not isinstance(value, dict | None):
        raise ValueError("the arguments must be a JSON object")
    return value or {}


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else dump_json(value)
