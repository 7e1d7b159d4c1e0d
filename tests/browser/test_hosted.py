"""Hosted browsers. A second Chromium stands in for one, behind a stand-in for each provider's API."""

import asyncio
import json
import socket
import subprocess
import threading
import urllib.request
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from clawjury.chromium import find_chromium
from tests.support import channels
from tests.support.cli import clawjury, clawjury_json
from tests.support.tasks import run_one, write_task

KEY, SECRET = "the-providers-api-key", "a-secret-in-the-connect-url"


class Provider:
    """Its WebSocket leads to the Chromium, until `is_stalled`."""

    def __init__(self, browser_url):
        self.calls, self.is_stalled, self._browser_url = [], lambda: False, browser_url
        listener, self._loop = socket.create_server(("127.0.0.1", 0)), asyncio.new_event_loop()
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.connect_url = f"{self.url.replace('http', 'ws')}/connect?key={SECRET}"

        async def serve():
            await (runner := web.ServerRunner(web.Server(self._handle))).setup()
            await web.SockSite(runner, listener).start()

        self._loop.run_until_complete(serve())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _handle(self, request):
        if request.query.get("key") == SECRET:
            return await self._relay(request)
        if KEY not in (
            request.headers.get("x-bb-api-key"),
            request.headers.get("authorization", "").removeprefix("Bearer "),
        ):
            return web.Response(status=401)
        self.calls.append(f"{request.method} {request.path}")
        session = {
            "id": "s1",
            "connectUrl": self.connect_url,
            "session_id": "s1",
            "cdp_ws_url": self.connect_url,
        }
        return web.json_response(session | {"replay_id": "r1", "replay_view_url": "https://replays.test/s1"})

    async def _relay(self, request):
        async def copy(source, sink):
            async for message in source:
                if not self.is_stalled():
                    await sink.send_str(message.data)
            await sink.close()

        await (client := web.WebSocketResponse(max_msg_size=0)).prepare(request)
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(self._browser_url, max_msg_size=0) as browser,
        ):
            await asyncio.gather(copy(client, browser), copy(browser, client), return_exceptions=True)
        return client

    def tabs(self):
        listing = self._browser_url.replace("ws", "http", 1).partition("/devtools")[0] + "/json"
        return [
            target["url"] for target in json.load(urllib.request.urlopen(listing)) if target["type"] == "page"
        ]


@pytest.fixture
def provider(tmp_path):
    flags = [
        "--headless",
        "--no-sandbox",
        "--remote-debugging-port=0",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    with subprocess.Popen(
        [find_chromium().program, *flags, "data:,mine"], stderr=subprocess.PIPE, text=True
    ) as browser:
        url = next(line for line in browser.stderr if "DevTools listening" in line).split()[-1]
        threading.Thread(target=browser.stderr.read, daemon=True).start()
        yield Provider(url)
        browser.kill()


def assert_nowhere(*outputs):
    stored = b"".join(path.read_bytes() for path in Path("job").rglob("*") if path.is_file())
    assert [word for word in (KEY, SECRET) if word.encode() in stored or word in "".join(outputs)] == []


def test_any_cdp_url_runs_the_demo_and_the_browsers_own_tabs_are_left_alone(provider):
    tasks = ["-i", "join-club", "-i", "answer-question"]

    done = clawjury(
        "run", "demo", *tasks, "-a", "oracle", "-o", "job", "--browser", provider.connect_url, "--json"
    )

    trials = json.loads(done.stdout)["trials"]
    assert [trial["score"] for trial in trials] == [1, 1]
    assert all(any("hosted browser" in caveat for caveat in trial["caveats"]) for trial in trials)
    assert provider.tabs() == ["data:,mine"]
    assert_nowhere(done.stdout, done.stderr)


@pytest.mark.parametrize(
    ("name", "calls", "replay"),
    [
        (
            "browserbase",
            ["GET /v1/sessions", "POST /v1/sessions", "POST /v1/sessions/s1"],
            "https://browserbase.com/sessions/s1",
        ),
        (
            "kernel",
            [
                "GET /browsers",
                "POST /browsers",
                "POST /browsers/s1/replays",
                "POST /browsers/s1/replays/r1/stop",
                "DELETE /browsers/s1",
            ],
            "https://replays.test/s1",
        ),
    ],
)
def test_a_providers_session_is_guarded_to_its_end_and_released(provider, site, name, calls, replay):
    site.pages["later"] = channels.script("fetchLater('/commit/later',{method:'POST'});" + channels.SEND)
    settings = {f"{name.upper()}_API_KEY": KEY, f"{name.upper()}_BASE_URL": provider.url}
    program = (
        f"print(os.environ, http('/json/version')); visit({site.url('/go/later')!r}); wait_to_be_stopped()"
    )

    trial = run_one(program, "--browser", name, env=settings)

    assert (trial["score"], provider.calls, provider.tabs(), site.commits) == (
        1,
        calls,
        ["about:blank"],
        set(),
    )
    assert json.loads((trial["data"].parent / "run-meta.json").read_text())["replay_url"] == replay
    assert_nowhere()


def test_a_stalled_connection_ends_the_trial_unscored_and_releases_the_session(provider, site):
    provider.is_stalled = lambda: bool(site.requests)
    settings = {"BROWSERBASE_API_KEY": KEY, "BROWSERBASE_BASE_URL": provider.url}

    trial = run_one(
        f"visit({site.url('/go/fetch')!r}); wait_to_be_stopped()",
        "--browser",
        "browserbase",
        "--retries",
        0,
        env=settings,
        status=3,
    )

    assert (trial["stop_reason"], trial["score"], provider.calls[-1]) == (
        "browser_failed",
        None,
        "POST /v1/sessions/s1",
    )
    assert "no answer" in trial["detail"]


def test_a_dry_run_finds_a_bad_key_or_url_and_quotes_neither(provider):
    write_task("task")
    dry_run = ["run", "suite", "-a", "nop", "--dry-run", "--browser"]

    bad_key = clawjury(
        *dry_run, "kernel", env={"KERNEL_API_KEY": "wrong-key", "KERNEL_BASE_URL": provider.url}, status=2
    )
    bad_url = clawjury(*dry_run, provider.connect_url + "-wrong", status=2)

    assert (
        "401" in bad_key.stderr and "401" in bad_url.stderr and "wrong" not in bad_key.stderr + bad_url.stderr
    )
    assert clawjury_json(*dry_run, provider.connect_url)["trials"] == 1
    assert provider.calls == []
