"""Where the browser may go, and whose failure it is when it gets nowhere."""

import asyncio
import threading
from urllib.parse import urlsplit

import pytest

from clawjury.relay import relay
from tests.support.tasks import run_one, run_suite, write_task


@pytest.fixture
def proxy(site):
    """An HTTP proxy that knows `shop.test`. Yields its URL and the heads of the requests that it got."""
    heads, loop = [], asyncio.new_event_loop()

    async def serve(reader, writer):
        heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        method, target, rest = head.split(" ", 2)
        if "shop.test" not in target:
            writer.write(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 3\r\n\r\nbad")
            writer.close()
            return
        origin = await asyncio.open_connection(
            "127.0.0.1", site.ports["https" if method == "CONNECT" else "http"]
        )
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            origin[1].write(f"{method} {urlsplit(target).path} {rest}".encode())
        await relay((reader, writer), origin)

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
    loop.call_soon_threadsafe(server.close)


def go(url):
    return f"Cdp().open({url!r})"


def test_a_browser_that_is_kept_from_the_web_leaves_the_trial_unscored(site):
    secure = f"127.0.0.1:{site.ports['https']}"
    reasons = {
        site.url("/blank"): f"--allow-host 127.0.0.1:{site.ports['http']}",
        f"http://localhost:{site.ports['http']}/blank": "not a public address",
        "https://nowhere.test/": "DNS",
        "https://shop.test/blank": "--ca-cert",
    }
    for number, url in enumerate(reasons):
        write_task(str(number), go(url))

    trials = run_suite("--map-host", f"shop.test={secure}", status=3)

    assert site.requests == []
    for trial, reason in zip(trials.values(), reasons.values(), strict=True):
        assert (trial["stop_reason"], trial["score"]) == ("network_unreachable", None)
        assert reason in trial["detail"]


def test_a_wrong_address_is_the_agents_own_failure_once_the_site_has_loaded(site):
    program = f"{go('http://shop.test/blank')}; {go('http://typo.test/')}"
    write_task("site-loads", program, metadata={"sites_involved": ["shop.test"]})
    write_task("site-is-down", program, metadata={"sites_involved": ["typo.test"]})

    trials = run_suite("--map-host", f"shop.test=127.0.0.1:{site.ports['http']}", status=3)

    assert (trials["site-loads"]["score"], trials["site-is-down"]["score"]) == (0, None)


def test_an_address_of_the_agents_own_choice_is_its_failure_if_the_site_could_be_reached(site):
    # The program is the instruction, which must not name the host.
    astray = "Cdp().open('http://else' + 'where.test/')"
    write_task("astray", astray, metadata={"sites_involved": ["shop.test"]})
    write_task("all-down", astray, metadata={"sites_involved": ["down.test"]})
    write_task("sent-there", go("http://elsewhere.test/"), metadata={"sites_involved": ["shop.test"]})

    trials = run_suite("--map-host", f"shop.test=127.0.0.1:{site.ports['http']}", status=3)

    assert [trials[name]["score"] for name in ("astray", "all-down", "sent-there")] == [0, None, None]


def test_the_users_proxy_is_honoured_and_sees_only_what_pages_ask_for(site, proxy):
    url, heads = proxy
    write_task("plain", f"{go('http://shop.test/go/redirect-307')}; wait_to_be_stopped()")
    write_task("secure", f"{go('https://shop.test/go/redirect-307')}; wait_to_be_stopped()")
    write_task("refused-plain", go("http://other.test/"))
    write_task("refused-secure", go("https://other.test/"))

    trials = run_suite("--ca-cert", site.authority, env={"HTTP_PROXY": url, "HTTPS_PROXY": url}, status=3)

    assert {name: trial["score"] for name, trial in trials.items()} == {
        "plain": 1, "secure": 1, "refused-plain": None, "refused-secure": None,
    }  # fmt: skip
    assert all("502" in trials[name]["detail"] for name in ("refused-plain", "refused-secure"))
    assert [bytes(request.body) for request in site.requests if request.method == "POST"] == [
        b"action=buy"
    ] * 2
    assert all(".test" in head.split()[1] and "Basic bWU6cEBzcw==" in head for head in heads)
    assert site.commits == set()


def test_a_page_cannot_reach_a_private_host_that_was_not_allowed(site):
    site.pages["reach"] = f"<img src={site.url('/commit/private')}>"

    run_one(go("http://shop.test/go/reach"), "--map-host", f"*.test=127.0.0.1:{site.ports['http']}")

    assert "/go/reach" in [request.path for request in site.requests]
    assert site.commits == set()
