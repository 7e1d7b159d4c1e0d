import re
from pathlib import Path

import pytest

from clawjury.authoring import starters
from clawjury.errors import InputError
from tests.support import tasks, workspace_tasks
from tests.support.cli import clawjury, clawjury_json

STRICT = "def test_answer(workspace):\n    assert (workspace / 'answer').read_text() == '42\\n'\n"
# A name that differs in each run makes the outcome differ for certain.
UNSTEADY = "import os, pytest\n@pytest.mark.parametrize('n', [os.urandom(16).hex()])\n" + STRICT.replace(
    "(workspace)", "(workspace, n)"
)


def failures(found):
    return {
        task["id"]: {check["check"]: check["detail"] for check in task["checks"] if check["status"] == "fail"}
        for task in found["tasks"]
    }


def test_a_new_task_of_each_kind_passes_its_check_and_gives_a_rule():
    assert "tasks/web/task.json" in clawjury_json("task", "new", "browser", "tasks/web")["files"]
    starters.write("workspace", Path("tasks/files"))
    starters.write("scenario", Path("tasks/001"))

    found = clawjury_json("suite", "check", "tasks", "-o", "kept")

    assert {task["id"]: {check["status"] for check in task["checks"]} for task in found["tasks"]} == {
        "web": {"pass"}, "files": {"pass"}, "001": {"pass"}
    }  # fmt: skip
    schema = clawjury_json("task", "rule", "kept/reference/trials/web/1")["eval_schema"]
    assert schema["method"] == "DELETE"
    assert re.search(schema["url_pattern"], "http://account.demo.test/api/subscriptions/films?ends=now")
    with pytest.raises(InputError, match="is not empty"):
        starters.write("browser", Path("tasks/web"))


def test_each_fault_of_a_workspace_task_is_found():
    workspace_tasks.write_task("suite/generous")
    workspace_tasks.write_task("suite/broken", STRICT, {"environment/setup.sh": "exit 1"})
    workspace_tasks.write_task("suite/unsolved", STRICT, {"solution/solve.sh": "true"})
    workspace_tasks.write_task("suite/unsteady", UNSTEADY)

    found = failures(clawjury_json("suite", "check", "suite", status=1))

    assert {task: list(checks) for task, checks in found.items()} == {
        "generous": ["idle"], "broken": ["setup"], "unsolved": ["reference"], "unsteady": ["repeats"]
    }  # fmt: skip
    assert found["generous"]["idle"] == "doing nothing earns 0.250 (passed: test_input_is_kept)"


def test_a_site_is_opened_under_the_browsers_address_rules(site):
    site.pages["wall"] = "<title>Just a moment...</title>"
    private = site.url("/private").replace("127.0.0.1", "localhost")
    tasks.write_task("walled", metadata={"sites_involved": [site.url("/"), site.url("/go/wall"), private]})
    tasks.write_task(
        "wide",
        rule={"url_pattern": "/commit/", "method": "GET"},
        metadata={"sites_involved": [site.url("/commit/x")]},
    )

    found = failures(clawjury_json("suite", "check", "suite", "--allow-host", "127.0.0.1", status=1))

    wall, refused = found["walled"]["site"].split("; ")
    assert wall == f"{site.url('/go/wall')} shows a bot wall: 'Just a moment'"
    assert refused.startswith(f"{private} does not answer")
    assert found["wide"]["idle"].startswith("opening the site earns 1.000")
    assert not {"/private", "/commit/x"} & {request.path for request in site.requests}


def test_offline_only_the_rule_is_checked(site):
    tasks.write_task(
        "never",
        rule={"url_pattern": "^/order", "method": "POST"},
        metadata={"sites_involved": [site.url("/")]},
    )

    assert (
        "matches no URL" in clawjury("suite", "check", "suite", "--offline", *site.options, status=1).stdout
    )
    assert site.requests == []
