import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.cli import clawjury, read_lines

SERVICES = {f"clawjury-{name}" for name in ("orchestrator", "recorder", "interceptor", "judge")}


def test_a_trial_is_one_trace_that_is_kept_and_is_exported_only_when_asked():
    exported = set()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["content-length"]))
            )
            for batch in request.resource_spans:
                (service,) = (
                    a.value.string_value for a in batch.resource.attributes if a.key == "service.name"
                )
                exported.update(
                    (service, span.trace_id.hex()) for scope in batch.scope_spans for span in scope.spans
                )
            self.send_response(200)
            self.end_headers()

    run = ["run", "demo", "-a", "oracle", "-i", "book-table", "-o"]
    # OTLP's default port, where an exporter that nobody asked for would go.
    with ThreadingHTTPServer(("127.0.0.1", 4318), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        clawjury(*run, "quiet")
        assert exported == set()
        clawjury(*run, "job", env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"})
        collector.shutdown()

    kept = [span for path in Path("job").rglob("spans.jsonl") for span in read_lines(path)]
    (trace,) = {span["context"]["trace_id"].removeprefix("0x") for span in kept}
    assert {span["resource"]["attributes"]["service.name"] for span in kept} == SERVICES
    assert [span["name"] for span in kept if span["parent_id"] is None] == ["trial"]
    assert exported == {(service, trace) for service in SERVICES}
