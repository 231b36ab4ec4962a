"""The main job on the oldest Kubernetes that Postern supports, whatever the other modules run."""

import os
import unittest
from unittest import mock

from tests.cluster.support import ClusterTest, cluster_for_module, require_lab
from tests.harness.process import LAB_SETTINGS, Daemon
from tests.lab import tools
from tests.lab.https import fetch_through
from tests.lab.joined_cluster import JoinedCluster
from tests.lab.workloads import WEB_PORT, greeting, web_pod

NODE, POD = "shop", "web"


def setUpModule():
    global cluster
    require_lab()
    unittest.enterModuleContext(mock.patch.object(tools, "VERSION", tools.OLDEST_VERSION))
    # As in the manual: Postern is told no version, and kube-apiserver is on PATH.
    path = f"{tools.kubernetes('kube-apiserver').parent}:{os.environ['PATH']}"
    unittest.enterModuleContext(mock.patch.dict(os.environ, PATH=path))
    unittest.enterModuleContext(mock.patch.dict(LAB_SETTINGS, clear=True))
    cluster = cluster_for_module(JoinedCluster)
    cluster.start_postern()
    cluster.start_control_plane()
    cluster.join_shops([NODE])
    cluster.run_pods(web_pod(POD, NODE))


class NodeBehindNat(ClusterTest):
    def test_it_has_joined_and_both_ends_are_of_the_oldest_release(self):
        self.assertTrue(cluster.is_connected(NODE))
        kubelet = self.kubectl.json("get", "node", NODE)["status"]["nodeInfo"]["kubeletVersion"]
        apiserver = self.kubectl.json("version")["serverVersion"]["gitVersion"]
        self.assertEqual({kubelet, apiserver}, {f"v{tools.OLDEST_VERSION}"})

    def test_logs(self):
        self.assertEqual(self.kubectl.output("logs", POD), greeting(NODE))

    def test_exec(self):
        command = ("exec", "-i", POD, "--", "sh", "-c", "tr a-z A-Z; exit 7")
        result = self.kubectl.run(*command, stdin="quiet\n", check=False)
        self.assertEqual((result.returncode, result.stdout), (7, "QUIET\n"), result.stderr)

    def test_port_forward(self):
        command = self.kubectl.command("port-forward", POD, f":{WEB_PORT}")
        forward = self.background(Daemon(command, self.log_path))
        self.assertEqual(fetch_through(forward, cluster.control), greeting(NODE))
