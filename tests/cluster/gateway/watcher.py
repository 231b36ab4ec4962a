"""A client that keeps a watch going as client-go does, and keeps each event's very bytes."""

import io
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse, HTTPSConnection

from tests.harness.https import Client
from tests.peers import varint

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf, */*"


@dataclass(frozen=True)
class Event:
    verb: str
    version: int  # 0 for an error.
    frame: bytes


def field(message: bytes, *path: int) -> bytes:
    """Of a protobuf message whose fields before the wanted one are all strings or messages."""
    for number in path:
        source = io.BytesIO(message.removeprefix(b"k8s\0"))
        while varint.read(source) >> 3 != number:
            source.read(varint.read(source))
        message = source.read(varint.read(source))
    return message


def events_in(response: HTTPResponse) -> Iterator[Event]:
    if response.headers.get_content_type() == JSON:
        for line in response:
            event = json.loads(line)
            yield Event(
                event["type"], int(event["object"]["metadata"].get("resourceVersion", 0)), line
            )
        return
    while size := response.read(4):
        frame = response.read(int.from_bytes(size))
        verb = field(frame, 1).decode()
        yield Event(verb, 0 if verb == "ERROR" else int(field(frame, 2, 1, 2, 1, 6)), frame)


class Watcher:
    """It goes on from its last version whenever the watch ends, until it gets an error."""

    def __init__(self, client: Client, target: str, accept: str, version: int) -> None:
        self.events: list[Event] = []
        self.version = version
        self._client, self._target, self._accept = client, target, accept
        self._stopping = threading.Event()
        self._socket: socket.socket | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def has_failed(self) -> bool:
        return any(event.verb == "ERROR" for event in self.events)

    def stop(self) -> None:
        self._stopping.set()
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _run(self) -> None:
        while not self.has_failed and not self._stopping.is_set():
            with suppress(OSError, HTTPException):
                self._watch()
            self._stopping.wait(0.3)

    def _watch(self) -> None:
        connection = HTTPSConnection(*self._client.address, context=self._client.context())
        try:
            target = f"{self._target}&watch=1&resourceVersion={self.version}"
            connection.request("GET", target, headers={"Accept": self._accept})
            self._socket = connection.sock
            response = connection.getresponse()
            for event in events_in(response) if response.status == 200 else ():
                self.events.append(event)
                self.version = max(self.version, event.version)
        finally:
            connection.close()
