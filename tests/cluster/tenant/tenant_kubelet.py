"""The real kubelet's metrics, as a tenant is shown them.

Import this module and not its classes, or unittest would run the classes themselves.
"""

import json
import re

from tests.cluster.tenant.tenant_separation import KUBELET, KUBELET_METRICS
from tests.cluster.tenant.tenant_support import HOSTS_POD, SHOP, TenantTest, private_pod
from tests.harness.process import Completed
from tests.harness.wait import wait_until
from tests.lab.tenant_cluster import NODE

_CA = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"


def _pods_in(metrics: str) -> set[tuple[str, str]]:
    return set(re.findall(r'[{,]namespace="([^"]*)".*?,pod="([^"]+)"', metrics))


class Kubelet(TenantTest):
    def test_metrics_hold_no_host_name_and_no_foreign_pod(self) -> None:
        for path in KUBELET_METRICS:
            with self.subTest(path):
                shown = self.own.kubectl.raw(KUBELET + path)
                self.assertIn("# TYPE", shown)
                self.assertLessEqual(_pods_in(shown), self._own_pods())
                self._assert_no_host_name(shown)

    def test_metrics_have_the_tenants_pods_under_their_own_names(self) -> None:
        for path in "/metrics/resource", "/metrics/cadvisor":
            with self.subTest(path):
                wait_until(
                    "the kubelet to measure every pod",
                    lambda: _pods_in(self.own.kubectl.raw(KUBELET + path)) == self._own_pods(),
                )
                # So the other test has something to find.
                self.assertIn(private_pod(self.other), self.kubectl.raw(KUBELET + path))

    def test_summary_has_the_tenants_pods_and_no_other(self) -> None:
        pods = [pod["metadata"] for pod in self.own.get("/api/v1/pods")["items"]]
        expected = [{key: pod[key] for key in ("name", "namespace", "uid")} for pod in pods]

        def complete() -> str:
            summary = self.own.kubectl.raw(f"{KUBELET}/stats/summary")
            self.assertCountEqual([pod["podRef"] for pod in json.loads(summary)["pods"]], expected)
            return summary

        self._assert_no_host_name(wait_until("the kubelet to measure every pod", complete))

    def test_pod_scrapes_the_fake_kubelet_by_host_name_and_by_service_address(self) -> None:
        self.shop("create", "serviceaccount", "scraper")
        self.shop("create", "clusterrole", "scraper", "--verb=get", "--resource=nodes/metrics")
        grant = ("--clusterrole=scraper", f"--serviceaccount={SHOP}:scraper")
        self.shop("create", "clusterrolebinding", "scraper", *grant)
        scraper = self.shop("create", "token", "scraper").stdout
        rightless = self.shop("create", "token", "default").stdout

        status = self.own.get(f"/api/v1/nodes/{NODE}")["status"]
        addresses = {each["type"]: each["address"] for each in status["addresses"]}
        port = status["daemonEndpoints"]["kubeletEndpoint"]["Port"]
        self.assertEqual(addresses["Hostname"], f"{NODE}.nodes.cluster.local")
        for kind in "Hostname", "InternalIP":
            with self.subTest(kind):
                server = f"https://{addresses[kind]}:{port}"
                scraped = self._scrape(server, scraper, "/metrics/resource")
                self.assertIn((SHOP, "till"), _pods_in(scraped.stdout), scraped.stderr)
                self._assert_no_host_name(scraped.stdout)
                refused = self._scrape(server, rightless, "/metrics/resource")
                self.assert_refused(refused, "Forbidden")
                self.assert_refused(self._scrape(server, scraper, "/pods"), "Forbidden|NotFound")

    def _scrape(self, server: str, token: str, path: str) -> Completed:
        """From a pod, which checks the certificate against the CA that it was given."""
        options = (f"--server={server}", f"--token={token}", f"--certificate-authority={_CA}")
        command = ("kubectl", *options, "get", "--raw", path)
        return self.shop("exec", "client", "--", *command, check=False)

    def _own_pods(self) -> set[tuple[str, str]]:
        pods = (pod["metadata"] for pod in self.own.get("/api/v1/pods")["items"])
        return {(pod["namespace"], pod["name"]) for pod in pods}

    def _assert_no_host_name(self, shown: str) -> None:
        """Of any pod, claim or tenant's namespace, unless the tenant has the same for its own."""
        hidden = {self.other.name, HOSTS_POD}
        for resource in "pods", "persistentvolumeclaims":
            own = {it["metadata"]["name"] for it in self.own.get(f"/api/v1/{resource}")["items"]}
            for metadata in (each["metadata"] for each in self.lab.items(f"/api/v1/{resource}")):
                hidden |= {metadata["uid"], metadata["namespace"], metadata["name"]} - own
        hidden -= {"default"}
        lines = [line for line in shown.splitlines() if any(name in line for name in hidden)]
        self.assertEqual([line[:400] for line in lines[:3]], [])
