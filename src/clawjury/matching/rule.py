"""ClawBench's `eval_schema`."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import regex

from clawjury.errors import InputError
from clawjury.matching.body import Reading, Undecidable, Upload, read_query
from clawjury.v1.task_pb2 import Rule

SEARCH_SECONDS = 2.0
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")


class Matcher:
    """A checked and compiled rule. Raises InputError for one that could never be applied."""

    def __init__(self, rule: Rule) -> None:
        if rule.method not in _METHODS:
            raise InputError(f"eval_schema.method: {rule.method!r} is none of {', '.join(_METHODS)}")
        try:
            # `re` is the published dialect; `regex` runs it with a timeout and without the GIL.
            re.compile(rule.url_pattern)
            self._pattern = regex.compile(rule.url_pattern)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise InputError(f"eval_schema.url_pattern: not a valid regular expression: {error}") from error
        self._method = rule.method
        self._body = _read_filter("body", rule.body_json)
        self._params = _read_filter("params", rule.params_json)

    @property
    def schema(self) -> dict[str, Any]:
        """The rule as a task file writes it."""
        filters = {name: value for name, value in (("body", self._body), ("params", self._params)) if value}
        return {"url_pattern": self._pattern.pattern, "method": self._method, **filters}

    def match(self, method: str, url: str, read_body: Callable[[], Iterable[Reading]]) -> Reading | None:
        """The reading of the body under which the request matches, if it does.

        Raises Undecidable if the answer depends on a body that cannot be read, or on too long a search.
        """
        if method.upper() != self._method or not self._finds(url):
            return None
        if self._params and not any(_satisfies(self._params, query) for query in read_query(url)):
            return None
        if self._body:
            return next((reading for reading in read_body() if _satisfies(self._body, reading)), None)
        try:
            return next(iter(read_body()))
        except Undecidable:
            return Reading("unreadable", None)

    def _finds(self, url: str) -> bool:
        try:
            return bool(self._pattern.search(url, timeout=SEARCH_SECONDS, concurrent=True))
        except TimeoutError:
            raise Undecidable(f"url_pattern took more than {SEARCH_SECONDS:g} s on one URL") from None


def _read_filter(name: str, text: str) -> dict[str, Any]:
    try:
        if isinstance(wanted := json.loads(text or "{}"), dict):
            return wanted
    except (ValueError, RecursionError):
        pass
    raise InputError(f"eval_schema.{name}: not a JSON object")


def _satisfies(wanted: dict[str, Any], reading: Reading) -> bool:
    # A list is a batch of calls.
    items = reading.value if isinstance(reading.value, list) else [reading.value]
    equal = _equal_as_text if reading.format in ("form", "multipart") else lambda a, b: bool(a == b)
    return any(
        isinstance(item, dict) and all(equal(value, item.get(key)) for key, value in wanted.items())
        for item in items
    )


def _equal_as_text(wanted: Any, actual: Any) -> bool:
    if wanted == actual:
        return True
    if isinstance(actual, Upload):
        raise Undecidable("the rule filters on a field that holds a file")
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(map(_equal_as_text, wanted, actual))
    if isinstance(wanted, str) or not isinstance(actual, str):
        return False
    try:
        return bool(json.loads(actual) == wanted)
    except (ValueError, RecursionError):
        return False
