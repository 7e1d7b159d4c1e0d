"""Two orchestrators on PostgreSQL and SeaweedFS serve many external agents at once."""

import argparse
import asyncio
import os
import resource
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import uvloop

from clawjury import archive, rpc
from clawjury.client import Client
from clawjury.remote import Server
from clawjury.report import Report
from clawjury.suites import load_suite
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceStub
from clawjury.v1.job_pb2 import AgentSpec, JobSpec
from clawjury.verification import verify_job
from tests.support import isolation
from tests.support.access import TOKENS
from tests.support.cluster import Cluster
from tests.support.scenarios import write_scenario
from tests.support.stores import Postgres, Seaweed

SOLVED = archive.pack({"answer": b"42\n"})
HOLD_SECONDS = 10
STEADY_AGENTS, STEADY_TRIALS = 4, 200


class Meter:
    """CPU seconds and memory by part, each with the processes that it started."""

    def __init__(self, parts):
        self._parts = {name: [psutil.Process(pid) for pid in pids] for name, pids in parts.items()}

    def read(self):
        found = {}
        for name, roots in self._parts.items():
            below = [] if name == "Agents" else [child for root in roots for child in root.children(True)]
            seconds = megabytes = 0
            for process in (*roots, *below):
                try:
                    seconds += sum(process.cpu_times()[: 2 if name == "Agents" else 4])
                    megabytes += process.memory_full_info().pss / 2**20
                except psutil.NoSuchProcess:
                    pass
            found[name] = seconds, megabytes
        return found


class Crowd:
    """Each agent claims at one replica, and every tenth then talks to the other."""

    def __init__(self, stubs, token):
        self.latencies, self.given, self.release = [], [], asyncio.Event()
        self._stubs, self._token = stubs, token

    async def agent(self, number):
        first, then = self._stubs[number % 2], self._stubs[(number + (number % 20 < 2)) % 2]
        while True:
            began = time.monotonic()
            claim = await first.ClaimTrial(pb.ClaimTrialRequest(token=self._token))
            if not claim.HasField("assignment"):
                return
            self.latencies.append(time.monotonic() - began)
            self.given.append(claim.assignment.trial.attempt)
            while not self.release.is_set():
                await then.ReportProgress(pb.ReportProgressRequest(token=claim.token))
                await asyncio.sleep(1)
            await then.FinishTrial(iter([pb.FinishTrialRequest(token=claim.token, workspace_archive=SOLVED)]))

    def latency(self):
        cuts = statistics.quantiles(self.latencies, n=100)
        return f"median {cuts[49] * 1000:,.0f} ms, 99th percentile {cuts[98] * 1000:,.0f} ms"


async def run(client, stubs, name, trials, agents, concurrency, before_release):
    await client.create_job(
        name, load_suite("suite"), JobSpec(agent=AgentSpec(name="external"), attempts=trials)
    )
    crowd = Crowd(stubs, (await client.run_job(name, concurrency=concurrency)).harness_token)
    async with asyncio.TaskGroup() as group:
        for number in range(agents):
            group.create_task(crowd.agent(number))
        await before_release(crowd)
        crowd.release.set()
        released = time.monotonic()
        (end,) = [event.ended async for event in client.watch_job(name) if event.HasField("ended")]
    assert end.complete and sorted(crowd.given) == list(range(1, trials + 1)), end
    return crowd, time.monotonic() - released


async def measure(replicas, meter, agents):
    marks = {}

    async def hold(crowd):
        began = time.monotonic()
        while len(crowd.given) < agents:
            await asyncio.sleep(0.05)
        print(f"{agents:,} agents claim at once: all hold a trial after {time.monotonic() - began:.1f} s")
        marks["holding"] = meter.read()
        await asyncio.sleep(HOLD_SECONDS)
        marks["held"] = meter.read()

    async with AsyncExitStack() as opened:

        async def channel(replica, name):
            return await opened.enter_async_context(rpc.connect(replica.address, TOKENS[name]))

        client = Client(await channel(replicas[0], "submit"), is_server=True)
        stubs = [AgentServiceStub(await channel(replica, "agent")) for replica in replicas]
        crowd, seconds = await run(
            client, stubs, "steady", STEADY_TRIALS, STEADY_AGENTS, 32, lambda _: asyncio.sleep(0)
        )
        print(
            f"{STEADY_AGENTS} agents, {STEADY_TRIALS} trials: {STEADY_TRIALS / seconds:.1f} trials a second"
        )
        print(f"  claim latency: {crowd.latency()}")
        marks["idle"] = meter.read()
        crowd, seconds = await run(client, stubs, "crowd", agents, agents, agents, hold)
        marks["done"] = meter.read()
    print(f"  claim latency: {crowd.latency()}")
    print(f"They finish at once: all sealed after {seconds:.1f} s, {agents / seconds:.1f} trials a second")
    return marks


def print_costs(marks, agents):
    print("\n| Part | CPU ms a trial | CPU ms/s a held trial | MB idle | MB holding | kB a held trial |")
    print("|---|---|---|---|---|---|")
    for part in marks["idle"]:
        idle, holding, held, done = (marks[mark][part] for mark in ("idle", "holding", "held", "done"))
        per_trial = (holding[0] - idle[0] + done[0] - held[0]) / agents * 1000
        per_second = (held[0] - holding[0]) / HOLD_SECONDS / agents * 1000
        more = (held[1] - idle[1]) / agents * 1024
        print(f"| {part} | {per_trial:.1f} | {per_second:.2f} | {idle[1]:.0f} | {held[1]:.0f} | {more:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=1000)
    agents = parser.parse_args().agents
    isolation.leave_the_network()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"Load average before: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, Seaweed() as seaweed:
        os.chdir(folder)
        os.environ["XDG_CONFIG_HOME"] = f"{folder}/settings"
        check = {"id": "answer", "type": "file_contains", "path": "answer", "pattern": "42", "points": 1}
        write_scenario("suite", prompt="Write 42 into the file answer.", checks=[check], timeout_seconds=600)
        variables = {**seaweed.variables, "CLAWJURY_DATABASE_URL": postgres.new_database()}
        with Cluster(
            folder, "s3://jobs/bench", variables, [f"--capacity={max(16, -(-agents // 2))}"]
        ) as cluster:
            replicas = [cluster.add(), cluster.add()]
            os.environ.update(cluster.access.variables("submit"))
            parts = {
                "Orchestrators, both": [replica.pid for replica in replicas],
                "Judge": [cluster.judge.pid],
                "PostgreSQL": [postgres.process.pid],
                "SeaweedFS": [seaweed.process.pid],
                "Agents": [os.getpid()],
            }
            marks = uvloop.run(measure(replicas, Meter(parts), agents))
            began, server = time.monotonic(), Server(replicas[1].address)
            files = server.pull("crowd", job := Path("crowd"))
            pulling, found = time.monotonic() - began, verify_job(job, server.about.public_key)
            passed = sum(verdict.passed and not verdict.retry for verdict in Report.of(job).verdicts)
            assert not found.objections() and found.verdicts == passed == agents, (found.problems[:3], passed)
            print(f"Pulled {files:,} files in {pulling:.1f} s: valid, {passed:,} passed, none run twice")
            print_costs(marks, agents)
    print(f"\nLoad average after: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
