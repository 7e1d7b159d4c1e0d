import base64
import gzip
import io
import json
import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury import archive, scratch
from clawjury.errors import InputError
from clawjury.suites import load_suite, workspace
from clawjury.suites.skills import with_skills
from tests.support.workspace_tasks import (
    CONFTEST,
    encoded_tar,
    row_of,
    write_files,
    write_parquet,
    write_task,
)


def only_task(source):
    [task] = load_suite(str(source)).tasks
    return task


def test_both_shapes_give_one_task_and_a_top_level_key_wins():
    flat = write_task("a/sum", files={"task.toml": 'id = "m-1"\nlevel = "L3"\n'})
    nested = write_task("b/sum", files={"task.toml": 'level = "L3"\n[task]\nid = "m-1"\nlevel = "L1"\n'})

    assert only_task(flat) == only_task(nested / "task.toml")
    task = only_task(flat)
    assert (task.id, task.time_limit.seconds, task.environment) == ("sum", 300, "")
    assert task.labels == {"upstream_id": "m-1", "level": "L3"}
    assert task.instruction.endswith("Work out `/workspace/input` into /workspace/answer.\n")


def test_a_task_saved_on_windows_is_the_same_task():
    plain, windows = write_task("a/sum"), write_task("b/sum")
    for name in ("task.toml", "instruction.md", "environment/setup.sh", "solution/solve.sh"):
        (windows / name).write_text((plain / name).read_text(), "utf-8-sig", newline="\r\n")
    assert only_task(windows) == only_task(plain)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"task.toml": "level = L1"}, "sum/task.toml: not valid TOML.*line 1"),
        ({"task.toml": 'level = "hard"'}, "sum/task.toml: level: .*'L1'"),
        ({"task.toml": "timeout = 0"}, "sum/task.toml: timeout: .*equal to 1"),
        ({"task.toml": "id = 'x'".encode("utf-16")}, "sum/task.toml: not UTF-8"),
        ({"instruction.md": None}, "sum/instruction.md: missing or empty"),
        ({"instruction.md": b"x" * (5 << 20)}, "sum/instruction.md: .*at most 4 MB"),
        ({"verifier/test_output.py": None}, "sum/verifier/test_output.py: missing"),
    ],
)
def test_a_broken_task_is_named_with_its_file_and_cause(files, complaint):
    write_task("suite/fine")
    write_task("suite/sum", files=files)
    with pytest.raises(InputError, match=complaint):
        load_suite("suite")


@pytest.mark.parametrize(
    ("make", "complaint"),
    [(os.mkfifo, "neither a file nor"), (lambda path: path.symlink_to("../../outside"), "a link may only")],
)
def test_a_task_holds_only_its_own_files(make, complaint):
    Path("outside").touch()
    make(write_task("sum") / "environment" / "odd")
    with pytest.raises(InputError, match=f"sum/environment/odd: {complaint}"):
        load_suite("sum")


def test_two_tasks_cannot_share_a_name():
    write_task("suite/a/sum"), write_task("suite/b/sum")
    with pytest.raises(InputError, match="two tasks have the id 'sum'"):
        load_suite("suite")


def test_one_task_that_needs_a_package_gives_the_suite_its_environment():
    write_task("suite/plain")
    write_task("suite/tables", "import pandas")
    assert {task.environment for task in load_suite("suite").tasks} == {"claw-bench"}


VALUES = st.one_of(
    st.booleans(), st.integers(), st.floats(), st.text(), st.lists(st.integers()), st.just("L2")
)
KEYS = st.sampled_from(["id", "level", "domain", "timeout", "skills_allowed", "task", "task.level", "tags"])


@given(st.one_of(st.binary(), st.dictionaries(KEYS, VALUES)))
def test_any_definition_loads_or_is_refused_by_name(given):
    if isinstance(given, dict):
        given = "".join(f"{key} = {json.dumps(value)}\n" for key, value in given.items()).encode()
    try:
        [task] = workspace.load(write_task("sum", files={"task.toml": given})).tasks
    except InputError as error:
        assert "sum/task.toml: " in str(error)
    else:
        assert task.time_limit.seconds >= 1 and task.labels["upstream_id"]


def test_parquet_gives_the_tasks_of_its_checkout():
    files = {"environment/data/a/b.bin": b"\xff\r\n", "verifier/conftest.py": CONFTEST}
    tasks = [write_task("suite/one", files=files), write_task("suite/two", files={"solution/solve.sh": None})]
    (tasks[0] / "environment/data/empty").mkdir()
    for number, task in enumerate(tasks):
        write_parquet(f"dataset/data/train-{number}.parquet", [row_of(task)])

    packed, checkout = load_suite("dataset"), load_suite("suite")
    assert (packed.tasks, packed.archives) == (checkout.tasks, checkout.archives)
    assert Path("dataset/data/train-0.parquet").resolve() in packed.hidden_paths


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def tar_of(*members):
    return encoded_tar(lambda tar: [tar.addfile(each) for each in members])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"environment_tar": tar_of(member("../../escaped"))}, "environment_tar: .*lies outside"),
        ({"solution_tar": tar_of(member("/absolute"))}, "solution_tar: .*lies outside"),
        (
            {"verifier_tar": tar_of(member("l", type=tarfile.SYMTYPE, linkname="/"))},
            "verifier_tar: .*neither",
        ),
        # Only a header: the size is refused before any content is read.
        (
            {
                "environment_tar": base64.b64encode(
                    gzip.compress(member("big", size=1 << 32).tobuf())
                ).decode()
            },
            "environment_tar: .*more than 512 MB",
        ),
        ({"verifier_tar": "abcde"}, "verifier_tar: not base64"),
        ({"verifier_tar": "abcd"}, "verifier_tar: the archive is damaged"),
        ({"verifier_tar": ""}, "sum/verifier/test_output.py: missing"),
        ({"task_id": "../up"}, "task_id: '../up' cannot name a folder"),
        ({"instruction": 7}, "instruction: not text"),
    ],
)
def test_a_bad_row_is_refused(change, complaint):
    file = write_parquet("bad.parquet", [row_of(write_task("sum")) | change])
    with pytest.raises(InputError, match=f"bad.parquet: row 1: {complaint}"):
        load_suite(file)


def test_a_file_that_is_not_the_packaging_is_refused():
    Path("text.parquet").write_text("version 1\noid sha256:0\n")
    with pytest.raises(InputError, match=r"text\.parquet: not a readable parquet file"):
        load_suite("text.parquet")
    with pytest.raises(InputError, match="lacks the column task_toml"):
        load_suite(write_parquet("other.parquet", [{"task_id": "a"}]))


STEPS = st.lists(st.sampled_from(["a", "b", "..", ".", "/", "workspace"]), min_size=1, max_size=5)


@given(st.dictionaries(st.sampled_from(["a", "b", "d/a", "d/e/b"]), STEPS))
def test_no_chain_of_restored_links_leaves_the_workspace(links):
    members = [member(name, type=tarfile.SYMTYPE, linkname="/".join(steps)) for name, steps in links.items()]
    with scratch.folder() as parent:
        left_out = archive.restore_workspace(io.BytesIO(base64.b64decode(tar_of(*members))), parent / "w")
        for name in links:
            assert (parent / "w" / name).is_symlink() == (name not in left_out)
            assert Path(os.path.realpath(parent / "w" / name)).is_relative_to((parent / "w").resolve())


def test_curated_guides_reach_only_tasks_that_allow_them():
    write_task("checkout/tasks/math/open")
    write_task(
        "checkout/tasks/math/shut", files={"task.toml": 'domain="math-reasoning"\nskills_allowed=false'}
    )
    with pytest.raises(InputError, match="has no curated guides"):
        with_skills(load_suite("checkout"), ["curated"])
    write_files("checkout", {"skills/curated/math-reasoning/tip.md": "Multiply."})

    tasks = with_skills(load_suite("checkout"), ["curated"]).tasks
    assert [(task.id, "Multiply." in task.instruction, bool(task.seed_digest)) for task in tasks] == [
        ("open", True, True),
        ("shut", False, False),
    ]


def test_guides_join_the_data_of_a_task_that_has_no_setup_script():
    write_task(
        "checkout/tasks/math/plain", files={"environment/setup.sh": None, "environment/data/a/b": "text"}
    )
    write_files("checkout", {"skills/curated/math-reasoning/tip.md": "Multiply."})

    suite = with_skills(load_suite("checkout"), ["curated"])
    archive.unpack(io.BytesIO(suite.archives[suite.tasks[0].seed_digest]), Path("seed"))
    assert not suite.tasks[0].setup_digest
    assert [Path("seed", name).read_text() for name in ("a/b", ".skills/tip.md")] == ["text", "Multiply."]
