"""A request as a judge is shown it: one line of JSON, and of a long one the fields that matter."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

MAX_CHARACTERS = 24_000
_PIECE = 400
# A field whose path recurs more often than this, numbers apart, is bulk: a list's item, or a blob's piece.
_BULK = 20
_WORD = re.compile(r"[^\W_]{3,}")


class Excerpt(NamedTuple):
    text: str
    is_whole: bool


def of(request: dict[str, Any], task: str) -> Excerpt:
    """`task` is the text whose words mark a field as relevant."""
    if len(whole := _as_data(request)) <= MAX_CHARACTERS:
        return Excerpt(whole, True)
    fields, words = list(_fields(request)), set(_WORD.findall(task.lower()))
    shapes = [re.sub(r"\d+", "", path) for path, _ in fields]
    totals, seen, ranked = Counter(shapes), Counter[tuple[str, int]](), []
    for number, (field, shape) in enumerate(zip(fields, shapes, strict=True)):
        text = _as_data(field)
        tier = (totals[shape] > _BULK) + words.isdisjoint(_WORD.findall(text.lower()))
        # Shapes take turns, so that no one list fills the room.
        seen[shape, tier] += 1
        ranked.append((tier, seen[shape, tier], len(text) + 2, number))
    room, kept = MAX_CHARACTERS - 100, []
    for *_, size, number in sorted(ranked):
        if size <= room:
            room -= size
            kept.append(number)
    shown = {"fields_left_out": len(fields) - len(kept), "fields": [fields[n] for n in sorted(kept)]}
    return Excerpt(_as_data(shown), False)


def _as_data(value: Any) -> str:
    """With no line break and no `<`, nothing in it can end the element that holds it."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return re.sub("[<\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _fields(request: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    pending = list(reversed(request.items()))
    while pending:
        path, value = pending.pop()
        if isinstance(value, str) and len(value) > _PIECE:
            # Sites often put JSON into a field of a form.
            with suppress(ValueError, RecursionError):
                value = json.loads(value) if value[0] in "[{" else value
        if value and isinstance(value, dict):
            pending += reversed([(f"{path}.{key}"[-_PIECE:], item) for key, item in value.items()])
        elif value and isinstance(value, list):
            pending += reversed([(f"{path}[{n}]"[-_PIECE:], item) for n, item in enumerate(value)])
        elif isinstance(value, str) and len(value) > _PIECE:
            yield from ((f"{path} from {n}", value[n : n + _PIECE]) for n in range(0, len(value), _PIECE))
        else:
            yield path, value
