"""The job that a verb works on: a folder of this machine, or a job of a server with its copy here."""

import os
import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from clawjury import jobs
from clawjury.errors import InputError

if TYPE_CHECKING:
    from clawjury.remote import Server
    from clawjury.report import Report


def connect(address: str | None) -> "Server | None":
    return required(address) if address else None


@cache
def required(address: str | None) -> "Server":
    if not address:
        raise InputError("name the server: --server https://HOST:PORT, or $CLAWJURY_SERVER")
    from clawjury.remote import Server

    return Server(address)


@dataclass(frozen=True)
class Target:
    path: Path
    name: str
    server: "Server | None" = None

    @classmethod
    def here(cls, path: Path) -> "Target":
        return cls(path, path.resolve().name)

    @classmethod
    def new(cls, output: Path | None, suite: str, server: "Server | None") -> "Target":
        if output:
            if output.exists() and (not output.is_dir() or any(output.iterdir())):
                raise InputError(f"{output} exists and is not empty; `clawjury resume` continues a job")
            return cls(output, output.resolve().name, server)
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{suite}"
        if server:
            return cls(server.cache / (name := f"{stem}-{secrets.token_hex(3)}"), name, server)
        paths = (Path("jobs", stem + (f"-{n}" if n > 1 else "")) for n in count(1))
        return cls.here(next(path for path in paths if not path.exists()))

    @classmethod
    def incidental(cls, path: Path, purpose: str, server: "Server | None") -> "Target":
        """A new job whose folder's name was not chosen to be unique on a server."""
        here = cls.new(path, purpose, None)
        return cls(path, cls.new(None, purpose, server).name, server) if server else here

    @classmethod
    def to_read(cls, job: str, address: str | None) -> "Target":
        """A name on a server has no slash, so what has one is a folder."""
        if "/" in job or not (server := connect(address)):
            return cls.here(Path(job))
        return cls(server.results(job), job, server)

    @classmethod
    def to_continue(cls, job: str, address: str | None) -> "Target":
        """On a server, a folder that is a copy of the job is kept up to date."""
        if not (server := connect(address)):
            return cls.here(Path(job))
        name = Path(job).resolve().name
        target = cls(Path(job) if os.path.isfile(f"{job}/{jobs.PLAN}") else server.cache / name, name, server)
        target.fetch()
        return target

    @property
    def is_whole(self) -> bool:
        """Whether the folder has the evidence too."""
        return not self.server or self.path.parent != self.server.cache

    @property
    def argument(self) -> str:
        """Names the job in a command."""
        job = self.path if self.is_whole else self.name
        return f"{job} --server {self.server.address}" if self.server else str(job)

    def fetch(self) -> None:
        if self.server and self.is_whole:
            self.server.pull(self.name, self.path)
        elif self.server:
            self.server.results(self.name)

    def report(self) -> "Report":
        from clawjury.report import Report

        report = Report.of(self.path)
        if not self.is_whole:
            report.identity["job"] = self.name
        return report

    def page(self, report: "Report") -> str:
        """Writes the report's web page, and says where it is."""
        from clawjury.report.html import write_html

        if not self.is_whole:
            return f"clawjury view {self.argument}"
        try:
            return str(write_html(report).absolute())
        except OSError as error:
            return f"not written: {error}"
