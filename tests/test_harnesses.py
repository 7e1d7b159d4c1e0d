"""External harnesses, over `AgentService`."""

import json
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import pytest

from clawjury import harness
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceStub
from tests.support.agents import (
    PYTHON_HARNESS,
    SOLVE_LOG,
    TYPESCRIPT_HARNESS,
    harness_environment,
    model_options,
)
from tests.support.cli import clawjury, clawjury_json, eventually
from tests.support.model import Call, ScriptedModel
from tests.support.running import running_job

ANSWER = [
    Call("goto", {"url": "http://127.0.0.1:7878/submit"}),
    Call("fill", {"selector": "textarea", "text": "1987"}),
    Call("click", {"selector": "button"}),
]


def external(*options, task="summarise-log"):
    return running_job(arguments=["run", "demo", "-i", task, "-a", "external", "-o", "job", *options])


def solve(request):
    steps = ANSWER if "goto" in request.tools else [SOLVE_LOG]
    return [*steps, "Done."][request.turns]


def trials_of(job):
    variables = harness_environment(job)
    return harness.trials(variables[harness.ADDRESS_VARIABLE], variables[harness.TOKEN_VARIABLE])


def test_the_typescript_harness_earns_full_marks_and_loses_no_finished_trial_when_killed():
    with (
        ScriptedModel([solve] * 4) as model,
        external("-i", "answer-question", "-n", 1, "--lease", 5, *model_options(model)) as job,
    ):
        variables = harness_environment(job)
        model.steps[0] = lambda request: (
            solve(request) if "goto" in request.tools else Call("exec", {"command": "kill -9 $PPID"})
        )
        assert subprocess.run(TYPESCRIPT_HARNESS, env=variables).returncode == -9
        model.steps[0] = solve
        subprocess.run(TYPESCRIPT_HARNESS, env=variables, check=True)
        status, report = job.finish()

    assert [(trial["task_id"], trial["score"], trial["retry"]) for trial in report["trials"]] == [
        ("answer-question", 1, 0),
        ("summarise-log", 1, 1),
    ]
    assert (
        json.loads(Path("job/trials/summarise-log/1/manifest.json").read_text())["stop_reason"]
        == "lease_lost"
    )
    assert status == 0
    assert all(any("external harness" in caveat for caveat in trial["caveats"]) for trial in report["trials"])
    clawjury("verify", "job")


def test_the_python_client_reports_a_trace_a_label_and_whose_fault_an_end_was():
    with external("-k", 3, "-n", 1) as job:
        for trial in trials_of(job):
            with trial:
                attempt = trial.assignment.trial.attempt
                if attempt == 3:
                    raise harness.HarnessFailure("no GPU")
                call = trial.tool_call(*SOLVE_LOG[:2])
                subprocess.run(SOLVE_LOG.arguments["command"], shell=True, cwd=trial.workspace, check=True)
                trial.tool_result(call, "")
                trial.label("rude", "swore at the log")
                if attempt == 2:
                    raise RuntimeError("the agent crashed after its work")
        status, report = job.finish()

    assert [(trial["stop_reason"], trial["score"]) for trial in report["trials"]] == [
        ("agent_exited", 1),
        ("agent_exited", 1),
        ("harness_failed", None),
    ]
    first = report["trials"][0]
    assert "harness:rude" in [check["name"] for check in first["audit"]]
    assert any("self-reported" in caveat for caveat in first["caveats"])
    trajectory = json.loads(Path("job", first["path"], "data/trajectory.json").read_text())
    assert [call["function_name"] for step in trajectory["steps"] for call in step.get("tool_calls", [])] == [
        "exec"
    ]
    assert status == 3


def test_work_that_is_handed_back_after_the_time_limit_is_graded():
    with external("--time-limit", 0.5) as job:
        for trial in trials_of(job):
            with trial:
                subprocess.run(SOLVE_LOG.arguments["command"], shell=True, cwd=trial.workspace, check=True)
                assert trial.stopped.wait(60)
        (trial,) = job.finish()[1]["trials"]

    assert (trial["stop_reason"], trial["score"]) == ("time_limit_exceeded", 1)


def test_a_token_opens_its_own_trial_and_only_while_it_runs():
    def refusal(call, request):
        with pytest.raises(grpc.RpcError) as refused:
            call(request)
        return refused.value.code().name

    def http_status(url, token=""):
        try:
            return urllib.request.urlopen(
                urllib.request.Request(url, headers={"authorization": f"Bearer {token}"})
            ).status
        except urllib.error.HTTPError as error:
            return error.code

    with (
        ScriptedModel() as model,
        external("-k", 2, "-n", 2, *model_options(model), task="answer-question") as job,
    ):
        variables = harness_environment(job)
        stub = AgentServiceStub(grpc.insecure_channel(variables[harness.ADDRESS_VARIABLE]))
        assert refusal(stub.ClaimTrial, pb.ClaimTrialRequest(token="a guess")) == "UNAUTHENTICATED"
        one, again, two = (
            stub.ClaimTrial(pb.ClaimTrialRequest(token=variables[harness.TOKEN_VARIABLE], request_id=name))
            for name in "aab"
        )
        assert one == again != two

        gateway, _, own_token = two.assignment.cdp_url.rpartition("/")
        tokens = (own_token, one.assignment.cdp_url.rpartition("/")[2], "")
        assert [http_status(f"{gateway}/{token}/json/version") for token in tokens] == [200, 403, 403]
        bad_event = pb.TraceEvent(type="tool_call", tool="exec", args_json="{")
        assert (
            refusal(stub.ReportProgress, pb.ReportProgressRequest(token=one.token, events=[bad_event]))
            == "INVALID_ARGUMENT"
        )
        assert (
            refusal(
                stub.FinishTrial,
                iter([pb.FinishTrialRequest(token=one.token, workspace_archive=b"not a tar")]),
            )
            == "INVALID_ARGUMENT"
        )

        models = f"{two.assignment.model_url}/v1/models"
        stub.FinishTrial(iter([pb.FinishTrialRequest(token=one.token)]))
        eventually(
            Path("job/trials/answer-question", str(one.assignment.trial.attempt), "manifest.json").exists
        )
        assert refusal(stub.ReportProgress, pb.ReportProgressRequest(token=one.token)) == "UNAUTHENTICATED"
        assert [http_status(models, claim.assignment.model_token) for claim in (one, two)] == [401, 200]
        stub.FinishTrial(iter([pb.FinishTrialRequest(token=two.token)]))
        assert job.finish()[0] == 0


def test_agent_check_passes_the_example():
    with ScriptedModel([SOLVE_LOG, "Done."]) as model:
        found = clawjury_json("agent", "check", shlex.join(map(str, PYTHON_HARNESS)), *model_options(model))

    assert {check["name"]: check["ok"] for check in found["checks"] if not check["ok"]} == {
        "uses the trial's browser": None, "solves answer-question": None,
    }  # fmt: skip


def test_agent_check_names_what_a_careless_harness_gets_wrong():
    Path("careless.py").write_text(
        "import shutil, sys\n"
        "from clawjury.harness import trials\n"
        "for trial in trials():\n"
        "    with trial:\n"
        "        trial.tool_result('no such call', '')\n"
        "        shutil.rmtree(trial.workspace / 'logs')\n"
        "sys.exit(4)\n"
    )

    found = clawjury_json("agent", "check", f"{sys.executable} careless.py", status=1)

    assert [check["name"] for check in found["checks"] if check["ok"] is False] == [
        "keeps the workspace's layout", "sends valid events", "exits when no work is left",
    ]  # fmt: skip
