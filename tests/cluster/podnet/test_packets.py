"""Packets between pods, through real agents and servers."""

import errno
import json
import signal
import socket
import unittest

from tests.cluster.podnet import lan, machine
from tests.cluster.podnet.support import PacketTest
from tests.cluster.support import require_lab
from tests.harness.postern import Forward
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.network import CONTROL_ADDRESS
from tests.lab.packet_lab import BOTH_PORTS, SECOND_PORT, PacketLab, answers_ping, node_object

MIB = 1 << 20
IP_TRANSPARENT = 19


def setUpModule():
    require_lab()
    lab = PacketTest.lab = unittest.enterModuleContext(PacketLab())
    lab.start()
    PacketTest.east = lab.add_node("east", lab.network.add_host_behind_nat())
    PacketTest.west = lab.add_node("west", lab.network.add_host_behind_nat())
    PacketTest.east.pod.wait_until_reaches(PacketTest.west.pod)


def is_unreachable(pod, address):
    with pod.socket(socket.SOCK_STREAM, address) as caller:
        caller.settimeout(2)
        return caller.connect_ex((address, 9)) == errno.EHOSTUNREACH


def wait_until_unreachable(pod, address):
    wait_until(f"{address} to be unreachable", lambda: is_unreachable(pod, address))


class DeliveryTest(PacketTest):
    def test_tcp_carries_its_bytes_from_the_callers_own_address(self):
        for v6 in False, True:
            near, far = self.connection(self.east.pod, self.west.pod, v6)
            self.assertEqual(far.getpeername(), near.getsockname())
            self.assert_carries(near, far, 8 * MIB)
            self.assert_carries(far, near, 8 * MIB)

    def test_udp_of_any_size_arrives_whole(self):
        for address in self.west.pod.address, self.west.pod.address_v6:
            for size in 1, 1452, 1472, 9000, 60_000:
                text = bytes(number % 251 for number in range(size))
                ends = self.udp(self.east.pod, address), self.udp(self.west.pod, address)
                self.assertEqual(self.first_datagram(*ends, text), text)

    def test_a_node_reaches_other_nodes_pods(self):
        for address in self.west.pod.address, self.west.pod.address_v6:
            wait_until("an answer", lambda: answers_ping(self.east.host.namespace, address))

    def test_a_sender_learns_of_a_smaller_mtu_at_the_other_node(self):
        node = self.lab.add_node("narrow", self.lab.network.add_host_behind_nat())
        # The pod still offers segments for 1,500 bytes, so only "too big" tells the sender.
        node.host.namespace.ip("link set dev cni0 mtu 1300")
        self.east.pod.wait_until_reaches(node.pod)
        for v6, address in (False, node.pod.address), (True, node.pod.address_v6):
            self.assert_carries(*self.connection(self.east.pod, node.pod, v6), MIB)
            route = self.east.pod.namespace.run("ip", "route", "get", address).stdout
            self.assertIn("mtu 1300", route)

    def test_an_address_of_no_node_is_unreachable(self):
        wait_until_unreachable(self.east.pod, "10.42.250.2")
        wait_until_unreachable(self.east.pod, "fd42:0:0:fa::2")

    def test_a_connection_outlasts_a_killed_agent_whose_pods_are_unreachable_meanwhile(self):
        near, far = self.connection(self.east.pod, self.west.pod)
        self.west.agent.kill()
        try:
            wait_until_unreachable(self.east.pod, self.west.pod.address)
            near.sendall(b"meanwhile")
        finally:
            self.west.agent.start().wait_for_log("the pod network is up")
        self.assertEqual(far.recv(100), b"meanwhile")
        self.assert_carries(far, near, MIB)

    def test_packets_pass_while_an_agent_drains_and_its_successor_starts(self):
        host = self.lab.network.add_host_behind_nat()
        with host.namespace.entered():
            target = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        port = target.getsockname()[1]
        node = self.lab.add_node("upgraded", host, "--allow", port, "--drain-timeout", "5m")
        self.addCleanup(node.agent.kill)
        # An open stream keeps the agent draining.
        log = self.lab.directory / "forward.log"
        forward = Forward(self.lab.server, f"{node.name}:{port}", log)
        with self.lab.control.entered():
            self.enterContext(forward)
            self.enterContext(socket.create_connection(("127.0.0.1", forward.port)))
        target.settimeout(DEFAULT_TIMEOUT)
        self.enterContext(target.accept()[0])
        near, far = self.connection(self.east.pod, node.pod)

        node.agent.send_signal(signal.SIGTERM)
        node.agent.wait_for_log("stopping")
        self.assert_carries(near, far, MIB)
        successor = self.lab.join_without_node(node.name, host)
        successor.wait_for_log("the pod network is up")
        self.assert_carries(far, near, MIB)
        self.assertNotIn("no links on the LAN", successor.log())
        node.agent.assert_running()
        node.agent.kill()
        self.assert_carries(near, far, MIB)


class LanTest(lan.LanCases):
    pass


class MachineTest(machine.MachineCases):
    pass


class RefusalTest(PacketTest):
    def test_a_forged_source_gets_nothing_through(self):
        node = self.lab.add_node("forger", self.lab.network.add_host_behind_nat())
        receiver = self.udp(self.west.pod)
        with node.host.namespace.entered():
            forger = self.enterContext(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        forger.setsockopt(socket.SOL_IP, IP_TRANSPARENT, 1)
        forger.bind((self.east.pod.address, 0))
        forger.sendto(b"forged", receiver.getsockname())
        honest = self.udp(node.pod)
        # The machine's own rules may have given it an honest source.
        for _ in range(2):
            honest.sendto(b"honest", receiver.getsockname())
        while (datagram := receiver.recvfrom(100))[0] != b"honest":
            self.assertNotEqual(datagram[1][0], self.east.pod.address)

    def test_another_nodes_own_services_are_out_of_reach(self):
        with self.west.host.namespace.entered():
            port = self.enterContext(socket.create_server(("0.0.0.0", 0))).getsockname()[1]
        for last in 0, 1:
            address = f"{self.west.pod.address.rpartition('.')[0]}.{last}"
            with self.east.pod.socket(socket.SOCK_STREAM) as caller:
                self.assertEqual(caller.connect_ex((address, port)), errno.ECONNREFUSED)

    def test_a_quarantined_node_gets_nothing_through_either_way(self):
        node = self.lab.add_node("suspect", self.lab.network.add_host_behind_nat())
        self.east.pod.wait_until_reaches(node.pod)
        inside, outside = self.udp(node.pod), self.udp(self.east.pod)

        def taint(*taints):
            patch = json.dumps({"spec": {"taints": taints}})
            self.lab.kubectl.run("patch", "node", node.name, "--type=merge", "--patch", patch)

        taint(machine.QUARANTINE)
        node.agent.wait_for_log("no pod network: node suspect is in quarantine")
        inside.sendto(b"quarantined", outside.getsockname())
        outside.sendto(b"quarantined", inside.getsockname())
        wait_until_unreachable(self.east.pod, node.pod.address)
        wait_until_unreachable(node.pod, self.east.pod.address)
        taint()
        self.assertEqual(self.first_datagram(inside, outside, b"approved"), b"approved")
        self.assertEqual(self.first_datagram(outside, inside, b"approved"), b"approved")

    def test_a_revoked_node_gets_nothing_through_either_way(self):
        token = self.lab.server.admin("token", "create").stdout.split()[0]
        node = self.lab.add_node("stolen", self.lab.network.add_host_behind_nat(), token=token)
        self.east.pod.wait_until_reaches(node.pod)
        self.lab.server.admin("node", "revoke", node.name)
        wait_until_unreachable(self.east.pod, node.pod.address)
        wait_until_unreachable(node.pod, self.east.pod.address)
        receiver = self.udp(self.east.pod)
        self.udp(node.pod).sendto(b"revoked", receiver.getsockname())
        first = self.first_datagram(self.udp(self.west.pod), receiver, b"honest")
        self.assertEqual(first, b"honest")

    def test_a_node_is_told_why_it_has_no_range(self):
        agent = self.lab.join_without_node("bare", self.lab.network.add_host_behind_nat())
        agent.wait_for_log("no pod network: node bare has no pod range until its kubelet registers")
        self.lab.kubectl.create(node_object("bare", ()))
        agent.wait_for_log("no pod network: Node bare has no spec.podCIDR")
        patch = json.dumps({"spec": {"podCIDR": self.east.ranges[0]}})
        self.lab.kubectl.run("patch", "node", "bare", "--type=merge", "--patch", patch)
        agent.wait_for_log("overlaps that of Node east")
        self.west.pod.wait_until_reaches(self.east.pod)


class TwoServersTest(PacketTest):
    def test_packets_cross_servers_and_a_connection_outlasts_one_of_them(self):
        second = self.lab.add_server()
        host = self.lab.network.add_host_behind_nat(open_ports=BOTH_PORTS)
        url = f"https://{CONTROL_ADDRESS}:{SECOND_PORT}"
        node = self.lab.add_node("elsewhere", host, "--server", url)
        self.east.pod.wait_until_reaches(node.pod)
        self.assertIn("server", self.lab.server.nodes()[node.name])
        near, far = self.connection(self.east.pod, node.pod)
        self.assert_carries(near, far, 8 * MIB)
        self.assert_carries(far, near, 8 * MIB)
        second.kill()
        self.assert_carries(near, far, MIB)
        self.assert_carries(far, near, MIB)
