"""What a grader is given, and what it finds."""

import asyncio
import io
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from clawjury import archive
from clawjury.errors import BoxLost, EvidenceError
from clawjury.receipts import ReceiptKeys
from clawjury.runner import Jail, Outcome, Runner
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause, Check, Manifest

if TYPE_CHECKING:
    from clawjury.models.caller import Caller

T = TypeVar("T")
_SMALL_BYTES = 32 << 10
# Returns the bytes that have the given digest. One call at a time: they share a stream.
Fetch = Callable[[str], Awaitable[bytes]]


@dataclass(frozen=True)
class Panel:
    """The model that judges a browser trial, and what it is to look at."""

    caller: "Caller"
    evaluate_all: bool
    reference_digest: str


@dataclass(frozen=True)
class Case:
    task: Task
    manifest: Manifest
    fetch: Fetch
    receipt_keys: ReceiptKeys
    runner: Runner
    panel: Panel | None = None

    def digest(self, name: str) -> str | None:
        """The digest of a file below the trial's `data/`, if the trial left it."""
        return next((file.digest for file in self.manifest.files if file.path == f"data/{name}"), None)

    async def evidence(self, name: str) -> bytes | None:
        """A file below the trial's `data/`, if the trial left it."""
        return await self.fetch(digest) if (digest := self.digest(name)) else None

    async def run(self, script: Path, request: Any, jail: Jail) -> Outcome:
        """Once more if it is killed within its limits, as by a kernel short of memory or an eviction.

        Only once, since the agent's code may be what kills it, and must not escape its zero.
        """
        with suppress(BoxLost):
            outcome = await self.runner.python(script, request, jail)
            if outcome.status != -signal.SIGKILL or outcome.exceeded:
                return outcome
        return await self.runner.python(script, request, jail)

    async def unpack(self, digest: str, folder: Path) -> None:
        """Unpack one of the task's archives."""
        await _unpacked(archive.unpack, await self.fetch(digest), folder)

    async def restore_workspace(self, folder: Path, name: str = archive.FINAL_WORKSPACE) -> list[str]:
        """Make `folder` the final workspace, or the seeded one. Returns the links that were left out."""
        if (packed := await self.evidence(name)) is None:
            raise EvidenceError(f"the trial left no {name}")
        return await _unpacked(archive.restore_workspace, packed, folder)


async def _unpacked(unpack: Callable[[IO[bytes], Path], T], packed: bytes, folder: Path) -> T:
    """A few small files take less than handing them to a thread."""
    if len(packed) <= _SMALL_BYTES and not packed.startswith(archive.GZIP):
        return unpack(io.BytesIO(packed), folder)
    return await asyncio.to_thread(unpack, io.BytesIO(packed), folder)


@dataclass
class Finding:
    """The score stands only if `cause` is one that is graded."""

    cause: Cause.ValueType
    detail: str = ""
    score: float = 0.0
    passed: bool = False
    intercepted: bool | None = None
    checks: list[Check] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    audit: list[Check] = field(default_factory=list)
