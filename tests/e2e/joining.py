"""What the tests of joining have in common, with Kubernetes and without."""

import secrets
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from tests.e2e.applicant import Applicant, authorization
from tests.e2e.support import LoopbackTest, client_of, secret_of
from tests.harness.https import Answer
from tests.harness.postern import Agent, Server
from tests.harness.process import Argument
from tests.harness.wait import wait_until


def new_name() -> str:
    return f"shop-{secrets.token_hex(4)}"


def id_of(token: str) -> str:
    return secret_of(token).partition(".")[0]


def hours_from_now(hours: float) -> str:
    return (datetime.now(timezone.utc) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


class JoiningTest(LoopbackTest):
    """A test calls `serve`. Its node has a new name, so that tests can share a cluster."""

    program = "k3s"

    def setUp(self) -> None:
        super().setUp()
        self.name = new_name()

    def serve(self, *options: Argument) -> Server:
        self.server = self.start_server("--program", self.program, *options)
        return self.server

    def crash_and_restart(self) -> None:
        self.server.kill()
        self.server.start()

    def applicant(self, name: str = "", **how: str) -> Applicant:
        name = name or self.name
        return Applicant(self.server, self.directory, name, program=self.program, **how)

    def agent_with(self, token: str, *options: Argument) -> Agent:
        """Starts `postern agent` as this test's node, and does not wait for it."""
        options = ("--token", token, "--node-name", self.name, *options)
        return self.start(Agent(self.directory / self.name, self.server.url, *options))

    def new_token(self, *options: Argument) -> str:
        return self.server.admin("token", "create", *options).stdout.strip()

    def tokens(self) -> dict[str, Any]:
        """`postern token list`, by id."""
        return {each["id"]: each for each in self.server.admin_json("token", "list")["items"]}

    def fetch(self, route: str, token: str = "") -> Answer:
        """One of the agents' routes, by default with the agent token."""
        headers = authorization(token or self.server.token)
        return client_of(self.server).request("GET", f"/v1-{self.program}/{route}", headers)

    def mark(self, kubelet: Path, **marks: object) -> Answer:
        return client_of(self.server, kubelet).request("POST", "/postern/v1/marks", body=marks)

    def is_accepted(self, certificate: Path) -> bool:
        answer = client_of(self.server, certificate).request("GET", "/version")
        assert answer.status in (200, 401) or "apiserver disabled" in answer.text, answer
        return answer.status != 401

    def wait_until_ended(self, certificate: Path) -> None:
        wait_until(f"{certificate.name} to be refused", lambda: not self.is_accepted(certificate))

    def assert_granted(self, answer: Answer) -> None:
        self.assertEqual(answer.status, 200, answer.text)

    def assert_taken(self, name: str = "") -> None:
        """Another machine cannot have the name."""
        self.assert_status(self.applicant(name).ask(), 403, f"{name or self.name} is taken")

    def assert_becomes_free(self, name: str = "") -> None:
        """Another machine gets the name, soon."""
        successor = self.applicant(name)
        self.assertTrue(self.is_accepted(wait_until("the name to be free", successor.obtain)))
