"""Chromium with the extension that a server hands out, in a profile that outlives a kill."""

import os
import shutil
import signal
from contextlib import suppress

from playwright.sync_api import Error, expect

from tests.system.browser import DESKTOP, QUIET
from tests.system.waiting import eventually

PATIENCE_MS = 90_000


class ChromeWithExtension:
    def __init__(self, playwright, folder, stand_in):
        self._playwright, self._folder, self._stand_in = playwright, folder, stand_in
        self.context = self.panel = None
        self.errors = []

    def start(self):
        unpacked, home = self._folder / "extension", self._folder / "home"
        home.mkdir(exist_ok=True)
        self.context = self._playwright.chromium.launch_persistent_context(
            self._folder / "profile",
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=[*QUIET, *self._stand_in.chromium_arguments, f"--load-extension={unpacked}"],
            ignore_default_args=["--disable-extensions"],
            env={"PATH": "/usr/bin:/bin", "HOME": str(home)},
            viewport=DESKTOP,
        )
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.on("weberror", lambda error: self.errors.append(str(error.error)))
        worker = next(iter(self.context.service_workers), None) or self.context.wait_for_event("serviceworker")
        self.panel = self.open(worker.url.replace("worker.js", "panel.html"))
        eventually(lambda: self.panel.evaluate("chrome.alarms.get('tick')"))
        self.set_alarm(minutes=60)  # Or it would go off in the middle of a test's step.

    def set_alarm(self, minutes):
        times = {"delayInMinutes": minutes, "periodInMinutes": 60}
        self.panel.evaluate("(times) => chrome.alarms.create('tick', times)", times)

    def open(self, address):
        page = self.context.new_page()
        page.goto(address)
        return page

    def tick(self):
        """What the alarm does each minute."""
        assert self.panel.evaluate("chrome.runtime.sendMessage({command: 'tick'})") == {}

    def sync_now(self):
        button = self.panel.get_by_role("button", name="Sync now")
        button.click()
        expect(button).to_be_enabled(timeout=PATIENCE_MS)

    def shows(self, text):
        expect(self.panel.get_by_text(text).first).to_be_visible(timeout=PATIENCE_MS)

    def stored(self, key):
        return self.panel.evaluate("(key) => chrome.storage.local.get(key)", key).get(key)

    def stop_worker(self):
        session = self.context.new_cdp_session(self.panel)
        session.send("ServiceWorker.enable")
        session.send("ServiceWorker.stopAllWorkers")
        session.detach()

    def kill(self):
        processes = self.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        for process in sorted(processes, key=lambda process: process["type"] != "browser"):
            with suppress(ProcessLookupError):
                os.kill(process["id"], signal.SIGKILL)
        self.close()

    def close(self):
        with suppress(Error):
            self.context.close()
