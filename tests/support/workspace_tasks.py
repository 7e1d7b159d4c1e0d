"""Writes workspace tasks, and packs them as the parquet packaging does."""

import base64
import io
import tarfile
import textwrap
from pathlib import Path

import pyarrow.parquet

# Doing nothing earns 1 of 4.
VERIFIER = """
    import pytest

    @pytest.mark.weight(3)
    def test_answer(workspace):
        assert (workspace / "answer").read_text() == "42\\n"

    @pytest.mark.weight(1)
    def test_input_is_kept(workspace):
        assert (workspace / "input").read_text() == "6 * 7\\n"
"""
CONFTEST = """
    import pathlib, pytest

    def pytest_addoption(parser):
        parser.addoption("--workspace")

    @pytest.fixture
    def workspace(request):
        return pathlib.Path(request.config.getoption("--workspace"))
"""
_FILES = {
    "task.toml": 'domain = "math-reasoning"\nlevel = "L2"\ntimeout = 120\n',
    "instruction.md": "Work out `workspace/input` into workspace/answer.\n",
    "environment/setup.sh": 'set -e\necho "6 * 7" > "$1/input"\n',
    "solution/solve.sh": 'set -e\necho $(($(cat "$1/input"))) > "$1/answer"\n',
}


def write_files(folder, files):
    for name, text in files.items():
        if text is not None:
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return Path(folder)


def write_task(folder, verifier=VERIFIER, files=None):
    """`files` add to the usual ones or replace them, and None leaves one out."""
    return write_files(folder, {**_FILES, "verifier/test_output.py": verifier, **(files or {})})


def encoded_tar(add):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        add(tar)
    return base64.b64encode(packed.getvalue()).decode()


def row_of(task):
    row = {"task_id": task.name}
    row |= {
        "task_toml": (task / "task.toml").read_text(),
        "instruction": (task / "instruction.md").read_text(),
    }
    for part in ("environment", "verifier", "solution"):
        folder = task / part
        row[f"{part}_tar"] = encoded_tar(lambda tar, f=folder: tar.add(f, ".")) if folder.exists() else ""
    return row


def write_parquet(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return str(path)
