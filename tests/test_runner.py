import asyncio
import os
import socket

import pytest

from clawjury import keys
from clawjury.errors import MachineError
from clawjury.runner import Jail, Limits, Runner

# Evaluates its request, so that each test can say what the call does.
SCRIPT = """
import os, socket, subprocess
calls = []

def main(request):
    calls.append(request)
    print("{}")
    return eval(request)
"""


@pytest.fixture
async def runner():
    async with Runner() as runner:
        yield runner


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    return path


async def shell(runner, text, **jail):
    return await runner.command(["bash", "-c", text], Jail(**jail))


async def test_the_answer_is_not_the_output_and_calls_share_no_state(runner, script):
    for _ in range(2):
        outcome = await runner.python(script, "[len(calls), 'é']", Jail())
        assert (outcome.status, outcome.answer, outcome.output) == (0, [1, "é"], "{}\n")


@pytest.mark.parametrize(("code", "status"), [("1 / 0", 1), ("os._exit(0)", 0), ("exit(0)", 1)])
async def test_a_script_that_does_not_return_gives_no_answer(runner, script, code, status):
    outcome = await runner.python(script, code, Jail())
    assert (outcome.status, outcome.answer) == (status, None)


async def test_a_script_that_cannot_load_is_our_fault(runner, script):
    script.write_text("import no_such_module")
    with pytest.raises(MachineError, match="no_such_module"):
        await runner.python(script, None, Jail())


async def test_folders_are_writable_only_where_asked(runner):
    async with runner.folder() as task, runner.folder() as workspace:
        (task / "given").write_text("text")
        outcome = await shell(
            runner,
            "cp /task/given copy; touch /task/new /usr/new /etc/new",
            read_only={"/task": task},
            writable={"/task/workspace": workspace},
            cwd="/task/workspace",
        )
        assert (workspace / "copy").read_text() == "text"
    assert outcome.output.count("Read-only file system") == 3


async def test_a_call_sees_no_key_no_other_call_and_no_privilege(runner, monkeypatch):
    keys.signing_key()
    monkeypatch.setenv("SOME_PROVIDER_KEY", "a-secret-value")
    await shell(runner, "touch /tmp/left ~/left /dev/shm/left")
    async with runner.folder() as other:
        places = f"{keys.key_file()} {other} /outside /tmp/left ~/left /dev/shm/left"
        outcome = await shell(
            runner, f"echo /proc/[0-9]*; ls -d {places} 2>/dev/null; grep CapEff /proc/1/status; env"
        )
    assert outcome.output.startswith("/proc/1\nCapEff:\t0000000000000000\n")
    assert "a-secret-value" not in outcome.output


async def test_a_call_has_no_network(runner, script):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outcome = await runner.python(script, f"socket.socket().connect_ex({listener.getsockname()})", Jail())
    assert os.strerror(outcome.answer) in ("Connection refused", "Network is unreachable")


async def test_a_child_process_cannot_reach_the_answer(runner, script):
    outcome = await runner.python(script, "subprocess.getoutput('readlink -v /proc/1/fd/*')", Jail())
    assert "Permission denied" in outcome.answer
    assert "memfd" not in outcome.answer


@pytest.mark.parametrize(
    ("text", "limits", "exceeded"),
    [
        ("sleep 600 & sleep 600", Limits(seconds=0.1), "time"),
        ("for i in {1..12}; do sleep 600 & done; wait", Limits(processes=8), "processes"),
        (
            "for i in {1..4}; do python -c 'x = [0] * 4**11; import signal; signal.pause()' & done; wait",
            Limits(memory_bytes=100 << 20),
            "memory",
        ),
    ],
)
async def test_limits_end_a_call(runner, text, limits, exceeded):
    outcome = await shell(runner, text, limits=limits)
    assert outcome.describe() == f"passed its limit of {exceeded}"


async def test_of_a_flood_the_ends_are_kept(runner):
    outcome = await shell(runner, "seq 100000", limits=Limits(output_bytes=14))
    assert outcome.output == "1\n2\n3\n4\n[588881 bytes left out]\n100000\n"


async def test_calls_run_at_once(runner):
    async with runner.folder() as shared:
        os.mkfifo(shared / "pipe")
        reader, _ = await asyncio.gather(
            *(shell(runner, text, writable={"/s": shared}) for text in ("cat /s/pipe", "echo met > /s/pipe"))
        )
    assert reader.output == "met\n"
