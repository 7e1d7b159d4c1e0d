"""`--agent-setup`: runs once, with the network, and leaves a folder that every trial can read."""

import importlib.util
import os
import re
import sys
import tempfile
import venv
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from clawjury import keys, scratch
from clawjury.errors import InputError
from clawjury.masking import Masker
from clawjury.sandbox import Sandbox, View
from clawjury.v1.job_pb2 import JobSpec

# What package managers need to find their registries.
_PASSED_ON = re.compile(
    r"(pip|uv|npm_config|ssl_cert)_\w+|(https?|no|all)_proxy|requests_ca_bundle|node_extra_ca_certs",
    re.IGNORECASE,
)
_SETTINGS = ("/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/pip.conf", "/etc/npmrc", "/etc/uv")


def variables(folder: Path, search_path: str) -> dict[str, str]:
    """With these, what `pip install` and `npm install -g` fetch lands in the folder and is found there."""
    return {
        "CLAWJURY_AGENT_HOME": str(folder),
        "PATH": os.pathsep.join([str(folder / "bin"), search_path]),
        "VIRTUAL_ENV": str(folder),
        "NODE_PATH": str(folder / "lib/node_modules"),
    }


async def run(spec: JobSpec, secrets: Mapping[str, str], hidden: list[Path]) -> Path:
    """The command's output goes to standard error."""
    _cache().mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=_cache(), prefix=""))
    venv.create(folder, symlinks=True, with_pip=bool(importlib.util.find_spec("ensurepip")))
    passed = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    settings = [
        Path(path) for path in (*_SETTINGS, *filter(os.path.isfile, passed.values())) if os.path.exists(path)
    ]
    view = View(
        [*map(Path, spec.agent.mounts), *settings], [*hidden, keys.key_file(), keys.default_key_file().parent]
    )
    into_folder = {"npm_config_prefix": str(folder)}
    confined = await Sandbox(
        ["/bin/sh", "-ec", f'cd "$CLAWJURY_AGENT_HOME"\n{spec.agent.setup}'],
        view,
        {**passed, **variables(folder, view.search_path), **into_folder, **spec.agent.environment, **secrets},
        writable={str(folder): folder},
        files={"/etc/hosts": Path("/etc/hosts").read_bytes()},
        network=True,
    ).start()
    masker, status = Masker(secrets.values()), None
    try:
        while data := await confined.output.read(1 << 16):
            sys.stderr.buffer.write(masker.data(data))
            sys.stderr.flush()
        status = await confined.wait()
    finally:
        await confined.close()
        if status != 0:
            scratch.remove(folder)
    if status:
        raise InputError(f"--agent-setup exited with status {status}")
    return folder


def discard(spec: JobSpec) -> None:
    """For a job that has nothing left to run."""
    folder = Path(spec.agent.setup_folder).resolve()
    if spec.agent.setup_folder and folder.parent == _cache():
        scratch.remove(folder)


def _cache() -> Path:
    return platformdirs.user_cache_path("clawjury").resolve() / "agent-setups"
