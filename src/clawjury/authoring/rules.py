"""Whether any request that a browser can send matches a rule."""

import re
import string
from collections.abc import Iterator
from itertools import islice, product
from re import _compiler, _parser  # type: ignore[attr-defined]  # No public module takes a pattern apart.
from typing import Any

from clawjury.matching import Matcher, Reading, Undecidable
from clawjury.v1.task_pb2 import Rule

# Chromium escapes spaces and whatever is not ASCII, and sends no fragment.
_URL = re.compile(r"https?://[!$-~]+")
_CHARACTERS = "a0/" + string.ascii_letters + string.digits + string.punctuation.replace("#", "") + " "
_PREFIXES = ("", "https://", "https://example.test/", "https", "http", "https:", "https:/")
# Texts are not built to suit these.
_CONDITIONS = re.compile(r"\(\?<?[=!]|\(\?\(|\(\?P=|\\[1-9bB]")
_MAX_TEXTS = 64
_MAX_LENGTH = 4096


def can_match(rule: Rule) -> tuple[bool | None, str]:
    """Yes, no or None for unknown; and an example or the reason."""
    if rule.body_json and rule.method in ("GET", "HEAD"):
        return False, f"the rule filters on a body, which a {rule.method} request never has"
    matcher = Matcher(Rule(url_pattern=rule.url_pattern, method=rule.method))
    parsed = _parser.parse(rule.url_pattern)
    for text, prefix, suffix in product(_texts(parsed, parsed.state), _PREFIXES, ("", "a")):
        url = prefix + text + suffix
        try:
            if _URL.fullmatch(url) and matcher.match(rule.method, url, lambda: [Reading("json", None)]):
                return True, f"matches {url}"
        except Undecidable as error:
            return False, str(error)
    if _CONDITIONS.search(rule.url_pattern):
        return None, "url_pattern is too intricate to build an example for"
    return False, "url_pattern matches no URL: one starts with http, is ASCII, and has no space or fragment"


def _texts(items: Any, state: Any) -> list[str]:
    """Short texts that a parsed pattern matches, by its first alternatives."""
    choices = [list(islice(_item_texts(item, state), _MAX_TEXTS)) for item in items]
    return ["".join(parts)[:_MAX_LENGTH] for parts in islice(product(*choices), _MAX_TEXTS)]


def _item_texts(item: Any, state: Any) -> Iterator[str]:
    operation, argument = item
    match str(operation):
        case "LITERAL":
            yield chr(argument)
        case "ANY" | "IN" | "NOT_LITERAL":
            one = _compiler.compile(_parser.SubPattern(state, [item]))
            yield from islice(filter(one.fullmatch, _CHARACTERS), 1)
        case "BRANCH":
            yield from (text for branch in argument[1] for text in _texts(branch, state))
        case "SUBPATTERN":
            yield from _texts(argument[3], state)
        case "ATOMIC_GROUP":
            yield from _texts(argument, state)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least = min(argument[0], _MAX_LENGTH)
            yield from (text * least for text in _texts(argument[2], state)) if least else [""]
        case _:
            yield ""
