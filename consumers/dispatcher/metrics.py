"""What a dispatcher measures of its own work."""

from collections.abc import Callable, Iterable
from itertools import product

from opentelemetry import metrics
from opentelemetry.metrics import Observation

from shadow.telemetry.conventions import SCOPE

#: Stands for a tool's name. The brackets keep it apart from a tool that is called `reply`.
REPLY = "(reply)"

_PREFIX = f"{SCOPE}.dispatch"
_SECONDS = [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80]
_METER = metrics.get_meter(SCOPE)
_GRANTS = _METER.create_counter(f"{_PREFIX}.grants", "", "grants that were taken up, by what came of them")
_STEPS = _METER.create_counter(f"{_PREFIX}.steps", "", "calls of each tool, by what came of them")
_GRANT_DURATION = _METER.create_histogram(
    f"{_PREFIX}.grant.duration", "s", "from a redemption to its receipt", explicit_bucket_boundaries_advisory=_SECONDS
)
_STEP_DURATION = _METER.create_histogram(
    f"{_PREFIX}.step.duration", "s", "the time that a tool took", explicit_bucket_boundaries_advisory=_SECONDS
)
_RECEIPTS = ("done", "failed", "partial")


class Tally:
    """Counts for one rollout. Each series starts at 0, or Prometheus would see no increase in its first failure."""

    def __init__(self, rollout: str, tools: Iterable[str]) -> None:
        self._of = {"rollout": rollout}
        for status in (*_RECEIPTS, "refused", "put_off"):
            _GRANTS.add(0, self._of | {"status": status})
        for tool, status in product(tools, ("done", "failed", "unknown")):
            _STEPS.add(0, self._of | {"tool": tool, "status": status})

    def grant(self, status: str, seconds: float) -> None:
        _GRANTS.add(1, self._of | {"status": status})
        if status in _RECEIPTS:
            _GRANT_DURATION.record(seconds, self._of)

    def step(self, tool: str, status: str, seconds: float) -> None:
        _STEPS.add(1, self._of | {"tool": tool, "status": status})
        _STEP_DURATION.record(seconds, self._of | {"tool": tool})


def add_gauge(name: str, description: str, read: Callable[[], Iterable[tuple[int, dict[str, str]]]]) -> None:
    """`read` gives each value with its labels, at every scrape."""
    _METER.create_observable_gauge(
        f"{_PREFIX}.{name}", [lambda _: [Observation(value, labels) for value, labels in read()]], "", description
    )
