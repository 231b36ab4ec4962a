"""Stands in for a pod behind the egress socket, and answers with the request line that it got."""

from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

from tests.harness.serving import ServesInBackground


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self) -> None:
        self.send_response_only(200)
        self.end_headers()

    def do_GET(self) -> None:
        line = self.requestline.encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(line)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(line)


class _Server(ServesInBackground, ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128  # Every route dials at once, and a full queue fails a Unix dial.


def echo_pod(egress_socket: Path) -> ServesInBackground:
    return _Server(str(egress_socket), _Handler)
