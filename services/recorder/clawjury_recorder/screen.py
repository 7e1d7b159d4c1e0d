"""One screencast of the tab in use, which feeds both the video and the screenshots.

Chromium copies every frame that a page draws for as long as a screencast runs, and that is most of what
recording costs. So the screencast runs only while the page is still. An action stops it until the page has
answered, and a changed frame stops it for a pause.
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

# An action is shown once no other action and no request has followed for a moment, or else at the latest.
QUIET_SECONDS = 0.3
LATEST_SECONDS = 1.0
MIN_GAP_SECONDS = 0.5
# After the frame that shows an action, and after any other.
FIRST_PAUSE_SECONDS = 1.5
PAUSE_SECONDS = 2.5
_FRAME_SECONDS = 0.5
_SCREENCAST = {
    "format": "jpeg",
    "quality": 80,
    "maxWidth": WIDTH,
    "maxHeight": HEIGHT,
    "maxFramesInFlight": 1,
}


class Screen:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._loop = asyncio.get_running_loop()
        self._video, self._thread = Video(), ThreadPoolExecutor(1)
        self._began = time.time()
        self._tabs: dict[str, Send] = {}  # The one in use is the last.
        self._frame = ""
        self._is_closed = False
        self._shown_at = 0.0
        self._unshown_since: float | None = None  # Of the oldest action that no frame shows yet.
        self._resumption: asyncio.TimerHandle | None = None  # Set while the screencast is stopped.
        self._has_frame = asyncio.Event()
        self._owes_screenshot = False

    def add_tab(self, tab: str, send: Send) -> None:
        """It becomes the tab in use."""
        self._pause(0)
        self._tabs[tab] = send
        self._expect_change()

    def remove_tab(self, tab: str) -> None:
        if tab != self._in_use:
            self._tabs.pop(tab, None)
        elif self._tabs:
            self._pause(0)
            del self._tabs[tab]
            self._expect_change()

    def follow(self, tab: str) -> None:
        """The agent is about to use this tab, or has just done so."""
        if tab == self._in_use:
            self._expect_change()
        elif tab in self._tabs:
            self.add_tab(tab, self._tabs.pop(tab))

    def on_action(self) -> None:
        self._owes_screenshot = True
        self._expect_change()

    def on_request(self) -> None:
        if self._unshown_since and self._resumption:
            self._wait_for_quiet(self._unshown_since)

    def on_frame(self, tab: str, frame: Message) -> None:
        if tab != self._in_use or self._resumption:
            return
        self._has_frame.set()
        if frame["data"] == self._frame:
            self._tabs[tab]("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})
        else:
            self._frame = frame["data"]
            self._pause(FIRST_PAUSE_SECONDS if self._unshown_since else PAUSE_SECONDS)
            self._thread.submit(self._video.add, base64.b64decode(self._frame), time.time() - self._began)
        self._shown_at, self._unshown_since = self._loop.time(), None
        if self._owes_screenshot:
            self._take_screenshot()

    async def catch_up(self) -> None:
        """Get the page's last state, if a pause may have hidden it."""
        if self._resumption or self._unshown_since:
            self._pause(0)
            self._resume()
            self._has_frame.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_frame.wait(), _FRAME_SECONDS)

    async def finish(self) -> None:
        if self._owes_screenshot:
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
        self._thread.submit(self._video.close)
        self._thread.shutdown(wait=False)

    @property
    def _in_use(self) -> str:
        return next(reversed(self._tabs), "")

    def _expect_change(self) -> None:
        self._unshown_since = self._unshown_since or self._loop.time()
        self._wait_for_quiet(self._unshown_since)

    def _wait_for_quiet(self, since: float) -> None:
        now = self._loop.time()
        due = max(min(now + QUIET_SECONDS, since + LATEST_SECONDS), self._shown_at + MIN_GAP_SECONDS)
        # A frame that is overdue is left to come, or a page that never rests would never be seen.
        if due > now:
            self._pause(due - now)
        elif self._resumption:
            self._resume()

    def _pause(self, seconds: float) -> None:
        if self._resumption:
            self._resumption.cancel()
        elif self._tabs:
            self._tabs[self._in_use]("Page.stopScreencast", {})
        self._resumption = self._loop.call_later(seconds, self._resume)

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
            self._pause(0.1)

    def _take_screenshot(self) -> asyncio.Future[bytes]:
        self._owes_screenshot = False
        name = f"screenshots/{round(time.time() * 1000)}.png"
        png = self._loop.run_in_executor(self._thread, self._video.screenshot)
        png.add_done_callback(lambda _: self._evidence.offer(name, png.result()))
        return png
