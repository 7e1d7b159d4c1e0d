"""The browser-use library, before its rewrite in 1.0."""

from dataclasses import dataclass

from clawjury.errors import InputError
from clawjury.runtimes.launching import driven
from clawjury.runtimes.recipe import BROWSER, COMPLETIONS, MESSAGES, Installed, Launch, Needs, Recipe, Setting

_ENVIRONMENT = {
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_CLOUD_SYNC": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
    "BROWSER_USE_DISABLE_EXTENSIONS": "1",
}


@dataclass(frozen=True)
class BrowserUse(Recipe):
    version: str = "0.13.14"

    name = "browser-use"
    kinds = frozenset({BROWSER})
    apis = (COMPLETIONS, MESSAGES)

    def __post_init__(self) -> None:
        if not self.version.startswith("0."):
            raise InputError(f"browser-use {self.version} has another interface; choose a version before 1.0")

    @property
    def needs(self) -> Needs:
        return Needs(pypi=(f"browser-use=={self.version}",))

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        plan = {
            "instruction_file": setting.instruction_file,
            "workspace": setting.workspace,
            "cdp_url": setting.cdp_url,
            "anthropic": setting.api_type == MESSAGES,
            "model": {"model": setting.model, "base_url": setting.sdk_url, "api_key": setting.token},
        }
        return driven(installed.python, "browser_use_turn.py", plan, _ENVIRONMENT)
