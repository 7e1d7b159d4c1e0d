"""claw-bench as NEAR-AI/clawbench packs it: a row for each task, with its folders as archives."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clawjury import archive, scratch
from clawjury.errors import InputError
from clawjury.suites import workspace
from clawjury.suites.suite import Suite

MAX_ROWS = 100_000
_TEXTS = {"task_toml": workspace.DEFINITION, "instruction": workspace.INSTRUCTION}
_COLUMNS = ["task_id", *_TEXTS, *(f"{part}_tar" for part in workspace.PARTS)]


def load(path: Path) -> Suite | None:
    """Each row becomes a task's folder, so that a checkout and its parquet file give the same tasks."""
    files = [path] * (path.suffix.lower() == ".parquet")
    if path.is_dir():
        files = sorted([*path.glob("train-*.parquet"), *path.glob("data/train-*.parquet")])
    if not files:
        return None
    with scratch.folder() as unpacked:
        folders, room = {}, workspace.MAX_SUITE_BYTES
        for file in files:
            for number, row in enumerate(_rows(file), 1):
                try:
                    folder, size = _unpack(row, unpacked)
                    if (room := room - size) < 0:
                        raise InputError(f"the suite is larger than {workspace.MAX_SUITE_BYTES >> 30} GB")
                except (InputError, OSError) as error:
                    raise InputError(f"{file}: row {number}: {error}") from error
                folders[f"{file}: row {number}: {folder.name}/"] = folder
        if not folders:
            raise InputError(f"{path}: holds no rows")
        suite = workspace.read_tasks(path.resolve().stem, folders)
    suite.hidden_paths = {file.resolve() for file in files}
    return suite


def _rows(file: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file)
        if missing := [name for name in _COLUMNS if name not in table.schema_arrow.names]:
            raise InputError(f"{file}: lacks the column {', '.join(missing)}")
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        if table.metadata.num_rows > MAX_ROWS or size > workspace.MAX_SUITE_BYTES:
            raise InputError(
                f"{file}: holds more than {MAX_ROWS} rows or {workspace.MAX_SUITE_BYTES >> 30} GB"
            )
        for batch in table.iter_batches(batch_size=16, columns=_COLUMNS):
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file}: not a readable parquet file: {error}") from error


def _unpack(row: dict[str, Any], parent: Path) -> tuple[Path, int]:
    """The task's folder, and the bytes that its archives held."""
    if wrong := [name for name, value in row.items() if not isinstance(value, str | None)]:
        raise InputError(f"{wrong[0]}: not text")
    name, size = row["task_id"] or "", 0
    if not archive.is_relative_name(name) or "/" in name:
        raise InputError(f"task_id: {name!r} cannot name a folder")
    if (folder := parent / name).exists():
        raise InputError(f"task_id: an earlier row has {name!r} too")
    folder.mkdir()
    for column, file in _TEXTS.items():
        if row[column]:
            (folder / file).write_bytes(row[column].encode())
    for part in workspace.PARTS:
        try:
            if encoded := row[f"{part}_tar"]:
                size += archive.unpack(io.BytesIO(base64.b64decode(encoded)), folder / part)
        except ValueError as error:
            raise InputError(f"{part}_tar: not base64: {error}") from error
        except InputError as error:
            raise InputError(f"{part}_tar: {error}") from error
    return folder, size
