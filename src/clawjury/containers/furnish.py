"""What an agent's image holds besides clawjury: task environments, and the runtime that this installs."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from clawjury import runtimes
from clawjury.containers.plan import PREFIX, PYTHON
from clawjury.errors import ClawjuryError, InputError
from clawjury.runtimes import Installed, Recipe

RUNTIME_RECORD = PREFIX / "runtime.json"


def python_of(environment: str) -> Path:
    return PREFIX / "environments" / environment / "bin/python" if environment else PYTHON


def with_python(environment: str, command: Sequence[str]) -> list[str]:
    """The command, with the environment's programs before the rest of the image's PATH."""
    return ["/bin/sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(python_of(environment).parent), *command]


def installed(record: bytes, recipe: Recipe, image: str) -> Installed:
    """Reads an image's `RUNTIME_RECORD`."""
    try:
        found = json.loads(record)
        if found["needs"] == repr(recipe.needs):
            return Installed(
                Path(found["prefix"]), found["digest"], [], found["node"] and Path(found["node"])
            )
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(
        f"the image {image} does not hold {recipe.name} {recipe.version}: build one with `make runtime-image`"
    )


def _add_runtime(name: str) -> None:
    if not (recipe := runtimes.find(name)):
        raise InputError(f"no runtime is named {name!r}; choose one of {', '.join(runtimes.NAMES)}")
    found = runtimes.install(recipe)
    record = {"needs": repr(recipe.needs), "prefix": found.prefix, "digest": found.digest, "node": found.node}
    RUNTIME_RECORD.write_text(json.dumps(record, default=str))


if __name__ == "__main__":
    try:
        _add_runtime(sys.argv[1])
    except ClawjuryError as error:
        sys.exit(str(error))
