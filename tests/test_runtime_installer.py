"""The installer, with the real uv and npm on packages that are made here."""

import json
import subprocess
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from clawjury import runtimes
from clawjury.errors import InputError, MachineError
from clawjury.runtimes.node import satisfies
from clawjury.runtimes.recipe import Needs


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))
    monkeypatch.setenv("npm_config_offline", "true")


def install(**needs):
    return runtimes.install(SimpleNamespace(name="toy", version="1.0", needs=Needs(**needs)))


def make_wheel(version):
    with zipfile.ZipFile(f"toy-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy.py", f"print({version!r})")
        wheel.writestr(
            f"toy-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: {version}\n"
        )
        wheel.writestr(f"toy-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"toy-{version}.dist-info/RECORD", "")


def make_tarball(folder, name):
    manifest = folder / "package.json"
    manifest.write_text(
        json.dumps({"name": name, "version": "1.0.0", "scripts": {"postinstall": "touch ran"}})
    )
    with tarfile.open(folder / f"{name}.tgz", "w:gz") as tarball:
        tarball.add(manifest, "package/package.json")
    return str(folder / f"{name}.tgz")


def test_two_installers_share_one_environment(capsys):
    make_wheel("1.0")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: install(pypi=("toy==1.0",)), range(2))
    assert first == second
    assert capsys.readouterr().err.count("Installing toy") == 1
    assert subprocess.check_output([first.python, "-m", "toy"]) == b"1.0\n"


def test_a_failure_is_explained_and_not_taken_for_an_installation():
    make_wheel("1.0")
    with pytest.raises(MachineError, match=r"(?s)cannot install toy 1\.0.*toy==2\.0"):
        install(pypi=("toy==2.0",))
    make_wheel("2.0")
    second = install(pypi=("toy==2.0",))
    assert subprocess.check_output([second.python, "-m", "toy"]) == b"2.0\n"
    assert second.digest != install(pypi=("toy==1.0",)).digest


def test_only_the_named_install_scripts_run(tmp_path):
    installed = install(npm=[make_tarball(tmp_path, name) for name in ("named", "other")], scripts=("named",))
    assert [marker.parent.name for marker in installed.modules.glob("*/ran")] == ["named"]
    assert (installed.prefix / "packages.txt").read_text() == "npm named@1.0.0\nnpm other@1.0.0\n"


def test_without_a_recent_node_the_error_names_the_version(tmp_path, monkeypatch):
    (tmp_path / "node").write_text("#!/bin/sh\necho 20.1.0 $0\n")
    (tmp_path / "node").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MachineError, match=r"needs Node\.js >=24\.16 and <25, or >=26\.1"):
        runtimes.install(runtimes.find("openclaw"))


def test_node_versions_are_compared_as_numbers():
    versions = ["20.20.2", "24.9.0", "24.16.0", "25.0.0", "26.0.9", "26.1.0", "100.0.0"]
    fitting = [version for version in versions if satisfies(version, ">=24.16,<25|>=26.1")]
    assert fitting == ["24.16.0", "26.1.0", "100.0.0"]


def test_a_named_binary_has_to_be_executable_and_is_known_by_its_content(tmp_path):
    recipe = runtimes.find("ironclaw:ironclaw")
    recipe.program.write_text("one")
    with pytest.raises(InputError, match="not an executable file"):
        runtimes.install(recipe)
    recipe.program.chmod(0o755)
    before = runtimes.install(recipe)
    recipe.program.write_text("two")
    assert runtimes.install(recipe).digest != before.digest
    assert before.mounts == [tmp_path / "ironclaw"]
