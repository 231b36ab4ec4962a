"""Direct links between the nodes of one LAN. test_packets.py runs these in its lab."""

import json
import re
import socket
import ssl
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

from tests.cluster.podnet.support import PacketTest
from tests.harness.netns import Namespace
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.network import partitioned
from tests.lab.packet_lab import PacketNode

LAN_PORT = 6446
ADDRESSES = ("192.168.1.10", "192.168.1.11")
MIB = 1 << 20
READY = bytes(16_384)
QUARANTINE = {"key": "postern/quarantine", "effect": "NoSchedule"}

_DROP_LINKS = f"""
table inet mute {{
  chain incoming {{
    type filter hook prerouting priority filter
    tcp sport {LAN_PORT} drop
    tcp dport {LAN_PORT} drop
  }}
}}
"""
_DEAF_TO_SERVER = """
table ip deaf {
  chain incoming { type filter hook prerouting priority filter; ip saddr 198.51.100.0/24 drop; }
}
"""


def link_events(node: PacketNode, other: PacketNode) -> list[str]:
    pattern = rf"linked to node {other.name} .*|LAN link to node {other.name} .*"
    return re.findall(pattern, node.agent.log())


def wait_for_link(node: PacketNode, other: PacketNode, words: str) -> None:
    """Until the last that `node` has said of its link to `other` has these words."""
    wait_until(f"{node.name} to say {words!r}", lambda: words in link_events(node, other)[-1])


def wait_until_linked(one: PacketNode, other: PacketNode) -> None:
    wait_for_link(one, other, "linked to")
    wait_for_link(other, one, "linked to")


def router_of(node: PacketNode) -> Namespace:
    assert node.host.router is not None
    return node.host.router.namespace


def uplink_bytes(node: PacketNode) -> int:
    listing = router_of(node).run("ip", "-json", "-stats", "link", "show", "eth0").stdout
    counts = json.loads(listing)[0]["stats64"]
    return int(counts["rx"]["bytes"] + counts["tx"]["bytes"])


@contextmanager
def links_dropped(node: PacketNode) -> Iterator[None]:
    node.host.namespace.run("nft", "-f", "-", stdin=_DROP_LINKS)
    try:
        yield
    finally:
        node.host.namespace.run("nft", "delete", "table", "inet", "mute")


def udp_capsule(source: str, destination: tuple[str, int], text: bytes) -> bytes:
    """As protocol.md has it, with no offload and no UDP checksum."""
    addresses = socket.inet_aton(source) + socket.inet_aton(destination[0])
    start = struct.pack("!BBHIBB", 0x45, 0, 28 + len(text), 0, 64, socket.IPPROTO_UDP)
    checksum = -int.from_bytes(start + addresses) % 0xFFFF
    udp = struct.pack("!HHHH", 9, destination[1], 8 + len(text), 0) + text
    value = b"\x02" + bytes(10) + start + checksum.to_bytes(2) + addresses + udp
    return b"\x00" + (0x4000 | len(value)).to_bytes(2) + value


class LanCases(PacketTest):
    """A shop has `till` and `office`, and a depot has `dock` and `yard` at the same addresses."""

    till: ClassVar[PacketNode]
    office: ClassVar[PacketNode]
    dock: ClassVar[PacketNode]
    yard: ClassVar[PacketNode]

    @classmethod
    def setUpClass(cls) -> None:
        def add_site(names: Sequence[str]) -> list[PacketNode]:
            hosts = cls.lab.network.add_site(ADDRESSES)
            return [cls.lab.add_node(name, host) for name, host in zip(names, hosts)]

        cls.till, cls.office = add_site(("till", "office"))
        cls.dock, cls.yard = add_site(("dock", "yard"))

    def setUp(self) -> None:
        wait_until_linked(self.till, self.office)
        wait_until_linked(self.dock, self.yard)

    def assert_direct(self, one: PacketNode, other: PacketNode, v6: bool = False) -> None:
        before = uplink_bytes(one)
        near, far = self.connection(one.pod, other.pod, v6)
        self.assertEqual(far.getpeername(), near.getsockname())
        self.assert_carries(near, far, 2 * MIB)
        self.assert_carries(far, near, 2 * MIB)
        self.assertLess(uplink_bytes(one) - before, MIB)

    def test_neighbours_spare_the_uplink(self) -> None:
        self.assert_direct(self.till, self.office)
        self.assert_direct(self.yard, self.dock, v6=True)

    def test_the_same_addresses_at_another_site_are_no_neighbours(self) -> None:
        for here, there in (self.till, self.yard), (self.dock, self.office), (self.till, self.dock):
            before = uplink_bytes(here)
            self.assert_carries(*self.connection(here.pod, there.pod), MIB)
            self.assertGreater(uplink_bytes(here) - before, MIB)
            self.assertEqual(link_events(here, there) + link_events(there, here), [])

    def test_with_the_uplink_cut_traffic_goes_on_even_from_a_new_address(self) -> None:
        near, far = self.connection(self.till.pod, self.office.pod)
        with partitioned(router_of(self.till)):
            self.assertFalse(self.till.pod.reaches(self.dock.pod))
            self.assert_direct(self.till, self.office)
            self.office.host.namespace.ip(
                f"address delete {self.office.host.address}/24 dev eth0",
                "address add 192.168.1.21/24 dev eth0",
                "route add default via 192.168.1.1",
            )
            self.assert_carries(near, far, MIB)
            self.assert_carries(far, near, MIB)
            wait_for_link(self.till, self.office, "at 192.168.1.21")
            events = link_events(self.till, self.office)
        # That takes a new tunnel, whose first assignment mentions no neighbour.
        self.office.pod.wait_until_reaches(self.dock.pod)
        self.till.pod.wait_until_reaches(self.dock.pod)
        self.assertEqual(link_events(self.till, self.office), events)

    def test_an_agent_that_restarts_with_the_uplink_cut_links_again(self) -> None:
        saved = self.yard.agent.data_dir / "agent/pod-network.json"
        wait_until("its neighbour to be saved", lambda: "dock" in saved.read_text())
        near, far = self.connection(self.dock.pod, self.yard.pod)
        with partitioned(router_of(self.yard)):
            self.yard.agent.kill()
            self.yard.agent.start()
            self.assert_carries(near, far, MIB)
            self.assert_carries(far, near, MIB)
        for node in self.dock, self.yard:
            node.pod.wait_until_reaches(self.east.pod)

    def test_links_end_when_the_server_no_longer_has_a_pod_network(self) -> None:
        server, usual = self.lab.server, self.lab.server.command
        server.command = [word for word in usual if word != "--pod-network"]
        try:
            server.restart()
            self.dock.agent.wait_for_log("no pod network: the server runs without --pod-network")
            self.assertFalse(self.yard.pod.reaches(self.dock.pod))
            saved = self.dock.agent.data_dir / "agent/pod-network.json"
            wait_until("its neighbours to be forgotten", lambda: not saved.exists())
        finally:
            server.command = usual
            server.restart()
        for node in self.west, self.till, self.office, self.dock, self.yard:
            node.pod.wait_until_reaches(self.east.pod)

    def test_traffic_goes_by_the_server_while_a_link_is_dead(self) -> None:
        near, far = self.connection(self.dock.pod, self.yard.pod)
        with links_dropped(self.yard):
            before = uplink_bytes(self.dock)
            self.assert_carries(near, far, MIB)
            self.assert_carries(far, near, MIB)
            self.assertGreater(uplink_bytes(self.dock) - before, 2 * MIB)
        wait_until_linked(self.dock, self.yard)
        self.assert_direct(self.dock, self.yard)

    def test_a_lan_with_only_ipv6_serves_too_and_one_that_is_revoked_loses_it(self) -> None:
        token = self.lab.server.admin("token", "create").stdout.split()[0]
        node = self.lab.add_node("visitor", self.lab.network.add_host_behind_nat(), token=token)
        node.host.namespace.veth("eth1", self.dock.host.namespace, "eth1")
        node.host.namespace.ip("address add fd00:1::1/64 dev eth1")
        self.dock.host.namespace.ip("address add fd00:1::2/64 dev eth1")
        wait_until_linked(node, self.dock)
        self.assert_direct(node, self.dock)

        self.lab.server.admin("node", "revoke", node.name)
        wait_for_link(self.dock, node, "the server no longer vouches for it")
        receiver = self.udp(self.dock.pod)
        self.udp(node.pod).sendto(b"revoked", receiver.getsockname())
        self.assertFalse(node.pod.reaches(self.dock.pod))
        self.assertFalse(self.dock.pod.reaches(node.pod))
        first = self.first_datagram(self.udp(self.yard.pod), receiver, b"honest")
        self.assertEqual(first, b"honest")

    def test_a_quarantined_neighbour_gets_nothing_through_though_it_has_not_heard(self) -> None:
        def taint(*taints: dict[str, str]) -> None:
            patch = json.dumps({"spec": {"taints": taints}})
            self.lab.kubectl.run("patch", "node", "yard", "--type=merge", "--patch", patch)

        inside, outside = self.udp(self.yard.pod), self.udp(self.dock.pod)
        self.yard.host.namespace.run("nft", "-f", "-", stdin=_DEAF_TO_SERVER)
        try:
            taint(QUARANTINE)
            wait_for_link(self.dock, self.yard, "the server no longer vouches for it")
            inside.sendto(b"quarantined", outside.getsockname())
            outside.sendto(b"quarantined", inside.getsockname())
            self.assertFalse(self.yard.pod.reaches(self.dock.pod))
            self.assertFalse(self.dock.pod.reaches(self.yard.pod))
            outside.setblocking(False)
            self.assertRaises(BlockingIOError, outside.recv, 100)
        finally:
            self.yard.host.namespace.run("nft", "delete table ip deaf")
            taint()
        wait_until_linked(self.dock, self.yard)

    def test_a_neighbour_can_send_only_from_its_own_range(self) -> None:
        receiver = self.udp(self.dock.pod)
        with self.link_in_place_of(self.yard, self.dock) as link:
            for forged in self.east.pod.address, self.dock.pod.address, self.yard.host.address:
                link.sendall(udp_capsule(forged, receiver.getsockname(), b"forged"))
            link.sendall(udp_capsule(self.yard.pod.address, receiver.getsockname(), b"honest"))
            self.assertEqual(receiver.recv(100), b"honest")
        wait_until_linked(self.dock, self.yard)
        self.assert_direct(self.dock, self.yard)

    @contextmanager
    def link_in_place_of(self, node: PacketNode, other: PacketNode) -> Iterator[ssl.SSLSocket]:
        """With the node's key, since its agent would send no forged packet. `other` decides."""
        with router_of(node).entered():
            ear = self.enterContext(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        ear.settimeout(DEFAULT_TIMEOUT)
        ear.bind(("", LAN_PORT))
        node.agent.restart()
        while (heard := ear.recvfrom(512))[1][0] != node.host.address:
            pass
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["postern-lan/1"])
        stem = node.agent.data_dir / "agent/client-kubelet"
        context.load_cert_chain(f"{stem}.crt", f"{stem}.key")

        def call() -> ssl.SSLSocket | None:
            with node.host.namespace.entered():
                plain = socket.create_connection((other.host.address, LAN_PORT), DEFAULT_TIMEOUT)
            self.enterContext(plain).sendall(heard[0])
            link = self.enterContext(context.wrap_socket(plain))
            link.sendall(READY)
            with link.makefile("rb") as answer:
                return link if answer.read(len(READY)) == READY else None

        node.agent.kill()
        try:
            with wait_until("a link", call) as link:
                yield link
        finally:
            node.agent.start()
