"""What the tests of `postern ui` have in common."""

from collections.abc import Mapping
from typing import Self

from tests.harness.postern import Server, binary
from tests.harness.process import Argument, Daemon, words

_NO_DESKTOP = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}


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
