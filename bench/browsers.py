"""The sides of the browser's benchmarks. Each runs an errand of `shopper.py` and returns its page loads."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from clawjury import local
from clawjury.chromium import find_chromium
from clawjury.suites import load_suite
from clawjury.v1.job_pb2 import AgentSpec, JobSpec, NetworkPolicy
from clawjury_recorder.browser import plain_flags

SHOPPER = Path(__file__).with_name("shopper.py")
# The site's API calls are POSTs too, so each of them has to be compared with the rule.
RULE = {"url_pattern": "/order", "method": "POST"}


@contextmanager
def running(*command, **options):
    # A session of its own, as a sandbox has: on a busy machine the kernel shares out the cores by session.
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def shop():
    with running(sys.executable, "-m", "bench.shop_site", stdout=subprocess.PIPE) as site:
        yield site.stdout.readline().strip()


@contextmanager
def chromium(flags, **options):
    """Yields the address of a new browser, which is gone afterwards with all its processes."""
    # Chromium's own sandbox does not start for root.
    not_root = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.getuid() == 0)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [find_chromium().program, *flags, f"--user-data-dir={profile}", "--remote-debugging-port=0"]
        with running(*not_root, *command, "about:blank", stderr=subprocess.PIPE, **options) as browser:
            yield next(line for line in browser.stderr if "DevTools listening" in line).split()[-1]
            browser.kill()
            browser.stderr.read()


def drive(address, errand, url):
    command = [sys.executable, SHOPPER, errand, url]
    with running(*command, env={"CLAWJURY_CDP_URL": address}, stdout=subprocess.PIPE) as agent:
        return json.loads(agent.communicate()[0])


def bare(errand, url):
    with chromium(plain_flags(find_chromium().version)) as address:
        return drive(address, errand, url)


class Clawjury:
    """Whole trials, up to their seals, on services that are running already."""

    def __init__(self, client, store):
        self._client, self._store = client, store

    @classmethod
    @asynccontextmanager
    async def started(cls, url):
        with tempfile.TemporaryDirectory() as folder:
            async with local.services(Path(folder)) as client:
                # The first trial starts the process from which recorders are forked.
                await (started := cls(client, Path(folder))).job("order", url)
                yield started

    async def job(self, errand, url, attempts=1, minutes=5, **options):
        """The folders of its trials."""
        name, task = str(time.time_ns()), self._store / "task.json"
        task.write_text(json.dumps({"instruction": "Shop.", "eval_schema": RULE, "time_limit": minutes}))
        command = f"{sys.executable} {SHOPPER} {errand} {url}"
        spec = JobSpec(
            agent=AgentSpec(command=command, mounts=[sys.prefix, str(SHOPPER)]),
            attempts=attempts,
            network=NetworkPolicy(allowed_hosts=["127.0.0.1"]),
        )
        await self._client.create_job(name, load_suite(str(task)), spec)
        await self._client.run_job(name, **options)
        verdicts = [
            event.finished async for event in self._client.watch_job(name) if event.HasField("finished")
        ]
        scores = [verdict.score for verdict in verdicts if verdict.HasField("score")]
        assert scores == [errand == "order"] * attempts, verdicts
        return [self._store / name / verdict.path for verdict in verdicts]

    async def trial(self, errand, url):
        (folder,) = await self.job(errand, url)
        return json.loads((folder / "data/agent.log").read_text())
