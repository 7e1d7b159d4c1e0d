import json
import shutil
from pathlib import Path

import pytest

from clawjury import demo
from clawjury.errors import InputError
from clawjury.suites import freeze, load_suite
from clawjury.suites.clawprobench.profiles import choose
from tests.support.cli import clawjury, clawjury_json
from tests.support.workspace_tasks import write_task


@pytest.fixture
def frozen():
    for name in "abc":
        write_task(f"work/tasks/{name}")
    freeze.write(
        load_suite("work/tasks").select(["a", "b"]), "work/tasks", "holdout", path := Path("work/h.json")
    )
    return path


def test_a_freeze_file_is_a_suite_until_a_task_drifts():
    for name in "ab":
        write_task(f"tasks/{name}")
    clawjury("suite", "freeze", "tasks", "-x", "b", "--name", "holdout-1")

    assert clawjury_json("run", "holdout-1.freeze.json", "-a", "nop", "--dry-run")["tasks"] == ["a"]
    Path("tasks/a/instruction.md").write_text("Something easier.")
    assert (
        "a: its content changed"
        in clawjury("run", "holdout-1.freeze.json", "-a", "nop", "-o", "job", status=2).stderr
    )
    assert not Path("job").exists()


def test_it_moves_with_its_tasks_and_ignores_the_others(frozen):
    write_task("work/tasks/d")
    Path("work/tasks/c/instruction.md").write_text("Changed.")
    shutil.move("work", "moved")

    suite = load_suite("moved/h.json")

    assert (suite.name, [task.id for task in suite.tasks]) == ("holdout", ["a", "b"])
    assert choose(suite, include=["a"]).name == "holdout-part"


@pytest.mark.parametrize(
    ("file", "part"),
    [
        ("environment/setup.sh", "content"),
        ("verifier/test_output.py", "checker"),
        ("solution/solve.sh", "reference solution"),
    ],
)
def test_drift_names_the_task_and_the_part(frozen, file, part):
    with Path("work/tasks/b", file).open("a") as changed:
        changed.write("# Edited.\n")

    with pytest.raises(InputError, match=f"h.json: 1 of 2 tasks have drifted.*\nb: its {part} changed"):
        load_suite(str(frozen))


def test_a_missing_task_is_drift(frozen):
    shutil.rmtree("work/tasks/a")

    with pytest.raises(InputError, match="a: missing"):
        load_suite(str(frozen))


def test_no_default_profile_narrows_frozen_scenarios():
    shutil.copytree(demo.SUITE, "copy")
    (file := Path("copy/scenarios/archive-logs.yaml")).write_text(
        file.read_text().replace("core: true", "core: false")
    )
    suite = load_suite("copy/scenarios")
    freeze.write(suite, "copy/scenarios", "both", Path("both.json"))

    chosen = choose(load_suite("both.json"), default="core")

    assert len(choose(suite, default="core").tasks) == 1
    assert (chosen.name, len(chosen.tasks), chosen.attempts) == ("both", 2, 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tasks": []}, "tasks: list should have"),
        ({"name": "../x"}, "name: string"),
        ({"source": "./gone"}, "its source"),
        ({"source": "./h.json"}, "its source"),
    ],
)
def test_a_bad_freeze_file_is_named_with_the_cause(frozen, change, cause):
    frozen.write_text(json.dumps(json.loads(frozen.read_text()) | change))

    with pytest.raises(InputError, match=f"h.json: {cause}"):
        load_suite(str(frozen))


def test_a_freeze_file_is_never_overwritten(frozen):
    with pytest.raises(InputError, match="exists"):
        freeze.write(load_suite("work/tasks"), "work/tasks", "holdout", frozen)
