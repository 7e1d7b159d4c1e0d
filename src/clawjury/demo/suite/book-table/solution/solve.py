"""Find a free time and book it."""

import json
import os
from pathlib import Path

from playwright.sync_api import sync_playwright

me = json.loads(Path("my-info/details.json").read_text())

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://bistro.demo.test/")
    page.get_by_role("link", name="Book a table").click()
    page.wait_for_url("**/tables")

    page.get_by_label("Day").select_option("Friday")
    page.get_by_label("Guests").fill("4")
    page.get_by_role("button", name="Show times").click()
    page.get_by_role("link", name="19:30").click()
    page.wait_for_url("**/details?*")

    page.get_by_label("Full name").press_sequentially(me["name"])
    page.get_by_label("Email").press_sequentially(me["email"])
    page.get_by_label("Seating").select_option("Terrace")
    page.get_by_role("button", name="Confirm booking").click(no_wait_after=True)
