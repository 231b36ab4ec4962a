"""The HAProxy pair: two one-thread relays, and a TLS connection between them for each stream.

It is no reverse tunnel, since the server's side dials the node. It shows what relaying and
encrypting cost in a fast proxy that has no multiplexing to do.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from bench import haproxy_process
from bench.links import Host
from bench.tunnel import Site, Tunnel
from tests.harness.ports import free_port
from tests.harness.process import Daemon, run

_RELAY_CONFIG = """\
global
    maxconn 500
    tune.bufsize {buffer}
defaults
    mode tcp
    timeout connect 10s
    timeout client 60s
    timeout server 60s
listen relay
    bind {bind}
    server next {forward}
"""


@contextmanager
def start(site: Site, buffer: int = haproxy_process.STOCK_BUFFER) -> Iterator[Tunnel]:
    folder, link = site.folder, site.link
    certificate = _make_certificate(folder)
    front = folder / "front.sock"
    hop = f"{link.node.address}:{free_port()}"
    target = f"127.0.0.1:{site.target_port}"
    relay = partial(_relay, folder, buffer)
    with (
        relay("far", link.node, f"{hop} ssl crt {certificate}", target) as far,
        relay("near", link.server, str(front), f"{hop} ssl ca-file {certificate}") as near,
    ):
        yield Tunnel(front, server_pids=(near.pid,), agent_pids=(far.pid,))


def _make_certificate(folder: Path) -> Path:
    certificate = folder / "relay.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=relay"
    # HAProxy looks for the key under this name.
    run("openssl", *request.split(), "-out", certificate, "-keyout", f"{certificate}.key")
    return certificate


def _relay(
    folder: Path, buffer: int, name: str, host: Host, bind: str, forward: str
) -> AbstractContextManager[Daemon]:
    config = _RELAY_CONFIG.format(buffer=buffer, bind=bind, forward=forward)
    return haproxy_process.run(folder / f"haproxy-{name}", config, host.prefix)
