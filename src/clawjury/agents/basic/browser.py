"""Browser tools. The model sees a page as its accessibility tree, and names elements by their refs in it."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from playwright.async_api import BrowserContext, Dialog, Download, Error, Locator, Page, async_playwright

from clawjury.agents.basic.tools import Result, ToolError, part_of

ACTION_MS, LOAD_MS = 8_000, 30_000
SETTLE_SECONDS = 0.3  # For what an action's scripts do next.
MAX_WAIT_SECONDS = 30
_MAX_TYPED = 200  # Longer text is pasted.


@asynccontextmanager
async def connect(cdp_url: str) -> AsyncIterator["Browser"]:
    async with async_playwright() as playwright:
        connected = await playwright.chromium.connect_over_cdp(cdp_url)
        context = connected.contexts[0]
        yield Browser(context, context.pages[0] if context.pages else await context.new_page())


class Browser:
    def __init__(self, context: BrowserContext, page: Page) -> None:
        self._context, self._page = context, page
        self._dialog: asyncio.Future[Dialog] = asyncio.Future()
        self._notes: list[str] = []
        context.set_default_timeout(ACTION_MS)
        context.set_default_navigation_timeout(LOAD_MS)
        context.on("dialog", self._on_dialog)
        context.on("page", self._on_page)
        page.on("download", self._on_download)

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return [getattr(self, name) for name in vars(Browser) if name.startswith("browser_")]

    async def browser_navigate(self, url: str) -> Result:
        """Open a URL in the current tab, or give `back` for the page before."""
        if url == "back":
            return await self._act(lambda: self._page.go_back(wait_until="commit"))
        return await self._act(
            lambda: self._page.goto(url if "://" in url else f"https://{url}", wait_until="commit")
        )

    async def browser_snapshot(self, offset: int = 1, wait_seconds: float = 0) -> Result:
        """Show the page as it is now, or after a wait, from the line numbered offset."""
        return await self._act(lambda: asyncio.sleep(min(wait_seconds, MAX_WAIT_SECONDS)), offset)

    async def browser_click(self, ref: str) -> Result:
        """Click an element. A ref, such as e12, comes from the latest snapshot."""
        return await self._on_element(ref, lambda element: element.click())

    async def browser_type(self, ref: str, text: str, submit: bool = False) -> Result:
        """Replace what a field holds with text. With submit, then press Enter."""

        async def type_into(element: Locator) -> None:
            # Suggestion lists listen for keys. Dates and the like take only a whole value.
            kind = await element.get_attribute("type") or "text"
            by_key = kind in ("text", "search", "email", "tel", "password") and len(text) <= _MAX_TYPED
            await element.fill("" if by_key else text)
            if by_key:
                await element.press_sequentially(text, timeout=LOAD_MS)
            if submit:
                await self._page.keyboard.press("Enter")

        return await self._on_element(ref, type_into)

    async def browser_select(self, ref: str, options: list[str]) -> Result:
        """Choose options of a drop-down list by their labels or values."""
        return await self._on_element(ref, lambda element: element.select_option(options))

    async def browser_upload(self, ref: str, paths: list[str]) -> Result:
        """Give files from the workspace to a file field, or to the button that asks for them."""
        files = [Path(path).resolve(strict=True) for path in paths]

        async def upload(element: Locator) -> None:
            async with self._page.expect_file_chooser() as chooser:
                await element.click()
            await (await chooser.value).set_files(files)

        return await self._on_element(ref, upload)

    async def browser_press(self, key: str) -> Result:
        """Press a key, such as Enter, Escape, PageDown or Control+a."""
        return await self._act(lambda: self._page.keyboard.press(key))

    async def browser_tabs(self, action: Literal["new", "select", "close"], number: int = 1) -> Result:
        """Open a tab, or select or close the one with that number. Snapshots list the tabs."""

        async def change() -> None:
            if action == "new":
                self._page = await self._context.new_page()
            elif not 1 <= number <= len(self._context.pages):
                raise ToolError(f"there are {len(self._context.pages)} tabs, numbered from 1")
            elif action == "select":
                self._page = self._context.pages[number - 1]
                await self._page.bring_to_front()
            elif len(self._context.pages) == 1:
                raise ToolError("the last tab stays open")
            else:
                await self._context.pages[number - 1].close()

        return await self._act(change)

    async def browser_dialog(self, accept: bool, text: str = "") -> Result:
        """Accept or dismiss the alert, confirmation or prompt that is open. text answers a prompt."""
        if not self._dialog.done():
            raise ToolError("no dialog is open")
        dialog, self._dialog = self._dialog.result(), asyncio.Future()
        return await self._act(
            lambda: dialog.accept(text or dialog.default_value) if accept else dialog.dismiss()
        )

    async def browser_screenshot(self) -> Result:
        """See the current tab as a picture, for what a snapshot cannot show."""

        async def capture() -> Result:
            return Result(
                f"Screenshot of {self._page.url}", await self._page.screenshot(type="jpeg", quality=60)
            )

        return await self._unless_dialog(capture)

    async def _on_element(self, ref: str, action: Callable[[Locator], Awaitable[Any]]) -> Result:
        async def find_and_act() -> None:
            element = self._page.locator(f"aria-ref={ref}")
            if not re.fullmatch(r"\w+", ref) or not await element.count():
                raise ToolError(f"no element has the ref {ref!r}; take a new snapshot")
            await action(element)

        return await self._act(find_and_act)

    async def _act(self, action: Callable[[], Awaitable[Any]], offset: int = 1) -> Result:
        async def act_and_look() -> Result:
            await action()
            await asyncio.sleep(SETTLE_SECONDS)
            return Result(await self._look(offset))

        return await self._unless_dialog(act_and_look)

    async def _unless_dialog(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """A dialog freezes its page, and with it the action that opened it."""
        if not self._dialog.done():
            task = asyncio.ensure_future(work())
            either: list[asyncio.Future[Any]] = [task, self._dialog]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not task.cancel():
                try:
                    return task.result()
                except Error as error:
                    raise ToolError(error.message[:1000]) from error
        dialog = self._dialog.result()
        return Result(f"A dialog ({dialog.type}) is open: {dialog.message}\nAnswer it with browser_dialog.")

    async def _look(self, offset: int) -> str:
        if self._page.is_closed():
            self._page = self._context.pages[-1] if self._context.pages else await self._context.new_page()
        # A page that never finishes loading can still be used.
        with suppress(Error):
            await self._page.wait_for_load_state(timeout=ACTION_MS)
        tree = await self._page.aria_snapshot(mode="ai")
        tabs = [
            f"Tab {number}{' (current)' * (page is self._page)}: {page.url[:200]}"
            for number, page in enumerate(self._context.pages, 1)
        ]
        notes, self._notes = self._notes, []
        return "\n".join([*notes, *tabs, part_of(tree, offset)])

    def _on_dialog(self, dialog: Dialog) -> None:
        if not self._dialog.done():
            self._dialog.set_result(dialog)

    def _on_page(self, page: Page) -> None:
        """A new tab comes to the front, as it does for a person."""
        self._page = page
        page.on("download", self._on_download)

    async def _on_download(self, download: Download) -> None:
        path = Path("downloads", Path(download.suggested_filename).name)
        self._notes.append(f"Downloading to {path}.")
        try:
            await download.save_as(path.resolve())
        except Error as error:
            self._notes.append(f"The download of {path} failed: {error.message}")
