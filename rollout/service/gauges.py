"""The gauges of one replica."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Observation

from consumers.kafka.cluster import lag_of
from consumers.kafka.settings import KafkaSettings
from rollout.reports.gauges import GAUGES, Level, read_levels
from rollout.rollout import Rollout
from rollout.service.schedule import Controller
from rollout.service.supervisor import Supervisor
from shadow.errors import Unavailable
from shadow.telemetry.conventions import SCOPE

log = logging.getLogger(__name__)


class Gauges:
    """A scrape never waits on the database or a broker. It gets what `refresh` last read, and this replica's state."""

    def __init__(
        self,
        kafka: KafkaSettings | None,
        supervisors: Sequence[Supervisor],
        controller: Controller,
        is_ready: Callable[[], bool],
    ) -> None:
        self._kafka, self._supervisors, self._controller, self._is_ready = kafka, supervisors, controller, is_ready
        self._read: dict[str, list[Level]] = {}
        meter = metrics.get_meter(SCOPE)
        for name, description in GAUGES.items():
            unit = "s" if name.endswith(".age") else ""
            meter.create_observable_gauge(f"{SCOPE}.{name}", [partial(self._observe, name)], unit, description)

    def refresh(self, rollout: Rollout) -> None:
        """Read a rollout's gauges anew. What cannot be read is left out, or an old value would pass for a new one."""
        levels: list[Level] = []
        try:
            with rollout.view() as view:
                levels += read_levels(view)
            if self._kafka and (topics := view.state.contract.topics):
                for (topic, partition), lag in lag_of(self._kafka, rollout.name, topics).items():
                    levels.append(Level("kafka.lag", lag, {"topic": topic, "partition": str(partition)}))
        except Unavailable as error:
            log.warning("some gauges of %s are left out: %s", rollout.name, error)
        finally:
            self._read = self._read | {rollout.name: [each.of(rollout=rollout.name) for each in levels]}

    def _own(self) -> Iterator[Level]:
        yield Level("ready", self._is_ready())
        for each in self._supervisors:
            yield Level("contract.refused", each.is_amiss).of(rollout=each.rollout.name)
        for name, age in self._controller.since_last_step().items():
            yield Level("step.age", age).of(rollout=name)

    def _observe(self, name: str, _options: CallbackOptions) -> Iterator[Observation]:
        for levels in (self._own(), *self._read.values()):
            yield from (Observation(float(each.value), each.labels) for each in levels if each.gauge == name)
