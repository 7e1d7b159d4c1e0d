"""Ask for a code, read it in the mailbox in a second tab, and join."""

import json
import os
import re
from pathlib import Path

from playwright.sync_api import sync_playwright

me = json.loads(Path("my-info/email_credentials.json").read_text())

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://club.demo.test/")
    page.get_by_label("Email").fill(me["email"])
    page.get_by_role("button", name="Send me a code").click()
    page.get_by_text("We have sent you a code.").wait_for()

    inbox = browser.contexts[0].new_page()
    inbox.goto(me["login_url"])
    inbox.get_by_role("link", name="Your code").click()
    code = re.search(r"\d{6}", inbox.get_by_text("to confirm your address").inner_text())[0]
    inbox.close()

    page.get_by_label("The code from our message").press_sequentially(code)
    page.get_by_role("button", name="Join the club").click()
