"""Anthropic's Claude Code."""

from dataclasses import dataclass
from typing import ClassVar

from clawjury.runtimes.launching import (
    MCP_SERVER,
    NPM_PLATFORM,
    PLAYWRIGHT_MCP,
    as_json,
    browser_server,
    reading,
)
from clawjury.runtimes.recipe import MESSAGES, Installed, Launch, Needs, Recipe, Setting
from clawjury.sandbox import HOME

_SERVERS = f"{HOME}/.claude/mcp.json"
# Side calls and subagents would otherwise ask for other models.
_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL",
)  # fmt: skip


@dataclass(frozen=True)
class ClaudeCode(Recipe):
    version: str = "2.1.358"

    name = "claude-code"
    apis = (MESSAGES,)
    tool_names: ClassVar = {
        "Bash": "exec",
        "Read": "read",
        "Write": "write",
        "Edit": "edit",
        "WebFetch": "web_fetch",
    }

    @property
    def needs(self) -> Needs:
        return Needs(npm=(f"@anthropic-ai/claude-code@{self.version}", PLAYWRIGHT_MCP))

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        servers = {}
        if setting.cdp_url:
            program, *arguments = browser_server(installed, setting)
            servers[MCP_SERVER] = {"command": program, "args": arguments}
        claude = installed.modules / f"@anthropic-ai/claude-code-{NPM_PLATFORM}/claude"
        options = [
            "--print",
            "--output-format=stream-json",
            "--verbose",
            "--permission-mode=bypassPermissions",
        ]
        # The provider would search for it, which is a way out of the sandbox.
        options += ["--disallowed-tools=WebSearch", "--strict-mcp-config", f"--mcp-config={_SERVERS}"]
        environment = dict.fromkeys(_MODEL_VARIABLES, setting.model) | {
            "ANTHROPIC_BASE_URL": setting.base_url,
            "ANTHROPIC_API_KEY": setting.token,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # Deferred tools need the provider's support, and finding one would count as a step.
            "ENABLE_TOOL_SEARCH": "false",
        }
        files = {_SERVERS: as_json({"mcpServers": servers})}
        return Launch(reading(setting.instruction_file, claude, *options), environment, files)
