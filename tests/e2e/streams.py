"""The two ends of a stream through Postern, and each way to open one.

A test holds both: the near end, which asked for the stream, and the far end, which the agent
dialled. At every end a clean finish reads as no bytes, and a cut raises `ConnectionError`.
"""

import select
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import nullcontext, suppress
from typing import Self

from tests.harness.https import Client
from tests.harness.postern import Forward, Server, binary
from tests.harness.process import (
    DIE_WITH_PARENT,
    assert_no_sanitizer_report,
    clean_environment,
    words,
)
from tests.harness.wait import DEFAULT_TIMEOUT

_CHUNK = 64 * 1024


class Refused(Exception):
    """A CONNECT failed. Its text is the status line, less the version."""


class End:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(DEFAULT_TIMEOUT)
        self.socket = connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def receive(self, most: int) -> bytes:
        return self.socket.recv(most)

    def finish(self) -> None:
        """Ends this side's sending, and no more."""
        self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.socket.close()

    def drop(self) -> None:
        """Closes, and wakes a thread that waits to receive."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def offer(self, data: bytes) -> bytes:
        """Sends what fits without waiting, and returns that. Only for an end with no TLS."""
        self.socket.setblocking(False)
        try:
            return data[:self.socket.send(data)]
        except BlockingIOError:
            return b""
        finally:
            self.socket.settimeout(DEFAULT_TIMEOUT)

    def read(self, size: int) -> bytes:
        """Reads `size` bytes, or fewer if the stream finishes."""
        data = bytearray()
        while len(data) < size and (more := self.receive(min(size - len(data), _CHUNK))):
            data += more
        return bytes(data)

    def read_to_end(self) -> bytes:
        return b"".join(iter(lambda: self.receive(_CHUNK), b""))

    def read_head(self) -> str:
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := self.receive(1)):
            head += byte
        return head.decode()


class TlsEnd(End):
    """TLS through memory: an `SSLSocket` can neither half-close nor serve two threads."""

    def __init__(self, client: Client, protocol: str = "") -> None:
        with client.network.entered() if client.network else nullcontext():
            super().__init__(socket.create_connection(client.address))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = client.context(protocol).wrap_bio(
            self._incoming, self._outgoing, server_hostname=client.address[0]
        )
        self._lock = threading.Lock()
        self._plain = bytearray()
        self._finished = False
        while True:
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                self.socket.sendall(self._outgoing.read())
                self._incoming.write(self._receive_records())

    def send(self, data: bytes) -> None:
        with self._lock:
            self._tls.write(data)
            records = self._outgoing.read()
        self.socket.sendall(records)

    def receive(self, most: int) -> bytes:
        while not self._plain and not self._finished:
            self._decrypt(self._receive_records())
        data = bytes(self._plain[:most])
        del self._plain[:most]
        return data

    def finish(self) -> None:
        with self._lock:
            with suppress(ssl.SSLWantReadError):
                self._tls.unwrap()
            records = self._outgoing.read()
        self.socket.sendall(records)

    def _receive_records(self) -> bytes:
        if records := self.socket.recv(_CHUNK):
            return records
        raise ConnectionAbortedError("the connection closed with no close_notify")

    def _decrypt(self, records: bytes) -> None:
        with self._lock, suppress(ssl.SSLWantReadError):
            self._incoming.write(records)
            with suppress(ssl.SSLZeroReturnError):
                while data := self._tls.read(_CHUNK):
                    self._plain += data
            self._finished = True


class CommandEnd(End):
    """The standard input and output of `postern connect`. A non-zero exit is a cut."""

    def __init__(self, server: Server, target: str) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        command = words(binary(), "connect", target, "--data-dir", server.data_dir)
        with theirs:
            self._process = subprocess.Popen(
                [*DIE_WITH_PARENT, *command],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                env=clean_environment(),
                text=True,
            )

    def receive(self, most: int) -> bytes:
        if data := super().receive(most):
            return data
        self.finish()  # It waits for the end of its input.
        self.wait_for_success()
        return b""

    def read_log_line(self) -> str:
        assert self._process.stderr is not None
        if not select.select([self._process.stderr], [], [], DEFAULT_TIMEOUT)[0]:
            raise TimeoutError("postern connect has logged nothing")
        return self._process.stderr.readline()

    def wait_for_success(self) -> None:
        complaint = self._wait()
        if self._process.returncode != 0:
            raise ConnectionAbortedError(f"exit {self._process.returncode}: {complaint}")

    def close(self) -> None:
        self._process.kill()
        self._wait()
        super().close()

    def _wait(self) -> str:
        _, complaint = self._process.communicate(timeout=DEFAULT_TIMEOUT)
        assert_no_sanitizer_report("postern connect", complaint)
        return complaint


def egress_socket(server: Server) -> End:
    end = End(socket.socket(socket.AF_UNIX))
    end.socket.connect(str(server.egress_socket))
    return end


def forwarded(forward: Forward) -> End:
    return End(socket.create_connection(("127.0.0.1", forward.port)))


def connect_head(target: str) -> bytes:
    return f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode()


def connect(end: End, target: str, early: bytes = b"") -> End:
    """Asks for a stream by HTTP/1.1. `early` goes in the same write as the head."""
    end.send(connect_head(target) + early)
    status = end.read_head().partition("\r\n")[0].removeprefix("HTTP/1.1 ")
    if not status.startswith("200 "):
        end.close()
        raise Refused(status)
    return end


class Target:
    """A loopback port for an agent to dial. If not `listening`, it is held shut."""

    def __init__(self, host: str = "127.0.0.1", *, listening: bool = True) -> None:
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._socket.settimeout(DEFAULT_TIMEOUT)
        self._socket.bind((host, 0))
        if listening:
            self._socket.listen(socket.SOMAXCONN)
        self.port: int = self._socket.getsockname()[1]

    def accept(self) -> End:
        return End(self._socket.accept()[0])

    def was_dialled(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def close(self) -> None:
        self._socket.close()
