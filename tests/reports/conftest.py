import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.reports.browser import PHONE_VIEWPORT

CHROMIUM_COMMANDS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser():
    """Headless Chromium. If it is not installed, tests fail in CI and are skipped elsewhere."""
    executable_path = next(filter(None, map(shutil.which, CHROMIUM_COMMANDS)), None)
    if not executable_path:
        if os.environ.get("CI"):
            pytest.fail("Chromium is not installed")
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def page(browser):
    """An offline page with a phone viewport.

    A JavaScript error, a failed request or horizontal overflow fails the test.
    """
    context = browser.new_context(viewport=PHONE_VIEWPORT, offline=True)
    page = context.new_page()
    errors = []

    def record_failed_request(request):
        if request.failure != "net::ERR_ABORTED":
            errors.append(request.url)

    page.on("pageerror", errors.append)
    page.on("requestfailed", record_failed_request)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    context.close()
    assert not errors
