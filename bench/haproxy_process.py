"""Runs HAProxy as both benchmarks want it: one thread, TLS 1.3, AES-128-GCM and X25519."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.tunnel import wait_for_socket
from tests.harness.process import Argument, Daemon

STOCK_BUFFER = 16 * 1024
LARGE_BUFFER = 64 * 1024

_COMMON_CONFIG = """\
global
    nbthread 1
    ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
    ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
    # Bound after the proxy's own address, so its presence means that the proxy listens.
    stats socket {ready}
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
def run(stem: Path, config: str, prefix: Sequence[Argument] = ()) -> Iterator[Daemon]:
    """Its files are `stem` with various suffixes. Yields once it listens."""
    config_file, openssl_file, ready = map(stem.with_suffix, (".cfg", ".cnf", ".sock"))
    config_file.write_text(_COMMON_CONFIG.format(ready=ready) + config)
    openssl_file.write_text(_OPENSSL_CONFIG)
    command = [shutil.which("haproxy") or "/usr/sbin/haproxy", "-db", "-f", str(config_file)]
    env = {"OPENSSL_CONF": str(openssl_file)}
    with Daemon(command, stem.with_suffix(".log"), prefix=prefix, env=env) as haproxy:
        wait_for_socket(ready, haproxy)
        yield haproxy
