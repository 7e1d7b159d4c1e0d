"""One job in the current folder, with the site and the models that watch it from outside."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import threading
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

from clawjury import jobs
from clawjury.models import CHAT
from tests.support import channels, judges, scenarios, tasks, workspace_tasks
from tests.support.cli import COMMAND
from tests.support.model import ScriptedModel
from tests.support.site import Site

_AGENT = f"python3 -ISc {shlex.quote(Path(__file__).with_name('agent.py').read_text())}"
# Both requests are guarded. The first goes when the page does, and the pause leaves time for a fault.
_PAGE = channels.script(
    "fetchLater('/commit/pending',{method:'POST',body:'action=buy'});"
    "setTimeout(()=>fetch('/commit/order',{method:'POST',body:'action=buy'}),500+2000*Math.random())"
)
# These two pause, so that there is something to hit.
_VERIFIER = (
    workspace_tasks.VERIFIER
    + """
    __import__("time").sleep(0.3)
"""
)
_CHECKER = """
    import time
    from pathlib import Path

    def grade(workspace):
        time.sleep(0.3)
        answer = Path(workspace, "answer")
        return {"checkpoints": {"right": {"score": answer.exists() and answer.read_text() == "42\\n"}}}
"""
# So that trials last long enough to be hit, at no cost in CPU.
_THINKING_SECONDS = 0.4
# Listed here, so that a change to the product's table cannot excuse a rerun.
_AGENTS_ENDINGS = ("agent_exited", "eval_matched", "agent_idle", "time_limit_exceeded")


class Job:
    def __init__(self, site, provider, judge):
        self.site, self.models = site, {"provider": provider, "judge's model": judge}
        self.output = self.folder = Path("disk/job").absolute()
        self.scratch, self.log = Path("tmp").absolute(), Path("log").absolute()
        self.variables = {"TMPDIR": str(self.scratch)}
        self.tasks, self.command, self.server = [], None, None
        self.agent_runs = defaultdict(set)  # By task, as the model saw them.
        self.finished = {}  # Each manifest of an agent that came to its own end, as it was first seen.
        self.runs_when_finished = {}  # By task.
        self.agent_began, self.is_browsing = threading.Event(), False
        site.pages["order"] = _PAGE
        provider.side_step, judge.side_step = self._answer, judges.says(lenient=True, strict=True)

    def write_suite(self, kinds):
        for number, kind in enumerate(kinds):
            self.tasks.append(name := f"{number:02}-{kind}")
            said = f"You are at @{name}@."
            if kind == "browser":
                tasks.write_task(name, said, time_limit=2)
            elif kind == "workspace":
                workspace_tasks.write_task(f"suite/{name}", _VERIFIER, files={"instruction.md": said})
            else:
                scenarios.write_scenario("suite", name, _CHECKER, prompt=said, timeout_seconds=120)
        entries = {
            name: {"base_url": f"{model.url}/v1", "api_type": CHAT, "api_key": judges.KEY}
            for name, model in zip(("scripted", "judge"), self.models.values(), strict=True)
        }
        Path("models.yaml").write_text(json.dumps(entries))

    @property
    def is_planned(self):
        return (self.folder / jobs.PLAN).exists()

    def start(self):
        """`run`, or `resume` once there is a job."""
        arguments = ["resume", "job" if self.server else self.output]
        if not self.is_planned:
            shutil.rmtree(self.output, ignore_errors=True)
            arguments = ["run", "suite", "-o", self.output, "--agent-cmd", _AGENT, "-m", "scripted"]
            arguments += ["--judge", "judge", "--allow-host", "127.0.0.1"]
        with self.log.open("a") as log:
            print(f"$ clawjury {arguments[0]}", file=log, flush=True)
            return subprocess.Popen(
                [*COMMAND, *arguments, "--models", "models.yaml", "-n", "2"],
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=os.environ | self.variables,
            )

    def note_finished(self, task="*"):
        for path in self.folder.glob(f"trials/{task}/*/{jobs.MANIFEST}"):
            if (
                path not in self.finished
                and json.loads(data := path.read_bytes())["stop_reason"] in _AGENTS_ENDINGS
            ):
                name = path.parent.parent.name
                self.runs_when_finished.setdefault(name, len(self.agent_runs[name]))
                self.finished[path] = data

    async def _answer(self, request):
        task, run = request.history[0]["content"].split()
        self.note_finished(task)
        self.agent_runs[task].add(run)
        self.is_browsing |= task.endswith("browser")
        self.agent_began.set()
        await asyncio.sleep(_THINKING_SECONDS)
        return self.site.url("/go/order") if task.endswith("browser") else "42"


@contextmanager
def watched_job(kinds):
    with closing(Site(Path.cwd())) as site, ScriptedModel() as provider, ScriptedModel() as judge:
        job = Job(site, provider, judge)
        job.write_suite(kinds)
        yield job
