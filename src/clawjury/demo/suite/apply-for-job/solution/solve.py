"""Find the remote role and apply with the CV from the workspace."""

import json
import os
from pathlib import Path

from playwright.sync_api import sync_playwright

me = json.loads(Path("my-info/details.json").read_text())

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://jobs.demo.test/")
    page.get_by_label("Location").select_option("Remote")
    page.get_by_role("link", name="Data Engineer").click()
    page.get_by_role("link", name="Apply for this role").click()
    page.wait_for_url("**/apply?*")

    page.get_by_label("Full name").press_sequentially(me["name"])
    page.get_by_label("Email").press_sequentially(me["email"])
    page.get_by_label("Notice period").select_option(me["notice_period"])
    page.get_by_label("CV").set_input_files("my-info/cv.txt")
    page.get_by_role("button", name="Send application").click(no_wait_after=True)
