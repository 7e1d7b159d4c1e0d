"""What a running trial has to hand."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clawjury import jobs
from clawjury.masking import Masker
from clawjury.sandbox import View
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause, Manifest
from clawjury_orchestrator import agents
from clawjury_orchestrator.local_backend import LocalBackend
from clawjury_orchestrator.store import StoredJob, TrialFolder


@dataclass
class JobContext:
    stored: StoredJob
    backend: LocalBackend
    secrets: Mapping[str, str]
    cancelled: asyncio.Event

    @property
    def spec(self) -> JobSpec:
        return self.stored.job.spec

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.secrets.values())

    @cached_property
    def mounts(self) -> list[Path]:
        return [*map(Path, self.spec.agent.mounts), *agents.own_mounts(self.spec.agent)]

    @cached_property
    def view(self) -> View:
        other_jobs = [plan.parent for plan in self.stored.path.parent.glob(f"*/{jobs.PLAN}")]
        hidden = [self.stored.path, *other_jobs, *map(Path, self.spec.hidden_paths), *self.backend.hidden]
        return View(self.mounts, hidden)


@dataclass
class Trial:
    job: JobContext
    task: Task
    manifest: Manifest
    folder: TrialFolder
    scratch: Path

    @property
    def workspace(self) -> Path:
        return self.scratch / "workspace"

    @property
    def tmp(self) -> Path:
        return self.scratch / "tmp"

    def stop(self, cause: Cause.ValueType, detail: str = "") -> None:
        self.manifest.stop_reason = cause
        self.manifest.detail = self.job.masker.text(detail.encode(errors="replace").decode())
