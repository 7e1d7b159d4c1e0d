"""The command behind each agent."""

import importlib.util
import sys
from pathlib import Path

from clawjury.sandbox import WORKSPACE
from clawjury.v1.job_pb2 import AgentSpec

ORACLE = "oracle"
SOLUTION = "/run/clawjury/solution"


def command(agent: AgentSpec, solution: Path) -> list[str]:
    if agent.name == ORACLE:
        if (solution / "solve.py").exists():
            return ["env", f"PYTHONPATH={_playwright_folder()}", sys.executable, f"{SOLUTION}/solve.py"]
        return ["bash", f"{SOLUTION}/solve.sh", WORKSPACE]
    return ["/bin/sh", "-c", agent.command or "true"]


def own_mounts(agent: AgentSpec) -> list[Path]:
    """Reference solutions drive the browser with clawjury's own Playwright."""
    return [Path(sys.prefix), _playwright_folder()] if agent.name == ORACLE else []


def _playwright_folder() -> Path:
    found = importlib.util.find_spec("playwright")
    assert found and found.origin
    return Path(found.origin).parent.parent
