"""A real API server that speaks only Konnectivity's gRPC, before every kind of node.

The shop is behind NAT and the rack behind a firewall, so nothing reaches either but by a tunnel.
"""

import re
import socket
from contextlib import contextmanager

from tests.cluster.routing import reach, stock_agent_rules
from tests.cluster.support import PODS, ClusterTest, cluster_for_module, run_web_pods, web
from tests.e2e.findings import Findings
from tests.e2e.streams import End, connect, egress_socket
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab.kubeadm_cluster import RACK, SHOP
from tests.lab.mixed_cluster import AGENT_ACCOUNT, BASTION, SSH_LABEL, MixedCluster
from tests.lab.workloads import WEB_PORT, greeting
from tests.peers import konnectivity
from tests.peers.sshd import fingerprint, new_ssh_key

KUBELET = "localhost:10250"
RACK_PAGE = f"{PODS}/{web(RACK)}:{WEB_PORT}/proxy/"
SHUT_ON_LOOPBACK = """
table inet shut {
  chain input {
    type filter hook input priority filter
    ip daddr 127.0.0.1 tcp dport 10250 reject with tcp reset
    ip6 daddr ::1 tcp dport 10250 reject with tcp reset
  }
}
"""


def setUpModule():
    global cluster, rack_sshd, bastion_sshd, rack_pod
    cluster = cluster_for_module(MixedCluster)
    cluster.start_without_postern()
    run_web_pods(cluster, (SHOP, RACK))
    cluster.start_sshds()
    cluster.take_konnectivitys_place()
    rack_sshd, bastion_sshd = cluster.sshds[RACK], cluster.sshds[BASTION]
    rack_pod = cluster.kubectl.json("get", "pod", web(RACK))["status"]["podIP"]


def egress_dials():
    """How many the API server says that it has made, by protocol."""
    series = r'egress_dialer_dial_duration_seconds_count\{protocol="(\w+)",transport="uds"\} (\d+)'
    metrics = cluster.kubectl.raw("/metrics")
    return {protocol: int(count) for protocol, count in re.findall(series, metrics)}


def fetch(server, target):
    with connect(egress_socket(server), target) as near:
        near.send(b"GET / HTTP/1.0\r\n\r\n")
        return near.read_to_end().decode().partition("\r\n\r\n")[2]


def listen_on_rack(port):
    rack = cluster.nodes[RACK].host
    with rack.namespace.entered():
        return socket.create_server((rack.address, port))


class ThroughGrpcAndPosternsAgent(reach.ReachesNode):
    node = SHOP

    def test_the_api_server_dials_by_grpc_alone(self):
        before = egress_dials().get("grpc", 0)
        self.kubectl.run("exec", self.pod, "--", "true")
        after = egress_dials()
        self.assertEqual(list(after), ["grpc"])
        self.assertGreater(after["grpc"], before)
        self.assertEqual(cluster.server.nodes()[SHOP]["via"], "postern")


class Doctor(ClusterTest):
    def test_it_proves_the_path_by_grpc_to_an_adopted_node_and_to_one_by_ssh(self):
        # A kubelet writes its first heartbeat some seconds after its Node.
        lease = ("get", "lease", RACK, "--namespace=kube-node-lease")
        wait_until("its heartbeat", lambda: self.kubectl.json(*lease)["spec"]["renewTime"])
        for node in SHOP, RACK:
            result = cluster.server.admin("doctor", node, "-o", "json", check=False)
            found = Findings(self, result).assert_sound()
            for step in "clock", "tunnel", "dial", "egress", "request":
                found.assert_step(step, "ok")


class ThroughSsh(reach.ReachesNode):
    node = RACK

    def test_sshd_is_asked_for_the_kubelet_and_the_pod_and_nothing_else_gets_in(self):
        before = rack_sshd.targets().count(KUBELET)
        self.kubectl.run("exec", self.pod, "--", "true")
        self.assertGreater(rack_sshd.targets().count(KUBELET), before)
        self.kubectl.raw(RACK_PAGE)
        self.assertIn(f"{rack_pod}:{WEB_PORT}", rack_sshd.targets())
        for address in (rack_sshd.host, 10250), (rack_pod, WEB_PORT):
            with self.assertRaises(ConnectionRefusedError), cluster.control.entered():
                socket.create_connection(address).close()

    def test_a_kubelets_port_that_is_shut_on_loopback_is_tried_on_the_nodes_address(self):
        rack = cluster.nodes[RACK].host.namespace
        rack.run("nft", "-f", "-", stdin=SHUT_ON_LOOPBACK)
        self.addCleanup(rack.run, "nft", "delete", "table", "inet", "shut")
        before = len(rack_sshd.targets())
        self.assertEqual(self.kubectl.output("exec", self.pod, "--", "echo", "in"), "in\n")
        self.assertEqual(rack_sshd.targets()[before:], [KUBELET, f"{rack_sshd.host}:10250"])


class SshOutages(ClusterTest):
    @contextmanager
    def sshd_down(self):
        """Afterwards it runs again, and the API server must reach the rack by it."""
        rack_sshd.kill()
        try:
            yield
        finally:
            if not rack_sshd.running:
                rack_sshd.start()
            cluster.learn_host_keys()
            cluster.wait_for_ssh(RACK)
        self.assertIn(greeting(RACK), self.kubectl.output("logs", web(RACK)))
        self.assertEqual(self.kubectl.output("exec", web(RACK), "--", "echo", "back"), "back\n")
        self.assertIn(KUBELET, rack_sshd.targets())

    def wait_for_logs_to_fail(self, cause):
        def failed():
            result = self.kubectl.run("logs", web(RACK), check=False)
            self.assert_refused(result, f"node {RACK}: .*{cause}")
            return True

        wait_until("kubectl to give the cause", failed)

    @long_scenario
    def test_a_restart_of_sshd_ends_a_session_and_the_next_one_works(self):
        command = self.kubectl.command("logs", "-f", web(RACK))
        logs = self.background(Daemon(command, self.log_path))
        logs.wait_for_log(greeting(RACK))
        with self.sshd_down():
            logs.wait_for_exit()
            self.wait_for_logs_to_fail("dial")

    def test_a_changed_host_key_is_refused_until_the_file_is_corrected(self):
        with self.sshd_down():
            changed = fingerprint(new_ssh_key(rack_sshd.host_key))
            rack_sshd.start()
            self.wait_for_logs_to_fail(f"host key.*{re.escape(changed)}")
            self.assertEqual(rack_sshd.logins(), 0)

    @long_scenario
    def test_a_hung_handshake_is_given_up_and_holds_up_no_other_node(self):
        with self.sshd_down(), listen_on_rack(22) as listener:
            with End(listener.accept()[0]) as mute:
                self.assertIn(greeting(SHOP), self.kubectl.output("logs", web(SHOP)))
                self.assertRegex(mute.read_to_end(), b"^SSH-2.0-")
            self.wait_for_logs_to_fail("SSH handshake")

    def test_a_pod_is_reached_through_another_node_and_its_kubelet_is_not(self):
        self.kubectl.raw(RACK_PAGE)
        before = len(bastion_sshd.targets())
        with self.sshd_down():
            self.wait_for_logs_to_fail("dial")
            self.assertEqual(self.kubectl.raw(RACK_PAGE), greeting(RACK))
        self.assertEqual(bastion_sshd.targets()[before:], [f"{rack_pod}:{WEB_PORT}"])

    def test_a_node_that_is_not_healthy_carries_nothing_for_others(self):
        health = "127.0.0.1:10248"  # The kubelet's. The bastion has none.
        options = ("--ssh-health-url", f"http://{health}/healthz", "--ssh-keepalive", "1s")
        other = cluster.another_server(cluster.directory / "health", *cluster.ssh_options, *options)
        before = len(bastion_sshd.targets())
        with other:
            for sshd in rack_sshd, bastion_sshd:
                wait_until("a second check", lambda: sshd.targets().count(health) >= 2)
            service = self.kubectl.json("get", "service", web(RACK))["spec"]["clusterIP"]
            for _ in range(4):
                self.assertEqual(fetch(other, f"{service}:{WEB_PORT}"), greeting(RACK))
            with self.sshd_down():
                wait_until("it to notice", lambda: not other.nodes()[RACK]["connected"])
                # The cluster's own server checks no health, so its connection is taken instead.
                route = other.admin_json("route", f"{rack_pod}:{WEB_PORT}")
                self.assertRegex(route["reason"], r"server \S+ holds the tunnel$")
        self.assertEqual(set(bastion_sshd.targets()[before:]), {health})


class ThroughKonnectivityAgent(reach.ReachesNode):
    """The rack leaves the SSH selection, and gets an agent with a service account's token."""

    node = RACK

    @classmethod
    def setUpClass(cls):
        def dial(target):
            host, _, port = target.rpartition(":")
            with cluster.nodes[RACK].host.namespace.entered():
                return socket.create_connection((host, int(port)))

        cluster.kubectl.run("label", "node", RACK, f"{SSH_LABEL}-")
        cls.addClassCleanup(cluster.wait_for_ssh, RACK)
        cls.addClassCleanup(cluster.kubectl.run, "label", "node", RACK, f"{SSH_LABEL}=ssh")
        wait_until("the rack to leave", lambda: not cluster.server.nodes()[RACK]["connected"])

        account = ("-n", "kube-system", AGENT_ACCOUNT, "--audience=system:konnectivity-server")
        token = cluster.kubectl.output("create", "token", *account).strip()
        fields = konnectivity.metadata("on-rack", f"host={RACK}", token)
        cls.agent = konnectivity.Agent(cluster.https(), fields, dial)
        cls.addClassCleanup(cls.agent.close)
        wait_until("it", lambda: cluster.server.admin_json("node", "list")["konnectivityAgents"])

    def test_the_agent_is_asked_for_the_nodes_address_and_never_for_a_joined_node_or_its_pods(self):
        self.agent.dialled.clear()
        self.assertEqual(self.kubectl.raw(f"{PODS}/{web(SHOP)}:{WEB_PORT}/proxy/"), greeting(SHOP))
        for node in SHOP, RACK:
            self.kubectl.run("exec", web(node), "--", "true")
        with connect(egress_socket(cluster.server), f"{RACK}:10250"):
            self.assertEqual(self.agent.dialled, [f"{rack_sshd.host}:10250"] * 2)


class StockAgentRules(stock_agent_rules.StockAgentRules):
    pass
