"""A drift report as a file of HTML or Markdown."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from rollout.advice.plot import PlotBox
from rollout.drift.model import DriftReport
from rollout.drift.summary import p_value, points
from rollout.reports.jinja import environment, stylesheet
from shadow.wording import counted

#: What the report's templates need beside the common filters.
FILTERS: dict[str, Callable[..., Any]] = {
    "points": points,
    "p_value": p_value,
    "counted": counted,
    "plot_box": PlotBox.of,
}

_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|#!&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


def drift_html(report: DriftReport) -> str:
    """Give the report as one page that loads nothing else."""
    return _templates(is_markdown=False).get_template("drift_file.html").render(report=report, stylesheet=stylesheet())


def drift_markdown(report: DriftReport) -> str:
    """Give the report as Markdown, in which no quoted text can become a link or markup."""
    return _templates(is_markdown=True).get_template("drift.md").render(report=report)


@cache
def _templates(*, is_markdown: bool) -> Environment:
    templates = environment("rollout.drift", "rollout.advice")
    templates.filters |= FILTERS
    if is_markdown:
        templates.finalize = _as_text
    return templates


def _as_text(value: object) -> str:
    return value if isinstance(value, Markup) else _MARKDOWN_SIGNS.sub(r"\\\g<0>", _CONTROLS.sub(" ", str(value)))
