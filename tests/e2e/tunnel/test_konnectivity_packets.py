"""Konnectivity, packet by packet: on the agents' side, and on the API server's."""

from contextlib import closing

from tests.e2e.dialers import AGENT_USER, konnectivity_user
from tests.e2e.stream_support import by_grpc
from tests.e2e.streams import Refused, TlsEnd, connect_head, egress_socket
from tests.e2e.support import NODE
from tests.e2e.tunnel import by_hand
from tests.e2e.tunnel.by_hand import KUBELET
from tests.harness.wait import wait_until
from tests.peers.grpc import Call, framed
from tests.peers.konnectivity import PROXY, Tunnel, metadata
from tests.peers.packets import (
    CLOSE_REQ,
    CLOSE_RSP,
    DATA,
    DIAL_CLS,
    DIAL_REQ,
    DIAL_RSP,
    Packet,
    PacketCall,
    field,
)

UNKNOWN = 1 << 40  # No stream's id.
DIAL = Packet(DIAL_REQ, protocol="tcp", address=KUBELET, random=(1 << 63) - 1)

MALFORMED = {
    "compressed": b"\1" + framed(Packet(DATA, UNKNOWN, b"data").encode())[1:],
    "too long": b"\0\xff\xff\xff\xff",
    "cut short": framed(Packet(DATA, UNKNOWN, b"data").encode()[:-1]),
    "an endless integer": framed(b"\x08" + b"\xff" * 20),
    "no such wire type": framed(b"\x0f\x00"),
}


class PacketTest(by_hand.ByHand):
    def setUp(self):
        super().setUp()
        self.server = self.start_server("--konnectivity-agent", AGENT_USER)
        self.user = konnectivity_user(self, self.server)
        self.tunnel = self.new_tunnel()

    def new_tunnel(self, name="agent"):
        tunnel = self.enterContext(closing(Tunnel(self.user, metadata(name, f"host={NODE}"))))
        self.wait_for_agent(name)
        return tunnel

    def wait_for_agent(self, name):
        def listed():
            agents = self.server.poll_json("node", "list")["konnectivityAgents"]
            return name in [agent["id"] for agent in agents]

        wait_until("the agent", listed)

    def accept_dial(self):
        return self.answer(self.tunnel.next(DIAL_REQ))

    def answer(self, request):
        stream = self.tunnel.new_stream()
        self.tunnel.send_packets(Packet(DIAL_RSP, stream, random=request.random))
        return stream

    def end_stream(self, stream):
        self.tunnel.send_packets(Packet(CLOSE_RSP, stream))

    def next_closed(self):
        return self.tunnel.next(CLOSE_REQ).stream

    def assert_ended(self, call):
        with self.assertRaises(ConnectionError):
            call.next(DIAL_CLS + 100)  # No such packet comes.


class CapsTest(PacketTest, by_hand.WithNoFlowControl):
    pass


class AgentSideTest(PacketTest):
    def ask(self):
        """Returns the caller, who has no answer yet, and what the agent is asked."""
        near = self.enterContext(egress_socket(self.server))
        near.send(connect_head(KUBELET))
        return near, self.tunnel.next(DIAL_REQ)

    def test_a_dial_that_hangs_holds_up_no_other(self):
        slow, request = self.ask()
        self.assertEqual((request.protocol, request.address), ("tcp", KUBELET))
        self.assert_delivers(*self.open())
        stream = self.answer(request)
        self.assertRegex(slow.read_head(), "^HTTP/1.1 200 ")
        self.assert_delivers(slow, stream)

    def test_a_dial_that_nobody_waits_for_is_closed(self):
        self.tunnel.send_packets(Packet(DIAL_RSP, 7, random=12345))
        self.assertEqual(self.next_closed(), 7)

    def test_an_agents_error_cannot_forge_a_header(self):
        near, request = self.ask()
        error = "no route\r\nForged: yes\r\n"
        self.tunnel.send_packets(Packet(DIAL_RSP, error=error, random=request.random))
        head = near.read_head()
        self.assertRegex(head, "^HTTP/1.1 502 .*no route")
        self.assertNotIn("\nForged", head + self.server.log())

    def test_a_dial_fails_when_its_agent_goes(self):
        near, _ = self.ask()
        self.tunnel.close()
        self.assertRegex(near.read_head(), "^HTTP/1.1 502 ")

    def test_an_agent_cannot_touch_anothers_dials_or_streams(self):
        (near, stream), (waiting, request) = self.open(), self.ask()
        rival = self.new_tunnel("rival")
        rival.send_packets(
            Packet(DIAL_RSP, UNKNOWN, random=request.random),
            Packet(DATA, stream, b"forged"),
            Packet(CLOSE_RSP, stream),
            Packet(DATA, UNKNOWN + 1, b"last"),
        )
        self.assertEqual([rival.next().stream for _ in range(3)], [UNKNOWN, stream, UNKNOWN + 1])
        self.assert_delivers(near, stream)
        answered = self.answer(request)
        self.assertRegex(waiting.read_head(), "^HTTP/1.1 200 ")
        self.assert_delivers(waiting, answered)

    def test_an_id_that_is_in_use_is_not_given_to_a_second_stream(self):
        (_, stream), (second, request) = self.open(), self.ask()
        self.tunnel.send_packets(Packet(DIAL_RSP, stream, random=request.random))
        self.assertRegex(second.read_head(), "^HTTP/1.1 502 ")

    def test_an_agent_cannot_make_the_server_dial(self):
        target = self.new_target()
        self.tunnel.send_packets(DIAL._replace(address=f"127.0.0.1:{target.port}"))
        self.assert_delivers(*self.open())
        self.assertFalse(target.was_dialled())

    def test_what_means_nothing_is_ignored(self):
        near, stream = self.open()
        self.tunnel.send_packets(Packet(DATA, stream), Packet(CLOSE_RSP, UNKNOWN))
        self.tunnel.send(framed(field(1, 99) + field(40, b"from the future")))
        self.tunnel.send(framed(field(41, 5) + Packet(DATA, stream, b"kept").encode()))
        self.assertEqual(near.read(4), b"kept")

    def test_a_packet_may_be_cut_anywhere(self):
        near, stream = self.open()
        for byte in framed(Packet(DATA, stream, b"in pieces").encode()):
            self.tunnel.send(bytes([byte]))
        self.assertEqual(near.read(9), b"in pieces")

    def test_malformed_input_ends_that_tunnel_and_cuts_its_streams(self):
        for number, (what, broken) in enumerate(MALFORMED.items()):
            with self.subTest(what):
                near, _ = self.open()
                self.tunnel.send(broken)
                self.assert_ended(self.tunnel)
                self.assertRaises(ConnectionError, near.read_to_end)
            self.tunnel.close()
            self.tunnel = self.new_tunnel(f"agent-{number}")

    def test_an_agent_that_ends_its_call_cuts_its_streams(self):
        near, _ = self.open()
        self.tunnel.finish()
        self.assertRaises(ConnectionError, near.read_to_end)


class FrontEndTest(PacketTest):
    def call(self, method=PROXY):
        return self.enterContext(closing(PacketCall(egress_socket(self.server), "http", method)))

    def test_a_close_is_answered_and_the_call_ends_well(self):
        near, stream = self.open()
        near.finish()
        self.assertEqual(near.call.next(), Packet(CLOSE_RSP, near.stream))
        self.assertEqual(self.next_closed(), stream)
        near.call.finish()
        self.assertIsNone(near.call.receive())
        headers, trailers = map(dict, near.call.blocks)
        self.assertEqual((headers[":status"], headers["content-type"]), ("200", "application/grpc"))
        self.assertEqual(trailers["grpc-status"], "0")

    def test_the_cause_of_a_failed_dial_is_in_its_answer(self):
        for target, cause in (
            ("nowhere:80", "no node is named nowhere"),
            (f"{NODE}:0", "port 0 cannot be dialled"),
            (NODE, "is not HOST:PORT"),
            ("caf\u00e9" * 200, "is not HOST:PORT"),
        ):
            with self.subTest(target[:20]), self.assertRaisesRegex(Refused, cause):
                by_grpc(self.server, target)

    def test_only_tcp_is_dialled(self):
        call = self.call()
        call.send_packets(DIAL._replace(protocol="udp"))
        answer = call.next()
        self.assertEqual((answer.kind, answer.random), (DIAL_RSP, DIAL.random))
        self.assertRegex(answer.error, "udp|tcp")

    def test_the_cause_of_a_cut_is_in_the_close(self):
        near, _ = self.open()
        self.tunnel.close()
        packet = near.call.next()
        self.assertEqual((packet.kind, packet.stream), (CLOSE_RSP, near.stream))
        self.assertRegex(packet.error, "tunnel|agent")

    def test_a_dial_that_is_given_up_is_closed_at_the_agent(self):
        for give_up in lambda call: call.send_packets(DIAL._replace(kind=DIAL_CLS)), Call.close:
            call = self.call()
            call.send_packets(DIAL)
            request = self.tunnel.next(DIAL_REQ)
            give_up(call)
            self.assertEqual(self.answer(request), self.next_closed())

    def test_a_call_carries_one_dial(self):
        near, stream = self.open()
        near.call.send_packets(DIAL)
        near.finish()
        self.assertEqual(self.tunnel.next()[:2], (CLOSE_REQ, stream))

    def test_malformed_input_ends_that_call_alone(self):
        neighbour = self.open()
        for what, broken in MALFORMED.items():
            with self.subTest(what):
                call = self.call()
                call.send(broken)
                self.assert_ended(call)
                near, stream = self.open()
                near.call.send(broken)
                self.assertEqual(self.next_closed(), stream)
        self.assert_delivers(*neighbour)

    def test_each_service_is_on_its_own_side(self):
        calls = [self.call("/AgentService/Connect")]
        for client in self.user, self.administrator(self.server):
            on_the_port = PacketCall(TlsEnd(client, "h2"), "https", PROXY)
            calls.append(self.enterContext(closing(on_the_port)))
        for call in calls:
            headers = dict(call.headers())
            self.assertTrue(headers[":status"] != "200" or "grpc-status" in headers, headers)
