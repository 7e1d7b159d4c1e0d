"""One screencast of the tab in use, which feeds both the video and the screenshots."""

import asyncio
import base64
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from clawjury.rpc import CHUNK_BYTES
from clawjury_recorder.cdp import Message
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.video import HEIGHT, WIDTH, Video

FRAME_SECONDS = 0.2
SCREENSHOT_SECONDS = 0.5
# Chromium holds the newest frame back until the last is acknowledged, so late acknowledgements set the rate.
_SCREENCAST = {
    "format": "jpeg", "quality": 80, "maxWidth": WIDTH, "maxHeight": HEIGHT,
    "maxFramesInFlight": 1, "sendLastFrame": True,
}  # fmt: skip

Send = Callable[[str, Message], None]


class Screen:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._loop = asyncio.get_running_loop()
        self._video, self._thread = Video(), ThreadPoolExecutor(1)
        self._began = time.time()
        self._tabs: dict[str, Send] = {}  # The one in use is the last.
        self._screenshot_timer: asyncio.TimerHandle | None = None
        self._last_screenshot = 0.0
        self._has_new_frame = asyncio.Event()

    def add_tab(self, tab: str, send: Send) -> None:
        self._tabs = {tab: send, **self._tabs}
        if len(self._tabs) == 1:
            send("Page.startScreencast", _SCREENCAST)
        self.follow(tab)

    def remove_tab(self, tab: str) -> None:
        was_in_use = tab == self._in_use
        if self._tabs.pop(tab, None) and was_in_use and self._tabs:
            self._tabs[self._in_use]("Page.startScreencast", _SCREENCAST)

    def follow(self, tab: str) -> None:
        if tab in self._tabs and tab != self._in_use:
            self._tabs[self._in_use]("Page.stopScreencast", {})
            self._tabs[tab] = self._tabs.pop(tab)
            self._tabs[tab]("Page.startScreencast", _SCREENCAST)

    def on_frame(self, tab: str, frame: Message) -> None:
        if tab != self._in_use:
            return
        self._has_new_frame.set()
        send, shown_at = self._tabs[tab], frame["metadata"].get("timestamp", time.time()) - self._began
        due = self._loop.time() + FRAME_SECONDS

        def acknowledge(encoding: asyncio.Future[None]) -> None:
            self._loop.call_at(due, send, "Page.screencastFrameAck", {"sessionId": frame["sessionId"]})
            encoding.result()

        jpeg = base64.b64decode(frame["data"])
        self._loop.run_in_executor(self._thread, self._video.add, jpeg, shown_at).add_done_callback(
            acknowledge
        )

    def want_screenshot(self) -> None:
        """Taken once the action's effect has had time to arrive as a frame."""
        if not self._screenshot_timer:
            self._has_new_frame.clear()
            due = max(self._loop.time() + FRAME_SECONDS * 1.5, self._last_screenshot + SCREENSHOT_SECONDS)
            self._screenshot_timer = self._loop.call_at(due, self._take_screenshot)

    async def catch_up(self) -> None:
        """Wait for the frame that shows the last action, if a screenshot is still owed for it."""
        if self._screenshot_timer:
            self._has_new_frame.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_new_frame.wait(), FRAME_SECONDS * 1.5)

    async def finish(self) -> None:
        if self._screenshot_timer:
            self._screenshot_timer.cancel()
            await self._take_screenshot()
        file = await self._loop.run_in_executor(self._thread, self._video.finish, time.time() - self._began)
        self._evidence.add(
            "recording.json", json.dumps({"start_timestamp": round(self._began * 1000)}).encode()
        )
        while data := file.read(CHUNK_BYTES):
            self._evidence.add("recording.mp4", data)
            await self._evidence.events.join()

    def close(self) -> None:
        if self._screenshot_timer:
            self._screenshot_timer.cancel()
        self._thread.submit(self._video.close)
        self._thread.shutdown(wait=False)

    @property
    def _in_use(self) -> str:
        return next(reversed(self._tabs), "")

    def _take_screenshot(self) -> asyncio.Future[bytes]:
        self._screenshot_timer, self._last_screenshot = None, self._loop.time()
        name = f"screenshots/{round(time.time() * 1000)}.png"
        png = self._loop.run_in_executor(self._thread, self._video.screenshot)
        png.add_done_callback(lambda _: self._evidence.add(name, png.result()))
        return png
