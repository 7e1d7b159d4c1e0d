import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury import protojson
from clawjury.report.estimates import wilson_interval
from clawjury.report.summary import summarise
from clawjury.v1.trial_pb2 import Cause, Verdict

verdicts = st.builds(
    Verdict,
    task_id=st.text("abc", max_size=1),
    score=st.floats(0, 1),
    detail=st.text(),
    stop_reason=st.sampled_from(Cause.values()),
)


@given(st.lists(verdicts, min_size=1), st.integers(1, 5))
def test_unscored_trials_move_no_mean(scored, failures):
    before = summarise(scored)
    after = summarise(scored + [Verdict(task_id="a"), Verdict(task_id="z")] * failures)

    low, high = after["mean_score_ci95"]
    assert 0 <= low <= after["mean_score"] == before["mean_score"] <= high <= 1
    assert after["unscored"] == 2 * failures


def test_the_interval_is_wilsons():
    assert wilson_interval(81 / 263, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)


@given(verdicts | st.just(Verdict()))
def test_a_verdict_survives_its_file(verdict):
    assert protojson.loads(protojson.dumps(verdict), Verdict) == verdict
