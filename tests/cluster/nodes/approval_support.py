"""What the tests of `postern node approve` have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from tests.cluster.nodes import approval_site as site
from tests.cluster.nodes.approver import QUARANTINE, Approver, Outcome, Run
from tests.cluster.support import ClusterTest
from tests.harness.postern import binary
from tests.harness.wait import wait_until
from tests.lab import registry
from tests.lab.admission_cluster import CANDIDATES, AdmissionCluster
from tests.lab.kubectl import Manifest

# Only the first one's agent has --privileged-checks.
RACK_A, RACK_B = CANDIDATES


class ApprovalTest(ClusterTest):
    """Each test begins with both candidates in quarantine, and the site's policies untouched."""

    lab: ClassVar[AdmissionCluster]
    admin: ClassVar[Approver]

    def setUp(self) -> None:
        super().setUp()
        for node in self.lab.nodes.values():
            node.machine.assert_healthy()
        self.admin.start_afresh()

    def assert_approved(self, outcome: Outcome) -> None:
        self.assertEqual((outcome.status, outcome.report.get("approved")), (0, True), outcome)
        node = outcome.report["node"]
        self.assertEqual(self.admin.taints(node), [])
        self.assertEqual(self.admin.record(node)["state"], "admitted")
        self.assertEqual(self.admin.temporary_objects(), {})

    def assert_turned_away(self, outcome: Outcome, check: str, reason: str) -> None:
        """`check` was the first to fail, with a detail that matches `reason`."""
        self.assert_failed(outcome, check, reason)
        self.assertEqual(next(iter(outcome.having("failed"))), check, outcome)

    def assert_failed(self, outcome: Outcome, check: str, reason: str) -> None:
        self.assertEqual((outcome.status, outcome.report.get("approved")), (1, False), outcome)
        self.assertRegex(outcome.having("failed").get(check, ""), reason, outcome)
        self.assert_quarantined(outcome.report["node"])
        self.assertEqual(self.admin.temporary_objects(), {})

    def assert_quarantined(self, node: str) -> None:
        self.assertIn(QUARANTINE["key"], self.admin.taints(node))
        self.assertEqual(self.admin.protected_labels(node), {})
        self.assertTrue(self.admin.record(node)["quarantined"])

    def assert_no_firewall_on(self, node: str) -> None:
        machine = self.lab.nodes[node].machine
        self.assertNotIn("postern", machine.run("nft", "list", "tables").stdout)
        self.assertEqual(machine.run("ls", "/etc/postern").stdout, "")

    def assert_no_node_written_since(self, moment: str, before: list[Manifest]) -> None:
        """Not even for a moment. A kubelet's status is its own affair."""

        def without_status(node: Manifest) -> tuple[object, ...]:
            about = node["metadata"]
            return about["uid"], about.get("labels"), about.get("annotations"), node["spec"]

        for version in self.admin.nodes_since(moment):
            self.assertIn(without_status(version), list(map(without_status, before)))

    @contextmanager
    def assert_changes_nothing(self) -> Iterator[None]:
        listed, versions = self.admin.call("GET", "/api/v1/nodes"), self.admin.versions()
        yield
        self.assertEqual(self.admin.versions(), versions)
        self.assert_no_node_written_since(listed["metadata"]["resourceVersion"], listed["items"])

    def profile_for_ssh(self, node: str, **host: object) -> Manifest:
        """The site's profile, with where that node keeps Postern and its kubelet's credential."""
        kubeconfig = self.lab.agents[node].credentials_dir / "kubelet.kubeconfig"
        return site.profile(host={"program": str(binary()), "kubeconfig": str(kubeconfig), **host})

    @contextmanager
    def file_on(self, node: str, path: str) -> Iterator[None]:
        machine = self.lab.nodes[node].machine
        machine.run("touch", "--", path)
        try:
            yield
        finally:
            machine.run("rm", "--", path)

    @contextmanager
    def held_among_its_probes(self, node: str) -> Iterator[Run]:
        """A run with pods, Services and policies, that waits for a target which will never open."""
        probes = {"image": registry.PROBE_IMAGE, "open": [site.nothing_listening(self.lab)]}
        with self.admin.approving(node, site.profile(probes=probes)) as run:
            run.wait_for_check("reach .*")
            wait_until("both pods", lambda: len(self.admin.temporary_objects()["Pod"]) == 2)
            kinds = ["Pod", "Service", "NetworkPolicy", "Lease"]
            self.assertCountEqual(self.admin.temporary_objects(), kinds)
            yield run

    def wait_until_online(self, node: str) -> None:
        """After its kubelet has been started again, or its Node made again."""
        wait_until("its kubelet", lambda: self.kubectl.raw(f"/api/v1/nodes/{node}/proxy/healthz"))
        self.lab.nodes[node].wait_until_ready(self.kubectl)
        wait_until("Kubernetes' own taints to go", lambda: not self._has_passing_taint(node))

    def _has_passing_taint(self, node: str) -> bool:
        return any(key.startswith("node.kubernetes.io/") for key in self.admin.taints(node))
