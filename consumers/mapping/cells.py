"""What a cell means as a time, a number, a truth or an id. Text is never read here."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from shadow.settings import Zone
from shadow.times import ORDERS, Order, parse_compact, parse_iso, readings_of_date

Mark = Literal["point", "comma"]

_TRUE = "true yes y t 1 1.0 ✓ ✔ wahr ja vrai oui verdadero sí si vero sì verdadeiro sim waar sant sand sann tosi"
_TRUE += " kyllä prawda tak pravda ano igaz igen doğru evet истина да 是 はい"
_FALSE = "false no n f 0 0.0 ✗ ✘ falsch nein faux non falso não onwaar nee falskt falsk usann nej nei epätosi"
_FALSE += " ei fałsz nie nepravda ne hamis nem yanliş yanlış hayır ложь нет 否 いいえ"
_TRUTHS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)

#: What a formula shows in place of its value, also where Excel speaks another language.
_ERROR = re.compile(
    r"#(?:N/[AD]|NV|N/B|DIV/0!|¡DIV/0!|¿?(?:NAME|NOM|NOMBRE|NOME|NAAM)\?|ERROR!|UNCALCULATED!"
    r"|¡?(?:VALUE|WERT|VALEUR|VALOR|VALORE|WAARDE|REF|BEZUG|RIF|NUM|ZAHL|NOMBRE|NULL|SPILL|CALC)!)"
)
_NUMBER = (
    r"(?P<whole>[-+]?(?:\d{1,30}|[1-9]\d{0,2}(?P<by>[GROUP '’])(?:\d{2,3}(?P=by)){0,5}\d{3}|(?=[MARK]\d)))"
    r"(?:[MARK](?P<fraction>\d{1,30}))?(?P<power>[eE][-+]?\d{1,2})?"
)
_NUMBERS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(_NUMBER.replace("MARK", ".").replace("GROUP", ","), re.ASCII),
    "comma": re.compile(_NUMBER.replace("MARK", ",").replace("GROUP", "."), re.ASCII),
}
_SERIAL = re.compile(r"\d{5}([.,]\d+)?", re.ASCII)
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")
_SERIAL_YEARS = range(2000, 2100)
_ROUNDED = re.compile(r"(?:^|/)\d(?:[.,]\d+)?[eE]\+\d+(?:$|/)")
_DRESSED_ID = re.compile(r'(-?\d+)[.,]00?|="([^"]*)"')


class Exact(str):
    """A number that a workbook stored as one, so that no notation applies to it."""

    __slots__ = ()


# JMESPath's functions know a string by the name of its type. Pickle goes by `__qualname__`, which stays.
Exact.__name__ = "str"


@dataclass(frozen=True, slots=True)
class Notation:
    """How one table writes what can be read in several ways. `None` is not known."""

    dates: Order | None = None
    decimal: Mark | None = None
    timezone: Zone | None = None


def is_error(cell: str) -> bool:
    """Whether the cell is what a spreadsheet shows for a formula that failed, such as `#N/A`."""
    return bool(_ERROR.fullmatch(cell))


def truth_of(cell: str) -> bool | None:
    return _TRUTHS.get(cell.strip().lower())


def readings_of_number(cell: str) -> dict[Mark, int | float]:
    """Give the cell's meaning under each decimal mark that can read it."""
    if isinstance(cell, Exact):
        return dict.fromkeys(_NUMBERS, int(cell) if cell.lstrip("-").isdecimal() else float(cell))
    text = unicodedata.normalize("NFKC", cell.strip()).replace("−", "-")
    readings: dict[Mark, int | float] = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            whole = match["whole"].replace(match["by"] or " ", "")
            is_whole = not (match["fraction"] or match["power"])
            readings[mark] = (
                int(whole) if is_whole else float(f"{whole}.{match['fraction'] or 0}{match['power'] or ''}")
            )
    return readings


def readings_of_time(cell: str) -> dict[Order, datetime]:
    """Give the cell's meaning under each order that can read it. A count since 1970 is left to `parse_time`."""
    text = cell.strip()
    if _SERIAL.fullmatch(text):
        # A serial's digits give out at about a millisecond.
        moment = _SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86400, 2))
        return dict.fromkeys(ORDERS, moment) if moment.year in _SERIAL_YEARS else {}
    if compact := parse_compact(text):
        return dict.fromkeys(ORDERS, compact)
    if len(text) > len("20261201") and text.replace(".", "", 1).isdecimal():
        return {}
    return dict.fromkeys(ORDERS, iso) if (iso := parse_iso(text)) else readings_of_date(text)


def read_number(cell: str, notation: Notation) -> object:
    """Read a number. This and the other readers leave a cell that they cannot read to validation, as it is."""
    readings = readings_of_number(cell)
    if notation.decimal in readings:
        return readings[notation.decimal]
    if len(meanings := set(readings.values())) > 1:
        raise ValueError("may have a decimal or a thousands separator; write it without the latter")
    return meanings.pop() if meanings else cell


def read_time(cell: str, notation: Notation) -> object:
    _refuse_rounded(cell)
    readings = readings_of_time(cell)
    if notation.dates in readings:
        moment = readings[notation.dates]
    elif len(meanings := set(readings.values())) == 1:
        moment = meanings.pop()
    else:
        return cell
    if moment.tzinfo:
        return moment
    moment = moment.replace(tzinfo=ZoneInfo(notation.timezone) if notation.timezone else UTC)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError(f"is in the hour in which {notation.timezone} changes its clocks; add its offset from UTC")
    return moment


def read_truth(cell: str, _: Notation) -> object:
    return cell if (truth := truth_of(cell)) is None else truth


def read_id(cell: str, _: Notation) -> object:
    """Read an id. `007` stays, while `12.0` and `="007"` lose what a spreadsheet or an export has added."""
    _refuse_rounded(text := cell.strip())
    return match[1] or match[2] if (match := _DRESSED_ID.fullmatch(text)) else cell


def _refuse_rounded(text: str) -> None:
    if "+" in text and _ROUNDED.search(text):
        raise ValueError("has lost digits in a spreadsheet; export it again with that column as text")
