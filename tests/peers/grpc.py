"""One two-way gRPC call, on an HTTP/2 connection of its own."""

import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from tests.e2e import http2
from tests.e2e.http2 import Frame
from tests.e2e.streams import End
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.peers import hpack
from tests.peers.relay import in_background

Fields = Sequence[tuple[str, str]]

_CONNECTION, _STREAM = 0, 1
_WINDOW_UPDATE = 8
_ACK = 0x1
_INITIAL_WINDOW_SIZE = 4
_FIRST_WINDOW = 65_535
_OUR_WINDOW = 256 * 1024
_LARGEST_FRAME = 16_384


def framed(message: bytes) -> bytes:
    return struct.pack("!BI", 0, len(message)) + message


class Call:
    """Any thread may send, and one may receive. What is not received holds the server back."""

    def __init__(self, end: End, scheme: str, method: str, metadata: Fields = ()) -> None:
        self.blocks: list[Fields] = []  # The response's headers, and then its trailers.
        self.answers_pings = True
        self._end = end
        self._writing, self._sending = threading.Lock(), threading.Lock()
        self._changed = threading.Condition()
        self._windows = {_CONNECTION: _FIRST_WINDOW, _STREAM: _FIRST_WINDOW}
        self._first_window = _FIRST_WINDOW
        self._received = bytearray()
        self._owed = 0
        self._finished = False
        self._failure = ""
        self._decoder = hpack.Decoder()

        head = [(":method", "POST"), (":scheme", scheme), (":path", method), (":authority", "door")]
        head += [("content-type", "application/grpc"), ("te", "trailers")]
        end.send(http2.PREFACE)
        self._write(
            Frame(http2.SETTINGS, 0, struct.pack("!HI", _INITIAL_WINDOW_SIZE, _OUR_WINDOW)),
            Frame(_WINDOW_UPDATE, _CONNECTION, (_OUR_WINDOW - _FIRST_WINDOW).to_bytes(4)),
            Frame(http2.HEADERS, _STREAM, hpack.encode([*head, *metadata]), http2.END_HEADERS),
        )
        in_background(self._read_frames)

    def headers(self) -> Fields:
        with self._changed:
            self._wait_for(lambda: bool(self.blocks))
            return self.blocks[0]

    def room(self) -> int:
        """How many bytes can be sent without waiting."""
        return min(self._windows.values())

    def send(self, data: bytes) -> None:
        """Sends bytes of the request's body, which is made of `framed` messages."""
        with self._sending:
            rest = memoryview(data)
            while rest:
                with self._changed:
                    self._wait_for(lambda: self._finished or self.room() > 0)
                    if self._finished:
                        raise BrokenPipeError("the server has ended the call")
                    size = min(len(rest), self.room(), _LARGEST_FRAME)
                    for which in self._windows:
                        self._windows[which] -= size
                self._write(Frame(http2.DATA, _STREAM, bytes(rest[:size])))
                rest = rest[size:]

    def finish(self) -> None:
        self._write(Frame(http2.DATA, _STREAM, flags=http2.END_STREAM))

    def receive(self) -> bytes | None:
        """The next message, or None once the server has ended the call."""
        if not (head := self.read(5)):
            return None
        compressed, size = struct.unpack("!BI", head)
        message = self.read(size)
        assert not compressed and len(message) == size, head
        return message

    def read(self, size: int) -> bytes:
        """Bytes of the response's body; fewer only at its end."""
        data = b""
        while len(data) < size:
            with self._changed:
                self._wait_for(lambda: self._finished or bool(self._received))
                if not (more := bytes(self._received[:size - len(data)])):
                    break
                del self._received[:len(more)]
            data += more
            self._grant(len(more))
        return data

    def close(self) -> None:
        self._end.drop()

    def _grant(self, size: int) -> None:
        self._owed += size
        if self._owed >= _OUR_WINDOW // 4:
            credit, self._owed = self._owed.to_bytes(4), 0
            with suppress(OSError):  # What has arrived can still be read.
                self._write(*(Frame(_WINDOW_UPDATE, which, credit) for which in self._windows))

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        if not self._changed.wait_for(lambda: condition() or self._failure, DEFAULT_TIMEOUT):
            raise TimeoutError("the server is silent")
        if not condition():
            raise ConnectionAbortedError(self._failure)

    def _write(self, *frames: Frame) -> None:
        with self._writing:
            self._end.send(b"".join(frame.encode() for frame in frames))

    def _read_frames(self) -> None:
        try:
            while True:
                frame = http2.next_frame(self._end, *range(10))
                with self._changed:
                    self._take(frame)
                    self._changed.notify_all()
                if frame.kind in (http2.SETTINGS, http2.PING) and not frame.flags & _ACK:
                    self._acknowledge(frame)
        except (OSError, EOFError, struct.error) as error:
            with self._changed:
                self._failure = f"the connection ended: {error}"
                self._changed.notify_all()

    def _acknowledge(self, frame: Frame) -> None:
        if frame.kind == http2.SETTINGS:
            self._write(Frame(http2.SETTINGS, flags=_ACK))
        elif self.answers_pings:
            # Not from this thread, which must read on while a sender waits for the socket.
            in_background(lambda: self._write(frame._replace(flags=_ACK)))

    def _take(self, frame: Frame) -> None:
        if frame.kind == http2.DATA:
            self._received += frame.payload
        elif frame.kind == http2.HEADERS:
            self.blocks.append(self._decoder.decode(frame.payload))
        elif frame.kind == _WINDOW_UPDATE:
            self._windows[frame.stream] += int.from_bytes(frame.payload)
        elif frame.kind == http2.RST_STREAM:
            self._failure = f"the call was reset with code {frame.error_code()}"
        elif frame.kind == http2.SETTINGS:
            settings = {key: value for key, value in struct.iter_unpack("!HI", frame.payload)}
            window = settings.get(_INITIAL_WINDOW_SIZE, self._first_window)
            self._windows[_STREAM] += window - self._first_window
            self._first_window = window
        if frame.kind in (http2.DATA, http2.HEADERS) and frame.flags & http2.END_STREAM:
            self._finished = True
