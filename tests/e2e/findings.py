"""Reading what `postern doctor` and `postern agent --check` report."""

import json
import unittest
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self

from tests.harness.process import Completed
from tests.harness.serving import HttpsServer


class Findings:
    """The one report in a command's `-o json`."""

    def __init__(self, test: unittest.TestCase, result: Completed) -> None:
        self._test, self._result = test, result
        test.assertTrue(result.stdout, result.stderr)
        (report,) = json.loads(result.stdout)["items"]
        self.steps = {step["name"]: step for step in report["steps"]}

    def having(self, status: str) -> list[str]:
        return [name for name, step in self.steps.items() if step["status"] == status]

    def assert_step(self, name: str, status: str, detail: str = "", remedy: str = "") -> Self:
        step = self.steps[name]
        self._test.assertEqual(step["status"], status, self._result.stdout)
        self._test.assertRegex(step["detail"], detail or ".")
        if remedy:
            self._test.assertRegex(step["remedy"], remedy)
        return self

    def assert_sound(self) -> Self:
        self._test.assertEqual(self._result.returncode, 0, self._result.stdout)
        self._test.assertTrue(json.loads(self._result.stdout)["ok"])
        self._test.assertEqual(self.having("failed"), [])
        return self

    def assert_broken(self, name: str, detail: str, remedy: str) -> None:
        """It stopped at that step, with a cause and a remedy that match these expressions."""
        self.assert_step(name, "failed", detail, remedy)
        self._test.assertEqual(self._result.returncode, 1)
        self._test.assertFalse(json.loads(self._result.stdout)["ok"])
        self._test.assertIn(f'broken at the step "{name}"', self._result.stderr)
        names = list(self.steps)
        for later in names[names.index(name) + 1:]:
            self.assert_step(later, "skipped", "an earlier step is broken")


class Site(HttpsServer):
    """An HTTPS server on loopback with fixed `pages`. Any other path gets `status`."""

    def __init__(
        self, certificate: Path, pages: Mapping[str, str], key: Path | None = None, port: int = 0
    ) -> None:
        super().__init__(_Page, certificate, key, port)
        self.pages, self.status, self.date = pages, 404, ""
        self.authorizations: list[str] = []

    def handle_error(self, *_: Any) -> None:
        """Clients hang up on a certificate that they refuse."""


class _Page(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        self.server.authorizations += self.headers.get_all("Authorization", [])
        page = self.server.pages.get(self.path.partition("?")[0])
        body = (page or "").encode()
        self.send_response_only(self.server.status if page is None else 200)
        self.send_header("Date", self.server.date or self.date_time_string())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
