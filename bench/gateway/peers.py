"""The ways to reach the API server that are compared."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench.gateway import haproxy
from bench.gateway.door import Door, Peer, Site
from bench.haproxy_process import LARGE_BUFFER
from bench.names import DIRECT, HAPROXY, HAPROXY_64K, KUBECTL, POSTERN
from tests.harness.process import Daemon


@contextmanager
def _start_direct(site: Site) -> Iterator[Door]:
    yield Door.of(site.cluster.apiserver)


@contextmanager
def _start_postern(site: Site) -> Iterator[Door]:
    lab = site.cluster.lab
    server = lab.start_postern(*site.server_flags)
    try:
        yield Door(server.port, lab.ca_of(server), server.pid)
    finally:
        server.stop()


@contextmanager
def _start_kubectl(site: Site) -> Iterator[Door]:
    lab = site.cluster.lab
    command = lab.kubectl(credential=site.credential).command("proxy", "--port=0")
    with Daemon(command, lab.path("kubectl-proxy", ".log")) as proxy:
        yield Door(int(proxy.wait_for_log(r"serve on 127\.0\.0\.1:(\d+)")[1]), None, proxy.pid)


PEERS = {
    peer.name: peer
    for peer in (
        Peer(DIRECT, _start_direct),
        Peer(POSTERN, _start_postern),
        Peer(HAPROXY, haproxy.start),
        Peer(HAPROXY_64K, partial(haproxy.start, buffer=LARGE_BUFFER)),
        Peer(KUBECTL, _start_kubectl),
    )
}
