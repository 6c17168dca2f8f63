"""What a task's read tools answered. A later version that is run over the task gets the same answers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from shadow.hashing import digest
from shadow.json_values import canonical_json
from shadow.records import Action

#: The keys under which an MCP server's blocks are kept for an MCP client, and beside them the answer for all others.
MCP_BLOCKS, MCP_ANSWER = "mcp_content", "mcp_answer"


@dataclass(frozen=True, slots=True)
class CannedAnswer:
    value: Any = None
    #: The call fails with this message instead.
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Canned:
    """What a test has a tool answer: `Canned.always("get_order", {"status": "late"})`."""

    tool: str
    #: One for each call in turn. The last is given from then on.
    answers: Sequence[CannedAnswer]
    #: Only calls that have these arguments, among any others.
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def always(cls, tool: str, value: Any, arguments: Mapping[str, Any] | None = None) -> "Canned":
        return cls(tool, [CannedAnswer(value)], arguments or {})


@dataclass(slots=True)
class Reads:
    """Where one task's reads get their answers from, and what they got."""

    #: By `key_of` the call.
    recorded: dict[int, Any] = field(default_factory=dict)
    #: What becomes of a read with no recorded answer. For an old task, today's answer may give its ending away.
    otherwise: Literal["forward", "refuse"] = "forward"
    #: Filled in as calls are forwarded.
    made: dict[int, Any] = field(default_factory=dict)
    refused: int = 0
    #: These go before all else, and may stand in for a write too.
    canned: Sequence[Canned] = ()
    #: The only tools that the agent is offered and may call. By default, all of the contract's.
    available: Collection[str] | None = None
    #: Filled in with every answer that the reads gave, in order, since the agent last began the task.
    answers: list[Any] = field(default_factory=list)


class Playback:
    """Gives out canned answers for one go at a task. The same calls always get the same answers."""

    def __init__(self, canned: Sequence[Canned]) -> None:
        self._canned = canned
        self._given: Counter[int] = Counter()

    def answer(self, action: Action) -> CannedAnswer | None:
        """The next answer of the entry that names the most of the call's arguments, and of those the first."""
        fitting = [place for place, each in enumerate(self._canned) if fits(action, each.tool, each.arguments)]
        if not fitting:
            return None
        place = max(fitting, key=lambda place: len(self._canned[place].arguments))
        answers, given = self._canned[place].answers, self._given[place]
        self._given[place] += 1
        return answers[min(given, len(answers) - 1)]


def fits(action: Action, tool: str, arguments: Mapping[str, Any]) -> bool:
    """Whether it is a call of that tool with those arguments, among any others."""
    return action.tool == tool and _holds(action.arguments, dict(arguments))


def plain_answer(answer: Any) -> Any:
    """A recorded answer without the blocks that are kept for an MCP client."""
    return answer[MCP_ANSWER] if isinstance(answer, dict) and answer.keys() == {MCP_BLOCKS, MCP_ANSWER} else answer


def key_of(action: Action) -> int:
    """The digest under which a call's answer is recorded."""
    return digest(canonical_json([action.tool, action.arguments]).encode())


def _holds(given: Any, wanted: Any) -> bool:
    """As JSON values: `5` is `5.0`, but neither `"5"` nor, for `1`, `true`."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _holds(given[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_holds, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
