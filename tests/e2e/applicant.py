"""A node that joins by hand, on k3s's routes and with its headers."""

import base64
import secrets
from collections.abc import Mapping
from pathlib import Path

from tests.e2e.support import NODE, client_of, secret_of
from tests.harness.certificates import new_key, signing_request
from tests.harness.https import Answer
from tests.harness.postern import Server

SERVING = "serving-kubelet"
KUBELET = "client-kubelet"
KUBE_PROXY = "client-kube-proxy"


def basic(token: str) -> dict[str, str]:
    """The header that carries a token. Agents say they are "node", whichever token they hold."""
    login = base64.b64encode(f"node:{secret_of(token)}".encode()).decode()
    return {"Authorization": f"Basic {login}"}


class Applicant:
    def __init__(
        self, server: Server, directory: Path, name: str = NODE, *, program: str = "k3s"
    ) -> None:
        self.name = name
        self.password = secrets.token_hex(16)
        self._server = server
        self._program = program
        self._directory = directory / f"applicant-{secrets.token_hex(4)}"
        self._directory.mkdir()
        self._requests: dict[str, bytes] = {}

    def key(self, purpose: str) -> Path:
        path = self._directory / f"{purpose}.key"
        return path if path.exists() else new_key(path)

    def request(self, purpose: str) -> bytes:
        if purpose not in self._requests:
            self._requests[purpose] = signing_request(self.key(purpose))
        return self._requests[purpose]

    def headers(self, **changes: str) -> dict[str, str]:
        """`name`, `password` and `ip` can be changed. An empty one is left out."""
        values = {"name": self.name, "password": self.password, **changes}
        return {f"{self._program}-Node-{key.title()}": text for key, text in values.items() if text}

    def ask(
        self,
        purpose: str = KUBELET,
        *,
        body: bytes | None = None,
        certificate: Path | None = None,
        **changes: str,
    ) -> Answer:
        """Asks for a certificate, with the agent token unless it has a `certificate` to show."""
        proof: Mapping[str, str] = {} if certificate else basic(self._server.token)
        return client_of(self._server, certificate).request(
            "POST",
            f"/v1-{self._program}/{purpose}.crt",
            {**proof, **self.headers(**changes)},
            self.request(purpose) if body is None else body,
        )

    def obtain(self, purpose: str = KUBELET, *, ip: str = "") -> Path:
        """Returns a file with the certificate and its key."""
        answer = self.ask(purpose, ip=ip)
        assert answer.status == 200, answer
        path = self._directory / f"{purpose}.pem"
        path.write_text(answer.text + self.key(purpose).read_text())
        return path
