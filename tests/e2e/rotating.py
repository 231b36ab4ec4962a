"""What the tests of rotation have in common, with Kubernetes and without."""

import base64
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tests.e2e.applicant import basic
from tests.e2e.observe import write_policy
from tests.e2e.support import LoopbackTest, client_of, secret_of
from tests.harness.https import Answer
from tests.harness.postern import Server
from tests.harness.process import Argument, Completed, words
from tests.harness.wait import wait_until

BOOTSTRAP = "/v1-k3s/server-bootstrap"
GENERATION = "postern_secrets_generation"

# Each one's key in k3s's payload, and its file under `server/`.
PAYLOAD_FILES = {
    "ServerCA": "tls/server-ca.crt",
    "ServerCAKey": "tls/server-ca.key",
    "ClientCA": "tls/client-ca.crt",
    "ClientCAKey": "tls/client-ca.key",
    "RequestHeaderCA": "tls/request-header-ca.crt",
    "RequestHeaderCAKey": "tls/request-header-ca.key",
    "ServiceKey": "tls/service.key",
}
_SHARED = (
    *("token", "agent-token", "tls/*-ca.*", "tls/service.key"),
    *("cred/cluster.json", "cred/encryption-*.json"),
)


def server_token(server: Server) -> str:
    return (server.data_dir / "server/token").read_text().strip()


def with_token(server: Server, method: str, path: str, body: Any = None, token: str = "") -> Answer:
    """By default with the server token."""
    return client_of(server).request(method, path, basic(token or server_token(server)), body)


def payload(contents: Mapping[str, bytes]) -> dict[str, dict[str, str]]:
    return {
        key: {"Timestamp": "2024-01-01T00:00:00Z", "Content": base64.b64encode(content).decode()}
        for key, content in contents.items()
    }


def shared_files(data_dir: Path) -> dict[str, bytes]:
    """What every server is to have alike, by its path under `server/`."""
    root = data_dir / "server"
    paths = [path for pattern in _SHARED for path in root.glob(pattern)]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def secrets_in(data_dir: Path) -> set[str]:
    """A piece of each shared secret, as it is stored and as a payload carries it."""
    pieces: set[str] = set()
    for name, content in shared_files(data_dir).items():
        if name.endswith("token"):
            pieces.add(secret_of(content.decode()))
        elif name.endswith(".key"):
            pieces |= {content.decode().splitlines()[2], base64.b64encode(content).decode()[96:160]}
        elif name.endswith("encryption-config.json"):
            pieces |= set(re.findall(r'"secret":\s*"([^"]+)"', content.decode()))
    return pieces


def leaks(secrets: Iterable[str], logs: Iterable[Path]) -> list[str]:
    lines = [line for log in logs for line in log.read_text(errors="replace").splitlines()]
    return [line for secret in secrets for line in lines if secret in line]


def rotate_ca(server: Server, *options: Argument, check: bool = True) -> Completed:
    return server.admin("certificate", "rotate-ca", *options, check=check)


def ca_status(server: Server) -> Any:
    return server.poll_json("certificate", "rotate-ca", "--status")


def wait_for_stragglers(server: Server, *expected: tuple[str, str]) -> None:
    """Until a rotation waits for just these, each a kind and a name."""

    def are_the_only_ones() -> bool:
        status = ca_status(server)
        listed = sorted((each["kind"], each["name"]) for each in status["waitingFor"])
        assert (status["state"], listed) == ("rotating", sorted(expected)), status
        return True

    wait_until(f"the rotation to wait for {list(expected) or 'nobody'}", are_the_only_ones)


class RotationTest(LoopbackTest):
    """Its server logs all that it can, and a test fails if a secret of any time is in a log."""

    def setUp(self) -> None:
        super().setUp()
        self.secrets: set[str] = set()
        self.addCleanup(self._assert_no_leak)  # After the processes have stopped.

    def serve(self, *options: Argument) -> Server:
        policy = write_policy(self.directory / "policy", {"level": "RequestResponse"})
        self.audit_log = self.directory / "audit.log"
        self.server = self.start_server(
            *words("--audit-log-path", self.audit_log, "--audit-policy-file", policy),
            *words("--access-log", self.directory / "access.log", "--log-level", "debug", *options),
        )
        self.addCleanup(self.note_secrets)
        self.note_secrets()
        return self.server

    def note_secrets(self) -> None:
        self.secrets |= secrets_in(self.server.data_dir)

    def shared_files(self) -> dict[str, bytes]:
        return shared_files(self.server.data_dir)

    def crash_and_restart(self) -> None:
        self.server.kill()
        self.server.start()

    def _assert_no_leak(self) -> None:
        self.assertEqual(leaks(self.secrets, self.directory.glob("*.log")), [])
