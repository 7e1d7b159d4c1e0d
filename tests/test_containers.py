"""What can be checked of containers without an engine. tests/backends has the rest."""

import io
import tarfile
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury import __version__
from clawjury.containers import pods, settings
from clawjury.containers.plan import AGENT, VOLUMES, Mount, Plan
from clawjury.containers.volumes import Volumes
from tests.support.cli import clawjury

DEPLOY = Path(__file__).parents[1] / "deploy"
PLACES = st.lists(st.sampled_from(["a", "a-b", "ab"]), min_size=1, max_size=3).map(
    lambda parts: "/" + "/".join(parts)
)


@given(st.lists(PLACES, unique=True), PLACES)
def test_a_path_is_in_its_innermost_mount_whose_mount_point_is_made(places, path):
    plan = Plan(AGENT, "image", [Mount(volume, place) for volume, place in enumerate(places, 1)], 1)

    def innermost(inside):
        return max((place for place in places if f"{inside}/".startswith(f"{place}/")), key=len, default=None)

    outer = innermost(path)
    assert plan.locate(path) == (
        outer and (places.index(outer) + 1, path.removeprefix(outer).lstrip("/") or ".")
    )
    for place in places:
        if outer := innermost(PurePosixPath(place).parent):
            assert f"{VOLUMES}/{places.index(outer) + 1}{place.removeprefix(outer)}" in plan.folders()


def test_a_pod_holds_no_token_and_its_confinement_outranks_the_settings():
    access, loose = (
        pods.Access.make(),
        settings.Settings(pod={"automountServiceAccountToken": True, "nodeName": "n"}),
    )

    pod = pods.pod("box", Plan(AGENT, "image", [], 1), loose, access)

    assert access.token not in str(pod)
    assert (pod["spec"]["automountServiceAccountToken"], pod["spec"]["nodeName"]) == (False, "n")


def test_a_porter_hands_out_each_new_file_once_and_none_behind_a_link(tmp_path):
    def got(names=()):
        volumes.get(1, names, not names, packed := io.BytesIO())
        return tarfile.open(fileobj=io.BytesIO(packed.getvalue())).getnames()

    volumes, folder = Volumes(tmp_path), tmp_path / "1"
    folder.mkdir()
    for name in ("1/made", "1/half.crdownload", "key"):
        (tmp_path / name).write_text(name)
    (folder / "link").symlink_to(tmp_path / "key")

    assert (got(), got(), got(["made", "link", "../key"])) == (["made"], [], ["made"])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("agent: {memory: 1}", "agent.memory"),
        ("images: one-for-all", "images"),
        ("files_mb: [", "not valid YAML"),
    ],
)
def test_bad_settings_are_named(text, complaint):
    Path("boxes.yaml").write_text(text)

    done = clawjury("demo", "--backend", "docker", env={settings.VARIABLE: "boxes.yaml"}, status=2)

    assert "boxes.yaml" in done.stderr and complaint in done.stderr


def test_a_missing_engine_is_named_with_the_fix():
    done = clawjury(
        "demo", "--backend", "docker", env={"DOCKER_HOST": f"unix://{Path.cwd()}/absent"}, status=2
    )

    assert "start Docker" in done.stderr and not Path("jobs").exists()


@pytest.mark.parametrize("name", ["compose.yaml", "chart/values.yaml", "chart/Chart.yaml"])
def test_what_is_deployed_is_this_version(name):
    assert __version__ in (DEPLOY / name).read_text()
