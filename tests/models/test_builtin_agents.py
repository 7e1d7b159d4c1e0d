"""The built-in agents, as the programs that they are."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from clawjury.agents import random_agent
from clawjury.agents.basic import files, history
from clawjury.agents.basic.dialects import Turn
from clawjury.agents.basic.tools import MAX_RESULT, Result, Toolbox
from clawjury.chromium import find_chromium
from clawjury.models import CHAT, MESSAGES
from tests.support.gateway import APIS, serving
from tests.support.model import Call, Failure

FORM = """<form action=/commit/form method=post enctype=multipart/form-data onsubmit="return confirm('Sure?')">
<label>Name <input name=name value=old></label><label>Day <input name=day type=date></label>
<label>Size <select name=size><option>Small<option value=l>Large</select></label>
<label>Letter <input type=file name=letter></label><button>Send</button></form>"""


def environment(instruction="Do it.", workspace="workspace", **more):
    Path("instruction.md").write_text(instruction)
    Path(workspace).mkdir(exist_ok=True)
    paths = {"CLAWJURY_INSTRUCTION_FILE": "instruction.md", "CLAWJURY_WORKSPACE": workspace}
    return os.environ | paths | more


async def run_basic(model, api=CHAT, status=0, **more):
    async with serving(model) as served, served.trial() as trial:
        urls = {"OPENAI_BASE_URL": f"{served.url}/v1", "ANTHROPIC_BASE_URL": served.url}
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), trial.calls.token)
        variables = environment(CLAWJURY_MODEL="m", CLAWJURY_MODEL_API=api, **urls, **keys, **more)
        command = [sys.executable, "-m", "clawjury.agents.basic"]
        done = await asyncio.to_thread(subprocess.run, command, env=variables, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return trial


@pytest.fixture(scope="module")
def cdp_url(tmp_path_factory):
    flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0"]
    command = [
        find_chromium().program,
        *flags,
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        "about:blank",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        address = next(filter(None, (re.search(r"ws://([^/]+)", line) for line in browser.stderr)))[1]
        yield f"http://{address}"
        browser.terminate()


def on(element, tool, **arguments):
    """A step that finds the element's ref in the last result."""
    return lambda request: Call(
        tool, {"ref": re.search(rf"{element}.*?ref=(\w+)", request.results[-1])[1], **arguments}
    )


@pytest.mark.parametrize("api", APIS)
async def test_basic_works_with_files_and_the_shell(model, api):
    model.steps = [
        ["Starting.", Call("write", {"path": "a/b.txt", "content": "één two"}), Call("read", {"path": "no"})],
        Call("edit", {"path": "a/b.txt", "old_text": "two", "new_text": 2}),
        Call("exec", {"command": "cat a/b.txt | tee c.txt"}),
        lambda request: f"It says {request.results[-1]}.",
    ]
    trial = await run_basic(model, api)
    assert Path("workspace/c.txt").read_text() == "één 2"
    assert [call["tool"] for call in trial.trace.calls] == ["write", "read", "edit", "exec"]
    failed = trial.trace.of_type("tool_result")[1]
    assert "No such file" in failed["result"] and failed["status"] == (500 if api == MESSAGES else 200)
    assert trial.trace.reply == "Starting.\nIt says één 2."


async def test_basic_shortens_a_history_that_the_model_refuses(model):
    def step(request):
        is_too_long = len("".join(request.results)) > 25_000
        return (
            Failure(400, code="context_length_exceeded")
            if is_too_long
            else Call("exec", {"command": "seq 2000"})
        )

    model.steps = [step] * 8
    trial = await run_basic(model)
    assert trial.trace.reply == "DONE" and model.requests[-1].results[-1].endswith("2000\n")
    assert len(trial.trace.calls) == 8 and len(model.requests) == 10


async def test_basic_gives_up_on_a_provider_that_is_down(model):
    model.fail(503)
    trial = await run_basic(model, status=1)
    assert trial.calls.provider_fault and trial.calls.ended.done()


async def test_basic_fills_in_a_form(model, site, cdp_url):
    site.pages |= {
        "start": "<a href=/go/form target=_blank>Apply</a> <a href=/go/letter download=letter.txt>Get</a>",
        "form": FORM,
        "letter": "Dear all",
    }

    def until_shown(text, step):
        """A new tab or page may take its time."""

        def choose(request):
            if text in request.results[-1]:
                return step(request) if callable(step) else step
            model.steps.insert(request.turns, choose)
            return Call("browser_snapshot", {})

        return choose

    model.steps = [
        Call("browser_click", {"ref": "e99"}),
        Call("browser_navigate", {"url": site.url("/go/start")}),
        until_shown("Get", on('link "Get"', "browser_click")),
        until_shown(
            "Downloading",
            [
                Call("exec", {"command": "until [ -s downloads/letter.txt ]; do :; done"}),
                Call("browser_snapshot", {}),
            ],
        ),
        on('link "Apply"', "browser_click"),
        until_shown("Send", on('textbox "Name"', "browser_type", text="Ada")),
        on('textbox "Day"', "browser_type", text="2030-01-02"),
        on('combobox "Size"', "browser_select", options=["Large"]),
        on('button "Letter"', "browser_upload", paths=["downloads/letter.txt"]),
        on('button "Send"', "browser_click"),
        Call("browser_dialog", {"accept": True}),
        until_shown("/commit/form", Call("browser_tabs", {"action": "close", "number": 2})),
        Call("browser_screenshot", {}),
        lambda request: Failure(400, "No pictures.") if "image/jpeg" in json.dumps(request.body) else "Sent.",
    ]
    trial = await run_basic(model, CLAWJURY_CDP_URL=cdp_url)
    (sent,) = [request.body for request in site.requests if request.path == "/commit/form"]
    assert re.findall(rb"\r\n\r\n(.*)\r\n", sent) == [b"Ada", b"2030-01-02", b"l", b"Dear all"]
    results = "\n".join(event["result"] for event in trial.trace.of_type("tool_result"))
    assert results.count("Error") == 1 and "no element has the ref" in results and "is open: Sure?" in results
    assert trial.trace.reply == "Sent." and "No pictures." in trial.messages[-2]["errorMessage"]


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("delete", "{}", "there is no tool"),
        ("read", '{"path": ', "Invalid JSON"),
        ("write", '{"path": "a"}', "content: Missing"),
        ("read", '{"path": "/dev/null"}', "not an ordinary file"),
        ("read", '{"path": "twice", "offset": 9}', "offset must be"),
        ("edit", '{"path": "twice", "old_text": "a", "new_text": "b"}', "occurs 2 times"),
        ("exec", '{"command": "echo no >&2; exit 3"}', "no\n\n[exit status 3]"),
        ("exec", '{"command": "tail -f /dev/null", "timeout": 0}', "ran for more than"),
        ("exec", '{"command": "head -c 17M /dev/zero; tail -f /dev/null"}', "printed too much"),
    ],
)
async def test_a_tools_error_is_a_short_result(name, arguments, said):
    Path("twice").write_text("aa")
    result = await Toolbox(*files.TOOLS).run(name, arguments)
    assert result.is_error and said in result.text and len(result.text) < MAX_RESULT + 100


def test_a_long_file_is_read_in_parts():
    Path("long").write_text(whole := "".join(f"line {number}\r\n" for number in range(9000)))
    parts, offset = [], "1"
    while offset:
        part, _, more = files.read("long", int(offset)).partition("[more: continue with offset=")
        parts.append(part)
        offset = more.partition(",")[0]
    assert "".join(parts) == whole and max(map(len, parts)) <= MAX_RESULT


@pytest.mark.parametrize(("said", "got"), [(10, 20_000), (20_000, 10)])
def test_history_stays_bounded_and_keeps_the_latest_result(said, got):
    kept = history.History()
    for _ in range(60):
        kept.add(Turn([{"content": "s" * said}], "", [], [(None, Result("r" * got))]))
        assert (
            len(str(kept.turns)) < 1.1 * history.MAX_SIZE and kept.turns[-1].results[0][1].text == "r" * got
        )


def run_random(seed, *arguments, **more):
    command = [sys.executable, "-m", "clawjury.agents.random_agent", seed]
    subprocess.run(command, env=environment(*arguments, **more), check=True, capture_output=True)


def test_random_writes_the_named_files_by_its_seed():
    for workspace, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        run_random(seed, "Turn in.csv into `workspace/out/sum.json`, not ../outside.txt.", workspace)
    first, again, other = (Path(workspace, "out/sum.json").read_text() for workspace in "abc")
    assert first == again != other and not Path("outside.txt").exists()


async def test_random_clicks_around(site, cdp_url, monkeypatch):
    monkeypatch.setattr(random_agent, "ACTIONS", 3)
    site.pages["start"] = "<a href=/commit/clicked>Go</a>"
    await random_agent.browse(cdp_url, f"Visit {site.url('/go/start')}.", ["word"], Random(0))
    assert site.commits == {"clicked"}
