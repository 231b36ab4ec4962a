"""A server with one node's tunnel, and the ways to open a stream through it."""

import functools
import hashlib
import os
import random
import resource
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tests.e2e.dialers import Dialer
from tests.e2e.streams import CommandEnd, End, Refused, TlsEnd, connect, egress_socket, forwarded
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import Forward, Server
from tests.harness.wait import wait_until
from tests.peers.konnectivity import GrpcEnd

MIB = 1 << 20

EGRESS, GRPC, TLS = "egress socket", "gRPC", "TLS port"
CONNECT, FORWARD = "postern connect", "postern forward"
EVERY_WAY = (EGRESS, GRPC, TLS, CONNECT, FORWARD)
WAYS_THAT_HALF_CLOSE = (EGRESS, TLS, CONNECT, FORWARD)

Streams = dict[tuple[str, int], tuple[End, End]]
OnEnds = Callable[[Any, End, End], None]


def by_each(*ways: str) -> Callable[[OnEnds], Callable[[Any], None]]:
    """Runs a test on the two ends of a new stream, for each way to open one and each loop."""

    def decorate(test: OnEnds) -> Callable[[Any], None]:
        @functools.wraps(test)
        def run(self: StreamTest) -> None:
            for way, turn in self.each(ways):
                with self.subTest(way=way, turn=turn):
                    near, far = self.open(way, turn)
                    with near, far:
                        test(self, near, far)

        return run

    return decorate


def checksum(data: bytes) -> tuple[int, str]:
    return len(data), hashlib.sha256(data).hexdigest()


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def send_and_finish(end: End, data: bytes) -> None:
    end.send(data)
    end.finish()


def read_until_cut(end: End) -> bytes:
    """What came before the cut. A clean end fails."""
    data = bytearray()
    try:
        while more := end.receive(MIB):
            data += more
    except ConnectionError:
        return bytes(data)
    raise AssertionError(f"the stream ended cleanly, after {len(data)} bytes")


def by_grpc(server: Server, target: str) -> GrpcEnd:
    return GrpcEnd(egress_socket(server), target)


class StreamTest(LoopbackTest):
    dialer_type: ClassVar[type[Dialer]]
    threads: ClassVar[int]
    server_options: ClassVar[Sequence[str]] = ()
    # The two commands reach the server as the TLS port's other clients do, whatever the dialer.
    ways: ClassVar[Sequence[str]] = (EGRESS, GRPC, TLS)

    def setUp(self) -> None:
        super().setUp()
        self.target = self.new_target()
        self.shut = self.new_target(listening=False)
        self.unattended = self.new_target()
        ports = [each.port for each in (self.target, self.shut, self.unattended)]
        self.dialer = self.dialer_type(self, ports, "--threads", self.threads, *self.server_options)
        self.server = self.dialer.server
        self.abilities = {name for name, able in self.dialer.tunnel()["abilities"].items() if able}
        self.admin = self.administrator(self.server)
        self.address = f"{NODE}:{self.target.port}"
        self._forwards: dict[int, Forward] = {}

    def agent_is_posterns(self) -> bool:
        return self.dialer.agent is not None

    def each(self, ways: Sequence[str]) -> list[tuple[str, int]]:
        """Connections go to the workers in turn, so of enough in a row, one is on the tunnel's.

        A CONNECT on the egress socket goes straight there, if this server holds the tunnel.
        """
        return [(way, turn) for way in ways if way in self.ways for turn in range(self.threads)]

    def forward(self, turn: int) -> Forward:
        """A `postern forward` keeps one connection, so it takes one for each loop."""
        if turn not in self._forwards:
            log = self.directory / f"forward-{turn}.log"
            self._forwards[turn] = self.start(Forward(self.server, self.address, log))
        return self._forwards[turn]

    def ask(self, way: str, target: str, early: bytes = b"") -> End:
        if way == GRPC:
            return by_grpc(self.server, target)
        end = egress_socket(self.server) if way == EGRESS else TlsEnd(self.admin)
        return connect(end, target, early)

    def open(self, way: str, turn: int = 0) -> tuple[End, End]:
        near: End
        if way == CONNECT:
            near = CommandEnd(self.server, self.address)
        elif way == FORWARD:
            near = forwarded(self.forward(turn))
        else:
            near = self.ask(way, self.address)
        return near, self.target.accept()

    def open_all(self, ways: Sequence[str] = EVERY_WAY) -> Streams:
        streams = {}
        for way, turn in self.each(ways):
            near, far = (self.enterContext(end) for end in self.open(way, turn))
            self.assert_carries(near, far)
            streams[way, turn] = near, far
        return streams

    def assert_all_cut(self, streams: Streams, *, far_too: bool = True) -> None:
        for (way, turn), (near, far) in streams.items():
            with self.subTest(way=way, turn=turn):
                self.assertRaises(ConnectionError, near.read_to_end)
                if far_too:
                    self.assert_broken(far)

    def assert_broken(self, end: End) -> None:
        """The other end was cut. Without the ability, this one may take that for a clean end."""
        try:
            self.assertEqual(end.read_to_end(), b"")
        except ConnectionError:
            return
        self.assertNotIn("reset", self.abilities, "the stream ended cleanly")

    def assert_dial_fails(self, target: str, status: int, cause: str) -> None:
        for way, _ in self.each((EGRESS, GRPC, TLS)):
            line = f"^{cause}" if way == GRPC else f"^{status} {cause}"
            with self.subTest(way=way), self.assertRaisesRegex(Refused, line):
                self.ask(way, target)
        self.assert_refused(self.server.admin("connect", target, check=False), cause)

    def assert_cut_at_once(self, way: str, target: str) -> None:
        """For a tunnel that cannot say how a dial went. The cut may overtake the answer."""
        with self.assertRaises((ConnectionError, Refused)), self.ask(way, target) as near:
            near.read_to_end()

    def wait_for_streams(self, count: int) -> None:
        def counted() -> bool:
            self.assertEqual(self.dialer.tunnel()["streams"], count)
            return True

        wait_until(f"the tunnel to have {count} streams", counted)

    def stall(self, writer: End, most: int = 128 * MIB) -> bytes:
        """Writes until no room comes back however much a neighbour carries. Returns the bytes.

        Without flow control nothing may hold the writer back, so it stops well under the cap.
        """
        enough = most if "flowControl" in self.abilities else min(most, 7 * MIB)
        block = random.randbytes(MIB)
        sent = bytearray()
        neighbour = self.open_stream(self.server, self.target)
        while True:
            for _ in range(10):
                self.assert_carries(*neighbour)
            before = len(sent)
            while taken := writer.offer(block[len(sent) % MIB:][:enough - len(sent)]):
                sent += taken
            self.assertLess(len(sent), 128 * MIB, "nothing holds the writer back")
            if len(sent) == before:
                return bytes(sent)
