"""Broken HTTP gets an error that says so, and leaves the server serving."""

from contextlib import suppress

from tests.e2e import http2
from tests.e2e.http2 import Frame
from tests.e2e.streams import End, egress_socket
from tests.e2e.support import LoopbackTest, client_of

POST = b"POST /ping HTTP/1.1\r\nHost: postern\r\n"


class MalformedTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        self.client = client_of(self.server)

    def tearDown(self):
        self.assertEqual(self.client.request("GET", "/ping").text, "pong")


class Http1Test(MalformedTest):
    def assert_answer(self, request, status, cause):
        """On the TLS port and the egress socket; and the connection closes."""
        for end in (End(self.client.connect("http/1.1")), egress_socket(self.server)):
            with self.subTest(request=request[:70], on=end.socket.family.name), end:
                end.send(request)
                self.assertRegex(end.read_head(), f"^HTTP/1.1 {status} .*{cause}")
                self.assertNotIn(b"HTTP/1.1 ", end.read_to_end())

    def test_a_malformed_head_gets_400(self):
        for request, cause in (
            (b"\x00\xff\x01\r\n\r\n", "bad method"),
            (b"GET /ping HTTP/9\r\n\r\n", "bad version"),
            (b"GET /ping HTTP/1.1\r\nNo colon\r\n\r\n", "bad field"),
            (b"GET /ping HTTP/1.1\r\nHost : postern\r\n\r\n", "bad field"),
            (b"GET /ping HTTP/1.1\r\nHost: a\x00b\r\n\r\n", "bad value"),
            (b"GET ping HTTP/1.1\r\n\r\n", "must start with /"),
        ):
            self.assert_answer(request, 400, cause)

    def test_a_body_that_could_be_framed_two_ways_gets_400(self):
        for framing, cause in (
            (b"Content-Length: 1\r\nContent-Length: 2", "multiple Content-Length"),
            (b"Content-Length: -1", "bad Content-Length"),
            (b"Content-Length: 5\r\nTransfer-Encoding: chunked", "bad Transfer-Encoding"),
            (b"Transfer-Encoding: gzip", "bad Transfer-Encoding"),
        ):
            self.assert_answer(POST + framing + b"\r\n\r\n0\r\n\r\n", 400, cause)

    def test_a_connect_with_a_body_gets_400(self):
        request = b"CONNECT shop:1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"
        self.assert_answer(request, 400, "cannot have a body")

    def test_an_oversized_head_gets_431(self):
        one, many = b"Long: " + b"a" * 2**20 + b"\r\n", b"Many: 0123456789\r\n" * 60_000
        for fields in (one, many):
            self.assert_answer(POST + fields + b"\r\n", 431, "larger than 1048576 bytes")

    def test_bytes_behind_a_refused_connect_are_not_a_request(self):
        with End(self.client.connect("http/1.1")) as end:
            end.send(b"CONNECT shop:1 HTTP/1.1\r\n\r\nGET /ping HTTP/1.1\r\n\r\n")
            answer = end.read_to_end()
        self.assertRegex(answer, b"^HTTP/1.1 403 ")
        self.assertNotIn(b"pong", answer)

    def test_the_egress_socket_takes_only_connect(self):
        with egress_socket(self.server) as end:
            end.send(b"GET /ping HTTP/1.1\r\nConnection: close\r\n\r\n")
            self.assertRegex(end.read_to_end(), b"(?s)^HTTP/1.1 405 .*takes only CONNECT")


class Http2Test(MalformedTest):
    def open(self):
        end = self.enterContext(End(self.client.connect("h2")))
        end.send(http2.PREFACE + Frame(http2.SETTINGS).encode())
        return end

    def assert_resets_one_stream(self, request, code):
        end = self.open()
        end.send(request)
        reset = http2.next_frame(end, http2.RST_STREAM, http2.HEADERS, http2.GOAWAY)
        self.assertEqual((reset.kind, reset.stream), (http2.RST_STREAM, 1))
        self.assertEqual(reset.error_code(), code)
        end.send(http2.get(3, "/ping"))
        self.assertEqual(http2.next_frame(end, http2.DATA).payload, b"pong")

    def test_a_wrong_preface_ends_the_connection(self):
        with End(self.client.connect("h2")) as end, suppress(ConnectionResetError):
            end.send(b"GET /ping HTTP/1.1\r\nHost: postern\r\n\r\n")
            self.assertNotIn(b"pong", end.read_to_end())

    def test_a_malformed_frame_gets_goaway_with_its_code(self):
        for frame, code in (
            (Frame(http2.DATA, 0, b"data"), http2.PROTOCOL_ERROR),
            (Frame(http2.CONTINUATION, 1), http2.PROTOCOL_ERROR),
            (Frame(http2.PING, 0, b"short"), http2.FRAME_SIZE_ERROR),
            (Frame(http2.HEADERS, 1, bytes(20_000)), http2.FRAME_SIZE_ERROR),
            (Frame(http2.HEADERS, 1, b"\xff" * 9, http2.END_HEADERS), http2.COMPRESSION_ERROR),
        ):
            with self.subTest(kind=frame.kind, code=code):
                end = self.open()
                end.send(frame.encode())
                self.assertEqual(http2.next_frame(end, http2.GOAWAY).error_code(), code)

    def test_a_malformed_request_ends_its_stream_alone(self):
        for header in (("split", "a\r\nb: c"), ("Upper", "case"), ("connection", "close")):
            with self.subTest(header=header):
                self.assert_resets_one_stream(http2.get(1, "/ping", header), http2.PROTOCOL_ERROR)

    def test_an_oversized_head_is_refused_alone(self):
        end = self.open()
        end.send(http2.get(1, "/ping", *[("many", "a" * 1000)] * 1100))
        self.assertIn(b"larger than 1048576 bytes", http2.next_frame(end, http2.DATA).payload)
        end.send(http2.get(3, "/ping?" + "a" * 1_000_000, ("padded", "with a space ")))
        self.assertEqual(http2.next_frame(end, http2.DATA).payload, b"pong")

    def test_a_head_that_never_ends_gets_goaway_with_the_cause(self):
        end = self.open()
        more = Frame(http2.CONTINUATION, 1, bytes(16_384)).encode()
        end.send(Frame(http2.HEADERS, 1).encode() + more * 127 + more[:9])
        self.assertIn(b"pass 2097152 bytes", http2.next_frame(end, http2.GOAWAY).payload)
