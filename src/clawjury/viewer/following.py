"""A server's jobs in the viewer: results are followed, and evidence is fetched when a trial is opened."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from clawjury import jobs
from clawjury.errors import ClawjuryError
from clawjury.remote import Server
from clawjury.v1.trial_pb2 import TrialId
from clawjury.viewer.catalogue import REST_FACTOR, Catalogue, Job

_LEAST_REST_SECONDS = 2


class ServerCatalogue(Catalogue):
    def __init__(self, server: Server, names: Sequence[str]) -> None:
        """With no names, all the jobs that the token may read."""
        self._server, self._names = server, names
        self._seals: dict[str, int] = {}  # Of the jobs that were not running when they were read.
        self._fetching = threading.Lock()
        super().__init__([server.results(name) for name in names])
        if not names:
            self._refresh()

    def follow(self) -> None:
        def keep_up() -> None:
            cost = 0.0
            while True:
                time.sleep(max(_LEAST_REST_SECONDS, REST_FACTOR * cost))
                began = time.monotonic()
                # The pages go on showing what was last read.
                with suppress(ClawjuryError, OSError):
                    self._refresh()
                cost = min(time.monotonic() - began, 10)

        threading.Thread(target=keep_up, daemon=True).start()

    def fetch(self, job: Job, planned: TrialId) -> None:
        with self._fetching:
            for run in job.report.folder.runs(planned):
                self._server.update(job.root.name, job.root, jobs.trial_path(run))

    def _refresh(self) -> None:
        wanted = [job for job in self._server.jobs() if job.name in self._names or not self._names]
        for job in wanted:
            if job.running or self._seals.get(job.name) != job.seals:
                with self._fetching:
                    self._server.results(job.name)
                self._seals[job.name] = 0 if job.running else job.seals
        self._sources = [self._server.cache / job.name for job in wanted]
