"""Prints clawjury's speed beside its peers', as a Markdown table: python -m bench [--short] [PART...]"""

import argparse
import compileall
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.table import markdown, measure

PARTS = ("browser_trial", "workspace_suite", "trivial_trials", "verify")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--short", action="store_true", help="smaller samples, for a first look")
    parser.add_argument("--claw-bench", metavar="CHECKOUT", help="default: the one from `suite add`")
    options = vars(parser.parse_args())
    parts = options.pop("parts") or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(unknown)}")
    # An installed clawjury is compiled, as the peers are. A checkout may not be.
    for folder in ("src", "services"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1, rx=re.compile("demo/suite"))
    rows, load = [], os.getloadavg()[0]
    for part in parts:
        print(f"Measuring {part}", file=sys.stderr)
        # A process for each, since a part leaves the network for good once it has its peers.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows += pool.submit(measure, part, options).result()
    print(markdown(rows))
    print(f"\nThe ratio is clawjury's figure over theirs. {os.cpu_count()} cores; load {load:.1f} before.")


if __name__ == "__main__":
    main()
