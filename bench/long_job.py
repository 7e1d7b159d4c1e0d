"""The memory of each process through a job of 10,000 trials: python -m bench.long_job [TRIALS]"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from bench.timing import CLAWJURY, WORKERS
from bench.trivial_trials import COMMAND, write_suite
from tests.support.isolation import leave_the_network

TASKS, SAMPLES = 100, 10


def main(trials: int) -> None:
    leave_the_network()
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "run",
            write_suite(Path(folder, "suite"), TASKS),
            "--agent-cmd",
            COMMAND,
            "-o",
            f"{folder}/job",
        ]
        command += [f"-k{trials // TASKS}", f"-n{WORKERS}"]
        job = psutil.Popen(
            [*CLAWJURY, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        print("| Trials done | Command | Orchestrator | Judge | Interceptor |\n" + "|---" * 5 + "|")
        for done, _ in enumerate((line for line in job.stderr if re.search(r"task-\d", line)), 1):
            # The last sample is taken while the services are still there.
            if done == TASKS or (done + TASKS) % (trials // SAMPLES) == 0:
                services = {child.cmdline()[3]: child for child in job.children()}
                shown = [
                    job,
                    *(services[f"clawjury_{name}"] for name in ("orchestrator", "judge", "interceptor")),
                ]
                cells = (
                    f"{each.memory_info().rss / 2**20:.1f} MB, {each.num_fds()} open |" for each in shown
                )
                print(f"| {done:,} |", *cells, flush=True)
        assert job.wait() == 0


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
