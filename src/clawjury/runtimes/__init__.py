"""Agent runtimes that clawjury installs and starts: one recipe for each."""

import re

from clawjury.errors import InputError
from clawjury.runtimes.acp import Acp
from clawjury.runtimes.browser_use import BrowserUse
from clawjury.runtimes.claude_code import ClaudeCode
from clawjury.runtimes.codex import Codex
from clawjury.runtimes.hermes import Hermes
from clawjury.runtimes.installer import install
from clawjury.runtimes.ironclaw import IronClaw
from clawjury.runtimes.openclaw import OpenClaw
from clawjury.runtimes.opencode import Opencode
from clawjury.runtimes.recipe import Installed, Launch, Recipe, Setting

__all__ = ["NAMES", "Installed", "Launch", "Recipe", "Setting", "find", "install"]

_PACKAGED = {recipe.name: recipe for recipe in (OpenClaw, Hermes, BrowserUse, Codex, ClaudeCode, Opencode)}
NAMES = (*_PACKAGED, "acp:COMMAND", "ironclaw:PATH")
# Not a range, a tag, a path or a URL, all of which the package managers would take.
_EXACT_VERSION = re.compile(r"\d+\.\d+\.\d+[0-9A-Za-z.-]*")


def find(name: str) -> Recipe | None:
    """The recipe for one of `NAMES`, or for `NAME@VERSION`. None for any other agent."""
    head, _, argument = name.partition(":")
    if head == Acp.name:
        return Acp.of(argument)
    if head == IronClaw.name:
        return IronClaw.of(argument)
    head, at, version = name.partition("@")
    if head not in _PACKAGED:
        return None
    if at and not _EXACT_VERSION.fullmatch(version):
        raise InputError(f"{name!r} needs an exact version, such as {head}@{_PACKAGED[head]().version}")
    return _PACKAGED[head](version) if at else _PACKAGED[head]()
