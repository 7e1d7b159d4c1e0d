"""Writes browser tasks whose instruction is the program that the test's agent runs."""

import json
import sys
import textwrap
from pathlib import Path

import websockets

from tests.support.cli import IN_CONTAINERS, WITH_PYTHON, clawjury_json

_AGENT = Path(__file__).with_name("agent.py")
_RUN_INSTRUCTION = "exec(open(os.environ['CLAWJURY_INSTRUCTION_FILE']).read().partition('#END')[0])"
_PROGRAM = f'-u -c "from agent import *; {_RUN_INSTRUCTION}"'
if IN_CONTAINERS:
    # The image has Python and Playwright, and mounts are copied for each trial.
    _LIBRARY = Path(websockets.__file__).parent
    SCRIPTED = ["--mount", _AGENT.parent, "--mount", _LIBRARY]
    SCRIPTED += ["--agent-cmd", f"PYTHONPATH={_AGENT.parent}:{_LIBRARY.parent} python {_PROGRAM}"]
else:
    SCRIPTED = [*WITH_PYTHON, "--mount", _AGENT]
    SCRIPTED += ["--agent-cmd", f"PYTHONPATH={_AGENT.parent} {sys.executable} {_PROGRAM}"]
COMMIT = {"url_pattern": "/commit/", "method": "POST"}
PLAYWRIGHT = """
from playwright.sync_api import sync_playwright
browser = sync_playwright().start().chromium.connect_over_cdp(CDP_URL)
page = browser.contexts[0].pages[0]
"""


def write_task(name, program="pass", rule=COMMIT, *, playwright=False, **more):
    folder = Path("suite", name)
    folder.mkdir(parents=True)
    instruction = PLAYWRIGHT * playwright + textwrap.dedent(program) + "\n#END"
    task = {"instruction": instruction, "eval_schema": rule, "time_limit": 1.5, **more}
    (folder / "task.json").write_text(json.dumps(task))
    return folder


def run_suite(*options, **settings):
    """The trials by task, each with its `data` folder and its agent's `log`."""
    report = clawjury_json("run", "suite", "-o", "job", *SCRIPTED, *options, **settings)
    trials = {trial["task_id"]: trial for trial in report["trials"]}
    for trial in trials.values():
        trial["data"] = Path("job", trial["path"], "data")
        log = trial["data"] / "agent.log"
        trial["log"] = log.read_text() if log.exists() else ""
    return trials


def run_one(program, *options, rule=COMMIT, playwright=False, **settings):
    write_task("task", program, rule, playwright=playwright)
    trial = run_suite(*options, **settings)["task"]
    assert "Traceback" not in trial["log"] or trial["intercepted"], trial["log"]
    return trial
