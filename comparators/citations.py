"""Whether a decision's sources can be traced, and whether they are the ones that the person used."""

from collections.abc import Collection, Sequence
from typing import Any

from comparators.actions import Tools
from comparators.facts import Cited, Sources
from shadow.records import Decision, source_id


def known_sources(decision: Decision, listed: Collection[str], tools: Tools) -> set[str | None] | None:
    """Give what a decision may cite: the contract's list, and what it read. `None` means that neither is known."""
    if not listed and decision.read is None:
        return None
    known = {*listed, *map(source_id, decision.read or ())}
    for action in (decision.actions or ()) if decision.read is None else ():
        # Where nobody saw what the reads gave, what they asked for has to stand in.
        if action.tool in tools and tools[action.tool].effect == "read":
            known.update(map(source_id, action.arguments.values()))
    return known


def how_cited(decision: Decision, listed: Collection[str], tools: Tools) -> Cited | None:
    """Tell whether the sources can be traced. `None` means that there are none, or that nobody can tell."""
    if not decision.sources or (known := known_sources(decision, listed, tools)) is None:
        return None
    cited = [source_id(each) for each in decision.sources]
    if any(each is not None and each not in known for each in cited):
        return "made_up"
    if None in cited:
        return None
    return "traceable" if decision.knowledge or all(map(_has_version, decision.sources)) else "unversioned"


def against_the_persons(cited: Sequence[Any], theirs: Sequence[Any]) -> Sources:
    """Tell whether all, some or none of the cited sources are among the person's."""
    ours, wanted = set(map(source_id, cited)), set(map(source_id, theirs)) - {None}
    return "other" if not ours & wanted else "same" if ours <= wanted else "mixed"


def _has_version(source: object) -> bool:
    return isinstance(source, dict) and any(source.get(key) for key in ("version", "updated", "date"))
