"""OpenTelemetry. Spans are kept for the trial's folder, and exported only where `OTEL_*` asks for it."""

import os
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from clawjury import __version__

SPANS = "spans.jsonl"
_propagator = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("clawjury", __version__)
_finished: defaultdict[int, list[str]] = defaultdict(list)
_exporting: SpanProcessor | None = None


class _Keeper(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        _finished[span.context.trace_id].append(span.to_json(indent=None) + "\n")


class _Provider(TracerProvider):
    stopping = ExitStack()

    def shutdown(self) -> None:
        with self.stopping:
            super().shutdown()


def start(service: str) -> TracerProvider:
    global _exporting
    resource = Resource.create({"service.name": f"clawjury-{service}", "service.version": __version__})
    provider = _Provider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(_Keeper())
    if any(name.startswith("OTEL_") for name in os.environ):
        from clawjury.telemetry import export

        _exporting = export.start(provider, provider.stopping)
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


def pass_on(service: str, kept: Path) -> None:
    """Export a service's spans from a `SPANS` file. A container has no way to a collector, nor its keys."""
    if _exporting and kept.exists():
        from clawjury.telemetry import export

        for found in export.spans_in(kept.read_bytes(), f"clawjury-{service}"):
            _exporting.on_end(found)
