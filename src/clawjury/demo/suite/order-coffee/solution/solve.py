"""Search for the coffee, put it in the cart and check out."""

import json
import os
from pathlib import Path

from playwright.sync_api import sync_playwright

me = json.loads(Path("my-info/details.json").read_text())

with sync_playwright() as playwright:
    browser = playwright.chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
    page = browser.contexts[0].pages[0]

    page.goto("http://shop.demo.test/")
    page.get_by_label("Search coffees").press_sequentially("light decaf")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name="Orchard Decaf").click()
    page.wait_for_url("**/coffee?*")

    page.get_by_label("Grind").select_option("French press")
    page.get_by_label("Bags").fill("2")
    page.get_by_role("button", name="Add to cart").click()
    page.get_by_role("link", name="Check out").click()
    page.wait_for_url("**/checkout")

    page.get_by_label("Full name").press_sequentially(me["name"])
    page.get_by_label("Email").press_sequentially(me["email"])
    page.get_by_label("Address").press_sequentially(me["address"])
    page.get_by_label("Standard delivery").check()
    page.get_by_role("button", name="Place order").click()
