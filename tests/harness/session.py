"""Many JSON calls to an API server."""

import json
from http.client import HTTPSConnection
from typing import Any

from tests.harness.https import Client
from tests.harness.wait import DEFAULT_TIMEOUT


class Session:
    """Calls on one connection, so that handshakes do not set the pace."""

    def __init__(self, client: Client) -> None:
        tls = client.context()
        self._connection = HTTPSConnection(*client.address, timeout=DEFAULT_TIMEOUT, context=tls)
        self._connection.auto_open = False  # A new one would not be in the client's network.
        with client.inside():
            self._connection.connect()

    def call(self, method: str, path: str, body: Any) -> None:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self._connection.request(method, path, json.dumps(body).encode(), {"Content-Type": kind})
        response = self._connection.getresponse()
        text = response.read()
        assert response.status < 300, f"{method} {path}: {text!r}"

    def close(self) -> None:
        self._connection.close()
