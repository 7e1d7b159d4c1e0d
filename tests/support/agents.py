"""A job's model, and its external harnesses."""

import os
import re
import sys
from pathlib import Path

from tests.support.model import Call

EXAMPLES = Path(__file__).parents[2] / "examples"
KEY = "sk-the-providers-own-key"
SOLVE_LOG = Call(
    "exec",
    {
        "command": "grep ' 5..$' logs/access.log | cut -d' ' -f3 | cut -d'?' -f1 | sort | uniq -c | sort -rn | sed 's/^ *//' > failing.txt"
    },
)
PYTHON_HARNESS = [sys.executable, EXAMPLES / "python/harness.py"]
TYPESCRIPT_HARNESS = [
    "node",
    "--import",
    (EXAMPLES / "typescript/node_modules/tsx/dist/loader.mjs").as_uri(),
    EXAMPLES / "typescript/harness.ts",
]


def model_options(model, api="openai-completions"):
    """Each call of the scripted model, with its 100 tokens in and 20 out, costs $0.01."""
    Path("models.yaml").write_text(
        f"scripted:\n  base_url: {model.url}/v1\n  api_type: {api}\n  api_key: {KEY}\n  max_tokens: 20\n"
        "  prices: {input: 0, output: 500}\n"
    )
    return ["-m", "scripted", "--models", "models.yaml"]


def harness_environment(job):
    """The variables that a running `-a external` job prints."""
    line = next(line for line in job.command.stderr if "CLAWJURY_HARNESS" in line)
    return os.environ | dict(re.findall(r"(CLAWJURY_\w+)=(\S+)", line))
