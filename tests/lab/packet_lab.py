"""The pod network with no kubelets: real servers, agents and an API server, and bare namespaces.

    with PacketLab() as lab:
        lab.start()
        here = lab.add_node("here", lab.network.add_host_behind_nat())
        there = lab.add_node("there", lab.network.add_host_behind_nat())
        here.pod.wait_until_reaches(there.pod)
"""

import itertools
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_network

from tests.harness.netns import Namespace
from tests.harness.postern import Agent, Server, postern
from tests.harness.process import Argument
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.cluster import RANGES
from tests.lab.control_plane import ControlPlane
from tests.lab.joined_cluster import JoinedCluster
from tests.lab.kubectl import Manifest
from tests.lab.network import APISERVER_PORT, CONTROL_ADDRESS, POSTERN_PORT, Host

POD_CIDR_V6 = "fd42::/48"
SECOND_PORT = 7443  # Of the second server, in the control plane's namespace.
BOTH_PORTS = (POSTERN_PORT, SECOND_PORT)
FORWARDING = ("/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv6/conf/all/forwarding")

_POD_NETWORK = ("--pod-network", "--cluster-cidr", POD_CIDR_V6)


@dataclass(frozen=True)
class Pod:
    """A namespace on its node's bridge, as the standard CNI plugins would make it."""

    namespace: Namespace
    address: str
    address_v6: str

    def socket(self, kind: socket.SocketKind, towards: str = "") -> socket.socket:
        """It has the family of `towards`, and is bound to a free port of the pod's address."""
        is_v6 = ":" in towards
        with self.namespace.entered():
            made = socket.socket(socket.AF_INET6 if is_v6 else socket.AF_INET, kind)
        made.settimeout(DEFAULT_TIMEOUT)
        made.bind((self.address_v6 if is_v6 else self.address, 0))
        return made

    def reaches(self, other: "Pod") -> bool:
        return answers_ping(self.namespace, other.address)

    def wait_until_reaches(self, other: "Pod") -> None:
        wait_until(f"{self.address} to reach {other.address}", lambda: self.reaches(other))


@dataclass(frozen=True)
class PacketNode:
    name: str
    host: Host
    agent: Agent
    ranges: tuple[str, str]
    pod: Pod


def answers_ping(namespace: Namespace, address: str, *options: Argument) -> bool:
    ping = namespace.run("busybox", "ping", "-c1", "-W1", *options, address, check=False)
    return ping.returncode == 0


class PacketLab(JoinedCluster):
    """The Nth node has 10.42.N.0/24 and fd42:0:0:N::/64, and its pod the address 2 in each."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count(1)

    def start(self, *options: Argument) -> None:
        self.start_postern(*_POD_NETWORK, *options)
        direct = self.kubectl_with(self._supervisor_kubeconfig)
        key = self.server.tls_dir / "service.key"
        self._control_plane = ControlPlane(self._machine, direct, key)
        self.start_apiserver()

    def add_server(self) -> Server:
        """A second one, at SECOND_PORT, before the same API server."""
        data_dir, listen = self._machine.directory / "second", f"{CONTROL_ADDRESS}:{SECOND_PORT}"
        options = (
            *("--server", self.server.url, "--token-file", self._data_dir / "server/token"),
            *("--apiserver-url", f"https://127.0.0.1:{APISERVER_PORT}", *RANGES, *_POD_NETWORK),
        )
        place = ("--data-dir", data_dir, "--listen", listen)
        postern("apiserver-flags", *place, *options, prefix=self.control.prefix)
        kubeconfig = ("--kubeconfig", data_dir / "server/cred/supervisor.kubeconfig")
        second = Server(data_dir, *options, *kubeconfig, listen=listen, prefix=self.control.prefix)
        self.supervise(second).wait_for_log("ready, with")
        return second

    def add_node(self, name: str, host: Host, *options: Argument, token: str = "") -> PacketNode:
        """Joins it, registers its Node, and waits until its side of the network is up."""
        ranges = self.next_ranges()
        agent = self.join_without_node(name, host, *options, token=token)
        self.kubectl.create(node_object(name, ranges))
        node = PacketNode(name, host, agent, ranges, self._add_pod(host.namespace, ranges))
        agent.wait_for_log("the pod network is up")
        return node

    def next_ranges(self) -> tuple[str, str]:
        number = next(self._numbers)
        return f"10.42.{number}.0/24", f"fd42:0:0:{number:x}::/64"

    def join_without_node(
        self, name: str, host: Host, *options: Argument, token: str = ""
    ) -> Agent:
        """A node that is to be revoked needs a token of its own, since that is then held."""
        identity = ("--token", token or self.server.token, "--node-name", name)
        return self.start_agent(name, host, *identity, *options).wait_until_connected()

    def _add_pod(self, machine: Namespace, ranges: Sequence[str]) -> Pod:
        namespace = self._cleanup.enter_context(Namespace())
        machine.run("tee", *FORWARDING, stdin="1")
        machine.ip("link add name cni0 type bridge", "link set dev cni0 up")
        machine.veth("veth0", namespace, "eth0")
        machine.ip("link set dev veth0 master cni0")
        networks = [ip_network(each) for each in ranges]
        for each in networks:
            at_once = "nodad" if each.version == 6 else ""
            machine.ip(f"address add {each[1]}/{each.prefixlen} dev cni0 {at_once}")
            namespace.ip(
                f"address add {each[2]}/{each.prefixlen} dev eth0 {at_once}",
                f"route add default via {each[1]}",
            )
        return Pod(namespace, str(networks[0][2]), str(networks[1][2]))


def node_object(name: str, ranges: Sequence[str]) -> Manifest:
    spec = {"podCIDR": ranges[0], "podCIDRs": ranges} if ranges else {}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}
