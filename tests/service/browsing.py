"""A service and its map in headless Chromium, which is found on PATH."""

import io
import os
import shutil
import socket
from contextlib import contextmanager

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from gustfront.service.web.server import running

PHONE = {"width": 320, "height": 640}
_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    names = "chromium", "chromium-browser", "google-chrome"
    if (path := next(filter(None, map(shutil.which, names)), None)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        yield browser
        browser.close()


def new_user(browser):
    """In Amsterdam, which is two hours ahead of UTC in June."""
    return browser.new_context(
        viewport={"width": 1000, "height": 640},
        timezone_id="Europe/Amsterdam",
        locale="en-GB",
        has_touch=True,
    )


@contextmanager
def served(live):
    live.settle()
    with socket.create_server(("127.0.0.1", 0)) as listener, running(live.state, listener):
        live.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        yield live


@contextmanager
def opened(user, live, address="", prepare=None):
    """The page must raise no error, and ask no other server."""
    page, troubles = user.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda m: "Failed to load resource" in m.text or troubles.append(m.text))
    page.on("request", lambda sent: sent.url.startswith(live.url) or troubles.append(sent.url))
    if prepare:
        prepare(page)
    try:
        page.goto(live.url + address)
        expect(page.locator("#legend")).to_be_visible()
        yield page
    finally:
        page.close()
        assert troubles == []


def poll(page):
    """At once, as when a phone comes back online."""
    page.evaluate("dispatchEvent(new Event('online'))")


def find(page, text):
    page.get_by_label("Find a place").fill(text)
    page.get_by_label("Find a place").press("Enter")


def pixels(page):
    """Of the map, with its box."""
    box = page.locator("#map").bounding_box()
    return np.array(Image.open(io.BytesIO(page.screenshot(clip=box))).convert("RGB"), int), box


def boxes(page, selector):
    """Left, top, right and bottom of each."""
    script = (
        "all => all.map(e => e.getBoundingClientRect()).map(b => [b.x, b.y, b.right, b.bottom])"
    )
    return np.array(page.locator(selector).evaluate_all(script)).reshape(-1, 4)


def overlaps(some, others):
    """Which of some boxes cover which of the others, by more than a pixel."""
    low = np.maximum(some[:, None, :2], others[None, :, :2])
    return (np.minimum(some[:, None, 2:], others[None, :, 2:]) - low > 1).all(axis=2)


def luminance(rgb):
    """As WCAG defines it, plus the 0.05 that makes a ratio of two a contrast."""
    share = np.asarray(rgb) / 255
    linear = np.where(share <= 0.04045, share / 12.92, ((share + 0.055) / 1.055) ** 2.4)
    return linear @ (0.2126, 0.7152, 0.0722) + 0.05


def serious_findings(page):
    return [
        (finding["id"], [node["html"] for node in finding["nodes"][:3]])
        for finding in Axe().run(page).response["violations"]
        if finding["impact"] in ("serious", "critical")
    ]
