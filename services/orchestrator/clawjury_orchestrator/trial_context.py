"""What a running trial has to hand."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from google.protobuf.duration_pb2 import Duration

from clawjury import accounts, archive, jobs, keys
from clawjury.errors import BoxLost
from clawjury.masking import Masker
from clawjury.runner import Runner
from clawjury.v1.job_pb2 import Credentials, JobSpec
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause, Manifest
from clawjury_orchestrator.agents import Agent
from clawjury_orchestrator.backends import Backend
from clawjury_orchestrator.lease import Lease
from clawjury_orchestrator.model_access import ModelAccess
from clawjury_orchestrator.store import StoredJob, TrialFolder


@dataclass(eq=False)
class JobContext:
    stored: StoredJob
    backend: Backend
    agent: Agent
    secrets: Mapping[str, str]
    credentials: Credentials
    cancelled: asyncio.Event
    model: ModelAccess | None = None

    @property
    def spec(self) -> JobSpec:
        return self.stored.job.spec

    @property
    def runner(self) -> Runner:
        return self.backend.runner

    @cached_property
    def masker(self) -> Masker:
        return Masker([*self.secrets.values(), *accounts.secrets_in(self.credentials)])

    @cached_property
    def hidden(self) -> set[Path]:
        """What no agent sees, even below a mount."""
        other_jobs = [plan.parent for plan in self.stored.path.parent.glob(f"*/{jobs.PLAN}")]
        judge = (self.stored.judging() or self.spec.judging).model
        with_keys = (self.spec.model.models_file, judge.models_file, self.spec.storage_state_file)
        named = filter(None, (*self.spec.hidden_paths, *with_keys))
        signing = (keys.key_file(), keys.default_key_file().parent)
        paths = (self.stored.path, *other_jobs, *map(Path, named), *signing)
        return {Path(os.path.realpath(path)) for path in paths}


@dataclass
class Trial:
    job: JobContext
    task: Task
    manifest: Manifest
    folder: TrialFolder
    scratch: Path
    lease: Lease | None  # If an external harness runs the agent.
    _kept: set[str] = field(default_factory=set, init=False)

    @property
    def workspace(self) -> Path:
        return self.scratch / "workspace"

    @property
    def tmp(self) -> Path:
        return self.scratch / "tmp"

    @property
    def time_limit(self) -> Duration:
        return self.job.spec.time_limit if self.job.spec.HasField("time_limit") else self.task.time_limit

    def unpack(self, digest: str, folder: Path) -> None:
        """Unpack one of the job's archives."""
        with self.job.stored.input(digest).open("rb") as packed:
            archive.unpack(packed, folder)

    def keep_workspace(self, name: str) -> None:
        """Store the workspace, as it is now, as evidence, unless it is stored under that name already."""
        if name in self._kept:
            return
        self._kept.add(name)
        with (self.folder.data / name).open("wb") as out:
            if not archive.pack_workspace(self.workspace, out, self.job.masker.data):
                self.manifest.caveats.append(
                    f"The workspace passed a limit, and {name} holds only part of it."
                )

    def fail(self, cause: Cause.ValueType, error: Exception) -> None:
        """A container may be lost at any step, and is then the cause."""
        if isinstance(error, BoxLost):
            cause = Cause.CAUSE_INTERRUPTED if self.job.cancelled.is_set() else Cause.CAUSE_CONTAINER_LOST
        self.stop(cause, str(error))

    def stop(self, cause: Cause.ValueType, detail: str = "") -> None:
        self.manifest.stop_reason = cause
        self.manifest.detail = self.job.masker.text(detail.encode(errors="replace").decode())
