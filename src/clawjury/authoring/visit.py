"""Stands in for a browser task's solution: opens each site of `sites.json`, and says what it saw.

It runs as an agent, in the guarded browser, so it reaches what an agent would and no more.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import Error, Page, sync_playwright

_LOAD_MS = 20_000
_SETTLE_MS = 5000
_WALL = re.compile(
    r"just a moment|attention required|access denied|are you a (human|robot)"
    r"|verify(ing)? (that )?you are (a )?human"
    r"|not a robot|unusual traffic|pardon our interruption|press (&|and) hold|checking your browser"
    r"|(complete|solve) the (security check|captcha)|request unsuccessful",
    re.I,
)
# A wall says little, whereas a real page may mention robots.
_MAX_WALL_TEXT = 1500


def obstacle(page: Page, url: str) -> str | None:
    response = page.goto(url, wait_until="domcontentloaded", timeout=_LOAD_MS)
    with suppress(Error):
        page.wait_for_load_state("networkidle", timeout=_SETTLE_MS)
    text = page.evaluate("document.title + '\\n' + (document.body?.innerText ?? '')")
    if len(text) < _MAX_WALL_TEXT and (wall := _WALL.search(text)):
        return f"shows a bot wall: {wall[0]!r}"
    if response and response.status in (403, 429):
        return f"shows a bot wall: status {response.status}"
    return f"answers with status {response.status}" if response and response.status >= 400 else None


def visit(page: Page, site: str) -> str | None:
    errors = []
    for url in [site] if "://" in site else [f"http://{site}", f"https://{site}"]:
        try:
            return obstacle(page, url)
        except Error as error:
            errors.append(error.message.partition("\n")[0])
    return f"does not answer: {errors[0]}"


if __name__ == "__main__":
    with sync_playwright() as playwright:
        context = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"]).contexts[0]
        for name in json.loads(Path(__file__).with_name("sites.json").read_bytes()):
            print(json.dumps({"site": name, "obstacle": visit(context.new_page(), name)}), flush=True)
