"""Runs the real command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "clawjury"]
# tests/rig/run sets this, and the command reads it.
BACKEND = os.environ.get("CLAWJURY_BACKEND", "local")
IN_CONTAINERS = BACKEND != "local"
# Lets an agent's command use this Python, and so Playwright.
WITH_PYTHON = ["--mount", sys.prefix]


def clawjury(*arguments, status=0, env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env={**os.environ, **(env or {})}
    )
    assert status is None or done.returncode == status, done.stderr + done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done


def clawjury_json(*arguments, **options):
    return json.loads(clawjury(*arguments, "--json", **options).stdout)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def eventually(condition, seconds=40):
    """For what another process does without telling us."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value
