"""What `--cni-conf-dir` does to a node. The real plugins make the pods, as a runtime would."""

import json
import socket
from pathlib import Path

from tests.cluster.podnet.support import PacketTest
from tests.harness.netns import Namespace
from tests.harness.postern import Agent
from tests.harness.scenarios import long_scenario
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab import tools
from tests.lab.cluster import POSTERN_URL
from tests.lab.network import CONTROL_ADDRESS, POSTERN_PORT, Host
from tests.lab.packet_lab import Pod, answers_ping, node_object

QUARANTINE = {"key": "postern/quarantine", "effect": "NoSchedule"}


class MachineCases(PacketTest):
    def folder_of(self, name: str) -> Path:
        return self.lab.directory / name / "net.d"

    def join(self, name: str, host: Host) -> Agent:
        return self.lab.join_without_node(name, host, "--cni-conf-dir", self.folder_of(name))

    def start_pod(self, name: str, host: Host) -> Pod:
        file = self.folder_of(name) / "10-postern.conflist"
        network = json.loads(wait_until("its configuration", file.read_text))
        plugin = network.pop("plugins")[0] | network
        plugin["ipam"]["dataDir"] = str(file.parent / "leases")
        inside = self.enterContext(Namespace())
        variables = ("CNI_COMMAND=ADD", "CNI_CONTAINERID=pod", "CNI_IFNAME=eth0")
        places = (f"CNI_NETNS={inside.path}", f"CNI_PATH={tools.CNI_PLUGINS}")
        program = tools.CNI_PLUGINS / plugin["type"]
        made = host.namespace.run("env", *variables, *places, program, stdin=json.dumps(plugin))
        v4, v6 = (each["address"].partition("/")[0] for each in json.loads(made.stdout)["ips"])
        return Pod(inside, v4, v6)

    def test_pods_reach_other_sites_as_themselves_and_the_lan_as_their_node(self) -> None:
        host, printer = self.lab.network.add_site(["192.168.1.10", "192.168.1.20"])
        self.join("planned", host)
        self.lab.kubectl.create(node_object("planned", self.lab.next_ranges()))
        pod = self.start_pod("planned", host)
        pod.wait_until_reaches(self.east.pod)
        for v6 in False, True:
            near, far = self.connection(pod, self.east.pod, v6)
            self.assertEqual(far.getpeername(), near.getsockname())
        _, far = self.connection(pod, Pod(printer.namespace, printer.address, ""))
        self.assertEqual(far.getpeername()[0], host.address)
        accepts = host.namespace.run("cat", "/proc/sys/net/ipv6/conf/eth0/accept_ra").stdout
        self.assertEqual(accepts, "2\n")

        # The LAN gets nothing to the pod, neither as itself nor as another pod.
        receiver, another = self.udp(pod), self.west.pod.address
        printer.namespace.ip(
            f"route add {pod.address} via {host.address}", f"address add {another} dev lo"
        )
        for source in printer.address, another:
            self.udp(Pod(printer.namespace, source, "")).sendto(b"LAN", receiver.getsockname())
        wait_until("the node", lambda: answers_ping(printer.namespace, host.address))
        self.assertEqual(self.first_datagram(self.udp(self.east.pod), receiver, b"pod"), b"pod")

    def test_a_node_in_quarantine_can_start_pods_that_reach_no_other_node(self) -> None:
        host = self.lab.network.add_host_behind_nat()
        agent = self.join("held", host)
        node = node_object("held", self.lab.next_ranges())
        node["spec"]["taints"] = [QUARANTINE]
        self.lab.kubectl.create(node)
        pod = self.start_pod("held", host)
        agent.wait_for_log("no pod network: node held is in quarantine")
        with pod.namespace.entered():
            socket.create_connection((CONTROL_ADDRESS, POSTERN_PORT), DEFAULT_TIMEOUT).close()
        self.assertFalse(pod.reaches(self.east.pod))
        self.assertFalse(self.east.pod.reaches(pod))

    def test_another_network_is_named_and_left_alone_until_it_is_moved(self) -> None:
        theirs = self.folder_of("taken") / "20-flannel.conflist"
        theirs.parent.mkdir(parents=True)
        theirs.write_text('{"name": "cbr0", "plugins": [{"type": "flannel"}]}')
        host = self.lab.network.add_host_behind_nat()
        agent = self.join("taken", host)
        self.lab.kubectl.create(node_object("taken", self.lab.next_ranges()))
        agent.wait_for_log(f"no pod network: another network has {theirs}")
        self.assertEqual(list(theirs.parent.iterdir()), [theirs])
        self.assertNotIn("10.42.", host.namespace.run("ip", "route").stdout)
        wait_until("its word", lambda: str(theirs) in self.shown("taken"))
        theirs.unlink()
        agent.wait_for_log("the pod network is up")

    def test_a_lan_in_the_clusters_range_keeps_its_route(self) -> None:
        host = self.lab.network.add_host_behind_nat("10.42.200.10")
        agent = self.join("clashing", host)
        self.lab.kubectl.create(node_object("clashing", self.lab.next_ranges()))
        agent.wait_for_log("no pod network: eth0 has the address 10.42.200.10, which is in the")
        self.assertNotIn("postern0", host.namespace.run("ip", "route").stdout)

    def test_a_new_range_leaves_nothing_of_the_old_one(self) -> None:
        host = self.lab.network.add_host_behind_nat()
        old, new = self.lab.next_ranges(), self.lab.next_ranges()
        host.namespace.ip("tuntap add dev postern0 mode tun multi_queue")
        for each in old:
            host.namespace.ip(
                f"address add {each.partition('/')[0]} dev postern0",
                f"route add unreachable {each} proto static metric {1 << 20}",
            )
        agent = self.join("moved", host)
        self.lab.kubectl.create(node_object("moved", new))
        agent.wait_for_log("the pod network is up")
        listed = host.namespace.run("ip", "route", "list", "table", "all").stdout
        for gone, there in zip(old, new):
            self.assertNotIn(gone.partition("/")[0], listed)
            self.assertIn(there, listed)

    def test_an_agent_without_the_capability_says_so_and_keeps_its_tunnel(self) -> None:
        host = self.lab.network.add_host_behind_nat()
        prefix = (*host.namespace.prefix, "setpriv", "--bounding-set=-net_admin")
        identity = ("--token", self.lab.server.token, "--node-name", "weak")
        (self.lab.directory / "weak").mkdir()
        data_dir = self.lab.directory / "weak/postern"
        agent = self.lab.supervise(Agent(data_dir, POSTERN_URL, *identity, prefix=prefix))
        agent.wait_until_connected()
        self.lab.kubectl.create(node_object("weak", self.lab.next_ranges()))
        wait_until("its word", lambda: "down: the agent lacks CAP_NET_ADMIN" in self.shown("weak"))
        self.assertTrue(self.lab.is_connected("weak"))

    @long_scenario
    def test_rules_and_routes_that_another_program_flushed_come_back(self) -> None:
        host = self.lab.network.add_host_behind_nat()
        self.join("flushed", host)
        self.lab.kubectl.create(node_object("flushed", self.lab.next_ranges()))
        pod = self.start_pod("flushed", host)
        host.namespace.run("nft", "flush ruleset")
        host.namespace.ip("route flush dev postern0")
        wait_until("the table", lambda: host.namespace.run("nft", "list table inet postern_pods"))
        pod.wait_until_reaches(self.east.pod)

    def shown(self, name: str) -> str:
        return self.lab.server.admin("node", "show", name).stdout
