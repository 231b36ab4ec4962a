"""A link on loopback that a test can cut and mend."""

import socket
import threading
from contextlib import suppress

from tests.e2e.streams import End


class Proxy:
    """To a loopback port. While it is cut, it closes every connection."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock, self._is_cut = threading.Lock(), False
        self._ends: list[End] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        with self._lock:
            self._is_cut = True
            while self._ends:
                self._ends.pop().drop()

    def mend(self) -> None:
        self._is_cut = False

    def close(self) -> None:
        End(self._listener).drop()
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._carry(End(self._listener.accept()[0]))

    def _carry(self, near: End) -> None:
        with self._lock:
            if self._is_cut:
                return near.close()
            far = End(socket.create_connection(("127.0.0.1", self._port)))
            self._ends += [near, far]
            for end in near, far:
                end.socket.settimeout(None)
                end.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for pair in (near, far), (far, near):
            threading.Thread(target=copy, args=pair, daemon=True).start()


def copy(source: End, sink: End) -> None:
    with suppress(OSError):
        while data := source.receive(65536):
            sink.send(data)
    with suppress(OSError):
        sink.finish()
