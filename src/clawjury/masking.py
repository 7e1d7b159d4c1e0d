"""Keeps secrets out of text evidence."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

MASK = "[masked]"
# Anything shorter occurs in ordinary text, which masking it would ruin.
MIN_SECRET_LENGTH = 4
_SECRET_HEADER = re.compile(
    r"cookie|authorization|authentication|token|api-?key|secret|session|csrf|xsrf", re.I
)
_PASSWORD_NAME = r"(?:pass(?:word|wd|phrase|code)|pwd)(?:[_-]?confirm(?:ation)?|\d)?(?:\]|%5D)?"
_PASSWORD_KEY = re.compile(_PASSWORD_NAME + "$", re.I)
_PASSWORD_IN_URL = re.compile(
    rf"({_PASSWORD_NAME}=)[^&#\s]+|(://[^/:@\s]{{0,256}}:)[^/@\s]{{1,256}}(?=@)", re.I
)


def _spellings(character: str, backslash: str) -> str:
    """A pattern for one character as it is, percent-encoded once or twice, or escaped for JSON.

    No text may match it in two ways, or a page could choose a password that takes for ever to look for.
    """
    if character.isascii() and character.isalnum():
        return character  # No encoder escapes these, and tokens of kilobytes stay quick to find.
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    units = character.encode("utf-16-be", errors="replace").hex(" ", 2).split()
    escaped = "".join(rf"\\u{unit}" for unit in units)
    literals = {character, json.dumps(character)[1:-1], {" ": "+", "/": r"\/"}.get(character, character)}
    if character == "\\":
        literals = {backslash}
    ordered = sorted((text for text in literals if not text.startswith("\\u")), key=len, reverse=True)
    return f"(?:(?i:{percent}|{escaped})|{'|'.join(map(re.escape, ordered))})"


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = sorted({s for s in secrets if len(s) >= MIN_SECRET_LENGTH}, key=len, reverse=True)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        patterns = (
            "".join(_spellings(character, backslash) for character in secret)
            for secret in self.secrets
            for backslash in ("\\\\", "\\")
        )
        return re.compile("|".join(dict.fromkeys(patterns)))

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self.secrets else text

    def data(self, data: bytes) -> bytes:
        if not self.secrets:
            return data
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def url(self, url: str) -> str:
        return _PASSWORD_IN_URL.sub(lambda found: (found[1] or found[2]) + MASK, self.text(url))

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: MASK if _SECRET_HEADER.search(name) else self.url(value) for name, value in headers.items()
        }

    def value(self, value: Any) -> Any:
        """Mask parsed JSON or form data: each secret wherever it stands, and fields named like a password."""
        if isinstance(value, str):
            return self.url(value) if "://" in value else self.text(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {
                self.text(key): MASK
                if item and isinstance(item, str) and _PASSWORD_KEY.search(key)
                else self.value(item)
                for key, item in value.items()
            }
        return MASK if type(value) is int and str(value) in self.secrets else value
