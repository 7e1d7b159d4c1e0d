"""IronClaw and NanoClaw have no package. These run against stand-ins written from their source."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.agents import EXAMPLES, SOLVE_LOG, harness_environment, model_options
from tests.support.cli import clawjury_json
from tests.support.model import Call, ScriptedModel
from tests.support.running import running_job

STAND_INS = Path(__file__).parent / "support/stand_ins"
NANOCLAW_HARNESS = [sys.executable, EXAMPLES / "nanoclaw/harness.py", "."]


def calls_of(trial):
    events = json.loads(Path("job", trial["path"], "data/trace.json").read_text())["events"]
    return [(event["tool"], event["args"]) for event in events if event["type"] == "tool_call"]


def execute(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def test_ironclaw_gets_the_whole_instruction_and_its_shell_is_exec():
    with ScriptedModel([Call("builtin__shell", SOLVE_LOG.arguments)]) as model:
        agent = ["-a", f"ironclaw:{STAND_INS / 'ironclaw'}", *model_options(model)]
        [trial] = clawjury_json("run", "demo", "-i", "summarise-log", "-o", "job", *agent)["trials"]
    assert trial["score"] == 1
    assert calls_of(trial) == [("exec", SOLVE_LOG.arguments)]
    instruction = model.requests[0].history[0]["content"]
    assert "`COUNT PATH`" in instruction and "\n\n" in instruction


@pytest.fixture
def nanoclaw():
    """The listener of a NanoClaw that runs in this folder."""
    Path("data").mkdir()
    execute(
        "data/v2.db",
        """CREATE TABLE agent_groups (id, folder);
        CREATE TABLE messaging_group_agents (messaging_group_id, agent_group_id);
        CREATE TABLE messaging_groups (id, channel_type);
        INSERT INTO messaging_groups VALUES ('mg-1', 'cli')""",
    )
    with socket.create_server("data/cli.sock", family=socket.AF_UNIX) as listener:
        listener.settimeout(120)
        yield listener


def take_a_turn_as_nanoclaw():
    [workspace] = Path("groups").glob("*/workspace")
    subprocess.run(SOLVE_LOG.arguments["command"], shell=True, cwd=workspace, check=True)
    call = {"type": "tool_use", "id": "call-1", "name": "Bash", "input": SOLVE_LOG.arguments}
    result = {"type": "tool_result", "tool_use_id": "call-1", "content": ""}
    entries = [
        {"type": role, "message": {"content": [block]}}
        for role, block in [("assistant", call), ("user", result)]
    ]
    sessions = Path("data/v2-sessions/ag-1")
    for folder in (project := sessions / ".claude-shared/projects/-workspace-agent", sessions / "session-1"):
        folder.mkdir(parents=True)
    (project / "1.jsonl").write_text("\n".join([*map(json.dumps, entries), '{"type": "assis']))
    execute(
        sessions / "session-1/outbound.db",
        "CREATE TABLE processing_ack (message_id, status); INSERT INTO processing_ack VALUES ('1', 'completed')",
    )


def test_nanoclaw_is_scored_and_its_agent_is_removed(nanoclaw):
    with running_job(arguments=["run", "demo", "-i", "summarise-log", "-a", "external", "-o", "job"]) as job:
        variables = harness_environment(job) | {"PATH": f"{STAND_INS}:{os.environ['PATH']}"}
        harness = subprocess.Popen(NANOCLAW_HARNESS, env=variables)
        with nanoclaw.accept()[0] as chat, chat.makefile() as lines:
            assert "failing.txt" in json.loads(lines.readline())["text"]
            chat.sendall(b'{"text": "I am on it."}\n')
            take_a_turn_as_nanoclaw()
            assert harness.wait() == 0
        [trial] = job.finish()[1]["trials"]
    assert trial["score"] == 1
    assert calls_of(trial) == [("exec", SOLVE_LOG.arguments)]
    assert Path("docker.log").read_text().endswith("stop -t 1 container-1\n")
    assert not list(Path("groups").iterdir())


def test_no_task_goes_to_the_users_own_nanoclaw_agent(nanoclaw):
    execute("data/v2.db", "INSERT INTO messaging_group_agents VALUES ('mg-1', 'theirs')")
    done = subprocess.run(NANOCLAW_HARNESS, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Another agent listens" in done.stderr
