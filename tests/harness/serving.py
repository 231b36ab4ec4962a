"""Servers of the standard library's that serve, on a thread, for the length of a `with`."""

import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import socket
from socketserver import BaseServer
from typing import Any, Self


class ServesInBackground(BaseServer):
    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class HttpsServer(ServesInBackground, ThreadingHTTPServer):
    """On loopback."""

    def __init__(
        self,
        handler: type[BaseHTTPRequestHandler],
        certificate: Path,
        key: Path | None = None,
        port: int = 0,
    ) -> None:
        super().__init__(("127.0.0.1", port), handler)
        self.port = self.server_address[1]
        self.serve_as(certificate, key)

    def serve_as(self, certificate: Path, key: Path | None = None) -> None:
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)

    def get_request(self) -> Any:
        plain, address = super().get_request()
        secured = self._tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        return secured, address

    def shutdown_request(self, request: Any) -> None:
        """Sends close_notify, as a kubelet does. An end without it is a cut."""
        with suppress(OSError, ValueError):
            request.setblocking(False)
            request.unwrap()
        super().shutdown_request(request)


class FileServer(ServesInBackground, ThreadingHTTPServer):
    """A folder, by plain HTTP on loopback."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _QuietFiles)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"


class _QuietFiles(SimpleHTTPRequestHandler):
    def __init__(self, request: socket, address: Any, server: FileServer) -> None:
        super().__init__(request, address, server, directory=str(server.folder))

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
