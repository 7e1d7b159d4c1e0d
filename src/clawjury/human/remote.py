"""Shows a person the browser's tab in use, and plays their mouse and keys into it."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from playwright.async_api import BrowserContext, CDPSession, Dialog, Error, FileChooser, Page

_SCREENCAST = {"format": "jpeg", "quality": 75}


class Remote:
    def __init__(
        self, context: BrowserContext, files: Mapping[str, Path], show: Callable[..., Awaitable[None]]
    ) -> None:
        self._context, self._files, self._show = context, files, show
        self._page = context.pages[0]
        self._cast: CDPSession | None = None
        self._dialog: Dialog | None = None
        self._chooser: FileChooser | None = None
        self._commands: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._context.on("page", lambda page: self._spawn(self._adopt(page)))
        await self._adopt(self._page)
        self._spawn(self._play())
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()

    def obey(self, command: dict[str, Any]) -> None:
        # A click waits for the dialog that it raised, and typing must not wait for a slow page.
        if command["do"] in ("answer", "choose", "go", "back"):
            self._spawn(self._do(command))
        else:
            self._commands.put_nowait(command)

    def _spawn(self, work: Awaitable[None]) -> None:
        async def quietly() -> None:
            # A tab may close or a page fail at any time, and the person sees that for themselves.
            with suppress(Error, LookupError):
                await work

        self._tasks.add(task := asyncio.create_task(quietly()))
        task.add_done_callback(self._tasks.discard)

    async def _play(self) -> None:
        while command := await self._commands.get():
            with suppress(Error, LookupError):
                await self._do(command)

    async def _do(self, command: dict[str, Any]) -> None:
        page = self._page
        if "x" in command:
            await page.mouse.move(command["x"], command["y"])
        match command["do"]:
            case "mousedown":
                await page.mouse.down(button=command["button"], click_count=command["count"])
            case "mouseup":
                await page.mouse.up(button=command["button"], click_count=command["count"])
            case "wheel":
                await page.mouse.wheel(command["dx"], command["dy"])
            case "press":
                await page.keyboard.press(command["key"])
            case "type":
                await page.keyboard.type(command["text"])
            case "go":
                url = command["url"].strip()
                await page.goto(url if "://" in url else f"https://{url}", wait_until="commit")
            case "back":
                await page.go_back(wait_until="commit")
            case "open":
                await self._context.new_page()
            case "tab":
                await self._switch(self._context.pages[command["number"]])
            case "answer" if dialog := self._dialog:
                self._dialog = None
                await self._show(dialog=None)
                await (dialog.accept(command["text"]) if command["accept"] else dialog.dismiss())
            case "choose" if chooser := self._chooser:
                await self._show(choosing=False)
                path = self._files[command["name"]]
                kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
                await chooser.set_files({"name": path.name, "mimeType": kind, "buffer": path.read_bytes()})

    async def _adopt(self, page: Page) -> None:
        async def on_dialog(dialog: Dialog) -> None:
            self._dialog = dialog
            await self._show(dialog={"message": dialog.message, "asks": dialog.type == "prompt"})

        async def on_chooser(chooser: FileChooser) -> None:
            self._chooser = chooser
            await self._show(choosing=True)

        page.on("dialog", on_dialog)
        page.on("filechooser", on_chooser)
        page.on("framenavigated", lambda _: self._spawn(self._show_tabs()))
        page.on("close", lambda _: self._spawn(self._after_close()))
        await self._switch(page)

    async def _after_close(self) -> None:
        await (self._switch(self._context.pages[-1]) if self._page.is_closed() else self._show_tabs())

    async def _switch(self, page: Page) -> None:
        earlier, self._page = self._cast, page
        cast = self._cast = await self._context.new_cdp_session(page)

        async def on_frame(frame: dict[str, Any]) -> None:
            await self._show(frame=frame["data"], width=frame["metadata"]["deviceWidth"])
            await cast.send("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})

        if earlier:
            self._spawn(earlier.detach())
        cast.on("Page.screencastFrame", lambda frame: self._spawn(on_frame(frame)))
        await page.bring_to_front()
        await self._show_tabs()
        await cast.send("Page.startScreencast", _SCREENCAST)

    async def _show_tabs(self) -> None:
        await self._show(
            tabs=[{"url": page.url, "current": page is self._page} for page in self._context.pages]
        )
