"""The manual's commands exist, those that need no key or download run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from clawjury.cli import app
from tests.support.cli import clawjury

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bench/*.md")])


def commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S):
        yield from (
            line for line in block.replace("\\\n", "").splitlines() if re.match(r"(\w+=\S+ )*clawjury ", line)
        )


def test_every_verb_and_option_of_the_examples_exists():
    examples = [line for page in PAGES for line in commands(page) if "clawjury serve" not in line]
    unknown = []
    for line in examples:
        words, command = shlex.split(line, comments=True), typer.main.get_command(app)
        words = [word.strip("[]") for word in words[words.index("clawjury") + 1 :]]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        unknown += [(line, word) for word in words if word.startswith("-") and word not in known]

    assert len(examples) > 50 and not unknown


@pytest.mark.parametrize("page", ["results.md", "suites.md", "limits.md"])
def test_the_examples_that_need_no_key_run(page):
    for name, agent in (("a", "nop"), ("b", "oracle")) if page == "results.md" else ():
        clawjury(
            "run", "demo", "-i", "summarise-log", "-i", "archive-logs", "-a", agent, "-o", f"jobs/{name}"
        )
    lines = [line.replace("-a basic -m MODEL", "-a oracle") for line in commands(ROOT / "docs" / page)]
    settings = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    done = subprocess.run(["sh", "-exc", "\n".join(lines)], env=settings, capture_output=True, text=True)

    assert lines and done.returncode == 0, done.stderr


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists():
                broken.append((page.name, link))
            elif anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                if anchor not in {
                    re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
                }:
                    broken.append((page.name, link))

    assert not broken
