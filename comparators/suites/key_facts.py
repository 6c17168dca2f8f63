"""Whether a reply states a key fact. Code cannot parse prose, so each test leans towards failing the reply."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from comparators.suites.terms import Term

#: These deny only what follows them: `14 days without a reason`.
_FORWARD = {"without", "unless", "except", "ohne", "ausser", "sans", "sauf", "sin", "senza", "sem", "zonder", "без"}
_ANSWERS = {"no", "nein", "non", "nee", "não", "нет"}
_CONTRASTS = {"but", "aber", "sondern", "mais", "pero", "sino"}
_CONDITIONS = {"if", "unless", "when", "provided", "wenn", "falls", "sofern"}
_JOINS_NUMBERS = {"to", "or", "bis", "oder"}
_COMMA = Term("mark", ",")
#: How many terms before a premise a negation surely bears on it.
_DENIAL_REACH = 4


def mentions(text: Sequence[Term], fact: Sequence[Term]) -> bool:
    """Whether the fact's words are in the text, in whatever sense."""
    return any(_places(text, fact))


def states(text: Sequence[Term], fact: Sequence[Term]) -> bool:
    """Whether the fact stands somewhere with nothing that could deny it, and neither as a question nor in a range."""
    return any(
        not (_may_be_denied(text, start, end) or _is_asked(text, end) or _is_in_range(text, start, end))
        for start, end in _places(text, fact)
    )


def concedes(text: Sequence[Term], fact: Sequence[Term]) -> bool:
    """Whether the fact stands somewhere without a negation right before it."""
    for start, _ in _places(text, fact):
        near = takewhile(lambda term: term.kind != "mark", reversed(text[max(start - _DENIAL_REACH, 0) : start]))
        if not any(map(_negates, near)):
            return True
    return False


def _places(text: Sequence[Term], fact: Sequence[Term]) -> Iterator[tuple[int, int]]:
    """A fact's words may have a comma between them. Any other mark must be the fact's own."""
    wanted = [term for term in fact if term.kind != "mark"]
    passed = {_COMMA, *(term for term in fact if term.kind == "mark")}
    kept = [at for at, term in enumerate(text) if term not in passed]
    terms = [text[at] for at in kept]
    for index, term in enumerate(terms if wanted else ()):
        if term == wanted[0] and terms[index : index + len(wanted)] == wanted:
            yield kept[index], kept[index + len(wanted) - 1] + 1


def _negates(term: Term) -> bool:
    return term.kind == "negation"


def _may_be_denied(text: Sequence[Term], start: int, end: int) -> bool:
    return _is_denied_before(text, start) or _is_denied_after(text, end)


def _is_denied_before(text: Sequence[Term], start: int) -> bool:
    """A negation reaches over commas, as in `no cash, cheques or cards`, but not out of `No,` or `If not …,`."""
    sentence = takewhile(lambda term: term.kind != "mark" or term == _COMMA, reversed(text[:start]))
    denied, clause = False, list[Term]()
    for term in reversed(list(sentence)):
        if term.text in _CONTRASTS:
            denied, clause = False, []
        elif term == _COMMA:
            is_aside = clause and (clause[0].text in _CONDITIONS or (len(clause) == 1 and clause[0].text in _ANSWERS))
            denied, clause = denied or (not is_aside and any(map(_negates, clause))), []
        else:
            clause.append(term)
    return denied or any(map(_negates, clause))


def _is_denied_after(text: Sequence[Term], end: int) -> bool:
    """As in `cash is not accepted`, and in `cash and cheques are not`, but not in `14 days at no cost`."""
    clause = takewhile(lambda term: term.kind != "mark" and term.text not in _CONTRASTS | _CONDITIONS, text[end:])
    return any(
        _negates(term) and term.text not in _FORWARD and text[at - 1].text not in ("at", "with")
        for at, term in enumerate(clause, end)
    )


def _is_asked(text: Sequence[Term], end: int) -> bool:
    return next((term.text for term in text[end:] if term.kind == "mark" and term != _COMMA), "") == "?"


def _is_in_range(text: Sequence[Term], start: int, end: int) -> bool:
    """`3 to 5 days` does not say `5 days`."""
    before = [term for term in text[max(start - 3, 0) : start] if term.kind != "unit"][::-1]
    return (text[start].kind == "number" and _goes_on(before)) or (
        text[end - 1].kind in ("number", "unit") and _goes_on(text[end : end + 2])
    )


def _goes_on(terms: Sequence[Term]) -> bool:
    return len(terms) > 1 and terms[0].text in _JOINS_NUMBERS and terms[1].kind == "number"
