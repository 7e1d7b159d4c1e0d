"""A job with a model: its key, its money, and whose failure it is."""

import json
from pathlib import Path

import pytest

from tests.support.agents import KEY, SOLVE_LOG, model_options
from tests.support.cli import clawjury, clawjury_json
from tests.support.model import Call, ScriptedModel

LOG_TASK = ["run", "demo", "-i", "summarise-log", "-o", "job"]
BASIC = [*LOG_TASK, "-a", "basic"]


@pytest.mark.parametrize("api", ["openai-completions", "openai-responses", "anthropic-messages"])
def test_a_model_alone_is_scored_and_its_key_is_nowhere(api, tmp_path):
    snoop = Call("exec", {"command": f"env; cat {tmp_path}/models.yaml /proc/*/environ"})
    with ScriptedModel([snoop, SOLVE_LOG, "Done."]) as model:
        done = clawjury(
            *BASIC, *model_options(model, api), "--mount", tmp_path, "--json", env={"OPENAI_API_KEY": KEY}
        )

    report = json.loads(done.stdout)
    assert report["summary"]["mean_score"] == 1
    assert (report["summary"]["usage"]["calls"], report["summary"]["usage"]["cost_usd"]) == (
        3,
        pytest.approx(0.03),
    )
    assert report["trials"][0]["metrics"]["total_tokens"] == 360
    assert {request.key for request in model.requests} == {KEY}
    (seen,) = model.requests[1].results
    assert "CLAWJURY_WORKSPACE" in seen and KEY not in seen
    assert KEY not in done.stdout + done.stderr
    assert [
        path for path in Path("job").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ] == []
    trace = json.loads(Path("job/trials/summarise-log/1/data/trace.json").read_text())
    assert (
        trace["source"],
        [event["tool"] for event in trace["events"] if event["type"] == "tool_call"],
    ) == ("observed", ["exec"] * 2)
    clawjury("verify", "job")


def test_a_refusal_to_bill_halts_the_job_unscored_and_resume_mends_it():
    with ScriptedModel([SOLVE_LOG, "Done."]) as model:
        model.fail(402)
        halted = clawjury(*BASIC, *model_options(model), "-k", 7, "-n", 1, "--json", status=3)
        model.recover()
        resumed = clawjury_json("resume", "job")

    assert "the first 5 trials all failed as provider_failed" in halted.stderr
    summary = json.loads(halted.stdout)["summary"]
    assert (summary["mean_score"], summary["unscored_by_cause"]) == (
        None,
        {"provider_failed": 5, "interrupted": 2},
    )
    assert (resumed["summary"]["mean_score"], resumed["summary"]["scored"]) == (1, 7)


def test_a_budget_holds_under_concurrency_and_across_runs():
    with ScriptedModel([SOLVE_LOG, "Done."]) as model:
        first = clawjury(*BASIC, *model_options(model), "-k", 6, "-n", 3, "--budget", 0.055, status=3)
        assert "the budget is spent" in first.stderr
        assert 3 <= (paid := len(model.requests)) <= 6
        clawjury("resume", "job", status=3)
        assert len(model.requests) <= max(paid, 6)

        assert clawjury_json("resume", "job", "--budget", 1)["summary"]["mean_score"] == 1


def test_a_trial_that_spends_its_own_budget_is_graded_as_it_stands():
    with ScriptedModel([SOLVE_LOG, *[Call("exec", {"command": "true"})] * 50]) as model:
        (trial,) = clawjury_json(*BASIC, *model_options(model), "--trial-budget", 0.025)["trials"]

    assert (trial["stop_reason"], trial["score"]) == ("trial_budget_spent", 1)
    assert trial["usage"]["calls"] == len(model.requests) <= 3


def test_the_basic_agent_drives_the_browser():
    def on_ref(tool, label, **arguments):
        def step(request):
            line = next(
                line for line in request.results[-1].splitlines() if label in line and "[ref=" in line
            )
            return Call(tool, {"ref": line.partition("[ref=")[2].partition("]")[0], **arguments})

        return step

    steps = [
        Call("browser_navigate", {"url": "http://127.0.0.1:7878/submit"}),
        on_ref("browser_type", "textbox", text="1987"),
        on_ref("browser_click", "button"),
    ]
    with ScriptedModel(steps) as model:
        (trial,) = clawjury_json(
            "run", "demo", "-i", "answer-question", "-a", "basic", "-o", "job", *model_options(model)
        )["trials"]

    assert (trial["score"], trial["stop_reason"]) == (1, "eval_matched")
    assert "browser_click" in Path("job", trial["path"], "data/agent-messages.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["-a", "basic"], "basic needs a model"),
        (["-a", "nop", "--budget", 1], "a budget needs a model"),
        (["-a", "claude-code", "-m", "openai/any"], "claude-code speaks anthropic-messages"),
        (
            ["--agent-cmd", "true", "-m", "openai/any", "--agent-env", "OPENAI_API_KEY"],
            "would get the provider's key",
        ),
    ],
)
def test_a_model_that_cannot_serve_is_refused_before_anything_runs(options, complaint):
    assert complaint in clawjury(*LOG_TASK, *options, env={"OPENAI_API_KEY": KEY}, status=2).stderr
    assert not Path("job").exists()


def test_a_runtimes_clock_starts_with_its_first_call_and_one_that_makes_none_is_unscored():
    runtime = Path("ironclaw")
    runtime.write_text("#!/bin/sh\nsleep 1; echo no configuration\n")
    runtime.chmod(0o755)

    with ScriptedModel() as model:
        options = ["-a", f"ironclaw:{runtime.absolute()}", "--time-limit", 0.2, *model_options(model)]
        (trial,) = clawjury_json(*LOG_TASK, *options, status=3)["trials"]

    assert (trial["stop_reason"], trial["score"]) == ("agent_start_failed", None)
    assert "no configuration" in trial["detail"]
