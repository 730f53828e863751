"""Drives the system's Firefox through Marionette. Playwright needs commands that Firefox ESR lacks."""

import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from marionette_driver.marionette import Marionette

from tests.support.browser import BROWSER_TIMEOUT_MS

FIREFOX_PATH = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER_KEY = "\ue007"  # Its WebDriver code point.
# Marionette's profile disables updates, telemetry and Safe Browsing. These disable the remaining background requests.
PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.region.update.enabled": False,
    "browser.topsites.contile.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # The tests address the daemon as 127.0.0.1.
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}
# Without this variable, a release build ignores the profile's dummy Remote Settings server.
ENVIRONMENT = {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}


class Firefox:
    """A Marionette `driver` whose element lookups wait for up to BROWSER_TIMEOUT_MS."""

    def __init__(self, driver):
        self.driver = driver

    def wait_for_element(self, xpath):
        self.driver.timeout.implicit = BROWSER_TIMEOUT_MS / 1000
        element = self.driver.find_element("xpath", xpath)
        self.driver.timeout.implicit = 0
        return element

    def click_link(self, text):
        """Click the first link that contains `text` and is not hidden."""
        self.wait_for_element(f"//a[contains(., '{text}') and not(ancestor-or-self::*[@hidden])]").click()


@contextmanager
def launch_firefox(profile_directory):
    """Yield a headless `Firefox` with a new profile and its log in `profile_directory`, or skip the test."""
    if FIREFOX_PATH is None:
        pytest.skip("needs firefox-esr on PATH")
    options = {"workspace": str(profile_directory), "gecko_log": str(profile_directory / "gecko.log")}
    with patch.dict(os.environ, ENVIRONMENT):
        driver = Marionette(app="fxdesktop", bin=FIREFOX_PATH, port=0, headless=True, prefs=PREFERENCES, **options)
    try:
        driver.start_session({"strictFileInteractability": False})  # The file inputs are hidden.
        yield Firefox(driver)
    finally:
        profile = driver.instance.profile
        driver.cleanup()
        profile.cleanup()
