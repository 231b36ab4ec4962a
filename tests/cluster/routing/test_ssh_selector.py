"""--ssh-node-selector follows a real API server's Nodes. The sshd is on loopback."""

import json
import re

from tests.cluster.gateway_support import shared_lab
from tests.e2e.observe import Metrics
from tests.e2e.ssh_support import SshTest
from tests.e2e.stream_support import by_grpc
from tests.e2e.support import NODE
from tests.harness.wait import wait_until
from tests.peers.sshd import Sshd, public_key

AGE = "postern_ssh_node_sync_age_seconds"


class Selector(SshTest):
    sshd_host = "127.0.0.2"

    def setUp(self):
        self.lab = shared_lab()
        super().setUp()
        self.kubectl = self.lab.kubectl()
        del self.options["--ssh-node"]
        self.options |= {"--ssh-port": self.sshd.port, "--direct-cidr": "127.0.0.0/8"}

    def serve(self, selector, *options):
        self.options["--ssh-node-selector"] = selector
        self.server = self.lab.start_postern(*self.flags(), *options)
        self.addCleanup(self.server.stop)
        self.admin = self.lab.https(self.server, self.lab.admin)
        self.metrics = Metrics(self.admin)

    def add_node(self, name, **labels):
        self.lab.api("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}})
        self.addCleanup(self.kubectl.run, "delete", "node", name, "--ignore-not-found")
        self.set_addresses(name, InternalIP=self.sshd.host)

    def set_addresses(self, name, **addresses):
        listed = [{"type": kind, "address": address} for kind, address in addresses.items()]
        patch = ("--type=merge", "-p", json.dumps({"status": {"addresses": listed}}))
        self.kubectl.run("patch", "node", name, "--subresource=status", *patch)

    def wait_for_connections(self, *names):
        def connected():
            nodes = self.server.nodes().values()
            self.assertEqual({node["name"] for node in nodes if node["connected"]}, set(names))
            return True

        wait_until(f"connections to {names}", connected)
        self.metrics.wait_for(len(names), "postern_ssh_tunnels")

    def test_connections_follow_nodes_and_their_labels(self):
        self.add_node(NODE, reach="ssh")
        self.add_node("other", reach="agent")
        self.add_node("excused", reach="ssh", broken="yes")
        self.serve("reach in (ssh,both),!broken")
        self.wait_for_connections(NODE)
        near = self.enterContext(by_grpc(self.server, f"{NODE}:{self.target.port}"))
        far = self.enterContext(self.target.accept())

        self.kubectl.run("label", "node", NODE, "--overwrite", "reach=both", "site=north")
        self.kubectl.run("label", "node", "other", "--overwrite", "reach=ssh")
        self.add_node("newcomer", reach="ssh")
        self.wait_for_connections(NODE, "other", "newcomer")
        self.assert_carries(near, far)

        self.kubectl.run("delete", "node", "other")
        self.kubectl.run("label", "node", NODE, "reach-")
        self.wait_for_connections("newcomer")
        self.assertRaises(ConnectionError, near.read_to_end)
        self.assertEqual(self.sshd.logins(), 3)

    def test_a_node_is_dialled_at_its_external_address_once_it_has_one(self):
        outside = self.start(Sshd(self.directory / "outside", "127.0.0.3", self.sshd.port))
        outside.authorize(public_key(self.key))
        self.known_hosts.write_text(self.sshd.known_hosts_line() + outside.known_hosts_line())
        self.add_node(NODE)
        self.serve("*")
        self.assert_comes_up()
        self.set_addresses(NODE, InternalIP=self.sshd.host, ExternalIP=outside.host)
        outside.wait_for_log("Accepted publickey")
        self.assert_comes_up()
        self.assertEqual(outside.targets(), [f"localhost:{self.target.port}"])

    def test_a_nodes_loopback_address_needs_direct_cidr(self):
        del self.options["--direct-cidr"]
        self.add_node(NODE)
        self.serve("*")
        self.assert_fails_at("--direct-cidr", status="(403|502)")
        self.assertNotIn("Connection from", self.sshd.log())

    def test_a_failed_listing_closes_nothing_and_makes_the_server_unready(self):
        def failing_checks():
            verbose = self.admin.request("GET", "/postern/readyz?verbose").text
            return re.findall(r"\[-\](\S+) failed", verbose)

        self.add_node(NODE)
        self.serve("*", "--ssh-sync-interval", "500ms")
        self.assert_comes_up()
        stream = self.open_stream(self.server, self.target)

        (apiserver,) = self.lab.apiservers
        apiserver.kill()
        try:
            wait_until("the check to fail", lambda: "ssh-nodes" in failing_checks())
            self.assertGreaterEqual(self.metrics.total(AGE), 1)
            self.assert_reachable(self.server, self.target)
        finally:
            apiserver.start().wait_until_ready(self.lab.admin)
        self.lab.wait_until_ready(self.server)
        wait_until("the list to be fresh", lambda: self.metrics.total(AGE) < 1)
        self.assert_carries(*stream)
        self.assertEqual(self.sshd.logins(), 1)
