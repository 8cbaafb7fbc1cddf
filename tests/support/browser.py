"""A page in the system's Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    """It reaches nothing beyond loopback."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, only_loopback])
        yield browser
        browser.close()


@contextmanager
def page_at(address, **options):
    """Yields the page, and the list of addresses that it has asked for."""
    with chromium() as browser:
        page, requested = browser.new_page(viewport={"width": 1400, "height": 900}, **options), []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requested.append(request.url))
        page.goto(address)
        yield page, requested
