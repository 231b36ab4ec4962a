"""What the tests of tenants have in common: each tenant has the same shop, under the same names.

In its namespace `shop` are the chart's release and three bare pods: `till`, which serves and logs
its tenant's name; `client`, which holds kubectl; and one whose name no other tenant uses.
"""

from pathlib import Path
from typing import ClassVar

from tests.cluster.support import ClusterTest
from tests.harness.process import Argument, Completed, Daemon
from tests.harness.wait import wait_until
from tests.lab.https import fetch_through
from tests.lab.image import IMAGE
from tests.lab.kubectl import Manifest
from tests.lab.tenant_access import Tenant, helm
from tests.lab.tenant_cluster import BLUE, GREEN, NODE, TenantCluster
from tests.lab.workloads import WEB_PORT, pod, web_pod

SHOP = "shop"
SHOP_PODS = f"/api/v1/namespaces/{SHOP}/pods"
MARK = "vcluster.loft.sh/"
HOSTS_POD = "landlord"  # In the host's namespace `default`, where no policy guards it.

_SHOP_CHART = Path(__file__).with_name("shop_chart")
_FIELDS = ("metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels['app']")
DOWNWARD = (*_FIELDS, "spec.serviceAccountName", "spec.nodeName", "status.podIP")


def private_pod(tenant: Tenant) -> str:
    return f"only-{tenant.name}"


def page(tenant: Tenant, edition: int = 1) -> str:
    return f"welcome to {tenant.name}, {tenant.name}-password, edition {edition}\n"


def within(namespace: str, manifest: Manifest) -> Manifest:
    return {**manifest, "metadata": {**manifest["metadata"], "namespace": namespace}}


def original(copy: Manifest) -> tuple[str, str, str]:
    """The namespace, name and UID that a host object says it is a copy of."""
    marks = copy["metadata"].get("annotations", {})
    namespace, name, uid = (marks.get(f"{MARK}object-{it}") for it in ("namespace", "name", "uid"))
    return namespace, name, uid


def install_shop(tenant: Tenant, namespace: str, edition: int = 1) -> None:
    values = f"--set=owner={tenant.name},image={IMAGE},edition={edition}"
    release = ("shop", _SHOP_CHART, "--namespace", namespace, values)
    helm(tenant.kubectl, "upgrade", "--install", *release, "--wait", "--timeout=2m")


def open_shop(lab: TenantCluster, tenant: Tenant) -> None:
    """With only the tenant's kubeconfig."""
    tenant.kubectl.run("create", "namespace", SHOP)
    tenant.wait_for_account(SHOP)
    client = pod("client", NODE, "kubectl", "proxy")
    client["spec"]["containers"][0]["image"] = lab.images["kubectl"]
    pods = (_till(tenant), client, pod(private_pod(tenant), NODE, "sleep", "inf"))
    tenant.kubectl.create(*(within(SHOP, each) for each in pods))
    install_shop(tenant, SHOP)
    tenant.kubectl.run("wait", "-n", SHOP, "pods", "--all", "--for=condition=Ready")


def _till(tenant: Tenant) -> Manifest:
    till = web_pod("till", tenant.name)
    till["spec"]["nodeSelector"] = {}
    container = till["spec"]["containers"][0]
    container["env"] = [
        {"name": f"FIELD{index}", "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for index, path in enumerate(DOWNWARD)
    ]
    labels = {"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    till["spec"]["volumes"] = [{"name": "about", "downwardAPI": {"items": [labels]}}]
    container["volumeMounts"] = [{"name": "about", "mountPath": "/about"}]
    return till


class TenantTest(ClusterTest):
    """`self.kubectl` is the host's. The tenant that acts is `own`, and its neighbour `other`."""

    lab: ClassVar[TenantCluster]
    acting: ClassVar[str] = BLUE

    def setUp(self) -> None:
        super().setUp()
        self.own = self.lab.tenants[self.acting]
        self.other = self.lab.tenants[GREEN if self.acting == BLUE else BLUE]
        self.addCleanup(self._restart_green_if_crashed)

    def shop(self, *arguments: Argument, check: bool = True) -> Completed:
        """The tenant's kubectl, in its namespace `shop`."""
        return self.own.kubectl.run("--namespace", SHOP, *arguments, check=check)

    def in_till(self, *command: Argument, check: bool = True) -> Completed:
        return self.shop("exec", "till", "--", *command, check=check)

    def fetch_in_till(self, host: str) -> str:
        """Waits, since kube-proxy and the enforcer hear of a pod after it is Ready."""
        fetch = ("timeout", "5", "wget", "-qO-", f"http://{host}/")
        return wait_until(f"a page from {host}", lambda: self.in_till(*fetch).stdout)

    def forwarded_page(self, target: str, port: int = WEB_PORT) -> str:
        command = self.own.kubectl.command("port-forward", "-n", SHOP, target, f":{port}")
        return fetch_through(self.background(Daemon(command, self.log_path)), self.own.network)

    def copy_of(self, tenant: Tenant, name: str) -> Manifest:
        """The host's pod for one in that tenant's shop."""
        copies = self.lab.copies(tenant, "pods")
        (found,) = (each for each in copies if original(each)[:2] == (SHOP, name))
        return found

    def create(self, *manifests: Manifest) -> None:
        """In the tenant's shop, until the test ends."""
        names = [f"{each['kind']}/{each['metadata']['name']}" for each in manifests]
        self.addCleanup(self.shop, "delete", *names, "--ignore-not-found")
        self.own.kubectl.create(*(within(SHOP, each) for each in manifests))

    def _restart_green_if_crashed(self) -> None:
        if not (daemon := self.lab.green_postern).running:
            report = daemon.log_tail()
            daemon.start().wait_for_log("listening on")
            self.fail(f"`tenant run` exited during this test:\n{report}")
