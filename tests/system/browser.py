"""What every test in Chromium shares."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from bench.harness import PASSWORD
from tests.system.tools import TOOLS

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}


class Browser:
    """Opens pages, each in a profile of its own. A test that expects console errors takes them from `errors`."""

    def __init__(self, chromium):
        self._chromium, self.errors = chromium, []

    def __call__(self, address):
        page = self._chromium.new_context(viewport=DESKTOP).new_page()
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.goto(address)
        return page

    def signed_in(self, site, name, path="/skills/"):
        page = self(site.url + path)
        page.locator("[name=login]").fill(name)
        page.locator("[name=password]").fill(PASSWORD)
        with page.expect_navigation():
            page.locator("[name=password]").press("Enter")
        return page


@contextmanager
def running_browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        browser = Browser(playwright.chromium.launch(executable_path=program, args=QUIET))
        yield browser
    assert browser.errors == []


def assert_accessible(page):
    """No serious axe finding and no sideways scrolling: light on a desktop, then dark on a phone."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((TOOLS / "node_modules/axe-core/axe.min.js").read_text())
    page.emulate_media(reduced_motion="reduce")  # Or axe would measure colours in mid-transition.
    for theme, size in (("light", DESKTOP), ("dark", PHONE)):
        _show(page, theme, size)
        violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((result) => result.violations)")
        serious = [
            (found["id"], node["html"][:200], node["failureSummary"])
            for found in violations
            if found["impact"] in ("serious", "critical")
            for node in found["nodes"][:3]
        ]
        assert serious == [], f"{page.url} in {theme}"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{page.url} scrolls sideways"
    _show(page, "light", DESKTOP)


def _show(page, theme, size):
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=theme)
    page.evaluate("(theme) => { document.documentElement.dataset.bsTheme = theme; }", theme)
