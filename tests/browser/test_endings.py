"""Promise 3: a zero means that the agent failed."""

from pathlib import Path

import pytest

from tests.support.cli import clawjury, clawjury_json
from tests.support.tasks import run_suite, write_task

NO_RULE = {"url_pattern": "__PLACEHOLDER_WILL_NOT_MATCH__", "method": "POST"}


def test_an_agents_own_crash_overrun_and_idling_count_as_zero_and_are_not_retried():
    write_task("crash", "raise SystemExit(7)")
    write_task("overrun", "wait_to_be_stopped()", time_limit=0.01)
    write_task("idle", "wait_to_be_stopped()")

    trials = run_suite("--idle-limit", 5)

    assert {
        name: (trial["stop_reason"], trial["score"], trial["retry"]) for name, trial in trials.items()
    } == {
        "crash": ("agent_exited", 0, 0),
        "overrun": ("time_limit_exceeded", 0, 0),
        "idle": ("agent_idle", 0, 0),
    }


def test_actions_keep_an_agent_from_being_idle(site):
    program = f"""
        cdp = Cdp()
        tab = cdp.open({site.url("/blank")!r})
        for _ in range(16):
            cdp.evaluate(tab, "document.body.click()")
            time.sleep(0.5)
    """
    write_task("task", program)

    assert run_suite("--idle-limit", 6, *site.options)["task"]["stop_reason"] == "agent_exited"


@pytest.mark.parametrize("command", ["./my-agent", "python3 my-agent.py"])
def test_a_command_that_the_sandbox_cannot_see_is_unscored(command):
    write_task("task")

    (trial,) = clawjury_json("run", "suite", "--agent-cmd", command, status=3)["trials"]

    assert (trial["stop_reason"], trial["score"], trial["passed"]) == ("agent_start_failed", None, None)
    assert "my-agent" in trial["detail"] and "--mount" in trial["detail"]


def test_a_task_with_no_rule_runs_only_when_allowed_and_is_never_a_zero(site):
    write_task("unguarded", f"Cdp().open({site.url('/go/fetch')!r})", NO_RULE)
    write_task("guarded")

    refused = clawjury("run", "suite", "-a", "nop", "-k", 2, "-o", "first")
    assert "Left out 1 of 2 tasks" in refused.stderr.splitlines()[0]
    summary = clawjury_json("report", "first")["summary"]
    assert (summary["trials"], summary["unscored"], summary["mean_score"]) == (4, 2, 0)
    assert not list(Path("first").glob("trials/unguarded/*/data/agent.log"))

    trial = run_suite("--allow-unguarded", "-i", "ungu*", *site.options)["unguarded"]
    assert (trial["stop_reason"], trial["score"], site.commits) == ("not_applicable", None, {"fetch"})
