"""Checks a job's settings, for `--dry-run` and for the orchestrator alike."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from clawjury.errors import InputError
from clawjury.masking import MIN_SECRET_LENGTH
from clawjury.network import check_policy
from clawjury.sandbox import RESERVED
from clawjury.v1.job_pb2 import JobSpec

AGENTS = ("oracle", "nop")
MAX_TRIALS = 1_000_000
MAX_SECRET_LENGTH = 16384


def check(spec: JobSpec) -> None:
    agent = spec.agent
    if not agent.command.strip() and agent.name not in AGENTS and not agent.submission.files_digest:
        raise InputError(
            f"no agent is named {agent.name!r}; choose {' or '.join(AGENTS)}, or give --agent-cmd"
        )
    if "\0" in agent.command:
        raise InputError("the agent's command holds a zero byte")
    for mount in agent.mounts:
        if not os.path.isabs(mount) or not os.path.exists(mount):
            raise InputError(f"{mount}: cannot be mounted, since no file or folder has this absolute path")
        if any(Path(reserved).is_relative_to(mount) for reserved in RESERVED):
            raise InputError(f"{mount}: the sandbox has its own; mount a folder below it")
    if spec.attempts < 1 or spec.retries < 0:
        raise InputError("a job needs at least 1 attempt, and 0 or more retries")
    for limit in ("time_limit", "idle_limit"):
        if spec.HasField(limit) and getattr(spec, limit).ToMicroseconds() <= 0:
            raise InputError(f"the {limit.replace('_', ' ')} must be more than 0 s")
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in spec.secret_names):
        # Not quoted, since a user may have given the value by mistake.
        raise InputError("a secret is given by the name of its environment variable")
    check_policy(spec.network)


def check_size(spec: JobSpec, tasks: int) -> None:
    if not 0 < tasks * spec.attempts <= MAX_TRIALS:
        raise InputError(f"a job holds 1 to {MAX_TRIALS:,} trials, not {tasks * spec.attempts:,}")


def check_secrets(spec: JobSpec, secrets: Mapping[str, str]) -> None:
    for name in spec.secret_names:
        if not (value := secrets.get(name)):
            raise InputError(f"the secret {name} has no value: set that environment variable")
        if not MIN_SECRET_LENGTH <= len(value) <= MAX_SECRET_LENGTH or "\0" in value:
            raise InputError(
                f"the secret {name} must be {MIN_SECRET_LENGTH} to {MAX_SECRET_LENGTH} characters of text"
            )
        if value in spec.agent.command:
            raise InputError(
                f"the agent's command, which the job stores, holds the secret {name}:"
                f" write '${name}' in single quotes"
            )
