"""A YAML file, such as a contract, as plain values with the line of each."""

import io
import json
import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from rollout.contract.faults import Keys
from shadow.errors import InputError
from shadow.json_values import storable

CONTRACT_BYTES = 256 * 1024
_MOST_VALUES = 50_000
_DEEPEST = 32

_CURLY_QUOTES = "“”„‘’‚«»"
_STRAIGHTEN = "type straight ones, \" or '"
_HARD_SPACE = re.compile(r"^ *+(?:-|[\w -]++:)?\xa0", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
#: Under these keys a scalar is a name, however it looks: version 1.10 is not version 1.1.
_NAMES = {"name", "owner", "version", "model", "prompt", "knowledge", "start_at", "topic", "cohorts"}
_NAMES |= {"languages", "drafts", "actions", "ignore", "sheet", "encoding"}


@dataclass(frozen=True, slots=True)
class Document:
    """The values of a YAML file, and the line on which each is written."""

    values: Any
    lines: dict[Keys, int]

    def line_of(self, keys: Keys) -> int:
        """Give the line of a value, or of the nearest one that holds it. One input may stand for a list of one."""
        found: Keys = ()
        for key in keys:
            if (*found, key) in self.lines:
                found = (*found, key)
        return self.lines[found]


def read_text(path: Path) -> str:
    """Read a YAML file that is no larger than a contract may be."""
    try:
        with path.open("rb") as file:
            raw = file.read(CONTRACT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > CONTRACT_BYTES:
        raise InputError(f"{path}: larger than the limit of {CONTRACT_BYTES // 1024} KiB")
    return decoded(raw, path)


def decoded(raw: bytes, path: Path) -> str:
    """Decode a YAML file, which is in UTF-8, UTF-16 or UTF-32, and give it `\\n` for every line end."""
    try:
        return io.StringIO(raw.decode(json.detect_encoding(raw)), newline=None).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InputError(f"{path}:{line}: this line is not {error.encoding.upper()}; save the file as UTF-8") from None


def is_blank(text: str) -> bool:
    """Whether it holds nothing but comments."""
    return all(line.strip()[:1] in ("", "#") for line in text.splitlines())


def read_document(text: str, name: str, *, has_names: bool = True) -> Document:
    """Parse YAML, or raise an `InputError` that names the line.

    With `has_names`, a number under a key such as `version` stays the text that it was written as.
    """
    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
    except MarkedYAMLError as error:
        raise InputError(_syntax_error(error, text, name)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}: not YAML: it holds a control character") from None
    except RecursionError:
        raise InputError(f"{name}: nested deeper than the limit of {_DEEPEST} levels") from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise InputError(f"{name}: not YAML: {error}") from None
    if root is None or root.tag == f"{_TAG}null":
        raise InputError(f"{name}: the contract is empty; `greenroom init` writes one to start from")
    builder = _Builder(yaml, name, has_names)
    return Document(builder.build(root, (), root), builder.lines)


def typing_slip(text: str, line: int) -> str:
    """Name what a word processor or a web page has left on a line, as an ending for the message on its fault."""
    written = "".join(text.split("\n")[line - 1 : line])
    if any(quote in written for quote in _CURLY_QUOTES):
        return f"; this line has curly quotes: {_STRAIGHTEN}"
    if any(space in written for space in "\xa0\u202f\u3000"):
        return "; this line has no-break or wide spaces: type plain ones"
    return ""


def _syntax_error(error: MarkedYAMLError, text: str, name: str) -> str:
    """Without the library's excerpt of the file, which could hold a secret."""
    line = (error.problem_mark or error.context_mark).line + 1
    problem = str(error.problem or error.context)
    if "another document" in problem:
        return f"{name}:{line}: a second YAML document begins here; a file holds one contract"
    if space := _HARD_SPACE.search(text):  # The parser stumbles only further on.
        line, problem = text.count("\n", 0, space.start()) + 1, "found no-break spaces; type plain ones"
    elif slip := typing_slip(text, line):
        problem += slip
    elif "\\t" in problem:
        problem = "found a tab; indent with spaces"
    elif "".join(text.split("\n")[line - 1 : line]).startswith("```"):
        problem = "found a Markdown fence; remove the lines that begin with ```"
    elif "alias" in f"{error.context} {problem}" or "any token" in problem or "got '{'" in problem:
        problem += "; put quotes around a value that holds *, @, ` or ${...}"
    elif error.context_mark and error.context_mark.line + 1 < line:
        problem += f" ({error.context} that begins on line {error.context_mark.line + 1})"
    return f"{name}:{line}: not YAML: {problem}"


class _Builder:
    """Expands aliases itself, so that it can stop when they multiply."""

    def __init__(self, yaml: YAML, name: str, has_names: bool) -> None:
        self._yaml = yaml
        self._name = name
        self._has_names = has_names
        self._values = self._characters = 0
        self.lines: dict[Keys, int] = {}

    def build(self, node: Node, keys: Keys, written_at: Node) -> Any:
        self._count(node, len(keys))
        self.lines[keys] = written_at.start_mark.line + 1
        if isinstance(node, ScalarNode):
            return self._scalar(node, keys)
        if node.tag == f"{_TAG}seq":
            return [self.build(item, (*keys, index), item) for index, item in enumerate(node.value)]
        entries = self._entries(node, len(keys))
        return {key: self.build(value, (*keys, key), at) for key, (at, value) in entries.items()}

    def _entries(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        if not isinstance(node, MappingNode) or node.tag != f"{_TAG}map":
            raise self._error(node, "expected plain keys with values here")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be a word; put quotes around a value that begins with {")
            text = "null" if key.tag == f"{_TAG}null" else self._text(key)
            if key.tag == f"{_TAG}merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._entries(source, depth + 1) | merged
            elif text in own:
                first = own[text][0].start_mark.line + 1
                raise self._error(key, f'"{text}" is given twice, here and on line {first}; keep one')
            else:
                own[text] = (key, value)
        return merged | own

    def _scalar(self, node: ScalarNode, keys: Keys) -> object:
        tag = str(node.tag).removeprefix(_TAG)
        if tag == "null":
            return None
        if tag in ("str", "timestamp", "value", "merge"):
            return self._text(node)
        if tag not in ("int", "float", "bool"):
            raise self._error(node, f"the tag {tag} is not read; put quotes around a value that begins with !")
        if self._has_names and _is_name(keys):
            return self._text(node)
        try:
            value = self._yaml.constructor.construct_object(node)
            if math.isfinite(value):
                return self._text(node) if self._has_names and "values" in keys[2:4] and tag != "bool" else value
        except (YAMLError, ValueError, LookupError, OverflowError):
            pass
        raise self._error(node, f'"{node.value[:40]}" is not a usable {"truth" if tag == "bool" else "number"}')

    def _text(self, node: ScalarNode) -> str:
        text: str = node.value
        if storable(text) != text:
            raise self._error(node, "the text holds NUL or half a surrogate pair; write the character itself")
        if not node.style and text.startswith(tuple(_CURLY_QUOTES)):
            raise self._error(node, f"curly quotes would become part of the value; {_STRAIGHTEN}")
        if not node.style and text.startswith("\xa0"):
            raise self._error(node, "this line has no-break spaces: type plain ones")
        return text

    def _count(self, node: Node, depth: int) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, ScalarNode) else 0
        if depth > _DEEPEST:
            raise self._error(node, f"nested deeper than the limit of {_DEEPEST} levels, or an alias holds itself")
        if self._values > _MOST_VALUES or self._characters > 4 * CONTRACT_BYTES:
            raise self._error(node, f"with aliases expanded, past the limit of {_MOST_VALUES:,} values or 1 MiB")

    def _error(self, node: Node, message: str) -> InputError:
        return InputError(f"{self._name}:{node.start_mark.line + 1}: {message}")


def _is_name(keys: Keys) -> bool:
    words = [key for key in keys if isinstance(key, str)]
    return bool(words) and words[-1] in _NAMES and "budget" not in words and "values" not in words
