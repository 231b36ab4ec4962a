"""Limits on connections: how many, how long idle, and how many streams a client may reset."""

from contextlib import suppress

from tests.e2e import http2
from tests.e2e.calls import open_http2
from tests.e2e.http2 import Frame
from tests.e2e.observe import Metrics
from tests.e2e.streams import End
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.wait import wait_until

CANCEL = 8


class ConnectionsTest(LoopbackTest):
    def assert_pongs(self, end, stream):
        end.send(http2.get(stream, "/ping"))
        while (frame := http2.next_frame(end, http2.DATA, http2.GOAWAY)).stream != stream:
            self.assertEqual(frame.kind, http2.DATA)
        self.assertEqual(frame.payload, b"pong")

    def test_one_past_the_limit_is_served_until_a_newcomer_needs_its_place(self):
        server = self.start_server("--max-connections", 3, "--threads", 1)
        held = []
        for _ in range(3):
            held.append(self.enterContext(open_http2(self.administrator(server))))
            self.assert_pongs(held[-1], 1)
        self.assertEqual(client_of(server).request("GET", "/postern/livez").text, "ok")
        with suppress(ConnectionResetError):
            held.pop().read_to_end()
        for end in held:
            self.assert_pongs(end, 3)
            end.close()

        metrics = Metrics(self.administrator(server))
        metrics.wait_for(1, "postern_connections")
        wait_until("a count", lambda: metrics.total("postern_connections_refused_total"))

    def test_a_chosen_limit_may_take_seven_eighths_of_the_open_files(self):
        files = ("prlimit", "--nofile=256")
        server = self.start_server("--max-connections", 1000, "--threads", 1, prefix=files)
        administrator = self.administrator(server)
        held = []
        for _ in range(200):  # Three quarters would be 192.
            held.append(self.enterContext(open_http2(administrator)))
            self.assert_pongs(held[-1], 1)
        for end in held:
            self.assert_pongs(end, 3)

    def test_an_idle_one_is_closed_but_not_a_tunnel_or_its_silent_stream(self):
        server, target = self.start_server("--idle-timeout", "1s"), self.new_target()
        agent = self.join(server, "--allow", target.port)
        near, far = self.open_stream(server, target)

        http1 = self.enterContext(End(client_of(server).connect("http/1.1")))
        http1.send(b"GET /ping HTTP/1.1\r\nHost: postern\r\n\r\n")
        used = self.enterContext(open_http2(client_of(server)))
        self.assert_pongs(used, 1)
        unused = self.enterContext(open_http2(client_of(server)))
        self.assertRegex(http1.read_to_end(), b"pong$")
        for end in used, unused:
            with suppress(ConnectionResetError):
                end.read_to_end()

        self.assert_carries(near, far)
        self.assertEqual(agent.log().count("tunnel connected"), 1)

    def test_a_client_may_reset_hundreds_of_streams_but_not_thousands(self):
        client = client_of(self.start_server())
        end = self.enterContext(open_http2(client))
        streams = iter(range(1, 2**31, 2))

        def reset_a_hundred():
            for _ in range(100):
                stream = next(streams)
                cancel = Frame(http2.RST_STREAM, stream, CANCEL.to_bytes(4))
                end.send(http2.get(stream, "/ping") + cancel.encode())
            end.send(Frame(http2.PING, 0, bytes(8)).encode())
            return http2.next_frame(end, http2.PING, http2.GOAWAY).kind

        self.assertEqual({reset_a_hundred() for _ in range(9)}, {http2.PING})
        self.assertIn(http2.GOAWAY, (reset_a_hundred() for _ in range(20)))
        self.assertEqual(client.request("GET", "/ping").text, "pong")
