"""Names and launches. `tests/runtimes` runs the real runtimes."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from clawjury import runtimes
from clawjury.errors import InputError
from clawjury.runtimes import Installed, Setting
from clawjury.sandbox import HOME
from clawjury.v1.task_pb2 import TaskKind

AGENTS = [
    name.replace("COMMAND", "my-agent --acp").replace("PATH", "/opt/ironclaw") for name in runtimes.NAMES
]
INSTALLED = Installed(Path("/opt/runtime"), "digest", [], Path("/opt/node"))
SETTING = Setting(
    kind=TaskKind.TASK_KIND_WORKSPACE,
    instruction_file="/run/clawjury/instruction.md",
    workspace="/workspace",
    model="some-model",
    api_type="openai-responses",
    base_url="http://127.0.0.1:8099",
    token="the-trials-token",
    time_limit=60,
)
CDP_URL = "http://127.0.0.1:9222"


def settings(recipe):
    for kind in recipe.kinds:
        for api in recipe.apis:
            cdp_url = CDP_URL if kind == TaskKind.TASK_KIND_BROWSER else ""
            yield replace(SETTING, kind=kind, api_type=api, cdp_url=cdp_url)


@pytest.mark.parametrize("name", ["oracle", "basic", "", "OpenClaw", "codex:x", "acp@1.0.0"])
def test_other_agents_have_no_recipe(name):
    assert runtimes.find(name) is None


def test_a_version_replaces_the_pinned_one():
    assert "openclaw@2026.9.1-beta.2" in runtimes.find("openclaw@2026.9.1-beta.2").needs.npm
    assert runtimes.find("hermes@0.18.2").needs.pypi == ("hermes-agent[anthropic]==0.18.2",)


def test_a_command_may_hold_the_signs_that_split_names():
    assert runtimes.find("acp:run agent@2 --at http://host").command == "run agent@2 --at http://host"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        *((f"codex@{version}", "exact version") for version in ("", "latest", "^1.0.0", "1.0", "1.0.0/../x")),
        ("codex@npm:other@1.0.0", "exact version"),
        ("browser-use@1.0.12", "before 1.0"),
        ("acp", "command"),
        ("acp: ", "command"),
        ("ironclaw", "path"),
    ],
)
def test_a_bad_name_is_explained(name, complaint):
    with pytest.raises(InputError, match=complaint):
        runtimes.find(name)


@pytest.mark.parametrize("name", [name for name in AGENTS if not name.startswith("acp:")])
def test_a_launch_leads_to_the_gateway_and_keeps_the_token_off_the_command_line(name):
    recipe = runtimes.find(name)
    for setting in settings(recipe):
        launch = recipe.launch(INSTALLED, setting)
        told = "\n".join([*launch.environment.values(), *map(bytes.decode, launch.files.values())])
        assert all(part in told for part in (setting.base_url, setting.token, setting.model))
        assert (CDP_URL in told) == bool(setting.cdp_url)
        assert setting.token not in " ".join(launch.command) + repr(launch) + repr(setting)
        # Anywhere else, the agent's link could lead the probe's files astray, or they would be graded.
        assert all(path.startswith(f"{HOME}/") for path in launch.files)


def test_codex_reads_any_model_name_back_from_its_toml():
    model = 'org/"模型"\\v1 🙂'
    launch = runtimes.find("codex").launch(INSTALLED, replace(SETTING, model=model, cdp_url=CDP_URL))
    config = tomllib.loads(launch.files[f"{HOME}/.codex/config.toml"].decode())
    assert config["model"] == model
    assert CDP_URL in config["mcp_servers"]["browser"]["args"]


def test_only_a_native_scenario_on_openclaw_is_probed():
    native = replace(SETTING, labels={"source": "openclaw_native", "surfaces": "skills,cron"})
    openclaw = runtimes.find("openclaw")
    assert [name for name in AGENTS if runtimes.find(name).probe(INSTALLED, native)] == ["openclaw"]
    assert openclaw.probe(INSTALLED, SETTING) is None
    probe = openclaw.probe(INSTALLED, native)
    assert probe.state == openclaw.launch(INSTALLED, native).state != ""
    plans = [json.loads(content) for path, content in probe.files.items() if path.endswith(".json")]
    assert {"surfaces": ["cron", "skills"]} in plans
