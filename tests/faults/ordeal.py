"""Takes one job through a hand of faults, with the `resume`s that they call for, and checks it on the way."""

import os
import shutil
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.faults import checks, faults, machine
from tests.faults.job import watched_job
from tests.support.cluster import Cluster
from tests.support.stores import Postgres

# Twice the tasks' time limit.
_COMMAND_SECONDS = 240
# The share of faults that do not wait for an agent, and so may land while the services start.
_EARLY = 0.15
_FLEETING = ("recorder", "Chromium", "tab", "task's code")


class Ordeal:
    def __init__(self, hand, dice):
        self._hand, self._dice = list(hand), dice
        self.hits, self.problems, self._struck = [], {}, []

    def run(self, kinds):
        with watched_job(kinds) as job, ExitStack() as opened:
            for disk in (job.output.parent, job.scratch):
                machine.mount_disk(disk)
                opened.callback(machine.unmount, disk)
            opened.callback(_clear_away)
            with _served(job) if set(self._hand) & set(faults.SERVER) else ExitStack():
                self._see_through(job)
            self._note(checks.no_process_is_left(), checks.at_the_end(job))
            if all(faults.ALL[name].is_harmless for name in self._struck):
                self._note(checks.each_agent_ran_once(job))
            if self.problems:
                with suppress(OSError):
                    shutil.copytree(job.folder, "job")

    def _see_through(self, job):
        while True:
            job.command, before = job.start(), len(self._struck)
            deadline = time.monotonic() + _COMMAND_SECONDS
            while job.command.poll() is None:
                if time.monotonic() > deadline:
                    self._note(["the command hangs"])
                    return
                self._strike(job)
            self._note(checks.after_a_command(job))
            if len(self._struck) == before or (job.server and not job.command.returncode):
                self._note(
                    [f"the last command ended with {job.command.returncode}"] * bool(job.command.returncode)
                )
                return
            if not job.command.returncode:
                self._hand.clear()

    def _strike(self, job):
        """One fault, if any has a target, at a random moment after an agent has begun."""
        job.agent_began.clear()
        is_early = self._dice.random() < _EARLY
        has_begun = is_early or job.agent_began.wait(1)
        if not self._hand:
            return
        time.sleep(self._dice.uniform(0, 0.8))
        roles = machine.by_role()
        job.is_browsing &= "Chromium" in roles
        due = [name for name in self._hand if faults.ALL[name].needs in roles]
        if not is_early:
            due = [
                name
                for name in due
                if job.is_browsing or (has_begun and not faults.ALL[name].needs_a_browser)
            ]
        if not due:
            return
        # A target that is soon gone comes first.
        self._hand.remove(name := max(due, key=lambda name: faults.ALL[name].needs in _FLEETING))
        self._struck.append(name)
        with job.log.open("a") as log:
            print(f"! {name}", file=log)
        if faults.ALL[name].strike(job, self._dice):
            self.hits.append(name)
        self._note(checks.at_any_moment(job))

    def _note(self, *found):
        for problems in found:
            for problem in problems:
                self.problems.setdefault(problem, self._struck[-3:])


@contextmanager
def _served(job):
    with Postgres() as postgres:
        database = postgres.new_database()
        with Cluster(
            ".", None, {"CLAWJURY_DATABASE_URL": database}, ["--replica-lease=10"], job.variables
        ) as server:
            server.postgres, server.database, server.replica = postgres, database, server.add()
            job.server, job.folder = server, server.store / "job"
            job.variables |= server.environment(server.replica, "granted")
            yield
            # `run` leaves a copy, and `resume` does not.
            server.clawjury(server.replica, "pull", "job", "-o", job.output, name="granted", status=None)
            for process in reversed(server.processes):
                process.terminate()
                process.wait(60)


def _clear_away():
    for process in machine.descendants():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    with suppress(ChildProcessError):
        while True:
            os.wait()
