"""The ends of a stream, as a caller and a target hold them. They share no code with Postern."""

import asyncio
import select
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

_MOST_READ = 1 << 17
_SO_PEEK_OFF = 42


class Cut(Exception):
    """The stream did not end cleanly, or was never opened."""


class End(Protocol):
    async def read(self) -> bytes:
        """Empty at a clean end."""

    async def write(self, data: bytes) -> None: ...

    def close_write(self) -> None: ...

    def close(self) -> None:
        """Resets the stream, unless both directions have ended."""


class Call(End, Protocol):
    async def answer(self) -> None:
        """Waits for the answer to the CONNECT."""


async def _until(
    descriptor: int,
    watch: Callable[[int, Callable[[], None]], None],
    unwatch: Callable[[int], bool],
) -> None:
    ready = asyncio.Event()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(descriptor)


class SocketEnd:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._read_ended = self._write_ended = False
        # The kernel reports a reset once. If a write takes the report, a read finds a plain end.
        self._reset: OSError | None = None

    async def read(self) -> bytes:
        if self._unread:
            data, self._unread = self._unread, b""
            return data
        while True:
            try:
                data = self._receive()
            except BlockingIOError:
                await self._until_readable()
                continue
            except OSError as error:
                raise Cut(error) from None
            if not data and self._reset:
                raise Cut(self._reset)
            self._read_ended = not data
            return data

    def _receive(self) -> bytes:
        return self._socket.recv(_MOST_READ)

    async def _until_readable(self) -> None:
        await _until(self._socket.fileno(), self._loop.add_reader, self._loop.remove_reader)

    def put_back(self, data: bytes) -> None:
        self._unread = data

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                sent = self._socket.send(rest)
                rest = rest[sent:]
            except BlockingIOError:
                await _until(self._socket.fileno(), self._loop.add_writer, self._loop.remove_writer)
            except OSError as error:
                # A broken pipe follows the peer's orderly close, which a read should still see.
                self._reset = None if isinstance(error, BrokenPipeError) else error
                raise Cut(error) from None

    def close_write(self) -> None:
        self._write_ended = True
        with suppress(OSError):  # The read reports it.
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if not (self._read_ended and self._write_ended):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._socket.close()


class EgressCall(SocketEnd):
    """A CONNECT on the egress socket.

    A Unix socket is reset by closing it with input unread, so this leaves the last byte there.
    """

    def __init__(self, path: str, target: str) -> None:
        super().__init__(socket.socket(socket.AF_UNIX))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_PEEK_OFF, 0)
        self._kept = 0
        # With that byte the socket is always readable, so only an edge tells of more.
        self._edges = select.epoll()
        try:
            self._socket.connect(path)
            self._edges.register(self._socket, select.EPOLLIN | select.EPOLLET)
            self._socket.send(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        except OSError as error:
            self.close()
            raise Cut(error) from None

    async def answer(self) -> None:
        received = b""
        while b"\r\n\r\n" not in received:
            if not (more := await self.read()):
                raise Cut("no answer")
            received += more
        head, _, rest = received.partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise Cut(head[:12] + b" " + rest)
        self.put_back(rest)

    def close(self) -> None:
        if self._kept and self._read_ended and self._write_ended:
            self._socket.recv(self._kept)
        self._socket.close()
        self._edges.close()

    async def _until_readable(self) -> None:
        await _until(self._edges.fileno(), self._loop.add_reader, self._loop.remove_reader)
        self._edges.poll(0)

    def _receive(self) -> bytes:
        if data := self._socket.recv(_MOST_READ, socket.MSG_PEEK):
            self._socket.recv(self._kept + len(data) - 1)
            self._kept = 1
        return data
