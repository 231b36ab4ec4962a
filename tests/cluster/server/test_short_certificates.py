"""A cluster whose server and nodes have certificates that last a minute."""

import json
import secrets
import time

from tests.cluster.support import ClusterTest, cluster_for_module, run_web_pods, web
from tests.harness.process import Daemon
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.joined_cluster import SHOPS, JoinedCluster

SHOP = SHOPS[0]
RENEWALS = 3
PATIENCE = 300  # Seconds. A renewal comes every 40 or 50.


def setUpModule():
    global cluster
    cluster = cluster_for_module(JoinedCluster)
    cluster.start_postern("--cert-lifetime", "60s")
    cluster.start_control_plane()
    cluster.join_shops()
    run_web_pods(cluster, [SHOP])


def renewals():
    server, agent = cluster.server.log(), cluster.agents[SHOP].log()
    own = (server.count(f"renewed the {what}") for what in ("serving", "client"))
    return [*own, agent.count("certified again")]


class RenewalTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.onlooker = cluster.https(cluster.certificate_for("onlooker", "system:masters"))

    def heartbeat(self):
        lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{SHOP}"
        answer = self.onlooker.request("GET", lease)
        self.assertIn(answer.status, (200, 404), answer)
        return answer.json().get("spec", {}).get("renewTime")

    def assert_a_restarted_kubelet_serves_the_renewed_certificate(self):
        def complaint():
            return self.kubectl.run("exec", web(SHOP), "--", "true", check=False).stderr

        wait_until("the old one to end", lambda: "has expired" in complaint(), PATIENCE)
        cluster.nodes[SHOP].start_kubelet()
        wait_until("the new one to be served", lambda: not complaint())

    def test_a_stream_new_dials_and_the_kubelet_go_on_over_three_renewals(self):
        if not tools.kubernetes_since(31):  # That kubelet reads its certificate only once.
            return self.assert_a_restarted_kubelet_serves_the_renewed_certificate()
        command = self.kubectl.command("exec", "-i", web(SHOP), "--", "cat")
        stream = self.background(Daemon(command, self.log_path, interactive=True))
        wanted = [count + RENEWALS for count in renewals()]

        # Not `wait_until`, which would try a failed dial again.
        deadline = time.monotonic() + PATIENCE
        while any(count < goal for count, goal in zip(renewals(), wanted)):
            self.assertLess(time.monotonic(), deadline, renewals())
            line, heard = secrets.token_hex(8), self.heartbeat()
            stream.write(f"{line}\n")
            stream.wait_for_log(f"^{line}$")
            self.assertIn(line, self.kubectl.output("exec", web(SHOP), "--", "echo", line))
            self.assertIn("items", json.loads(self.kubectl.raw(f"/api/v1/nodes/{SHOP}/proxy/pods")))
            wait_until("the kubelet's next report", lambda: self.heartbeat() != heard)

        stream.assert_running()
        self.assertTrue(self.kubectl.is_ready(f"node/{SHOP}"))
        self.assertNotIn("disconnected", cluster.server.log())
