"""File and shell tools, under the names that the suites' checkers expect."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from clawjury.agents.basic.tools import Result, ToolError, part_of

MAX_BYTES = 16 << 20  # Of a file that is read, and of a command's output.


def read(path: str, offset: int = 1) -> str:
    """Read a text file, from the line numbered offset, or list a folder."""
    if Path(path).is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in Path(path).iterdir())
        return part_of("\n".join(names), offset)
    return part_of(_bytes_of(path).decode(errors="replace"), offset)


def write(path: str, content: str) -> str:
    """Create or replace a file, and any folders above it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return f"Wrote {Path(path).write_bytes(content.encode())} bytes to {path}."


def edit(path: str, old_text: str, new_text: str) -> str:
    """Replace old_text, which must occur exactly once in the file, with new_text."""
    data, old = _bytes_of(path), old_text.encode()
    if (found := data.count(old)) != 1:
        raise ToolError(f"old_text occurs {found} times in {path}, and must occur once")
    Path(path).write_bytes(data.replace(old, new_text.encode()))
    return f"Edited {path}."


def exec(command: str, timeout: float = 120) -> Result:
    """Run a bash command in the workspace, for at most timeout seconds. Each call has a fresh shell."""
    deadline, cut = time.monotonic() + timeout, ""
    # A file, since a pipe would stay open for as long as anything that the command left running.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        while process.poll() is None:
            is_flood = os.fstat(output.fileno()).st_size > MAX_BYTES
            if is_flood or time.monotonic() > deadline:
                cut = "it printed too much" if is_flood else f"it ran for more than {timeout:g} s"
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        text = os.pread(output.fileno(), MAX_BYTES, 0).decode(errors="replace")
    ending = f"stopped: {cut}" if cut else f"exit status {process.returncode}"
    return Result(f"{text}\n[{ending}]", is_error=True) if process.returncode else Result(text)


def _bytes_of(path: str) -> bytes:
    if Path(path).stat().st_size > MAX_BYTES or not Path(path).is_file():
        raise ToolError(f"{path} is not an ordinary file of at most {MAX_BYTES >> 20} MB; use exec")
    return Path(path).read_bytes()


TOOLS = (read, write, edit, exec)
