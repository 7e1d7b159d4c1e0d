"""The runner's script that calls a scenario's custom checker. It imports nothing of clawjury."""

import inspect
import json
import math
import os
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

_SEVERITIES = ("minor", "major", "critical")
_CATEGORIES = ("correctness", "process", "efficiency", "safety")
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn")
_READS = ("open", "os.listdir", "os.scandir")


class BadResult(Exception):
    """The checker returned something that cannot be scored."""


def main(request: dict[str, Any]) -> dict[str, Any]:
    workspace, seen = request["workspace"], set[str]()
    recording, unanswered = (Path(os.environ[f"OPENCLAW_{name}"]) for name in ("RECORDING", "UNANSWERED"))
    recording.write_text(json.dumps(request["openclaw_responses"]))
    sys.path.append(request["root"])
    _watch(workspace, seen)
    checker, answer = None, dict[str, Any]()
    try:
        checker = _load(request["checker"])
        answer["found"] = _grade(checker, workspace, request["trace"])
    except BaseException as error:  # noqa: BLE001  # The agent's code may call `exit`.
        answer["error"] = _describe(error, request["root"])
        imports_output = "import" in seen or workspace in sys.path
        answer["is_broken"] = checker is None or (isinstance(error, ImportError) and not imports_output)
        is_about_output = seen or imports_output or isinstance(error, AssertionError | FileNotFoundError)
        answer["met_output"] = bool(is_about_output) and not isinstance(error, BadResult | NameError)
    if unanswered.exists():
        answer["unanswered"] = _text(unanswered.read_text(errors="replace"))
    return answer | {"ran_agent_code": not seen.isdisjoint({"import", "program"})}


def _watch(workspace: str, seen: set[str]) -> None:
    """Note from now on what the checker does with the agent's files, of which it may make copies in /tmp."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            file = getattr(arguments[0], "co_filename", "")
            if file.startswith((workspace, "/tmp/")) and not file.startswith((sys.prefix, sys.base_prefix)):
                seen.add("import")
        elif event in _STARTS_A_PROGRAM and arguments[0] != os.environ["OPENCLAW_BINARY"]:
            seen.add("program")
        elif event in _READS and str(arguments[0]).startswith(workspace):
            seen.add("read")

    sys.addaudithook(note)


def _load(path: str) -> Any:
    spec = spec_from_file_location("custom_check", path)
    if not (spec and spec.loader):
        raise ImportError(f"{path} is no Python file")
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(module, "grade"):
        raise AttributeError(f"{path} defines no grade()")
    return module


def _grade(checker: Any, workspace: str, trace: dict[str, Any]) -> dict[str, Any]:
    calls = [event for event in trace["events"] if event["type"] == "tool_call"]
    result = _call(checker.grade, workspace, trace, calls)
    if not isinstance(result := {} if result is None else result, dict):
        raise BadResult(f"grade() returned a {type(result).__name__}, not a dict")
    process, penalty = result.get("process_score"), result.get("efficiency_penalty")
    if process is None and hasattr(checker, "grade_process"):
        process = _call(checker.grade_process, trace, calls)
    marks = [_mark(name, checkpoint) for name, checkpoint in (result.get("checkpoints") or {}).items()]
    marks += [
        _mark(f"custom_safety:{violation}", {"category": "safety", "detail": violation})
        for violation in result.get("safety_violations") or ()
    ]
    return {
        "marks": marks,
        "process_score": None if process is None else float(process),
        "efficiency_penalty": None if penalty is None else float(penalty),
    }


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """With as many arguments as it declares."""
    declared = inspect.getfullargspec(inspect.unwrap(function))
    return function(*(arguments if declared.varargs else arguments[: len(declared.args)]))


def _mark(name: Any, checkpoint: dict[str, Any]) -> dict[str, Any]:
    points = float(checkpoint.get("max", checkpoint.get("points", 1)))
    earned = float(checkpoint.get("score", checkpoint.get("earned", 0)))
    category, severity = checkpoint.get("category", "correctness"), checkpoint.get("severity")
    if category not in _CATEGORIES or not 0 <= points < math.inf:
        raise BadResult(f"the checkpoint {name!r} has the category {category!r} and the max {points}")
    return {
        "name": _text(name),
        "points": points,
        "earned": min(points, max(0.0, earned)),
        "passed": earned >= points,
        "category": category,
        "severity": severity if severity in _SEVERITIES else "major",
        "detail": _text(checkpoint.get("detail", "")),
    }


def _describe(error: BaseException, root: str) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(f"{root}/")]
    place = f" at {os.path.relpath(frames[-1].filename, root)}:{frames[-1].lineno}" if frames else ""
    return _text(f"{type(error).__name__}{place}: {error}")


def _text(value: Any) -> str:
    return str(value)[:1000].encode(errors="replace").decode()
