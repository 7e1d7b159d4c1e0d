"""Writes small checkouts of scenarios."""

import json
import textwrap
from pathlib import Path

import yaml


def write_files(folder, files):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return Path(folder)


def write_scenario(root, name="one", checker=None, seed=None, **fields):
    required = {
        "id": name,
        "dimension": "planning",
        "benchmark_group": "intelligence",
        "execution_mode": "live",
    }
    if checker:
        write_files(root, {f"custom_checks/{name}.py": textwrap.dedent(checker)})
        required["custom_check"] = f"{name}.py"
    if seed:
        write_files(Path(root, "datasets", name), seed)
        required["workspace_seed_dir"] = f"../../datasets/{name}"
    path = f"scenarios/planning/{name}.yaml"
    return write_files(root, {path: yaml.safe_dump(required | fields, allow_unicode=True)}) / path


def call(tool, **arguments):
    return {"type": "tool_call", "tool": tool, "args": arguments}
