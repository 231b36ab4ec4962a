"""What the cluster tests have in common."""

import unittest
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar, TypeVar

from tests.harness.process import Completed, Daemon
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import Cluster
from tests.lab.workloads import WEB_PORT, service, web_pod

C = TypeVar("C", bound=Cluster)

PODS = "/api/v1/namespaces/default/pods"
SERVICES = "/api/v1/namespaces/default/services"


class ClusterTest(unittest.TestCase):
    cluster: ClassVar[Cluster]

    def setUp(self) -> None:
        self.kubectl = self.cluster.kubectl
        # A crash is then reported once, with its log, and not as the failure of every later test.
        self.addCleanup(self._restart_if_crashed)

    @property
    def log_path(self) -> Path:
        return self.cluster.directory / "tests" / f"{self.id()}.log"

    def assert_refused(self, result: Completed, reason: str) -> None:
        """The command failed, with a message that matches the regular expression `reason`."""
        self.assertNotEqual(result.returncode, 0, f"it succeeded:\n{result.stdout}")
        self.assertRegex(result.stderr, reason)

    def background(self, daemon: Daemon) -> Daemon:
        """Starts a process that ends with this test."""
        self.addCleanup(daemon.kill)
        return daemon.start()

    def _restart_if_crashed(self) -> None:
        agents = [self.cluster.agents.get(name) for name in self.cluster.nodes]
        crashed = [each for each in (self.cluster.server, *agents) if each and not each.running]
        reports = [f"{daemon.log_path} ends:\n{daemon.log_tail()}" for daemon in crashed]
        for daemon in crashed:
            daemon.start()
        if crashed:
            self.cluster.wait_for_tunnels()
            self.fail("Postern exited during this test. " + "\n".join(reports))


def require_lab() -> None:
    if obstacle := tools.obstacle():
        raise unittest.SkipTest(obstacle)


def cluster_for_module(kind: Callable[[], C]) -> C:
    """Call it from setUpModule. A cluster is slow to start, so one serves the whole module."""
    require_lab()
    cluster = ClusterTest.cluster = kind()
    unittest.addModuleCleanup(cluster.close)
    return cluster


def web(node: str) -> str:
    """The name of a node's web pod, and of its Service."""
    return f"web-{node}"


def run_web_pods(cluster: Cluster, nodes: Iterable[str]) -> None:
    names = {web(node): node for node in nodes}
    cluster.kubectl.create(*(service(name, WEB_PORT) for name in names))
    cluster.run_pods(*(web_pod(name, node) for name, node in names.items()))
    for name in names:
        ready = ("get", "endpoints", name, "-o", "jsonpath={.subsets[*].addresses[*].ip}")
        wait_until(f"the endpoints of {name}", lambda: cluster.kubectl.output(*ready))
