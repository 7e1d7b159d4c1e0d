"""The lines of `actions.jsonl`, `requests.jsonl` and `websockets.jsonl`."""

import base64
import json
import time
from contextlib import suppress
from typing import Any

from clawjury.masking import MASK, Masker
from clawjury.matching import Body, Undecidable, read_query
from clawjury_recorder.cdp import Message
from clawjury_recorder.evidence import Entry

MAX_LOGGED_BODY = 1 << 20
ACTION_TYPES = ("click", "keydown", "keyup", "input", "scroll", "change", "submit", "pageLoad")
_TARGET_TEXTS = {"tagName": 100, "id": 200, "className": 200, "textContent": 100, "xpath": 1000}
_ACTION_TEXTS = {"key": 50, "value": 200, "title": 200}


def request_entry(url: str, method: str, headers: dict[str, str], body: Body, resource_type: str) -> Entry:
    now, size = time.time(), sum(len(part or b"") for part in body.parts)
    # Held for a moment, so a large body is let go of here.
    logged = (
        Body(body.parts, body.content_type, body.content_encoding, MAX_LOGGED_BODY)
        if size <= MAX_LOGGED_BODY
        else None
    )

    def entry(masker: Masker) -> dict[str, Any]:
        line = {
            "timestamp": now,
            "url": masker.url(url),
            "method": method,
            "headers": masker.headers(headers),
            "body": None,
            "query_params": {},
            "resource_type": resource_type,
        }
        if "?" in url:
            with suppress(Undecidable):
                line["query_params"] = masker.value(next(read_query(url)).value)
        if not logged:
            line |= {"body_bytes": size, "body_unread": f"larger than {MAX_LOGGED_BODY >> 20} MB"}
        elif logged.parts:
            try:
                line["body"] = masker.value(next(logged.readings()).value)
            except Undecidable as error:
                raw = masker.data(b"".join(filter(None, logged.parts)))
                line |= {
                    "body_bytes": size,
                    "body_unread": str(error),
                    "body_base64": base64.b64encode(raw).decode(),
                }
        return line

    return Entry(entry, len(url) + sum(map(len, headers.values())) + (size if logged else 0))


def frame_entry(url: str, direction: str, frame: Message) -> Entry:
    now, payload = time.time(), frame["payloadData"][:MAX_LOGGED_BODY]

    def entry(masker: Masker) -> dict[str, Any]:
        line = {"timestamp": now, "url": masker.url(url), "direction": direction}
        if frame["opcode"] != 1:
            return line | {"base64": base64.b64encode(masker.data(base64.b64decode(payload))).decode()}
        with suppress(ValueError, RecursionError):
            if (masked := masker.value(parsed := json.loads(payload))) != parsed:
                return line | {"text": json.dumps(masked)}
        return line | {"text": masker.text(payload)}

    return Entry(entry, len(payload))


def action_entry(reported: Message, size: int, secrets: list[str]) -> Entry:
    """Only known fields of known types are kept: the report comes from inside the page's process."""
    now = round(time.time() * 1000)

    def texts(source: Any, limits: dict[str, int], masker: Masker) -> dict[str, str]:
        return {
            name: _mask_unfinished(masker.text(source[name]), secrets)[:limit]
            for name, limit in limits.items()
            if isinstance(source, dict) and isinstance(source.get(name), str)
        }

    def entry(masker: Masker) -> dict[str, Any]:
        line = {"type": reported["type"], "timestamp": now, "url": masker.url(str(reported.get("url")))}
        if "target" in reported:
            line["target"] = texts(reported["target"], _TARGET_TEXTS, masker)
        line |= {
            name: reported[name]
            for name in ("x", "y", "scrollX", "scrollY")
            if type(reported.get(name)) is int
        }
        line |= texts(reported, _ACTION_TEXTS, masker)
        # Single keys would spell a secret out, and nothing tells them from other typing until it is too late.
        if secrets and len(line.get("key", "")) == 1:
            line["key"] = MASK
        return line

    return Entry(entry, size)


def _mask_unfinished(text: str, secrets: list[str]) -> str:
    """Mask a secret that is still being typed at the end of a field."""
    for secret in secrets:
        for length in range(min(len(secret), len(text)), 0, -1):
            if (length >= 3 or length == len(text)) and text.endswith(secret[:length]):
                return text[:-length] + MASK
    return text
