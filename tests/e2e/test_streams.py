"""Streams through the tunnel: their bytes, their ends, and what they leave behind."""

import functools
import hashlib
import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.streams import (
    CommandEnd,
    Refused,
    TlsEnd,
    connect,
    connect_head,
    egress_socket,
    forwarded,
)
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import Forward
from tests.harness.wait import wait_until

MIB = 1 << 20

EGRESS, TLS, CONNECT, FORWARD = "egress socket", "TLS port", "postern connect", "postern forward"
EVERY_WAY = (EGRESS, TLS, CONNECT, FORWARD)
# A Unix socket has no reset, so there a cut looks like any other end.
WAYS_THAT_TELL_A_CUT = (TLS, CONNECT, FORWARD)

# Connections go to the loops in turn, so of two in a row, one is on the tunnel's loop.
TWICE = range(2)


def by_each(*ways):
    """Runs a test on the two ends of a new stream, twice for each way to open one."""

    def decorate(test):
        @functools.wraps(test)
        def run(self):
            for way, turn in itertools.product(ways, TWICE):
                with self.subTest(way=way, turn=turn):
                    near, far = self.open(way, turn)
                    with near, far:
                        test(self, near, far)

        return run

    return decorate


def checksum(data):
    return len(data), hashlib.sha256(data).hexdigest()


def send_and_finish(end, data):
    end.send(data)
    end.finish()


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


class StreamTests:
    threads: int

    def setUp(self):
        super().setUp()
        self.target = self.new_target()
        self.shut = self.new_target(listening=False)
        self.unattended = self.new_target()
        allowed = ",".join(str(each.port) for each in (self.target, self.shut, self.unattended))
        self.server = self.start_server("--threads", self.threads)
        self.agent = self.join(self.server, "--allow", allowed)
        self.admin = self.administrator(self.server)
        self.address = f"{NODE}:{self.target.port}"
        self.forwards = {}

    def forward(self, turn):
        """A `postern forward` keeps one connection, so it takes two to visit both loops."""
        if turn not in self.forwards:
            log = self.directory / f"forward-{turn}.log"
            self.forwards[turn] = self.start(Forward(self.server, self.address, log))
        return self.forwards[turn]

    def ask(self, way, target, early=b""):
        """CONNECT by HTTP/1.1."""
        end = egress_socket(self.server) if way == EGRESS else TlsEnd(self.admin)
        return connect(end, target, early)

    def open(self, way, turn=0):
        if way == CONNECT:
            near = CommandEnd(self.server, self.address)
        elif way == FORWARD:
            near = forwarded(self.forward(turn))
        else:
            near = self.ask(way, self.address)
        return near, self.target.accept()

    def open_all(self, ways):
        streams = {}
        for way, turn in itertools.product(ways, TWICE):
            near, far = streams[way, turn] = tuple(map(self.enterContext, self.open(way, turn)))
            self.assert_carries(near, far)
        return streams

    def assert_all_cut(self, streams, *, far_too=True):
        for (way, turn), (near, far) in streams.items():
            with self.subTest(way=way, turn=turn):
                if way == EGRESS:
                    self.assertEqual(near.read_to_end(), b"")
                else:
                    self.assertRaises(ConnectionError, near.read_to_end)
                if far_too:
                    self.assertRaises(ConnectionResetError, far.read_to_end)

    def assert_dial_fails(self, target, status, cause):
        for way, _ in itertools.product((EGRESS, TLS), TWICE):
            with self.subTest(way=way), self.assertRaisesRegex(Refused, f"^{status} {cause}"):
                self.ask(way, target)
        self.assert_refused(self.server.admin("connect", target, check=False), cause)

    def stall(self, writer):
        """Writes until no room comes back however much a neighbour carries. Returns the bytes."""
        block = random.randbytes(MIB)
        sent = bytearray()
        neighbour = self.open_stream(self.server, self.target)
        while True:
            for _ in range(10):
                self.assert_carries(*neighbour)
            before = len(sent)
            while taken := writer.offer(block[len(sent) % MIB:]):
                sent += taken
                self.assertLess(len(sent), 128 * MIB, "nothing holds the writer back")
            if len(sent) == before:
                return sent

    @by_each(*EVERY_WAY)
    def test_bulk_data_crosses_intact_both_ways_at_once(self, near, far):
        up, down = random.randbytes(8 * MIB + 1), random.randbytes(8 * MIB + 3)
        with ThreadPoolExecutor(3) as pool:
            sending = [pool.submit(send_and_finish, near, up), pool.submit(far.send, down)]
            downloaded = pool.submit(near.read_to_end)
            self.assertEqual(checksum(far.read_to_end()), checksum(up))
            for sender in sending:
                sender.result()
            far.finish()
            self.assertEqual(checksum(downloaded.result()), checksum(down))

    def test_bytes_sent_with_the_connect_head_are_delivered(self):
        early = b"GET / HTTP/1.1\r\n\r\n" + random.randbytes(20_000)
        for way, _ in itertools.product((EGRESS, TLS), TWICE):
            with self.subTest(way=way), self.ask(way, self.address, early) as near:
                near.finish()
                with self.target.accept() as far:
                    self.assertEqual(checksum(far.read_to_end()), checksum(early))

    @by_each(*EVERY_WAY)
    def test_a_client_that_has_finished_still_hears_the_answer(self, near, far):
        send_and_finish(near, b"question")
        self.assertEqual(far.read_to_end(), b"question")
        send_and_finish(far, b"answer")
        self.assertEqual(near.read_to_end(), b"answer")

    # Not `postern connect`: like netcat, it exits when the far end has finished.
    @by_each(EGRESS, TLS, FORWARD)
    def test_a_target_that_has_finished_still_hears_the_client(self, near, far):
        send_and_finish(far, b"greeting")
        self.assertEqual(near.read_to_end(), b"greeting")
        send_and_finish(near, b"reply")
        self.assertEqual(far.read_to_end(), b"reply")

    @by_each(*EVERY_WAY)
    def test_a_target_that_answers_and_closes_ends_the_stream_cleanly(self, near, far):
        far.send(b"goodbye")
        far.close()
        self.assertEqual(near.read_to_end(), b"goodbye")

    @by_each(*WAYS_THAT_TELL_A_CUT)
    def test_a_target_that_resets_is_not_a_clean_end(self, near, far):
        self.assert_carries(near, far)
        far.reset()
        self.assertRaises(ConnectionError, near.read_to_end)

    @by_each(TLS, FORWARD)
    def test_a_client_that_resets_is_not_a_clean_end(self, near, far):
        self.assert_carries(near, far)
        near.reset()
        self.assertRaises(ConnectionResetError, far.read_to_end)

    @by_each(CONNECT)
    def test_connect_says_that_it_was_cut(self, near, far):
        self.assert_carries(near, far)
        far.reset()
        with self.assertRaisesRegex(ConnectionError, "exit 1: postern: the connection was cut"):
            near.read_to_end()

    def test_a_killed_agent_is_not_a_clean_end(self):
        streams = self.open_all(EVERY_WAY)
        self.agent.kill()
        self.assert_all_cut(streams, far_too=False)
        wait_until("the tunnel to go", lambda: not self.server.nodes()[NODE]["connected"])
        self.assert_dial_fails(self.address, 502, f"node {NODE}: no tunnel: the last one ended at")

    @by_each(*EVERY_WAY)
    def test_a_stalled_client_stalls_no_neighbour_and_resumes_intact(self, near, far):
        sent = self.stall(far)
        self.assert_reachable(self.server, self.target)
        far.finish()
        self.assertEqual(checksum(near.read_to_end()), checksum(sent))

    @by_each(EGRESS, CONNECT, FORWARD)
    def test_a_stalled_target_stalls_no_neighbour_and_resumes_intact(self, near, far):
        sent = self.stall(near)
        self.assert_reachable(self.server, self.target)
        near.finish()
        self.assertEqual(checksum(far.read_to_end()), checksum(sent))

    def test_a_stalled_stream_stalls_no_other_of_the_same_forward(self):
        _, far = map(self.enterContext, self.open(FORWARD))
        self.stall(far)
        self.assert_carries(*map(self.enterContext, self.open(FORWARD)))

    def test_a_failed_dial_names_its_cause_and_ends_no_other_stream(self):
        streams = self.open_all(EVERY_WAY)
        barred, shut = self.new_target().port, self.shut.port
        for target, status, cause in (
            (f"{NODE}:{barred}", 403, f"node {NODE}: its agent does not allow port {barred}"),
            (f"{NODE}:{shut}", 502, f"node {NODE}: dial 127.0.0.1:{shut}: connection refused"),
            (f"{NODE}:0", 400, "port 0 cannot be dialled"),
            (NODE, 400, f'"{NODE}" is not HOST:PORT'),
        ):
            with self.subTest(target=target):
                self.assert_dial_fails(target, status, cause)
        for near, far in streams.values():
            self.assert_carries(near, far)

    def test_forward_resets_a_connection_whose_dial_fails_and_says_why(self):
        log = self.directory / "forward.log"
        forward = self.start(Forward(self.server, f"{NODE}:{self.shut.port}", log))
        for count in (1, 2):
            with self.assertRaises(ConnectionResetError), forwarded(forward) as near:
                near.read_to_end()
            forward.wait_for_log(f"node {NODE}: dial .*: connection refused", count=count)

    def test_ended_streams_leave_nothing_behind(self):
        def close(near, far):
            near.finish()
            self.assertEqual(far.read_to_end(), b"")
            far.close()
            self.assertEqual(near.read_to_end(), b"")

        def reset_far(near, far):
            near.send(b"unread")
            far.reset()

        def reset_near(near, far):
            far.send(b"unread")
            near.reset()

        def nothing_is_left():
            extra = {each.name: descriptors(each) - most for each, most in baseline.items()}
            extra["streams"] = self.server.nodes()[NODE]["streams"]
            self.assertEqual({what: count for what, count in extra.items() if count > 0}, {})
            return True

        # Each forward dials the server when it is first used, and keeps that connection.
        baseline = {forward: descriptors(forward) + 1 for forward in map(self.forward, TWICE)}
        baseline[self.server] = descriptors(self.server) + len(TWICE)
        baseline[self.agent] = descriptors(self.agent)

        cases = list(itertools.product((EGRESS, FORWARD), (close, reset_far, reset_near), TWICE))
        for way, ending, turn in cases * 200:
            near, far = self.open(way, turn)
            with near, far:
                ending(near, far)
        for _ in range(600):
            with egress_socket(self.server) as cancelled:
                cancelled.send(connect_head(f"{NODE}:{self.unattended.port}"))
        self.assert_reachable(self.server, self.target)
        wait_until("the streams and their descriptors to go", nothing_is_left)
        self.assertEqual(self.agent.log().count("tunnel connected"), 1)

    def test_the_node_list_counts_open_streams(self):
        streams = self.open_all(EVERY_WAY)
        self.assertEqual(self.server.nodes()[NODE]["streams"], len(streams))

    def test_the_server_stops_cleanly_with_streams_open(self):
        streams = self.open_all(EVERY_WAY)
        self.stall(self.open_stream(self.server, self.target)[1])
        self.assertEqual(self.server.stop(), 0)
        self.assert_all_cut(streams)

    def test_the_agent_stops_cleanly_with_streams_open(self):
        streams = self.open_all(EVERY_WAY)
        self.stall(self.open_stream(self.server, self.target)[0])
        self.assertEqual(self.agent.stop(), 0)
        self.assert_all_cut(streams)

    def test_revoking_a_node_closes_its_tunnel(self):
        streams = self.open_all(EVERY_WAY)
        self.server.admin("node", "revoke", NODE)
        self.assert_all_cut(streams)
        self.agent.wait_for_log(f"node {NODE} is revoked")
        self.assert_dial_fails(self.address, 403, f"node {NODE} is revoked")


class OneLoopTest(StreamTests, LoopbackTest):
    threads = 1


class TwoLoopsTest(StreamTests, LoopbackTest):
    threads = 2
