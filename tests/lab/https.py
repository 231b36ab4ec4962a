"""An HTTP/1.1 client inside the lab, for the requests that kubectl will not make."""

import json
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any

from tests.harness.netns import Namespace
from tests.harness.process import Daemon
from tests.harness.wait import DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Answer:
    status: int
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


@dataclass(frozen=True)
class Client:
    network: Namespace
    address: tuple[str, int]
    ca: Path
    certificate: Path | None = None  # With its key.

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: Any = None
    ) -> Answer:
        with self.stream(method, path, headers, body) as response:
            return Answer(response.status, response.read().decode())

    @contextmanager
    def stream(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: Any = None
    ) -> Iterator[HTTPResponse]:
        """Sends `body` as JSON, and yields the response as soon as its headers are in."""
        tls = ssl.create_default_context(cafile=self.ca)
        if self.certificate:
            tls.load_cert_chain(self.certificate)
        headers = dict(headers or {})
        if body is not None:
            headers["Content-Type"], body = "application/json", json.dumps(body)
        connection = HTTPSConnection(*self.address, timeout=DEFAULT_TIMEOUT, context=tls)
        with closing(connection):
            with self.network.entered():
                connection.connect()
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                yield response


def fetch_through(forward: Daemon, network: Namespace) -> str:
    """Fetches / from the port that a `kubectl port-forward` in `network` announces."""
    port = int(forward.wait_for_log(r"Forwarding from 127\.0\.0\.1:(\d+)")[1])
    connection = HTTPConnection("127.0.0.1", port, timeout=DEFAULT_TIMEOUT)
    with closing(connection), network.entered():
        connection.request("GET", "/")
        return connection.getresponse().read().decode()
