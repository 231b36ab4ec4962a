"""The client's end of remotedialer: a `Tunnel` that a test speaks by hand, and a stock `Agent`."""

import io
import itertools
import random
import socket
import struct
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tests.harness.https import Client
from tests.peers import varint, websocket
from tests.peers.relay import Relay, dial_loopback, in_background

DATA, CONNECT, ERROR, ADD_CLIENT, REMOVE_CLIENT, PAUSE, RESUME, SYNC = range(1, 9)
CLEAN_END = b"EOF"
LARGEST_DATA = 32 * 1024

_DEADLINE_MS = 15_000
_PING_INTERVAL = 5
_PAUSE_ABOVE, _RESUME_BELOW = 2 << 20, 256 << 10

_serials = itertools.count(random.getrandbits(62))


class Message(NamedTuple):
    kind: int
    stream: int = 0
    payload: bytes = b""
    deadline: int = _DEADLINE_MS

    def encode(self) -> bytes:
        head = [next(_serials), self.stream, self.kind]
        if self.kind in (DATA, CONNECT):
            head.append(self.deadline)
        return b"".join(map(varint.encode_zigzag, head)) + self.payload

    @staticmethod
    def decode(message: bytes) -> "Message":
        source = io.BytesIO(message)
        _serial, stream, kind = (varint.read_zigzag(source) for _ in range(3))
        deadline = varint.read_zigzag(source) if kind in (DATA, CONNECT) else 0
        return Message(kind, stream, source.read(), deadline)


class Tunnel:
    def __init__(
        self, client: Client, program: str = "k3s", changes: Mapping[str, str] | None = None
    ) -> None:
        self.socket = websocket.WebSocket(client, f"/v1-{program}/connect", changes)

    def send(self, kind: int, stream: int = 0, payload: bytes = b"") -> None:
        self.socket.send(*websocket.fragments(Message(kind, stream, payload).encode()))

    def send_data(self, stream: int, data: bytes) -> None:
        for at in range(0, len(data), LARGEST_DATA):
            self.send(DATA, stream, data[at:at + LARGEST_DATA])

    def sync(self, streams: Iterable[int]) -> None:
        self.send(SYNC, 0, b"".join(struct.pack("<Q", each) for each in sorted(streams)))

    def next(self, *kinds: int) -> Message:
        """Skips messages of other kinds, if any are given."""
        while True:
            opcode, payload = self.socket.receive()
            if opcode == websocket.BINARY:
                message = Message.decode(payload)
                if message.kind in kinds or not kinds:
                    return message

    def settle(self) -> list[Message]:
        """Waits until the server has read all that was sent. Returns what came meanwhile."""
        self.socket.send(websocket.frame(websocket.PING))
        messages = []
        while (received := self.socket.receive())[0] != websocket.PONG:
            messages.append(Message.decode(received[1]))
        return messages

    def close(self) -> None:
        self.socket.close()


class Agent:
    """Dials what `allows` lets it, and drops the whole tunnel at anything else, as k3s's does.

    Without `pauses` it is v0.2, which knows neither Pause, Resume nor Sync.
    """

    def __init__(self, client: Client, allows: Callable[[str], bool], pauses: bool = True) -> None:
        self.tunnel = Tunnel(client)
        self.pauses = pauses
        self.streams: dict[int, _Stream] = {}
        self.dialled: list[str] = []
        self.denied: list[str] = []
        self.ended = threading.Event()
        self._allows = allows
        in_background(self._serve)
        in_background(self._ping)

    def close(self) -> None:
        self.tunnel.close()
        self.ended.wait()

    def end_stream(self, number: int, text: bytes) -> None:
        if stream := self.streams.pop(number, None):
            stream.close()
            self.tunnel.send(ERROR, number, text)

    def _ping(self) -> None:
        while not self.ended.wait(_PING_INTERVAL):
            self.tunnel.socket.send(websocket.frame(websocket.PING))
            if self.pauses:
                self.tunnel.sync(list(self.streams))

    def _serve(self) -> None:
        try:
            while not self.denied:
                self._handle(self.tunnel.next())
        finally:
            self.tunnel.close()
            for stream in list(self.streams.values()):
                stream.close()
            self.ended.set()

    def _handle(self, message: Message) -> None:
        stream = self.streams.get(message.stream)
        if message.kind == CONNECT:
            self._connect(message.stream, message.payload.decode())
        elif message.kind == ERROR:
            self.end_stream(message.stream, message.payload)
        elif message.kind == DATA and stream:
            stream.deliver(message.payload)
        elif message.kind == DATA:
            text = f"connection not found client/1/{message.stream}"
            self.tunnel.send(ERROR, message.stream, text.encode())
        elif message.kind in (PAUSE, RESUME) and stream and self.pauses:
            stream.set_paused(message.kind == PAUSE)

    def _connect(self, number: int, request: str) -> None:
        protocol, _, target = request.partition("/")
        if protocol != "tcp" or not self._allows(target):
            return self.denied.append(request)
        self.dialled.append(target)
        try:
            self.streams[number] = stream = _Stream(self, number, dial_loopback(target))
        except OSError as error:
            for text in f"dial tcp {target}: connect: {error.strerror}".lower().encode(), CLEAN_END:
                self.tunnel.send(ERROR, number, text)
        else:
            stream.start()


class _Stream(Relay):
    """As in Go's, one flag stands for both "I paused you" and "you paused me"."""

    chunk = LARGEST_DATA

    def __init__(self, agent: Agent, number: int, target: socket.socket) -> None:
        super().__init__(target)
        self._agent, self._number = agent, number
        self._changed = threading.Condition()
        self._paused = self._closed = False
        self._queued = 0

    def set_paused(self, paused: bool) -> None:
        with self._changed:
            self._paused = paused
            self._changed.notify_all()

    def deliver(self, data: bytes) -> None:
        with self._changed:
            self._queued += len(data)
            if self._queued > _PAUSE_ABOVE:
                self._announce(paused=True)
        super().deliver(data)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        super().close()

    def on_written(self, size: int) -> None:
        with self._changed:
            self._queued -= size
            if self._queued < _RESUME_BELOW:
                self._announce(paused=False)

    def on_data(self, data: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._paused)
        if not self._closed:
            self._agent.tunnel.send(DATA, self._number, data)

    def on_end(self, error: str) -> None:
        self._agent.end_stream(self._number, error.encode() or CLEAN_END)

    def _announce(self, paused: bool) -> None:
        if self._agent.pauses and paused != self._paused:
            self._paused = paused  # Like Go's, it does not wake its own writer.
            self._agent.tunnel.send(PAUSE if paused else RESUME, self._number)
