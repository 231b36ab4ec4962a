"""HAProxy as a front proxy, with HTTP/2 and TLS on both sides, and no log.

It does the least that brings the API server the same user: it names a certificate's owner in a
header, and passes a token on unread.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from bench import haproxy_process
from bench.gateway.cluster import STREAMS_PER_CONNECTION
from bench.gateway.door import Door, Site
from tests.harness.ports import free_port

_CONFIG = """\
global
    maxconn 1000
    tune.bufsize {buffer}
    # Its stock 100 would take ten times as many connections to the API server.
    tune.h2.max-concurrent-streams {streams}
defaults
    mode http
    timeout connect 10s
    timeout client 5m
    timeout server 5m
listen gateway
    bind 127.0.0.1:{port} ssl crt {serving} ca-file {client_ca} verify optional alpn h2
    http-request del-header x-remote- -m beg
    http-request set-header x-remote-user %[ssl_c_s_dn(cn)] if {{ ssl_c_used }}
    http-reuse always
    server apiserver 127.0.0.1:{upstream} ssl crt {front_proxy} ca-file {server_ca} alpn h2
"""


@contextmanager
def start(site: Site, buffer: int = haproxy_process.STOCK_BUFFER) -> Iterator[Door]:
    lab, port = site.cluster.lab, free_port()
    config = _CONFIG.format(
        streams=STREAMS_PER_CONNECTION,
        buffer=buffer,
        port=port,
        serving=lab.server_ca.issue(lab.path("serving"), "/CN=haproxy", dns_name="localhost"),
        client_ca=lab.client_ca.certificate,
        upstream=site.cluster.apiserver.port,
        front_proxy=lab.front_proxy_ca.issue(lab.path("front-proxy"), "/CN=system:auth-proxy"),
        server_ca=lab.server_ca.certificate,
    )
    with haproxy_process.run(lab.path("haproxy"), config) as haproxy:
        yield Door(port, lab.server_ca.certificate, haproxy.pid)
