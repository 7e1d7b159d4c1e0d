"""Turns functions into tools: the signature is the schema, and the docstring the description."""

import inspect
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

MAX_RESULT = 20_000  # Characters.


class ToolError(Exception):
    """The message is for the model."""


@dataclass
class Result:
    text: str
    jpeg: bytes = b""
    is_error: bool = False


class Toolbox:
    def __init__(self, *functions: Any) -> None:
        self._functions = {function.__name__: function for function in functions}
        lenient = ConfigDict(coerce_numbers_to_str=True)
        self._adapters = {
            name: TypeAdapter[Any](each, config=lenient) for name, each in self._functions.items()
        }

    def describe(self, schema_name: str) -> list[dict[str, Any]]:
        described = []
        for name, function in self._functions.items():
            schema = self._adapters[name].json_schema()
            for parameter in schema["properties"].values():
                del parameter["title"]
            described.append({"name": name, "description": inspect.getdoc(function), schema_name: schema})
        return described

    async def run(self, name: str, arguments: str) -> Result:
        """`arguments` is JSON. Whatever goes wrong is a result, since the model may know what to do."""
        try:
            if name not in self._adapters:
                raise ToolError(f"there is no tool {name!r}; there are {', '.join(self._adapters)}")
            outcome = self._adapters[name].validate_json(arguments or "{}")
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
            result = outcome if isinstance(outcome, Result) else Result(outcome)
        except ValidationError as error:
            problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
            result = Result(f"Error: bad arguments. {'; '.join(problems)}", is_error=True)
        except (ToolError, OSError, ValueError) as error:
            result = Result(f"Error: {error}", is_error=True)
        # Pages hold halves of surrogate pairs, which providers refuse.
        result.text = _ends(result.text).encode(errors="replace").decode() or "(empty)"
        return result


def _ends(text: str) -> str:
    half = MAX_RESULT // 2
    if len(text) <= MAX_RESULT:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def part_of(text: str, offset: int) -> str:
    """Whole lines from the one numbered `offset`, as many as fit in a result, and how to get the next."""
    lines, shown = text.splitlines(keepends=True), list[str]()
    room = MAX_RESULT - 2000  # Less what a tool puts around them.
    if not 1 <= offset <= max(1, len(lines)):
        raise ToolError(f"offset must be from 1 to {len(lines)}, the number of lines")
    for line in lines[offset - 1 :]:
        if (room := room - len(line)) < 0 and shown:
            return (
                "".join(shown) + f"[more: continue with offset={offset + len(shown)}, of {len(lines)} lines]"
            )
        shown.append(line)
    return "".join(shown)
