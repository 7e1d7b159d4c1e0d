"""The parts from which recipes build a launch."""

import json
import platform
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from clawjury.runtimes.recipe import Installed, Launch, Setting
from clawjury.sandbox import HOME

PLAYWRIGHT_MCP = "@playwright/mcp@0.0.88"
MCP_SERVER = "browser"
PROVIDER = "clawjury"
TOKEN_VARIABLE = "CLAWJURY_MODEL_TOKEN"
_OURS = f"{HOME}/.clawjury"
# As npm names the packages that hold a program's build for this machine.
NPM_PLATFORM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def as_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False).encode()


def reading(file: str, *command: str | Path) -> list[str]:
    """The command, with a file as its input. An argument could be too long, or pass for an option."""
    return ["/bin/sh", "-c", 'exec "$@" < "$0"', file, *map(str, command)]


def shipped(name: str) -> tuple[str, bytes]:
    """A file in `drivers/`: its path inside the sandbox, and its content."""
    return f"{_OURS}/{name}", (Path(__file__).with_name("drivers") / name).read_bytes()


def with_files(launch: Launch, files: Mapping[str, bytes]) -> Launch:
    return replace(launch, files={**launch.files, **files})


def driven(python: Path, driver: str, plan: Mapping[str, Any], environment: Mapping[str, str]) -> Launch:
    """Run one of the programs in `drivers/`, which reads its plan from the file that it is given."""
    program, code = shipped(driver)
    files = {program: code, f"{program}.json": as_json(plan)}
    return Launch([str(python), "-I", program, f"{program}.json"], environment, files)


def with_programs(launch: Launch, programs: Mapping[str, Sequence[str | Path]]) -> Launch:
    """Put commands on the PATH under these names. The rest of the PATH is the trial's to set."""
    scripts = {
        f"{_OURS}/bin/{name}": f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'.encode()
        for name, command in programs.items()
    }
    command = ["/bin/sh", "-c", 'PATH="$0:$PATH" exec "$@"', f"{_OURS}/bin", *launch.command]
    return with_files(replace(launch, command=command), scripts)


def browser_server(installed: Installed, setting: Setting) -> list[str]:
    """An MCP server on the trial's browser, for a runtime that has no browser tool."""
    server = installed.modules / "@playwright/mcp/cli.js"
    return [
        str(installed.node),
        str(server),
        "--cdp-endpoint",
        setting.cdp_url,
        "--output-dir",
        "/tmp/browser",
    ]
