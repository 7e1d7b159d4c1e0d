"""How often the 95% intervals cover a known truth: python -m bench.intervals"""

import random
from typing import NamedTuple

from clawjury.report import estimates

JOBS = 2000


class World(NamedTuple):
    """Each task has its own chance, from a beta distribution."""

    mean: float
    likeness: float  # The lower, the more tasks are always or never solved.
    attempts: int  # 0 for one attempt with partial credit.

    def chance(self, rng):
        return rng.betavariate(self.mean * self.likeness, (1 - self.mean) * self.likeness)

    def score(self, rng, chance):
        if not self.attempts:
            return rng.betavariate(8 * chance + 1e-9, 8 * (1 - chance) + 1e-9)
        return sum(rng.random() < chance for _ in range(self.attempts)) / self.attempts


WORLDS = {
    "pass or fail": World(0.5, 2, 1),
    "3 attempts": World(0.3, 1, 3),
    "partial credit": World(0.6, 5, 0),
    "near 0": World(0.02, 2, 1),
    "near 0, 3 attempts": World(0.02, 0.5, 3),
}


def _coverage(estimate, truth, jobs):
    rng = random.Random(0)
    return sum(low <= truth <= high for low, high in (estimate(rng)["ci95"] for _ in range(jobs))) / jobs


def coverage_of_mean(world, tasks, jobs):
    def estimate(rng):
        return estimates.mean([world.score(rng, world.chance(rng)) for _ in range(tasks)])

    return _coverage(estimate, world.mean, jobs)


def coverage_of_difference(world, tasks, ratio, jobs):
    """B's chance on each task is A's times `ratio`."""

    def estimate(rng):
        chances = [world.chance(rng) for _ in range(tasks)]
        return estimates.paired_difference(
            [world.score(rng, c * ratio) - world.score(rng, c) for c in chances]
        )

    return _coverage(estimate, world.mean * (ratio - 1), jobs)


def coverage_of_gap(jobs):
    """36 native scenarios and 66 others. The native ones gather in the hard strata, and are 0.1 harder."""

    def estimate(rng):
        return estimates.stratified_difference(
            tuple(
                [World(mean - gap, 4, 0).chance(rng) for _ in range(count)]
                for gap, count in ((0.1, native), (0, 17 - native))
            )
            for mean, native in zip((0.8, 0.7, 0.6, 0.5, 0.4, 0.3), (1, 3, 5, 7, 9, 11), strict=True)
        )

    return _coverage(estimate, -0.1, jobs)


def main():
    jobs = 5 * JOBS
    print("| Scores | Tasks | Mean | B minus A | A against A differs |\n|---|---|---|---|---|")
    for name, world in WORLDS.items():
        for tasks in (5, 26, 100, 319):
            shares = (
                coverage_of_mean(world, tasks, jobs),
                coverage_of_difference(world, tasks, 0.8, jobs),
                1 - coverage_of_difference(world, tasks, 1.0, jobs),
            )
            print(f"| {name} | {tasks} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
    print(f"\nThe stratified gap: {coverage_of_gap(jobs):.1%}. {jobs:,} simulated jobs for each figure.")


if __name__ == "__main__":
    main()
