"""A host cluster with two tenants, whose pods share its one node, which is behind NAT.

`blue` is installed by the chart, so its control plane is a pod on that node. `green` has a host
namespace for each of its own. Its control plane is processes beside the host's, where a test can
kill them and a sanitizer can report, and only its DNS is from the chart.
"""

import json
from pathlib import Path
from typing import Any

from tests.harness.certificates import Authority
from tests.harness.https import Client
from tests.harness.postern import REPOSITORY, binary, postern
from tests.harness.process import Argument, Completed, Daemon, words
from tests.harness.wait import wait_until
from tests.lab import addons, metrics_server, registry, tools
from tests.lab.image import IMAGE, write_image_of
from tests.lab.joined_cluster import JoinedCluster
from tests.lab.kubectl import Manifest
from tests.lab.machine import Machine
from tests.lab.network import CONTROL_ADDRESS, POSTERN_PORT
from tests.lab.policy_enforcer import PolicyEnforcer
from tests.lab.tenant_access import Tenant, helm

BLUE, GREEN = "blue", "green"
NODE = "shop-a"
CHART = REPOSITORY / "deploy/tenant"
TENANT_LABEL = "vcluster.loft.sh/managed-by"

POSTERN_IMAGE = "lab.test/postern:1"
_GREEN_PROXY = (CONTROL_ADDRESS, 8443)
_GREEN_APISERVER = ("127.0.0.1", 7443)
_VOLUMES = 6


class TenantCluster(JoinedCluster):
    """Call `start_postern`, `start_control_plane`, `join_node` and `add_tenants`, in that order."""

    def start_postern(self, *options: Argument) -> None:
        super().start_postern(*options)
        self._scrapes = "--metrics-api" in options

    def join_node(self) -> None:
        host = self.network.add_host_behind_nat(open_ports=(POSTERN_PORT, _GREEN_PROXY[1]))
        self.node = self._add_node(NODE, host)
        self._start_node(self.node, self.join(NODE, host))
        self._cleanup.callback(self._keep_pod_logs)
        self._import_images()
        self._offer_volumes()
        self.node.wait_until_ready(self.kubectl)
        # Or pods on one bridge would pass neither kube-proxy's rules nor the enforcer's.
        host.namespace.run("tee", "/proc/sys/net/bridge/bridge-nf-call-iptables", stdin="1")
        certificate = self.certificate_for("operator", "system:masters")
        self.api = self.https(certificate)
        self._operator = self.kubeconfig_for(certificate)
        self.enforcer = PolicyEnforcer(self.api, {NODE: host.namespace})
        self._cleanup.callback(self.enforcer.close)
        if self._scrapes:
            addons.install(self, "--metrics-api")
        else:
            ca = Authority.create(self.directory, "metrics")
            metrics_server.start(self.kubectl, self.node, ca)

    def add_tenants(self, *blues_options: Argument, with_green: bool = True) -> None:
        self.tenants = {BLUE: self._install_blue(*blues_options)}
        if with_green:
            self.tenants[GREEN] = self._start_green()
        for tenant in self.tenants.values():
            self.wait_for_control_namespace(tenant)
            tenant.wait_for_account("default")
        wait_until("the metrics API", lambda: self.items("/apis/metrics.k8s.io/v1beta1/nodes"))

    def wait_for_control_namespace(self, tenant: Tenant) -> None:
        def ready() -> bool:
            pods = self.items(f"/api/v1/namespaces/{tenant.control_namespace}/pods")
            for status in (pod["status"] for pod in pods):
                states = {each["type"]: each["status"] for each in status.get("conditions", [])}
                assert states.get("Ready") == "True", status
            return len(pods) == (2 if tenant.name == BLUE else 1)

        wait_until(f"the pods in {tenant.control_namespace}", ready, timeout=240)

    def tenant_command(
        self, verb: str, name: str, *options: Argument, check: bool = True
    ) -> Completed:
        """`postern tenant VERB`, by the host's administrator."""
        command = words("tenant", verb, name, "--kubeconfig", self._operator, *options)
        return postern(*command, prefix=self.control.prefix, check=check)

    def items(self, path: str) -> list[Manifest]:
        answer = self.api.request("GET", path)
        assert answer.status == 200, answer
        return list(answer.json()["items"])

    def copies(self, tenant: Tenant, resource: str) -> list[Manifest]:
        """What the host has of a core resource, such as "pods", with the tenant's label."""
        return self.items(f"/api/v1/{resource}?labelSelector={TENANT_LABEL}%3D{tenant.name}")

    def past_greens_proxy(self) -> Client:
        """An administrator's client of the API server itself, which outlives `green_postern`."""
        admin = self.tenants[GREEN].api
        return Client(_GREEN_APISERVER, admin.ca, admin.certificate, self.control)

    def _install_blue(self, *options: Argument) -> Tenant:
        self._init(BLUE, "--probe-image", POSTERN_IMAGE, *options)
        self._install_chart(BLUE)
        service = self.kubectl.json("get", "service", "api", "--namespace", f"postern-{BLUE}")
        address = (service["spec"]["clusterIP"], 443)
        return Tenant(BLUE, self.directory / BLUE, self.node.host.namespace, address)

    def _start_green(self) -> Tenant:
        tenant = Tenant(GREEN, self.directory / GREEN, self.control, _GREEN_PROXY)
        listen = "{}:{}".format(*_GREEN_PROXY)
        apiserver = "https://{}:{}".format(*_GREEN_APISERVER)
        modes = ("--multi-namespace", "--allow-no-fence", "--quota=pods=300,requests.cpu=4")
        self._init(GREEN, *modes, "--advertise", listen)
        machine = Machine(GREEN, self.control, tenant.directory, self._cleanup)
        machine.start(
            tools.kubernetes("kube-apiserver"),
            *(tenant.data_dir / "apiserver.flags").read_text().splitlines(),
            "--etcd-servers=http://127.0.0.1:2379",
            f"--etcd-prefix=/{GREEN}",
            f"--advertise-address={CONTROL_ADDRESS}",
            f"--bind-address={_GREEN_APISERVER[0]}",
            f"--secure-port={_GREEN_APISERVER[1]}",
        )
        options = ("--data-dir", tenant.data_dir, "--listen", listen, "--apiserver", apiserver)
        command = words(binary(), "tenant", "run", *options)
        daemon = Daemon(command, tenant.directory / "postern.log", prefix=self.control.prefix)
        self.green_postern = self.supervise(daemon)

        def ready() -> bool:
            machine.assert_healthy()
            daemon.assert_running()
            answer = tenant.anonymous.request("GET", "/postern/readyz")
            assert answer.status == 200, answer
            return True

        wait_until(f"the proxy of {GREEN}", ready, timeout=180)
        machine.start(
            tools.kubernetes("kube-controller-manager"),
            *(tenant.data_dir / "controller-manager.flags").read_text().splitlines(),
            f"--master={apiserver}",
            "--secure-port=0",
        )
        self._install_chart(GREEN, "--set=controlPlane.enabled=false")
        return tenant

    def _init(self, name: str, *options: Argument) -> None:
        (self.directory / name).mkdir()
        place = ("--data-dir", self.directory / name / "data")
        every_route = ("--kubelet-metrics", "--metrics-api", "--node-changes")
        self.tenant_command("init", name, *place, *every_route, *options)

    def _install_chart(self, name: str, *options: Argument) -> None:
        values: dict[str, Any] = {
            "imagePullPolicy": "Never",
            "hostsImage": IMAGE,
            "postern": {"image": POSTERN_IMAGE},
            "etcd": {"image": self.images["etcd"]},
            "apiServer": {"image": self.images["kube-apiserver"]},
            "controllerManager": {"image": self.images["kube-controller-manager"]},
            "dns": {"image": self.images["coredns"], "upstreams": []},
        }
        file = self.directory / name / "values.json"
        file.write_text(json.dumps(values))
        where = ("--namespace", f"postern-{name}", "--values", file)
        helm(self.kubectl, "install", name, CHART, *where, *options)

    def _import_images(self) -> None:
        archive = self.node.directory / "image.tar"
        registry.write_postern_image(archive, POSTERN_IMAGE)
        self.node.import_image(archive)
        self.images: dict[str, str] = {}
        stock = map(tools.kubernetes, ("kube-apiserver", "kube-controller-manager", "kubectl"))
        for program in *stock, tools.coredns(), tools.debian("etcd"), tools.debian("haproxy"):
            self.images[program.name] = write_image_of(program, archive)
            self.node.import_image(archive)

    def _offer_volumes(self) -> None:
        """The node's /var/lib is in memory, where etcd never waits for a disk."""
        paths = [Path(f"/var/lib/volumes/local-{number}") for number in range(_VOLUMES)]
        self.node.machine.run("mkdir", "-p", *paths)
        is_default = {"storageclass.kubernetes.io/is-default-class": "true"}
        storage_class = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": "local", "annotations": is_default},
            "provisioner": "kubernetes.io/no-provisioner",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        self.kubectl.create(storage_class, *map(_local_volume, paths))

    def _keep_pod_logs(self) -> None:
        """Those of the control namespaces, beside the node's own, before its /var/log is gone."""
        script = """for log in /var/log/pods/postern-*/*/*.log; do
            [ -e "$log" ] || continue
            container=${log%/*} pod=${log#/var/log/pods/}
            cat "$log" >>"$0/${pod%%_*}-${container##*/}.log"
        done"""
        self.node.machine.run("sh", "-c", script, self.node.directory)


def _local_volume(path: Path) -> Manifest:
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": path.name},
        "spec": {
            "storageClassName": "local",
            "capacity": {"storage": "5Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(path)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }
