"""Takes a job's trials one by one, each when the person is ready, and keeps their page up to date."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType, web
from playwright.async_api import Error, Playwright, async_playwright

from clawjury import harness, protojson
from clawjury.errors import MachineError
from clawjury.human.remote import Remote

_MAX_SHOWN_BYTES = 100_000


class Desk:
    def __init__(self, trials: Iterator[harness.Trial]) -> None:
        self._trials = trials
        self._shown: dict[str, Any] = {"state": "ready"}
        self._pages: set[web.WebSocketResponse] = set()
        self._is_ready = asyncio.Event()
        self._trial: harness.Trial | None = None
        self._remote: Remote | None = None

    async def show(self, **changes: Any) -> None:
        self._shown |= changes
        for page in list(self._pages):
            with suppress(ConnectionError):
                await page.send_json(changes)

    async def converse(self, request: web.BaseRequest) -> web.StreamResponse:
        page = web.WebSocketResponse(compress=False)
        await page.prepare(request)
        self._pages.add(page)
        try:
            await page.send_json(self._shown)
            async for message in page:
                if message.type == WSMsgType.TEXT:
                    self._obey(json.loads(message.data))
        finally:
            self._pages.discard(page)
        return page

    async def work(self) -> None:
        async with async_playwright() as playwright:
            with suppress(MachineError):
                # The clock starts with the claim, so that waits for the person.
                while await self._is_ready.wait() and (
                    trial := await asyncio.to_thread(next, self._trials, None)
                ):
                    await self._take(trial, playwright)
                    self._is_ready.clear()
                    await self.show(state="ready", frame=None, dialog=None, choosing=False)

    def _obey(self, command: dict[str, Any]) -> None:
        if command["do"] == "start":
            self._is_ready.set()
        elif command["do"] == "finish" and self._trial:
            self._trial.stopped.set()
        elif self._remote:
            self._remote.obey(command)

    async def _take(self, trial: harness.Trial, playwright: Playwright) -> None:
        self._trial, failure = trial.__enter__(), None
        try:
            async with await playwright.chromium.connect_over_cdp(trial.assignment.cdp_url) as browser:
                files = {
                    str(path.relative_to(trial.workspace)): path
                    for path in sorted(trial.workspace.rglob("*"))
                    if path.is_file()
                }
                async with Remote(browser.contexts[0], files, self.show) as self._remote:
                    await self.show(
                        state="working",
                        task=trial.assignment.trial.task_id,
                        instruction=trial.instruction,
                        seconds=protojson.seconds(trial.assignment.time_limit),
                        files={name: _preview(path) for name, path in files.items()},
                    )
                    await asyncio.to_thread(trial.stopped.wait)
        except Error as error:
            failure = None if trial.stopped.is_set() else harness.HarnessFailure(error.message)
        finally:
            trial.stopped.set()
            self._trial = self._remote = None
            await asyncio.to_thread(trial.__exit__, None, failure, None)


def _preview(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_SHOWN_BYTES)
    return (
        "(It can be uploaded, but not shown.)"
        if b"\0" in data or data.startswith(b"%PDF")
        else data.decode(errors="replace")
    )
