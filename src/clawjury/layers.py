"""The five layers of a browser run, in ClawBench's layout, as they travel to a judge."""

import re
from pathlib import Path

from clawjury import archive
from clawjury.errors import InputError
from clawjury.receipts import RECEIPT

MESSAGES, VIDEO = "agent-messages.jsonl", "recording.mp4"
_LOGS = ("actions.jsonl", "requests.jsonl", MESSAGES, RECEIPT, "recording.json")
_SCREENSHOT = re.compile(r"screenshots/[\w.-]+\.png", re.ASCII)


def is_layer(name: str) -> bool:
    """`name` is relative to a run's `data/`."""
    return name in (*_LOGS, VIDEO) or bool(_SCREENSHOT.fullmatch(name))


def find(run: Path) -> dict[str, Path]:
    """The layers in a run's folder, or in its `data/`. No link is followed: an agent may have made it."""
    data = run.resolve()
    if (data / "data").is_dir() and not (data / RECEIPT).exists():
        data /= "data"
    found = {str(path.relative_to(data)): path for path in (*data.glob("*"), *data.glob("screenshots/*"))}
    return {
        name: path
        for name, path in found.items()
        if is_layer(name) and path.is_file() and path.resolve() == path
    }


def pack(run: Path) -> bytes:
    try:
        if not (found := find(run)):
            raise InputError(f"holds no browser run (no {RECEIPT} or other layer, here or in data/)")
        return archive.pack(found)
    except InputError as error:
        raise InputError(f"{run}: {error}") from error
