"""Finds this machine's Chromium."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clawjury.errors import MachineError

CHROMIUM_VARIABLE = "CLAWJURY_CHROMIUM"
# The programs themselves come before the distributions' wrappers, which add flags of their own.
_CANDIDATES = (
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/opt/google/chrome/chrome",
    "chromium",
    "chromium-browser",
    "google-chrome",
)
_PLAYWRIGHT_BUILDS = ".cache/ms-playwright/chromium-*/chrome-linux*/chrome"


@dataclass(frozen=True)
class Chromium:
    program: Path
    version: str


@cache
def find_chromium() -> Chromium:
    chosen = os.environ.get(CHROMIUM_VARIABLE)
    candidates = (
        [chosen] if chosen else [*_CANDIDATES, *map(str, sorted(Path.home().glob(_PLAYWRIGHT_BUILDS))[-1:])]
    )
    for found in filter(None, map(shutil.which, candidates)):
        answer = subprocess.run([found, "--version"], capture_output=True, text=True, check=False).stdout
        # A snap cannot run inside another sandbox.
        if (version := re.search(r"\d+(\.\d+){3}", answer)) and "snap" not in answer:
            return Chromium(Path(found).resolve(), version[0])
    raise MachineError(
        f"{CHROMIUM_VARIABLE}={chosen} is not a Chromium" if chosen else "Chromium is not installed"
    )
