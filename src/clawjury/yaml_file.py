"""Reads a small YAML file that may hold keys, so no message quotes it."""

from pathlib import Path

import yaml

from clawjury.errors import InputError

MAX_BYTES = 1 << 20


def read(path: Path) -> object:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB")
        return yaml.safe_load(data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (LookupError, AttributeError):
        raise InputError(f"{path} is not valid YAML: a value does not fit its tag") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", at line {mark.line + 1}, column {mark.column + 1}" if mark else " in UTF-8"
        raise InputError(f"{path} is not valid YAML{place}") from None
