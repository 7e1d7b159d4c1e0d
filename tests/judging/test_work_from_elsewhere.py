"""`grade --evidence`, EdgeBench's protocol and `judge calibrate`."""

import hmac
import json
from pathlib import Path

import pytest

from clawjury import calibration, layers
from clawjury.errors import InputError
from clawjury.receipts import ReceiptKeys
from clawjury.suites import load_suite
from clawjury.v1.trial_pb2 import Cause, File, Manifest
from clawjury.verification import verify_job
from clawjury_judge import grading
from clawjury_judge.case import Case
from tests.support.cli import clawjury, clawjury_json
from tests.support.judges import JUDGE, KEY, ORDER, says, write_run
from tests.support.model import Failure
from tests.support.tasks import COMMIT, write_task

SECRET = "shared-with-the-judge"
RULE = {**COMMIT, "body": {"qty": 2}, "params": {"v": "1"}}


def signature(request):
    text = json.dumps(request, sort_keys=True, separators=(",", ":"))
    return hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()


@pytest.mark.parametrize(
    ("receipt", "secret", "score"),
    [
        ({"request": ORDER, "intercepted": False}, "", 1),
        ({"request": ORDER, "signature": signature(ORDER)}, SECRET, 1),
        (
            {"request": {**ORDER, "body": {"qty": 3}}, "intercepted": True, "matched_before_masking": True},
            "",
            0,
        ),
        ({"request": {**ORDER, "url": "https://shop.test/commit/order"}}, "", 0),
        ({"request": {"url": 7, "method": None}}, "", 0),
        ({"request": None, "intercepted": True}, SECRET, 0),
        ({"request": ORDER}, SECRET, None),
        ({"request": ORDER, "signature": signature({**ORDER, "body": None})}, SECRET, None),
        ([], "", None),
    ],
)
async def test_stage_one_is_recomputed_and_the_signature_checked(receipt, secret, score):
    async def fetch(_):
        return json.dumps(receipt).encode()

    task = load_suite(str(write_task("task", rule=RULE))).tasks[0]
    files = [File(path="data/interception.json", digest="0")]
    manifest = Manifest(stop_reason=Cause.CAUSE_AGENT_EXITED, imported=True, files=files)

    verdict = await grading.grade(Case(task, manifest, fetch, ReceiptKeys("master", secret), None))

    assert (verdict.score if verdict.HasField("score") else None) == score
    assert (verdict.stop_reason == Cause.CAUSE_EVIDENCE_INVALID) == (score is None)


def test_a_run_of_clawbench_is_graded_and_then_given_a_judge_that_stays(model):
    write_task("task", rule=RULE)
    write_run()
    trial = clawjury_json("grade", "suite", "--evidence", "run", "-o", "job")
    assert trial["score"] == 1 and "interception alone" in trial["caveats"][0]

    model.side_step = says(lenient=False, strict=False)
    (trial,) = clawjury_json("regrade", "job", *JUDGE)["trials"]
    assert (trial["score"], trial["intercepted"], trial["judge"]) == (0, True, "judge")
    assert not any("interception alone" in caveat for caveat in trial["caveats"])
    assert not verify_job(Path("job")).unsealed
    Path("job/judging/1.json").write_text("{}")
    assert verify_job(Path("job")).problems == ["judging/1.json: changed since it was sealed"]

    Path("labels.jsonl").write_text('{"trial": "job/trials/task/1", "strict": true}')
    assert calibration.load(Path("labels.jsonl")).examples["line-1"].request.body == ORDER["body"]


def test_a_regrading_that_goes_wrong_never_leads_to_another_run():
    write_task("task")
    write_run()
    clawjury("grade", "suite", "--evidence", "run", "-o", "job")
    clawjury("regrade", "job", env={"CLAWBENCH_EVIDENCE_SECRET": SECRET}, status=3)

    (trial,) = clawjury_json("resume", "job")["trials"]

    assert (trial["score"], trial["retry"]) == (1, 0)


def test_no_link_in_submitted_evidence_is_followed():
    data = write_run()
    Path("private").mkdir()
    Path("private/1.png").write_text("a key")
    (data / "screenshots").symlink_to(Path("private").absolute())
    (data / "actions.jsonl").symlink_to(Path("private/1.png").absolute())

    assert list(layers.find(Path("run"))) == list(layers.find(data)) == ["interception.json"]
    with pytest.raises(InputError, match="private: holds no browser run"):
        layers.pack(Path("private"))


@pytest.mark.parametrize(
    ("receipt", "answer", "expected"),
    [
        ({"signature": signature(ORDER)}, says(lenient=False, strict=True), (True, 1, "PASSED", "PASSED")),
        ({"signature": signature(ORDER)}, "No idea.", (False, 0, "PASSED", "ERROR")),
        ({}, says(lenient=True, strict=True), (False, 0, "ERROR", "SKIPPED")),
        (None, says(lenient=True, strict=True), (True, 0, "FAILED", "SKIPPED")),
    ],
)
def test_edgebench_gets_its_structured_result(model, receipt, answer, expected):
    task = write_task("task", rule=RULE, extra_info=[{"path": "not-in-the-container.json"}]) / "task.json"
    evidence = "absent" if receipt is None else write_run(**receipt)
    model.side_step = answer
    settings = {"MODEL": "vendor/judge", "BASE_URL": f"{model.url}/v1", "API_KEY": KEY}
    env = {f"CLAWBENCH_JUDGE_{name}": value for name, value in settings.items()}

    printed = clawjury(
        *("judge", "edgebench", "--task-json", task, "--evidence-dir", evidence),
        env=env | {"CLAWBENCH_EVIDENCE_SECRET": SECRET},
    ).stdout

    start, line, end = printed.splitlines()
    result = json.loads(line)
    assert (start, end) == (">>>>> Start Structured Result", ">>>>> End Structured Result")
    assert (result["valid"], result["score"], *(stage["status"] for stage in result["details"])) == expected
    assert "shop.test" not in printed and all(r.body["model"] == "vendor/judge" for r in model.requests)


def test_calibration_shows_up_a_judge_that_always_answers_alike(model):
    model.side_step = says(lenient=True, strict=False)

    found = clawjury_json("judge", "calibrate", *JUDGE)

    assert (found["examples"], found["labels"], found["unjudged"]) == (20, "bundled, model-labelled", {})
    lenient, strict = found["lenient"], found["strict"]
    assert (lenient["agreement"], lenient["kappa"], len(lenient["false_passes"])) == (11 / 20, 0, 9)
    assert (strict["agreement"], strict["false_passes"], len(strict["false_failures"])) == (13 / 20, [], 7)
    assert "lenient: agreement 55.0% of 20, kappa 0.00" in calibration.describe(found)


def test_an_outage_of_the_judge_halts_no_job_and_is_mended_for_only_those_it_hit(model):
    failures = iter([Failure(402)] * 8)
    model.side_step = lambda request: next(failures, says(lenient=True, strict=True)(request))

    found = clawjury_json("judge", "calibrate", *JUDGE, "-o", "job", status=3)
    assert (len(found["unjudged"]), found["strict"]["compared"]) == (8, 12)

    model.requests.clear()
    assert clawjury_json("regrade", "job", "--unscored")["summary"]["scored"] == 20
    assert len(model.requests) == 2 * 8


def test_kappa_is_cohens():
    pairs = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    assert calibration.agreement(dict(enumerate(pairs)))["kappa"] == pytest.approx(0.4)
    assert calibration.agreement({"only": (True, True)})["kappa"] is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "Invalid JSON"),
        ('{"strict": "no"}', "strict: "),
        ("{}", "needs a label"),
        ('{"strict": true}', "needs `trial`"),
    ],
)
def test_a_bad_label_is_named_with_its_line(line, cause):
    Path("labels.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=f"labels.jsonl, line 2: {cause}"):
        calibration.load(Path("labels.jsonl"))
