"""opencode, in its first major version."""

from dataclasses import dataclass
from typing import Any, ClassVar

from clawjury.runtimes.launching import (
    MCP_SERVER,
    NPM_PLATFORM,
    PLAYWRIGHT_MCP,
    PROVIDER,
    as_json,
    browser_server,
    reading,
)
from clawjury.runtimes.recipe import (
    COMPLETIONS,
    MESSAGES,
    RESPONSES,
    Installed,
    Launch,
    Needs,
    Recipe,
    Setting,
)
from clawjury.sandbox import HOME

_CONFIG = f"{HOME}/opencode.json"
# All three are built into it.
_SDKS = {COMPLETIONS: "@ai-sdk/openai-compatible", RESPONSES: "@ai-sdk/openai", MESSAGES: "@ai-sdk/anthropic"}
_DISABLED = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")


@dataclass(frozen=True)
class Opencode(Recipe):
    version: str = "1.19.5"

    name = "opencode"
    tool_names: ClassVar = {"bash": "exec", "webfetch": "web_fetch", "websearch": "web_search"}

    @property
    def needs(self) -> Needs:
        return Needs(npm=(f"opencode-ai@{self.version}", PLAYWRIGHT_MCP))

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        provider = {
            "npm": _SDKS[setting.api_type],
            "options": {"baseURL": setting.openai_url, "apiKey": setting.token},
            "models": {setting.model: {"modalities": {"input": ["text", "image"], "output": ["text"]}}},
        }
        config: dict[str, Any] = {
            "model": f"{PROVIDER}/{setting.model}",
            "provider": {PROVIDER: provider},
            "enabled_providers": [PROVIDER],
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
        }
        if setting.cdp_url:
            server = {"type": "local", "command": browser_server(installed, setting), "timeout": 120_000}
            config["mcp"] = {MCP_SERVER: server}
        opencode = installed.modules / f"opencode-{NPM_PLATFORM}/bin/opencode"
        # Without a title, it would pay the model for one.
        options = ["--format=json", "--title=trial", "--dangerously-skip-permissions"]
        environment = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED}
        environment |= {"OPENCODE_CONFIG": _CONFIG, "npm_config_offline": "true"}
        command = reading(setting.instruction_file, opencode, "run", *options)
        return Launch(command, environment, {_CONFIG: as_json(config)})
