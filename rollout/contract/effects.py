"""What `init` can tell of a tool by its name. No guardrail checks a read, so in doubt a tool is a write."""

import re
from collections.abc import Collection
from itertools import takewhile

_NAMESPACE = re.compile(r".*(?:[./:]|__)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+")

_LOOKING = {"get", "find", "search", "lookup", "look", "fetch", "read", "retrieve", "describe", "view", "calculate"}
#: A name that ends in one of these asks about a thing, even one such as a refund.
_FACTS = {"status", "details", "history", "policy", "info", "balance", "availability", "eligibility", "stock"}
_JOINING = {"and", "or", "then", "else", "if", "n", "to", "set", "create", "update", "upsert", "delete", "send"}
#: What one can also get by having it made, taken or paid.
_DOUBTFUL_WORDS = """new next refund credit discount coupon voucher gift cash money payout replacement label link token
    code otp password lock approval add remove replace cancel book reserve claim assign charge pay transfer issue reset
    mark close merge save write apply make generate submit notify approve modify edit change clear confirm purge fix"""
_DOUBTFUL = set(_DOUBTFUL_WORDS.split())
#: One also gets paid, gets a voucher and gets rid of a user, so these verbs read only what is known to be a record.
_OBTAINING = {"get", "fetch", "retrieve"}
_RECORD_WORDS = """all my current recent latest order user customer account profile contact address product item ticket
    conversation message comment article document page file record data usage bill invoice transaction shipment shipping
    delivery tracking price inventory catalog category type list count id name email phone date time weather faq kb"""
_RECORDS = {*_RECORD_WORDS.split(), *_FACTS, "detail", "information"}
_QUALIFYING = {"by", "for", "from"}
_HANDING_OVER = {"human", "escalate", "handoff", "handover"}
_NOTES = ("summary", "note", "notes")


def looks_like_a_read(tool: str) -> bool:
    words = _words(tool)
    if not words or not _JOINING.isdisjoint(words) or "rid" in words:
        return False
    first, last = words[0], words[-1]
    if first in _LOOKING | {"check"} and last in _FACTS:
        return True
    if first in _OBTAINING:
        things = takewhile(lambda word: word not in _QUALIFYING, words[1:])
        if not all(_RECORDS & {word, word.removesuffix("s"), word.removesuffix("es")} for word in things):
            return False
    # To `list_item` may be to offer it for sale.
    is_listing = first == "list" and (last == "list" or last.endswith("s"))
    return (first in _LOOKING or last == "lookup" or is_listing) and _DOUBTFUL.isdisjoint(words)


def notes_for_a_colleague(tool: str, arguments: Collection[str]) -> list[str]:
    """Name the free-text arguments of a tool that hands the task to a person. No two writers word those alike."""
    return [] if _HANDING_OVER.isdisjoint(_words(tool)) else [name for name in _NOTES if name in arguments]


def _words(tool: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(_NAMESPACE.sub("", tool, 1))]
