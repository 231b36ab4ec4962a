"""Headless Chromium and Firefox, driven by WebDriver's commands. Neither can resolve a name."""

import base64
import json
import os
import shutil
import socket
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from tests.harness.ports import free_port
from tests.harness.process import Daemon
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until

TAB, ENTER, ESCAPE, END, HOME, DOWN = "\ue004", "\ue007", "\ue00c", "\ue010", "\ue011", "\ue015"
CONTROL = "\ue009"
DESKTOP, PHONE = (1280, 800), (360, 740)

# Each command by Marionette's name, with its method and path in WebDriver.
_COMMANDS = {
    "Navigate": ("POST", "/url"),
    "Refresh": ("POST", "/refresh"),
    "Back": ("POST", "/back"),
    "ExecuteScript": ("POST", "/execute/sync"),
    "FindElement": ("POST", "/element"),
    "ElementClick": ("POST", "/element/{id}/click"),
    "GetComputedLabel": ("GET", "/element/{id}/computedlabel"),
    "GetComputedRole": ("GET", "/element/{id}/computedrole"),
    "PerformActions": ("POST", "/actions"),
    "TakeScreenshot": ("GET", "/screenshot"),
}

_CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",  # So that it ends with its driver.
    "--window-size=1280,800",
)

# Marionette itself turns updates, telemetry and the like off.
_FIREFOX_PREFERENCES: dict[str, object] = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise FileNotFoundError(f"{name} is missing: run `scripts/install-packages.sh test`")


class Browser(ABC):
    """A context manager. Elements are named by CSS selectors."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._home = {"HOME": str(directory), "TMPDIR": str(directory)}
        self._port = free_port()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._start(cleanup)
            self.resize(*DESKTOP)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def open(self, url: str) -> None:
        self._do("Navigate", url=url)

    def reload(self) -> None:
        self._do("Refresh")

    def back(self) -> None:
        self._do("Back")

    def run(self, script: str, *arguments: object) -> Any:
        """Runs the body of a function in the page, and waits for its result."""
        whole = f"return (async function() {{ {script} }})(...arguments)"
        return self._do("ExecuteScript", script=whole, args=arguments)

    def texts(self, selector: str) -> list[str]:
        """Of the elements that are shown, each on one line."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText)"""
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def wait_for(self, selector: str, part: str) -> str:
        """Waits for an element whose text has `part`, and returns all its text."""

        def find() -> str:
            texts = self.texts(selector)
            for text in texts:
                if part in text:
                    return text
            raise LookupError(texts)

        return wait_until(f"{selector} to show {part!r}", find)

    def click(self, selector: str) -> None:
        # The driver would scroll it only to the window's edge, where something may lie over it.
        self.run("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
        self._do("ElementClick", id=self._find(selector))

    def announced(self, selector: str) -> tuple[str, str]:
        """The role and the name that a screen reader is given."""
        found = self._find(selector)
        return self._do("GetComputedRole", id=found), self._do("GetComputedLabel", id=found).strip()

    def press(self, keys: str, holding: str = "") -> None:
        strokes = [(way, key) for key in keys for way in ("keyDown", "keyUp")]
        if holding:
            strokes = [("keyDown", holding), *strokes, ("keyUp", holding)]
        actions = [{"type": way, "value": key} for way, key in strokes]
        self._do("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])

    def screenshot(self) -> bytes:
        return base64.b64decode(self._do("TakeScreenshot", full=False))

    @abstractmethod
    def resize(self, width: int, height: int) -> None:
        """Of what a page has to itself."""

    @abstractmethod
    def errors(self) -> list[str]:
        """What the console has shown since the last call."""

    @abstractmethod
    def _start(self, cleanup: ExitStack) -> None: ...

    @abstractmethod
    def _do(self, command: str, **parameters: object) -> Any: ...

    def _find(self, selector: str) -> str:
        (found,) = self._do("FindElement", using="css selector", value=selector).values()
        return str(found)


class Chromium(Browser):
    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height}
        self._emulate("setDeviceMetricsOverride", **size, deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme: str) -> None:
        """`light` or `dark`."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._emulate("setEmulatedMedia", features=features)

    def errors(self) -> list[str]:
        return [entry["message"] for entry in self._call("POST", "/se/log", type="browser")]

    def _start(self, cleanup: ExitStack) -> None:
        command = [_program("chromedriver"), f"--port={self._port}"]
        driver = Daemon(command, self._directory / "chromedriver.log", env=self._home)
        cleanup.enter_context(driver).wait_for_log("started successfully")
        flags = [*_CHROMIUM_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        wishes = {
            "goog:chromeOptions": {"binary": _program("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }
        self._session = "/session"
        made = self._call("POST", "", capabilities={"alwaysMatch": wishes})
        self._session += "/" + made["sessionId"]
        cleanup.callback(self._call, "DELETE", "")

    def _do(self, command: str, **parameters: object) -> Any:
        method, path = _COMMANDS[command]
        return self._call(method, path.format(**parameters), **parameters)

    def _emulate(self, what: str, **parameters: object) -> None:
        self._call("POST", "/goog/cdp/execute", cmd=f"Emulation.{what}", params=parameters)

    def _call(self, method: str, path: str, **body: object) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._port, 2 * DEFAULT_TIMEOUT)) as driver:
            text = json.dumps(body) if method == "POST" else None
            driver.request(method, self._session + path, text)
            answer = driver.getresponse()
            value = json.load(answer)["value"]
        if answer.status != 200:
            raise AssertionError(f"{method} {path}: {value['message']}")
        return value


class Firefox(Browser):
    """Debian has no geckodriver, so this speaks Marionette, which is built into Firefox."""

    def resize(self, width: int, height: int) -> None:
        # A window cannot be as narrow as a phone.
        script = """const {style} = gBrowser.selectedBrowser;
            style.minWidth = style.maxWidth = `${arguments[0]}px`;
            style.minHeight = style.maxHeight = `${arguments[1]}px`"""
        self._run_in_browser(script, width, height)
        wait_until("the new size", lambda: int(self.run("return innerWidth")) == width)

    def errors(self) -> list[str]:
        script = """const all = Services.console.getMessageArray();
            Services.console.reset();
            return all.filter((one) => one instanceof Ci.nsIScriptError && one.flags === 0
                && one.sourceName.startsWith("http:")).map((one) => one.message)"""
        return list(self._run_in_browser(script))

    def _start(self, cleanup: ExitStack) -> None:
        profile = self._directory / "firefox"
        profile.mkdir()
        preferences = _FIREFOX_PREFERENCES | {"marionette.port": self._port}
        lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in preferences.items())
        (profile / "user.js").write_text("".join(lines))
        flags = "--headless", "--no-remote", "--marionette", "--remote-allow-system-access"
        command = [_program("firefox-esr"), *flags, "--profile", str(profile)]
        env = {
            **self._home,
            "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
            "MOZ_CRASHREPORTER_DISABLE": "1",
            "MOZ_HEADLESS_WIDTH": "1600",
            "MOZ_HEADLESS_HEIGHT": "1200",
        }
        firefox = Daemon(command, self._directory / "firefox.log", env=env)
        cleanup.enter_context(firefox).wait_for_log("Marionette.*Listening on port")
        link = socket.create_connection(("127.0.0.1", self._port), 2 * DEFAULT_TIMEOUT)
        self._link = cleanup.enter_context(cleanup.enter_context(link).makefile("rwb"))
        self._receive()  # Its greeting.
        self._do("NewSession")
        # Its other processes must have left the profile before that is removed.
        cleanup.callback(firefox.wait_for_exit)
        cleanup.callback(self._call, "Marionette:Quit", flags=["eForceQuit"])

    def _do(self, command: str, **parameters: object) -> Any:
        return self._call(f"WebDriver:{command}", **parameters)

    def _run_in_browser(self, script: str, *arguments: object) -> Any:
        self._call("Marionette:SetContext", value="chrome")
        try:
            return self.run(script, *arguments)
        finally:
            self._call("Marionette:SetContext", value="content")

    def _call(self, command: str, **parameters: object) -> Any:
        message = json.dumps([0, 0, command, parameters]).encode()
        self._link.write(b"%d:%s" % (len(message), message))
        self._link.flush()
        _, _, error, result = self._receive()
        if error:
            raise AssertionError(f"{command}: {error['message']}")
        return (result or {}).get("value")

    def _receive(self) -> Any:
        length = b""
        while (digit := self._link.read(1)).isdigit():
            length += digit
        assert digit == b":", "Firefox has closed its connection"
        return json.loads(self._link.read(int(length)))
