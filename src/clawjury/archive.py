"""Tar archives, the form in which tasks and workspaces travel between services."""

import errno
import io
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import IO

from clawjury.errors import InputError
from clawjury.places import WORKSPACE

MAX_BYTES = 512 << 20
MAX_MEMBERS = 100_000
MAX_DEPTH = 100
_MAX_PATH_BYTES, _MAX_NAME_BYTES = 4000, 255
_MAX_HEADER_BYTES, _MAX_GLOBAL_HEADERS = 16 << 10, 16
_MAX_TAR_BYTES = 2 * MAX_BYTES
GZIP = b"\x1f\x8b"
_BAD_NAME = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
LIMITS = f"{MAX_BYTES >> 20} MB, {MAX_MEMBERS} files or {MAX_DEPTH} levels of folders"
# Evidence: the workspace as the agent found it, and as it left it.
SEEDED_WORKSPACE, FINAL_WORKSPACE = "seeded.tar", "workspace.tar"
CUT = "The workspace passed a limit, and only part of it was kept."
LINKS_LEFT_OUT = "Links that lead out of the workspace were left out when it was graded."


def is_relative_name(name: str) -> bool:
    """Whether `name`, joined to a folder, stays below it."""
    path = PurePosixPath(name)
    return 0 < len(path.parts) <= MAX_DEPTH and not (path.is_absolute() or ".." in path.parts or "\0" in name)


def pack(files: Mapping[str, Path | bytes], mode: int = 0o644) -> bytes:
    """Pack a task's files under the given names. Equal contents give equal bytes on any machine.

    `mode` is that of the files that are given as bytes.
    """
    if (
        sum(len(file) if isinstance(file, bytes) else file.stat().st_size for file in files.values())
        > MAX_BYTES
    ):
        raise InputError(f"its files are larger than {MAX_BYTES >> 20} MB")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, file in sorted(files.items()):
            if isinstance(file, bytes):
                _add_file(tar, name, file, mode)
            elif file.is_dir():
                _add_folder(tar, name)
            else:
                _add_file(tar, name, file.read_bytes(), _plain_mode(file.stat().st_mode))
    return packed.getvalue()


def pack_workspace(
    folder: Path,
    out: IO[bytes],
    mask: Callable[[bytes], bytes] = bytes,
    *,
    unlock: bool = True,
    exact: bool = False,
    skip: Callable[[Path], bool] | None = None,
) -> bool:
    """Pack what a finished agent left, following no link and opening no pipe. False if a limit cut it.

    With `unlock`, what the agent made unreadable is made readable first. With `exact`, files keep their
    modes and times. What `skip` is true for is left out.
    """
    room, members, whole = MAX_BYTES, 0, True
    pending, names = [(folder, 1)], set[str]()
    with tarfile.open(fileobj=out, mode="w|") as tar:
        while pending:
            parent, depth = pending.pop()
            if unlock:
                parent.chmod(0o700)
            for path in sorted(filterfalse(skip, parent.iterdir()) if skip else parent.iterdir()):
                if (members := members + 1) > MAX_MEMBERS:
                    return False
                name = os.fsdecode(mask(bytes(path.relative_to(folder))))
                # Masking may make a name too long, or the same as another.
                if depth > MAX_DEPTH or _is_too_long(folder / name) or name in names:
                    whole = False
                    continue
                names.add(name)
                status, member = path.lstat(), tarfile.TarInfo(name)
                if stat.S_ISDIR(status.st_mode):
                    _add_folder(tar, name)
                    pending.append((path, depth + 1))
                elif stat.S_ISLNK(status.st_mode):
                    member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(mask(bytes(path.readlink())))
                    tar.addfile(member)
                elif status.st_size > room:
                    whole = False
                elif stat.S_ISREG(status.st_mode):
                    room -= status.st_size
                    if unlock and not status.st_mode & stat.S_IRUSR:
                        path.chmod(status.st_mode | stat.S_IRUSR)
                    kept = (
                        (status.st_mode & 0o777, int(status.st_mtime))
                        if exact
                        else (_plain_mode(status.st_mode), 0)
                    )
                    _add_file(tar, name, mask(path.read_bytes()), *kept)
    return whole


def unpack(archive: IO[bytes], folder: Path) -> int:
    """Unpack files and folders, and refuse all else: with no links, nothing can land outside `folder`.

    Returns the size of the files.
    """
    with _members(archive) as (tar, members):
        return sum(_extract(tar, member, folder) for member in members)


def names_in(path: Path) -> set[str]:
    with path.open("rb") as archive, _members(archive) as (_, members):
        return {member.name for member in members}


def unpack_zip(archive: IO[bytes], folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """`zipfile` makes no links, keeps every name below `folder`, and reads no more than a member declares."""
    with zipfile.ZipFile(archive) as packed:
        members = [member for member in packed.infolist() if is_wanted(member.filename)]
        _check_size(sum(member.file_size for member in members), len(members))
        packed.extractall(folder, members)


def restore_workspace(archive: IO[bytes], folder: Path, *, exact: bool = False) -> list[str]:
    """Unpack what `pack_workspace` wrote. Links that lead out of the workspace are left out, and returned."""
    links, left_out = {}, []
    folder.mkdir(exist_ok=True)
    with _members(archive) as (tar, members):
        for member in members:
            if not member.issym():
                _extract(tar, member, folder)
                if exact and member.isfile():
                    (folder / member.name).chmod(member.mode & 0o777 | stat.S_IRUSR)
                    os.utime(folder / member.name, (member.mtime,) * 2)
                continue
            parent = posixpath.dirname(f"{WORKSPACE}/{member.name}")
            target = PurePosixPath(posixpath.normpath(posixpath.join(parent, member.linkname)))
            # In this form a link climbs only through real folders, so no chain of links can leave.
            relative = posixpath.relpath(target, parent)
            if target.is_relative_to(WORKSPACE) and len(os.fsencode(relative)) <= _MAX_PATH_BYTES:
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                links[member.name] = relative
            else:
                left_out.append(member.name)
        # Last, so that nothing is written through one.
        for name, relative in links.items():
            (folder / name).symlink_to(relative)
    return left_out


class _Member(tarfile.TarInfo):
    """`tarfile` reads an extended header or a map of holes into memory, whatever size it claims."""

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        is_plain = self.type in (tarfile.REGTYPE, tarfile.AREGTYPE)
        if self.type == tarfile.GNUTYPE_SPARSE or not (is_plain or 0 <= self.size <= _MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header is too large")
        if tar.offset > _MAX_TAR_BYTES or len(tar.pax_headers) > _MAX_GLOBAL_HEADERS:
            raise tarfile.ReadError("it has too many headers")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


@contextmanager
def _members(archive: IO[bytes]) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
    """Each member is checked by its header, before its content is read."""

    def checked(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        size = 0
        for count, member in enumerate(tar, 1):
            if member.size < 0 or member.issparse():
                raise tarfile.ReadError(f"{member.name!r} has holes or a negative size")
            _check_size(size := size + member.size, count)
            member.pax_headers = {}  # `tarfile` keeps every member.
            if is_relative_name(member.name):
                yield member
            elif not (member.isdir() and member.name == "."):
                raise InputError(f"the archive's member {member.name!r} lies outside its folder")

    try:
        # No other compression: `tarfile` would turn one block of bzip2 into gigabytes.
        is_gzip = archive.read(2) == GZIP
        archive.seek(0)
        with tarfile.open(fileobj=archive, mode="r|gz" if is_gzip else "r|", tarinfo=_Member) as tar:
            yield tar, checked(tar)
    except (
        tarfile.TarError,
        zlib.error,
        EOFError,
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(f"the archive is damaged: {error}") from error
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        raise InputError(f"the archive is damaged: {error}") from error


def _is_too_long(path: Path) -> bool:
    return len(bytes(path)) > _MAX_PATH_BYTES or len(os.fsencode(path.name)) > _MAX_NAME_BYTES


def _check_size(size: int, count: int) -> None:
    if size > MAX_BYTES or count > MAX_MEMBERS:
        raise InputError(f"the archive holds more than {MAX_BYTES >> 20} MB or {MAX_MEMBERS} files")


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> int:
    path = folder / member.name
    if member.isdir():
        path.mkdir(parents=True, exist_ok=True)
    elif member.isfile() and (content := tar.extractfile(member)):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(_plain_mode(member.mode))
    else:
        raise InputError(f"the archive's member {member.name!r} is neither a file nor a folder")
    return member.size


def _add_folder(tar: tarfile.TarFile, name: str) -> None:
    member = tarfile.TarInfo(name)
    member.type, member.mode = tarfile.DIRTYPE, 0o755
    tar.addfile(member)


def _add_file(tar: tarfile.TarFile, name: str, data: bytes, mode: int, mtime: int = 0) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = len(data), mode, mtime
    tar.addfile(member, io.BytesIO(data))


def _plain_mode(mode: int) -> int:
    return 0o755 if mode & stat.S_IXUSR else 0o644
