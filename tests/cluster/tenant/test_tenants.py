"""A host and two tenants, each with a real API server, and their pods on a real node."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.support import cluster_for_module
from tests.cluster.tenant import tenant_chart, tenant_crash, tenant_kubelet, tenant_refusals
from tests.cluster.tenant import tenant_separation, tenant_support, tenant_workloads
from tests.cluster.tenant.tenant_support import HOSTS_POD, SHOP, open_shop, page
from tests.harness.scenarios import long_scenario, long_scenarios_but
from tests.harness.wait import wait_until
from tests.lab.tenant_cluster import BLUE, GREEN, NODE, TenantCluster
from tests.lab.workloads import web_pod


def setUpModule():
    lab = tenant_support.TenantTest.lab = cluster_for_module(TenantCluster)
    lab.start_postern()
    lab.start_control_plane()
    lab.join_node()
    lab.run_pods(web_pod(HOSTS_POD, NODE))
    lab.add_tenants()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda tenant: open_shop(lab, tenant), lab.tenants.values()))


GUARDS = (tenant_separation.Separation, tenant_kubelet.Kubelet, tenant_refusals.Refusals)


class Blue(tenant_workloads.Workloads, *GUARDS, tenant_refusals.Webhook):
    acting = BLUE


class Green(*GUARDS):
    acting = GREEN


@long_scenarios_but("release_runs", "by_dns_name", "token_is_good")
class GreenWorkloads(tenant_workloads.Workloads):
    acting = GREEN


class InstalledChart(tenant_chart.Chart):
    pass


@long_scenario
class KilledSyncer(tenant_crash.Crash):
    pass


@long_scenario
class WindingUp(tenant_support.TenantTest):
    """Classes run in order of name, and this one leaves no tenant."""

    def test_delete_removes_all_of_one_tenant_and_nothing_else(self):
        self.delete(self.own)
        logs = self.other.kubectl.output("logs", "--namespace", SHOP, "deployment/web")
        self.assertEqual(logs, page(self.other))
        self.delete(self.other)
        self.assertTrue(self.kubectl.is_ready(f"pod/{HOSTS_POD}"))

    def delete(self, tenant):
        kinds = "namespaces,pods,clusterroles,clusterrolebindings,validatingadmissionpolicies"
        kinds += ",validatingadmissionpolicybindings"

        def traces():
            found = self.kubectl.json("get", kinds, "--all-namespaces")["items"]
            marked = (it for it in found if tenant.name in json.dumps(it["metadata"]))
            return [f"{it['kind']}/{it['metadata']['name']}" for it in marked]

        self.assertIn(f"Namespace/{tenant.control_namespace}", traces())
        self.lab.tenant_command("delete", tenant.name, "--yes")
        wait_until(f"{tenant.name} to go", lambda: self.assertEqual(traces(), []) or True, 120)
