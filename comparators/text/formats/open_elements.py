"""Which HTML elements are open, and whether a browser would agree.

It follows a browser through sound markup, with the end tags that may be left out. How a browser mends the rest is
not followed, only noticed.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto

_PARAGRAPH_NAMES = "p h1 h2 h3 h4 h5 h6 blockquote pre ul ol dl table hr"
_BLOCK_NAMES = """div li dt dd tr caption address article aside section header footer main nav figure figcaption
    center form fieldset legend details summary option"""
_VOID_NAMES = "br hr img wbr meta link base col area input source"
_OTHER_NAMES = """html head body title style script template td th tbody thead tfoot colgroup a b i u s em strong
    span font small big sub sup code tt kbd samp var q cite abbr mark del ins strike label button time bdi bdo nobr"""

#: How many line breaks stand before and after an element.
BREAKS = dict.fromkeys(_PARAGRAPH_NAMES.split(), 2) | dict.fromkeys(_BLOCK_NAMES.split(), 1)
VOID = frozenset(_VOID_NAMES.split())
KNOWN = frozenset([*BREAKS, *VOID, *_OTHER_NAMES.split()])

#: The end tag of any heading ends any other.
_HEADINGS = dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), "h1")
_CELLS = ("td", "th", "caption")
_SECTIONS = ("tbody", "thead", "tfoot")
#: The parts of a table, and what each may stand in.
_PARENTS = {
    **dict.fromkeys(("td", "th"), ("tr",)),
    **dict.fromkeys(("caption", "colgroup", *_SECTIONS), ("table",)),
    "tr": ("table", *_SECTIONS),
    "col": ("table", "colgroup"),
}
#: A browser moves whatever else stands in these to above the table.
_FRAMES = frozenset({"table", "colgroup", "tr", *_SECTIONS})
_WALLS = ("table", "template", "button", *_CELLS)
_END_IS_OPTIONAL = frozenset({"p", "li", "dt", "dd", *_PARENTS})
_PLAIN_BLOCKS = frozenset(BREAKS).difference(_PARENTS, ("legend", "option"))
_ITEM_WALLS = (*_PLAIN_BLOCKS.difference(("p", "div", "address")), *_WALLS)
#: For a start tag: the open elements that it ends, and those past which it does not look for them.
_ENDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "li": (("li",), _ITEM_WALLS),
    **dict.fromkeys(("dt", "dd"), (("dt", "dd"), _ITEM_WALLS)),
    **dict.fromkeys(("td", "th"), (_CELLS, ("table",))),
    "tr": (("tr", "colgroup", *_CELLS), ("table",)),
    **dict.fromkeys(("caption", "colgroup", *_SECTIONS), (("tr", "colgroup", *_CELLS, *_SECTIONS), ("table",))),
    "a": (("a",), _CELLS),
}
_NEVER_NESTED = frozenset({"a", "button", "form", "nobr", "h1"})
#: Each of these has rules of its own, as any unknown element may have.
_IRREGULAR = frozenset({"option", "legend"})


class NestingFault(Enum):
    """How a browser may differ from this reading of the markup."""

    #: The elements end here in a browser too, but it may open some of them again.
    UNCLOSED = auto()
    #: A browser may leave them open, or move what they already hold.
    MISPLACED = auto()


class Nesting:
    """The elements that are open. No step takes longer for their depth, apart from closing what was opened."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._depths: defaultdict[str, list[int]] = defaultdict(list)

    @property
    def depth(self) -> int:
        return len(self._names)

    @property
    def takes_text(self) -> bool:
        return self._innermost not in _FRAMES

    @property
    def is_foreign(self) -> bool:
        """Whether other rules say where a script, a style or a title ends."""
        return self._deepest(("svg", "math", "noscript")) >= 0

    def start(self, name: str) -> tuple[int, NestingFault | None]:
        """Open an element, and give how many of those that were open stay so."""
        name, faults = _HEADINGS.get(name, name), set()
        if name in _ENDS:
            faults.add(self._end_implied(*_ENDS[name]))
        if name in _PLAIN_BLOCKS:
            faults.add(self._end_implied(("p",), _WALLS))
        kept = self.depth
        if not self._may_start(name):
            faults.add(NestingFault.MISPLACED)
        if name not in VOID:
            self._depths[name].append(kept)
            self._names.append(name)
        return kept, next((fault for fault in (NestingFault.MISPLACED, NestingFault.UNCLOSED) if fault in faults), None)

    def end(self, name: str) -> tuple[int, NestingFault | None]:
        """Close an element, and give how many stay open."""
        name = _HEADINGS.get(name, name)
        if (depth := self._deepest((name,))) < 0:
            # A browser supplies the parts that a table lacks, so there such a tag has something to end.
            return self.depth, NestingFault.MISPLACED if name in _PARENTS else None
        return depth, self._close_to(depth)

    @property
    def _innermost(self) -> str:
        return self._names[-1] if self._names else ""

    def _may_start(self, name: str) -> bool:
        if name in _PARENTS:
            return self._innermost in _PARENTS[name]
        if name in _NEVER_NESTED and self._depths[name]:
            return False
        return self.takes_text and name not in _IRREGULAR and (name in KNOWN or ":" in name or "-" in name)

    def _deepest(self, names: Iterable[str]) -> int:
        return max((depths[-1] for name in names if (depths := self._depths.get(name))), default=-1)

    def _end_implied(self, names: tuple[str, ...], walls: tuple[str, ...]) -> NestingFault | None:
        if self._deepest(names) < 0:
            return None
        wall = self._deepest(name for name in walls if name not in names)
        ended = [depth for name in names if (depth := self._deepest((name,))) > wall]
        return self._close_to(min(ended)) if ended else None

    def _close_to(self, depth: int) -> NestingFault | None:
        name, *inner = closed = self._names[depth:]
        del self._names[depth:]
        for each in closed:
            self._depths[each].pop()
        if not inner:
            return None
        if name == "table" or name in _PARENTS:
            is_out_of_reach = "table" in inner or "template" in inner
        else:
            is_out_of_reach = name == "form" or name not in _PLAIN_BLOCKS or any(each in _WALLS for each in inner)
        if is_out_of_reach:
            return NestingFault.MISPLACED
        return None if _END_IS_OPTIONAL.issuperset(inner) else NestingFault.UNCLOSED
