"""Spans and measurements, through OpenTelemetry's API. None holds a task's text.

Until the service sets up an exporter, `spans.is_tracing` is false, and the pipeline calls nothing else here.
`conventions` names the spans, and `task_traces` joins those of one task into a trace.
"""
