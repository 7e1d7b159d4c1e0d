"""Runs a scenario's custom checker in the runner, amid the files of its checkout."""

import asyncio
import shutil
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from weakref import WeakKeyDictionary

from pydantic import BaseModel, TypeAdapter, ValidationError

from clawjury.errors import EvidenceError
from clawjury.runner import Jail, Limits, Runner
from clawjury.sandbox import TASK, WORKSPACE
from clawjury.traces import OBSERVED, Trace
from clawjury_judge import planted
from clawjury_judge.case import Case
from clawjury_judge.scenario.scoring import Marks

# The suite's slowest checker gives the agent's tests 25 s and 30 s, each twice over.
LIMITS = Limits(seconds=150)
_INSIDE = Path(__file__).with_name("inside")
_SUPPORT = "/support"
_MAX_IDLE_CHECKOUTS = 4
_VARIABLES = {
    "OPENCLAW_BINARY": f"{_SUPPORT}/openclaw",
    "OPENCLAW_RECORDING": "/tmp/openclaw-recording.json",
    "OPENCLAW_UNANSWERED": "/tmp/openclaw-unanswered.txt",
    "PYTHONPATH": _SUPPORT,
    "PYTHONSAFEPATH": "1",
}
# No file in the workspace configures a pytest that the checker starts.
_PYTEST_OPTIONS = "-c /dev/null --rootdir=. --confcutdir=. -p no:cacheprovider --import-mode=append"


class _Response(BaseModel):
    argv_prefix: list[str]
    exit_code: int = 0
    stdout: str = ""
    stderr: str = ""


_RESPONSES = TypeAdapter(list[_Response])


class Answer(BaseModel):
    found: Marks | None = None
    error: str = ""  # Why nothing was found.
    is_broken: bool = False  # Whether that cannot be the agent's doing.
    met_output: bool = False  # Whether the error arose over what the workspace holds or lacks.
    unanswered: str = ""  # A question to OpenClaw whose answer was not recorded.
    ran_agent_code: bool = False


class _Checkouts:
    """A suite's scenarios share one archive, and unpacking it costs more than running a checker."""

    def __init__(self) -> None:
        self._unpacked: dict[str, tuple[Path, AsyncExitStack]] = {}
        self._users = Counter[str]()
        self._unpacking = asyncio.Lock()

    @asynccontextmanager
    async def use(self, case: Case) -> AsyncIterator[Path]:
        digest = case.task.scenario.code_digest
        self._users[digest] += 1
        try:
            async with self._unpacking:
                if digest not in self._unpacked:
                    await self._unpack(case, digest)
            yield self._unpacked[digest][0]
        finally:
            self._users -= Counter([digest])

    async def _unpack(self, case: Case, digest: str) -> None:
        idle = [old for old in self._unpacked if not self._users[old]]
        for old in idle[:-_MAX_IDLE_CHECKOUTS]:
            await self._unpacked.pop(old)[1].aclose()
        async with AsyncExitStack() as opened:
            folder = await opened.enter_async_context(case.runner.folder())
            await case.unpack(digest, folder / "task")
            (support := folder / "support").mkdir()
            shutil.copyfile(_INSIDE / "sitecustomize.py", support / "sitecustomize.py")
            shutil.copyfile(_INSIDE / "openclaw.py", support / "openclaw").chmod(0o755)
            self._unpacked[digest] = folder, opened.pop_all()


_checkouts = WeakKeyDictionary[Runner, _Checkouts]()


async def run(case: Case, checker: str, trace: Trace, workspace: Path) -> Answer:
    # The suite's own traces lack the results that a runtime sends as messages, which is all that clawjury
    # can observe. Its checkers rely on that: one takes a file that the agent read for a leak.
    events = [event for event in trace.events if event["type"] != "tool_result" or trace.source != OBSERVED]
    request = {
        "root": TASK,
        "checker": f"{TASK}/{checker}",
        "workspace": WORKSPACE,
        "trace": {"events": events, "metrics": trace.metrics, "audit_state": trace.audit_state},
        "openclaw_responses": _openclaw_responses(trace),
    }
    options = _PYTEST_OPTIONS + " --noconftest" * await planted.has_rigged_conftest(case, workspace)
    async with _checkouts.setdefault(case.runner, _Checkouts()).use(case) as checkout:
        jail = Jail(
            writable={WORKSPACE: workspace},
            read_only={TASK: checkout / "task", _SUPPORT: checkout / "support"},
            variables=_VARIABLES | {"PYTEST_ADDOPTS": options},
            limits=LIMITS,
        )
        outcome = await case.run(_INSIDE / "run_checker.py", request, jail)
    try:
        return Answer.model_validate(outcome.answer)
    except ValidationError:
        return Answer(error=f"it {outcome.describe()}")


def _openclaw_responses(trace: Trace) -> object:
    try:
        return _RESPONSES.dump_python(
            _RESPONSES.validate_python(trace.audit_state.get("openclaw_responses", []))
        )
    except ValidationError as error:
        raise EvidenceError("the trace's audit_state.openclaw_responses is not a list of answers") from error
