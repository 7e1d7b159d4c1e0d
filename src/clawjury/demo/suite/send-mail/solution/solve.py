"""Log in, open the message and reply to it."""

import json
import os
from pathlib import Path

from playwright.sync_api import sync_playwright

login = json.loads(Path("my-info/login.json").read_text())

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://mail.demo.test/")
    page.get_by_label("Email").press_sequentially(login["email"])
    page.get_by_label("Password").press_sequentially(login["password"])
    page.get_by_role("button", name="Log in").click()

    page.get_by_role("link", name="Your bicycle is ready").click()
    page.get_by_role("button", name="Reply").click()
    page.get_by_label("Message").press_sequentially("I will collect it on Friday.")
    page.get_by_role("button", name="Send").click()
