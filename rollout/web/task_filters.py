"""The filters of the list of tasks and of its export: what an address asks for, and what the form offers."""

import math
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Annotated

from fastapi import Depends

from comparators.evidence.counters import load_totals
from comparators.facts import CLASSES
from rollout.reports import selections
from rollout.reports.search import Search, topics_to_offer
from rollout.reports.selections import Criterion
from rollout.state.transaction import View
from rollout.web.filters import reading_of
from shadow.errors import InputError, NotFound
from shadow.times import DAY, format_time, parse_time
from shadow.wording import language_name, unknown_name

_READINGS = {
    "unread": "Unread",
    "same": "Read as the same",
    "different": "Read as different",
    "unknown": "Reading unknown",
    "lost": "Erased unread",
}

#: The labels of what a field offers, by their values.
Options = dict[str, str]


@dataclass(frozen=True, slots=True)
class TaskFilters:
    """The parameters of the address. One that is empty leaves nothing out."""

    q: str = ""
    fault: str = ""
    fails: str = ""
    #: Like `fails`, for the tasks on which the gate has no result.
    unknown: str = ""
    review: str = ""
    topic: str = ""
    #: The description of one of a drift report's commonest edits.
    edit: str = ""
    kind: str = ""
    reading: str = ""
    language: str = ""
    cohort: str = ""
    since: str = ""
    #: A day is meant whole, and a time is the first that is left out.
    until: str = ""
    version: str = ""

    @property
    def stated(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    def search(self, view: View) -> Search:
        """Give what these filters look for. An error names the one that cannot be used."""
        chosen = self._selections(view).values()
        since = _time("since", self.since) if self.since else 0
        until = _time("until", self.until) + DAY * is_a_day(self.until) if self.until else math.inf
        if since >= until:
            raise InputError(f"the period from {self.since} to {self.until} ends before it begins")
        return Search(
            view.state.version(self.version or None).label,
            lambda facts: all(each.accepts(facts) for each in chosen),
            self.language or None,
            self.cohort or None,
            self.q.strip(),
            with_erased=True,
            topic=self.topic or None,
            since=since,
            until=until,
            vetoed=self.review == selections.VETO,
            edit=self.edit,
        )

    def in_words(self, view: View) -> dict[str, str]:
        """Say, by its name, what each filter that is in use asks for."""
        said = {
            "q": self.q.strip() and f"Has “{self.q.strip()}”",
            **{name: each.label for name, each in self._selections(view).items()},
            "topic": self.topic and f"Topic: {self.topic}",
            "edit": self.edit and f"Edit: {self.edit}",
            "language": self.language and language_name(self.language),
            "cohort": self.cohort and f"Cohort: {self.cohort}",
            "since": self.since and f"From {_shown(self.since)}",
            "until": self.until and f"{'To' if is_a_day(self.until) else 'Before'} {_shown(self.until)}",
        }
        return {name: words for name, words in said.items() if words}

    def options(self, view: View, version: str) -> dict[str, Options]:
        """Give what each field of the form offers. That includes what is asked for, or the form would drop it."""
        segments, totals = view.state.segments.values(), load_totals(view.db, view.state.id, version)
        checks = selections.checks_among(facts for tasks in totals.values() for facts in tasks)
        gates = selections.gate_watches(view.state.contract)
        reviews = selections.VERDICTS | selections.OVERRIDES | selections.check_selections(checks)
        offered: dict[str, Options] = {
            "fault": {name: each.label for name, each in selections.FAULTS.items()},
            "fails": {key: selections.failing(watch).label for key, watch in gates.items()},
            "review": {name: each.label for name, each in reviews.items()},
            "topic": {name: name for name in topics_to_offer(view)},
            "kind": {kind: _of_class(kind).label for kind in CLASSES},
            "reading": dict(_READINGS),
            "language": {tag: language_name(tag) for tag in sorted({s.language for s in segments}, key=language_name)},
            "cohort": {name: name for name in sorted({each.cohort for each in segments})},
            "version": {label: f"Version {label}" for label in view.state.versions},
        }
        for name, words in self.in_words(view).items():
            if name in offered:
                offered[name].setdefault(getattr(self, name), words)
        return offered

    def unknown_instead(self) -> "TaskFilters":
        """Give the filters for the tasks that neither fail the gate nor count for it."""
        return replace(self, fails="", unknown=self.fails)

    def _selections(self, view: View) -> dict[str, Criterion]:
        contract = view.state.contract
        named = {
            "fault": selections.fault_named,
            "fails": lambda key: selections.failing(selections.watch_named(contract, key)),
            "unknown": lambda key: selections.not_known(selections.watch_named(contract, key)),
            "review": selections.review_named,
            "kind": _of_class,
            "reading": _read_as,
        }
        return {name: find(value) for name, find in named.items() if (value := getattr(self, name))}


Filters = Annotated[TaskFilters, Depends()]


def is_a_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _of_class(kind: str) -> Criterion:
    if kind not in CLASSES:
        raise NotFound(unknown_name("class", kind, CLASSES))
    return Criterion(kind.replace("_", " ").capitalize(), lambda facts: facts.kind == kind)


def _read_as(reading: str) -> Criterion:
    if reading not in _READINGS:
        raise NotFound(unknown_name("reading", reading, _READINGS))
    return Criterion(_READINGS[reading], lambda facts: reading_of(facts) == reading)


def _time(name: str, text: str) -> float:
    try:
        return parse_time(text)
    except ValueError:
        raise InputError(
            f'give {name} as a day or a time, such as 2026-12-01 or 2026-12-01T09:30Z, not "{text}"'
        ) from None


def _shown(text: str) -> str:
    return text if is_a_day(text) else f"{format_time(parse_time(text))[:16].replace('T', ' ')} UTC"
