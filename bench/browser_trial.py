"""Times a recorded, guarded and sealed browser trial beside bare Chromium.

python -m bench.browser_trial [ROUNDS]
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from bench.cpu import CpuClock
from clawjury import local
from clawjury.chromium import find_chromium
from clawjury.suites import load_suite
from clawjury.v1.job_pb2 import AgentSpec, JobSpec, NetworkPolicy
from clawjury_recorder.browser import plain_flags
from tests.support.isolation import leave_the_network

SHOPPER = Path(__file__).with_name("shopper.py")
# The site's ten API calls a page are POSTs too, so each of them goes to the interceptor.
TASK = {"instruction": "Shop.", "eval_schema": {"url_pattern": "/order", "method": "POST"}, "time_limit": 5}


async def bare(url, flags):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [find_chromium().program, *flags, f"--user-data-dir={profile}", "--remote-debugging-port=0"]
        # Chromium's own sandbox is on for both sides, and it does not start for root.
        not_root = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.getuid() == 0)
        with subprocess.Popen(
            [*not_root, *command, "about:blank"], stderr=subprocess.PIPE, text=True
        ) as browser:
            address = next(line for line in browser.stderr if "DevTools listening" in line).split()[-1]
            loads = subprocess.check_output([sys.executable, SHOPPER, url], env={"CLAWJURY_CDP_URL": address})
            browser.kill()
            browser.stderr.read()
    return json.loads(loads)


async def recorded(url, client, store, command=None):
    name = str(time.time_ns())
    agent = AgentSpec(
        command=command or f"{sys.executable} {SHOPPER} {url}", mounts=[sys.prefix, str(SHOPPER)]
    )
    spec = JobSpec(agent=agent, attempts=1, network=NetworkPolicy(allowed_hosts=["127.0.0.1"]))
    await client.create_job(name, load_suite(str(store / "task.json")), spec)
    await client.run_job(name)
    (verdict,) = [event.finished async for event in client.watch_job(name) if event.HasField("finished")]
    assert verdict.HasField("score"), verdict
    return json.loads((store / name / verdict.path / "data/agent.log").read_text())


async def main(url, rounds):
    clock, samples = CpuClock(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder)
        (store / "task.json").write_text(json.dumps(TASK))
        async with local.services(store) as client:
            await recorded(url, client, store, "echo []")
            sides = {
                "bare, same flags": partial(bare, url, plain_flags(find_chromium().version)),
                "bare, stock flags": partial(bare, url, ["--headless", "--window-size=1920,1080"]),
                "clawjury": partial(recorded, url, client, store),
            }
            for _ in range(rounds):
                for name, side in sides.items():
                    before = clock.seconds()
                    loads = await side()
                    samples[name].append((clock.seconds() - before, median(loads)))
    ours = median(cpu for cpu, _ in samples["clawjury"])
    print(
        "| Set-up | CPU seconds, each round | Median | clawjury's ratio | Page load, ms |\n"
        "|---|---|---|---|---|"
    )
    for name, measured in samples.items():
        cpu, loads = zip(*measured, strict=True)
        each = ", ".join(f"{seconds:.1f}" for seconds in cpu)
        print(f"| {name} | {each} | {median(cpu):.1f} | {ours / median(cpu):.2f} | {median(loads):.0f} |")


if __name__ == "__main__":
    leave_the_network()
    # Started before the clock, so the site's own work is not counted.
    with subprocess.Popen(
        [sys.executable, "-m", "bench.shop_site"], stdout=subprocess.PIPE, text=True
    ) as site:
        try:
            asyncio.run(main(site.stdout.readline().strip(), int(sys.argv[1]) if sys.argv[1:] else 3))
        finally:
            site.kill()
