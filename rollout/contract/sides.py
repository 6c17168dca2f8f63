"""The contract's `drift`, and the sides that a drift report compares."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from shadow.section import Duration, Section
from shadow.settings import Weekday, Zone
from shadow.times import DAY, format_time, parse_time

_BY_DECISION = ("model", "prompt", "knowledge")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True, slots=True)
class Side:
    """Some decisions. With no version, each task's is the one that the contract named when the task came."""

    version: str | None = None
    #: One of `model`, `prompt` and `knowledge`, with the value that the decisions must have.
    made_with: tuple[str, str] | None = None
    since: float = 0
    until: float = math.inf

    def __str__(self) -> str:
        if self.version or self.made_with:
            return self.version or " ".join(self.made_with or ())
        return f"{format_time(self.since)[:10]} to {format_time(self.until - 1)[:10]}"


def parse_side(text: str) -> Side:
    """Read `v1`, `model:NAME`, `prompt:NAME`, `knowledge:NAME`, or a period such as `2026-12-01..2026-12-07`."""
    kind, _, name = text.partition(":")
    if kind in _BY_DECISION and name:
        return Side(made_with=(kind, name))
    first, dots, last = text.partition("..")
    if not (dots and first[:4].isdecimal()):
        return Side(version=text)
    # A last day that has no time is meant whole.
    since, until = parse_time(first), parse_time(last) + (DAY if _DATE.fullmatch(last.strip()) else 0)
    if since >= until:
        raise ValueError(f"the period {text} ends before it begins")
    return Side(since=since, until=until)


def _is_a_side(text: str) -> str:
    parse_side(text)
    return text


class DriftSettings(Section):
    day: Weekday = "mon"
    hour: int = Field(default=8, ge=0, le=23)
    zone: Zone = "UTC"
    #: Left out, the rollout's first week.
    baseline: Annotated[str, AfterValidator(_is_a_side)] | None = None
    #: How much of a new version's or model's traffic its report waits for.
    after_change: Duration = DAY

    def last_due(self, now: float) -> float:
        """The latest time, up to `now`, at which a weekly report was due."""
        local = datetime.fromtimestamp(now, ZoneInfo(self.zone))
        due = local.replace(hour=self.hour, minute=0, second=0, microsecond=0, fold=0)
        due -= timedelta(days=(due.weekday() - get_args(Weekday).index(self.day)) % 7)
        return (due if due.timestamp() <= now else due - timedelta(weeks=1)).timestamp()
