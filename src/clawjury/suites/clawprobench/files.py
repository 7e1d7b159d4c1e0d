"""The files that a scenario names: its seed, setup script and solution, and its checker's surroundings."""

import codecs
import os
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from clawjury import archive
from clawjury.errors import InputError
from clawjury.sandbox import TASK, WORKSPACE
from clawjury.suites.clawprobench.document import Document, WorkspaceFile

SCENARIOS, CHECKERS = "scenarios", "custom_checks"
# What a checker may import or read, by its place in the checkout.
CODE_FOLDERS = (CHECKERS, "harness", "frameworks", "datasets", "fixtures")

Files = dict[str, Path | bytes]


@dataclass(frozen=True)
class Sources:
    document: Document
    folder: Path  # Of the scenario's file.
    root: Path  # Of its checkout. Nothing is taken from outside it.

    @classmethod
    def of(cls, file: Path, document: Document) -> "Sources":
        folder = file.resolve().parent
        near = [*reversed(folder.parents[:2]), folder]
        roots = [root for root in near if (root / CHECKERS / document.custom_check).exists()]
        if not document.custom_check:
            roots.reverse()
        roots += [above.parent for above in (folder, *folder.parents) if above.name == SCENARIOS]
        return cls(document, folder, roots[0] if roots else folder)

    def checker(self) -> str:
        """Its name in `code`, or nothing."""
        if not (name := self.document.custom_check):
            return ""
        if not archive.is_relative_name(name) or not (self.root / CHECKERS / name).is_file():
            raise InputError(f"custom_check: {name!r} is no file in {self.root / CHECKERS}")
        return f"{CHECKERS}/{name}"

    def code(self) -> Files:
        folders = (name for name in CODE_FOLDERS if (self.root / name).is_dir())
        return {name: file for top in folders for name, file in self._tree(self.root / top, top).items()}

    def seed(self) -> Files:
        seed_dir = self.document.workspace_seed_dir
        files = self._tree(self._find("workspace_seed_dir", seed_dir, is_folder=True)) if seed_dir else {}
        for entry in self.document.workspace_files:
            if entry.path and entry.content is not None:
                name = _inside_workspace(entry.path)
                added: Files = {name: entry.content.encode()}
            else:
                name = _inside_workspace(_destination(entry))
                source = self._find("workspace_files", entry.source)
                added = self._tree(source, name) if source.is_dir() else {name: self._regular(source)}
            for above in map(str, PurePosixPath(name).parents):
                if above in files and not (isinstance(old := files[above], Path) and old.is_dir()):
                    raise InputError(f"workspace_files: {name!r} lies below the file {above!r}")
            files = {key: file for key, file in files.items() if not f"{key}/".startswith(f"{name}/")} | added
        return files

    def setup(self) -> Files:
        """The script with what lies beside it, and a `setup.sh` that runs it in the workspace."""
        if not self.document.setup_script:
            return {}
        script = self._regular(self._find("setup_script", self.document.setup_script))
        name = f"scripts/{script.name}"
        return self._tree(script.parent, "scripts") | {
            # Bash takes a carriage return for part of a word.
            name: script.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"),
            "setup.sh": f"cd {WORKSPACE} && exec bash {shlex.quote(f'{TASK}/{name}')}\n".encode(),
        }

    def solution_folder(self) -> Path | None:
        name = self.document.solution_dir
        return self._find("solution_dir", name, is_folder=True) if name else None

    def solution(self) -> Files:
        if not (folder := self.solution_folder()):
            return {}
        if not {"solve.sh", "solve.py"} & (files := self._tree(folder)).keys():
            raise InputError(f"solution_dir: {folder} holds no solve.sh or solve.py")
        return files

    def _find(self, key: str, name: str, *, is_folder: bool = False) -> Path:
        for base in (self.folder, self.root):
            path = Path(os.path.realpath(base / name.replace("\\", "/")))
            if path.is_dir() if is_folder else path.exists():
                if not path.is_relative_to(self.root):
                    raise InputError(f"{key}: {name!r} lies outside {self.root}")
                return path
        raise InputError(f"{key}: {name!r}: no such {'folder' if is_folder else 'file or folder'}")

    def _tree(self, top: Path, prefix: str = "") -> Files:
        files: Files = {}
        pending = [(top, PurePosixPath(prefix))]
        while pending:
            folder, place = pending.pop()
            if len(files) > archive.MAX_MEMBERS or len(place.parts) >= archive.MAX_DEPTH:
                raise InputError(
                    f"{top}: more than {archive.MAX_MEMBERS} files or {archive.MAX_DEPTH} levels"
                )
            if not (entries := list(os.scandir(folder))) and place.parts:
                files[str(place)] = folder
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    files[str(place / entry.name)] = Path(entry)
                elif not entry.is_dir(follow_symlinks=False):
                    files[str(place / entry.name)] = self._regular(Path(entry))
                elif entry.name != "__pycache__":  # It would change the task's digest from run to run.
                    pending.append((Path(entry), place / entry.name))
        return files

    def _regular(self, path: Path) -> Path:
        if not (path.is_file() and path.resolve().is_relative_to(self.root)):
            raise InputError(f"{path} is neither a file nor a link to one in {self.root}")
        return path


def _destination(entry: WorkspaceFile) -> str:
    source = entry.source.replace("\\", "/")
    return entry.dest or entry.path or source.partition("fixtures/")[2] or PurePosixPath(source).name


def _inside_workspace(name: str) -> str:
    if not archive.is_relative_name(name):
        raise InputError(f"workspace_files: {name!r} lies outside the workspace")
    return str(PurePosixPath(name))
