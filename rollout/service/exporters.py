"""Where this process's spans and measurements go. OpenTelemetry's own `OTEL_*` variables apply."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider, ObservableGauge
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from shadow import limits
from shadow.errors import InputError

#: Past the default of 2,000, the gates of some segments would be lumped together.
_SERIES: dict[Any, int] = {ObservableGauge: 50 * limits.SEGMENTS}
#: One batch from Kafka makes more spans than the default queue holds.
_QUEUED_SPANS = 20_000


def is_measured(metrics_port: int | None) -> bool:
    return metrics_port is not None or _is_exported("METRICS")


@contextmanager
def exporting(role: str, host: str, metrics_port: int | None) -> Iterator[None]:
    """Once in a process. What is still queued is sent on the way out."""
    own = {"service.name": "greenroom", "service.version": version("greenroom"), "greenroom.role": role}
    resource = Resource.create({"service.instance.id": f"{socket.gethostname()}-{os.getpid()}"})
    is_named = not str(resource.attributes["service.name"]).startswith("unknown_service")
    resource = Resource(own).merge(resource) if is_named else resource.merge(Resource(own))
    with ExitStack() as stack:
        if _is_exported("TRACES"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            tracing = TracerProvider(resource=resource)
            queued = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _QUEUED_SPANS
            tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=queued))
            trace.set_tracer_provider(tracing)
            stack.callback(tracing.shutdown)
        readers = [] if metrics_port is None else [stack.enter_context(_for_prometheus(host, metrics_port))]
        if _is_exported("METRICS"):
            from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter(), cardinality_limits=_SERIES))
        if readers:
            measuring = MeterProvider(readers, resource)
            metrics.set_meter_provider(measuring)
            stack.callback(measuring.shutdown)
        yield


@contextmanager
def _for_prometheus(host: str, port: int) -> Iterator[MetricReader]:
    from opentelemetry.exporter.prometheus import PrometheusMetricReader
    from prometheus_client import start_http_server

    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise InputError(f"--metrics-port: cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        try:
            yield PrometheusMetricReader(scope_info_enabled=False, cardinality_limits=_SERIES)
        finally:
            server.shutdown()


def _is_exported(signal: str) -> bool:
    def setting(name: str) -> str | None:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")

    if not setting("ENDPOINT") or os.environ.get(f"OTEL_{signal}_EXPORTER") == "none":
        return False
    if (protocol := setting("PROTOCOL")) not in (None, "http/protobuf"):
        raise InputError(f"OTLP is sent as http/protobuf and not as {protocol}; use the collector's HTTP port, 4318")
    return True
