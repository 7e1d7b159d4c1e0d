"""Gives each parser the worst input that we know for its limits: python -m bench.limits [WORD...]

Each case is a process of its own, under a cap on memory and time. It has to be read or refused plainly.
"""

import bz2
import gzip
import io
import json
import os
import resource
import sys
import tarfile
import tempfile
from pathlib import Path

import brotli

from clawjury import archive, models, traces
from clawjury.errors import InputError
from clawjury.matching import Body, Undecidable, body
from clawjury.suites import clawbench, load_suite, workspace
from tests.fuzz import seeds
from tests.fuzz.seeds import header
from tests.support.workspace_tasks import row_of, write_files, write_parquet, write_task

CAP_BYTES, CAP_SECONDS = 2 << 30, 30
MB = 1 << 20


def filled(start: bytes, piece: bytes, end: bytes, size: int) -> bytes:
    return start + piece * ((size - len(start) - len(end)) // len(piece)) + end


def zeros(megabytes: int, first: bytes = b"") -> bytes:
    with gzip.open(packed := io.BytesIO(), "wb", 1) as file:
        file.writelines([first, *[bytes(MB)] * megabytes])
    return packed.getvalue()


def unpack(data: bytes) -> None:
    archive.restore_workspace(io.BytesIO(data), Path("out"))


def read_body(data: bytes, content_type: str = "application/json", encoding: str = "") -> None:
    for _ in Body([data], content_type, encoding).readings():
        pass


def load(name: str, data: bytes) -> None:
    load_suite(str(write_files("suite", {name: data}) / name))


def load_task(name: str, data: bytes) -> None:
    load_suite(str(write_task("task", files={name: data})))


def load_rows(change: dict[str, str], count: int) -> None:
    load_suite(write_parquet("a.parquet", [row_of(write_task("task")) | change] * count))


def resolve(data: bytes) -> None:
    models.resolve("k9", write_files(".", {"models.yaml": data}) / "models.yaml")


def laughs(line: str) -> bytes:
    lines = (line.format(n=n, many=", ".join([f"*k{n - 1}"] * 10)) for n in range(1, 10))
    return "\n".join(["k0: &k0 {a: 1}", *lines]).encode()


_PART = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nb\r\n'
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
_EVENT = b'{"type":"tool_call","tool":"a"},'
_TASK = json.dumps(seeds.BROWSER_TASK | {"extra_info": []}).encode()[:-1]
CASES = {
    "archive: 511 MB of zeros, in gzip": lambda: unpack(zeros(512, header(size=511 * MB))),
    "archive: a file that claims 1 TB": lambda: unpack(header(size=1 << 40)),
    "archive: a name of 4 GB": lambda: unpack(zeros(9, header(size=4 << 30, kind=tarfile.GNUTYPE_LONGNAME))),
    "archive: a million headers in a chain": lambda: unpack(header(kind=tarfile.XHDTYPE) * 1_000_000),
    "archive: bzip2": lambda: unpack(bz2.compress(header(size=40 * MB) + bytes(41 * MB))),
    "archive: 100,001 members": lambda: unpack(header(kind=tarfile.DIRTYPE) * (archive.MAX_MEMBERS + 1)),
    "archive: 101 levels": lambda: unpack(header("a/" * archive.MAX_DEPTH + "a")),
    "body: 64 MB of empty lists": lambda: read_body(filled(b"[", b"[],", b"0]", body.MAX_BYTES)),
    "body: 64 MB of numbers": lambda: read_body(filled(b"[", b"1.5,", b"0]", body.MAX_BYTES)),
    "body: 8,800,000 values": lambda: read_body(b"[" + b'{"a":[]},' * 2_200_000 + b"0]"),
    "body: 64 MB of brackets": lambda: read_body(b"[" * body.MAX_BYTES),
    "body: 1 GB in gzip": lambda: read_body(zeros(1024), encoding="gzip"),
    "body: 256 MB in brotli": lambda: read_body(brotli.compress(bytes(256 * MB), quality=1), encoding="br"),
    "body: 64 MB of escapes in a form": lambda: read_body(filled(b"a=", b"%e9", b"", body.MAX_BYTES), _FORM),
    "body: 99,999 fields in no known charset": lambda: read_body(b"a=%e9&" * (body.MAX_FIELDS - 1), _FORM),
    "body: 99,999 parts": lambda: read_body(_PART * (body.MAX_FIELDS - 1) + b"--b--", _MULTIPART),
    "body: 64 MB of near boundaries": lambda: read_body(
        filled(_PART, b"\r\n--", b"\r\n--b--", body.MAX_BYTES), _MULTIPART
    ),
    "body: 8 MB of punycode": lambda: read_body(
        b"a" * 4 * MB + b"-" + b"b" * 4 * MB, "a/b; charset=punycode"
    ),
    "trace: 64 MB of calls": lambda: traces.parse(
        filled(b'{"events":[', _EVENT, _EVENT[:-1] + b"]}", 64 * MB)
    ),
    "trace: 64 MB of empty objects": lambda: traces.parse(filled(b"[", b"{},", b"{}]", traces.MAX_BYTES)),
    "trace: 64 MB of lines": lambda: traces.parse(b"{}\n" * (traces.MAX_BYTES // 3)),
    "trace: 64 MB of brackets": lambda: traces.parse(b"[" * traces.MAX_BYTES),
    "task.json: 16 MB of empty lists": lambda: load(
        "task.json", filled(_TASK + b',"more":[', b"[],", b"0]}", clawbench.MAX_TASK_BYTES)
    ),
    "task.json: 16 MB of notes": lambda: load(
        "task.json", filled(_TASK + b',"extra_info":[', b"0,", b"0]}", clawbench.MAX_TASK_BYTES)
    ),
    "task.toml: 64 KB of brackets": lambda: load_task("task.toml", b"a=" + b"[" * 65_000),
    "task.toml: a key with 500,000 dots": lambda: load_task("task.toml", b"a." * 500_000 + b"a=1"),
    "task.toml: 7,000 keys, 2,000 deep": lambda: load_task(
        "task.toml", b"[%ba]\n" % (b"a." * workspace.MAX_DOTS) + b"".join(b"%d=1\n" % n for n in range(7000))
    ),
    "verifier: 4 MB of one expression": lambda: load_task("verifier/test_output.py", b"-" * 4 * MB + b"1"),
    "parquet: 100,001 rows": lambda: load_rows({}, 100_001),
    "scenario: a billion aliases": lambda: load("a.yaml", laughs("k{n}: &k{n} [{many}]")),
    "scenario: 1 MB of brackets": lambda: load("a.yaml", b"[" * MB),
    "models.yaml: a billion aliases": lambda: resolve(laughs("k{n}: &k{n} [{many}]")),
    "models.yaml: a billion merges": lambda: resolve(laughs("k{n}: &k{n} {{<<: [{many}]}}")),
    "models.yaml: 1 MB of brackets": lambda: resolve(b"[" * MB),
    "freeze file: 32 MB of empty pins": lambda: load(
        "frozen", filled(b'{"clawjury_freeze":1,"tasks":[', b"{},", b"{}]}", 32 * MB)
    ),
}


def attempt(name: str, folder: str) -> int:
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS,) * 2)
    try:
        CASES[name]()
    except (InputError, Undecidable):
        return 2
    except BaseException as error:  # noqa: BLE001
        print(f"{name}: {error!r:.200}", file=sys.stderr)
        return 1
    return 0


def main() -> None:
    print("| Input | Outcome | CPU s | Peak MB |\n|---|---|---|---|", flush=True)
    for name in CASES:
        if any(word in name for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                if not (child := os.fork()):
                    os._exit(attempt(name, folder))
                _, status, used = os.wait4(child, 0)
            outcome = {0: "read", 2: "refused"}.get(os.waitstatus_to_exitcode(status), "**failed**")
            print(
                f"| {name} | {outcome} | {used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss >> 10} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
