"""Reports in headless Chromium, at the widths of a laptop and a phone."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The size at which a panel's labels, drawn at 8.5 points in its own units, end up on the screen.
SMALLEST_LABEL = "Math.min(...[...document.images].map(image => 8.5 * image.clientWidth / image.getAttribute('width')))"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        yield playwright.chromium.launch(executable_path=chromium, args=OFF_THE_NETWORK, chromium_sandbox=not is_root)


def test_reports_open_offline_and_fit_the_screen(saved, browser):
    for name in ("four_outcomes", "three_coins", "awkward"):
        address, page, complaints, requests = (saved(name).folder / "report.html").as_uri(), browser.new_page(), [], []
        page.on("console", lambda message, own=complaints: own.append(message.text))
        page.on("pageerror", lambda error, own=complaints: own.append(error))
        page.on("request", lambda request, own=requests: own.append(request.url))
        page.goto(address)
        assert (
            page.evaluate("[...document.images].filter(image => image.naturalWidth).length")
            == page.locator("img").count()
            > 4
        )
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(SMALLEST_LABEL) >= 10
        assert complaints == [] and [url for url in requests if not url.startswith("data:")] == [address]
        page.close()
