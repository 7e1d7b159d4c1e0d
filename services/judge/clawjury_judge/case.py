"""What a grader is given, and what it finds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from clawjury.receipts import ReceiptKeys
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause, Check, Manifest

# Returns the bytes that have the given digest.
Fetch = Callable[[str], Awaitable[bytes]]


@dataclass(frozen=True)
class Case:
    task: Task
    manifest: Manifest
    fetch: Fetch
    receipt_keys: ReceiptKeys

    async def evidence(self, name: str) -> bytes | None:
        """A file below the trial's `data/`, if the trial left it."""
        digest = next((file.digest for file in self.manifest.files if file.path == f"data/{name}"), None)
        return await self.fetch(digest) if digest else None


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
