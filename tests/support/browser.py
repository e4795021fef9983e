"""The system's Chromium, headless."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import require

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium():
    path = require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser
        browser.close()
