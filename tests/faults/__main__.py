"""The seeded fault run. docs/faults.md says what it injects and checks."""

import argparse
import itertools
import os
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from random import Random

from tests.faults import faults, machine
from tests.faults.ordeal import Ordeal
from tests.support.cli import clawjury

_FULL_RUN = 200
_HAND, _SERVERS_HAND = 14, 8
_EVERY_NTH_ON_A_SERVER = 6

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--count", type=int, default=_FULL_RUN, help="go on until this many faults have hit")
parser.add_argument("--job", type=int, metavar="N", help="only that job of the seed")
parser.add_argument("--only", action="append", choices=faults.ALL, metavar="FAULT", help="repeatable")
parser.add_argument("--trials", type=int, default=14, metavar="N", help="in each job")
options = parser.parse_args()


def deal(number, dice):
    """The faults of a job, and the kinds of its tasks."""
    if options.only:
        hand = dice.sample(options.only, len(options.only))
    elif number % _EVERY_NTH_ON_A_SERVER:
        # Jobs share a shuffled deck, so that every fault comes up about as often.
        deck = Random(options.seed).sample(list(faults.LOCAL), len(faults.LOCAL))
        first = (number - number // _EVERY_NTH_ON_A_SERVER) * _HAND
        hand = dice.sample([deck[(first + n) % len(deck)] for n in range(_HAND)], _HAND)
    else:
        hand = dice.choices(list(faults.SERVER), [4, 3, 1], k=_SERVERS_HAND)
    kinds = ["browser"] * (1 + sum(faults.ALL[name].needs_a_browser for name in hand) // 3)
    kinds += dice.choices(["workspace", "scenario"], [4, 1], k=options.trials - len(kinds))
    return hand, dice.sample(kinds, len(kinds))


def main():
    machine.set_apart()
    root, tally, failed = Path(tempfile.mkdtemp(prefix="faults-")), Counter(), 0
    # Nothing of the user's may send the jobs to a server, a proxy or a collector.
    for name in os.environ.keys() - {"PATH", "PYTHONPATH", "HOME", "XDG_CACHE_HOME", "CLAWJURY_CHROMIUM"}:
        del os.environ[name]
    os.environ["XDG_CONFIG_HOME"] = str(root / "settings")
    clawjury("key", "show")
    for number in [options.job] if options.job else itertools.count(1):
        hand, kinds = deal(number, dice := Random(f"{options.seed}/{number}"))
        (folder := root / str(number)).mkdir()
        with chdir(folder):
            (ordeal := Ordeal(hand, dice)).run(kinds)
        tally.update(ordeal.hits)
        print(
            f"job {number}: {len(ordeal.hits)} of {len(hand)} faults hit, {tally.total()} in all", flush=True
        )
        print(f"  {', '.join(ordeal.hits)}", flush=True)
        if ordeal.problems:
            failed += 1
            for problem, last in ordeal.problems.items():
                print(f"  {problem} [after: {', '.join(last)}]")
            again = shlex.join([*sys.argv[1:], f"--seed={options.seed}", f"--job={number}"])
            print(f"  The job and its log are in {folder}. To repeat it: {parser.prog} {again}", flush=True)
        if tally.total() >= options.count or number >= options.count:
            break
    for name in dict.fromkeys(options.only or faults.ALL):
        print(f"{tally[name]:4} {name}")
    cpu = sum(os.times()[:4])
    print(
        f"{tally.total():4} faults hit, with seed {options.seed}, in {cpu:.0f} CPU seconds. Jobs with a problem: {failed}"
    )
    if not failed:
        shutil.rmtree(root)
    # A fault that never hits has lost its target, as when a process gets a new command line.
    has_gaps = options.count >= _FULL_RUN and len(tally) < len(set(options.only or faults.ALL))
    return bool(failed) or (not options.job and (tally.total() < options.count or has_gaps))


sys.exit(main())
