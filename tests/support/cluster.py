"""A server of real processes: a judge, an interceptor and any number of orchestrators, all over TLS."""

from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import psutil

from clawjury import archive
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceStub
from tests.support.access import TOKENS, Access, address_of
from tests.support.agents import harness_environment
from tests.support.cli import clawjury, clawjury_json
from tests.support.running import running_job
from tests.support.stores import free_port
from tests.support.workspace_tasks import write_task


class Cluster:
    def __init__(self, folder, store=None, variables=(), options=(), common=()):
        """`variables` and `options` are for the orchestrators, and the variables `common` for every service."""
        self._common = dict(common)
        (folder := Path(folder, "server").absolute()).mkdir(exist_ok=True)
        self.access, self.store = Access(folder), store or folder / "jobs"
        self._cache = str(folder / "cache")
        self.variables, self._options, self.processes = dict(variables), list(options), []
        self._judge_address = f"127.0.0.1:{free_port()}"
        self.judge, interceptor = self._start("judge", listen=self._judge_address), self._start("interceptor")
        self._options += [f"--judge={address_of(self.judge)}", f"--interceptor={address_of(interceptor)}"]

    def replace_judge(self):
        self.judge.kill()
        self.judge.wait()
        self.judge = self._start("judge", listen=self._judge_address)

    def add(self, *options, ports=None, variables=()):
        """Starts an orchestrator. Its `address` is set once it listens."""
        ports = ports or (free_port(), free_port())
        wiring = [f"--store={self.store}", f"--gateway-listen=127.0.0.1:{ports[1]}", *self._options, *options]
        replica = self._start(
            "orchestrator",
            *wiring,
            listen=f"127.0.0.1:{ports[0]}",
            variables=self.variables | dict(variables),
        )
        replica.address, replica.ports = address_of(replica), ports
        return replica

    def environment(self, replica, name="submit"):
        return {
            **self.access.variables(name),
            "CLAWJURY_SERVER": replica.address,
            "XDG_CACHE_HOME": self._cache,
        }

    def clawjury(self, replica, *arguments, name="submit", env=(), **options):
        return clawjury(*arguments, env=self.environment(replica, name) | dict(env), **options)

    def json(self, replica, *arguments, name="submit", env=(), **options):
        return clawjury_json(*arguments, env=self.environment(replica, name) | dict(env), **options)

    @contextmanager
    def running(self, replica, *arguments, name="submit", env=()):
        with running_job(arguments=arguments, env=self.environment(replica, name) | dict(env)) as job:
            yield job

    def _start(self, *arguments, variables=(), **options):
        variables = self._common | dict(variables)
        self.processes.append(self.access.start(*arguments, variables=variables, **options))
        return self.processes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                for member in (*psutil.Process(process.pid).children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()
            process.stdout.close()


class Agent:
    """One external harness, called step by step, at whichever replica a test names."""

    def __init__(self, cluster, token):
        self._cluster, self.token = cluster, token

    def stub(self, replica):
        credentials = grpc.ssl_channel_credentials(self._cluster.access.authority.read_bytes())
        both = grpc.composite_channel_credentials(
            credentials, grpc.access_token_call_credentials(TOKENS["agent"])
        )
        return AgentServiceStub(grpc.secure_channel(replica.address.removeprefix("https://"), both))

    def claim(self, replica):
        return self.stub(replica).ClaimTrial(pb.ClaimTrialRequest(token=self.token), timeout=120)

    def solve(self, replica, claim):
        solved = archive.pack({"input": b"6 * 7\n", "answer": b"42\n"})
        self.stub(replica).FinishTrial(
            iter([pb.FinishTrialRequest(token=claim.token, workspace_archive=solved)])
        )

    def solve_the_rest(self, replica):
        """Returns the attempt and retry of each."""
        done = []
        while (claim := self.claim(replica)).HasField("assignment"):
            self.solve(replica, claim)
            done.append((claim.assignment.trial.attempt, claim.assignment.trial.retry))
        return done


@contextmanager
def external_job(cluster, replica, *options, **settings):
    """A job named `job` of one easy task, and an `Agent` for it."""
    write_task("suite/sum")
    with cluster.running(replica, "run", "suite", "-a", "external", "-o", "job", *options, **settings) as job:
        yield job, Agent(cluster, harness_environment(job)["CLAWJURY_HARNESS_TOKEN"])


def outcome(job):
    """The score and retry of each trial, from a job that has ended well and was sealed once."""
    status, report = job.finish()
    assert status == 0, job.errors
    clawjury("verify", "./job")
    assert sorted(path.name for path in Path("job/seals").iterdir()) == ["0.json", "1.json"]
    assert not list(Path("job").glob("trials/*/*/verdicts/2"))
    return [(trial["score"], trial["retry"]) for trial in report["trials"]]
