"""Nous Research's Hermes agent."""

from dataclasses import dataclass
from typing import Any, ClassVar

from clawjury.runtimes.launching import NPM_PLATFORM, PROVIDER, as_json, driven, with_files, with_programs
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

_API_MODES = {COMPLETIONS: "chat_completions", RESPONSES: "codex_responses", MESSAGES: "anthropic_messages"}
_AGENT_BROWSER = f"agent-browser/bin/agent-browser-{NPM_PLATFORM}"


@dataclass(frozen=True)
class Hermes(Recipe):
    version: str = "0.19.0"

    name = "hermes"
    tool_names: ClassVar = {"terminal": "exec", "read_file": "read", "write_file": "write", "patch": "edit"}

    @property
    def needs(self) -> Needs:
        return Needs(
            npm=("agent-browser@0.41.2",),
            executables=(_AGENT_BROWSER,),
            pypi=(f"hermes-agent[anthropic]=={self.version}",),
            python=">=3.11,<3.14",
        )

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        provider = {
            "base_url": setting.sdk_url,
            "api_key": setting.token,
            "api_mode": _API_MODES[setting.api_type],
        }
        config: dict[str, Any] = {
            "model": {"provider": f"custom:{PROVIDER}", "default": setting.model},
            # Only a provider with a name may choose the Responses API.
            "providers": {PROVIDER: provider},
            "model_catalog": {"enabled": False},
            "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        }
        if setting.cdp_url:
            # Where the browser may go is for the recorder's proxy to say.
            config["browser"] = {"cdp_url": setting.cdp_url, "allow_private_urls": True}
        plan = {"instruction_file": setting.instruction_file}
        launch = driven(installed.python, "hermes_turn.py", plan, {"AWS_EC2_METADATA_DISABLED": "true"})
        programs = {
            "agent-browser": [installed.modules / _AGENT_BROWSER],
            # Unless it finds itself on the PATH, it puts its own Python before the task's.
            "hermes": [installed.python.with_name("hermes")],
        }
        return with_programs(with_files(launch, {f"{HOME}/.hermes/config.yaml": as_json(config)}), programs)
