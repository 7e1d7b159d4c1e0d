"""The services on their own, each a process that is spoken to over gRPC."""

import hmac
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from clawjury import protojson
from clawjury.digests import digest_of, task_bytes
from clawjury.v1 import interceptor_service_pb2 as guard
from clawjury.v1 import job_service_pb2 as jobs
from clawjury.v1 import judge_service_pb2 as judging
from clawjury.v1.interceptor_service_pb2_grpc import InterceptorServiceStub
from clawjury.v1.job_pb2 import AgentSpec, JobSpec
from clawjury.v1.job_service_pb2_grpc import JobServiceStub
from clawjury.v1.judge_service_pb2_grpc import JudgeServiceStub
from clawjury.v1.task_pb2 import BrowserTask, Rule, Task
from clawjury.v1.trial_pb2 import Cause, Chunk, File, Manifest, TrialId
from tests.support.cli import COMMAND

SECRET = "shared-with-clawbench"
RULE = Rule(url_pattern="/order", method="POST", body_json='{"item": "thé"}')
TASK = Task(id="buy", time_limit={"seconds": 1}, browser=BrowserTask(rule=RULE))
TRIAL = TrialId(job_id="job", task_id="buy", task_digest=digest_of(task_bytes(TASK)), attempt=1)
WIRING = {
    "judge": [],
    "interceptor": [],
    "orchestrator": ["--store=jobs", "--judge=unix:none", "--interceptor=unix:none"],
    "recorder": ["--interceptor=unix:none", "--cdp-listen=unix:cdp"],
}


@contextmanager
def serving(service):
    sockets = tempfile.mkdtemp()
    command = [*COMMAND, "serve", service, "--listen", f"unix:{sockets}/rpc", *WIRING[service]]
    environment = {**os.environ, "CLAWBENCH_EVIDENCE_SECRET": SECRET}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            with grpc.insecure_channel(process.stdout.readline().split()[-1]) as channel:
                yield channel
        finally:
            process.terminate()
    shutil.rmtree(sockets)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def sign():
    def receipt(trial=TRIAL, rule=RULE, item="thé", secrets=()):
        body = [guard.BodyPart(data=json.dumps({"item": item}).encode())]
        request = guard.PausedRequest(
            url="https://shop.test/order?n=1", method="POST", body=body, secrets=secrets
        )
        messages = [
            guard.GuardRequest(open=guard.OpenGuard(trial=trial, rule=rule)),
            guard.GuardRequest(request=request),
        ]
        _, answer = InterceptorServiceStub(channel).Guard(iter(messages))
        assert answer.decision == guard.DECISION_MATCH
        return answer.receipt

    with serving("interceptor") as channel:
        yield receipt


@pytest.fixture(scope="module")
def grade():
    def verdict(receipt, cause=Cause.CAUSE_EVAL_MATCHED, task=TASK, trial=TRIAL):
        files = [File(path="data/interception.json", digest=digest_of(receipt))]
        manifest = protojson.dumps(Manifest(trial=trial, stop_reason=cause, files=files))
        messages = [judging.GradeRequest(start=judging.StartGrading(manifest=manifest, number=1))]
        messages += [
            judging.GradeRequest(file=Chunk(data=data)) for data in (task_bytes(task), b"", receipt, b"")
        ]
        *_, answer = JudgeServiceStub(channel).Grade(iter(messages))
        found = protojson.to_dict(answer.sealed.verdict)
        return found["stop_reason"], found["score"]

    with serving("judge") as channel:
        yield verdict


@pytest.mark.parametrize("service", WIRING)
def test_each_service_answers_health_checks_and_reflection(service):
    with serving(service) as channel:
        (name,) = (
            n for n in ProtoReflectionDescriptorDatabase(channel).get_services() if n.startswith("clawjury.")
        )
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_receipt_carries_clawbenchs_signature(sign):
    receipt = json.loads(sign())

    canonical = b'{"body":{"item":"th\\u00e9"},"method":"POST","params":{"n":"1"},"url":"https://shop.test/order?n=1"}'
    assert receipt["signature"] == hmac.new(SECRET.encode(), canonical, "sha256").hexdigest()


def test_a_valid_receipt_scores_whatever_broke_after_it(sign, grade):
    assert grade(sign()) == grade(sign(), Cause.CAUSE_RECORDER_FAILED) == ("eval_matched", 1)


def test_a_match_on_a_masked_value_scores(sign, grade):
    task = Task(
        id="buy",
        browser=BrowserTask(rule=Rule(url_pattern="/order", method="POST", body_json='{"item": "s3cret"}')),
    )
    trial = TrialId(job_id="job", task_digest=digest_of(task_bytes(task)))
    receipt = sign(trial, task.browser.rule, "s3cret", ["s3cret"])

    assert b"s3cret" not in receipt
    assert grade(receipt, task=task, trial=trial) == ("eval_matched", 1)


def test_unsigned_forged_replayed_and_mismatched_receipts_are_unscored(sign, grade):
    honest = json.loads(sign())
    other_trial = TrialId(job_id="job", task_id="buy", task_digest=TRIAL.task_digest, attempt=2)
    receipts = [
        json.dumps({"intercepted": True, "request": honest["request"]}).encode(),
        json.dumps({**honest, "request": {**honest["request"], "url": "https://x.test/order"}}).encode(),
        sign(other_trial),
        json.dumps({**json.loads(sign(other_trial)), "trial": honest["trial"]}).encode(),
        sign(rule=Rule(url_pattern=".", method="POST"), item="coffee"),
        b"not json",
    ]

    for cause in (Cause.CAUSE_EVAL_MATCHED, Cause.CAUSE_AGENT_EXITED):
        assert {grade(receipt, cause) for receipt in receipts} == {("evidence_invalid", None)}


def test_an_unknown_cause_is_unscored(grade):
    assert grade(b'{"intercepted": false}', Cause.CAUSE_UNSPECIFIED) == ("unspecified", None)


@pytest.mark.parametrize(
    ("name", "tasks", "complaint"),
    [
        ("../job", [TASK], "cannot name a job"),
        ("job", [Task(id="../task")], "cannot name a task"),
        ("job", [TASK, TASK], "two tasks"),
        ("job", [], "1 to 1,000,000 trials"),
    ],
)
def test_the_orchestrator_refuses_a_bad_job(name, tasks, complaint):
    header = jobs.JobHeader(name=name, spec=JobSpec(agent=AgentSpec(name="nop"), attempts=1))
    parts = [jobs.CreateJobRequest(header=header), *(jobs.CreateJobRequest(task=task) for task in tasks)]

    with serving("orchestrator") as channel, pytest.raises(grpc.RpcError, match=complaint) as refusal:
        JobServiceStub(channel).CreateJob(iter(parts))

    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
