"""A team's HTTP endpoint as a tool, and what its answer says of the write.

Many APIs answer 200 and put the failure in the body, so the body is read too.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from consumers.dispatcher.dispatcher import Terms, WriteResult
from consumers.dispatcher.trust import system_trust
from shadow import limits
from shadow.expressions import ExpressionError, compile_expression
from shadow.json_values import dump_json
from shadow.network.address import Address
from shadow.network.client import HttpAnswer, call
from shadow.network.faults import NoAnswer

# Names and words are compared in lower case, without `_` and `-`.
_SUCCESS = re.compile(r"(is|was)?(ok|okay|success|successful|succeeded)")
_ERROR = re.compile(
    r"(is|has|user)?(err|error|exception|fault|failure)s?(code|message|msg|description|reason|type|name|detail)?s?|failed"
)
_STATUS = re.compile(r"(http|result|response)?(status|state|result|outcome|code|statuscode)|type|object")
_FAILING = re.compile(r"(.*(error|failed|failure)|fail|err|ko|nok|notok|false|unsuccessful|invalid|notfound|forbidden)")
#: A refusal, or the state that the write was meant to bring about, or one that says nothing yet.
_DOUBTFUL = re.compile(
    r"[a-z]*(declined|rejected|denied|refused|unauthori[sz]ed|fail|error|invalid|unavailable|exhausted|exceeded)[a-z]*"
    r"|aborted|timeout|timedout|unknown|partial.*|badrequest|conflict"
)
_YES = re.compile(r"true|y|yes|ok|okay|success(ful)?|succeeded|done|[1-9][0-9]*")
_ERROR_IN_A_MESSAGE = re.compile(r"\A(\S+\s){0,3}(error|exception|failed|failure)\b", re.IGNORECASE)
_NOTHING = re.compile(r"0*|false|no|none|null|ok|success|noerror")
#: An error after which the write may exist all the same.
_MAY_HAVE_HAPPENED = re.compile(rb"time[d _-]*out|internal|already|duplicate|partial", re.IGNORECASE)
_ERROR_IN_TEXT = re.compile(
    r"\A\W*(error|err|fail|failed|failure|exception)\b|<(\w+:)?(fault|errors?)(\s[^<>/]*)?>\s*(?!</)\S"
    r"|\b(ok|success|status|result)[>=:]\s*(false|error|fail)",
    re.IGNORECASE,
)
_DEPTH = 5


@dataclass(frozen=True, slots=True)
class HttpTool:
    """A `Tool` that posts its arguments once, with an idempotency key."""

    address: Address
    timeout: float
    done_when: str | None = None

    def __call__(self, arguments: Mapping[str, Any], key: str, terms: Terms) -> WriteResult:
        about = {"Greenroom-Rollout": terms.rollout, "Greenroom-Task": terms.task_id, "Greenroom-Thread": terms.thread}
        headers = {"Idempotency-Key": key, **{name: quote(id) for name, id in about.items() if id}}
        body = dump_json(arguments).encode()
        try:
            answer = call(
                self.address, body, self.timeout, headers=headers, tls=system_trust(), read=limits.RECORD_BYTES + 1
            )
        except NoAnswer as error:
            return WriteResult("unknown" if error.may_have_arrived else "failed", str(error))
        return _result_of(answer, arguments, self.done_when)


def _result_of(answer: HttpAnswer, arguments: Mapping[str, Any], done_when: str | None) -> WriteResult:
    """Whether the write is done, has certainly failed, or is in doubt. `arguments` are those that were sent."""
    if not answer.is_success:
        return WriteResult("failed" if _is_refusal(answer.status) else "unknown", f"it answered {answer.status}")
    result = WriteResult("unknown", "a body that is too long to read")
    if len(answer.body) <= limits.RECORD_BYTES:
        value = _opened(answer.body.decode(json.detect_encoding(answer.body), errors="replace").strip())
        result = _read(answer.body, value, arguments, done_when)._replace(answer=value)
    if result.status == "done" and answer.status == 207 and not done_when:
        result = WriteResult("unknown", "a status for each part")
    return result._replace(cause=result.cause and f"it answered {answer.status} with {result.cause}")


def _is_refusal(status: int) -> bool:
    """Whether the status proves that nothing was written.

    A 500 can follow the write, a 504 or a 408 can outrun it, a 303 can announce it, and a 409 can be for a repeat.
    """
    return 400 <= status < 500 and status not in (408, 409)


def _read(body: bytes, value: Any, arguments: Mapping[str, Any], done_when: str | None) -> WriteResult:
    with suppress(ExpressionError):
        if done_when and (found := compile_expression(done_when)(value)) and found != "false":
            return WriteResult("done")
    signs = list(_signs(value, arguments))
    if set(signs) <= {"done"}:
        return WriteResult("unknown", "a body that does not meet `done_when`") if done_when else WriteResult("done")
    is_certain = "failed" in signs and "done" not in signs and not _MAY_HAVE_HAPPENED.search(body)
    return WriteResult("failed" if is_certain else "unknown", "a body that reports a failure, or is no tool's answer")


def _opened(text: str) -> Any:
    """JSON, the JSON of server-sent events as an MCP server sends them, or else the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if events := re.findall(r"^data:(.*)", text, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            return [json.loads(each) for each in events if each.strip()]
    return text


def _signs(value: Any, sent: Mapping[str, Any], depth: int = 0) -> Iterator[str]:
    """Only the top speaks for the whole write. A failure further in may be that of one part, or of something else."""
    if isinstance(value, dict):
        for name, each in value.items():
            if (name not in sent or sent[name] != each) and (sign := _sign(_plain(name), each)):
                yield "unknown" if depth and sign == "failed" else sign
            if name == "text" and value.get("type") == "text" and isinstance(each, str):  # A block of MCP.
                each = _opened(each)
            if depth < _DEPTH and isinstance(each, dict | list):
                yield from _signs(each, sent, depth + 1)
        if value.get("data") and value.get("errors"):  # GraphQL has carried out a part.
            yield "done"
    elif isinstance(value, list) and depth < _DEPTH:
        for each in value:
            yield from _signs(each, sent, depth + 1) if isinstance(each, dict | list) else ()
    elif value is False:
        yield "failed"
    elif isinstance(value, str):
        # A page is a login's or a catch-all's, and JSON that could not be read may say anything.
        is_unread = value.startswith(("{", "[")) or re.search(r"<(!doctype )?html", value[:1000], re.IGNORECASE)
        if is_unread or _ERROR_IN_TEXT.search(value) or _sign("status", value):
            yield "unknown"


def _sign(name: str, value: Any) -> str | None:
    word = _plain(str(value)[:100])
    if _SUCCESS.fullmatch(name):
        if value is not None and (not value or word in ("false", "0", "no", "n") or _FAILING.fullmatch(word)):
            return "failed"
        return "done" if isinstance(value, dict | list) or _YES.fullmatch(word) else "unknown"
    if _ERROR.fullmatch(name):
        return "failed" if value and not _NOTHING.fullmatch(word) else None
    if name in ("message", "msg", "detail"):
        return "unknown" if isinstance(value, str) and _ERROR_IN_A_MESSAGE.search(value) else None
    if not _STATUS.fullmatch(name) or isinstance(value, dict | list):
        return None
    if name in ("type", "object"):
        return "failed" if word == "error" else None
    if re.fullmatch(r"[45][0-9][0-9]", word) and name.endswith(("status", "code")):
        return "failed" if "status" in name and _is_refusal(int(word)) else "unknown"
    return "failed" if _FAILING.fullmatch(word) else "unknown" if _DOUBTFUL.fullmatch(word) else None


def _plain(word: str) -> str:
    return re.sub(r"[\s_]|(?<=.)-", "", word).lower()
