"""Tests in which the test itself is the agent, and what holds for both of the foreign protocols."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.stream_support import MIB, allow_many_files, by_grpc, checksum, read_until_cut
from tests.e2e.streams import End, Refused, connect, connect_head, egress_socket
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import Server
from tests.peers import konnectivity, remotedialer

# Nothing is dialled: the test answers in the place of the target.
KUBELET = f"{NODE}:10250"

_MOST_STREAMS = 4096
_OVERFLOW = "a stream was reset: its reader is .* behind"


class ByHand(LoopbackTest):
    server: Server
    tunnel: remotedialer.Tunnel | konnectivity.Tunnel

    def accept_dial(self) -> int:
        """Returns the new stream's id."""
        raise NotImplementedError

    def end_stream(self, stream: int) -> None:
        raise NotImplementedError

    def next_closed(self) -> int:
        """The id of the next stream that the server closes."""
        raise NotImplementedError

    def open(self) -> tuple[End, int]:
        """By gRPC, which tells a cut, and takes only 256 KiB more than the test reads."""
        with ThreadPoolExecutor(1) as pool:
            near = pool.submit(by_grpc, self.server, KUBELET)
            stream = self.accept_dial()
            return self.enterContext(near.result()), stream

    def open_by_connect(self) -> tuple[End, int]:
        near = self.enterContext(egress_socket(self.server))
        near.send(connect_head(KUBELET))
        stream = self.accept_dial()
        self.assertRegex(near.read_head(), "^HTTP/1.1 200 ")
        return near, stream

    def assert_delivers(self, near: End, stream: int) -> None:
        """It also shows that the server has read all that was sent before."""
        self.tunnel.send_data(stream, b"alive")
        self.assertEqual(near.read(5), b"alive")


class WithNoFlowControl(ByHand):
    """Import this module and not the class, or unittest would run the class itself."""

    def test_a_stream_holds_16_mib_and_past_that_is_reset_alone(self) -> None:
        neighbour, (within, first), (beyond, second) = self.open(), self.open(), self.open()
        data = random.randbytes(18 * MIB)
        self.tunnel.send_data(first, data[:16 * MIB])
        self.tunnel.send_data(second, data)
        self.assertEqual(self.next_closed(), second)
        self.assertTrue(data.startswith(read_until_cut(beyond)))
        self.server.wait_for_log(_OVERFLOW)
        self.assert_delivers(*neighbour)
        self.assertEqual(checksum(within.read(16 * MIB)), checksum(data[:16 * MIB]))

    def test_a_tunnel_holds_64_mib_and_past_that_its_fullest_stream_is_reset_alone(self) -> None:
        neighbour, (beyond, fullest), *within = (self.open() for _ in range(6))
        most = random.randbytes(16 * MIB)
        data = most[:14 * MIB]
        self.tunnel.send_data(fullest, most)
        for _, stream in within:
            self.tunnel.send_data(stream, data)
        self.assertEqual(self.next_closed(), fullest)
        self.assertTrue(most.startswith(read_until_cut(beyond)))
        self.server.wait_for_log(_OVERFLOW)
        self.assert_delivers(*neighbour)
        self.assertEqual(checksum(within[0][0].read(len(data))), checksum(data))

        # What was read and what was dropped are room again.
        later, stream = self.open()
        self.tunnel.send_data(stream, data)
        self.assert_delivers(*neighbour)
        self.assertEqual(checksum(later.read(len(data))), checksum(data))

    def test_a_reader_that_is_slow_but_steady_loses_nothing(self) -> None:
        near, stream = self.open_by_connect()
        data, received = random.randbytes(40 * MIB), bytearray()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.tunnel.send_data, stream, data)
            while len(received) < len(data) and (more := near.receive(64 * 1024)):
                received += more
                time.sleep(0.002)
        self.assertEqual(checksum(received), checksum(data))

    def test_an_answer_may_pause_for_seconds_after_the_clients_end(self) -> None:
        near, stream = self.open_by_connect()
        near.finish()
        self.assert_delivers(near, stream)
        time.sleep(2.5)
        self.assert_delivers(near, stream)
        self.end_stream(stream)
        self.assertEqual(near.read_to_end(), b"")

    def test_a_tunnel_carries_4096_streams_and_no_more(self) -> None:
        allow_many_files()
        streams = [self.open_by_connect() for _ in range(_MOST_STREAMS)]
        self.assertEqual(len({stream for _, stream in streams}), _MOST_STREAMS)
        with self.assertRaisesRegex(Refused, "^429 "):
            connect(egress_socket(self.server), KUBELET)
        near, stream = streams[0]
        self.end_stream(stream)
        self.assertEqual(near.read_to_end(), b"")
        near.close()
        self.assert_delivers(*streams[-1])
        self.assert_delivers(*self.open_by_connect())
