import os
import subprocess
import sys
from pathlib import Path

from tests.support.cli import clawjury
from tests.support.collector import SERVICES, collecting, exported_spans, kept_spans


def test_a_trial_is_one_trace_that_is_kept_and_is_exported_only_when_asked():
    run = ["run", "demo", "-a", "oracle", "-i", "book-table", "-o"]
    # OTLP's default port, where an exporter that nobody asked for would go.
    with collecting(("127.0.0.1", 4318)) as received:
        clawjury(*run, "quiet")
        assert not received
        clawjury(*run, "job", env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"})

    services, traces, spans, parents = zip(*(kept := kept_spans(Path("job"))), strict=True)
    assert (set(services), len(set(traces)), parents.count("")) == (SERVICES, 1, 1)
    assert set(parents) <= {"", *spans}
    assert exported_spans(received, traces[0]) == kept
    counted = [
        {attribute.value.string_value for attribute in point.attributes}
        for _, metric in received["metrics"]
        for point in metric.histogram.data_points
    ]
    assert {"trial", "CAUSE_EVAL_MATCHED"} in counted and {"grade"} in counted


def test_a_services_log_is_exported_with_its_trace():
    program = """if True:
        import logging
        from clawjury import telemetry
        provider = telemetry.start("judge")
        with telemetry.span("grade"):
            logging.getLogger("clawjury_judge").warning("the disk is %s", "full")
        provider.shutdown()
    """
    with collecting(("127.0.0.1", 4319)) as received:
        settings = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4319"}
        subprocess.run([sys.executable, "-c", program], env=settings, check=True)

    ((service, record),), ((_, span),) = received["logs"], received["spans"]
    assert (service, record.body.string_value, record.trace_id) == (
        "clawjury-judge",
        "the disk is full",
        span.trace_id,
    )
