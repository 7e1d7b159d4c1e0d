"""Each agent here stops by itself a little past a small limit, so a broken limit cannot hurt the machine."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from clawjury.errors import InputError, LimitExceeded
from clawjury.sandbox import Sandbox, View
from clawjury.sandbox.limits import Allowance
from clawjury.sandbox.output import read_ends
from tests.support.cli import clawjury_json
from tests.support.workspace_tasks import write_task

SMALL = Allowance(memory_mb=100, processes=40, threads=80, disk_mb=20, files=300, output_mb=5)
MB = 1 << 20


def python(code):
    return (
        f"{Path(sys.executable).resolve()} -S -c 'import mmap, os, signal, _thread; {code}; signal.pause()'"
    )


def write(megabytes, path):
    return f"head -c {megabytes * MB} /dev/zero > {path}"


async def run(text, folder, view=None):
    sandbox = Sandbox(["bash", "-c", text], view or View(), writable={"/workspace": folder}, allowance=SMALL)
    confined = await sandbox.start()
    output = asyncio.create_task(read_ends(confined.output, 1000))
    try:
        return await asyncio.wait_for(confined.wait(), 60), await output
    finally:
        await confined.close()
        await output


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (python(f'x = b"x" * {120 * MB}'), "memory"),
        (" & ".join([python(f'x = b"x" * {40 * MB}')] * 3), "memory"),
        (python(f'm = mmap.mmap(-1, {120 * MB}); [m.write(b"x" * {MB}) for _ in range(120)]'), "memory"),
        (python(f'[os.write(os.memfd_create("m"), b"x" * {10 * MB}) for _ in range(12)]'), "memory"),
        (f"for place in ~ /tmp /dev /dev/shm; do {write(30, '$place/f')}; done", "memory"),
        ("for n in {1..50}; do sleep 600 & done", "processes"),
        (python("[_thread.start_new_thread(signal.pause, ()) for _ in range(90)]"), "threads"),
        (write(30, "f"), "disk"),
        (f"mkdir -m 300 unreadable; {write(30, 'unreadable/f')}", "disk"),
        (f"exec 3> f; rm f; head -c {30 * MB} /dev/zero >&3", "disk"),
        ("touch {1..400}", "files"),
        (f"head -c {6 * MB} /dev/zero", "output"),
    ],
)
async def test_a_sandbox_that_passes_a_limit_is_killed(tmp_path, text, limit):
    with pytest.raises(LimitExceeded, match=f"limit of {limit} .CLAWJURY_SANDBOX_{limit.upper()}"):
        await run(f"{text}\nsleep 600", tmp_path)


async def test_a_folder_that_hides_another_is_no_way_round(tmp_path):
    (hidden := tmp_path / "shown/hidden").mkdir(parents=True)
    text = f"for n in 1 2 3 4; do {write(30, f'{hidden}/$n')}; done; sleep 600"
    with pytest.raises(LimitExceeded, match="memory"):
        await run(text, tmp_path, View([hidden.parent], [hidden]))


async def test_memory_that_processes_share_counts_once(tmp_path):
    """Eight processes show 400 MB between them, while the next sandbox is seen and killed."""
    code = (
        f'x = b"x" * {50 * MB}; os.fork(); os.fork(); os.fork(); os.write(os.open("forked", os.O_RDWR), b"!")'
    )
    for name in ("forked", "done"):
        os.mkfifo(tmp_path / name)
    sharing = asyncio.create_task(run(f"{python(code)} & read < done", tmp_path))
    with pytest.raises(LimitExceeded):
        await run("head -c 1 forked; for n in {1..50}; do sleep 600 & done; wait", tmp_path)
    await run("echo > done", tmp_path)
    assert (await sharing)[0] == 0


def test_only_the_unruly_trial_suffers_and_it_is_graded():
    for name, text in {"calm": "", "unruly": "for n in $(seq 50); do sleep 600 & done; wait"}.items():
        write_task(f"suite/{name}", files={"environment/data/first.sh": text})
    command = ["run", "suite", "--agent-cmd", "sh first.sh; echo 42 > answer", "-o", "job"]
    calm, unruly = clawjury_json(*command, env={"CLAWJURY_SANDBOX_PROCESSES": "40"})["trials"]
    assert (calm["score"], unruly["score"], unruly["stop_reason"]) == (1, 0.25, "agent_exited")
    assert "passed its limit of processes (CLAWJURY_SANDBOX_PROCESSES=40)" in unruly["detail"]


def test_a_bad_limit_is_refused(monkeypatch):
    monkeypatch.setenv("CLAWJURY_SANDBOX_MEMORY_MB", "4G")
    with pytest.raises(InputError, match="CLAWJURY_SANDBOX_MEMORY_MB must be a whole number"):
        Allowance.of_user()
