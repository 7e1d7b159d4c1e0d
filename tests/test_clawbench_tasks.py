import io
import json
import tarfile
from pathlib import Path

import pytest

from clawjury.errors import InputError
from clawjury.suites import load_suite
from tests.support.cli import clawjury, clawjury_json

TASK = {
    "instruction": "Order a café.",
    "eval_schema": {"url_pattern": "/order", "method": "POST"},
    "time_limit": 0.5,
}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def with_schema(**changes):
    return {**TASK, "eval_schema": {**TASK["eval_schema"], **changes}}


BROKEN = {
    "bad-json": (b'{"instruction": ', "not valid JSON"),
    "bad-regex": (with_schema(url_pattern="(order"), "url_pattern: not a valid regular expression"),
    "bad-method": (with_schema(method="SEND"), "eval_schema.method"),
    "misspelt-filter": (with_schema(bdy={"a": 1}), "eval_schema.bdy"),
    "missing-field": ({"instruction": "x", "time_limit": 1}, "eval_schema: field required"),
    "no-time": ({**TASK, "time_limit": 0}, "time_limit"),
    "a-list": ([TASK], "a task is a JSON object"),
    "outside": ({**TASK, "extra_info": [{"path": "../good/task.json"}]}, "outside the task's folder"),
    "absolute": ({**TASK, "extra_info": [{"path": "/etc/hostname"}]}, "outside the task's folder"),
    "linked-out": ({**TASK, "extra_info": [{"path": "link"}]}, "outside the task's folder"),
    "linked-solution": (TASK, "outside the task's folder"),
    "own-rule": ({**TASK, "extra_info": [{"path": "task.json"}]}, "would show the agent"),
    "absent": ({**TASK, "extra_info": [{"path": "cv.pdf"}]}, "'cv.pdf' is not a file"),
}


def test_every_broken_task_is_named_with_its_cause_before_anything_runs():
    write("suite/good/task.json", TASK)
    for name, (content, _) in BROKEN.items():
        write(f"suite/{name}/task.json", content)
    Path("suite/linked-out/link").symlink_to("../good/task.json")
    Path("suite/linked-solution/solution").mkdir()
    Path("suite/linked-solution/solution/solve.sh").symlink_to("../../good/task.json")

    lines = clawjury("run", "suite", "-a", "nop", "-o", "job", status=2).stderr.splitlines()

    assert [
        name
        for name, (_, cause) in BROKEN.items()
        if not any(f"{name}/task.json" in line and cause in line for line in lines)
    ] == []
    assert not Path("job").exists()


@pytest.mark.parametrize("charset", ["utf-8-sig", "utf-16"])
def test_a_task_as_windows_saves_it_is_the_same_task(charset):
    write("clean/task/task.json", TASK)
    text = json.dumps(with_schema(method="post"), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    write("saved/task/Task.JSON", text.encode(charset))

    assert load_suite("saved").tasks == load_suite("clean").tasks


def test_flat_linked_and_repeated_tasks_each_get_an_id():
    write("suite/v1/buy/task.json", {**TASK, "extra_info": [{"path": "a.txt"}]})
    write("suite/v1/buy/a.txt", b"a")
    write("suite/flat/ask.json", TASK)
    write("suite/task.schema.json", {"properties": {"eval_schema": {}}})
    Path("suite/v1-lite").mkdir()
    Path("suite/v1-lite/buy").symlink_to("../v1/buy")
    Path("suite/v1/loop").symlink_to("..")

    tasks = clawjury_json("suite", "show", "suite")["tasks"]

    assert [(task["id"], task["kind"], task["time_limit"]) for task in tasks] == [
        ("ask", "browser", 30), ("buy", "browser", 30), ("v1-lite.buy", "browser", 30),
    ]  # fmt: skip
    with pytest.raises(InputError, match="no task of suite matches 'sell'"):
        load_suite("suite").select(["buy", "sell"])


def test_the_agent_gets_the_users_files_and_notes_and_not_the_judges_context():
    extras = [
        {"path": "extra_info/card.json", "description": "the card"},
        "Be quick.",
        {"description": "No nuts."},
    ]
    write("pack/cases/buy/task.json", {**TASK, "extra_info": extras, "judge_context": {"rubric": "hidden"}})
    write("pack/cases/buy/extra_info/card.json", {})
    write("pack/runtime/shared/alex_green_personal_info.json", {})

    suite = load_suite("pack/cases")

    (task,) = suite.tasks
    assert all(
        text in task.instruction for text in ("Order a café.", "card.json: the card", "Be quick.", "No nuts.")
    )
    assert "hidden" not in task.instruction and "/order" not in task.instruction
    names = tarfile.open(fileobj=io.BytesIO(suite.archives[task.seed_digest])).getnames()  # noqa: SIM115
    assert names == ["my-info/alex_green_personal_info.json", "my-info/card.json"]
