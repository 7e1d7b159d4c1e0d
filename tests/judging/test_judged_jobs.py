"""Jobs with a judge, through the real command."""

import json
from pathlib import Path

import pytest

from clawjury.report.browser import aggregate
from clawjury.v1.trial_pb2 import Check, Verdict
from clawjury.verification import verify_job
from tests.support.agents import model_options
from tests.support.cli import clawjury, clawjury_json
from tests.support.judges import JUDGE, KEY, says
from tests.support.tasks import SCRIPTED, write_task


def test_a_judge_outage_is_unscored_and_is_mended_without_the_agent(model, site):
    write_task("sends", f"Cdp().open({site.url('/go/fetch')!r})")
    model.fail(402, message=f"No credit for {KEY}.")

    report = clawjury_json("run", "suite", "-o", "job", *SCRIPTED, *site.options, *JUDGE, status=3)
    (trial,) = report["trials"]
    assert (trial["stop_reason"], trial["score"], trial["intercepted"]) == ("judge_failed", None, True)
    assert "regrade --unscored" in clawjury("resume", "job", status=3).stderr

    model.recover()
    model.side_step = says(lenient=True, strict=False)
    report = clawjury_json("regrade", "job")
    board, folder = report["summary"]["browser"], Path("job/trials/sends/1")
    assert (board["intercepted"], board["reward_lenient"], board["reward_strict"]) == (1, 1, 0)
    assert report["trials"][0]["score"] == 1 and list(folder.parent.iterdir()) == [folder]
    verified = verify_job(Path("job"))
    assert (verified.complete, verified.verdicts, verified.problems, verified.unsealed) == (True, 3, [], [])
    log = json.loads((folder / "verdicts/3/judge.json").read_text())
    assert [question["request"] for question in log["questions"]] == [r.body for r in model.requests[-2:]]
    assert log["model"]["name"] == "judge" and "Scripted." in log["questions"][0]["replies"][0]["body"]
    assert not [
        path for path in Path("job").rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]

    model.fail(401)
    assert "answered 401" in clawjury("regrade", "job", status=2).stderr
    assert not (folder / "verdicts/4").exists()


def test_an_agent_that_cannot_start_halts_the_job_and_is_no_zero():
    done = clawjury(
        *("run", "demo", "-i", "fix-slugs", "--agent-cmd", "no-such-agent", "-k", 8, "-n", 1, "-o", "job"),
        status=3,
    )

    assert "the first 5 trials all failed as agent_start_failed" in done.stderr
    assert "0 of 8 trials scored" in done.stdout
    report = clawjury_json("report", "job", status=None)
    assert {report["summary"]["mean_score"], *(trial["score"] for trial in report["trials"])} == {None}


def test_a_dry_run_finds_a_bad_key_of_either_model(model):
    write_task("task")
    dry = ["run", "suite", "--dry-run", "-a", "nop"]
    model.fail(401, times=2)

    assert "the judge, judge answered 401" in clawjury(*dry, *JUDGE, status=2).stderr
    assert (
        "the agent's model, scripted answered 401" in clawjury(*dry, *model_options(model), status=2).stderr
    )
    assert "Ready" in clawjury(*dry, *model_options(model), "--judge", "scripted").stdout
    assert [request.body["max_tokens"] for request in model.requests] == [16] * 4


def verdict(task, lenient, strict=0, judge="a", **more):
    metrics = {"reward_lenient": lenient, "reward_strict": strict}
    return Verdict(task_id=task, score=lenient, intercepted=lenient > 0, metrics=metrics, judge=judge, **more)


def test_the_rates_are_over_all_tasks_and_a_scripted_commit_stands_beside_them():
    scripted = [Check(name="commit_by_agent_script")]
    board = aggregate(
        [verdict("a", 1, 1, audit=scripted), verdict("a", 1), verdict("b", 0), Verdict(task_id="c")]
    )
    assert board["headline"] == (
        "Intercepted 50.0%, Reward (lenient) 50.0%, Reward (strict) 25.0%, over 3 of 4 browser trials."
        " Judged by a. In 1, the agent's own script sent the final request."
    )


@pytest.mark.parametrize(
    "other",
    [
        Verdict(task_id="b", stop_reason="CAUSE_JUDGE_FAILED", intercepted=True, judge="a"),
        verdict("b", 1, judge="b"),
    ],
)
def test_there_is_no_reward_until_one_judge_has_seen_every_trial(other):
    board = aggregate([verdict("a", 0), other])
    assert (board["intercepted"], board["reward_lenient"], board["reward_strict"]) == (0.5, None, None)
