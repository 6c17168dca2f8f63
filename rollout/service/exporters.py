"""Where this process's spans and measurements go. OpenTelemetry's own `OTEL_*` variables apply."""

import os
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from opentelemetry import metrics, trace

from shadow import limits
from shadow.errors import InputError

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

#: Past the default of 2,000, the gates of some segments would be lumped together.
_SERIES_OF_A_GAUGE = 50 * limits.SEGMENTS
#: One batch from Kafka makes more spans than the default queue holds.
_QUEUED_SPANS = 20_000

#: By path, what gives the reason why a probe fails, or `None`.
Probes = Mapping[str, Callable[[], str | None]]


def is_measured(metrics_port: int | None) -> bool:
    """Whether anyone reads this process's metrics, by Prometheus or by OTLP."""
    return metrics_port is not None or _is_exported("METRICS")


@contextmanager
def exporting(role: str, host: str, metrics_port: int | None, probes: Probes | None = None) -> Iterator[None]:
    """Export whatever is asked for, once in a process. What is still queued is sent on the way out."""
    with ExitStack() as stack:
        if _is_exported("TRACES"):
            _export_traces(stack, _resource(role))
        if is_measured(metrics_port):
            _export_metrics(stack, _resource(role), host, metrics_port, probes or {})
        yield


def _resource(role: str) -> "Resource":
    from opentelemetry.sdk.resources import Resource

    own = Resource({"service.name": "greenroom", "service.version": version("greenroom"), "greenroom.role": role})
    given = Resource.create({"service.instance.id": f"{socket.gethostname()}-{os.getpid()}"})
    is_named = not str(given.attributes["service.name"]).startswith("unknown_service")
    return own.merge(given) if is_named else given.merge(own)


def _export_traces(stack: ExitStack, resource: "Resource") -> None:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=resource)
    queued = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _QUEUED_SPANS
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=queued))
    trace.set_tracer_provider(provider)
    stack.callback(provider.shutdown)


def _export_metrics(stack: ExitStack, resource: "Resource", host: str, port: int | None, probes: Probes) -> None:
    from opentelemetry.sdk.metrics import MeterProvider, ObservableGauge
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    readers: list[MetricReader] = []
    series: dict[Any, int] = {ObservableGauge: _SERIES_OF_A_GAUGE}
    if port is not None:
        from opentelemetry.exporter.prometheus import PrometheusMetricReader

        from rollout.service.metrics_port import serving

        stack.enter_context(serving(host, port, probes))
        readers.append(PrometheusMetricReader(scope_info_enabled=False, cardinality_limits=series))
    if _is_exported("METRICS"):
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

        readers.append(PeriodicExportingMetricReader(OTLPMetricExporter(), cardinality_limits=series))
    provider = MeterProvider(readers, resource)
    metrics.set_meter_provider(provider)
    stack.callback(provider.shutdown)


def _is_exported(signal: str) -> bool:
    def setting(name: str) -> str | None:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")

    if not setting("ENDPOINT") or os.environ.get(f"OTEL_{signal}_EXPORTER") == "none":
        return False
    if (protocol := setting("PROTOCOL")) not in (None, "http/protobuf"):
        raise InputError(f"OTLP is sent as http/protobuf and not as {protocol}; use the collector's HTTP port, 4318")
    return True
