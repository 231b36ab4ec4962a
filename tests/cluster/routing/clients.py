"""Stock programs as Postern's clients, as tests to mix in for the joined cluster.

Import this module and not its classes, or unittest would run the classes themselves.
"""

import json
from pathlib import Path
from typing import Any, ClassVar

from tests.cluster.support import ClusterTest
from tests.harness.json_lines import read_json_lines
from tests.harness.process import Argument, run
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import Cluster
from tests.lab.joined_cluster import SHOPS
from tests.lab.network import CONTROL_ADDRESS, POSTERN_PORT
from tests.lab.prometheus import Prometheus
from tests.lab.workloads import pod

_CHART = Path(__file__).with_name("chart")


def audit_log(cluster: Cluster) -> Path:
    return cluster.directory / "audit.jsonl"


class StockClients(ClusterTest):
    """Postern's own audit log is the proof that a request went through it."""

    def served(self, user: str, verb: str, resource: str) -> Any:
        """Waits for the event of such a request that succeeded."""

        def is_wanted(event: Any) -> bool:
            target = event.get("objectRef", {})
            name = "/".join(filter(None, (target.get("resource"), target.get("subresource"))))
            code = event.get("responseStatus", {}).get("code")
            seen = (event["user"].get("username"), event["verb"], name)
            return seen == (user, verb, resource) and code in (200, 201)

        log = audit_log(self.cluster)
        return wait_until(
            f"{user} to {verb} {resource}",
            lambda: next(filter(is_wanted, read_json_lines(log)), None),
        )

    def assert_served(self, user: str, verb: str, resource: str, level: str) -> None:
        annotations = self.served(user, verb, resource)["annotations"]
        self.assertEqual(annotations["postern/priority-level"], level)

    def test_controller_manager_and_scheduler_renew_their_leases(self) -> None:
        for user in "system:kube-controller-manager", "system:kube-scheduler":
            self.assert_served(user, "update", "leases", "leader-election")

    def test_controllers_and_scheduler_turn_a_deployment_into_a_running_pod(self) -> None:
        template = pod("staffed", SHOPS[1], "sleep", "inf")
        spec = {
            "selector": {"matchLabels": template["metadata"]["labels"]},
            "template": {key: template[key] for key in ("metadata", "spec")},
        }
        head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "staffed"}}
        self.kubectl.create({**head, "spec": spec})
        self.kubectl.run("rollout", "status", "deployment/staffed", timeout=120)

        controller = "system:serviceaccount:kube-system:replicaset-controller"
        self.assert_served(controller, "create", "pods", "control-plane")
        self.assert_served("system:kube-scheduler", "create", "pods/binding", "control-plane")

    def test_kubelets_and_kube_proxy_report_and_watch(self) -> None:
        for node in SHOPS:
            self.assert_served(f"system:node:{node}", "patch", "nodes/status", "nodes")
            self.assert_served(f"system:node:{node}", "watch", "pods", "nodes")
        self.assert_served("system:kube-proxy", "watch", "endpointslices", "nodes")

    def test_pod_reaches_the_api_by_the_kubernetes_service(self) -> None:
        endpoints = self.kubectl.json("get", "endpointslice", "kubernetes")
        self.assertEqual(endpoints["endpoints"][0]["addresses"], [CONTROL_ADDRESS])
        self.assertEqual(endpoints["ports"][0]["port"], POSTERN_PORT)

        # With no kubeconfig, kubectl uses the Service's address and the pod's token and CA.
        kubectl = tools.kubernetes("kubectl")
        self.cluster.run_pods(pod("client", SHOPS[0], "sleep", "inf", borrow=[kubectl]))
        whoami = self.kubectl.output("exec", "client", "--", kubectl, "auth", "whoami", "-ojson")
        user = json.loads(whoami)["status"]["userInfo"]
        self.assertEqual(user["username"], "system:serviceaccount:default:default")
        self.assertEqual(user["extra"]["authentication.kubernetes.io/pod-name"], ["client"])
        self.assert_served(user["username"], "create", "selfsubjectreviews", "service-accounts")

    def test_helm_installs_upgrades_and_rolls_back(self) -> None:
        certificate = self.cluster.certificate_for("helmsman", "system:masters")
        kubeconfig = self.cluster.kubeconfig_for(certificate)
        home = {"HOME": str(kubeconfig.parent), "KUBECONFIG": str(kubeconfig)}

        def sign_after(*arguments: Argument) -> Any:
            run(*self.cluster.control.prefix, tools.helm(), *arguments, "--wait", env=home)
            return self.kubectl.json("get", "configmap", "sign")["data"]["text"]

        self.assertEqual(sign_after("install", "sign", _CHART, "--set=text=open"), "open")
        self.assertEqual(sign_after("upgrade", "sign", _CHART, "--set=text=closed"), "closed")
        self.assertEqual(sign_after("rollback", "sign"), "open")
        release = self.served("helmsman", "create", "secrets")
        self.assertRegex(release["userAgent"], "(?i)helm")


class Scraping(ClusterTest):
    """A subclass sets `prometheus`. Any scrape so far counts, since other tests stop Postern."""

    prometheus: ClassVar[Prometheus]

    def wait_for_series(self, selector: str, count: int, *by: str) -> set[tuple[str, ...]]:
        def found() -> set[tuple[str, ...]]:
            series = self.prometheus.labels(f"last_over_time({selector}[1h])")
            values = {tuple(labels[name] for name in by) for labels in series}
            assert len(values) >= count, values
            return values

        return wait_until(f"Prometheus to scrape {selector}", found, timeout=120)

    def test_each_kubelet_behind_nat_answers_for_itself(self) -> None:
        found = self.wait_for_series("kubelet_node_name", len(SHOPS), "instance", "node")
        self.assertEqual(found, {(node, node) for node in SHOPS})

    def test_each_kubelets_cadvisor_is_scraped(self) -> None:
        found = self.wait_for_series("cadvisor_version_info", len(SHOPS), "job", "instance")
        self.assertEqual(found, {("cadvisor", node) for node in SHOPS})

    def test_its_account_may_not_use_the_node_proxy_which_opens_exec(self) -> None:
        account = "--as=system:serviceaccount:monitoring:prometheus"
        asked = ("auth", "can-i", account, "get", "nodes", "--subresource=proxy")
        self.assertEqual(self.kubectl.run(*asked, check=False).stdout.strip(), "no")

    def test_postern_itself_is_scraped(self) -> None:
        self.assertEqual(self.wait_for_series("postern_tunnels", 1, "job"), {("postern",)})

    def test_each_nodes_metrics_are_scraped(self) -> None:
        found = self.wait_for_series("postern_node_connected", len(SHOPS), "job", "node")
        self.assertLessEqual({("postern-nodes", node) for node in SHOPS}, found)
