"""The networks between a server and a node. All but loopback are namespaces, and need root."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.netns import Namespace
from tests.harness.process import Daemon

NARROW_MBITS = 20
DISTANT_ROUND_TRIP_MS = 50

_SERVER_ADDRESS = "10.0.1.2"
_NODE_ADDRESS = "10.0.2.2"
_LAN_GATEWAY, _FIRST_LAN_ADDRESS, _SECOND_LAN_ADDRESS = "10.0.3.1", "10.0.3.2", "10.0.3.3"
_MASQUERADE = """
table ip router {
  chain postrouting { type nat hook postrouting priority srcnat; oifname "eth0" masquerade; }
}
"""


@dataclass(frozen=True)
class Host:
    address: str = "127.0.0.1"
    prefix: tuple[str, ...] = ()  # Runs the command after it on this host.


@dataclass(frozen=True)
class Link:
    server: Host
    node: Host


@dataclass(frozen=True)
class MobileLink(Link):
    router: Namespace
    node_namespace: Namespace

    def change_node_address(self) -> None:
        self.node_namespace.ip(
            f"address delete {_FIRST_LAN_ADDRESS}/24 dev uplink",
            *_lan_settings(_SECOND_LAN_ADDRESS),
        )


Plug = tuple[Namespace, str]  # A host, and the name of a device there.

# Takes postern-load's path and a folder for logs.
LinkMaker = Callable[[Path, Path], AbstractContextManager[Link]]


@contextmanager
def loopback(_load_binary: Path, _folder: Path) -> Iterator[Link]:
    yield Link(Host(), Host())


@contextmanager
def narrow(_load_binary: Path, _folder: Path) -> Iterator[Link]:
    """A slow line each way, behind a queue of 50 ms.

    The queue is in a router, as a real one is. On the sender's own interface the kernel would
    push back on the socket, and hide how much a tunnel leaves in flight.
    """
    with Namespace() as server, Namespace() as router, Namespace() as node:
        router.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        for port, end, address in ("near", server, _SERVER_ADDRESS), ("far", node, _NODE_ADDRESS):
            gateway = address.removesuffix(".2") + ".1"
            router.veth(port, end, "uplink")
            router.ip(f"address add {gateway}/24 dev {port}")
            make_narrow(router, port)
            end.ip(f"address add {address}/24 dev uplink", f"route add default via {gateway}")
        yield _between(server, node)


@contextmanager
def distant(load_binary: Path, folder: Path) -> Iterator[Link]:
    """A long line with no loss and no limit on rate, so only windows bound a stream."""
    with Namespace() as server, Namespace() as node, _delay_line(load_binary, folder, server, node):
        yield _between(server, node)


@contextmanager
def mobile(load_binary: Path, folder: Path) -> Iterator[MobileLink]:
    """The same line, to a NAT router with the node behind it.

    The router also lets connections in, so that plain TCP can run beside a tunnel.
    """
    with (
        Namespace() as server,
        Namespace() as router,
        Namespace() as node,
        _delay_line(load_binary, folder, server, router),
    ):
        masquerade(router)
        router.veth("lan", node, "uplink")
        router.ip(f"address add {_LAN_GATEWAY}/24 dev lan")
        node.ip(*_lan_settings(_FIRST_LAN_ADDRESS))
        ends = Host(_SERVER_ADDRESS, server.prefix), Host(_FIRST_LAN_ADDRESS, node.prefix)
        yield MobileLink(*ends, router, node)


def make_narrow(router: Namespace, port: str) -> None:
    shaper = f"tbf rate {NARROW_MBITS}mbit burst 8kb latency 50ms"
    router.run("tc", "qdisc", "add", "dev", port, "root", *shaper.split())


def masquerade(router: Namespace) -> None:
    """Makes it a NAT router, whose uplink is eth0."""
    router.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
    router.run("nft", "-f", "-", stdin=_MASQUERADE)


@contextmanager
def long_cable(
    load_binary: Path, log: Path, near: Plug, far: Plug, loss: float = 0
) -> Iterator[None]:
    """Makes both devices, and brings them up. `loss` is the share of packets lost each way."""
    delay = DISTANT_ROUND_TRIP_MS / 2000
    command = [str(load_binary), "delay-line", "--delay", str(delay), "--loss", str(loss)]
    with Namespace() as between, Daemon(command, log, prefix=between.prefix) as line:
        line.wait_for_log("devices made")
        for tun, (end, device) in ("near", near), ("far", far):
            with end.entered():  # ip(8) names a namespace by a thread that is in it.
                between.ip(f"link set dev {tun} netns {threading.get_native_id()}")
            # The long queue holds a whole window while the line waits for a core.
            end.ip(
                f"link set dev {tun} name {device}", f"link set dev {device} txqueuelen 20000 up"
            )
        yield


@contextmanager
def _delay_line(load_binary: Path, folder: Path, near: Namespace, far: Namespace) -> Iterator[None]:
    """Gives each end an eth0."""
    with long_cable(load_binary, folder / "delay-line.log", (near, "eth0"), (far, "eth0")):
        near.ip(f"address add {_SERVER_ADDRESS}/16 dev eth0")
        far.ip(f"address add {_NODE_ADDRESS}/16 dev eth0")
        yield


def _lan_settings(address: str) -> tuple[str, ...]:
    return f"address add {address}/24 dev uplink", f"route add default via {_LAN_GATEWAY}"


def _between(server: Namespace, node: Namespace) -> Link:
    return Link(Host(_SERVER_ADDRESS, server.prefix), Host(_NODE_ADDRESS, node.prefix))
