"""A new task is a copy of one of the demo's, which the tests keep working."""

import os
import re
from pathlib import Path

from clawjury import demo
from clawjury.errors import InputError

_SCENARIO = "overdue-invoices"
_EXAMPLES = {"browser": "cancel-subscription", "workspace": "merge-expenses", "scenario": _SCENARIO}
_SCENARIO_PARTS = (
    f"scenarios/{_SCENARIO}.yaml",
    "custom_checks/overdue_invoices.py",
    f"datasets/{_SCENARIO}/*",
    f"solutions/{_SCENARIO}/*",
)


def write(kind: str, folder: Path) -> list[Path]:
    """The task takes its folder's name. Returns the files."""
    name, example = Path(os.path.abspath(folder)).name, _EXAMPLES[kind]
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"{folder}: {name!r} cannot be a task's id; use letters, digits, dots and dashes")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty")
    root, patterns = (
        (demo.SUITE, _SCENARIO_PARTS) if kind == "scenario" else (demo.SUITE / example, ("**/*",))
    )

    def renamed(text: str) -> str:
        # Quoted, or YAML would read a name such as `001` as a number.
        text = text.replace(f"id: {example}", f'id: "{example}"')
        return text.replace("overdue_invoices.py", "check.py").replace(example, name)

    written = []
    for source in sorted(path for pattern in patterns for path in root.glob(pattern)):
        if source.is_file() and source.suffix != ".pyc":
            written.append(path := folder / renamed(str(source.relative_to(root))))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(renamed(source.read_text("utf-8")), "utf-8")
    return written
