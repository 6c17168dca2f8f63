"""The template engine, with the filters that the console and a drift report share."""

import re
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from comparators.metrics.catalogue import CATALOGUE
from rollout.reports.behaviour_lines import conditions, findings, measured
from rollout.reports.estimates import Count
from shadow.times import format_duration, format_time
from shadow.wording import language_name

_MOST_DIGITS = 6


def environment(*packages: str) -> Environment:
    """Load the templates of these packages and of this one. Whatever goes into an HTML template stays text."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "rollout.reports")])
    templates = Environment(
        loader=loader, autoescape=select_autoescape(), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {
        "number": _number,
        "percent": _percent,
        "rate": _rate,
        "when": _when,
        "duration": format_duration,
        "words": lambda name: name.replace("_", " "),
        "language": language_name,
        "findings": lambda report, **options: list(findings(report, **options)),
        "conditions": conditions,
        "measured": measured,
        "meaning": _meaning,
        "with_code": _with_code,
    }
    return templates


def stylesheet() -> str:
    return files("rollout.reports").joinpath("templates", "style.css").read_text(encoding="utf-8")


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"


def _percent(share: float | None, digits: int = 0) -> str:
    """Only none is 0% and only all is 100%, since one exception can matter."""
    if share is None:
        return "–"
    while 0 < share < 1 and float(f"{share * 100:.{digits}f}") in (0, 100) and digits < _MOST_DIGITS:
        digits += 1
    return f"{share:.{digits}%}"


def _rate(count: Count, digits: int = 0) -> str:
    return count.stated if count.unread else _percent(count.rate, digits)


def _meaning(name: str, *, with_denominator: bool = False) -> str:
    if (metric := CATALOGUE.get(name)) is None:
        return ""
    return f"{metric.counts}, of {metric.of}" if with_denominator else metric.counts


def _with_code(text: str) -> Markup:
    """A message names commands and keys in backticks, as a terminal shows them."""
    parts = re.split("`([^`]+)`", text)
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))


def _when(time: str | float | None) -> str:
    """To the minute, in UTC."""
    if time is None:
        return "–"
    return (time if isinstance(time, str) else format_time(time))[:16].replace("T", " ")
