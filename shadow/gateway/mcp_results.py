"""Between an MCP result and the plain JSON answer that is recorded, and that agents of every kind get."""

from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult, TextContent

from shadow import limits
from shadow.gateway.errors import TOO_LARGE, ToolFailure
from shadow.gateway.reads import MCP_ANSWER, MCP_BLOCKS, plain_answer
from shadow.json_values import dump_json, load_json, storable

# A longer one is left out, not cut: half a secret would not be masked.
_LONGEST_ERROR = 20_000


def to_answer(result: CallToolResult) -> Any:
    """The answer to record for a result. Raises `ToolFailure` for an error, or a result that is too large."""
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    text, is_all_text = "\n".join(texts), len(texts) == len(result.content)
    if result.is_error:
        raise ToolFailure(text if 0 < len(text) <= _LONGEST_ERROR else "it reported an error")
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    structured = result.structured_content
    answer = _opened(text) if structured is None else structured
    if structured is None and not is_all_text:
        answer = {MCP_BLOCKS: blocks}
    elif blocks and not (is_all_text and len(texts) == 1 and answer == _opened(text)):
        answer = {MCP_BLOCKS: blocks, MCP_ANSWER: answer}
    if len(dump_json(answer).encode()) > limits.RECORD_BYTES:
        raise ToolFailure(TOO_LARGE)
    return answer


def to_result(answer: Any) -> CallToolResult:
    """The result that an MCP client gets for a recorded answer."""
    plain = plain_answer(answer)
    structured = {"structured_content": plain} if isinstance(plain, dict) else {}
    if isinstance(answer, dict) and answer.keys() - {MCP_ANSWER} == {MCP_BLOCKS}:
        with suppress(ValueError):
            beside = structured if MCP_ANSWER in answer else {}
            return CallToolResult.model_validate({"content": answer[MCP_BLOCKS], **beside}, by_name=True)
    text = TextContent(text=plain if isinstance(plain, str) else dump_json(plain))
    return CallToolResult.model_validate({"content": [text], **structured}, by_name=True)


def _opened(text: str) -> Any:
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return storable(load_json(text))
    return text
