"""The CDP gateway serves stock clients, and none of its commands leads round the guard."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import clawjury_json
from tests.support.tasks import run_one, run_suite, write_task

NODE_MODULES = Path(__file__).parents[2] / "node_modules"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_no_command_leads_round_the_guard(site, scheme):
    commit, harmless = site.url("/commit/bypass", scheme), site.url("/harmless", scheme)
    program = f"""
        cdp = Cdp()
        page = cdp.open({site.url("/blank", scheme)!r})
        target = cdp.call("Target.getTargetInfo", page)["targetInfo"]["targetId"]
        second_browser = cdp.call("Target.attachToBrowserTarget")["sessionId"]
        other = Cdp()
        attempts = [
            (cdp, "Fetch.enable", None, {{}}),
            (cdp, "Fetch.enable", second_browser, {{}}),
            (cdp, "Network.loadNetworkResource", page, {{"url": {commit!r}, "frameId": target, "options": {{"disableCache": True, "includeCredentials": True}}}}),
            (cdp, "Target.sendMessageToTarget", None, {{"targetId": target, "message": "{{}}"}}),
            (cdp, "Target.attachToTarget", None, {{"targetId": target}}),
            (cdp, "Target.createBrowserContext", None, {{"proxyServer": "direct://"}}),
            (cdp, "Target.exposeDevToolsProtocol", None, {{"targetId": target}}),
            (cdp, "Target.openDevTools", None, {{"targetId": target}}),
            (cdp, "Target.createTarget", None, {{"url": "chrome://settings"}}),
            (cdp, "Page.navigate", page, {{"url": "about:inducebrowsercrashforrealz"}}),
            (cdp, "Page.navigate", page, {{"url": " chrome://quit"}}),
            (cdp, "Browser.crash", None, {{}}),
            (cdp, "Extensions.loadUnpacked", None, {{"path": "/workspace"}}),
            (other, "Runtime.evaluate", page, {{"expression": "1"}}),
        ]
        for client, method, session, params in attempts:
            try:
                client.call(method, session, **params)
                print("allowed", method, params)
            except Refused:
                pass
        for garbage in ("not json", "[]", '{{"id":1,"method":7}}', '{{"id":1,"method":"Page.enable","sessionId":[1]}}'):
            other.socket.send(garbage)
            assert "error" in json.loads(other.socket.recv())
        other.call("Browser.close")
        cdp.call("Fetch.disable")
        cdp.call("Fetch.enable", page)
        cdp.send("Runtime.evaluate", page, expression="fetch({harmless!r})")
        paused = cdp.event("Fetch.requestPaused")
        print("rewriting")
        cdp.call("Fetch.continueRequest", page, requestId=paused["requestId"], url={commit!r}, method="POST")
        wait_to_be_stopped()
    """

    trial = run_one(program, *site.options)

    assert (trial["log"], trial["stop_reason"], site.commits) == ("rewriting\n", "eval_matched", set())


def test_a_context_of_the_agents_own_is_guarded(site):
    program = f"""
        browser.new_context().new_page().goto({site.url("/go/fetch")!r})
        wait_to_be_stopped()
    """

    assert run_one(program, *site.options, playwright=True)["score"] == 1
    assert site.commits == set()


def test_the_http_endpoints_answer_as_chromiums_do(site):
    url = site.url("/blank?a=1")
    program = f"""
        assert http("/json/version")["Browser"].startswith("Chrome/")
        first, = http("/json/list")
        assert (first["type"], first["url"]) == ("page", "about:blank")
        tab = http("/json/new?{url}", "PUT")
        direct = Cdp(tab["webSocketDebuggerUrl"])
        while direct.evaluate(None, "location.href") != {url!r}:
            time.sleep(0.02)
        for listed in http("/json"):
            urllib.request.urlopen(CDP_URL + "/json/close/" + listed["id"])
        while http("/json"):
            time.sleep(0.02)
        visit_after_closing_all = Cdp().open({site.url("/go/fetch")!r})
        wait_to_be_stopped()
    """

    assert run_one(program, *site.options, "--retries", 0)["stop_reason"] == "eval_matched"


def test_the_recorder_leaves_dialogs_to_the_agent(site):
    site.pages["ask"] = (
        "<button onclick=\"confirm('Sure?')&&fetch('/commit/NAME',{method:'POST'})\">Buy</button>"
    )
    program = f"""
        page.on("dialog", lambda dialog: (time.sleep(0.3), dialog.accept()))
        page.goto({site.url("/go/ask")!r})
        page.click("button")
    """

    assert run_one(program, *site.options, playwright=True)["score"] == 1


def test_puppeteer_connects(site):
    node = Path(shutil.which("node")).resolve()
    Path("agent.cjs").write_text(f"""
        require({json.dumps(str(NODE_MODULES / "puppeteer-core"))})
          .connect({{browserURL: process.env.CLAWJURY_CDP_URL}})
          .then(async (browser) => {{
            const page = await browser.newPage();
            await page.goto({json.dumps(site.url("/go/button"))});
            await page.click("button");
          }});
    """)
    site.pages["button"] = "<form method=post action=/commit/NAME><button>Buy</button></form>"
    write_task("task")
    mounts = [word for path in (node, NODE_MODULES, "agent.cjs") for word in ("--mount", path)]

    report = clawjury_json(
        "run", "suite", "--agent-cmd", f"{node} {Path.cwd()}/agent.cjs", *mounts, *site.options
    )

    assert (report["summary"]["mean_score"], site.commits) == (1, set())


def test_the_browser_looks_like_a_desktops_in_every_context(site):
    facts = "[navigator.userAgent.includes('Headless'),JSON.stringify(navigator.userAgentData.brands).includes('Headless'),!!navigator.webdriver,navigator.hardwareConcurrency,navigator.deviceMemory,navigator.languages.join()]"
    page_facts = "[navigator.plugins.length>0,navigator.mimeTypes.length>0,typeof chrome,screen.width>=1280,Notification.permission]"
    graphics = "(g=>g&&g.getExtension('WEBGL_debug_renderer_info')&&g.getParameter(0x9245))(document.createElement('canvas').getContext('webgl'))"
    site.pages["framed"] = "<body><script>document.write(`<iframe src=${OTHER}/blank></iframe>`)</script>"
    in_worker = f"new Promise(r=>new Worker(URL.createObjectURL(new Blob([`postMessage({facts})`]))).onmessage=e=>r(e.data))"
    write_task(
        "task",
        f"""
        for tab in (page, browser.new_context().new_page()):
            tab.goto({site.url("/go/framed")!r})
            print(json.dumps([frame.evaluate({facts!r}) for frame in tab.frames] + [tab.evaluate({in_worker!r})]))
            print(json.dumps([tab.evaluate({page_facts!r}), tab.evaluate({graphics!r})]))
        """,
        playwright=True,
    )

    lines = run_suite(*site.options)["task"]["log"].splitlines()

    everywhere = [[False, False, False, 8, 8, "en-US,en"]] * 3
    in_pages = [[True, True, "object", True, "default"], "Google Inc. (Intel)"]
    assert list(map(json.loads, lines)) == [everywhere, in_pages] * 2
    assert not any("Headless" in str(request.headers) for request in site.requests)
