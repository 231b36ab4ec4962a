"""remotedialer, message by message, as the manual promises it.

See docs/reference/compatibility.md and docs/reference/tunnels.md.
"""

import random
from contextlib import closing, suppress

from tests.e2e.applicant import Applicant, basic
from tests.e2e.dialers import kubelet_of
from tests.e2e.stream_support import MIB, checksum
from tests.e2e.streams import Refused, TlsEnd, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.e2e.tunnel import by_hand
from tests.harness.certificates import Authority
from tests.harness.wait import wait_until
from tests.peers import websocket
from tests.peers.remotedialer import (
    ADD_CLIENT,
    CLEAN_END,
    CONNECT,
    DATA,
    ERROR,
    PAUSE,
    REMOVE_CLIENT,
    RESUME,
    SYNC,
    Message,
    Tunnel,
)
from tests.peers.websocket import BINARY, frame

KIB = 1024
ALLOWED_PORT = 8022
UNKNOWN = 1 << 40  # No stream's id.


class RemotedialerTest(by_hand.ByHand):
    def setUp(self):
        super().setUp()
        # These tests count the bytes under way, and a stream that crosses loops has one more queue.
        self.server = self.start_server("--remotedialer-allow", ALLOWED_PORT, "--threads", 1)
        self.kubelet = kubelet_of(self, self.server)
        self.tunnel = self.new_tunnel()

    def new_tunnel(self):
        def origin():
            return self.server.nodes()[NODE].get("from")

        before, tunnel = origin(), self.enterContext(closing(Tunnel(self.kubelet)))
        wait_until("the new tunnel", lambda: origin() not in (None, before))
        return tunnel

    def accept_dial(self):
        return self.tunnel.next(CONNECT).stream

    def end_stream(self, stream):
        self.tunnel.send(ERROR, stream, CLEAN_END)

    def next_closed(self):
        return self.tunnel.next(ERROR).stream

    def assert_dropped(self, tunnel):
        with self.assertRaises(ConnectionError):
            tunnel.next(SYNC)  # Which no server sends.


class CapsTest(RemotedialerTest, by_hand.WithNoFlowControl):
    """The test ignores every Pause, as v0.2 does."""


class HandshakeTest(RemotedialerTest):
    def test_only_a_kubelet_may_open_a_tunnel(self):
        stranger = Authority.create(self.directory, "stranger").issue(
            self.directory / "forged.pem", f"/O=system:nodes/CN=system:node:{NODE}"
        )
        nobody = client_of(self.server)
        for client, headers, status in (
            (nobody, {}, 403),
            (nobody, basic(self.server.token), 403),
            (self.administrator(self.server), {}, 403),
            (client_of(self.server, stranger), {}, 401),
        ):
            with self.subTest(status=status), self.assertRaisesRegex(Refused, f"^{status} "):
                Tunnel(client, changes=headers)
        self.assert_delivers(*self.open())

    def test_a_kubelet_whose_certificate_is_from_before_postern_is_recorded_by_its_tunnel(self):
        subject = "/O=system:nodes/CN=system:node:veteran"
        certificate = client_ca(self.server).issue(self.directory / "veteran.pem", subject)
        with closing(Tunnel(client_of(self.server, certificate))):
            wait_until("the tunnel", lambda: self.server.nodes()["veteran"]["connected"])
        wait_until("it to end", lambda: not self.server.nodes()["veteran"]["connected"])
        self.assertEqual(self.server.nodes()["veteran"]["state"], "admitted")

    def test_anything_but_a_websocket_upgrade_gets_400(self):
        for name, value in (
            ("Upgrade", ""),
            ("Upgrade", "SPDY/3.1"),
            ("Connection", "keep-alive"),
            ("Sec-WebSocket-Key", ""),
            ("Sec-WebSocket-Version", "8"),
        ):
            with self.subTest(name=name, value=value), self.assertRaisesRegex(Refused, "^400 "):
                Tunnel(self.kubelet, changes={name: value})
        self.assert_delivers(*self.open())

    def test_k8e_tunnels_on_its_own_path(self):
        server = self.start_server("--program", "k8e", name="k8e")
        kubelet = client_of(server, Applicant(server, self.directory, program="k8e").obtain())
        with closing(Tunnel(kubelet, "k8e")):
            wait_until("the tunnel", lambda: server.nodes()[NODE].get("via") == "remotedialer")
        self.assertRaises(Refused, Tunnel, kubelet, "k3s")

    def test_new_streams_take_the_newest_tunnel_and_old_ones_go_on(self):
        older, old_stream = self.tunnel, self.open()
        self.tunnel = newer = self.new_tunnel()
        self.assert_delivers(*self.open())
        self.tunnel = older
        self.assert_delivers(*old_stream)

        origin = self.server.nodes()[NODE]["from"]
        newer.close()
        wait_until("the older tunnel", lambda: self.server.nodes()[NODE]["from"] != origin)
        self.assert_delivers(*self.open())

    def test_revoking_a_node_closes_its_tunnel_and_bars_another(self):
        near, _ = self.open()
        self.server.admin("node", "revoke", NODE)
        self.assert_dropped(self.tunnel)
        self.assertRaises(ConnectionError, near.read_to_end)
        with self.assertRaisesRegex(Refused, f"^40[13] .*node {NODE} is revoked"):
            Tunnel(self.kubelet)


class DialTest(RemotedialerTest):
    def ask(self, port):
        return self.enterContext(connect(egress_socket(self.server), f"{NODE}:{port}"))

    def test_only_dials_that_a_stock_agent_allows_are_sent(self):
        for port in 22, 10248, 10251, ALLOWED_PORT + 1:
            with self.subTest(port=port), self.assertRaisesRegex(Refused, f"^403 .*{port}"):
                self.ask(port)
        self.assertEqual(self.tunnel.settle(), [])
        for port in 10250, 10010, ALLOWED_PORT:
            self.ask(port)
            dial = self.tunnel.next()
            self.assertEqual((dial.kind, dial.payload), (CONNECT, b"tcp/127.0.0.1:%d" % port))
            self.assertGreater(dial.deadline, 0, "v0.2 takes it as the time that it may dial for")

    def test_an_agent_cannot_make_the_server_dial(self):
        target = self.new_target()
        self.tunnel.send(CONNECT, 1, b"tcp/127.0.0.1:%d" % target.port)
        with suppress(ConnectionError):  # A k3s server, too, drops the tunnel.
            self.assertEqual(self.tunnel.next()[:2], (ERROR, 1))
        self.assertFalse(target.was_dialled())

    def test_an_agents_error_is_a_cut_and_is_logged(self):
        near = self.enterContext(connect(TlsEnd(self.administrator(self.server)), by_hand.KUBELET))
        stream = self.accept_dial()
        self.tunnel.send(ERROR, stream, b"dial tcp: no route to the moon")
        self.end_stream(stream)
        self.assertRaises(ConnectionError, near.read_to_end)
        self.server.wait_for_log(f"{NODE}.*no route to the moon")

    def test_an_agents_error_cannot_forge_a_line_of_the_log(self):
        near, stream = self.open()
        self.tunnel.send(ERROR, stream, b"broken\nforged \xff\x1b[2J" + b"!" * 10_000)
        self.assertRaises(ConnectionError, near.read_to_end)
        self.server.wait_for_log("broken")
        self.assertNotRegex(self.server.log(), "\nforged|\x1b|!{1000}")

    def test_errors_after_a_clean_end_take_nothing_from_the_reader(self):
        (near, stream), data = self.open(), random.randbytes(MIB)
        self.tunnel.send_data(stream, data)
        for text in CLEAN_END, CLEAN_END, b"io: read/write on closed pipe":
            self.tunnel.send(ERROR, stream, text)
        self.tunnel.settle()
        self.assertEqual(checksum(near.read_to_end()), checksum(data))


class FramingTest(RemotedialerTest):
    def test_a_message_may_be_cut_anywhere_and_have_pings_inside(self):
        (near, stream), data = self.open(), random.randbytes(300)
        for size in 1, 2, 7, 125, 126:
            for fragment in websocket.fragments(Message(DATA, stream, data).encode(), size):
                self.tunnel.socket.send(fragment, frame(websocket.PING))
            self.assertEqual(near.read(len(data)), data)

    def test_a_message_may_be_larger_than_stock_ones(self):
        (near, stream), data = self.open(), random.randbytes(100 * KIB)
        self.tunnel.socket.send(frame(BINARY, Message(DATA, stream, data).encode()))
        self.assertEqual(checksum(near.read(len(data))), checksum(data))

    def test_a_ping_is_answered_with_its_payload(self):
        for payload in b"", b"p" * 125:
            self.tunnel.socket.send(frame(websocket.PING, payload))
            self.assertEqual(self.tunnel.socket.receive(), (websocket.PONG, payload))

    def test_what_means_nothing_is_ignored(self):
        near, stream = self.open()
        for message in (
            (99, stream, b"from the future"),
            (DATA, stream, b""),
            (ERROR, UNKNOWN, CLEAN_END),
            (PAUSE, UNKNOWN),
            (RESUME, UNKNOWN),
            (RESUME, stream),
            (ADD_CLIENT, 0, b"rack/1"),
            (REMOVE_CLIENT, 0, b"rack/2"),
        ):
            self.tunnel.send(*message)
        self.assertEqual(self.tunnel.settle(), [])
        self.assert_delivers(near, stream)
        self.assertEqual(list(self.server.nodes()), [NODE])

    def test_data_for_an_unknown_stream_is_answered_with_an_error(self):
        self.tunnel.send(DATA, UNKNOWN, b"stray")
        self.assertEqual(self.tunnel.next()[:2], (ERROR, UNKNOWN))

    def test_a_message_that_is_not_data_may_have_256_kib(self):
        near, stream = self.open()
        self.tunnel.send(ERROR, UNKNOWN, bytes(256 * KIB))
        self.assert_delivers(near, stream)
        with suppress(ConnectionError):
            self.tunnel.send(ERROR, UNKNOWN, bytes(256 * KIB + 1))
        self.server.wait_for_log("disconnected: .*not data has more than 262144 bytes")
        self.assertRaises(ConnectionError, near.read_to_end)
        self.tunnel = self.new_tunnel()
        self.assert_delivers(*self.open())

    def test_malformed_input_ends_that_tunnel_and_cuts_its_streams(self):
        valid = Message(PAUSE, UNKNOWN).encode()
        for what, broken in {
            "text": frame(websocket.TEXT, b"hello"),
            "an empty message": frame(BINARY),
            "a short header": frame(BINARY, valid[:-1]),
            "an endless integer": frame(BINARY, b"\xff" * 40),
            "a ragged sync": frame(BINARY, Message(SYNC, 0, b"7 bytes").encode()),
            "no mask": frame(BINARY, valid, masked=False),
            "a reserved bit": frame(BINARY | 0x40, valid),
            "an unknown opcode": frame(3, valid),
            "a stray continuation": frame(websocket.CONTINUATION, valid),
            "a message inside another": frame(BINARY, valid, final=False) + frame(BINARY, valid),
            "a long ping": frame(websocket.PING, bytes(126)),
            "a ping in pieces": frame(websocket.PING, final=False),
            "a close": frame(websocket.CLOSE, (1000).to_bytes(2)),
        }.items():
            with self.subTest(what):
                self.tunnel = self.new_tunnel()
                near, _ = self.open()
                self.tunnel.socket.send(broken)
                self.assert_dropped(self.tunnel)
                self.assertRaises(ConnectionError, near.read_to_end)
                self.tunnel.close()


class PauseTest(RemotedialerTest):
    def replies_to(self, stream, size):
        self.tunnel.send_data(stream, bytes(size))
        return {message.kind for message in self.tunnel.settle() if message.stream == stream}

    def test_a_stream_is_paused_at_1_mib_again_while_data_comes_and_resumed_when_read(self):
        near, stream = self.open()
        self.assertEqual(self.replies_to(stream, 900 * KIB), set())
        self.assertEqual(self.replies_to(stream, 900 * KIB), {PAUSE})
        self.assertEqual(self.replies_to(stream, 900 * KIB), {PAUSE})
        near.read(1500 * KIB)
        self.assertEqual(self.tunnel.settle(), [])
        near.read(1200 * KIB)
        self.assertEqual(self.tunnel.next()[:2], (RESUME, stream))

    def test_streams_are_paused_sooner_once_their_tunnel_holds_16_mib(self):
        for _ in range(3):
            self.replies_to(self.open()[1], 7 * MIB)
        self.assertIn(PAUSE, self.replies_to(self.open()[1], 900 * KIB))

    def test_a_paused_stream_is_resumed_before_it_is_closed(self):
        # Otherwise a stock agent's writer waits for ever.
        near, stream = self.open()
        self.assertEqual(self.replies_to(stream, 2 * MIB), {PAUSE})
        near.close()
        self.assertEqual([self.tunnel.next().kind for _ in range(2)], [RESUME, ERROR])

    def test_the_agents_pause_holds_back_that_stream_alone(self):
        (near, stream), (neighbour, other) = self.open(), self.open()
        self.tunnel.send(PAUSE, stream)
        self.tunnel.settle()
        near.send(b"held")
        for _ in range(20):
            neighbour.send(b"free")
            self.assertEqual(self.tunnel.next()[:3], (DATA, other, b"free"))
        self.tunnel.send(RESUME, stream)
        # A stock agent's own writer sleeps until that answer.
        replies = {self.tunnel.next()[:3] for _ in range(2)}
        self.assertEqual(replies, {(RESUME, stream, b""), (DATA, stream, b"held")})

    def test_a_pause_that_crosses_the_servers_resume_is_ignored(self):
        # A stock agent forgets it at that resume, and so would never lift it.
        near, stream = self.open()
        self.assertEqual(self.replies_to(stream, 2 * MIB), {PAUSE})
        near.read(2 * MIB)
        self.tunnel.send(PAUSE, stream)
        self.assertEqual([message[:2] for message in self.tunnel.settle()], [(RESUME, stream)])
        near.send(b"free")
        self.assertEqual(self.tunnel.next()[:3], (DATA, stream, b"free"))


class SyncTest(RemotedialerTest):
    """session_test.cc has what becomes of an older stream."""

    def test_a_young_stream_is_not_cut_though_the_agent_does_not_list_it(self):
        stream = self.open()
        self.tunnel.sync([UNKNOWN])
        self.assert_delivers(*stream)


class PosternAgentTest(LoopbackTest):
    def test_a_dial_that_its_rules_refuse_ends_that_stream_alone(self):
        allowed, barred = self.new_target(), self.new_target()
        server = self.start_server("--remotedialer-allow", f"{allowed.port},{barred.port}")
        self.join(server, "--tunnel", "remotedialer", "--allow", allowed.port)
        stream = self.open_stream(server, allowed)
        with connect(TlsEnd(self.administrator(server)), f"{NODE}:{barred.port}") as near:
            self.assertRaises(ConnectionError, near.read_to_end)
        server.wait_for_log(f"does not allow port {barred.port}")
        self.assertFalse(barred.was_dialled())
        self.assert_carries(*stream)

    def test_it_comes_back_after_a_restart_of_the_server_and_says_when_it_stops(self):
        target = self.new_target()
        server = self.start_server("--remotedialer-allow", target.port)
        agent = self.join(server, "--tunnel", "remotedialer", "--allow", target.port)
        server.restart()
        wait_until("the tunnel", lambda: server.nodes()[NODE].get("via") == "remotedialer")
        self.assert_reachable(server, target)
        agent.stop()
        server.wait_for_log(f"node {NODE} disconnected: the peer hung up: the agent is stopping")

    def test_it_refuses_labels_and_taints(self):
        server = self.start_server()
        options = ("--token-file", server.token_file, "--tunnel", "remotedialer")
        for option, value in ("--node-label", "site=north"), ("--node-taint", "site:NoSchedule"):
            self.assert_refused(self.run_agent(server, *options, option, value), option)
