"""The intervals cover a known truth, and agree with SciPy and statsmodels."""

import itertools
import random

import numpy
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.proportion import proportion_confint

from bench.intervals import JOBS, WORLDS, coverage_of_difference, coverage_of_gap, coverage_of_mean
from clawjury.report import estimates

scores = st.lists(st.floats(0, 1), min_size=1, max_size=30)


@pytest.mark.parametrize("world", [name for name in WORLDS if "near 0" not in name])
def test_intervals_cover_the_truth_95_times_in_100(world):
    assert 0.93 <= coverage_of_mean(WORLDS[world], 100, JOBS) <= 0.97
    assert 0.93 <= coverage_of_difference(WORLDS[world], 100, 0.8, JOBS) <= 0.97


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("tasks", [5, 26])
def test_small_suites_and_rates_near_0_are_covered_at_least_as_often(world, tasks):
    assert coverage_of_mean(WORLDS[world], tasks, JOBS) >= 0.93
    assert coverage_of_difference(WORLDS[world], tasks, 0.8, JOBS) >= 0.93


@pytest.mark.parametrize("world", WORLDS)
def test_a_against_a_rarely_shows_a_difference(world):
    assert coverage_of_difference(WORLDS[world], 50, 1.0, JOBS) >= 0.94


def test_the_stratified_gap_is_covered():
    assert 0.93 <= coverage_of_gap(JOBS) <= 0.97


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_passes_and_failures_get_wilsons_interval_with_part_of_a_continuity_correction(passes):
    plain = proportion_confint(sum(passes), len(passes), method="wilson")
    corrected = scipy.stats.binomtest(sum(passes), len(passes)).proportion_ci(method="wilsoncc")

    low, high = estimates.mean(passes)["ci95"]

    assert estimates.wilson_interval(numpy.mean(passes), len(passes)) == pytest.approx(plain, abs=1e-9)
    assert corrected.low <= low <= plain[0] + 1e-9 and plain[1] - 1e-9 <= high <= corrected.high


def test_no_pass_rate_is_covered_less_than_93_times_in_100():
    rates = numpy.arange(0.002, 1, 0.002)[:, None]
    for tasks in [*range(1, 70), 102, 129, 319]:
        counts = range(tasks + 1)
        low, high = numpy.array([estimates.mean([1] * n + [0] * (tasks - n))["ci95"] for n in counts]).T
        covered = scipy.stats.binom.pmf(counts, tasks, rates) * ((low <= rates) & (rates <= high))
        assert covered.sum(1).min() >= 0.93, tasks


def test_a_large_suite_gets_the_errors_of_a_clustered_regression():
    rng = numpy.random.default_rng(0)
    trials = rng.random((2000, 4)) < rng.beta(1, 2, (2000, 1))
    fit = OLS(trials.ravel() * 1.0, numpy.ones(8000)).fit(
        cov_type="cluster", cov_kwds={"groups": numpy.repeat(range(2000), 4)}
    )

    assert estimates.mean(trials.mean(1).tolist())["ci95"] == pytest.approx(fit.conf_int()[0], abs=3e-4)


def test_a_large_suites_difference_gets_the_paired_t_interval():
    a, b = numpy.random.default_rng(0).beta(2, 2, (2, 2000))
    expected = scipy.stats.ttest_rel(b, a).confidence_interval()

    assert estimates.paired_difference((b - a).tolist())["ci95"] == pytest.approx(expected, abs=1e-4)


def test_the_stratified_gap_is_least_squares_with_an_effect_for_each_stratum():
    rng = random.Random(0)
    strata = [tuple([rng.random() for _ in range(rng.randint(1, 9))] for _ in "ab") for _ in range(6)]
    rows = [
        (y, side == 0, *(n == m for m in range(6)))
        for n, both in enumerate(strata)
        for side in (0, 1)
        for y in both[side]
    ]
    table = numpy.array(rows, float)
    fit = OLS(table[:, 0], table[:, 1:]).fit(cov_type="HC3")

    found = estimates.stratified_difference([*strata, ([1.0], [])])

    assert [found["value"], *found["ci95"]] == pytest.approx([fit.params[0], *fit.conf_int()[0]])


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=3, max_size=9))
def test_rho_is_scipys(pairs):
    found = estimates.spearman(pairs)

    if any(len(set(side)) == 1 for side in zip(*pairs, strict=True)):
        assert found["value"] is None
    else:
        assert found["value"] == pytest.approx(scipy.stats.spearmanr(pairs).statistic)


def test_rhos_interval_is_scipys_bootstrap():
    x, noise = numpy.random.default_rng(0).normal(size=(2, 30))

    def rho(a, b, axis):
        return scipy.stats.pearsonr(
            *(scipy.stats.rankdata(v, axis=axis) for v in (a, b)), axis=axis
        ).statistic

    expected = scipy.stats.bootstrap((x, x + noise), rho, paired=True, method="percentile", rng=0)

    found = estimates.spearman(list(zip(x.tolist(), (x + noise).tolist(), strict=True)))
    assert found["ci95"] == pytest.approx(expected.confidence_interval, abs=0.03)


def test_a_perfect_order_of_a_few_is_not_certain():
    assert estimates.spearman([(n, n) for n in range(5)])["ci95"][0] < 0.5


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.data())
def test_pass_at_k_counts_the_choices_of_k_attempts(passes, data):
    choices = list(itertools.combinations(passes, k := data.draw(st.integers(1, len(passes)))))

    assert estimates.pass_at(k, len(passes), sum(passes)) == pytest.approx(
        numpy.mean(list(map(any, choices)))
    )
    assert estimates.pass_all(k, len(passes), sum(passes)) == pytest.approx(
        numpy.mean(list(map(all, choices)))
    )


@given(scores, scores)
def test_an_interval_holds_its_estimate_and_is_never_a_point(a, b):
    differences = [x - y for x, y in zip(a, b, strict=False)]
    for found in (
        estimates.mean(a),
        estimates.paired_difference(differences),
        estimates.stratified_difference([(a, b)]),
    ):
        low, high = found["ci95"]
        assert -1 <= low <= found["value"] <= high <= 1
        assert low < high
