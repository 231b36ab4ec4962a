"""Requests that a test holds open: it sends now, and reads the answer when it chooses."""

import functools
import json
from collections.abc import Mapping
from http.client import HTTPMessage, HTTPResponse, HTTPSConnection
from typing import Any, Self

from tests.e2e import http2
from tests.e2e.streams import End
from tests.harness.https import Client


class Call:
    """One HTTP/1.1 request on its own connection. An `unfinished` one lacks its last byte."""

    def __init__(
        self,
        client: Client,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
        *,
        unfinished: bool = False,
    ) -> None:
        headers = dict(headers or {})
        if isinstance(body, dict):
            headers["Content-Type"], body = "application/json", json.dumps(body).encode()
        if unfinished:
            headers["Content-Length"], body, self._rest = str(len(body)), body[:-1], body[-1:]
        self._connection = HTTPSConnection(*client.address, context=client.context())
        self._connection.sock = client.connect("http/1.1")
        self._connection.request(method, path, body, headers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def finish(self) -> Self:
        self._connection.send(self._rest)
        return self

    @functools.cached_property
    def response(self) -> HTTPResponse:
        return self._connection.getresponse()

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def headers(self) -> HTTPMessage:
        return self.response.headers

    @property
    def audit_id(self) -> str:
        return str(self.headers["Audit-ID"])

    @functools.cached_property
    def body(self) -> bytes:
        return self.response.read()

    def json(self) -> Any:
        return json.loads(self.body)

    def next_event(self) -> Any:
        """Of a watch."""
        return json.loads(self.response.readline())

    def refusal(self) -> tuple[int, str]:
        """The code and the reason of an answer that must be a Kubernetes Status."""
        status = self.json()
        shape = (status.get("kind"), status.get("status"), status.get("code"))
        assert shape == ("Status", "Failure", self.status), status
        return self.status, status["reason"]


def completed(
    client: Client,
    method: str,
    path: str,
    headers: Mapping[str, str] | None = None,
    body: Any = None,
) -> Call:
    """A call that has been read to its end, and closed."""
    with Call(client, method, path, headers, body) as call:
        _ = call.body
    return call


def open_http2(client: Client) -> End:
    """A connection that never widens its windows, so that it takes 64 KiB and then stalls."""
    end = End(client.connect("h2"))
    end.send(http2.PREFACE + http2.Frame(http2.SETTINGS).encode())
    return end
