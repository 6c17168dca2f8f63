"""Times and durations. Inside Greenroom both are seconds; a time counts them from 1970, in UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, get_args

Clock = Callable[[], float]
Order = Literal["day_first", "month_first", "year_first"]
ORDERS: tuple[Order, ...] = get_args(Order)

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0, "ms": 0.001}
DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|[wdhms])")
_EPOCH = re.compile(r"\d{9,}(\.\d+)?")
#: As a count since 1970, `202612010930` would be in 1976, and with seconds in 2612.
_COMPACT = re.compile(r"(20\d{6})(\d{4}|\d{6})", re.ASCII)
LATEST = datetime(3000, 1, 1, tzinfo=UTC).timestamp()

_LONGEST = 80
#: In English, German, French, Spanish, Italian, Portuguese, Dutch, Swedish and Polish.
_MONTHS = [
    "january januar jänner janvier enero gennaio janeiro januari stycznia",
    "february februar février febrero febbraio fevereiro februari lutego",
    "march märz mrz mars marzo março maart mrt marca",
    "april avril abril aprile kwietnia",
    "may mai mayo maggio maio mei maja",
    "june juni juin junio giugno junho czerwca",
    "july juli juillet julio luglio julho lipca",
    "august août agosto augustus augusti sierpnia",
    "september septembre septiembre settembre setembro września",
    "october oktober octobre octubre ottobre outubro października",
    "november novembre noviembre novembro listopada",
    "december dezember décembre diciembre dicembre dezembro grudnia",
]
_CLOCK = re.compile(
    r"(?:,? (?:at |um |à )?|t|(?<=日))(?P<hour>\d\d?)(?P<mark>[:.])(?P<minute>\d\d)"
    r"(?:(?P=mark)(?P<second>\d\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])\.? ?m\.?| uhr)?"
    r" ?(?P<utc>z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:[^\W\d]+\.?,|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*) ")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[.日일]?")
_NUMBERS = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?", r"(?P<month>[^\W\d]{3,})\.?"
_NAMED = [
    re.compile(rf"{_DAY}[-/ ]?(?:de )?{_MONTH},?[-/ ]?(?:de )?(?P<year>\d{{4}}|\d\d)"),
    re.compile(rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})"),
]


def parse_time(value: object) -> float:
    """Read a date that has one meaning, or epoch seconds, milliseconds, microseconds or nanoseconds.

    No zone means UTC.
    """
    if isinstance(value, str):
        try:  # Nearly every time is ISO with a zone, and takes this short way.
            moment = datetime.fromisoformat(value)
            if moment.tzinfo and value[13:14] == ":" and 0 <= (seconds := moment.timestamp()) < LATEST:
                return seconds
        except ValueError:
            pass
        text = value.strip()
        is_count = ":" not in text and _EPOCH.fullmatch(text)
        value = (parse_compact(text) or float(text)) if is_count else parse_iso(text) or _spelt(text)
    elif isinstance(value, int) and 10**11 < value < 10**14:
        value = parse_compact(str(value)) or value
    if isinstance(value, datetime):
        seconds = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = next((value / per for per in (1, 10**3, 10**6, 10**9) if 0 <= value < LATEST * per), -1)
    else:
        raise ValueError("must be a time, such as 2026-12-01T09:30:00Z")
    if not 0 <= seconds < LATEST:
        raise ValueError("is not a time between the years 1970 and 3000")
    return seconds


def parse_iso(text: str) -> datetime | None:
    """Read ISO 8601, or give `None`."""
    # The library would take `2026-12-01 09.30` for nine o'clock and three tenths of a second.
    if text[13:14] in (".", ","):
        return None
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        return None


def parse_compact(text: str) -> datetime | None:
    """Read a time such as `20261201093000`, or give `None`."""
    return parse_iso("T".join(match.groups())) if (match := _COMPACT.fullmatch(text)) else None


def readings_of_date(text: str) -> dict[Order, datetime]:
    """Give the text's meaning under each order that can read it. `2026/1/31` means the same under all."""
    if len(text) > _LONGEST:
        return {}
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    clock = _CLOCK.search(text)
    readings = {}
    for order, (year, month, day) in _days(text[: clock.start()] if clock else text).items():
        with suppress(ValueError):
            century = "20" if len(year) == 2 else ""
            readings[order] = datetime.fromisoformat(f"{century}{year}-{month:0>2}-{day:0>2}{_iso_clock(clock)}")
    return readings


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_duration(value: object) -> float:
    """Read `3d`, `15m` or `500ms`. A bare number other than 0 has no unit, and is refused."""
    if value in (0, "0") and not isinstance(value, bool):
        return 0.0
    if isinstance(value, str) and (match := DURATION.fullmatch(value.strip().lower())):
        return float(match[1]) * _UNITS[match[2]]
    found = "an empty value" if value is None else repr(value)
    raise ValueError(f"{found} is not a duration; write a number and a unit, such as 30s, 15m, 12h or 3d")


def format_duration(seconds: float) -> str:
    """Word a duration for a sentence, in its largest whole unit: `3 days`, `1 hour`."""
    for name, unit in (("day", DAY), ("hour", HOUR), ("minute", MINUTE)):
        if seconds >= unit:
            count = round(seconds / unit)
            return f"{count:,} {name}{'' if count == 1 else 's'}"
    number = f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"
    return f"{number} second{'' if number == '1' else 's'}"


def _spelt(text: str) -> datetime:
    meanings = set(readings_of_date(text).values())
    if len(meanings) != 1:
        cause = "does not say which is the day and which the month" if meanings else "is not a time"
        raise ValueError(f"{text[:40]!r} {cause}; write a time as 2026-12-01T09:30:00Z")
    return meanings.pop()


def _days(text: str) -> dict[Order, tuple[str, str, str]]:
    if match := _YEAR_FIRST.fullmatch(text):
        return dict.fromkeys(ORDERS, (match[1], match[2], match[3]))
    if match := _NUMBERS.fullmatch(text):
        first, mark, second, last = match.groups()
        days: dict[Order, tuple[str, str, str]] = {"day_first": (last, second, first)}
        if mark != "." or int(second) > 12:  # Where dates have dots, the day comes first.
            days["month_first"] = (last, first, second)
        if mark != "." and len(last) == 2 and int(first) >= 20:
            days["year_first"] = (first, second, last)
        return days
    for pattern in _NAMED:
        if (match := pattern.fullmatch(text)) and (month := _month(match["month"])):
            return dict.fromkeys(ORDERS, (match["year"], str(month), match["day"]))
    return {}


def _month(word: str) -> int | None:
    fitting = [number for number, names in enumerate(_MONTHS, 1) if f" {word}" in f" {names}"]
    return fitting[0] if len(fitting) == 1 else None


def _iso_clock(clock: re.Match[str] | None) -> str:
    if clock is None:
        return ""
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12:
            raise ValueError("no such hour")
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    zone = clock["offset"] or ("Z" if clock["utc"] else "")
    return f"T{hour:02}:{clock['minute']}:{clock['second'] or '00'}{zone}"
