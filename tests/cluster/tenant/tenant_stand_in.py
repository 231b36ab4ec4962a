"""One HTTPS server in place of what a lab on loopback lacks: kubelets, metrics-server, webhooks.

The host's API server reaches it through its egress socket, whatever address it thinks it dials.
"""

import json
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer, ThreadingUnixStreamServer
from typing import Any

from tests.harness.serving import ServesInBackground
from tests.lab.tenant_lab import TenantLab


@dataclass(frozen=True)
class Seen:
    path: str
    headers: Message
    body: Any


# A status, and a text or JSON. After a 101, the stream echoes a line.
Reply = tuple[int, Any]


class StandIn:
    """`replies` go by the start of the path, and the longest wins."""

    def __init__(self, lab: TenantLab) -> None:
        self.replies: dict[str, Callable[[Seen], Reply]] = {}
        self.seen: list[Seen] = []
        self.connections = 0  # On its port.
        self.ca = lab.server_ca.certificate
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        pem = lab.server_ca.issue(lab.path("stand-in"), "/CN=stand-in", dns_name="localhost")
        self.tls.load_cert_chain(pem)

        handler = type("Handler", (_Handler,), {"stand_in": self})
        on_port = lab.enter_context(_OnPort(("127.0.0.1", 0), handler))
        self.port = on_port.server_address[1]
        self.url = f"https://localhost:{self.port}"
        lab.enter_context(_OnSocket(str(lab.egress_socket), handler))

    def seen_at(self, start: str) -> list[Seen]:
        return [it for it in self.seen if it.path.startswith(start)]

    def answer(self, seen: Seen) -> Reply:
        self.seen.append(seen)
        starts = [start for start in list(self.replies) if seen.path.startswith(start)]
        return self.replies[max(starts, key=len)](seen) if starts else (404, "no such path")


class _OnPort(ServesInBackground, ThreadingTCPServer):
    daemon_threads = True


class _OnSocket(ServesInBackground, ThreadingUnixStreamServer):
    daemon_threads = True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    stand_in: StandIn

    def setup(self) -> None:
        if isinstance(self.server, ThreadingUnixStreamServer):
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := self.request.recv(1)):
                head += byte
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            self.stand_in.connections += 1
        self.request = self.stand_in.tls.wrap_socket(
            self.request, server_side=True, do_handshake_on_connect=False
        )
        super().setup()

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def finish(self) -> None:
        super().finish()
        self.request.close()

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.path, self.headers, json.loads(sent or "null"))
        status, body = self.stand_in.answer(seen)
        self.send_response(status)
        if status == 101:
            self.send_header("Connection", "Upgrade")
            self.send_header("Upgrade", self.headers["Upgrade"])
            self.end_headers()
            self.wfile.write(self.rfile.readline())
            self.close_connection = True
            return
        is_text = isinstance(body, str)
        data = (body if is_text else json.dumps(body)).encode()
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_: Any) -> None:
        pass
