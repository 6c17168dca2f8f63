"""What a request may ask of a model's server: text and calls of functions, and nothing that it would do by itself.

Each provider has switches of its own for searching, running code or calling an MCP server, and adds more. So the
harmless fields are listed, and not the others.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

_OF_OPENAI = """
    audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens messages
    metadata modalities model moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key
    prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier
    stop store stream stream_options temperature tool_choice tools top_logprobs top_p user verbosity
"""
#: For sampling, thinking, caching and the form of the answer.
_OF_OTHERS = """
    add_generation_prompt best_of cache_control cache_prompt chat_template_kwargs clear_thinking continue_final_message
    do_sample enable_thinking grammar guided_choice guided_grammar guided_json guided_regex ignore_eos include_reasoning
    json_schema keep_alive length_penalty min_p min_tokens mirostat mirostat_eta mirostat_tau n_predict prompt_mode
    provider random_seed reasoning reasoning_format repeat_last_n repeat_penalty repetition_penalty safe_prompt
    separate_reasoning skip_special_tokens stop_token_ids structured_outputs think thinking thinking_budget top_a top_k
    transforms typical_p usage
"""
_HARMLESS = frozenset((_OF_OPENAI + _OF_OTHERS).split())
_OF_A_TOOL = {"type", "function", "custom", "cache_control", "strict"}
_COMES_BACK = ("function", "custom")
#: Models that search or run code unasked, and OpenRouter's ways to add that to any model.
_ACTING_MODEL = re.compile(r":online|@preset/|(?<![a-z])(search|deep-research|sonar|compound)(?![a-z])", re.IGNORECASE)


def why_refused(request: Mapping[str, Any], may_send: Collection[str]) -> str | None:
    """Why a request must not be sent, as the rest of the sentence "the request ...". `None` if it may be."""
    messages = [each for each in _listed(request.get("messages")) if isinstance(each, dict)]
    tools = [tool for holder in (request, *messages) for tool in _listed(holder.get("tools"))]
    if request.get("mcp_servers") or not all(map(_comes_back, tools)) or not _is_plain(request.get("tool_choice")):
        return (
            "has the model's server run tools itself, past the gateway;"
            " list them in the contract, and offer them to the model as functions"
        )
    for name, what in _doubtful(request, messages):
        if name not in may_send:
            return (
                f'has the {what} "{name[:80]}", with which the model\'s server may act by itself, past the gateway;'
                " leave it out, or list it in upstream.may_send if it changes nothing anywhere"
            )
    return None


def _doubtful(request: Mapping[str, Any], messages: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for name, value in request.items():
        if name not in _HARMLESS and value is not None and value is not False and value != []:  # `{}` turns one on.
            yield name, "field"
    if _ACTING_MODEL.search(model := str(request.get("model"))):
        yield model, "model"
    for part in (part for message in messages for part in _listed(message.get("content"))):
        if isinstance(part, dict) and _has_link(part):
            yield str(part.get("type")), "link in a part of the type"


def _has_link(part: dict[str, Any]) -> bool:
    """The server would fetch it."""
    values = [value for name, value in part.items() if name not in ("text", "thinking", "refusal")]
    values += [inner for value in values if isinstance(value, dict) for inner in value.values()]
    return any(isinstance(value, str) and re.match(r"\s*\w{1,12}://", value) for value in values)


def _comes_back(tool: object) -> bool:
    """Its calls are left to the agent. Gemini's own tools have no `type`, only a key such as `googleSearch`."""
    return isinstance(tool, dict) and tool.get("type", "function") in _COMES_BACK and tool.keys() <= _OF_A_TOOL


def _is_plain(choice: object) -> bool:
    match choice:
        case {"type": "allowed_tools", "allowed_tools": {"tools": tools}}:
            return all(map(_comes_back, _listed(tools)))
        case {"type": kind}:
            return kind in (*_COMES_BACK, "auto", "none", "any", "required")
    return True


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
