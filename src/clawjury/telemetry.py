"""OpenTelemetry. Spans are kept for the trial's folder, and exported only where `OTEL_*` asks for it."""

import os
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from clawjury import __version__

SPANS = "spans.jsonl"
_propagator = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("clawjury", __version__)
_finished: defaultdict[int, list[str]] = defaultdict(list)


class _Keeper(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        _finished[span.context.trace_id].append(span.to_json(indent=None) + "\n")


def start(service: str) -> TracerProvider:
    resource = Resource.create({"service.name": f"clawjury-{service}", "service.version": __version__})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(_Keeper())
    if exporter := _exporter():
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider


def span(
    name: str, parent: str | None = None, began_ns: int | None = None, **attributes: Any
) -> AbstractContextManager[trace.Span]:
    """A span below the current one, below the `traceparent` given, or for "" at the root of a new trace."""
    context = None if parent is None else _propagator.extract({"traceparent": parent}, Context())
    named = {f"clawjury.{key}": value for key, value in attributes.items()}
    # An exception's text may quote a URL that holds a secret.
    return _tracer.start_as_current_span(
        name,
        context,
        attributes=named,
        start_time=began_ns,
        record_exception=False,
        set_status_on_exception=False,
    )


def traceparent() -> str:
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent", "")


def take_spans(member: trace.Span) -> bytes:
    """This process's finished spans of a trace, one JSON object a line. Each is handed out once."""
    return "".join(_finished.pop(member.get_span_context().trace_id, ())).encode()


def _exporter() -> SpanExporter | None:
    def otlp_setting(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(
            f"OTEL_EXPORTER_OTLP_{name}", ""
        )

    chosen = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if otlp_setting("ENDPOINT") else "none")
    if chosen == "console":
        return ConsoleSpanExporter(out=os.fdopen(os.dup(2), "w"))
    if "otlp" not in chosen:
        return None
    if otlp_setting("PROTOCOL") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()
