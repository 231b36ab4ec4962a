"""Which dials a remotedialer agent is sent, by real Node and Pod objects that no kubelet runs.

They need a lab with no route out, since a wrong route would have the server dial a pod's address.
"""

import itertools
import json
import time
from dataclasses import replace
from datetime import datetime, timezone
from ipaddress import IPv4Network
from typing import Any

from tests.cluster.support import ClusterTest
from tests.e2e.dialers import kubelet_of
from tests.e2e.streams import Refused, connect, egress_socket
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab.mixed_cluster import MixedCluster
from tests.lab.network import POD_CIDR
from tests.lab.workloads import pod
from tests.peers.remotedialer import Agent

_EGRESS_LABEL = "egress.k3s.io/cluster"
_SECONDS_FOR_NEWS, _SECONDS_FOR_A_TUNNEL = 1, 3

_serial = itertools.count(1)


class StockAgentRules(LoopbackTest):
    """Import this module and not the class, or unittest would run the class itself."""

    def setUp(self) -> None:
        super().setUp()
        assert isinstance(ClusterTest.cluster, MixedCluster)
        self.cluster, self.kubectl = ClusterTest.cluster, ClusterTest.cluster.kubectl
        number = next(_serial)
        self.node, self.address = f"till-{number}", f"192.168.77.{number}"
        self.target = self.new_target()
        self.allowed: set[str] = set()

    def serve(self, *options: Argument, joins: bool = True) -> None:
        """Starts a server, and makes the Node. One that never `joins` has a certificate already."""
        self.server = self.start(self.cluster.another_server(self.directory / "control", *options))
        with self.cluster.control.entered():
            anyone = client_of(self.server)
            wait_until("the server", lambda: anyone.request("GET", "/postern/readyz").status == 200)
            if joins:
                kubelet = kubelet_of(self, self.server, self.node, self.address)
            else:
                subject = f"/O=system:nodes/CN=system:node:{self.node}"
                certificate = self.cluster.client_ca.issue(self.directory / "kubelet.pem", subject)
                kubelet = client_of(self.server, certificate)
        self.kubelet = replace(kubelet, network=self.cluster.control)
        metadata = {"name": self.node, "labels": {_EGRESS_LABEL: "true"}}
        self.kubectl.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        self.addCleanup(self.kubectl.run, "delete", "node", self.node)
        self.report(self.target.port + 1)
        pod_range = ("get", "node", self.node, "-o", "jsonpath={.spec.podCIDR}")
        self.pods = IPv4Network(wait_until("its range", lambda: self.kubectl.output(*pod_range)))

    def open_tunnel(self) -> None:
        """Like k3s's, this agent drops its tunnel at a dial that the test has not `allowed`."""
        self.tunnel_began = time.monotonic()
        self.agent = Agent(self.kubelet, self.allowed.__contains__)
        self.addCleanup(self.agent.close)
        self.addCleanup(self.assertEqual, self.agent.denied, [])
        wait_until("the tunnel", lambda: bool(self.server.nodes()[self.node]["connected"]))

    def set_status(self, resource: str, status: object) -> None:
        patch = json.dumps({"status": status})
        self.kubectl.run("patch", resource, "--subresource=status", "--type=merge", "-p", patch)

    def report(self, kubelet_port: int) -> None:
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        status: dict[str, object] = {
            "addresses": [{"type": "InternalIP", "address": self.address}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": now}],
        }
        self.set_status(f"node/{self.node}", status)

    def add_pod(self, name: str, address: object, ready: bool = True, host_port: int = 0) -> str:
        manifest = pod(f"{self.node}-{name}", self.node, "true")
        spec, resource = manifest["spec"], f"pod/{self.node}-{name}"
        spec.update(nodeName=self.node, hostNetwork=bool(host_port))
        if host_port:
            spec["containers"][0]["ports"] = [{"containerPort": host_port}]
        self.kubectl.create(manifest)
        status: dict[str, Any] = {
            "phase": "Running",
            "podIP": str(address),
            "podIPs": [{"ip": str(address)}],
            "conditions": [{"type": "Ready", "status": str(ready)}],
        }
        self.set_status(resource, status)
        return resource

    def wait_for_route(self, host: object, reason: str) -> None:
        def routed() -> bool:
            route = self.server.admin_json("route", f"{host}:{self.target.port}")
            self.assertRegex(route["reason"], reason)
            return True

        wait_until(f"the route to {host}", routed)

    def wait_for_the_watch(self, unused_address: object) -> None:
        """Adds a pod. Once the server routes to it, it has seen every earlier change to pods."""
        name = f"marker-{next(_serial)}"
        self.add_pod(name, unused_address)
        self.wait_for_route(unused_address, name)

    def assert_sent(self, host: object, as_host: str = "") -> None:
        self.allowed.add(expected := f"{as_host or host}:{self.target.port}")
        self.assert_reachable(self.server, self.target, str(host))
        self.assertEqual(self.agent.dialled[-1], expected)

    def assert_not_sent(self, target: str, status: str = "403") -> None:
        with self.assertRaisesRegex(Refused, f"^{status} "):
            connect(egress_socket(self.server), target).close()

    def test_mode_pod_sends_only_what_the_agents_own_watch_has_shown_it(self) -> None:
        self.serve()
        port, (live, starting, late, nobodys) = self.target.port, list(self.pods)[2:6]
        resources = [self.add_pod("live", live), self.add_pod("host", self.address, host_port=port)]
        self.add_pod("starting", starting, ready=False)
        self.open_tunnel()
        self.assert_sent(live)
        self.assertGreaterEqual(time.monotonic() - self.tunnel_began, _SECONDS_FOR_A_TUNNEL)
        self.assert_sent(self.address)
        self.assert_sent(starting)
        self.assert_not_sent(f"{nobodys}:{port}")
        self.assert_not_sent(f"{self.address}:{port + 2}", "50.")

        began = time.monotonic()
        self.wait_for_the_watch(late)
        self.assert_sent(late)
        self.assertGreaterEqual(time.monotonic() - began, _SECONDS_FOR_NEWS)

        # With no kubelet to finish the deletion, they stay as they are but for the timestamp.
        self.kubectl.run("delete", "--wait=false", "--grace-period=600", *resources)
        self.wait_for_the_watch(nobodys)
        self.allowed.clear()
        for target in f"{live}:{port}", f"{self.address}:{port}":
            self.assert_not_sent(target, "(403|50.)")

        self.kubectl.run("label", "node", self.node, f"{_EGRESS_LABEL}-")
        self.wait_for_route(late, "lacks the egress label")
        self.assert_not_sent(f"{late}:{port}", "50.")

    def test_deleting_an_old_pod_takes_its_address_from_the_pod_that_has_it_now(self) -> None:
        self.serve()
        self.open_tunnel()
        shared, first_marker, second_marker = list(self.pods)[2:5]
        old = self.add_pod("old", shared)
        self.set_status(old, {"phase": "Succeeded"})
        new = self.add_pod("new", shared)
        self.kubectl.run("delete", old)
        self.wait_for_the_watch(first_marker)
        self.assert_not_sent(f"{shared}:{self.target.port}")

        self.kubectl.run("label", new, "touched=yes")
        self.wait_for_the_watch(second_marker)
        self.assert_sent(shared)

    def test_mode_cluster_sends_the_nodes_address_and_its_pod_range(self) -> None:
        self.serve("--egress-selector-mode", "cluster", "--cluster-cidr", POD_CIDR)
        self.open_tunnel()
        self.wait_for_route(self.pods[9], "pod range")
        self.assert_sent(self.pods[9])
        self.assert_sent(self.address)

        self.add_pod("outside", "10.99.0.1")
        self.wait_for_the_watch(self.pods[2])
        self.assert_not_sent(f"10.99.0.1:{self.target.port}", "(403|50.)")

    def test_mode_cluster_sends_only_pods_to_an_agent_that_got_its_mode_elsewhere(self) -> None:
        self.serve("--egress-selector-mode", "cluster", "--cluster-cidr", POD_CIDR, joins=False)
        self.open_tunnel()
        self.wait_for_the_watch(self.pods[2])
        self.assert_sent(self.pods[2])
        for host in self.pods[9], self.address:
            self.assert_not_sent(f"{host}:{self.target.port}")

    def test_the_kubelets_port_is_the_one_that_its_node_reports(self) -> None:
        self.serve()
        self.open_tunnel()
        self.assert_not_sent(f"{self.node}:{self.target.port}")
        self.report(self.target.port)
        self.wait_for_route(self.address, "the kubelet's$")
        self.assert_sent(self.node, "127.0.0.1")
        self.assert_sent(self.address, "127.0.0.1")
        self.assert_not_sent(f"{self.node}:10250")
