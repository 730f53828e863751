"""Launches the system's Chromium through Playwright."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Playwright already disables background networking, updates and sync.
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic"]
BROWSER_TIMEOUT_MS = 90_000  # The first search by photo may compile a pack's kernels on a loaded machine.


@contextmanager
def launch_chromium():
    expect.set_options(timeout=BROWSER_TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


def open_view(page, site, view, **params):
    """Navigate `page` to `view` with the query `params`, logging in unless it already shows `site`."""
    base_url = page.url.partition("#")[0] if site.url in page.url else site.login_url
    page.goto(f"{base_url}#/{view}?{urlencode(params)}")
