import os
import subprocess
from contextlib import suppress

import pytest
from playwright.async_api import Error, async_playwright, expect

from tests.support import free_port, program, until

_QUIET = (
    *("--disable-gpu", "--no-first-run", "--no-proxy-server", "--disable-quic", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
# Even without a screen, each window would load its address bar as a web page, in a process of its own.
_UNUSED_FEATURES = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "PreloadTopChromeWebUI", "InitialWebUI"),
    *("WebUIReloadButton", "SpareRendererForSitePerProcess", "BackForwardCache", "RenderDocument"),
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of one Chromium for all tests, since it takes seconds to start."""
    options = [f"--remote-debugging-port={(port := free_port())}", f"--user-data-dir={tmp_path_factory.mktemp('tabs')}"]
    options += [*_QUIET, "--headless", "--no-startup-window", *["--no-sandbox"] * (os.geteuid() == 0)]
    options += ["--disable-extensions", f"--disable-features={','.join(_UNUSED_FEATURES)}"]
    with subprocess.Popen([program("chromium"), *options], stderr=subprocess.DEVNULL) as browser:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            browser.terminate()


@pytest.fixture
async def page(chromium, team):
    """A tab in Chromium. What the panel asks is kept in `page.questions`, and answered as `page.agrees` says."""
    faults = []

    async def connect():
        with suppress(Error):
            return await playwright.chromium.connect_over_cdp(chromium)

    async def answer(dialog):
        page.questions.append(dialog.message)
        await (dialog.accept() if page.agrees else dialog.dismiss())

    async with async_playwright() as playwright:
        browser = await until(connect)
        page = await browser.new_page()
        page.questions, page.agrees = [], True
        page.on("dialog", answer)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
    assert faults == []
