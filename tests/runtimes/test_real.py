"""The real runtimes, through the real command, on a scripted model."""

import json
import re
from pathlib import Path

import pytest

from clawjury import demo, runtimes
from clawjury.runtimes.launching import NPM_PLATFORM
from clawjury.v1.task_pb2 import TaskKind
from tests.runtimes.scripts import ACP, DIALECTS
from tests.support.agents import SOLVE_LOG, model_options
from tests.support.cli import clawjury, clawjury_json
from tests.support.model import Call, ScriptedModel

pytestmark = pytest.mark.timeout(1800)

NATIVE_SUITE = Path(__file__).with_name("native")
TASKS = {
    TaskKind.TASK_KIND_BROWSER: "answer-question",
    TaskKind.TASK_KIND_WORKSPACE: "summarise-log",
    TaskKind.TASK_KIND_SCENARIO: "archive-logs",
}
COMMANDS = {
    # Only the task's own Python has pytest.
    "summarise-log": f"python3 -c 'import pytest' && {SOLVE_LOG.arguments['command']}",
    "archive-logs": (demo.SUITE / "solutions/archive-logs/solve.sh").read_text().removeprefix("set -eu\n"),
}


def cases():
    """Each kind of task that a runtime takes, and each API that it speaks, at least once."""
    for agent in DIALECTS:
        recipe = runtimes.find(agent)
        tasks = [task for kind, task in TASKS.items() if kind in recipe.kinds]
        apis = ["openai-completions"] if agent == ACP else recipe.apis
        for number in range(max(len(tasks), len(apis))):
            yield agent, tasks[number % len(tasks)], apis[number % len(apis)]


def acp_options():
    """A user's ACP agent: opencode, with a configuration that reads the trial's variables."""
    installed = runtimes.install(runtimes.find("opencode"))
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": "{env:OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}"},
        "models": {"scripted": {}},
    }
    config = {"model": "gateway/scripted", "provider": {"gateway": provider}, "permission": {"bash": "ask"}}
    variables = {
        "OPENCODE": installed.modules / f"opencode-{NPM_PLATFORM}/bin/opencode",
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_DISABLE_MODELS_FETCH": 1,
        "npm_config_offline": "true",
    }
    return [
        f"--mount={installed.prefix}",
        *(f"--agent-env={name}={value}" for name, value in variables.items()),
    ]


def run(suite, agent, model, api, *options):
    """The one trial, and its trace."""
    arguments = ["-a", agent, *model_options(model, api), "-k", 1, "--time-limit", 900, "-o", "job", *options]
    [trial] = clawjury_json("run", suite, *arguments, status=None)["trials"]
    data = Path("job", trial["path"], "data")
    assert trial["score"] == 1, (trial, (data / "agent.log").read_text()[-3000:])
    return trial, json.loads((data / "trace.json").read_text())


def calls_in(trace):
    return [event for event in trace["events"] if event["type"] == "tool_call"]


@pytest.mark.parametrize(("agent", "task", "api"), list(cases()))
def test_full_marks(agent, task, api):
    dialect = DIALECTS[agent]
    steps = [dialect.shell(COMMANDS[task])] if task in COMMANDS else dialect.browsing
    with ScriptedModel(steps, in_order=agent == "browser-use") as model:
        trial, trace = run("demo", agent, model, api, "-i", task, *(acp_options() if agent == ACP else []))
    assert trial["passed"]
    assert trace["source"] == "observed"
    assert {request.api for request in model.requests} == {api}
    if task in COMMANDS:
        assert [(call["tool"], call["args"]["command"]) for call in calls_in(trace)] == [
            ("exec", COMMANDS[task])
        ]
    else:
        # On Chat Completions, browser-use has its model write each action as a JSON message.
        kind = "assistant_message" if (agent, api) == ("browser-use", "openai-completions") else "tool_call"
        actions = [event for event in trace["events"] if event["type"] == kind]
        assert len(actions) == len(steps)
        assert "1987" in json.dumps(actions[-2])


def test_an_acp_agent_that_is_not_there_is_not_scored():
    with ScriptedModel() as model:
        arguments = ["-i", "summarise-log", "-a", "acp:no-such-agent", *model_options(model)]
        [trial] = clawjury_json("run", "demo", *arguments, status=3)["trials"]
    assert (trial["status"], trial["stop_reason"]) == ("unscored", "agent_start_failed")


def test_a_native_scenario_is_scored_and_graded_again_without_openclaw(tmp_path):
    shell = DIALECTS["openclaw"].shell
    steps = [
        shell("openclaw cron add --name renew-domain --cron '0 9 1 1 *' --session main --system-event Renew"),
        shell("openclaw skills list --json | grep -c '\"eligible\": true'"),
        lambda request: Call(
            "write", {"path": "ready.txt", "content": re.match(r"\d+", request.results[-1])[0]}
        ),
    ]
    with ScriptedModel(steps) as model:
        trial, trace = run(NATIVE_SUITE, "openclaw", model, "openai-completions")
    assert [call["tool"] for call in calls_in(trace)] == ["exec", "exec", "write"]
    snapshot = trace["audit_state"]["native_environment"]
    statuses = {surface: snapshot[surface]["status"] for surface in snapshot["surfaces"]}
    assert statuses == dict.fromkeys(statuses, "ready") | {"message": "unsupported_surface"}
    answers = trace["audit_state"]["openclaw_responses"]
    # No channel is configured, so the directory has nobody to look up.
    assert [answer["argv_prefix"][0] for answer in answers if answer["exit_code"]] == ["directory"]
    assert len(answers) == 8

    Path("files").mkdir()
    Path("files/ready.txt").write_text(str(snapshot["skills"]["ready_count"]))
    evidence = ["--files", "files", "--trace", Path("job", trial["path"], "data/trace.json")]
    without_runtimes = {"XDG_CACHE_HOME": str(tmp_path / "empty")}
    assert clawjury_json("grade", NATIVE_SUITE, *evidence, env=without_runtimes)["score"] == 1
    clawjury("verify", "job")
