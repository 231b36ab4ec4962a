"""What only Postern's own agent and commands do with a stream."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.e2e import dialers
from tests.e2e.findings import Findings
from tests.e2e.observe import Metrics
from tests.e2e.stream_support import (
    CONNECT,
    EGRESS,
    EVERY_WAY,
    FORWARD,
    GRPC,
    MIB,
    TLS,
    StreamTest,
    by_each,
    checksum,
    send_and_finish,
)
from tests.e2e.streams import forwarded
from tests.e2e.support import NODE
from tests.harness.postern import Forward
from tests.harness.wait import wait_until


class OneLoopTest(StreamTest):
    dialer_type, threads, ways = dialers.PosternAgent, 1, EVERY_WAY

    @by_each(CONNECT)
    def test_connect_says_that_it_was_cut(self, near, far):
        self.assert_carries(near, far)
        far.reset()
        with self.assertRaisesRegex(ConnectionError, "exit 1: postern: the connection was cut"):
            near.read_to_end()

    @by_each(CONNECT)
    def test_connect_delivers_all_its_input_to_a_slow_target_that_has_finished(self, near, far):
        far.finish()
        self.assertEqual(near.socket.recv(1), b"")
        upload, received = random.randbytes(5 * MIB), bytearray()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(send_and_finish, near, upload)
            while data := far.receive(64 * 1024):
                received += data
                time.sleep(0.01)
        self.assertEqual(checksum(received), checksum(upload))
        near.wait_for_success()

    def test_a_killed_forward_or_a_restarted_agent_leaves_every_end_a_reset(self):
        streams = self.open_all((FORWARD,))
        for _, turn in self.each((FORWARD,)):
            self.forward(turn).kill()
        self.assert_all_cut(streams)
        others = [way for way in EVERY_WAY if way != FORWARD]
        streams = self.open_all(others)
        self.dialer.agent.kill()
        self.dialer.agent.start()
        self.assert_all_cut(streams)

    def test_a_killed_server_leaves_its_clients_a_reset_and_the_targets_once_it_is_back(self):
        streams = self.open_all()
        self.server.kill()
        self.assert_all_cut(streams, far_too=False)
        self.server.start()
        for _, far in streams.values():
            self.assert_broken(far)

    def test_a_stalled_stream_stalls_no_other_of_the_same_forward(self):
        _, far = map(self.enterContext, self.open(FORWARD))
        self.stall(far)
        self.assert_carries(*map(self.enterContext, self.open(FORWARD)))

    def test_a_refused_dial_names_its_cause_and_ends_no_other_stream(self):
        streams = self.open_all()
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

    def test_forward_fails_no_dial_when_more_are_reset_than_one_http2_connection_allows(self):
        forward = self.start(Forward(self.server, self.address, self.directory / "forward.log"))

        def greet_all():
            for _ in dials:
                with self.target.accept() as far:
                    far.send(b"x")

        def dial_and_reset(_):
            with forwarded(forward) as near:
                self.assertEqual(near.read(1), b"x")
                near.reset()

        dials = range(1500)
        with ThreadPoolExecutor(17) as pool:
            pool.submit(greet_all)
            list(pool.map(dial_and_reset, dials))

    def test_a_dial_says_when_a_killed_agents_tunnel_ended(self):
        self.dialer.lose_tunnel()
        wait_until("the tunnel to go", lambda: not self.dialer.tunnel())
        self.assert_dial_fails(self.address, 502, f"node {NODE}: no tunnel: the last one ended at")

    def test_the_agent_stops_cleanly_with_streams_open(self):
        streams = self.open_all()
        self.stall(self.open_stream(self.server, self.target)[0])
        self.assertEqual(self.dialer.agent.stop(), 0)
        self.assert_all_cut(streams)
        wait_until("the tunnel to go", lambda: not self.dialer.tunnel())
        reason = self.server.nodes()[NODE]["reason"]
        self.assertRegex(reason, r"the agent is stopping; it has been away for \w+$")

    def test_revoking_a_node_closes_its_tunnel(self):
        streams = self.open_all()
        self.server.admin("node", "revoke", NODE)
        self.assert_all_cut(streams)
        self.dialer.agent.wait_for_log(f"node {NODE} is revoked")
        self.assert_dial_fails(self.address, 403, f"node {NODE} is revoked")


class TwoLoopsTest(OneLoopTest):
    threads = 2


class OutageTest(StreamTest):
    dialer_type, threads, ways = dialers.PosternAgentOnBadLink, 2, EVERY_WAY

    def cut_off(self):
        """Returns streams that were open when the link went."""
        streams = self.open_all()
        self.dialer.lose_tunnel()
        wait_until("the tunnel to go", lambda: not self.dialer.tunnel())
        return streams

    def assert_counted(self, resumed, lost):
        Metrics(self.admin).wait_for(resumed, "postern_streams_resumed_total")
        Metrics(self.admin).wait_for(lost, "postern_streams_lost_total")


class TwoLoopsOutageTest(OutageTest):
    def test_what_was_sent_in_an_outage_arrives_after_it_and_so_does_its_end(self):
        streams = self.cut_off()
        for near, far in streams.values():
            near.send(b"question")
            send_and_finish(far, b"answer")
        self.dialer.link.mend()
        for near, far in streams.values():
            self.assertEqual(far.read(8), b"question")
            self.assertEqual(near.read_to_end(), b"answer")
        self.assert_counted(resumed=len(streams), lost=0)

    def assert_ended_by(self, *command):
        streams = self.cut_off()
        self.server.admin("node", *command)
        self.assert_all_cut(streams, far_too=False)
        self.dialer.link.mend()  # The agent learns of it only now.
        for _, far in streams.values():
            self.assert_broken(far)
        self.assert_counted(resumed=0, lost=len(streams))
        self.dialer.agent.kill()

    def test_revoking_a_node_ends_its_detached_streams(self):
        self.assert_ended_by("revoke", NODE)

    def test_replacing_a_node_ends_its_detached_streams(self):
        self.assert_ended_by("replace", NODE, "--any")


class ShortTimeoutTest(OutageTest):
    server_options = ("--resume-timeout", "1s")

    def test_past_it_each_end_resets_its_own_side(self):
        streams = self.cut_off()
        self.assert_all_cut(streams)
        self.assert_counted(resumed=0, lost=len(streams))
        self.server.wait_for_log(f"lost a stream to node {NODE}: the stream had no tunnel for")


class NoResumptionTest(OutageTest):
    server_options = ("--resume-timeout", "0")

    def test_a_lost_tunnel_resets_both_ends_and_none_was_kept(self):
        self.assert_all_cut(self.cut_off())
        self.assert_counted(resumed=0, lost=0)


class TwoLoopsDetachedTest(OutageTest):
    def test_the_commands_tell_of_an_outage_and_of_its_end(self):
        streams = self.open_all((CONNECT, FORWARD))
        self.assert_carries(*map(self.enterContext, self.open(FORWARD)))
        self.dialer.lose_tunnel()
        waiting = f"waiting for node {NODE}: no tunnel: the last one ended"
        command, _ = streams[CONNECT, 0]
        self.assertIn(waiting, command.read_log_line())
        self.forward(0).wait_for_log(waiting)

        node, kept = self.server.nodes()[NODE], len(streams) + 1
        expected = {"connected": False, "streams": 0, "detached": True, "keptStreams": kept}
        self.assertEqual({key: node[key] for key in expected}, expected)
        table = self.server.admin("node", "list").stdout
        self.assertRegex(table, f"\n{NODE} +admitted +detached .* {kept} +- +- +0 +0 ")
        found = Findings(self, self.server.admin("doctor", NODE, "-o", "json", check=False))
        found.assert_broken("tunnel", f"is detached; .* streams kept: {kept}", "--resume-timeout")
        presence = self.admin.request("GET", "/postern/v1/nodes/shpo/presence")
        self.assert_status(presence, 404, "no node named shpo")

        self.dialer.link.mend()
        self.assertIn(f"node {NODE} is back", command.read_log_line())
        self.forward(0).wait_for_log(f"node {NODE} is back")
        self.assertEqual(self.forward(0).log().count("waiting for"), 1)
        wait_until("the count", lambda: self.server.nodes()[NODE]["resumedStreams"] >= kept)
        self.assertFalse(self.server.nodes()[NODE]["detached"])

    def test_a_new_dial_and_a_request_on_a_pooled_connection_fail_and_other_streams_wait(self):
        def ask(ways, request):
            streams = {(way, 0): tuple(map(self.enterContext, self.open(way))) for way in ways}
            for near, far in streams.values():
                near.send(request)
                self.assertEqual(far.read(len(request)), request)
            return streams

        head = b"GET / HTTP/1.1\r\nHost: pod\r\n"
        upgrades = ask((EGRESS, GRPC), head + b"Upgrade: websocket\r\n\r\n")
        administrators = ask((TLS, FORWARD), head + b"\r\n")
        pooled = ask((EGRESS, GRPC), head + b"\r\n")
        self.dialer.lose_tunnel()
        wait_until("the tunnel to go", lambda: not self.dialer.tunnel())
        self.assert_dial_fails(self.address, 502, f"node {NODE}: no tunnel: .* away for \\d")
        self.assert_all_cut(pooled, far_too=False)

        self.dialer.link.mend()
        for near, far in *upgrades.values(), *administrators.values():
            self.assert_carries(near, far)
