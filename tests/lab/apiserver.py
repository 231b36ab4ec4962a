"""A kube-apiserver on loopback, which a test may stop, kill, pause and start again."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from tests.harness.https import Client
from tests.harness.json_lines import read_json_lines
from tests.harness.ports import free_port
from tests.harness.process import Argument, Daemon, words
from tests.harness.wait import wait_until
from tests.lab import tools

_AUDIT_EVERYTHING = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata"}],
}


class ApiServer(Daemon):
    """`start` does not wait, so that several can start at once. A restart keeps the port."""

    def __init__(self, log_path: Path, flags: Sequence[Argument], ca: Path, audit: bool) -> None:
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = ca
        self.audit_log = log_path.with_suffix(".audit")
        command: list[Argument] = [
            tools.kubernetes("kube-apiserver"),
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            # The reconciler would refuse to publish a loopback address.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ]
        if audit:
            policy = log_path.with_suffix(".policy")
            policy.write_text(json.dumps(_AUDIT_EVERYTHING))
            command += [f"--audit-policy-file={policy}", f"--audit-log-path={self.audit_log}"]
        self._own_command = command
        super().__init__([*command, *flags], log_path)

    def set_flags(self, *flags: Argument) -> None:
        """Replaces those that it was made with, from its next start."""
        self.command = words(*self._own_command, *flags)

    def wait_until_ready(self, certificate: Path) -> Self:
        client = Client(("127.0.0.1", self.port), self.ca, certificate)

        def ready() -> bool:
            self.assert_running()
            return client.request("GET", "/readyz").status == 200

        wait_until(f"{self.name} to be ready", ready, timeout=120)
        return self

    def audit_events(self, stage: str = "RequestReceived") -> list[Any]:
        """Of all its runs. It writes `RequestReceived` before it acts on a request."""
        return [event for event in read_json_lines(self.audit_log) if event["stage"] == stage]

    def has_received(self, audit_id: str) -> bool:
        return f'"auditID":"{audit_id}"'.encode() in self.audit_log.read_bytes()
