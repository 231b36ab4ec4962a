"""The HAProxy pair: two one-thread relays, and a TLS connection between them for each stream.

It is no reverse tunnel, since the server's side dials the node. It shows what relaying and
encrypting cost in a fast proxy that has no multiplexing to do.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.links import Host
from bench.tunnel import Site, Tunnel, free_port, wait_for_socket
from tests.harness.process import Daemon, run

_STOCK_BUFFER_SIZE = 16384

_RELAY_CONFIG = """\
global
    nbthread 1
    maxconn 500
    tune.bufsize {buffer_size}
    ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
    ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
    # Bound after the relay's own address, so its presence means that the relay listens.
    stats socket {ready}
defaults
    mode tcp
    timeout connect 10s
    timeout client 60s
    timeout server 60s
listen relay
    bind {bind}
    server next {forward}
"""

# A system's configuration may prefer P-384, whose handshakes cost several times as much, and
# HAProxy 2.6 has no setting for the curves that it offers as a client.
_OPENSSL_CONFIG = """\
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
Groups = X25519
MinProtocol = TLSv1.3
"""


@contextmanager
def start(site: Site, buffer_size: int = _STOCK_BUFFER_SIZE) -> Iterator[Tunnel]:
    folder, link = site.folder, site.link
    (folder / "openssl.cnf").write_text(_OPENSSL_CONFIG)
    certificate = _make_certificate(folder)
    front = folder / "front.sock"
    hop = f"{link.node.address}:{free_port()}"
    target = f"127.0.0.1:{site.target_port}"
    relay = partial(_relay, folder, buffer_size)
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


@contextmanager
def _relay(
    folder: Path, buffer_size: int, name: str, host: Host, bind: str, forward: str
) -> Iterator[Daemon]:
    config, ready = folder / f"{name}.cfg", folder / f"{name}.sock"
    config.write_text(
        _RELAY_CONFIG.format(buffer_size=buffer_size, ready=ready, bind=bind, forward=forward)
    )
    command = [shutil.which("haproxy") or "/usr/sbin/haproxy", "-db", "-f", str(config)]
    env = {"OPENSSL_CONF": str(folder / "openssl.cnf")}
    with Daemon(command, folder / f"haproxy-{name}.log", prefix=host.prefix, env=env) as relay:
        wait_for_socket(ready, relay)
        yield relay
