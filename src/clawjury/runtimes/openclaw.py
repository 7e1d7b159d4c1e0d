"""OpenClaw, with its native surfaces."""

from dataclasses import dataclass, replace
from typing import Any

from clawjury.runtimes.launching import PROVIDER, TOKEN_VARIABLE, driven, shipped, with_files, with_programs
from clawjury.runtimes.recipe import Installed, Launch, Needs, Recipe, Setting
from clawjury.sandbox.view import INTERPRETER

STATE = "/run/clawjury/state"
_GATEWAY_PORT = 18789
_GATEWAY_TOKEN = "reachable-only-in-the-sandbox"
_ENVIRONMENT = {
    "OPENCLAW_STATE_DIR": STATE,
    "OPENCLAW_CONFIG_PATH": f"{STATE}/openclaw.json",
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "OPENCLAW_OFFLINE": "1",
    "OPENCLAW_DISABLE_BONJOUR": "1",
    "OPENCLAW_NO_RESPAWN": "1",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class OpenClaw(Recipe):
    version: str = "2026.9.6"

    name = "openclaw"
    native = True

    @property
    def needs(self) -> Needs:
        return Needs(npm=(f"openclaw@{self.version}",), node=">=24.16,<25|>=26.1", scripts=("openclaw",))

    def launch(self, installed: Installed, setting: Setting) -> Launch:
        # The time limit is the trial's to keep.
        options = ["--message-file", setting.instruction_file, "--timeout", "0", "--json"]
        if _is_native(setting):
            turn = ["agent", "--agent", "main"]
        else:
            turn = ["agent", "exec", "--state-dir", STATE, "--cwd", setting.workspace]
        return _in_openclaw(installed, setting, Launch(["openclaw", *turn, *options]), is_turn=True)

    def probe(self, installed: Installed, setting: Setting) -> Launch | None:
        if not _is_native(setting):
            return None
        plan = {"surfaces": sorted(filter(None, setting.labels.get("surfaces", "").split(",")))}
        return _in_openclaw(
            installed, setting, driven(INTERPRETER, "openclaw_probe.py", plan, {}), is_turn=False
        )


def _is_native(setting: Setting) -> bool:
    from clawjury.scenarios import NATIVE  # Slow to import.

    return setting.labels.get("source") == NATIVE


def _in_openclaw(installed: Installed, setting: Setting, inner: Launch, *, is_turn: bool) -> Launch:
    """Run `inner` with OpenClaw configured and on the PATH, and for a native scenario with its Gateway up."""
    plan = {
        "is_turn": is_turn,
        "config": _config(setting),
        "gateway_port": _GATEWAY_PORT if _is_native(setting) else None,
        "command": inner.command,
    }
    outer = driven(INTERPRETER, "openclaw_host.py", plan, _ENVIRONMENT | {TOKEN_VARIABLE: setting.token})
    files, node = dict(inner.files), [str(installed.node)]
    if setting.cdp_url:
        preload, files[preload] = shipped("any_host.cjs")
        node += ["--require", preload]
    programs = {"openclaw": [*node, str(installed.modules / "openclaw/openclaw.mjs")]}
    return with_programs(with_files(replace(outer, state=STATE), files), programs)


def _config(setting: Setting) -> dict[str, Any]:
    provider = {
        "baseUrl": setting.sdk_url,
        "apiKey": f"${{{TOKEN_VARIABLE}}}",
        "api": setting.api_type,
        "models": [{"id": setting.model, "name": setting.model, "input": ["text", "image"]}],
    }
    defaults = {
        "model": {"primary": f"{PROVIDER}/{setting.model}"},
        "workspace": setting.workspace,
        # It would write its persona's files among the task's.
        "skipBootstrap": True,
        "heartbeat": {"every": "0m"},  # Like the two below, it would call the model unasked.
    }
    config: dict[str, Any] = {
        "update": {"checkOnStart": False},
        "telemetry": {"enabled": False},
        "agents": {"defaults": defaults},
        "plugins": {"entries": {"memory-core": {"config": {"dreaming": {"enabled": False}}}}},
        "skills": {"workshop": {"autonomous": {"mode": "off"}}},
        # Search by keyword: no provider of embeddings is within reach.
        "memory": {"search": {"provider": "none"}},
        "models": {
            "mode": "replace",
            "catalogRefresh": {"enabled": False},
            "providers": {PROVIDER: provider},
        },
        # Either would hide which tools were called behind a tool of its own.
        "tools": {"toolSearch": False, "codeMode": {"enabled": False}},
    }
    if _is_native(setting):
        config["gateway"] = {
            "mode": "local",
            "bind": "loopback",
            "port": _GATEWAY_PORT,
            # Without a token it would make one up for the browser, and restart.
            "auth": {"mode": "token", "token": _GATEWAY_TOKEN},
            "controlUi": {"enabled": False},
        }
    if setting.cdp_url:
        config["tools"] |= {"profile": "coding", "alsoAllow": ["browser"]}
        config["browser"] = {
            "enabled": True,
            "defaultProfile": "trial",
            "profiles": {"trial": {"cdpUrl": setting.cdp_url, "attachOnly": True}},
            # Where the browser may go is for the recorder's proxy to say.
            "ssrfPolicy": {"dangerouslyAllowPrivateNetwork": True},
        }
    return config
