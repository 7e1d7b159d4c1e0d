"""Bounds on JSON from others. Parsed, it can take thirty times its size, and code that walks it recurses."""

import json
import re
from itertools import islice
from typing import Any

# More than a harness may report in bytes, so that none can make its own trace unreadable.
MAX_TOKENS = 9_000_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{\n]', re.DOTALL)


def is_too_many(text: str | bytes) -> bool:
    """Before parsing: whether it holds over `MAX_TOKENS` strings, commas, opening brackets and lines."""
    if len(text) <= MAX_TOKENS:
        return False
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), "replace")
    return any(islice(_TOKEN.finditer(text), MAX_TOKENS, None))


def is_too_deep(values: list[Any], depth: int) -> bool:
    for _ in range(depth):
        values = [
            inner
            for outer in values
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not values:
            return False
    return True
