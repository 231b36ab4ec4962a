"""The client's end of a WebSocket (RFC 6455), which fragments as Go's does."""

import base64
import hashlib
import io
import os
import threading
from collections.abc import Mapping
from http.client import parse_headers

from tests.e2e.streams import Refused, TlsEnd
from tests.harness.https import Client

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10

_FINAL, _MASKED = 0x80, 0x80
_FRAGMENT = 4096
_ACCEPT_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def frame(opcode: int, payload: bytes = b"", *, final: bool = True, masked: bool = True) -> bytes:
    size, flag = len(payload), _MASKED if masked else 0
    head = bytes([opcode | (_FINAL if final else 0)])
    if size < 126:
        head += bytes([flag | size])
    elif size < 1 << 16:
        head += bytes([flag | 126]) + size.to_bytes(2)
    else:
        head += bytes([flag | 127]) + size.to_bytes(8)
    if not masked:
        return head + payload
    mask = os.urandom(4)
    key = (mask * (size // 4 + 1))[:size]
    return head + mask + (int.from_bytes(payload) ^ int.from_bytes(key)).to_bytes(size)


def fragments(message: bytes, size: int = _FRAGMENT) -> list[bytes]:
    starts = range(0, len(message), size)
    return [
        frame(CONTINUATION if at else BINARY, message[at:at + size], final=at == starts[-1])
        for at in starts
    ]


class WebSocket:
    """Any thread may send, and one may receive. An empty value in `changes` drops that header."""

    def __init__(self, client: Client, path: str, changes: Mapping[str, str] | None = None) -> None:
        self._end = TlsEnd(client)
        self._sending = threading.Lock()
        try:
            self._upgrade(path, changes or {})
        except BaseException:
            self._end.close()
            raise

    def send(self, *frames: bytes) -> None:
        with self._sending:
            self._end.send(b"".join(frames))

    def receive(self) -> tuple[int, bytes]:
        """The next whole message, or pong. It answers pings, and raises at any kind of end."""
        message = b""
        while True:
            first, size = self._read(2)
            assert not size & _MASKED, "a server must not mask"
            if size >= 126:
                size = int.from_bytes(self._read(2 if size == 126 else 8))
            opcode, payload = first & ~_FINAL, self._read(size)
            assert opcode in (CONTINUATION, BINARY, CLOSE, PING, PONG), f"opcode {opcode}"
            if opcode == CLOSE:
                raise ConnectionAbortedError(f"closed: {payload[2:].decode()}")
            if opcode == PING:
                self.send(frame(PONG, payload))
            elif opcode == PONG:
                return PONG, payload
            else:
                message += payload
                if first & _FINAL:
                    return BINARY, message

    def close(self) -> None:
        """Drops the connection with no close frame, as remotedialer does."""
        self._end.drop()

    def _read(self, size: int) -> bytes:
        if len(data := self._end.read(size)) < size:
            raise ConnectionAbortedError("the connection closed")
        return data

    def _upgrade(self, path: str, changes: Mapping[str, str]) -> None:
        key = base64.b64encode(os.urandom(16)).decode()
        headers = {
            "Host": "postern",
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": key,
            **changes,
        }
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
        self._end.send(f"GET {path} HTTP/1.1\r\n{fields}\r\n".encode())
        status, _, rest = self._end.read_head().removeprefix("HTTP/1.1 ").partition("\r\n")
        answer = parse_headers(io.BytesIO(rest.encode()))
        if not status.startswith("101 "):
            body = self._end.read(int(answer.get("Content-Length", 0)))
            raise Refused(f"{status} {body.decode()}")
        proof = base64.b64encode(hashlib.sha1(f"{key}{_ACCEPT_SALT}".encode()).digest()).decode()
        assert answer["Sec-WebSocket-Accept"] == proof, answer
        assert answer["Upgrade"].lower() == "websocket", answer
        assert answer["Connection"].lower() == "upgrade", answer
