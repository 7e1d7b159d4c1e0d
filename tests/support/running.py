"""A job in the background, whose processes a test can find and kill. Only that job's own are touched."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.cli import COMMAND, eventually
from tests.support.tasks import SCRIPTED


class RunningJob:
    def __init__(self, arguments, env=None):
        self.command = psutil.Popen(
            [*COMMAND, *map(str, arguments), "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self._seen = set()

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self.command.children(recursive=True))
        return sorted(filter(is_alive, self._seen), key=lambda process: process.pid)

    def find(self, word):
        """The newest process with the word in its command line. Chromium's helpers go by `--type=` alone."""

        def has_word(process):
            with suppress(psutil.Error):
                line = " ".join(process.cmdline())
                return word in line and ("--type=" in word) == ("--type=" in line)

        return eventually(lambda: list(filter(has_word, self.processes())))[-1]

    def finish(self, seconds=120):
        """The exit status and the report, once no process of the job is left."""
        self.processes()
        output, self.errors = self.command.communicate(timeout=seconds)
        eventually(lambda: not self.processes(), 15)
        return self.command.returncode, json.loads(output) if output else None


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def running_job(*options, arguments=None, env=None):
    job = RunningJob(arguments or ["run", "suite", "-o", "job", *SCRIPTED, *options], env)
    try:
        yield job
    finally:
        for process in (*job.processes(), job.command):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        job.command.wait()
