"""What an agent does with one stream: it copies between the tunnel and a socket, on threads."""

import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

Dial = Callable[[str], socket.socket]


def dial_loopback(target: str) -> socket.socket:
    """Takes only the port of `target`, so that no test can make an agent dial another host."""
    return socket.create_connection(("127.0.0.1", int(target.rpartition(":")[2])))


def in_background(work: Callable[[], object]) -> threading.Thread:
    """A failure of a socket ends the work quietly: the test sees it at the stream's ends."""

    def run() -> None:
        with suppress(OSError):
            work()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Relay:
    """It queues for the target without limit. A subclass speaks to the tunnel."""

    chunk: int

    def __init__(self, target: socket.socket) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._target = target
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def start(self) -> None:
        in_background(self._write)

    def deliver(self, data: bytes) -> None:
        self._queue.put(data)

    def close(self) -> None:
        """Closes both ways, after what is queued. Neither protocol has a half-close."""
        self._queue.put(None)

    def on_data(self, data: bytes) -> None:
        raise NotImplementedError

    def on_end(self, error: str) -> None:
        """The target has ended its output: cleanly, if `error` is empty."""
        raise NotImplementedError

    def on_written(self, size: int) -> None:
        pass

    def _write(self) -> None:
        reader = in_background(self._read)
        with suppress(OSError):
            while (data := self._queue.get()) is not None:
                self._target.sendall(data)
                self.on_written(len(data))
            self._target.shutdown(socket.SHUT_RDWR)
        reader.join()
        self._target.close()

    def _read(self) -> None:
        try:
            while data := self._target.recv(self.chunk):
                self.on_data(data)
        except OSError as error:
            self.on_end(f"read tcp: {error.strerror}".lower())
        else:
            self.on_end("")
