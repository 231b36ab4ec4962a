"""A node that joins by hand, on k3s's routes and with its headers."""

import base64
import secrets
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tests.e2e.support import NODE, client_of, secret_of
from tests.harness.certificates import signing_request
from tests.harness.https import Answer
from tests.harness.postern import Server

SERVING = "serving-kubelet"
KUBELET = "client-kubelet"
KUBE_PROXY = "client-kube-proxy"
CONTROLLER = "client-k3s-controller"


def basic(token: str) -> dict[str, str]:
    """The header that carries a token. Agents say they are "node", whichever token they hold."""
    login = base64.b64encode(f"node:{secret_of(token)}".encode()).decode()
    return {"Authorization": f"Basic {login}"}


def authorization(token: str) -> dict[str, str]:
    """The header for a token of either kind: a bootstrap token is a bearer's."""
    secret = secret_of(token)
    return {"Authorization": f"Bearer {secret}"} if "." in secret else basic(token)


class Applicant:
    """It holds the agent token, unless it is given another."""

    def __init__(
        self,
        server: Server,
        directory: Path,
        name: str = NODE,
        *,
        program: str = "k3s",
        token: str = "",
        password: str = "",
    ) -> None:
        self.name = name
        self.password = password or secrets.token_hex(16)
        self._token = token
        self._server = server
        self._program = program
        self._directory = directory / f"applicant-{secrets.token_hex(4)}"
        self._directory.mkdir()
        self._requests: dict[str, bytes] = {}

    def key(self, purpose: str) -> Path:
        self.request(purpose)
        return self._directory / f"{purpose}.key"

    def request(self, purpose: str) -> bytes:
        if purpose not in self._requests:
            self._requests[purpose] = signing_request(self._directory / f"{purpose}.key")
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
        token: str = "",
        legacy: bool = False,
        **changes: str,
    ) -> Answer:
        """Asks for a certificate, with its token unless it has a `certificate` to show.

        A `token` is sent in either case. A `legacy` request is a GET, with no key of its own.
        """
        if not certificate:
            token = token or self._token or self._server.token
        if body is None and not legacy:
            body = self.request(purpose)
        return client_of(self._server, certificate).request(
            "GET" if legacy else "POST",
            f"/v1-{self._program}/{purpose}.crt",
            {**(authorization(token) if token else {}), **self.headers(**changes)},
            body,
        )

    def obtain(self, purpose: str = KUBELET, **how: Any) -> Path:
        """Takes what `ask` does. Returns a new file with the certificate and its key."""
        answer = self.ask(purpose, **how)
        assert answer.status == 200, answer
        path = self._directory / f"{purpose}-{secrets.token_hex(4)}.pem"
        own_key = "" if "PRIVATE KEY" in answer.text else self.key(purpose).read_text()
        path.write_text(answer.text + own_key)
        return path


def ask_together(rivals: Sequence[Applicant]) -> list[int]:
    """The status that each gets, when all ask for a kubelet's certificate at one moment."""
    together = threading.Barrier(len(rivals))

    def ask(rival: Applicant) -> int:
        rival.request(KUBELET)
        together.wait()
        return rival.ask().status

    with ThreadPoolExecutor(len(rivals)) as pool:
        return list(pool.map(ask, rivals))
