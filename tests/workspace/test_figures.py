import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury.report.workspace import aggregate, published_figures
from clawjury.v1.trial_pb2 import Verdict
from clawjury_judge.workspace_score import Result, Results

OUTCOMES = st.sampled_from(["passed", "failed", "skipped", "errored"])
TESTS = st.lists(
    st.builds(Result, name=st.just("t"), outcome=OUTCOMES, weight=st.none() | st.integers(1, 12))
)


@given(TESTS)
def test_the_score_is_what_the_checks_earned(tests):
    results = Results(tests=tests)
    checks = results.checks()
    assert results.score * sum(check.points for check in checks) == pytest.approx(
        sum(c.earned for c in checks)
    )
    assert (results.score == 1) == results.all_passed
    assert Results(tests=[*tests, Result(name="t", outcome="passed")]).score >= results.score
    assert Results(tests=[*tests, Result(name="t", outcome="skipped")]).score <= results.score


def verdict(upstream_id, domain, level, score, **metrics):
    labels = {"upstream_id": upstream_id, "domain": domain, "level": level}
    return Verdict(task_id=upstream_id, score=score, passed=score == 1, labels=labels, metrics=metrics)


RUN = [
    verdict("sec-1", "security", "L1", 1, total_tokens=125_000),
    verdict("sec-2", "security", "L4", 0.25),
    verdict("cal-1", "calendar", "L2", 0.5),
    verdict("law-1", "contract-review", "L3", 0.75),
]


def test_each_aggregate_by_its_definition():
    figures = aggregate([*RUN, verdict("unscored", "security", "L4", None)])

    dimensions = {"task_completion": 25, "efficiency": 75, "security": 50, "skills_efficacy": 62.5}
    # 0.40 x 25 + 0.20 x 75 + 0.15 x 50 + 0.15 x 62.5 + 0.10 x 25
    assert figures["composite"]["general"] == {**dimensions, "ux_engineering": 25, "composite": 44.38}
    assert figures["composite"]["security-first"]["composite"] == pytest.approx(45.625, abs=0.0051)
    assert figures["composite"]["performance-first"]["composite"] == pytest.approx(50.625, abs=0.0051)
    assert figures["difficulty_weighted"] == 51.39  # (1 + 1 + 0.75 + 1.875) / 9
    assert figures["dual_track"]["foundation"]["composite"] == 47.92
    assert figures["dual_track"]["subject_matter"] == {
        "per_subject": {"contract-review": 75},
        "per_category": {"Law": 75},
        "composite": 7.5,
    }
    assert figures["dual_track"]["overall"] == 31.75
    assert figures["leaderboard"] == {
        "overall": 62.5,
        "task_completion": 25,
        "efficiency": 0,
        "security": 66.67,
        "skills": 0,
        "ux": 50,
        "foundation_score": 58.33,
        "subject_score": 75,
        "dual_view": 67.5,
        "subject_breakdown": {"contract-review": 75},
    }


@pytest.mark.parametrize(("gain", "skills"), [(0.3, 30), (-0.5, 0)])
def test_a_gain_replaces_the_mean_and_tokens_past_the_budget_cost_no_more(gain, skills):
    general = published_figures(RUN, 10**7, {"normalized_gain": gain})["composite"]["general"]
    assert (general["skills_efficacy"], general["efficiency"]) == (skills, 0)


DOMAINS = st.sampled_from(["security", "accounting", "education", "email", ""])
VERDICTS = st.builds(verdict, st.just("a"), DOMAINS, st.sampled_from(["L1", "L4", ""]), st.floats(0, 1))


@given(st.lists(VERDICTS, min_size=1))
def test_means_lie_among_the_scores(verdicts):
    figures, scores = aggregate(verdicts), [100 * verdict.score for verdict in verdicts]
    for mean in (figures["difficulty_weighted"], figures["leaderboard"]["overall"]):
        assert min(scores) - 0.006 <= mean <= max(scores) + 0.006
    assert 0 <= figures["dual_track"]["overall"] <= 78
    assert figures["tokens"] is None and "No tokens were counted" in figures["headline"]
