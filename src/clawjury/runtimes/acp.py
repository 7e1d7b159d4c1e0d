"""Any agent that speaks the Agent Client Protocol on its standard input and output."""

from dataclasses import dataclass
from typing import ClassVar, Self

from clawjury.errors import InputError
from clawjury.runtimes.claude_code import ClaudeCode
from clawjury.runtimes.codex import Codex
from clawjury.runtimes.hermes import Hermes
from clawjury.runtimes.launching import MCP_SERVER, PLAYWRIGHT_MCP, browser_server, driven
from clawjury.runtimes.opencode import Opencode
from clawjury.runtimes.recipe import Installed, Launch, Needs, Recipe, Setting


@dataclass(frozen=True)
class Acp(Recipe):
    version: str = "1.2.0"  # Of the protocol's library. The agent is the user's own.
    command: str = ""

    name = "acp"
    # The protocol does not say which agent it is, and these names do not clash.
    tool_names: ClassVar = {
        name: known
        for recipe in (ClaudeCode, Codex, Hermes, Opencode)
        for name, known in recipe.tool_names.items()
    }

    @classmethod
    def of(cls, command: str) -> Self:
        if not command.strip():
            raise InputError("acp needs the agent's command, such as -a 'acp:opencode acp'")
        return cls(command=command)

    @property
    def needs(self) -> Needs:
        return Needs(npm=(PLAYWRIGHT_MCP,), pypi=(f"agent-client-protocol=={self.version}",))

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        plan = {
            "command": self.command,
            "instruction_file": setting.instruction_file,
            "workspace": setting.workspace,
            "servers": {MCP_SERVER: browser_server(installed, setting)} if setting.cdp_url else {},
        }
        # It finds the model as any command does, in the trial's variables.
        return driven(installed.python, "acp_turn.py", plan, {})
