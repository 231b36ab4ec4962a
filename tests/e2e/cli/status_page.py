"""What the tests of `postern ui` have in common."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from tests.harness.browser import CONTROL, ENTER, Browser, Chromium
from tests.harness.postern import Server, binary
from tests.harness.process import Argument, Daemon, words
from tests.harness.wait import wait_until

# By name, each node's `cause`, `summary` and `since`.
Problems = dict[str, dict[str, str | None]]

_NO_DESKTOP = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}

# It does not pause, so no poll comes between two nodes.
_READ_PROBLEMS = """
    const shown = {};
    const links = "#rows :is([data-health=down], [data-health=unwell]) a";
    for (const {textContent: name} of document.querySelectorAll(links)) {
      [...document.querySelectorAll(links)].find((link) => link.textContent === name).click();
      const diagnosis = document.querySelector("#diagnosis .callout");
      const parts = [...diagnosis.querySelector(".summary").childNodes];
      shown[name] = {
        cause: diagnosis.dataset.cause,
        summary: parts.map((part) => part.data ?? "`" + part.textContent + "`").join(""),
        since: diagnosis.querySelector("time")?.dateTime ?? null,
      };
      document.querySelector("#detail .back").click();
    }
    return shown;
"""


class Ui(Daemon):
    """`postern ui`. `start` returns once it listens."""

    def __init__(
        self, server: Server, *options: Argument, env: Mapping[str, str] | None = None
    ) -> None:
        command = words(binary(), "ui", "--data-dir", server.data_dir, *options)
        log_path = server.data_dir.with_name("ui.log")
        super().__init__(command, log_path, env={**_NO_DESKTOP, **(env or {})})
        self.url = self.origin = self.secret = ""
        self.port = 0

    def start(self) -> Self:
        super().start()
        found = self.wait_for_log(r"((http://127\.0\.0\.1:(\d+))/#([0-9a-f]{32}))$")
        self.url, self.origin, self.port, self.secret = found[1], found[2], int(found[3]), found[4]
        return self


def copy_join_command(page: Browser, name: str = "") -> str:
    """Goes through Add a node, presses Copy, and returns what is then pasted."""
    page.click("#add-link")
    page.click("#add-name")
    page.press(name + ENTER)
    page.wait_for("#command", "--token")
    page.click("#copy")
    page.wait_for("#notice", "The command is copied")
    page.run("document.body.appendChild(document.createElement('textarea')).focus()")
    page.press("v", holding=CONTROL)
    pasted = wait_until("the paste", lambda: str(page.run("return document.activeElement.value")))
    page.run("document.querySelector('textarea').remove()")
    return pasted


def read_problems(page: Browser) -> Problems:
    """From the details of each node on the table's page that is down or unwell."""
    return dict(page.run(_READ_PROBLEMS))


def problems_shown(server: Server) -> Problems:
    """Opens the page in Chromium."""
    with tempfile.TemporaryDirectory(prefix="postern-") as home:
        with Ui(server) as ui, Chromium(Path(home)) as page:
            page.open(ui.url)
            page.wait_for("#freshness", "Live")
            return read_problems(page)
