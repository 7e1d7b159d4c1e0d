"""The timed agent: on each of six pages it types, thinks for 4 s and clicks. Prints page loads in ms."""

import json
import os
import sys
import time

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"]).contexts[0].pages[0]
    page.set_viewport_size({"width": 1920, "height": 1080})
    loads = []
    for number in range(6):
        began = time.monotonic()
        if number:
            page.click("#next")
            page.wait_for_url(f"**/page/{number}")
        else:
            page.goto(f"{sys.argv[1]}/page/0")
        page.evaluate("window.ready")
        loads.append((time.monotonic() - began) * 1000)
        page.locator("#q").press_sequentially("running shoes", delay=30)
        time.sleep(4)
    print(json.dumps(loads))
