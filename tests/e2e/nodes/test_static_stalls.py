"""One HTTP/2 connection can stall many static files. It holds their places only while it lasts."""

import socket

from tests.e2e import http2
from tests.e2e.calls import completed, open_http2
from tests.e2e.stream_support import descriptors
from tests.e2e.streams import End
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.wait import wait_until

PLACES = 256
EACH = PLACES // 2  # A connection has room for fewer streams than there are places.


class StaticStallTest(LoopbackTest):
    def test_stalled_streams_fill_the_places_and_every_one_comes_back(self):
        def stall():
            end = self.enterContext(open_http2(client))
            for stream in range(1, 2 * EACH, 2):
                end.send(http2.get(stream, "/static/large"))
                http2.next_frame(end, http2.HEADERS)
            return end

        server = self.start_server()
        client, folder = client_of(server), server.data_dir / "server/static"
        folder.mkdir(exist_ok=True)
        (folder / "small").write_text("small")
        with (folder / "large").open("wb") as sparse:
            sparse.truncate(2**30)
        self.assertEqual(completed(client, "GET", "/static/small").status, 200)
        idle = descriptors(server.pid)

        for _ in range(2):
            ends = stall(), stall()
            self.assertGreaterEqual(descriptors(server.pid), idle + PLACES)
            refusal = completed(client, "GET", "/static/small").refusal()
            self.assertEqual(refusal, (429, "TooManyRequests"))
            # Another address takes a place from the one that has them all.
            plain = socket.create_connection(client.address, source_address=("127.0.0.2", 0))
            with End(client.context().wrap_socket(plain, server_hostname="127.0.0.1")) as other:
                other.send(b"GET /static/small HTTP/1.1\r\nHost: postern\r\n\r\n")
                self.assertIn(" 200 ", other.read_head())
            for end in ends:
                end.reset()
            wait_until("the files to be closed", lambda: descriptors(server.pid) <= idle)
