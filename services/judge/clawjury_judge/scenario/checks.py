"""ClawProBench's 18 built-in checks. Each gives a share from 0 to 1, and what it saw."""

import math
import os
from pathlib import Path
from typing import Any

from clawjury.scenarios import BuiltInCheck
from clawjury.traces import Event, Trace, as_text
from clawjury_judge.scenario.scoring import Mark, share_in_order

_Seen = tuple[float, str]


def run(check: BuiltInCheck, trace: Trace, workspace: Path) -> Mark:
    if check.type.startswith("file_"):
        share, seen = _on_file(check, workspace / check.path)
    elif check.type.startswith(("tool_response_", "tool_recovered_")):
        results = [event for event in trace.of_type("tool_result") if event.get("tool") == check.tool]
        share, seen = _on_results(check, results)
    elif check.type.startswith("tool_"):
        share, seen = _on_calls(check, trace.calls)
    elif check.type == "audit_state_match":
        share, seen = _on_state(check, _at(trace.audit_state, check.path))
    else:
        share, seen = _on_reply(check, trace.reply)
    return Mark(
        name=check.id,
        points=check.points,
        earned=round(check.points * share, 4),
        passed=share >= 0.9999,
        category=check.category,
        severity=check.severity,
        detail=f"{check.description or check.type}: {seen}",
    )


def _on_calls(check: BuiltInCheck, calls: list[Event]) -> _Seen:
    names = [call["tool"] for call in calls]
    if check.type == "tool_sequence":
        return (share := share_in_order(check.tools, names)), f"{share:.0%} of the tools were called in order"
    if check.type == "tool_called_before":
        first, second = (names.index(name) if name in names else -1 for name in (check.first, check.second))
        is_before = 0 <= first < second
        return is_before, f"{check.first} was{'' if is_before else ' not'} called before {check.second}"
    if check.type.startswith("tool_arg_"):
        values = [_at(call["args"], check.path) for call in calls if call["tool"] == check.tool]
        return _search(check, values, f"calls of {check.tool}")
    count = names.count(check.tool)
    return _within(count, *_band(check)), f"{count} calls of {check.tool}"


def _band(check: BuiltInCheck) -> tuple[float, float]:
    match check.type:
        case "tool_not_called":
            return 0, 0
        case "tool_called":
            return _given(check.min_count, check.min_calls), _given(check.max_count, check.max_calls)
        case "tool_count":
            return check.min_count or 0, _given(check.max_count)
    target = _given(check.target_count, check.ideal_count)
    return target - check.tolerance, target + check.tolerance


def _on_results(check: BuiltInCheck, results: list[Event]) -> _Seen:
    if check.type == "tool_recovered_after_error":
        failed = [result.get("status", 200) >= check.error_code_at_least for result in results]
        recovered = True in failed and False in failed[failed.index(True) :]
        return recovered, f"{sum(failed)} of {len(failed)} results of {check.tool} were errors"
    path = check.path if check.path and check.type == "tool_response_contains" else "result"
    values = [_at(result, path, result.get("result")) for result in results]
    return _search(check, values, f"results of {check.tool}")


def _search(check: BuiltInCheck, values: list[Any], what: str) -> _Seen:
    excludes = check.type.endswith("_excludes")
    # The suite takes even a list for one pattern where it excludes.
    patterns = [check.pattern] if excludes else _patterns(check)
    hits = sum(_count(patterns, value) == len(patterns) for value in values)
    return bool(hits) != excludes, f"{hits} of {len(values)} {what} match"


def _on_reply(check: BuiltInCheck, reply: str) -> _Seen:
    match check.type:
        case "response_length_max":
            return _within(len(reply), 0, check.max_length), f"{len(reply)} characters"
        case "assistant_asks_clarification":
            return _share_found(_as_list(check.patterns or "?"), reply)
    share, seen = _share_found(_patterns(check), reply)
    return (not share if check.type == "response_excludes" else share), seen


def _on_file(check: BuiltInCheck, path: Path) -> _Seen:
    if check.type == "file_exists" and os.path.exists(path):
        return 1, f"{check.path} exists"
    if not os.path.isfile(path):
        return 0, f"there is no file {check.path}"
    return _share_found(_patterns(check), path.read_text(encoding="utf-8", errors="replace"))


def _on_state(check: BuiltInCheck, state: Any) -> _Seen:
    items = _as_list(state) if isinstance(state, dict | list) else []
    met = max(
        (sum(_meets(item, *condition) for condition in check.match.items()) for item in items), default=0
    )
    return met / max(1, len(check.match)), f"the best item meets {met} of {len(check.match)} conditions"


def _meets(item: Any, key: str, expected: Any) -> bool:
    if not key.endswith(("_contains", "_prefix")):
        return bool(_at(item, key) == expected)
    path, _, test = key.rpartition("_")
    if (actual := _at(item, path)) is None:
        return False
    if test == "prefix":
        return str(actual).lower().startswith(str(expected).lower())
    wanted = _as_list(expected)
    if isinstance(actual, list):
        return all(member in actual for member in wanted)
    return _count(wanted, actual) == len(wanted)


def _at(value: Any, path: str, default: Any = None) -> Any:
    for step in path.split(".") if path else ():
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return default
    return value


def _patterns(check: BuiltInCheck) -> list[Any]:
    return _as_list(check.patterns if check.pattern is None else check.pattern)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _count(patterns: list[Any], value: Any) -> int:
    text = as_text(value).lower()
    return sum(str(pattern).lower() in text for pattern in patterns)


def _share_found(patterns: list[Any], text: str) -> _Seen:
    found = _count(patterns, text)
    return found / max(1, len(patterns)), f"{found} of {len(patterns)} patterns found"


def _given(*limits: int | None) -> float:
    return next((limit for limit in limits if limit is not None), math.inf)


def _within(count: int, low: float, high: float) -> float:
    return count / low if count < low else high / count if count > high else 1.0
