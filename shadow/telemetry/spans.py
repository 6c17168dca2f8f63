"""Starting and ending spans."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, ProxyTracerProvider, Span, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from shadow.telemetry.conventions import ERROR_TYPE, SCOPE, TRACEPARENT, Attributes, SpanStep

_tracer = trace.get_tracer(SCOPE)
_W3C = TraceContextTextMapPropagator()


def is_tracing() -> bool:
    """Whether spans are exported. Ask this before building any."""
    return not isinstance(trace.get_tracer_provider(), ProxyTracerProvider)


def start(step: SpanStep, traceparent: str | None, began_ns: int | None = None) -> Span:
    """Start a span. With no parent, or one that cannot be read, it begins a trace."""
    parent = _W3C.extract({TRACEPARENT: traceparent or ""}, Context())
    span = _tracer.start_span(step.name, parent, step.kind, stated(step.attributes), start_time=began_ns)
    if step.event:
        span.add_event(step.event[0], stated(step.event[1]))
    return span


@contextmanager
def within(step: SpanStep, traceparent: str | None) -> Iterator[Span]:
    """The current span for a block, if its task is traced. An exception may quote the task, and is left out."""
    if traceparent is None:
        yield INVALID_SPAN
        return
    with trace.use_span(start(step, traceparent), True, record_exception=False, set_status_on_exception=False) as span:
        try:
            yield span
        except Exception as error:
            fail(span, type(error).__name__)
            raise


def fail(span: Span, kind: str) -> None:
    """Mark a span as failed, with the kind of error and never its message."""
    span.set_attribute(ERROR_TYPE, kind)
    span.set_status(StatusCode.ERROR)


def traceparent_of(span: Span | None = None) -> str | None:
    """How others name this span, or else the current one, as their parent. `None` if it is not sampled."""
    if not (span := span or trace.get_current_span()).is_recording():
        return None
    headers: dict[str, str] = {}
    _W3C.inject(headers, trace.set_span_in_context(span))
    return headers[TRACEPARENT]


def stated(attributes: Attributes) -> dict[str, str | int | float | bool]:
    """The attributes that have a value."""
    return {name: value for name, value in attributes.items() if value is not None}
