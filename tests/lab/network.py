"""The lab's network. Nothing in it has a route to the machine that it runs on.

    control plane ──┬── router, masquerading ──── host at 192.168.1.10
    198.51.100.1    ├── router, masquerading ──── host at 192.168.1.10
                    └── neighbour, with no router
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Interface

from tests.harness.netns import Namespace

CONTROL_ADDRESS = "198.51.100.1"
PRIVATE_ADDRESS = "192.168.1.10"
POD_CIDR = "10.42.0.0/16"
SERVICE_CIDR = "10.43.0.0/16"
DNS_ADDRESS = "10.43.0.10"
POSTERN_PORT = 6443
APISERVER_PORT = 6444

# It rejects where a real router would drop, so that a test of what is blocked need not wait.
_ROUTER_RULES = """
table ip router {{
  chain forward {{
    type filter hook forward priority filter; policy drop
    ct state established,related accept
    iifname "lan" ip daddr {control} tcp dport {{ {ports} }} accept
    meta l4proto tcp reject with tcp reset
    reject
  }}
  chain postrouting {{
    type nat hook postrouting priority srcnat
    oifname "eth0" masquerade
  }}
}}
"""

_DROP_EVERYTHING = """
table ip partition {
  chain incoming { type filter hook prerouting priority filter; iifname "eth0" drop; }
  chain outgoing { type filter hook postrouting priority filter; oifname "eth0" drop; }
}
"""

_DROP_UNKNOWN_CONNECTIONS = """
table ip strict {
  chain incoming { type filter hook prerouting priority filter; ct state invalid drop; }
}
"""


@contextmanager
def partitioned(host: Namespace) -> Iterator[None]:
    """No packet comes or goes by its uplink, and nobody is told."""
    host.run("nft", "-f", "-", stdin=_DROP_EVERYTHING)
    try:
        yield
    finally:
        host.run("nft", "delete", "table", "ip", "partition")


@dataclass(frozen=True)
class Router:
    """A host's way out. Neither end of a connection is told of a fault here."""

    namespace: Namespace

    def forget_connections(self) -> None:
        # Linux would otherwise take a connection up again from its next packet.
        self.namespace.run("tee", "/proc/sys/net/netfilter/nf_conntrack_tcp_loose", stdin="0")
        self.namespace.run("nft", "-f", "-", stdin=_DROP_UNKNOWN_CONNECTIONS)
        self.namespace.run("conntrack", "--flush")

    def move_to(self, public_address: str) -> None:
        self.forget_connections()
        self.namespace.ip("address flush dev eth0")
        _configure_uplink(self.namespace, public_address, gateway=CONTROL_ADDRESS)

    @contextmanager
    def slowed(self, megabits: int) -> Iterator[None]:
        """It carries so many a second in each direction."""
        shape = ("tbf", "rate", f"{megabits}mbit", "burst", "128k", "latency", "100ms")
        for link in "eth0", "lan":
            self.namespace.run("tc", "qdisc", "add", "dev", link, "root", *shape)
        try:
            yield
        finally:
            for link in "eth0", "lan":
                self.namespace.run("tc", "qdisc", "delete", "dev", link, "root")


@dataclass(frozen=True)
class Host:
    namespace: Namespace
    address: str
    public_address: str  # Where the control plane sees its connections come from, at first.
    router: Router | None = None


class Network:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._host_numbers = itertools.count(11)
        self.control = cleanup.enter_context(Namespace())
        self.control.ip(
            "link add name wan type bridge",
            f"address add {CONTROL_ADDRESS}/24 dev wan",
            "link set dev wan up",
        )

    def unused_address(self) -> str:
        return _public_address(next(self._host_numbers))

    def add_neighbour(self) -> Host:
        """A host on the control plane's own network, open in both directions."""
        number = next(self._host_numbers)
        address = _public_address(number)
        namespace = self._cleanup.enter_context(Namespace())
        self.control.veth(f"port{number}", namespace, "eth0")
        self.control.ip(f"link set dev port{number} master wan")
        _configure_uplink(namespace, address, gateway=CONTROL_ADDRESS)
        return Host(namespace, address, public_address=address)

    def add_host_behind_nat(
        self, address: str = PRIVATE_ADDRESS, open_ports: Sequence[int] = (POSTERN_PORT,)
    ) -> Host:
        """A host with its own router, that passes only the control plane's `open_ports`."""
        router = self.add_neighbour()
        namespace = self._cleanup.enter_context(Namespace())
        router.namespace.veth("lan", namespace, "eth0")
        _configure_router(router.namespace, _gateway_of(address), open_ports)
        _configure_uplink(namespace, address, _gateway_of(address))
        return Host(namespace, address, router.address, Router(router.namespace))

    def add_site(
        self, addresses: Sequence[str], open_ports: Sequence[int] = (POSTERN_PORT,)
    ) -> list[Host]:
        """The same for several hosts on one LAN. The router's ports are lan0, lan1 and so on."""
        router, gateway = self.add_neighbour(), _gateway_of(addresses[0])
        router.namespace.ip("link add name lan type bridge", "link set dev lan up")
        # The router's rules are not for what stays on the LAN.
        router.namespace.run("tee", "/proc/sys/net/bridge/bridge-nf-call-iptables", stdin="0")
        _configure_router(router.namespace, gateway, open_ports)
        hosts = []
        for number, address in enumerate(addresses):
            namespace = self._cleanup.enter_context(Namespace())
            router.namespace.veth(f"lan{number}", namespace, "eth0")
            router.namespace.ip(f"link set dev lan{number} master lan")
            _configure_uplink(namespace, address, gateway)
            hosts.append(Host(namespace, address, router.address, Router(router.namespace)))
        return hosts


def _gateway_of(address: str) -> str:
    return str(IPv4Interface(f"{address}/24").network[1])


def _configure_router(router: Namespace, gateway: str, open_ports: Sequence[int]) -> None:
    router.ip(f"address add {gateway}/24 dev lan")
    router.run("tee", "/proc/sys/net/ipv4/ip_forward", stdin="1")
    rules = _ROUTER_RULES.format(control=CONTROL_ADDRESS, ports=", ".join(map(str, open_ports)))
    router.run("nft", "-f", "-", stdin=rules)


def _public_address(number: int) -> str:
    return str(IPv4Interface(CONTROL_ADDRESS).ip - 1 + number)


def _configure_uplink(namespace: Namespace, address: str, gateway: str) -> None:
    namespace.ip(f"address add {address}/24 dev eth0", f"route add default via {gateway}")
