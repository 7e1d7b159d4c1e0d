"""NEAR AI's IronClaw, which has no package: the user names its binary. Written from the source of 1.2.0."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from clawjury.errors import InputError
from clawjury.runtimes.recipe import (
    COMPLETIONS,
    FOLDER_KINDS,
    MESSAGES,
    Installed,
    Launch,
    Needs,
    Recipe,
    Setting,
)
from clawjury.sandbox import HOME

# Its backend for each API, and the prefix of that backend's variables.
_BACKENDS = {COMPLETIONS: ("openai_compatible", "LLM"), MESSAGES: ("anthropic", "ANTHROPIC")}
# From its input it would take each line as a message of its own.
_WITH_MESSAGE = 'exec "$@" "--message=$(cat "$0")"'


@dataclass(frozen=True)
class IronClaw(Recipe):
    program: Path = Path()

    name = "ironclaw"
    kinds = FOLDER_KINDS
    apis = tuple(_BACKENDS)
    tool_names: ClassVar = {
        "builtin__shell": "exec",
        "builtin__read_file": "read",
        "builtin__write_file": "write",
        "builtin__apply_patch": "edit",
    }

    @classmethod
    def of(cls, path: str) -> Self:
        if not path:
            raise InputError(
                "ironclaw needs the path of its binary, such as -a ironclaw:/usr/local/bin/ironclaw"
            )
        return cls(program=Path(path).expanduser().resolve())

    @property
    def needs(self) -> Needs:
        return Needs(program=self.program)

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        backend, prefix = _BACKENDS[setting.api_type]
        environment = {
            "IRONCLAW_REBORN_HOME": f"{HOME}/.ironclaw",
            # The profile that asks for no approvals. The host that it opens is the sandbox.
            "IRONCLAW_REBORN_PROFILE": "local-dev-yolo",
            # Otherwise tools are called through a bridge, under whose name they would stand in the trace.
            "REBORN_TOOL_DISCLOSURE": "off",
            "LLM_BACKEND": backend,
            f"{prefix}_BASE_URL": setting.sdk_url,
            f"{prefix}_API_KEY": setting.token,
            f"{prefix}_MODEL": setting.model,
        }
        run = [str(self.program), "run", "--confirm-host-access"]
        return Launch(["/bin/sh", "-c", _WITH_MESSAGE, setting.instruction_file, *run], environment)
