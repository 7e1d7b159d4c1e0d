"""Gives a written job evidence and real seals, and runs `clawjury view` on it."""

import json
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import av
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawjury import jobs, protojson
from clawjury.digests import digest_of_file
from clawjury.seals import JOB_SEAL, VERDICT_SEAL, Seal
from tests.support.cli import COMMAND

START = 1_800_000_000


@contextmanager
def viewing(*arguments):
    """Yields the URL."""
    command = [*COMMAND, "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            yield viewer.stdout.readline().strip()
        finally:
            viewer.terminate()
            errors = viewer.communicate()[1]
    assert viewer.returncode == 0 and "Traceback" not in errors, errors


def write_lines(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def _iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def action(seconds, kind, **more):
    return {"type": kind, "timestamp": (START + seconds) * 1000, "url": "http://shop.test/", **more}


def request(seconds, url, method="GET", kind="Document"):
    return {"timestamp": START + seconds, "url": url, "method": method, "body": None, "resource_type": kind}


def _span(name, parent, start, end):
    return {
        "name": name,
        "context": {"span_id": name},
        "parent_id": parent,
        "start_time": _iso(start),
        "end_time": _iso(end),
        "attributes": {"clawjury.task": name},
        "resource": {"attributes": {"service.name": "clawjury-recorder"}},
    }


def write_recording(trial, text):
    """Six seconds of a browser trial, with `text` wherever a site or a model has its say."""
    data, order = trial / "data", f"http://shop.test/order?{text}"
    reply = [{"type": "text", "text": text}, {"type": "toolCall", "name": "press", "arguments": {"on": text}}]
    write_lines(
        data / "agent-messages.jsonl",
        {"type": "message", "timestamp": _iso(3), "message": {"role": "assistant", "content": reply}},
    )
    write_lines(
        data / "actions.jsonl",
        action(1, "pageLoad", title=text, url=f"javascript:{text}"),
        action(2, "keydown", key="a"),
        action(4, "click", target={"textContent": text}),
    )
    write_lines(
        data / "requests.jsonl",
        request(0.5, "http://shop.test/"),
        request(1.5, "http://shop.test/logo.png", kind="Image"),
        request(5, order, "POST"),
    )
    blocked = {"method": "POST", "url": order, "body": {"note": text}}
    write_lines(
        data / "interception.json",
        {"request": blocked, "schema": {"url_pattern": text}, "intercepted_at": START + 5.01},
    )
    write_lines(data / "spans.jsonl", _span(text, "trial", 1, 2), _span("trial", None, 0, 6))
    write_lines(data / "recording.json", {"start_timestamp": START * 1000})
    write_lines(trial / jobs.MANIFEST, {})
    (data / "agent.log").write_text(text)
    (data / "page.html").write_text(text)
    with av.open(data / "recording.mp4", "w") as video:
        stream = video.add_stream("libx264", rate=1, width=64, height=36)
        for _ in range(6):
            video.mux(stream.encode(av.VideoFrame(64, 36, "yuv420p")))
        video.mux(stream.encode())


def seal(path):
    key, folder = Ed25519PrivateKey.generate(), jobs.JobFolder(path)
    (path / "seals").mkdir(exist_ok=True)
    plan = Seal(
        JOB_SEAL, {jobs.PLAN: digest_of_file(path / jobs.PLAN)}, {"job_id": folder.job.id, "number": 0}
    )
    (path / jobs.seal_path(0)).write_bytes(plan.sign(key))
    for run in folder.planned():
        trial = path / jobs.trial_path(run)
        if (own := trial / jobs.verdict_path(1) / jobs.SEAL).exists():
            files = (file for file in trial.rglob("*") if file.is_file() and file != own)
            digests = {str(file.relative_to(trial)): digest_of_file(file) for file in files}
            claims = {"trial": protojson.to_dict(run, sparse=True), "number": 1}
            own.write_bytes(Seal(VERDICT_SEAL, digests, claims).sign(key))
    return path
