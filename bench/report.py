"""Times `clawjury report` on jobs of 1,000 and 10,000 trials: python -m bench.report"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from tests.support.jobs import verdict, write_job

ATTEMPTS = 5
RUNS = 3
# A browser task has one check, and claw-bench's have 15 on average.
CHECKS = (1, 15)


def simulated(trials, checks):
    rng = random.Random(0)
    for number in range(trials):
        task, attempt = divmod(number, ATTEMPTS)
        passes = [rng.random() < 0.8 for _ in range(checks)]
        yield verdict(
            f"task-{task}",
            sum(passes) / checks,
            attempt + 1,
            labels={"domain": f"domain-{task % 34}", "level": f"L{task % 4 + 1}", "title": f"Task {task}"},
            checks=[
                {
                    "name": f"test_{n}",
                    "passed": ok,
                    "detail": "" if ok else "x" * 80,
                    "points": 2,
                    "earned": 2 * ok,
                }
                for n, ok in enumerate(passes)
            ],
            metrics={"unweighted_score": 0.5, "untouched_score": 0.1, "score_above_untouched": 0.4},
            usage={"calls": 9, "input_tokens": 9000, "output_tokens": 900, "cost_usd": 0.01},
            duration=timedelta(seconds=rng.uniform(5, 90)),
        )


def timed(*arguments):
    """CPU and wall seconds."""

    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = cpu(), time.perf_counter()
    subprocess.run([sys.executable, "-m", "clawjury", *arguments], stdout=subprocess.DEVNULL, check=True)
    return cpu() - before[0], time.perf_counter() - before[1]


def main():
    print("| Trials | Checks each | Output | CPU seconds | Wall seconds |\n|---|---|---|---|---|")
    for checks in CHECKS:
        for trials in (1000, 10_000):
            with tempfile.TemporaryDirectory() as folder:
                job = write_job(Path(folder, "job"), list(simulated(trials, checks)))
                for output, options in {"text": [], "JSON": ["--json"]}.items():
                    cpu, wall = map(
                        min, zip(*(timed("report", job, *options) for _ in range(RUNS)), strict=True)
                    )
                    print(f"| {trials:,} | {checks} | {output} | {cpu:.2f} | {wall:.2f} |", flush=True)
    print(f"\nThe least of {RUNS} runs; {os.cpu_count()} cores at a load of {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
