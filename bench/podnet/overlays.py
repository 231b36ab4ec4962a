"""The two ways to carry pods' packets from one node to the other, through the hub."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.podnet.sites import Route
from bench.tunnel import wait_for_socket
from tests.harness.netns import Namespace
from tests.harness.postern import Server
from tests.harness.process import Argument, Daemon, run
from tests.lab.network import CONTROL_ADDRESS, POD_CIDR
from tests.lab.packet_lab import FORWARDING, POD_CIDR_V6, PacketNode

Pids = tuple[int, ...]

_POSTERN_MTU = 1500
_WIREGUARD_MTU = 1420
_WIREGUARD_PORT = 51820
_WIREGUARD_SOCKETS = Path("/var/run/wireguard")


@dataclass(frozen=True)
class Overlay:
    name: str
    # Takes a folder for keys and logs, and gives the three daemons.
    start: Callable[[Route, Path], AbstractContextManager[Pids]]


@contextmanager
def start_postern(server: Server, route: Route, _folder: Path) -> Iterator[Pids]:
    with route.near.agent as near, route.far.agent as far:
        for node in route.near, route.far:
            _set_pod_mtu(node, _POSTERN_MTU)
            node.agent.wait_for_log("the pod network is up")
        yield server.pid, near.pid, far.pid


@contextmanager
def start_wireguard(program: Path, route: Route, folder: Path) -> Iterator[Pids]:
    with ExitStack() as running:
        hub = _WireGuard(program, route.hub, folder / "hub.log", running)
        hub.set("listen-port", _WIREGUARD_PORT)
        hub.route(POD_CIDR, POD_CIDR_V6)
        route.hub.run("tee", *FORWARDING, stdin="1")
        # A packet leaves the hub by the device that it came in on.
        for device in "all", hub.device:
            route.hub.run("tee", f"/proc/sys/net/ipv4/conf/{device}/send_redirects", stdin="0")

        pids = [hub.pid]
        for node, other in (route.near, route.far), (route.far, route.near):
            spoke = _WireGuard(program, node.host.namespace, folder / f"{node.name}.log", running)
            spoke.route(*other.ranges)
            _set_pod_mtu(node, _WIREGUARD_MTU)
            hub.set("peer", spoke.public_key, "allowed-ips", ",".join(node.ranges))
            spoke.set(
                *("peer", hub.public_key, "allowed-ips", f"{POD_CIDR},{POD_CIDR_V6}"),
                *("endpoint", f"{CONTROL_ADDRESS}:{_WIREGUARD_PORT}", "persistent-keepalive", 25),
            )
            pids.append(spoke.pid)
        yield tuple(pids)


class _WireGuard:
    """One daemon with a new key. Its device and routes go when it does."""

    def __init__(self, program: Path, host: Namespace, log: Path, running: ExitStack) -> None:
        self._host = host
        # The sockets of all namespaces' devices share one folder.
        self.device = f"wg{os.urandom(4).hex()}"
        daemon = Daemon([program, "--foreground", self.device], log, prefix=host.prefix)
        self.pid = running.enter_context(daemon).pid
        wait_for_socket(_WIREGUARD_SOCKETS / f"{self.device}.sock", daemon)
        key = run("wg", "genkey").stdout
        self.public_key = run("wg", "pubkey", stdin=key).stdout.strip()
        host.run("wg", "set", self.device, "private-key", "/dev/stdin", stdin=key)
        host.ip(f"link set dev {self.device} mtu {_WIREGUARD_MTU} up")

    def set(self, *settings: Argument) -> None:
        self._host.run("wg", "set", self.device, *settings)

    def route(self, *ranges: str) -> None:
        self._host.ip(*(f"route add {each} dev {self.device}" for each in ranges))


def _set_pod_mtu(node: PacketNode, mtu: int) -> None:
    node.pod.namespace.ip(f"link set dev eth0 mtu {mtu}")
