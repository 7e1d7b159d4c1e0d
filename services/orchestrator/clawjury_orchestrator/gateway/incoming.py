"""Reads a request, and keeps the text of its history: writing that anew would be most of the delay."""

import json
import re
from typing import NamedTuple

from clawjury_orchestrator.gateway.apis.base import DECODER, Json

_HISTORIES = ("messages", "input")
_NAME = re.compile(r'\s*([{,])\s*("(?:[^"\\]|\\.){0,256}")\s*:\s*', re.ASCII)
_MAX_FIELDS = 256


class Incoming(NamedTuple):
    body: Json
    verbatim: dict[str, str]


def read(data: bytes) -> Incoming | None:
    """None for anything but a JSON object with fields."""
    request, end = Incoming({}, {}), 0
    try:
        text = data.decode()
        for _ in range(_MAX_FIELDS):
            found = _NAME.match(text, end)
            if not found or found[1] != ("," if end else "{"):
                break
            name = json.loads(found[2])
            request.body[name], end = DECODER.raw_decode(text, found.end())
            if name in _HISTORIES:
                request.verbatim[name] = text[found.end() : end]
    except (ValueError, RecursionError):
        return None
    return request if end and text[end:].strip() == "}" else None


def write(body: Json, verbatim: dict[str, str]) -> bytes:
    fields = (f"{json.dumps(name)}:{verbatim.get(name) or json.dumps(value)}" for name, value in body.items())
    return f"{{{','.join(fields)}}}".encode()
