"""OpenAI's Codex CLI."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

from clawjury.runtimes.launching import (
    MCP_SERVER,
    PLAYWRIGHT_MCP,
    PROVIDER,
    TOKEN_VARIABLE,
    browser_server,
    reading,
)
from clawjury.runtimes.recipe import RESPONSES, Installed, Launch, Needs, Recipe, Setting
from clawjury.sandbox import HOME


@dataclass(frozen=True)
class Codex(Recipe):
    version: str = "0.177.4"

    name = "codex"
    apis = (RESPONSES,)
    tool_names: ClassVar = {
        "exec_command": "exec",
        "shell": "exec",
        "shell_command": "exec",
        "write_stdin": "process",
    }

    @property
    def needs(self) -> Needs:
        return Needs(npm=(f"@openai/codex@{self.version}", PLAYWRIGHT_MCP))

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        config: dict[str, Any] = {
            "model": setting.model,
            "model_provider": PROVIDER,
            f"model_providers.{PROVIDER}.name": PROVIDER,
            f"model_providers.{PROVIDER}.base_url": setting.openai_url,
            f"model_providers.{PROVIDER}.env_key": TOKEN_VARIABLE,
            f"model_providers.{PROVIDER}.wire_api": "responses",
            # The provider would search for it, which is a way out of the sandbox.
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "otel.metrics_exporter": "none",
            "features.plugins": False,
        }
        if setting.cdp_url:
            program, *arguments = browser_server(installed, setting)
            server = {"command": program, "args": arguments, "required": True, "startup_timeout_sec": 120}
            config |= {f"mcp_servers.{MCP_SERVER}.{key}": value for key, value in server.items()}
        # These values read the same in JSON and in TOML.
        toml = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in config.items())
        codex = [str(installed.node), str(installed.modules / "@openai/codex/bin/codex.js")]
        options = ["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        return Launch(
            reading(setting.instruction_file, *codex, "exec", *options, "-"),
            {TOKEN_VARIABLE: setting.token},
            {f"{HOME}/.codex/config.toml": toml.encode()},
        )
