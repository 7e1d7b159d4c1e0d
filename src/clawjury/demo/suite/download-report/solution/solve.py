"""Open the archive, which appears in a second tab, and download the report from there."""

import os

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://reports.demo.test/")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Open the report archive").click()
    archive = popup.value
    archive.wait_for_load_state()

    archive.get_by_label("Report").select_option("Returns")
    archive.get_by_label("Region").select_option("West")
    archive.get_by_role("link", name="Download Q3 as CSV").click(no_wait_after=True)
