import json

import pytest

from clawjury.report import Report
from clawjury.report.comparison import compare
from clawjury.report.leaderboard import leaderboard
from tests.support.jobs import report_of, verdict, write_job


def test_jobs_are_paired_on_the_tasks_that_both_scored(tmp_path):
    a = report_of(tmp_path / "a", [1, 0, 0, None, 1])
    b = report_of(tmp_path / "b", [0, 1, 1, 1, None], model="other")

    found = json.loads(json.dumps(compare(a, b)))

    assert (found["paired_tasks"], found["only_in_a"], found["only_in_b"]) == (3, ["t004"], ["t003"])
    assert found["difference"]["value"] == pytest.approx(1 / 3)
    assert found["outcome"] == "no clear difference"
    assert [flip["change"] for flip in found["flipped"]] == ["broken", "fixed", "fixed"]
    assert found["bundle"] == [{"field": "model.name", "a": "model", "b": "other"}]
    assert found["b"]["paired_coverage"] == 0.6
    assert found["changed_tasks"] == []


def test_a_changed_task_is_warned_of(tmp_path):
    found = compare(report_of(tmp_path / "a", [1]), report_of(tmp_path / "b", [1], instruction="Another."))

    assert found["changed_tasks"] == ["t000"]
    assert "differ in content" in found["warnings"][0]


def test_a_leaderboard_ranks_on_shared_tasks_and_says_how_surely(tmp_path):
    scores = {
        "close": [1] * 29 + [0] * 11 + [1] * 5,
        "best": [1] * 30 + [0] * 10 + [None] * 5,
        "down": [None] * 45,
        "weak": [1] * 5 + [0] * 40,
    }
    reports = [report_of(tmp_path / name, found, model=name) for name, found in scores.items()]

    (board,) = json.loads(json.dumps(leaderboard(reports)))["boards"]

    assert (board["shared_tasks"], board["left_out_tasks"]) == (40, 5)
    assert [(row["model"], row["rank"], row["rank_range"], row["mean_score"]) for row in board["rows"]] == [
        ("best", 1, [1, 2], 0.75),
        ("close", 2, [1, 2], 0.725),
        ("weak", 3, [3, 3], 0.125),
        ("down", None, None, None),
    ]
    assert board["matrix"]["cells"]["weak"]["basic"]["value"] == 0.125


def test_jobs_that_share_no_task_have_no_rank(tmp_path):
    found = leaderboard([report_of(tmp_path / "a", [1, None]), report_of(tmp_path / "b", [None, 1])])

    assert [row["rank"] for row in found["boards"][0]["rows"]] == [None, None]


def test_orders_are_correlated_between_suites_and_with_correctness(tmp_path):
    reports = []
    for n in range(5):
        reports.append(report_of(tmp_path / f"a{n}", [n / 5], suite="a", model=f"m{n}"))
        trial = verdict("t", [0.1, 0.3, 0.2, 0.4, 0.5][n], metrics={"correctness": 1 - n / 5})
        reports.append(Report.of(write_job(tmp_path / f"b{n}", [trial], suite="b", model=f"m{n}")))

    found = {tuple(row["between"]): row["value"] for row in leaderboard(reports)["correlations"]}

    assert found == pytest.approx({("a", "b"): 0.9, ("b: correctness", "b: composite"): -0.9})
