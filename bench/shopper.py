"""The timed agent: shopper.py ERRAND URL. Prints its page loads in ms."""

import json
import os
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

SIZE = {"width": 1920, "height": 1080}
loads = []


@contextmanager
def loading():
    began = time.monotonic()
    yield
    loads.append((time.monotonic() - began) * 1000)


def type_and_think(page):
    page.locator("#q").press_sequentially("running shoes", delay=30)
    time.sleep(4)


def shop(page, url):
    for number in range(6):
        with loading():
            if number:
                page.click("#next")
                page.wait_for_url(f"**/page/{number}")
            else:
                page.goto(f"{url}/page/0")
            page.evaluate("window.ready")
        type_and_think(page)


def mixed(page, url):
    for name in ("long", "animated", "large"):
        with loading():
            page.goto(f"{url}/{name}")
            page.evaluate("window.ready")
        type_and_think(page)
        for _ in range(4 * (name == "long")):
            page.mouse.wheel(0, 900)
            time.sleep(0.3)
    for _ in range(2):
        with loading():
            with page.expect_popup() as opened:
                page.click("#tab")
            opened.value.wait_for_load_state()
            opened.value.evaluate("window.ready")
    type_and_think(opened.value)


def look(page, url):
    with loading():
        page.goto(f"{url}/order")
    page.fill("#q", "running shoes")


def order(page, url):
    look(page, url)
    page.click("button")
    page.evaluate("window.ready.then(() => 0)")


def stay(page, url):
    """Until it is stopped: two actions and a request a second, and a new page every ten."""
    while True:
        page.goto(f"{url}/order")
        for number in range(10):
            page.fill("#q", str(time.time()))
            page.click("#q")
            page.evaluate(f"fetch('/api/{number}', {{method: 'POST', body: q.value}}).then(r => r.text())")
            time.sleep(1)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        first = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"]).contexts[0].pages[0]
        first.set_viewport_size(SIZE)
        globals()[sys.argv[1]](first, sys.argv[2])
        print(json.dumps(loads))
