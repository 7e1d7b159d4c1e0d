"""Estimates with 95% intervals. Attempts at a task are not independent, so each value here is one task's."""

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from statistics import NormalDist, StatisticsError, correlation, fmean, quantiles
from typing import TypedDict

_Z = NormalDist().inv_cdf(0.975)
# The variance of a fair coin. One is added to what was seen, since a few tasks may agree by luck.
_COIN = 0.25
_SMALLEST_FLIP = 0.25
_RESAMPLES = 2000


class Estimate(TypedDict):
    value: float | None  # None if there is nothing to estimate it from.
    ci95: list[float]
    n: int


def wilson_interval(mean: float, count: float) -> list[float]:
    if not count:
        return [0.0, 1.0]
    weight = _Z**2 / count
    centre = (mean + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return [max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))]


def mean(values: Sequence[float]) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval at their effective count.

    For passes and failures that is their number. Partial credit and repeated attempts vary less than a coin
    of the same mean, and count for more in proportion (Korn and Graubard).
    """
    if not (count := len(values)):
        return Estimate(value=None, ci95=[0.0, 1.0], n=0)
    centre = fmean(values)
    spread = math.fsum((value - centre) ** 2 for value in values) + _COIN
    effective = count * max(1.0, count * centre * (1 - centre) / spread)
    # Counts are whole, so Wilson's interval can cover as little as 80%. A continuity correction that fades
    # with the rarer outcome's count keeps it above 93%, without the 98% that a full one gives.
    step = 0.45 / math.sqrt(max(1.0, effective * min(centre, 1 - centre))) / effective
    low, _ = wilson_interval(max(0.0, centre - step), effective)
    _, high = wilson_interval(min(1.0, centre + step), effective)
    return Estimate(value=centre, ci95=[low, high], n=count)


def paired_difference(differences: Sequence[float]) -> Estimate:
    """The mean of differences from -1 to 1.

    For passes and failures the interval is Bonett and Price's, which adds one flip in each direction. With
    partial credit the two are as large as the differences that were seen.
    """
    if not differences:
        return Estimate(value=None, ci95=[-1.0, 1.0], n=0)
    squares = math.fsum(value**2 for value in differences)
    flip = math.sqrt(math.fsum(value**4 for value in differences) / squares) if squares else 1.0
    flip = max(flip, _SMALLEST_FLIP)
    padded = [*differences, flip, -flip]
    centre = fmean(padded)
    reach = _Z * math.sqrt(math.fsum((value - centre) ** 2 for value in padded)) / len(padded)
    return _bounded(fmean(differences), centre - reach, centre + reach, len(differences))


def stratified_difference(strata: Iterable[tuple[Sequence[float], Sequence[float]]]) -> Estimate:
    """First group minus second, within the strata that hold both.

    It is least squares with an effect for each stratum, and the interval is from HC3 errors.
    """
    rows = []  # Group and score, each less its stratum's mean, and the stratum's size.
    for first, second in strata:
        if first and second:
            size = len(first) + len(second)
            share, centre = len(first) / size, fmean([*first, *second])
            rows += [(1 - share, value - centre, size) for value in first]
            rows += [(-share, value - centre, size) for value in second]
    if not rows:
        return Estimate(value=None, ci95=[-1.0, 1.0], n=0)
    weight = math.fsum(x * x for x, _, _ in rows)
    gap = math.fsum(x * y for x, y, _ in rows) / weight
    freedom = [1 - 1 / size - x * x / weight for x, _, size in rows]
    if min(freedom) < 1e-9:
        return _bounded(gap, -1, 1, len(rows))
    spread = math.fsum((x * (y - gap * x) / free) ** 2 for (x, y, _), free in zip(rows, freedom, strict=True))
    reach = _Z * math.sqrt(max(spread, _COIN)) / weight
    return _bounded(gap, gap - reach, gap + reach, len(rows))


def pass_at(k: int, attempts: int, passes: int) -> float:
    """The chance that any of k attempts passes, without bias."""
    return 1 - math.comb(attempts - passes, k) / math.comb(attempts, k)


def pass_all(k: int, attempts: int, passes: int) -> float:
    """The chance that all of k attempts pass, without bias."""
    return math.comb(passes, k) / math.comb(attempts, k)


def spearman(pairs: Sequence[tuple[float, float]]) -> Estimate:
    """Spearman's rho, with a seeded percentile bootstrap over the pairs."""
    rho = _rho(pairs)
    if rho is None:
        return Estimate(value=None, ci95=[-1.0, 1.0], n=len(pairs))
    if len(pairs) < 4:
        return _bounded(rho, -1, 1, len(pairs))
    draw = random.Random(0).choices
    drawn = [found for _ in range(_RESAMPLES) if (found := _rho(draw(pairs, k=len(pairs)))) is not None]
    low, *_, high = quantiles(drawn, n=40, method="inclusive")
    if low > 1 - 1e-9 or high < 1e-9 - 1:
        # Every resample of a perfect order is perfect. Fisher's interval, from one swap away, says more.
        nearly = math.atanh(1 - 12 / (len(pairs) ** 3 - len(pairs)))
        weakest = math.tanh(nearly - _Z * math.sqrt(1.06 / (len(pairs) - 3)))
        low, high = (weakest, 1.0) if rho > 0 else (-1.0, -weakest)
    return _bounded(rho, low, high, len(pairs))


def _rho(pairs: Sequence[tuple[float, float]]) -> float | None:
    try:
        return correlation(_ranks([x for x, _ in pairs]), _ranks([y for _, y in pairs]))
    except StatisticsError:
        return None


def _ranks(values: Sequence[float]) -> list[float]:
    ordered = sorted(values)
    return [(bisect_left(ordered, value) + bisect_right(ordered, value)) / 2 for value in values]


def _bounded(value: float, low: float, high: float, count: int) -> Estimate:
    value = max(-1.0, min(1.0, value))
    return Estimate(value=value, ci95=[max(-1.0, min(value, low)), min(1.0, max(value, high))], n=count)
