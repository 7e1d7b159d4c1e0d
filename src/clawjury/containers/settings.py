"""The operator's choices for containers, from the YAML file that `CLAWJURY_CONTAINERS` names."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from clawjury import __version__, yaml_file
from clawjury.errors import InputError

VARIABLE = "CLAWJURY_CONTAINERS"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Resources(_Strict):
    cpus: PositiveFloat = 2
    memory_mb: PositiveInt = 4096
    processes: PositiveInt = 1024  # Threads count too.
    # What Kubernetes sets aside.
    request_cpus: PositiveFloat = 0.25
    request_memory_mb: PositiveInt = 512


class SidecarResources(Resources):
    # The files that it unpacks count against this.
    memory_mb: PositiveInt = 2048
    request_cpus: PositiveFloat = 0.05
    request_memory_mb: PositiveInt = 128


class Settings(_Strict):
    images: str = Field(default=f"localhost/clawjury-{{}}:{__version__}", pattern=r"\{\}")
    agent: Resources = Resources()
    browser: Resources = Resources()
    runner: Resources = Resources()
    sidecar: SidecarResources = SidecarResources()
    files_mb: PositiveInt = 1024
    start_seconds: PositiveInt = 600
    namespace: str = "clawjury-trials"
    pod: dict[str, Any] = {}
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    accept_unenforced_policies: bool = False

    def image(self, part: str) -> str:
        return self.images.replace("{}", part)

    def resources(self, role: str) -> Resources:
        found = getattr(self, role, self.runner)
        assert isinstance(found, Resources)
        return found


def load() -> Settings:
    if not (name := os.environ.get(VARIABLE)):
        return Settings()
    try:
        return Settings.model_validate(yaml_file.read(Path(name)) or {})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{name}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
