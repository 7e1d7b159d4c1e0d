"""What the parts of `python -m bench` share: a row of its table, and peers from PyPI."""

import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import platformdirs
from uv import find_uv_bin


class Row(NamedTuple):
    work: str
    against: str
    ours: float
    theirs: float
    unit: str
    target: str  # For the ratio, which is ours divided by theirs.
    met: bool


def measure(part: str, options: dict[str, object]) -> list[Row]:
    """A part's `rows` is given those of the options that it names."""
    rows = import_module(f"bench.{part}").rows
    return rows(**{name: options[name] for name in options.keys() & inspect.signature(rows).parameters})


def markdown(rows: list[Row]) -> str:
    lines = ["| Work | Against | clawjury | Theirs | Unit | Ratio | Target | Met |", "|---" * 8 + "|"]
    for work, against, ours, theirs, unit, target, met in rows:
        figures = f"{_figure(ours)} | {_figure(theirs)} | {unit} | {ours / theirs:.2f}"
        lines.append(f"| {work} | {against} | {figures} | {target} | {'yes' if met else '**no**'} |")
    return "\n".join(lines)


def peer(name: str, *requirements: str, python: str = sys.executable) -> Path:
    """The `bin` folder of an environment of the peer's own, in the user's cache. It needs the network."""
    prefix = platformdirs.user_cache_path("clawjury-bench") / name
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run(
        [*uv, "venv", "--no-project", "--allow-existing", f"--python={python}", prefix], check=True
    )
    install = [*uv, "pip", "install", "--compile-bytecode", f"--python={prefix}", *requirements]
    subprocess.run(install, check=True)
    return prefix / "bin"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
