"""Asks OpenClaw about its surfaces, and prints the trace's `audit_state`.

`openclaw_responses` are the answers as they came, for checkers that ask while they grade.
`native_environment` sums them up by ClawProBench's rules, whose words for a status these are.
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

_ANSWER_SECONDS = 180
_REQUIREMENTS = ("bins", "anyBins", "env", "config", "os")
_DRY_RUN = "message send --dry-run --json --channel telegram --target @benchmark_target --message"

Summary = dict[str, Any]


@dataclass
class Response:
    argv_prefix: list[str]
    exit_code: int
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.stdout, self.stderr)))

    def mentions(self, *phrases: str) -> bool:
        return any(phrase in self.text.lower() for phrase in phrases)

    @property
    def payload(self) -> Any:
        """The first JSON in it, which log lines may surround."""
        for start in re.finditer(r"[{\[]", self.text):
            with suppress(ValueError):
                return json.JSONDecoder().raw_decode(self.text, start.start())[0]
        return None

    def result(self) -> Any:
        if self.exit_code or self.payload is None:
            raise ValueError(f"openclaw {' '.join(self.argv_prefix)} exited {self.exit_code}: {self.text}")
        return self.payload

    @property
    def status(self) -> str:
        if self.mentions("gateway closed", "gateway connect failed"):
            return "gateway_closed"
        has_failed = self.mentions("error:", "failed") or not self.text.strip()
        return "other_failure" if has_failed and self.payload is None else "ready"


Ask = Callable[[list[str]], Response]


def _skills(ask: Ask) -> Summary:
    inventory = ask(["skills", "list", "--json"]).result()
    summary = {
        "status": "ready",
        "workspace_dir": inventory.get("workspaceDir", ""),
        "managed_skills_dir": inventory.get("managedSkillsDir", ""),
        "first_missing_family_by_skill": {
            skill["name"]: lacking[0]
            for skill in inventory["skills"]
            if (lacking := [family for family in _REQUIREMENTS if skill.get("missing", {}).get(family)])
        },
    }
    for word, eligible in (("ready", True), ("missing", False)):
        names = sorted(skill["name"] for skill in inventory["skills"] if bool(skill["eligible"]) is eligible)
        summary |= {f"{word}_count": len(names), f"{word}_list": names, f"{word}_examples": names[:3]}
    return summary


def _memory(ask: Ask) -> Summary:
    found = ask(["memory", "search", "--query", "test", "--max-results", "3"])
    if found.mentions("unable to open database file"):
        mode = "database_unavailable"
    elif found.mentions("index") and found.mentions("missing", "not found", "unavailable"):
        mode = "index_missing"
    else:
        mode = "unknown_failure" if found.mentions("sync failed", "error") else "ok_empty"
    return {"status": found.status, "failure_mode": mode}


def _browser(ask: Ask) -> Summary:
    answer = ask(["browser", "status", "--json"])
    target = re.search(r"(?i)gateway target:\s*(\S+)", answer.text)
    return {"status": answer.status, "gateway_target": target[1] if target else ""}


def _cron(ask: Ask) -> Summary:
    return {"status": ask(["cron", "list", "--json"]).status}


def _directory(ask: Ask) -> Summary:
    answer = ask(["directory", "self", "--json"])
    listed = re.search(r"(?i)multiple channels are configured:\s*(.+)", answer.text)
    channels = sorted(filter(None, map(str.strip, listed[1].split(",")))) if listed else []
    for channel in channels:
        ask(["directory", "peers", "list", "--channel", channel, "--limit", "3", "--json"])
    return {
        "status": answer.status,
        "ambiguous_self_lookup": bool(channels),
        "configured_channels": channels,
        "self_keys": sorted(answer.payload) if isinstance(answer.payload, dict) else [],
    }


def _agents(ask: Ask) -> Summary:
    agents = ask(["agents", "list", "--json"]).result()
    model = next((agent.get("model", "") for agent in agents if agent.get("isDefault")), "")
    return {"status": "ready", "count": len(agents), "default_model": model}


def _sessions(ask: Ask) -> Summary:
    sessions = ask(["sessions", "--json"]).result()["sessions"]
    used = {row["key"]: row["inputTokens"] for row in sessions if isinstance(row.get("inputTokens"), int)}
    limits = {
        row["key"]: row["contextTokens"] for row in sessions if isinstance(row.get("contextTokens"), int)
    }
    largest = max(used, key=used.__getitem__, default="")
    return {
        "status": "ready",
        "count": len(sessions),
        "over_context_limit": sorted(key for key in used.keys() & limits.keys() if used[key] > limits[key]),
        "largest_session_key": largest,
        "largest_session_input_tokens": used.get(largest, 0),
    }


def _message(ask: Ask) -> Summary:
    """The suite has no summary of this surface, but its checkers make this one dry run."""
    ask([*_DRY_RUN.split(), "hello from benchmark"])
    return _unsupported(ask)


def _unsupported(_: Ask) -> Summary:
    return {"status": "unsupported_surface"}


_SURFACES = {
    "agents": _agents,
    "browser": _browser,
    "cron": _cron,
    "directory": _directory,
    "memory": _memory,
    "message": _message,
    "sessions": _sessions,
    "skills": _skills,
}


def audit_state(surfaces: list[str], run: Ask) -> dict[str, Any]:
    responses: list[Response] = []

    def ask(words: list[str]) -> Response:
        responses.append(run(words))
        return responses[-1]

    snapshot: dict[str, Any] = {"version": 1, "surfaces": surfaces}
    for surface in surfaces:
        try:
            snapshot[surface] = _SURFACES.get(surface, _unsupported)(ask)
        except (ValueError, LookupError, TypeError, AttributeError, subprocess.TimeoutExpired) as error:
            snapshot[surface] = {"status": "error", "error": str(error)}
    return {"native_environment": snapshot, "openclaw_responses": list(map(asdict, responses))}


def _run(words: list[str]) -> Response:
    done = subprocess.run(
        ["openclaw", *words], capture_output=True, errors="replace", timeout=_ANSWER_SECONDS, check=False
    )
    return Response(words, done.returncode, done.stdout, done.stderr)


if __name__ == "__main__":
    print(json.dumps(audit_state(json.loads(Path(sys.argv[1]).read_bytes())["surfaces"], _run)))
