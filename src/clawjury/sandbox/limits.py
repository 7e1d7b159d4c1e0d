"""How much of the machine a sandbox may use."""

import os
from dataclasses import dataclass, fields
from typing import Self

from clawjury.errors import InputError

_PREFIX = "CLAWJURY_SANDBOX_"
_NAMES = {"memory": "memory_mb", "disk": "disk_mb", "output": "output_mb"}


@dataclass(frozen=True)
class Allowance:
    """For all of a sandbox's processes together."""

    memory_mb: int = 4096  # With the files of its folders that are in memory.
    # Few enough that a fork bomb is seen before it has the processors to itself.
    processes: int = 512
    threads: int = 2048
    disk_mb: int = 8192  # In the folders that it can write to.
    files: int = 500_000
    output_mb: int = 1024

    @classmethod
    def of_user(cls) -> Self:
        given = {}
        for field in fields(cls):
            if text := os.environ.get(variable := _PREFIX + field.name.upper()):
                if not (text.isdecimal() and len(text) < 10 and int(text)):
                    raise InputError(f"{variable} must be a whole number from 1 to 999999999")
                given[field.name] = int(text)
        return cls(**given)

    def describe(self, exceeded: str) -> str:
        name = _NAMES.get(exceeded, exceeded)
        return f"passed its limit of {exceeded} ({_PREFIX}{name.upper()}={getattr(self, name)})"
