"""Chromium fixtures for the page's tests."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MILLISECONDS = 120_000
BROWSER_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


# Module scope, because Playwright runs an event loop in this thread, which breaks other tests.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        candidates = (*BROWSER_EXECUTABLES, playwright.chromium.executable_path)
        executable = next(filter(None, map(shutil.which, candidates)), None)
        if executable is None:
            reason = f"needs Chromium or Google Chrome; not found: {', '.join(candidates)}"
            (pytest.fail if "CI" in os.environ else pytest.skip)(reason)
        with playwright.chromium.launch(executable_path=Path(executable)) as browser:
            yield browser


@pytest.fixture
def open_page(browser):
    """A factory of pages, each loaded from `path` on `server`.

    A script error, a Content-Security-Policy violation or a cross-origin request fails the test.
    """
    pages, errors = [], []

    def open_page(server, path="/", **options):
        page = browser.new_page(base_url=server.url, **options)
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        pages.append(page)

        def check_request(request):
            if not request.url.startswith((f"{server.url}/", "blob:", "data:")):
                errors.append(request.url)

        def check_console_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                errors.append(message.text)

        page.on("request", check_request)
        page.on("console", check_console_message)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(path)
        return page

    yield open_page
    for page in pages:
        page.unroute_all(behavior="ignoreErrors")  # A routed request may still be in flight.
        page.close()
    assert errors == []
