"""Read the year off the lighthouse's page and submit it."""

import os

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://wiki.demo.test/")
    page.get_by_role("link", name="Pewter Point").click()
    year = page.locator("dt:text-is('Automated') + dd").inner_text()

    page.goto("http://127.0.0.1:7878/submit")
    page.get_by_role("textbox").press_sequentially(year)
    page.get_by_role("button", name="Submit").click()
