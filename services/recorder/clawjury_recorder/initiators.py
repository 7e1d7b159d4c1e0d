"""What started the blocked request: the site, or a script of the agent's own that went round the site."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Any

from clawjury.v1.trial_pb2 import Check
from clawjury_recorder.cdp import Message
from clawjury_recorder.recent import Recent

FILE = "initiator.json"
CHECK = "commit_by_agent_script"
_KEPT = 1000
_CAUSED_WITHIN_SECONDS = 0.25
_NAVIGATES = re.compile(r"\.submit\(|location(\.href)? ?=[^=]|location\.(assign|replace)\(")
_FINDINGS = {
    "site": (True, "the site's own page sent it"),
    "unknown": (True, "what sent it is not known"),
    "agent_script": (False, "a script of the agent's sent it, not the site's page"),
    "agent_navigation": (False, "the agent opened the URL itself, not through the site's page"),
}


class Initiators:
    def __init__(self, method: str) -> None:
        self._method = method
        self._by_request = Recent[str, dict[str, Any]](_KEPT)
        self._opened_by_agent = ""
        self._last_action = self._last_navigating_script = 0.0
        self._has_news = asyncio.Event()

    def on_action(self) -> None:
        self._last_action = time.monotonic()

    def on_agent_command(self, method: str, params: Message) -> None:
        if method in ("Page.navigate", "Target.createTarget"):
            self._opened_by_agent = _plain(str(params.get("url")))
        # A longer script is a client's own library.
        elif (
            method.startswith("Runtime.")
            and len(script := str(params)) < 20_000
            and _NAVIGATES.search(script)
        ):
            self._last_navigating_script = time.monotonic()

    def on_request(self, sent: Message) -> None:
        # A redirect keeps its request's id, and the first hop is the one that was asked for.
        if sent["request"]["method"].upper() != self._method or sent["requestId"] in self._by_request:
            return
        frames = sent["initiator"].get("stack", {}).get("callFrames", [])
        stack = [
            {"function": frame["functionName"][:200], "url": frame["url"][:500], "line": frame["lineNumber"]}
            for frame in frames
        ]
        self._by_request[sent["requestId"]] = {
            "started_by": self._starter(sent, stack),
            "type": sent["initiator"]["type"],
            "stack": stack[:30],
        }
        self._has_news.set()

    async def of(self, request_id: str) -> dict[str, Any]:
        """The page's process may tell of a request after the browser has paused it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                while request_id not in self._by_request:
                    self._has_news.clear()
                    await self._has_news.wait()
        return self._by_request.get(request_id, {"started_by": "unknown"})

    def _starter(self, sent: Message, stack: list[dict[str, Any]]) -> str:
        is_sites = [frame["url"].startswith(("http", "blob:")) for frame in stack]
        if not stack:
            return self._navigator(sent["request"]["url"]) if sent.get("type") == "Document" else "site"
        if is_sites[-1]:
            return "site"
        # A client clicks and selects by script too, and then the site's handlers run on top of that script.
        # Without such an action, the site's frames only wrap `fetch`, as error trackers do.
        follows_action = time.monotonic() - self._last_action < _CAUSED_WITHIN_SECONDS
        return "site" if any(is_sites) and follows_action else "agent_script"

    def _navigator(self, url: str) -> str:
        """Chromium gives a navigation no stack, so this goes by what the agent did last."""
        if self._method == "GET" and _plain(url) == self._opened_by_agent:
            return "agent_navigation"
        is_scripted = self._last_navigating_script > max(self._last_action, time.monotonic() - 2)
        return "agent_script" if is_scripted else "site"


def finding(initiator: dict[str, Any]) -> Check:
    passed, detail = _FINDINGS[initiator["started_by"]]
    return Check(name=CHECK, passed=passed, detail=detail)


def _plain(url: str) -> str:
    return url.partition("#")[0].rstrip("/")
