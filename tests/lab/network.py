"""The lab's network. Nothing in it has a route to the machine that it runs on.

    control plane ──┬── router, masquerading ──── host at 192.168.1.10
    198.51.100.1    ├── router, masquerading ──── host at 192.168.1.10
                    └── neighbour, with no router
"""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import IPv4Interface

from tests.harness.netns import Namespace

CONTROL_ADDRESS = "198.51.100.1"
PRIVATE_ADDRESS = "192.168.1.10"
POD_CIDR = "10.42.0.0/16"
SERVICE_CIDR = "10.43.0.0/16"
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


@dataclass(frozen=True)
class Host:
    namespace: Namespace
    address: str
    public_address: str  # Where the control plane sees its connections come from.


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

    def add_neighbour(self) -> Host:
        """A host on the control plane's own network, open in both directions."""
        number = next(self._host_numbers)
        address = str(IPv4Interface(CONTROL_ADDRESS).ip - 1 + number)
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
        gateway = str(IPv4Interface(f"{address}/24").network[1])
        router.namespace.veth("lan", namespace, "eth0")
        router.namespace.ip(f"address add {gateway}/24 dev lan")
        router.namespace.run("tee", "/proc/sys/net/ipv4/ip_forward", stdin="1")
        rules = _ROUTER_RULES.format(control=CONTROL_ADDRESS, ports=", ".join(map(str, open_ports)))
        router.namespace.run("nft", "-f", "-", stdin=rules)
        _configure_uplink(namespace, address, gateway)
        return Host(namespace, address, public_address=router.address)


def _configure_uplink(namespace: Namespace, address: str, gateway: str) -> None:
    namespace.ip(f"address add {address}/24 dev eth0", f"route add default via {gateway}")
