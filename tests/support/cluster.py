"""A server of real processes: a judge, an interceptor and any number of orchestrators, all over TLS."""

from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.access import Access, address_of
from tests.support.cli import clawjury, clawjury_json
from tests.support.running import running_job
from tests.support.stores import free_port


class Cluster:
    def __init__(self, folder, store=None, variables=(), options=()):
        (folder := Path(folder, "server").absolute()).mkdir(exist_ok=True)
        self.access, self.store = Access(folder), store or folder / "jobs"
        self.variables, self._options, self.processes = dict(variables), list(options), []
        self.judge, self.interceptor = map(self._start, ("judge", "interceptor"))
        self._options += [
            f"--judge={address_of(self.judge)}",
            f"--interceptor={address_of(self.interceptor)}",
        ]

    def add(self, *options, ports=None):
        """Starts an orchestrator. Its `address` is set once it listens."""
        ports = ports or (free_port(), free_port())
        wiring = [f"--store={self.store}", f"--gateway-listen=127.0.0.1:{ports[1]}", *self._options, *options]
        replica = self._start(
            "orchestrator", *wiring, listen=f"127.0.0.1:{ports[0]}", variables=self.variables
        )
        replica.address, replica.ports = address_of(replica), ports
        return replica

    def environment(self, replica, name="submit"):
        return {**self.access.variables(name), "CLAWJURY_SERVER": replica.address}

    def clawjury(self, replica, *arguments, name="submit", env=(), **options):
        return clawjury(*arguments, env=self.environment(replica, name) | dict(env), **options)

    def json(self, replica, *arguments, name="submit", env=(), **options):
        return clawjury_json(*arguments, env=self.environment(replica, name) | dict(env), **options)

    @contextmanager
    def running(self, replica, *arguments, name="submit", env=()):
        with running_job(arguments=arguments, env=self.environment(replica, name) | dict(env)) as job:
            yield job

    def _start(self, *arguments, **options):
        self.processes.append(self.access.start(*arguments, **options))
        return self.processes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                for member in (*psutil.Process(process.pid).children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()
            process.stdout.close()
