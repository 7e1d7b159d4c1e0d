"""Cancel the most expensive plan and accept the browser's dialog."""

import os

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://account.demo.test/")
    page.get_by_role("link", name="Manage plans").click()
    page.get_by_role("link", name="Cancel Films").click()
    page.wait_for_url("**/cancel?*")

    page.get_by_label("Keep it until the end of the billing period").check()
    page.get_by_label("Reason").select_option(label="I no longer use it")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel subscription").click()
