"""Checks a job's settings, for `--dry-run` and for the orchestrator alike."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from clawjury import runtimes
from clawjury.errors import InputError
from clawjury.masking import MIN_SECRET_LENGTH
from clawjury.models import wire
from clawjury.models.settings import PATHS, check_budgets
from clawjury.network import Host, check_policy
from clawjury.runtimes.ironclaw import IronClaw
from clawjury.sandbox import RESERVED
from clawjury.v1.job_pb2 import AgentSpec, JobSpec, Judging

AGENTS = ("basic", "oracle", "nop", "random", "human", "external")
BASIC, ORACLE, NOP, RANDOM, HUMAN, EXTERNAL = AGENTS
# These claim their trials over `AgentService`.
HARNESSED = (HUMAN, EXTERNAL)
BACKENDS = ("local", "docker", "kubernetes")
LOCAL, DOCKER, KUBERNETES = BACKENDS
HOSTED_BROWSERS = ("cdp", "browserbase", "kernel")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# What opens a server, its database or its keys.
_OWN_VARIABLES = re.compile(r"CLAWJURY_(TOKEN|HARNESS_TOKEN|DATABASE_URL|(RUN|SIGNING|RECEIPT)_KEY)")
# Stands, in a job on a server, for the path of a file whose content the submitter sends with each run.
_SUBMITTED_FILE = "(submitted)"
MAX_TRIALS = 1_000_000
# Local servers take placeholders such as "none" for a key.
_MIN_KEY_LENGTH = 12
MAX_SECRET_LENGTH = 16384


def check(spec: JobSpec) -> None:
    agent = spec.agent
    _check_agent(agent)
    _check_model(spec)
    if spec.HasField("judging"):
        check_judging(spec.judging)
    for mount in filter(None, (*agent.mounts, agent.setup_folder)):
        if not os.path.isabs(mount) or not os.path.exists(mount):
            raise InputError(f"{mount}: cannot be mounted, since no file or folder has this absolute path")
        if any(Path(reserved).is_relative_to(mount) for reserved in RESERVED):
            raise InputError(f"{mount}: the sandbox has its own; mount a folder below it")
    if spec.attempts < 1 or spec.retries < 0:
        raise InputError("a job needs at least 1 attempt, and 0 or more retries")
    for limit in ("time_limit", "idle_limit", "lease"):
        if spec.HasField(limit) and getattr(spec, limit).ToMicroseconds() <= 0:
            raise InputError(f"the {limit.replace('_', ' ')} must be more than 0 s")
    if not all(map(_VARIABLE.fullmatch, spec.secret_names)):
        # Not quoted, since a user may have given the value by mistake.
        raise InputError("a secret is given by the name of its environment variable")
    for name in filter(_OWN_VARIABLES.fullmatch, (*spec.secret_names, *agent.environment)):
        raise InputError(f"{name} is clawjury's own, and no agent may have it")
    if spec.hosted_browser not in ("", *HOSTED_BROWSERS):
        raise InputError(f"--browser is local, a CDP URL, or one of {', '.join(HOSTED_BROWSERS)}")
    if spec.hosted_browser and (spec.network.mapped_hosts or spec.network.ca_certificates):
        raise InputError("a hosted browser has its own network, so --map-host and --ca-cert do not apply")
    check_policy(spec.network)


def _check_agent(agent: AgentSpec) -> None:
    is_known = agent.name in AGENTS or runtimes.find(agent.name)
    is_submitted = agent.submission.files_digest or agent.submission.evidence_digests
    if not is_known and not agent.command.strip() and not is_submitted:
        names = ", ".join((*AGENTS, *runtimes.NAMES))
        raise InputError(f"no agent is named {agent.name!r}; choose one of {names}, or give --agent-cmd")
    if any("\0" in text for text in (agent.command, agent.setup, *agent.environment.values())):
        raise InputError("the agent's command or environment holds a zero byte")
    for name in agent.environment:
        if not _VARIABLE.fullmatch(name):
            raise InputError(f"{name!r} cannot name an environment variable")
    for host in map(Host.parse, agent.allowed_hosts):
        if host.is_loopback and (host.port or 0) < 1024:
            raise InputError(
                f"--agent-allow-host {host}: a server on this machine needs its port, 1024 or above"
            )
    if agent.name in HARNESSED and (agent.mounts or agent.environment or agent.allowed_hosts or agent.setup):
        raise InputError(
            "an external harness has no sandbox, so --mount and the --agent-* options do not apply"
        )


def _check_model(spec: JobSpec) -> None:
    recipe = runtimes.find(spec.agent.name)
    if not spec.HasField("model"):
        if recipe or spec.agent.name == BASIC:
            raise InputError(f"{spec.agent.name} needs a model: give -m provider/model")
        if spec.budget_usd or spec.trial_budget_usd:
            raise InputError("a budget needs a model to meter: give -m provider/model")
        return
    if recipe and spec.model.api_type not in recipe.apis:
        raise InputError(
            f"{recipe.name} speaks {' or '.join(recipe.apis)},"
            f" and {spec.model.name} speaks {spec.model.api_type}"
        )
    check_budgets(wire.settings_of(spec.model, ()), spec.budget_usd or None, spec.trial_budget_usd or None)


def check_for_server(spec: JobSpec) -> None:
    """Refuses what would name a file of the server's, and takes out the paths of the submitter's."""
    agent = spec.agent
    if agent.mounts or agent.setup or agent.setup_folder or isinstance(runtimes.find(agent.name), IronClaw):
        raise InputError(
            "--mount, --agent-setup and ironclaw:PATH would name files of the server; use --agent-image there"
        )
    del spec.hidden_paths[:]
    spec.storage_state_file = spec.storage_state_file and _SUBMITTED_FILE
    for model in (spec.model, spec.judging.model):
        if model.models_file:
            model.models_file = ""


def check_judging(judging: Judging) -> None:
    if not judging.model.name or not judging.model.base_url or judging.model.api_type not in PATHS:
        raise InputError(f"a judge needs a name, a base URL and an API: one of {', '.join(PATHS)}")


def check_size(spec: JobSpec, tasks: int) -> None:
    if not 0 < tasks * spec.attempts <= MAX_TRIALS:
        raise InputError(f"a job holds 1 to {MAX_TRIALS:,} trials, not {tasks * spec.attempts:,}")


def check_secrets(spec: JobSpec, secrets: Mapping[str, str], model_keys: Iterable[str] = ()) -> None:
    given = [*secrets.values(), *spec.agent.environment.values(), spec.agent.command]
    if any(key in text for key in model_keys for text in given if len(key) >= _MIN_KEY_LENGTH):
        raise InputError(
            "the agent would get the provider's key; it has a token for the gateway in OPENAI_API_KEY"
        )
    for name in spec.secret_names:
        if not (value := secrets.get(name)):
            raise InputError(f"the secret {name} has no value: set that environment variable")
        if not MIN_SECRET_LENGTH <= len(value) <= MAX_SECRET_LENGTH or "\0" in value:
            raise InputError(
                f"the secret {name} must be {MIN_SECRET_LENGTH} to {MAX_SECRET_LENGTH} characters of text"
            )
        if value in spec.agent.command or value in spec.agent.setup:
            raise InputError(
                f"the agent's command, which the job stores, holds the secret {name}:"
                f" write '${name}' in single quotes"
            )
