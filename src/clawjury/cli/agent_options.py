"""The options that choose an agent and its model, and the part of a job's settings that they make."""

import os
import re
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawjury.errors import InputError

if TYPE_CHECKING:
    from clawjury.remote import Server
    from clawjury.v1.job_pb2 import JobSpec, Model

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)$", re.IGNORECASE)

AgentName = Annotated[
    str | None,
    typer.Option(
        "--agent",
        "-a",
        metavar="AGENT",
        help="basic, oracle, nop, random, human, external, or a runtime: openclaw, hermes, browser-use,"
        " codex, claude-code, opencode (each with an optional @VERSION), acp:COMMAND, ironclaw:PATH.",
    ),
]
AgentCommand = Annotated[str | None, typer.Option(metavar="SHELL", help="Your agent, as a shell command.")]
AgentVariables = Annotated[
    list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="Set a variable for the agent. Repeatable.")
]
AgentSetup = Annotated[
    str | None, typer.Option(metavar="SHELL", help="Run this once, with the network, to install the agent.")
]
AgentImage = Annotated[
    str | None,
    typer.Option(metavar="IMAGE", help="On Docker and Kubernetes, the image that the agent runs in."),
]
AgentHosts = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST[:PORT]", help="Let the agent itself reach this host. Repeatable."),
]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", metavar="MODEL", help="provider/model, or a name from --models or the server."
    ),
]
ModelsFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A models.yaml.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="Halt the job when it has spent this.")]
TrialBudget = Annotated[float | None, typer.Option(metavar="USD", help="End a trial when it has spent this.")]
Listen = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Where -a external or -a human listens. Default: a free port."),
]


def set_variables(spec: "JobSpec", given: list[str]) -> None:
    """A job is shared, so a variable that is named like a secret is handled as one."""
    for assignment in given:
        name, has_value, value = assignment.partition("=")
        if not has_value and name not in os.environ:
            raise InputError(f"--agent-env {name}: that variable is not set")
        value = value if has_value else os.environ[name]
        if _SECRET_NAME.search(name):
            os.environ[name] = value
            spec.secret_names.append(name)
        else:
            spec.agent.environment[name] = value


def choose_model(name: str, file: Path | None, server: "Server | None") -> tuple["Model", tuple[str, ...]]:
    """The model, and the provider's keys. Without a file, a server's own model comes first."""
    from clawjury import models
    from clawjury.models import wire

    for model in server.about.models if server and not file else ():
        if model.name == name:
            return copy(model), ()
    model = wire.declare(settings := models.resolve(name, file))
    model.models_file = str(file.resolve()) if file and not server else ""
    return model, settings.keys


def set_model(
    spec: "JobSpec", name: str, file: Path | None, server: "Server | None" = None
) -> tuple[str, ...]:
    """Returns the provider's keys."""
    from clawjury import models, runtimes

    (model, keys), recipe = choose_model(name, file, server), runtimes.find(spec.agent.name)
    # OpenAI serves both of its APIs at one address.
    if recipe and model.api_type == models.CHAT and list(recipe.apis) == [models.RESPONSES]:
        model.api_type = models.RESPONSES
    elif (
        recipe
        and model.api_type == models.RESPONSES
        and models.RESPONSES not in recipe.apis
        and models.CHAT in recipe.apis
    ):
        model.api_type = models.CHAT
    spec.model.CopyFrom(model)
    return keys


def known_file(model: "Model", server: "Server | None") -> Path | None:
    """The file that the job took its model from. A server does not get to name a file of this machine."""
    return Path(model.models_file) if model.models_file and not server else None


def keys_to_resume(model: "Model", file: Path | None, server: "Server | None") -> tuple[str, ...]:
    from clawjury import models

    if not model.name or model.from_server:
        return ()
    settings = models.resolve(model.name, file or known_file(model, server))
    if (settings.base_url, settings.model_id) != (model.base_url, model.model_id):
        raise InputError(f"the job uses {model.model_id} at {model.base_url}; {model.name} now names another")
    return settings.keys
