"""NanoClaw as an external harness, for workspace tasks and scenarios.

    clawjury run demo -i summarise-log -a external -n 1
    CLAWJURY_HARNESS_ADDRESS=... CLAWJURY_HARNESS_TOKEN=... python harness.py NANOCLAW_CHECKOUT

NanoClaw has to be running in that checkout, and uses the model that it was set up with. Each trial gets an
agent of its own. Written from the source of NanoClaw 2.0.64, and run only against a stand-in.
"""

import argparse
import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import uuid
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from clawjury import runtimes
from clawjury.errors import ClawjuryError
from clawjury.harness import HarnessFailure, Trial, trials

# NanoClaw's agents are Claude Code.
TOOL_NAMES = runtimes.find("claude-code").tool_names
PREFACE = "The task's workspace is the folder /workspace/agent/workspace. Work there.\n\n"
CLI_AGENTS = """SELECT 1 FROM messaging_group_agents
    JOIN messaging_groups ON messaging_groups.id = messaging_group_id WHERE channel_type = 'cli'"""
ENDED = "SELECT status FROM processing_ack WHERE status != 'processing'"


def query(database: Path, sql: str, *values: str) -> list[tuple]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql, values).fetchall()


def run(checkout: Path, *command: str) -> str:
    return subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, text=True, check=True).stdout


def stop_containers(checkout: Path, name: str) -> None:
    if running := run(checkout, "docker", "ps", "--quiet", f"--filter=name=nanoclaw-v2-{name}-").split():
        run(checkout, "docker", "stop", "-t", "1", *running)


def outcome(sessions: Path) -> str:
    """A reply may come in the middle of a turn. Only this acknowledgement marks its end."""
    for database in sessions.glob("*/outbound.db"):
        # The container may be writing it.
        with suppress(sqlite3.OperationalError):
            for (status,) in query(database, ENDED):
                return status
    return ""


def report(trial: Trial, transcript: Path) -> None:
    for line in transcript.read_bytes().splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # Stopping the container may cut the last line.
        content = entry.get("message", {}).get("content")
        for block in content if isinstance(content, list) else []:
            if block["type"] == "tool_use":
                trial.tool_call(TOOL_NAMES.get(block["name"], block["name"]), block["input"], block["id"])
            elif block["type"] == "tool_result":
                result = block.get("content", "")
                text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
                trial.tool_result(block["tool_use_id"], text, ok=not block.get("is_error"))
            elif block["type"] == "text" and entry["type"] == "assistant":
                trial.say(block["text"])


def work(trial: Trial, checkout: Path) -> None:
    name, data = f"clawjury-{uuid.uuid4().hex}", checkout / "data"
    script = ["pnpm", "exec", "tsx"]
    with ExitStack() as afterwards:
        run(checkout, *script, "scripts/init-cli-agent.ts", "--display-name", "Evaluator", "--folder", name)
        afterwards.callback(run, checkout, *script, "scripts/delete-cli-agent.ts", "--folder", name)
        [(group,)] = query(data / "v2.db", "SELECT id FROM agent_groups WHERE folder = ?", name)
        sessions, folder = data / "v2-sessions" / group, checkout / "groups" / name / "workspace"
        shutil.copytree(trial.workspace, folder, symlinks=True)
        try:
            with socket.socket(socket.AF_UNIX) as chat:
                chat.connect(str(data / "cli.sock"))
                chat.sendall(json.dumps({"text": PREFACE + trial.instruction}).encode() + b"\n")
                while not (status := outcome(sessions)) and not trial.stopped.wait(0.2):
                    pass
        finally:
            stop_containers(checkout, name)
        shutil.rmtree(trial.workspace)
        trial.workspace.mkdir()
        # A link that the agent put in its place would lead to this machine's files.
        if not folder.is_symlink() and folder.is_dir():
            shutil.copytree(folder, trial.workspace, symlinks=True, dirs_exist_ok=True)
        for transcript in sorted(sessions.glob(".claude-shared/projects/**/*.jsonl")):
            report(trial, transcript)
    if status == "failed":
        raise RuntimeError("NanoClaw gave up on the message")


def main(checkout: Path) -> None:
    if not (checkout / "data/cli.sock").is_socket():
        sys.exit(f"NanoClaw is not running in {checkout}: there is no data/cli.sock")
    if query(checkout / "data/v2.db", CLI_AGENTS):
        sys.exit("Another agent listens on NanoClaw's CLI channel, and would get every task: remove it")
    for trial in trials():
        with trial:
            if trial.assignment.cdp_url:
                raise HarnessFailure("NanoClaw has no setting for a browser that is not its own")
            try:
                work(trial, checkout)
            except (OSError, sqlite3.Error, subprocess.CalledProcessError) as error:
                raise HarnessFailure(f"cannot drive NanoClaw: {error}") from error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a clawjury job's trials on NanoClaw.")
    parser.add_argument("checkout", type=Path, help="the folder in which NanoClaw runs")
    try:
        main(parser.parse_args().checkout.resolve())
    except ClawjuryError as error:
        sys.exit(str(error))
