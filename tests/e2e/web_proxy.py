"""A site's only way out: an HTTP proxy that serves CONNECT, to one loopback port."""

import base64
import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.e2e.proxy import copy
from tests.e2e.streams import End
from tests.harness.serving import ServesInBackground


class WebProxy(ServesInBackground, ThreadingTCPServer):
    """Whatever host a client names, it gets `port`. `login` is the USER:PASSWORD it demands."""

    daemon_threads = True

    def __init__(self, port: int, login: str = "") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = port
        self.login = login
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.requests: list[str] = []


class _Handler(BaseRequestHandler):
    server: WebProxy

    def handle(self) -> None:
        client = End(self.request)
        request, *headers = client.read_head().split("\r\n")
        self.server.requests.append(request)
        fields = {name.lower(): value for name, _, value in (h.partition(": ") for h in headers)}
        login = base64.b64decode(fields.get("proxy-authorization", "").removeprefix("Basic "))
        if login.decode() != self.server.login:
            client.send(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        with End(socket.create_connection(("127.0.0.1", self.server.port))) as upstream:
            client.send(b"HTTP/1.0 200 Connection established\r\n\r\n")
            back = threading.Thread(target=copy, args=(upstream, client), daemon=True)
            back.start()
            copy(client, upstream)
            back.join()
