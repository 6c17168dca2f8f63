"""Which tasks have some words, in any order and whatever their case and accents."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from sqlalchemy import BindParameter, Column, bindparam, func, select

from comparators.topics.words import without_accents
from rollout.state.transaction import View
from shadow.json_values import dump_json, load_json
from shadow.redaction import Redactor
from shadow.store.sql import IDS, ROLLOUT, Prepared, rows_of
from shadow.store.tables import DECISIONS, OUTCOMES, TASKS

_SEARCHED, _WHOLE = 20_000, 2**29
_TERM = re.compile(r'["“„«]([^"“”„«»]*)["“”»]|(\S+)')
#: What stands around a word in a pasted sentence. Other signs may be meant, as in `100%` or `#12`.
_PUNCTUATION = ",.;:!?¿¡'\"“”„«»()、。"


def _starts_of(column: Column[str], key: str = "task_id", **more: object) -> Prepared:
    start = func.substr(column, 1, bindparam("length"))
    return Prepared(select(column.table.c[key], start).where(rows_of(column.table, ROLLOUT, **{key: IDS}, **more)))


_VERSION: BindParameter[str] = bindparam("version")
DRAFTS = _starts_of(DECISIONS.c.text, version=_VERSION)
_TEXTS = (DRAFTS, _starts_of(OUTCOMES.c.text))
_JSON_TEXTS = (_starts_of(TASKS.c.input, "id"), _starts_of(DECISIONS.c.actions, version=_VERSION))


def terms_of(query: str) -> set[str]:
    """Give what a text must hold: each word, and each phrase that is in quotation marks."""
    query = without_accents(query)
    terms = {" ".join(phrase.split()) or word.strip(_PUNCTUATION) for phrase, word in _TERM.findall(query)}
    return terms - {""} or {query}


def containing(view: View, version: str, names: Mapping[str, str], query: str) -> set[str]:
    """Give the tasks that have every term somewhere in their request, draft, calls, reply or name.

    `names` has, by id, what else a task is known by. This is in Python, since neither database folds accents.
    """
    terms = terms_of(query)
    in_json = {term: json.dumps(term, ensure_ascii=False)[1:-1] for term in terms}

    def lacking(ids: list[str], read: Callable[[Prepared, list[str]], Iterator[tuple[str, str]]]) -> set[str]:
        left = {id: {term for term in terms if term not in without_accents(names[id])} for id in ids}
        for texts in (*_TEXTS, *_JSON_TEXTS):
            for id, text in read(texts, [id for id in ids if left[id]]):
                plain = without_accents(text)
                left[id] = {term for term in left[id] if term not in plain and in_json[term] not in plain}
        return {id for id in ids if left[id]}

    def stored(length: int, texts: Prepared, ids: list[str]) -> Iterator[tuple[str, str]]:
        rows = view.db.rows(texts, rollout=view.state.id, version=version, ids=ids, length=length) if ids else ()
        return ((id, text) for id, text in rows if text)

    def shown(texts: Prepared, ids: list[str]) -> Iterator[tuple[str, str]]:
        for id, text in stored(_WHOLE, texts, ids):
            redactor = Redactor(view.state.contract.privacy)
            yield id, redactor.text(text) if texts in _TEXTS else dump_json(redactor.value(load_json(text)))

    likely = names.keys() - lacking(list(names), partial(stored, _SEARCHED))
    # Only what is shown can be found. Or hits would spell out a hidden value, one character at a time.
    return likely - lacking(list(likely), shown)
