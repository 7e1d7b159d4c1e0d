"""Seeded fuzzing of what the recorder parses: Chromium's pipe, an agent's commands and SOCKS."""

import asyncio
import json
import socket
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import uvloop
from aiohttp import WSMsgType
from hypothesis import example, given
from hypothesis import strategies as st

from clawjury.masking import MASK, Masker
from clawjury.v1.job_pb2 import NetworkPolicy
from clawjury.v1.recorder_service_pb2 import StartRecording
from clawjury_recorder import cdp, evidence
from clawjury_recorder.gateway import client, rules
from clawjury_recorder.local_sites import LocalSites
from clawjury_recorder.proxy import Proxy
from clawjury_recorder.reachability import Reachability
from clawjury_recorder.routes import Routes
from clawjury_recorder.scope import Scope

KEYS = st.sampled_from(["url", "targetId", "sessionId", "flatten", "files", "data", "browserContextId"])
TEXTS = st.text(max_size=8) | st.sampled_from(['","sessionId":"B"}', "chrome://quit", "\ud800", "B"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
METHODS = st.sampled_from(
    ["Page.navigate", "Target.createBrowserContext", "Target.activateTarget", "Fetch.enable", "Browser.crash"]
)
COMMANDS = st.fixed_dictionaries(
    {"id": st.integers() | VALUES, "method": METHODS | VALUES},
    optional={"params": st.dictionaries(KEYS, VALUES) | VALUES, "sessionId": VALUES},
)


def compact(message):
    return json.dumps(message, separators=(",", ":")).encode()


class Browser:
    """Stands at the other end of a pipe, and answers every command."""

    def __init__(self):
        self.commands, self.pipe = [], cdp.Pipe()
        self.pipe.connection_made(self)

    def is_closing(self):
        return False

    def write(self, data):
        self.commands.append(command := json.loads(data[:-1]))
        self.say({"id": command["id"], "result": {"sessionId": "B"}})

    def say(self, message):
        self.pipe.data_received(compact(message) + b"\0")

    async def client(self, access=None):
        access = access or client.Access(self.pipe, Scope(), False, lambda _: None, lambda *_: None, None)
        await (attached := client.Client(access)).attach(None)
        return attached


class WebSocket:
    def __init__(self, frames):
        self._frames, self.sent = frames, []

    async def __aiter__(self):
        for frame in self._frames:
            yield SimpleNamespace(type=WSMsgType.BINARY, data=frame)

    async def send_frame(self, text, _):
        self.sent.append(json.loads(text))

    async def close(self):
        pass


@given(
    st.lists(st.tuples(VALUES, st.sampled_from("AB"), st.binary() | VALUES.map(compact)), max_size=3),
    st.integers(1, 200),
)
def test_the_pipe_routes_each_event_however_it_is_cut_and_whatever_lies_between(events, step):
    pipe, heard = cdp.Pipe(), []
    pipe.listeners["A"] = lambda event: heard.append(("A", compact(event)))
    pipe.shortcuts["B"] = lambda _, text: heard.append(("B", text)) or True
    texts = [(to, compact({"method": "A.b", "params": params, "sessionId": to})) for params, to, _ in events]
    stream = b"".join(
        text + b"\0" + junk + b"\0" for (_, text), (*_, junk) in zip(texts, events, strict=True)
    )

    for start in range(0, len(stream), step):
        pipe.data_received(stream[start : start + step])

    assert heard == texts


def test_the_pipe_skips_a_message_past_its_limit(monkeypatch):
    monkeypatch.setattr(cdp, "MAX_MESSAGE_BYTES", 100)
    browser, heard = Browser(), []
    browser.pipe.listeners[None], browser.pipe.on_oversized = heard.append, heard.append

    browser.say({"method": "A.large", "params": "x" * 100})
    browser.say({"method": "A.b"})

    assert heard == ["A.large", {"method": "A.b"}]


@given(st.lists(COMMANDS.map(compact) | VALUES.map(compact) | st.binary(), max_size=5))
@example(
    [b'{"id":1,"method":"DOM.enable","params":%s1%s}' % (b'{"a":' * n, b"}" * n) for n in (300, 980, 9999)]
)
def test_each_frame_of_a_client_gets_one_answer_and_only_what_the_rules_admit_is_passed_on(frames):
    async def converse():
        await (await browser.client()).converse(web_socket, lambda: None)

    browser, web_socket = Browser(), WebSocket(frames)
    asyncio.run(converse())

    assert len(web_socket.sent) == len(frames)
    assert sum("result" in answer for answer in web_socket.sent) == len(browser.commands) - 1
    for command in browser.commands[1:]:
        rules.check(command["method"], command["params"], on_browser=True)
        assert command["sessionId"] == "B" and compact(command).count(b"{") < 300


async def test_a_client_that_does_not_read_is_dropped(monkeypatch):
    monkeypatch.setattr(client, "MAX_UNREAD_BYTES", 1000)
    browser = Browser()
    await browser.client()

    for _ in range(20):
        browser.say({"method": "A.b", "params": {"text": "x" * 100}, "sessionId": "B"})

    assert (browser.commands[-1]["method"], browser.pipe.listeners) == ("Target.detachFromTarget", {})


async def test_evidence_that_nobody_takes_stops_piling_up_but_a_receipt_is_kept():
    kept = evidence.Evidence([], [])
    for _ in range(1000):
        kept.offer("screenshots/1.png", b"x")
        kept.log("actions.jsonl", evidence.Entry(lambda _: {}, 1 << 20))
    kept.flush()
    kept.add("interception.json", b"{}")

    assert (kept.events.qsize(), len(kept.caveats)) == (evidence.MAX_UNSENT_CHUNKS + 1, 3)


@pytest.mark.parametrize("part", ["é", "\\", '\\"', "%"])
def test_no_password_makes_masking_backtrack_without_end(part):
    masker = Masker([part * 100 + "!"])

    for spell in (str, quote, lambda text: json.dumps(text)[1:-1]):
        assert masker.text(spell(part * 100)) == spell(part * 100)
        assert masker.text(spell(part * 100 + "!")) == MASK


def socks_request(name, port):
    return b"\5\1\0\5\1\0\3" + bytes([len(name)]) + name + port.to_bytes(2)


@given(st.binary(max_size=20) | st.builds(socks_request, st.binary(max_size=255), st.integers(0, 65535)))
@example(socks_request(b"127.0.0.1\0.test", 80))
@example(socks_request(b"[::1%lo]", 80))
def test_the_proxy_grants_no_malformed_request_and_hangs_up(tmp_path_factory, request_bytes):
    async def ask(path):
        routes = Routes(NetworkPolicy(), LocalSites(StartRecording()))
        proxy = Proxy(routes, Reachability([], ""), checks_sockets=False)
        with socket.create_server(path, family=socket.AF_UNIX) as listener:
            async with proxy.serving({"http": listener}, None), asyncio.timeout(30):
                reader, writer = await asyncio.open_unix_connection(path)
                writer.write(request_bytes)
                writer.write_eof()
                answer = b""
                with suppress(ConnectionError):
                    answer = await reader.read()
                writer.close()
                return answer

    answer = uvloop.run(ask(str(tmp_path_factory.mktemp("s") / "s")))

    assert answer[:4] in (b"", b"\5\0", b"\5\0\5\2")
