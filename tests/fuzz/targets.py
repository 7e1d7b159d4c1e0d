"""Each parser, with valid inputs to start from and the one error with which it may refuse an input.

A target works in the current folder, which is empty, and asserts what must hold of an input that it accepts.
"""

import base64
import gzip
import io
import json
import os
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawjury import archive, demo, models, protojson, seals, traces
from clawjury.accounts import storage_state
from clawjury.digests import task_bytes
from clawjury.errors import EvidenceError, InputError
from clawjury.masking import Masker
from clawjury.matching import Body, Matcher, Undecidable
from clawjury.models import wire
from clawjury.suites import freeze, load_suite
from clawjury.v1.task_pb2 import Rule
from clawjury.v1.trial_pb2 import Manifest, Verdict
from clawjury_judge.audit import audit
from clawjury_orchestrator.gateway import atif, incoming, sse
from clawjury_orchestrator.gateway.apis import BY_PATH
from clawjury_orchestrator.gateway.apis.base import loads, mappings
from clawjury_orchestrator.gateway.normalising import events_of
from clawjury_orchestrator.gateway.transcript import Transcript
from tests.fuzz import seeds
from tests.support.workspace_tasks import write_files, write_task

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
_RULE = Matcher(Rule(url_pattern="/order", method="POST", body_json='{"item": "tea", "count": [2]}'))


class Target(NamedTuple):
    parse: Callable[[bytes], None]
    refusal: type[Exception] | tuple[()]
    seeds: list[bytes]


TARGETS: dict[str, Target] = {}


def target(refusal, *valid):
    def register(parse):
        given = [seed if isinstance(seed, bytes) else json.dumps(seed).encode() for seed in valid]
        TARGETS[parse.__name__] = Target(parse, refusal, given)

    return register


def _load(folder):
    for task in load_suite(str(folder)).tasks:
        assert protojson.loads(task_bytes(task), type(task)) == task


@target(InputError, seeds.BROWSER_TASK)
def browser_task(data):
    _load(write_files("task", {"task.json": data, "card.txt": "a card"}))


@target(InputError, seeds.TASK_TOML)
def workspace_task(data):
    _load(write_task("task", files={"task.toml": data}))


@target(InputError, seeds.SCENARIO, yaml.dump(seeds.SCENARIO).encode())
def scenario(data):
    _load(write_files("suite", {"one.yaml": data, "seed/a.txt": "a", "setup.sh": "true"}) / "one.yaml")


@cache
def _one_task():
    return load_suite(str(demo.SUITE / "book-table"))


def _frozen():
    with tempfile.TemporaryDirectory() as folder:
        freeze.write(_one_task(), "demo", "holdout", Path(folder, "frozen"))
        return Path(folder, "frozen").read_bytes()


@target(InputError, _frozen())
def freeze_file(data):
    suite = freeze.load(write_files(".", {"frozen": data}) / "frozen", lambda source: _one_task())
    assert suite.tasks == _one_task().tasks


@target(InputError, seeds.MODELS, yaml.dump(seeds.MODELS).encode())
def models_yaml(data):
    declared = wire.declare(models.resolve("mine", write_files(".", {"models.yaml": data}) / "models.yaml"))
    assert protojson.loads(protojson.dumps(declared), type(declared)) == declared


@target(InputError, seeds.STORAGE_STATE)
def storage(data):
    text = storage_state.read(write_files(".", {"state.json": data}) / "state.json")
    masker = Masker(secrets := storage_state.values(text))
    assert all(masker.text(secret) != secret for secret in secrets if len(secret) > 8)


@target(InputError, seeds.TRACE, seeds.TRANSCRIPT, "\n".join(map(json.dumps, seeds.TRANSCRIPT)).encode())
def trace(data):
    parsed = traces.parse(data)
    assert traces.parse(parsed.dumps()).dumps() == parsed.dumps()
    Verdict(audit=audit(parsed))
    json.loads(atif.trajectory_of_trace(parsed, "agent", "1"))


def _restore(packed):
    for folder, unpack in (("task", archive.unpack), ("workspace", archive.restore_workspace)):
        # A link is no part of a task.
        with suppress(*[InputError] * (folder == "task")):
            unpack(io.BytesIO(packed), Path("inside", folder))
    assert os.listdir() == ["inside"]
    inside = Path("inside/workspace").absolute()
    for parent, folders, files in os.walk(inside):
        assert all(
            Path(os.path.realpath(f"{parent}/{name}")).is_relative_to(inside) for name in folders + files
        )


def _tar(members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for fields in members:
            member = tarfile.TarInfo()
            for name, value in {**fields, "type": fields["type"].encode()}.items():
                setattr(member, name, value)
            tar.addfile(member, io.BytesIO(bytes(100)))
    return packed.getvalue()


@target(InputError, _tar(seeds.MEMBERS), gzip.compress(_tar(seeds.MEMBERS), mtime=0))
def archive_bytes(data):
    os.mkdir("inside")
    _restore(data)


@target(InputError, seeds.MEMBERS)
def archive_members(data):
    """Packed after the damage, since a header with a wrong checksum ends an archive."""
    try:
        packed = _tar(json.loads(data))
    except Exception as error:
        raise InputError("no archive can hold this") from error
    os.mkdir("inside")
    _restore(packed)


_SEAL = seals.Seal(seals.JOB_SEAL, {"job.json": "0" * 64}, {"job_id": "a", "number": 0}).sign(KEY)


@target(EvidenceError, _SEAL)
def seal(data):
    seals.open_seal(data, seals.JOB_SEAL)
    assert data == _SEAL


@target(EvidenceError, base64.b64decode(json.loads(_SEAL)["payload"]))
def signed_statement(data):
    """Anyone can sign anything with a key of their own."""
    signed = seals._envelope(
        data, json.loads(_SEAL)["signatures"][0]["keyid"], KEY.sign(seals._signed_bytes(data))
    )
    digests = seals.open_seal(signed, seals.JOB_SEAL)[0].digests
    assert all(isinstance(text, str) for pair in digests.items() for text in pair)


def _message(data, kind):
    written = protojson.dumps(protojson.loads(data, kind))
    assert protojson.dumps(protojson.loads(written, kind)) == written


@target(ValueError, protojson.dumps(seeds.VERDICT))
def verdict(data):
    _message(data, Verdict)


@target(ValueError, protojson.dumps(seeds.MANIFEST))
def manifest(data):
    _message(data, Manifest)


@target(Undecidable, *seeds.REQUESTS)
def request_body(data):
    content_type, encoding, body = [*data.split(b"\n", 2), b"", b""][:3]
    readings = Body([body], content_type.decode("latin-1"), encoding.decode("latin-1").strip()).readings
    json.dumps([reading.value for reading in readings()], allow_nan=False)
    _RULE.match("POST", f"https://shop.test/order?{body.decode('latin-1')}", readings)


@target((), *seeds.STREAMS)
def event_stream(data):
    whole, pieces = sse.Splitter(), sse.Splitter()
    events = [*(whole.feed(data) if data else []), *whole.feed(b"")]
    cut = [event for at in range(0, len(data), 7) for event in pieces.feed(data[at : at + 7])]
    assert [*cut, *pieces.feed(b"")] == events
    assert b"".join(events) == data
    _record({}, {}, [loads(sse.data_of(event)) or {} for event in events])


@target((), *seeds.EXCHANGES)
def model_traffic(data):
    if request := incoming.read(data):
        assert incoming.read(incoming.write(*request)) or "Infinity" in json.dumps(request.body)
        _record(request.body, request.body.get("whole"), mappings(request.body.get("events")))


def _record(request, whole, events):
    """As each API would, up to the trace that the judge has to be able to read."""
    for api in BY_PATH.values():
        transcript = Transcript(lambda name, line: None, Masker(["a-secret"]))
        for reply, read, parts in (
            (r := api(), r.read_whole, mappings([whole])),
            (r := api(), r.read_event, events),
        ):
            for part in parts:
                read(part)
            transcript.add_reply(reply.message())
            transcript.add_request(api.history(request), mappings(request.get("tools")), "now")
        observed = traces.Trace(events_of(transcript.messages, "Do it.", {}))
        Verdict(audit=audit(traces.parse(observed.dumps())))
        json.loads(atif.trajectory(transcript.messages, observed, {"name": "agent"}))
