"""Runs in a pod: what the lab's HTTPS servers share. They answer in JSON."""

import json
import ssl
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


class JsonHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # A head and its body are two writes.

    def answer(self, status: int, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve(handler: type[JsonHandler], port: int, certificate_and_key: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate_and_key)
    with ThreadingTCPServer(("", port), handler) as server:
        # Each handshake is left to its own thread, so that a silent client holds up no other.
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        server.serve_forever()
