import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.console.browser import running_chromium

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser(gateway):
    """Playwright occupies this thread's event loop, so it starts after the provider and ends with the module."""
    if not (shutil.which("chromium") or os.environ.get("CI")):
        pytest.skip("chromium is not on PATH; Debian's package `chromium` has it")
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on a script error, on anything that the security policy blocked, and on a request elsewhere."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        page, complaints, hosts = context.new_page(), [], set()
        page.on("pageerror", complaints.append)
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2].split(":")[0]))
        yield page
    assert not [each for each in complaints if not str(each).startswith("Failed to load resource")]
    assert hosts == {"127.0.0.1"}
