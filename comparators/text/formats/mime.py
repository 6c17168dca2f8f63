"""The text that a mail program would show of a raw message.

The standard library reads the headers. Parts are split here, since its parser has no limit on their depth or number.
"""

import binascii
import re
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from itertools import count, islice, pairwise
from typing import NamedTuple

import webencodings

#: Past these, the source is compared as it is.
MOST_PARTS = 100
MOST_DEPTH = 8
#: Where a label means something else in a mail than in a browser. Programs that say ASCII often send UTF-8.
_MAIL_LABELS = {"latin-1": "latin1"} | dict.fromkeys(("us-ascii", "ascii", "utf_8", "unknown-8bit", ""), "utf-8")
_LONGEST_HEADER = 2048

_HEADERS = re.compile(r"(?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)*+(?:\n|\Z)")
_CONTENT_HEADER = re.compile(r"^content-(?:type|transfer-encoding|disposition):.*+\n(?:[ \t].*+\n)*+", re.I | re.M)
_ONLY_IN_MAIL = re.compile(r"^(?:mime-version|message-id|content-type|content-transfer-encoding):", re.I | re.M)
_ENVELOPE = [re.compile(rf"^{header}", re.I | re.M) for header in ("from:.*@", "to:", "subject:")]
_MAILBOX_LINE = re.compile(r"\AFrom \S++ .*+\n")


class MailPart(NamedTuple):
    text: str
    is_html: bool


class _UnreadableError(ValueError):
    pass


def shown_parts(raw: str) -> list[MailPart]:
    """Give the parts that a reader sees, or none if this is not a raw message or cannot be read in full."""
    raw = _MAILBOX_LINE.sub("", raw.replace("\r\n", "\n").lstrip("\ufeff\n"))
    head = _HEADERS.match(raw)
    if not head or not (_ONLY_IN_MAIL.search(head[0]) or all(header.search(head[0]) for header in _ENVELOPE)):
        return []
    try:
        return _read(raw, 0, count(1))
    # A charset that does not exist is a LookupError, and some malformed parameters are a TypeError.
    except (ValueError, LookupError, TypeError):
        return []


def _read(raw: str, depth: int, numbers: Iterator[int], parent: str = "") -> list[MailPart]:
    head = _HEADERS.match(raw)
    content = "".join(_CONTENT_HEADER.findall(head[0])) if head else ""
    if depth > MOST_DEPTH or next(numbers) > MOST_PARTS or len(content) > _LONGEST_HEADER:
        raise _UnreadableError
    headers, body = HeaderParser().parsestr(content), raw[head.end() if head else 0 :]
    kind = headers.get_content_type()
    if headers.get_content_disposition() == "attachment":
        return []
    if kind.startswith("multipart/"):
        children = [_read(child, depth + 1, numbers, kind) for child in _split(body, headers.get_boundary())]
        if kind == "multipart/alternative":
            shown = [parts for parts in children if any(part.text.strip() for part in parts)]
            return shown[-1] if shown else []
        return [part for parts in children for part in parts]
    # Beside the reply, any other text is shown too. As an alternative to it, a calendar or the like is for programs.
    is_added = parent == "multipart/mixed" and kind.startswith(("text/", "message/rfc822"))
    if kind not in ("text/plain", "text/html") and not is_added:
        return []
    text = _decode(body, headers).replace("\r\n", "\n")
    if kind == "text/plain" and _has(headers, "format", "flowed"):
        text = _unflow(text, "" if _has(headers, "delsp", "yes") else " ")
    return [MailPart(text, kind == "text/html")]


def _has(headers: Message, parameter: str, value: str) -> bool:
    return str(headers.get_param(parameter)).lower() == value


def _split(body: str, boundary: str | None) -> Iterator[str]:
    if not boundary:
        raise _UnreadableError
    delimiter = re.compile(rf"\n--{re.escape(boundary)}(--)?[ \t]*+(?=\n|\Z)")
    # The end is added for a message that was cut short.
    body = f"\n{body}\n--{boundary}--"
    for before, after in pairwise(islice(delimiter.finditer(body), MOST_PARTS + 2)):
        if before[1]:
            return
        yield body[before.end() + 1 : after.start()]


def _decode(body: str, headers: Message) -> str:
    encoding = str(headers.get("content-transfer-encoding", "")).strip().lower()
    charset = headers.get_content_charset("utf-8")
    if encoding == "base64":
        # Strictly, or words below the encoded block would vanish.
        data = binascii.a2b_base64("".join(body.split()), strict_mode=True)
    elif encoding == "quoted-printable":
        data = binascii.a2b_qp(body.encode())
    elif charset == "iso-2022-jp" and body.isascii():
        data = body.encode()
    else:
        return body  # Whoever put the message into a record has decoded it.
    # Strictly too, or texts that differ could come out the same.
    return str(webencodings.decode(data, _MAIL_LABELS.get(charset, charset), errors="strict")[0])


def _unflow(text: str, joint: str) -> str:
    """Joins the lines that `format=flowed` wrapped, but never a quoted line with an answer."""
    pieces: list[str] = []
    flowing = None
    for line in text.split("\n"):
        words = line.lstrip(">")
        depth = len(line) - len(words)
        words = words.removeprefix(" ")
        if depth != flowing or words == "-- ":
            pieces.append(f"\n{'>' * depth} " if depth else "\n")
        flowing = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words if flowing is None else words[:-1] + joint)
    return "".join(pieces)
