"""An HTTP/1.1 client of Postern's port, for the requests that no stock program will make."""

import functools
import json
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any

from tests.harness.netns import Namespace
from tests.harness.wait import DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Answer:
    status: int
    text: str
    content_type: str

    def json(self) -> Any:
        return json.loads(self.text)


# To load the files costs more than a request does. Their contents are part of the key.
@functools.lru_cache
def _context(ca: Path, certificate: Path | None, protocol: str, *_: bytes) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca)
    if certificate:
        tls.load_cert_chain(certificate)
    if protocol:
        tls.set_alpn_protocols([protocol])
    return tls


@dataclass(frozen=True)
class Client:
    address: tuple[str, int]
    ca: Path
    certificate: Path | None = None  # With its key.
    network: Namespace | None = None

    def context(self, protocol: str = "") -> ssl.SSLContext:
        """It offers `protocol` by ALPN. It is shared, so leave it as it is."""
        contents = [path.read_bytes() for path in (self.ca, self.certificate) if path]
        return _context(self.ca, self.certificate, protocol, *contents)

    def connect(self, protocol: str) -> ssl.SSLSocket:
        """A TLS connection that offers one protocol by ALPN, for a test to speak by hand."""
        tls = self.context(protocol)
        with self.inside():
            plain = socket.create_connection(self.address, DEFAULT_TIMEOUT)
        return tls.wrap_socket(plain, server_hostname=self.address[0])

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: Any = None
    ) -> Answer:
        with self.stream(method, path, headers, body) as response:
            is_tunnel = method == "CONNECT" and response.status == 200
            text = "" if is_tunnel else response.read().decode()
            return Answer(response.status, text, response.headers.get_content_type())

    @contextmanager
    def stream(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: Any = None
    ) -> Iterator[HTTPResponse]:
        """Sends `body`, as JSON unless it is bytes, and yields the response once its head is in."""
        headers = dict(headers or {})
        if body is not None and not isinstance(body, bytes):
            headers["Content-Type"], body = "application/json", json.dumps(body)
        connection = HTTPSConnection(*self.address, timeout=DEFAULT_TIMEOUT, context=self.context())
        with closing(connection):
            with self.inside():
                connection.connect()
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                yield response

    def inside(self) -> AbstractContextManager[None]:
        return self.network.entered() if self.network else nullcontext()
