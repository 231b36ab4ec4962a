"""Streams through every kind of tunnel: their bytes, their ends, and what they leave behind.

What a test expects depends on the abilities that the tunnel declares, never on its kind.
"""

import itertools
import random
import re
from concurrent.futures import ThreadPoolExecutor

from tests.e2e import dialers
from tests.e2e.stream_support import (
    CONNECT,
    EGRESS,
    EVERY_WAY,
    FORWARD,
    GRPC,
    MIB,
    TLS,
    WAYS_THAT_HALF_CLOSE,
    StreamTest,
    by_each,
    checksum,
    descriptors,
    send_and_finish,
)
from tests.e2e.streams import Refused, connect_head, egress_socket
from tests.e2e.support import NODE
from tests.harness.postern import REPOSITORY, is_sanitized
from tests.harness.scenarios import long_scenarios_but
from tests.harness.wait import wait_until


def documented_abilities(via):
    """Those with a plain "Yes" in the manual's table."""
    manual = (REPOSITORY / "docs/reference/tunnels.md").read_text()
    column = re.findall(r"`(\w+)`", re.search(r"(?m)^\| \|.*", manual)[0]).index(via)
    rows = dict(re.findall(r"(?m)^\| `(\w+)`: [^|]*\| (.*) \|$", manual))
    assert rows.keys() == {"halfClose", "dialResult", "flowControl", "reset", "resume"}, rows
    return {ability for ability, cells in rows.items() if cells.split(" | ")[column] == "Yes"}


class StreamTests:
    rounds = 20  # Of each way to end a stream.

    def test_the_node_list_gives_the_manuals_abilities_and_counts_open_streams(self):
        self.assertEqual(self.abilities, documented_abilities(self.dialer.via))
        self.wait_for_streams(0)
        streams = self.open_all()
        tunnel = self.dialer.tunnel()
        self.assertEqual(tunnel["streams"], len(streams))
        self.assertLessEqual({"protocol", "from", "since", "roundTripMicroseconds"}, tunnel.keys())
        self.assertIn(self.dialer.via, self.server.admin("node", "list").stdout.lower())

    @by_each(*EVERY_WAY)
    def test_bulk_data_crosses_intact_both_ways_at_once(self, near, far):
        size = (3 if is_sanitized() else 8) * MIB  # Past every first window, and a pause.
        up, down = random.randbytes(size + 1), random.randbytes(size + 3)
        with ThreadPoolExecutor(3) as pool:
            sending = [pool.submit(near.send, up), pool.submit(far.send, down)]
            downloaded = pool.submit(near.read, len(down))
            self.assertEqual(checksum(far.read(len(up))), checksum(up))
            self.assertEqual(checksum(downloaded.result()), checksum(down))
            for sender in sending:
                sender.result()

    def test_many_streams_at_once_keep_their_bytes_apart(self):
        def exchange(ends):
            for sender, receiver in (ends, ends[::-1]) * 2:
                data = random.randbytes(random.randrange(1, 40_000))
                sender.send(data)
                self.assertEqual(checksum(receiver.read(len(data))), checksum(data))

        ways = [EGRESS, GRPC] * 50
        streams = [tuple(map(self.enterContext, self.open(way))) for way in ways]
        with ThreadPoolExecutor(len(streams)) as pool:
            list(pool.map(exchange, streams))

    def test_bytes_sent_with_the_connect_head_are_delivered(self):
        early = b"GET / HTTP/1.1\r\n\r\n" + random.randbytes(20_000)
        for way, _ in self.each((EGRESS, TLS)):
            with self.subTest(way=way), self.ask(way, self.address, early) as near:
                with self.target.accept() as far:
                    self.assertEqual(checksum(far.read(len(early))), checksum(early))
                    self.assert_carries(near, far)

    def test_a_client_that_has_finished_still_hears_the_answer(self):
        streams = self.open_all(WAYS_THAT_HALF_CLOSE).values()
        for near, far in streams:
            send_and_finish(near, b"question")
            if "halfClose" in self.abilities:
                self.assertEqual(far.read_to_end(), b"question")
            else:
                self.assertEqual(far.read(8), b"question")
            send_and_finish(far, b"answer")
            self.assertEqual(near.read_to_end(), b"answer")
        self.wait_for_streams(0)

    def test_a_target_that_has_finished_hears_the_client_only_with_half_close(self):
        for near, far in self.open_all((EGRESS, TLS, FORWARD)).values():
            send_and_finish(far, b"greeting")
            self.assertEqual(near.read_to_end(), b"greeting")
            if "halfClose" in self.abilities:
                send_and_finish(near, b"reply")
                self.assertEqual(far.read_to_end(), b"reply")
            elif self.agent_is_posterns():
                self.assertRaises(ConnectionResetError, far.read_to_end)
            else:
                self.assert_broken(far)
        self.wait_for_streams(0)

    @by_each(*EVERY_WAY)
    def test_a_target_that_answers_and_closes_ends_the_stream_cleanly(self, near, far):
        answer = random.randbytes(MIB)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: (far.send(answer), far.close()))
            self.assertEqual(checksum(near.read_to_end()), checksum(answer))

    @by_each(GRPC)
    def test_a_grpc_client_that_closes_ends_both_ways_after_its_bytes(self, near, far):
        request = random.randbytes(MIB)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(send_and_finish, near, request)
            self.assertEqual(checksum(far.read_to_end()), checksum(request))
        self.assertEqual(near.read_to_end(), b"")
        self.wait_for_streams(0)

    @by_each(GRPC)
    def test_a_grpc_client_is_cut_off_by_a_target_that_has_finished(self, near, far):
        send_and_finish(far, b"greeting")
        self.assertEqual(near.read_to_end(), b"greeting")
        self.assert_broken(far)

    @by_each(*EVERY_WAY)
    def test_a_target_that_resets_ends_the_stream(self, near, far):
        self.assert_carries(near, far)
        far.reset()
        self.assert_broken(near)

    @by_each(GRPC, TLS, FORWARD)
    def test_a_client_that_resets_ends_the_stream(self, near, far):
        self.assert_carries(near, far)
        near.reset()
        self.assert_broken(far)

    def test_a_lost_tunnel_is_not_a_clean_end(self):
        streams = self.open_all()
        self.dialer.lose_tunnel()
        wait_until("the tunnel to go", lambda: not self.dialer.tunnel())
        for way, _ in self.each((EGRESS, GRPC, TLS)):
            self.assertRaises(Refused, self.ask, way, self.address)
        if "resume" in self.abilities:
            self.dialer.agent.start()  # Until then, it looks like an outage.
        self.assert_all_cut(streams, far_too=False)

    @by_each(*EVERY_WAY)
    def test_a_stalled_client_stalls_no_neighbour_and_resumes_intact(self, near, far):
        sent = self.stall(far)
        self.assert_reachable(self.server, self.target)
        far.finish()
        self.assertEqual(checksum(near.read_to_end()), checksum(sent))

    def test_an_answer_waits_whole_for_a_stalled_client_after_the_target_has_closed(self):
        # For one size or another, the close arrives while each layer on the way holds the tail.
        for size in MIB // 2, MIB, 3 * MIB // 2, 2 * MIB, 3 * MIB:
            near, far = self.open_stream(self.server, self.target)
            if "halfClose" in self.abilities:
                near.finish()
                self.assertEqual(far.read_to_end(), b"")
            sent = self.stall(far, size)
            far.close()
            self.assert_reachable(self.server, self.target)
            self.assertEqual(checksum(near.read_to_end()), checksum(sent))

    @by_each(EGRESS, GRPC, CONNECT, FORWARD)
    def test_a_stalled_target_stalls_no_neighbour_and_resumes_intact(self, near, far):
        sent = self.stall(near)
        self.assert_reachable(self.server, self.target)
        if "halfClose" in self.abilities:
            near.finish()
            self.assertEqual(checksum(far.read_to_end()), checksum(sent))
        else:
            self.assertEqual(checksum(far.read(len(sent))), checksum(sent))

    def test_a_failed_dial_names_its_cause_and_ends_no_other_stream(self):
        streams = self.open_all()
        shut, cause = f"{NODE}:{self.shut.port}", ".*[Cc]onnection refused"
        if "dialResult" in self.abilities:
            self.assert_dial_fails(shut, 502, cause)
        else:
            for way, _ in self.each((GRPC, TLS)):
                with self.subTest(way=way):
                    self.assert_cut_at_once(way, shut)
        self.server.wait_for_log(cause)
        for near, far in streams.values():
            self.assert_carries(near, far)
        self.wait_for_streams(len(streams))

    def test_ended_streams_leave_nothing_behind(self):
        def close(near, far):
            near.finish()
            if "halfClose" in self.abilities:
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
            extra = {each.name: descriptors(each.pid) - most for each, most in baseline.items()}
            self.assertEqual({what: count for what, count in extra.items() if count > 0}, {})
            return True

        # Each forward dials the server when it is first used, and keeps that connection.
        forwards = [self.forward(turn) for _, turn in self.each((FORWARD,))]
        baseline = {forward: descriptors(forward.pid) + 1 for forward in forwards}
        baseline[self.server] = descriptors(self.server.pid) + len(forwards)
        if self.dialer.agent:
            baseline[self.dialer.agent] = descriptors(self.dialer.agent.pid)
        origin = [self.dialer.tunnel()[field] for field in ("from", "since")]

        # One leaked descriptor shows. Many rounds find rare races, but are slow if sanitized.
        rounds = 10 if is_sanitized() else self.rounds
        ways = self.each((EGRESS, GRPC, FORWARD))
        cases = list(itertools.product(ways, (close, reset_far, reset_near)))
        for (way, turn), ending in cases * rounds:
            near, far = self.open(way, turn)
            with near, far:
                ending(near, far)
        for _ in range(3 * rounds):
            with egress_socket(self.server) as cancelled:
                cancelled.send(connect_head(f"{NODE}:{self.unattended.port}"))
        self.assert_reachable(self.server, self.target)
        if "halfClose" in self.abilities and "reset" not in self.abilities:
            # A client that left may pass for one that only finished, until its target closes.
            self.unattended.close()
        self.wait_for_streams(0)
        wait_until("their descriptors to go", nothing_is_left)
        self.assertEqual([self.dialer.tunnel()[field] for field in ("from", "since")], origin)

    def test_the_server_stops_cleanly_with_streams_open(self):
        streams = self.open_all()
        self.stall(self.open_stream(self.server, self.target)[1])
        self.assertEqual(self.server.stop(), 0)
        self.assert_all_cut(streams)


# What CI keeps of a protocol's second class.
ESSENTIALS = ("bulk_data", "a_target_that_resets", "a_lost_tunnel", "stops_cleanly")


class PosternOneLoopTest(StreamTests, StreamTest):
    dialer_type, threads, ways, rounds = dialers.PosternAgent, 1, EVERY_WAY, 200


class PosternTwoLoopsTest(PosternOneLoopTest):
    threads = 2


@long_scenarios_but(*ESSENTIALS, "stalled_client_stalls")
class RemotedialerOneLoopTest(StreamTests, StreamTest):
    """v0.2 has no Pause, so the two classes differ in more than their loops."""

    dialer_type, threads = dialers.OldRemotedialer, 1


class RemotedialerTwoLoopsTest(StreamTests, StreamTest):
    dialer_type, threads = dialers.Remotedialer, 2


class PosternOnRemotedialerTest(StreamTests, StreamTest):
    dialer_type, threads = dialers.PosternAgentOnRemotedialer, 1


class KonnectivityOneLoopTest(StreamTests, StreamTest):
    dialer_type, threads = dialers.Konnectivity, 1


@long_scenarios_but(*ESSENTIALS)
class KonnectivityTwoLoopsTest(KonnectivityOneLoopTest):
    threads = 2


class SshOneLoopTest(StreamTests, StreamTest):
    dialer_type, threads = dialers.Ssh, 1


@long_scenarios_but(*ESSENTIALS)
class SshTwoLoopsTest(SshOneLoopTest):
    threads = 2
