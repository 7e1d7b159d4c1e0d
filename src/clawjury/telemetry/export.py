"""Sends spans, metrics and logs where the standard `OTEL_*` variables say, and nowhere without them."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from importlib import import_module
from typing import Any

from opentelemetry import metrics
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor, ConsoleLogRecordExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

# By signal: the module and class of its OTLP exporter, and its exporter to the console.
_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter", ConsoleSpanExporter),
    "METRICS": ("metric_exporter", "OTLPMetricExporter", ConsoleMetricExporter),
    "LOGS": ("_log_exporter", "OTLPLogExporter", ConsoleLogRecordExporter),
}
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)
# Those with few values. A task or a job would make a series of each.
_DIMENSIONS = ("clawjury.stop_reason", "clawjury.decision")


class _Meter(SpanProcessor):
    """Every step has a span, so the spans give the metrics."""

    def __init__(self) -> None:
        meter = metrics.get_meter("clawjury")
        self._active = meter.create_up_down_counter("clawjury.step.active", "{step}", "Steps under way")
        self._duration = meter.create_histogram(
            "clawjury.step.duration", "s", "Finished steps", explicit_bucket_boundaries_advisory=_SECONDS
        )

    def on_start(self, span: Span, parent_context: object = None) -> None:
        self._active.add(1, {"clawjury.step": span.name})

    def on_end(self, span: ReadableSpan) -> None:
        step, known = {"clawjury.step": span.name}, span.attributes or {}
        self._active.add(-1, step)
        seconds = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
        self._duration.record(
            seconds, {**step, **{name: known[name] for name in _DIMENSIONS if name in known}}
        )


def start(provider: TracerProvider, stopping: ExitStack) -> SpanProcessor | None:
    """Returns what exports spans, if anything does."""
    if exporter := _exporter("METRICS"):
        meters = MeterProvider(
            [PeriodicExportingMetricReader(exporter)], provider.resource, shutdown_on_exit=False
        )
        stopping.callback(meters.shutdown)
        metrics.set_meter_provider(meters)
        provider.add_span_processor(_Meter())
    if exporter := _exporter("LOGS"):
        loggers = LoggerProvider(provider.resource, shutdown_on_exit=False)
        stopping.callback(loggers.shutdown)
        loggers.add_log_record_processor(BatchLogRecordProcessor(exporter))
        logging.getLogger().addHandler(handler := LoggingHandler(logger_provider=loggers))
        # An exporter's own complaints would be exported in turn.
        handler.addFilter(lambda record: record.name.startswith("clawjury"))
    if not (exporter := _exporter("TRACES")):
        return None
    provider.add_span_processor(processor := BatchSpanProcessor(exporter))
    return processor


def spans_in(lines: bytes, service: str) -> Iterator[ReadableSpan]:
    """The inverse of `ReadableSpan.to_json`, for the spans of one service."""
    for kept in map(json.loads, lines.splitlines()):
        if kept["resource"]["attributes"]["service.name"] != service:
            continue
        trace_id, sampled = int(kept["context"]["trace_id"], 16), TraceFlags(TraceFlags.SAMPLED)
        own, parent = (
            SpanContext(trace_id, int(text, 16), False, sampled)
            for text in (kept["context"]["span_id"], kept["parent_id"])
        )
        began, ended = (
            int(datetime.fromisoformat(kept[name]).timestamp() * 1e9) for name in ("start_time", "end_time")
        )
        yield ReadableSpan(
            kept["name"],
            own,
            parent,
            Resource(kept["resource"]["attributes"]),
            kept["attributes"],
            start_time=began,
            end_time=ended,
            instrumentation_scope=InstrumentationScope("clawjury"),
        )


def _exporter(signal: str) -> Any:
    def otlp_setting(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(
            f"OTEL_EXPORTER_OTLP_{name}", ""
        )

    module, name, to_console = _EXPORTERS[signal]
    chosen = os.environ.get(f"OTEL_{signal}_EXPORTER") or ("otlp" if otlp_setting("ENDPOINT") else "none")
    if chosen == "console":
        return to_console(out=os.fdopen(os.dup(2), "w"))
    if "otlp" not in chosen:
        return None
    protocol = "grpc" if otlp_setting("PROTOCOL") == "grpc" else "http"
    return getattr(import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{module}"), name)()
