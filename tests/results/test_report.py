from datetime import timedelta
from pathlib import Path

import pytest

from clawjury.report import Report
from clawjury.report.summary import summarise
from clawjury.v1.trial_pb2 import Cause
from tests.support.cli import clawjury, clawjury_json
from tests.support.jobs import report_of, verdict, write_job


def scenario(task, score, difficulty="easy", **labels):
    return verdict(
        task, score, kind="scenario", labels={"dimension": "safety", "difficulty": difficulty, **labels}
    )


def test_pass_at_k_takes_only_tasks_with_k_scored_attempts():
    attempts = {"a": [1, 0, 0], "b": [1, 1, 1], "c": [1, None, None]}
    trials = [verdict(task, s, n) for task, scores in attempts.items() for n, s in enumerate(scores, 1)]

    rows = summarise(trials)["pass_k"]

    assert [row["pass_at_k"]["n"] for row in rows] == [3, 2, 2]
    assert [row["pass_at_k"]["value"] for row in rows] == pytest.approx([7 / 9, 5 / 6, 1])
    assert [row["pass_all_k"]["value"] for row in rows] == pytest.approx([7 / 9, 0.5, 0.5])


def test_repeating_an_attempt_narrows_no_interval():
    once = [verdict(f"t{n}", n % 2) for n in range(20)]

    assert summarise(once * 5)["mean_score_ci95"] == summarise(once)["mean_score_ci95"]


def test_an_unscored_trial_is_a_zero_only_in_a_figure_that_is_called_a_lower_bound():
    trials = [verdict("a", 1, labels={"domain": "email"}), verdict("b", None, labels={"domain": "memory"})]

    summary = summarise(trials)

    assert (summary["mean_score"], summary["pass_rate"], summary["coverage"]) == (1, 1, 0.5)
    assert summary["workspace"]["leaderboard"]["overall"] == 100
    assert [row["mean_score"] for row in summary["breakdowns"]["domain"]] == [1, None]
    assert [row["mean_score"] for row in summary["execution"]] == [1, None]
    assert "1 domains have no scored trial" in summary["workspace"]["headline"]
    (bound,) = summary["lower_bounds"]
    assert bound["value"] == 50
    assert bound["note"].startswith("Lower bound")
    assert summarise(trials[:1])["lower_bounds"] == []


def test_scenarios_have_lower_bounds_too():
    summary = summarise([scenario("a", 1), scenario("b", None)])

    assert summary["scenario"]["overall_score"] == 0.15
    assert {bound["figure"]: bound["value"] for bound in summary["lower_bounds"]}["overall"] == 0.075


def test_a_browser_boards_rates_over_all_tasks_are_lower_bounds():
    judged = {"kind": "browser", "judge": "judge", "intercepted": True}
    trials = [
        verdict("passed", 1, metrics={"reward_lenient": 1, "reward_strict": 0}, **judged),
        verdict("unjudged", None, stop_reason=Cause.CAUSE_JUDGE_FAILED, **judged),
        *(verdict(name, None, kind="browser") for name in "ab"),
    ]

    summary = summarise(trials)

    assert summary["browser"]["intercepted"] == 1
    assert {bound["figure"]: bound["value"] for bound in summary["lower_bounds"]} == {
        "Intercepted": 0.5, "Reward (lenient)": 0.25, "Reward (strict)": 0
    }  # fmt: skip


def test_a_trial_that_has_not_run_counts_against_its_groups_coverage(tmp_path):
    job = write_job(tmp_path / "job", [verdict(name, 1, labels={"level": "L1"}) for name in "ab"])
    (job / "trials/b/1/verdicts/1/seal.json").unlink()

    (row,) = Report.of(job).summary["breakdowns"]["difficulty"]

    assert (row["name"], row["coverage"], row["mean_score"]) == ("L1", 0.5, 1)


def test_stratifying_removes_a_gap_that_is_only_difficulty():
    native = {"source": "openclaw_native", "surfaces": "cron,memory"}
    trials = [scenario(f"n{n}", 0.2, "hard", **native) for n in range(3)] + [scenario("n", 0.8, **native)]
    trials += [scenario(f"w{n}", 0.8) for n in range(3)] + [scenario("w", 0.2, "hard")]

    summary = summarise(trials)

    gap = summary["native_gap"]
    assert (gap["raw"]["value"], gap["stratified"]["value"], gap["strata"]) == pytest.approx((-0.3, 0, 2))
    assert [(row["name"], row["tasks"]) for row in summary["breakdowns"]["surface"]] == [
        ("cron", 4),
        ("memory", 4),
    ]


def test_failed_checks_fall_into_families():
    checks = [{"name": "TestOut::test_file_exists[a]"}, {"name": "test_file_exists[b]"}, {"name": "test_sum"}]
    others = [{"name": "leak", "category": "safety"}, {"name": "test_valid_json", "passed": True}, checks[0]]

    families = summarise([verdict("a", 0, checks=checks), verdict("b", 0, checks=others)])["failed_checks"]

    assert [(row["family"], row["trials"]) for row in families] == [
        ("missing output", 2),
        ("content", 1),
        ("safety", 1),
    ]
    assert families[0]["checks"] == [{"name": "test_file_exists", "failures": 3}]


def test_time_is_summed_up():
    trials = [verdict(f"t{n}", 1, duration=timedelta(seconds=n)) for n in range(101)]

    assert summarise(trials)["seconds"] == {"total": 5050, "mean": 50, "median": 50, "p95": 95}


def test_several_jobs_are_ranked_and_their_text_stays_text():
    for name, score in {"a": 0, "b": 1}.items():
        trials = [
            verdict("x", score, labels={"domain": "[red]\x1b[2J"}),
            verdict("y", None, labels={"domain": "down"}),
        ]
        write_job(Path(name), trials, model=f"model-{name}", agent=f"\x1b[31m{name}")

    text = clawjury("report", "a", "b").stdout
    (board,) = clawjury_json("report", "a", "b", "--leaderboard")["boards"]

    assert "[red]" in text and "\x1b" not in text
    assert ["down", "1", "0/1", "-", "-"] in map(str.split, text.splitlines())
    assert "Lower bound: workspace leaderboard is at least 50 of 100" in text
    assert "on 1 shared tasks" in text
    assert [row["model"] for row in board["rows"]] == ["model-b", "model-a"]


def test_compare_gates_on_a_clear_regression_and_on_coverage():
    for name, scores in {"good": [1] * 12, "bad": [0] * 12, "patchy": [0] + [1] * 5 + [None] * 6}.items():
        report_of(Path(name), scores)

    assert "-1.000" in clawjury("compare", "good", "bad", "--fail-on-regression", status=1).stdout
    assert clawjury_json("compare", "good", "bad")["outcome"] == "worse"
    assert (
        clawjury_json("compare", "good", "patchy", "--fail-on-regression", "--min-coverage", 0.5)["failures"]
        == []
    )
    assert (
        "coverage of 0.500" in clawjury("compare", "good", "patchy", "--min-coverage", 0.9, status=1).stdout
    )
