"""Seven small fictional sites and a suite of tasks on them, for trying clawjury without the internet."""

from collections.abc import Iterable
from pathlib import Path

__all__ = ["DOMAIN", "SUITE"]

DOMAIN = "demo.test"
"""The sites are served at `http://NAME.demo.test/`, and their index at `http://demo.test/`."""

SUITE: Path = Path(__file__).parent / "suite"
"""The demo tasks in ClawBench format, one folder each, with a reference solution."""


def hosts(sites: Iterable[str]) -> bool:
    """Whether any of the sites is a demo site."""
    return any(f".{site}".endswith(f".{DOMAIN}") for site in sites)
