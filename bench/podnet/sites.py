"""The path that every overlay is measured on. Each site is a LAN of its own.

    pod ── far node ══ NAT router ── hub ── NAT router ── near node ── pod
"""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench import links
from tests.harness.netns import Namespace
from tests.harness.ports import free_port
from tests.lab.network import Host
from tests.lab.packet_lab import PacketLab, PacketNode

# kube-proxy has every real node track connections, so here both overlays pay for that.
_TRACK_CONNECTIONS = """
table inet bench {
  chain forward { type filter hook forward priority filter; ct state invalid drop; }
}
"""


@dataclass(frozen=True)
class Uplink:
    """What lies between the far node and the hub."""

    name: str
    is_narrow: bool = False
    loss: float = 0  # If there is any, the link is long too.
    congestion_control: str = ""  # Of all TCP that sends over it. By default, the machine's.


@dataclass(frozen=True)
class Route:
    hub: Namespace
    near: PacketNode
    far: PacketNode


class Sites:
    """A site for each kind of uplink, made when it is first needed. No agent runs in between."""

    def __init__(self, lab: PacketLab, load_binary: Path, cleanup: ExitStack) -> None:
        self._lab, self._load_binary, self._cleanup = lab, load_binary, cleanup
        self._nodes: dict[Uplink, PacketNode] = {}
        self.stream_port = free_port()  # Agents allow streams to it.
        _keep_no_tcp_metrics(lab.control)

    def route_over(self, uplink: Uplink) -> Route:
        near = self._node_behind(Uplink("near"))
        return Route(self._lab.control, near, self._node_behind(uplink))

    def _node_behind(self, uplink: Uplink) -> PacketNode:
        if uplink in self._nodes:
            return self._nodes[uplink]
        host = self._add_host(uplink)
        node = self._lab.add_node(uplink.name, host, "--allow", self.stream_port)
        node.agent.stop()
        host.namespace.run("nft", "-f", "-", stdin=_TRACK_CONNECTIONS)
        for each in host.namespace, node.pod.namespace:
            _keep_no_tcp_metrics(each)
        if uplink.congestion_control:
            # By route, since a namespace's default can be only one that the machine allows to all.
            choice = f"congctl {uplink.congestion_control}"
            self._lab.control.ip(f"route add {host.public_address} dev wan {choice}")
            for each in host.namespace, node.pod.namespace:
                default = each.run("ip", "route", "show", "default").stdout.strip()
                each.ip(f"route change {default} {choice}")
        self._nodes[uplink] = node
        return node

    def _add_host(self, uplink: Uplink) -> Host:
        outside = self._lab.network.add_neighbour()
        router, machine = outside.namespace, self._cleanup.enter_context(Namespace())
        links.masquerade(router)
        if uplink.loss:
            log = self._lab.directory / f"{uplink.name}-line.log"
            ends = (router, "lan"), (machine, "eth0")
            cable = links.long_cable(self._load_binary, log, *ends, uplink.loss)
            self._cleanup.enter_context(cable)
        else:
            router.veth("lan", machine, "eth0")
        if uplink.is_narrow:
            for port in "eth0", "lan":
                links.make_narrow(router, port)
        lan = f"192.168.{len(self._nodes)}"
        router.ip(f"address add {lan}.1/24 dev lan")
        machine.ip(f"address add {lan}.10/24 dev eth0", f"route add default via {lan}.1")
        return Host(machine, f"{lan}.10", outside.address)


def _keep_no_tcp_metrics(host: Namespace) -> None:
    """Or a connection would start from what an earlier sample's had learned."""
    host.run("tee", "/proc/sys/net/ipv4/tcp_no_metrics_save", stdin="1")
