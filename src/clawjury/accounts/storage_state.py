"""Playwright's storage state: the cookies and local storage of a browser that is logged in."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from clawjury.errors import InputError

MAX_BYTES = 2 << 20


class Cookie(BaseModel):
    name: str
    value: str
    domain: str = Field(min_length=1)
    path: str = "/"
    expires: FiniteFloat = -1
    httpOnly: bool = False
    secure: bool = False
    sameSite: Literal["Strict", "Lax", "None"] = "Lax"


class Item(BaseModel):
    name: str
    value: str


class Origin(BaseModel):
    origin: str = Field(pattern=r"^https?://[^/]+$")
    localStorage: list[Item] = []


class StorageState(BaseModel):
    cookies: list[Cookie]
    origins: list[Origin] = []


def read(path: Path) -> str:
    """The file's content, checked. No message quotes it."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MB")
    try:
        return StorageState.model_validate(json.loads(path.read_bytes())).model_dump_json()
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(
            f"{path}: not Playwright's storage state: {place}: {problem['msg'].lower()}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None


def parse(text: str) -> StorageState:
    return StorageState.model_validate_json(text) if text else StorageState(cookies=[])


def values(text: str) -> list[str]:
    """Every value, and the texts inside those that are JSON: a site sends the token, not its wrapper."""
    state = parse(text)
    pending: list[Any] = [cookie.value for cookie in state.cookies]
    pending += [item.value for origin in state.origins for item in origin.localStorage]
    found = []
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            try:
                pending.append(json.loads(value)) if value.startswith(("{", "[", '"')) else found.append(
                    value
                )
            except (ValueError, RecursionError):
                found.append(value)
    # A token has no spaces and is no address; a product's name in a saved cart is not to be masked.
    return [value for value in found if " " not in value and "://" not in value]
