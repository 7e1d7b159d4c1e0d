"""An OTLP receiver over HTTP, which keeps what it is sent by the service that it came from."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.cli import read_lines

SERVICES = {f"clawjury-{name}" for name in ("orchestrator", "recorder", "interceptor", "judge")}
# By path: the request, the word in its fields' names, and the field of its items.
_SIGNALS = {
    "/v1/traces": (ExportTraceServiceRequest, "spans", "spans"),
    "/v1/metrics": (ExportMetricsServiceRequest, "metrics", "metrics"),
    "/v1/logs": (ExportLogsServiceRequest, "logs", "log_records"),
}


@contextmanager
def collecting(address):
    """Yields lists of (service, item) under `spans`, `metrics` and `logs`."""
    received = defaultdict(list)

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            kind, word, items = _SIGNALS[self.path]
            request = kind.FromString(self.rfile.read(int(self.headers["content-length"])))
            for batch in getattr(request, f"resource_{word}"):
                (service,) = (
                    a.value.string_value for a in batch.resource.attributes if a.key == "service.name"
                )
                scopes = getattr(batch, f"scope_{word}")
                received[word] += [(service, item) for scope in scopes for item in getattr(scope, items)]
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(address, Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield received
        server.shutdown()


def kept_spans(folder):
    """As `exported_spans` gives them: service, trace, span and parent."""
    return sorted(
        (
            span["resource"]["attributes"]["service.name"],
            *(
                (text or "").removeprefix("0x")
                for text in (span["context"]["trace_id"], span["context"]["span_id"], span["parent_id"])
            ),
        )
        for path in folder.rglob("spans.jsonl")
        for span in read_lines(path)
    )


def exported_spans(received, trace):
    spans = (
        (service, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
        for service, span in received["spans"]
    )
    return sorted(span for span in spans if span[1] == trace)
