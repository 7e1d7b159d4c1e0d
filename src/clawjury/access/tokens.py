"""The tokens file: who may call, in which roles, and with what grants. No message quotes a token."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clawjury import rpc, yaml_file
from clawjury.errors import InputError

ROLES = ("submit", "read", "agent", "service")
SUBMIT, READ, AGENT, SERVICE = ROLES
MIN_TOKEN_LENGTH = 16
_PATTERNS = ("models", "hosts", "images")


@dataclass(frozen=True)
class Grants:
    """Each pattern is a glob."""

    models: tuple[str, ...] = ()  # The server's own, by name.
    hosts: tuple[str, ...] = ()  # As HOST or HOST:PORT.
    images: tuple[str, ...] = ()
    unguarded: bool = False


@dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[str]
    grants: Grants


def fingerprint(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read(path: Path) -> dict[str, Caller]:
    """By the fingerprint of the token. Entries may share a name, so that a token can be rotated."""
    entries, callers = yaml_file.read(path), {}
    if not isinstance(entries, list):
        raise InputError(f"{path} must be a list of tokens, each with a name, a token or sha256, and roles")
    for number, entry in enumerate(entries, 1):
        try:
            _check_fields(entry, ("name", "token", "sha256", "roles", "grants"), "it")
            if (key := _fingerprint_of(entry)) in callers:
                raise InputError("an earlier entry has the same token")
            callers[key] = _caller(entry)
        except InputError as error:
            raise InputError(f"{path}: entry {number}: {error}") from None
    return callers


def _fingerprint_of(entry: dict[str, Any]) -> str:
    match entry.get("token"), entry.get("sha256"):
        case str(token), None if len(token) >= MIN_TOKEN_LENGTH and rpc.TOKEN.fullmatch(token):
            return fingerprint(token)
        case None, str(digest) if re.fullmatch("[0-9a-fA-F]{64}", digest):
            return digest.lower()
    raise InputError(
        f"give either token, {MIN_TOKEN_LENGTH} or more ASCII characters with no space,"
        " or sha256, 64 hex digits. Quote one that looks like a number"
    )


def _caller(entry: dict[str, Any]) -> Caller:
    name, roles, grants = entry.get("name"), _texts(entry, "roles"), entry.get("grants") or {}
    if not isinstance(name, str) or not re.fullmatch(r"[\w.@+-]{1,100}", name):
        raise InputError("name must be 1 to 100 letters, digits or any of _.@+-")
    if not roles or not set(roles) <= set(ROLES):
        raise InputError(f"roles must list one or more of {', '.join(ROLES)}")
    _check_fields(grants, (*_PATTERNS, "unguarded"), "grants")
    if not isinstance(unguarded := grants.get("unguarded", False), bool):
        raise InputError("unguarded must be true or false")
    models, hosts, images = (_texts(grants, kind) for kind in _PATTERNS)
    return Caller(name, frozenset(roles), Grants(models, hosts, images, unguarded))


def _check_fields(entry: object, known: Collection[str], what: str) -> None:
    if not isinstance(entry, dict) or not all(field in known for field in entry):
        raise InputError(f"{what} must be a mapping with no other fields than {', '.join(known)}")


def _texts(entry: dict[str, Any], field: str) -> tuple[str, ...]:
    values = entry.get(field) or []
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise InputError(f"{field} must be a list of strings")
    return tuple(values)
