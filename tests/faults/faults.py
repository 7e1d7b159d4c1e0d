"""The faults. Each is over when its function returns, which says whether it hit anything."""

import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil

from tests.faults import machine
from tests.support.cli import eventually
from tests.support.model import Failure
from tests.support.running import is_alive

_OF_A_BROWSER = ("recorder", "recorder's fork server", "Chromium")
_PROCESSES = ("CLI", "orchestrator", "judge", "interceptor", "runner's fork server", *_OF_A_BROWSER)
_BAD_ANSWERS = (Failure(500), Failure(529), Failure(429), Failure(401), Failure(402), {"not": "a reply"})


class Fault(NamedTuple):
    strike: Callable  # Takes the job and the dice.
    needs: str = "CLI"  # The role of a process that must exist.
    is_harmless: bool = False  # Whether every trial under way should outlive it.

    @property
    def needs_a_browser(self):
        return self.needs in (*_OF_A_BROWSER, "tab")


def _last(dice):
    """The length of a fault, and no wait for something to happen."""
    time.sleep(dice.uniform(0.3, 1.5))


def _signal(role, first, then, job, dice):
    if not (found := machine.by_role().get(role)):
        return False
    # Only one of the renderers holds the agent's tab, and nothing outside says which.
    victims, hit = found if role == "tab" else [dice.choice(found)], False
    for number in filter(None, (first, then)):
        if number == then:
            _last(dice)
        for victim in filter(is_alive, victims):
            with suppress(psutil.NoSuchProcess):
                victim.send_signal(number)
                hit = True
    return hit


def _fill(place, job, dice):
    def refusals():
        """The disk has refused a write of the job's only if the job says so somewhere."""
        files = [job.log, *job.folder.glob("trials/*/*/manifest.json"), *job.folder.glob("trials/**/*.log")]
        files += job.folder.glob("trials/*/*/verdicts/*/result.json")
        return sum(path.read_bytes().count(b"No space left") for path in files)

    ballast, before = (job.scratch if place == "scratch" else job.output.parent) / "ballast", refusals()
    end = time.monotonic() + dice.uniform(1, 3)
    # As another program would, it takes the room that the job frees.
    eventually(lambda: machine.fill(ballast) or time.monotonic() > end)
    ballast.unlink()
    return _happens(job, lambda: refusals() > before, 1)


def _break(name, job, dice):
    model, answer, refused = job.models[name], dice.choice(_BAD_ANSWERS), []
    usual, model.side_step = model.side_step, lambda request: refused.append(request) or answer
    if _happens(job, lambda: refused, 20):
        _last(dice)
    model.side_step = usual
    return bool(refused)


def _happens(job, condition, seconds):
    with suppress(AssertionError):
        eventually(lambda: condition() or job.command.poll() is not None, seconds)
    return bool(condition())


def _resume_twice(job, dice):
    if not _happens(job, lambda: job.is_planned, 120):
        return False
    job.command.terminate()
    job.command.wait(120)
    before = job.log.read_text().count("being run already")
    both = [job.start(), job.start()]
    eventually(lambda: any(command.poll() is not None for command in both), 300)
    (job.command,) = [command for command in both if command.poll() is None] or both[:1]
    return job.log.read_text().count("being run already") > before


def _drop_database(job, dice):
    job.server.postgres.crash()
    is_running = job.command.poll() is None
    _last(dice)
    job.server.postgres.start()
    return is_running


def _cut_connections(job, dice):
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    cut = f"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE {others}"
    with suppress(subprocess.CalledProcessError):
        return job.server.postgres.query(job.server.database, cut) != "0"
    return False


def _kill_replica(job, dice):
    job.server.replica.kill()
    job.server.replica.wait()
    job.server.replica = job.server.add(ports=job.server.replica.ports)
    return True


def _signals(role, first, then=None):
    return Fault(partial(_signal, role, first, then), role, is_harmless=then == signal.SIGCONT)


LOCAL = {
    **{f"kill {role}": _signals(role, signal.SIGKILL) for role in (*_PROCESSES, "task's code", "tab")},
    **{f"freeze and thaw {role}": _signals(role, signal.SIGSTOP, signal.SIGCONT) for role in _PROCESSES},
    **{f"freeze and kill {role}": _signals(role, signal.SIGSTOP, signal.SIGKILL) for role in _PROCESSES},
    "crash tab": _signals("tab", signal.SIGABRT),
    "fill job's disk": Fault(partial(_fill, "job")),
    "fill scratch": Fault(partial(_fill, "scratch")),
    "break provider": Fault(partial(_break, "provider")),
    "break judge's model": Fault(partial(_break, "judge's model"), "tab", is_harmless=True),
    "resume twice": Fault(_resume_twice),
}
SERVER = {
    "drop database": Fault(_drop_database, is_harmless=True),
    "cut database connections": Fault(_cut_connections, is_harmless=True),
    "kill replica": Fault(_kill_replica),
}
ALL = LOCAL | SERVER
