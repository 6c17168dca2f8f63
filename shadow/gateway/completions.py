"""Reading a chat completion, for the `openai` agent and for judges."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from shadow.network.faults import BadReply

#: OpenAI's words for an answer that is whole, and those of compatible servers.
_FINISHED = {"", "stop", "tool_calls", "eos", "eos_token", "stop_sequence", "end_turn", "tool_use"}


class OutOfTokens(BadReply):
    """The answer was cut off at the request's limit on tokens."""


class _Function(BaseModel):
    name: str
    arguments: Any = None


class ToolCall(BaseModel):
    id: str | None = None
    function: _Function


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    #: Gemini's mark on a part of the type `text`.
    thought: Any = None


class ChatMessage(BaseModel):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] | None = None

    @property
    def text(self) -> str:
        """The text, without the other parts that a model may send, such as its thinking."""
        return "".join(p.text or "" for p in self._parts if p.type in ("text", "output_text") and not p.thought)

    @property
    def refused(self) -> str:
        return self.refusal or "".join(part.refusal or "" for part in self._parts)

    @property
    def _parts(self) -> list[_Part]:
        parts = self.content if isinstance(self.content, list) else [self.content or ""]
        return [_Part(text=part) if isinstance(part, str) else part for part in parts]


class _Choice(BaseModel):
    message: ChatMessage
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def whole_message(completion: dict[str, Any]) -> ChatMessage:
    """A completion's message. Raises `BadReply` unless its ending shows that the answer is complete."""
    try:
        choice = _Completion.model_validate(completion).choices[0]
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise BadReply(f"gave an answer that is no chat completion: {place}: {fault['msg']}") from None
    if (reason := (choice.finish_reason or "").lower()) == "length":
        raise OutOfTokens("ran out of tokens before its answer was complete")
    if reason == "content_filter":
        raise BadReply("was stopped by a content filter before its answer was complete")
    if reason not in _FINISHED:
        raise BadReply(f'ended with the finish_reason "{reason[:40]}", so its answer may not be complete')
    return choice.message
