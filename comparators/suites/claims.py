"""The claims that code can check against a source: figures, amounts, dates, links and ids."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from comparators.suites.terms import Term

# "May" is left out, as it is mostly a verb. The day beside it is a figure all the same.
_MONTHS = (
    "january januar, february februar, march märz, april, mai, june juni, july juli, august, september,"
    " october oktober, november, december dezember"
)
_WEEKDAYS = (
    "monday montag, tuesday dienstag, wednesday mittwoch, thursday donnerstag, friday freitag, saturday samstag,"
    " sunday sonntag"
)
_CALENDAR = {
    name + plural: names.split()[0]
    for names in f"{_MONTHS},{_WEEKDAYS}".split(",")
    for name in names.split()
    for plural in ("", "s")
}
_ISO_DATE = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)")


class Claim(NamedTuple):
    value: str
    unit: str = ""
    is_number: bool = False

    def __str__(self) -> str:
        return f"{self.value} {self.unit}".strip()


def claims_in(text: Sequence[Term]) -> list[Claim]:
    return list(dict.fromkeys(_claims(text)))


def beyond(claims: Iterable[Claim], known: Iterable[Claim]) -> list[Claim]:
    """The claims that nothing known bears out.

    `14 days` does not bear out `14 weeks`. A `14` with no unit, as in a JSON field, bears out both.
    """
    borne = {each for claim in known for each in (claim, *_parts_of_date(claim))}
    values = {claim.value for claim in borne}
    return [
        claim
        for claim in claims
        if (borne.isdisjoint({claim, claim._replace(unit="")}) if claim.unit else claim.value not in values)
    ]


def _claims(text: Sequence[Term]) -> Iterator[Claim]:
    for at, term in enumerate(text):
        if term.kind == "number":
            yield Claim(term.text, _unit(text[at + 1 : at + 4]), is_number=True)
        elif term.kind == "code":
            yield Claim(term.text)
        elif term.text in _CALENDAR:
            yield Claim(_CALENDAR[term.text])


def _unit(following: Sequence[Term]) -> str:
    match following:
        case (
            [Term("unit", unit), *_]
            | [Term("word", "business" | "working" | "calendar"), Term("unit", unit), *_]
            | [Term("word", "to" | "bis"), Term("number", _), Term("unit", unit)]
        ):
            return unit
    return ""


def _parts_of_date(claim: Claim) -> list[Claim]:
    """`2026-12-01` bears out `1 December 2026`."""
    if not (date := _ISO_DATE.fullmatch(claim.value)):
        return []
    month = _MONTHS.split(",")[int(date[2]) - 1].split()[0]
    return [Claim(date[1]), Claim(month), Claim(date[3].lstrip("0")), Claim(f"{date[3]}.{date[2]}.{date[1]}")]
