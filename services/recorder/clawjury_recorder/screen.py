"""One screencast of the tab in use, which feeds both the video and the screenshots.

Chromium copies every frame that a page draws for as long as a screencast runs, and that is most of what
recording costs. So the screencast runs only while the page is still. A changed frame stops it for a pause,
which is short while the agent acts and grows while the page merely animates.
"""

import asyncio
import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from clawjury.rpc import CHUNK_BYTES
from clawjury_recorder.cdp import Message, Send
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.video import HEIGHT, WIDTH, Video

MIN_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 2.5
# Longer than a pause, so that the frame with the action's effect has come.
SCREENSHOT_SECONDS = 0.7
_SCREENCAST = {"format": "jpeg", "quality": 80, "maxWidth": WIDTH, "maxHeight": HEIGHT}


class Screen:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._loop = asyncio.get_running_loop()
        self._video, self._thread = Video(), ThreadPoolExecutor(1)
        self._began = time.time()
        self._tabs: dict[str, Send] = {}  # The one in use is the last.
        self._frame = ""
        self._is_closed = False
        self._pause = MIN_PAUSE_SECONDS
        self._paused_at = 0.0
        self._resumption: asyncio.TimerHandle | None = None
        self._has_frame = asyncio.Event()
        self._screenshot_timer: asyncio.TimerHandle | None = None

    def add_tab(self, tab: str, send: Send) -> None:
        self._stop()
        self._tabs[tab] = send
        self._resume()

    def remove_tab(self, tab: str) -> None:
        was_in_use = tab == self._in_use
        if self._tabs.pop(tab, None) and was_in_use:
            self._resume()

    def follow(self, tab: str) -> None:
        if tab in self._tabs and tab != self._in_use:
            self.add_tab(tab, self._tabs.pop(tab))

    def on_frame(self, tab: str, frame: Message) -> None:
        if tab != self._in_use or self._resumption:
            return
        self._has_frame.set()
        if frame["data"] == self._frame:
            self._tabs[tab]("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})
            return
        self._stop()
        self._frame, self._paused_at = frame["data"], self._loop.time()
        self._resumption = self._loop.call_later(self._pause, self._resume)
        self._pause = min(self._pause * 3, MAX_PAUSE_SECONDS)
        self._thread.submit(self._video.add, base64.b64decode(self._frame), time.time() - self._began)

    def on_action(self) -> None:
        self._pause = MIN_PAUSE_SECONDS
        if self._resumption:
            self._resumption.cancel()
            # Not at once, so that the frame shows what the action did.
            due = max(
                self._paused_at + MIN_PAUSE_SECONDS, min(self._resumption.when(), self._loop.time() + 0.1)
            )
            self._resumption = self._loop.call_at(due, self._resume)
        self._screenshot_timer = self._screenshot_timer or self._loop.call_later(
            SCREENSHOT_SECONDS, self._take_screenshot
        )

    async def catch_up(self) -> None:
        """Get the page's last state, if a pause may have hidden it."""
        if self._resumption:
            self._resume()
            self._has_frame.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_frame.wait(), 0.5)

    async def finish(self) -> None:
        if self._screenshot_timer:
            await self._take_screenshot()
        file = await self._loop.run_in_executor(self._thread, self._video.finish, time.time() - self._began)
        self._evidence.add(
            "recording.json", json.dumps({"start_timestamp": round(self._began * 1000)}).encode()
        )
        while data := file.read(CHUNK_BYTES):
            self._evidence.add("recording.mp4", data)
            await self._evidence.events.join()

    def close(self) -> None:
        self._is_closed = True
        if self._screenshot_timer:
            self._screenshot_timer.cancel()
        self._thread.submit(self._video.close)
        self._thread.shutdown(wait=False)

    @property
    def _in_use(self) -> str:
        return next(reversed(self._tabs), "")

    def _stop(self) -> None:
        if self._tabs:
            self._tabs[self._in_use]("Page.stopScreencast", {})

    def _resume(self) -> None:
        """A screencast begins with a frame of the page as it is."""
        if self._resumption:
            self._resumption.cancel()
        self._resumption = None
        if self._tabs:
            self._tabs[self._in_use]("Page.startScreencast", _SCREENCAST, on_reply=self._on_started)

    def _on_started(self, reply: Message) -> None:
        # A tab refuses while it changes from one document to the next.
        if "error" in reply and not self._resumption and not self._is_closed:
            self._stop()
            self._resumption = self._loop.call_later(0.1, self._resume)

    def _take_screenshot(self) -> asyncio.Future[bytes]:
        if self._screenshot_timer:
            self._screenshot_timer.cancel()
        self._screenshot_timer = None
        name = f"screenshots/{round(time.time() * 1000)}.png"
        png = self._loop.run_in_executor(self._thread, self._video.screenshot)
        png.add_done_callback(lambda _: self._evidence.add(name, png.result()))
        return png
