"""Runs in a pod: an admission webhook that denies any object whose name has "forbidden" in it.

Usage: webhook.py CERTIFICATE_AND_KEY
"""

import json
import socket
import ssl
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

PORT = 8443


class Reviewer(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {
            "uid": request["uid"],
            "allowed": "forbidden" not in request["name"],
            "status": {"message": f"reviewed by {socket.gethostname()}"},
        }
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main(certificate: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with ThreadingTCPServer(("", PORT), Reviewer) as server:
        # Each handshake is left to its own thread, so that a silent client holds up no other.
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        server.serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])
