"""The chart that runs a tenant's control plane, as it is installed.

Import this module and not its classes, or unittest would run the classes themselves.
"""

import base64
import json
import re

from tests.cluster.tenant.tenant_refusals import webhook
from tests.cluster.tenant.tenant_support import HOSTS_POD, SHOP, SHOP_PODS, TenantTest, page
from tests.harness.process import Argument, Completed
from tests.harness.wait import wait_until
from tests.lab.kubectl import Manifest
from tests.lab.tenant_access import helm
from tests.lab.tenant_cluster import CHART
from tests.lab.workloads import WEB_PORT

_POD = "control-plane-0"
_KEYS = "/etc/postern/tenant/"
# Where things are is the chart's to say, and all else `tenant init`'s.
_PLACES = ("--etcd-servers=", "--bind-address=", "--advertise-address=", "--secure-port=")


class Chart(TenantTest):
    def setUp(self) -> None:
        super().setUp()
        self.pod = json.loads(self._control("get", "pod", _POD, "-o", "json").stdout)
        spec = self.pod["spec"]
        self.containers = {it["name"]: it for it in spec["initContainers"] + spec["containers"]}

    def test_flags_are_those_that_init_wrote(self) -> None:
        stored = json.loads(self._control("get", "secret", "control-plane", "-o", "json").stdout)
        for name in "apiserver", "controller-manager":
            with self.subTest(name):
                written = base64.b64decode(stored["data"][f"{name}.flags"]).decode().splitlines()
                given = [it for it in self.containers[name]["args"] if not it.startswith(_PLACES)]
                self.assertCountEqual(given, written)

    def test_the_uid_header_is_asked_only_of_an_api_server_that_takes_it(self) -> None:
        required = "postern.image=a,tenant.clusterDomain=b,tenant.serviceCidr=c"
        for value, takes_it in (
            ("image=registry.test:5000/kube-apiserver:v1.33.0@sha256:1.30", True),
            ("image=registry.test/kube-apiserver:v1.32.9", False),
            ("image=registry.test/kube-apiserver", False),
            ("version=v1.30.3", False),
        ):
            values = f"apiServer.{value},{required}"
            rendered = helm(self.kubectl, "template", CHART, "--set", values).stdout
            self.assertEqual("--requestheader-uid-headers" in rendered, takes_it, value)

    def test_stock_programs_have_only_the_keys_that_their_flags_name(self) -> None:
        for name in "etcd", "apiserver", "controller-manager":
            with self.subTest(name):
                named = re.findall(rf"{_KEYS}(\S+)", " ".join(self.containers[name]["args"]))
                volumes = [it["secret"] for it in self._volumes_of(name) if "secret" in it]
                mounted = {item["key"] for volume in volumes for item in volume["items"]}
                self.assertEqual(mounted, set(named))

    def test_only_postern_has_the_hosts_token(self) -> None:
        for name in self.containers:
            has_token = "serviceAccountToken" in json.dumps(self._volumes_of(name))
            self.assertEqual(has_token, name == "postern", name)

    def test_pods_meet_the_restricted_standard(self) -> None:
        label = "pod-security.kubernetes.io/enforce=restricted"
        namespace = ("namespace", self.own.control_namespace)
        tried = self.kubectl.run("label", *namespace, label, "--overwrite", "--dry-run=server")
        self.assertEqual(tried.stderr, "")

    def test_etcd_has_no_port_and_the_api_server_only_one_on_loopback(self) -> None:
        statuses = {it["name"]: it for it in self.pod["status"]["initContainerStatuses"]}
        container = statuses["etcd"]["containerID"].removeprefix("containerd://")
        machine = self.lab.node.machine
        tasks = machine.run("ctr", "--namespace=k8s.io", "tasks", "list").stdout
        (pid,) = re.findall(rf"{container} +(\d+)", tasks)
        sockets = machine.run("nsenter", f"--target={pid}", "--net", "ss", "-Hltn").stdout
        listening = {re.sub(r"^0\.0\.0\.0", "*", it.split()[3]) for it in sockets.splitlines()}
        self.assertEqual(listening, {"127.0.0.1:6443", "*:8443", "*:10257"})

    def test_api_server_can_be_made_to_dial_only_the_tenants_own_pods(self) -> None:
        pods = {
            "own": (self.own.get(f"{SHOP_PODS}/till"), "server gave HTTP response to HTTPS"),
            "others": (self.other.get(f"{SHOP_PODS}/till"), "connection refused"),
            "hosts": (self.kubectl.json("get", "pod", HOSTS_POD), "connection refused"),
        }
        for name, (target, outcome) in pods.items():
            url = f"https://{target['status']['podIP']}:{WEB_PORT}/"
            hook = webhook(name, {"url": url}, "CREATE", "configmaps")
            hook["webhooks"][0]["objectSelector"] = {"matchLabels": {"dial": name}}
            self.create(hook)
            bait = {"metadata": {"name": "bait", "labels": {"dial": name}}}
            path = f"/api/v1/namespaces/{SHOP}/configmaps?dryRun=All"

            def dialled() -> bool:
                self.assertIn(outcome, self.own.api.request("POST", path, body=bait).text)
                return True

            wait_until(f"the API server to dial the {name} pod", dialled)

    def test_objects_and_running_pods_outlive_the_control_planes_pod(self) -> None:
        till = self.copy_of(self.own, "till")["metadata"]["uid"]
        self._control("delete", "pod", _POD)
        self.lab.wait_for_control_namespace(self.own)
        logs = wait_until("the tenant's API", lambda: self.shop("logs", "deployment/web").stdout)
        self.assertEqual(logs, page(self.own))
        self.assertEqual(self.copy_of(self.own, "till")["metadata"]["uid"], till)

    def test_optional_values_render_without_a_tenant_into_objects_that_the_host_takes(self) -> None:
        placement = {"nodeSelector": {"role": "core"}, "tolerations": [{"operator": "Exists"}]}
        values = {
            "tenant": {"clusterDomain": "acme.test", "serviceCidr": "10.99.0.0/16"},
            "controlPlane": placement,
            "dns": placement,
            "etcd": {"persistence": {"enabled": False}},
            "postern": {
                "image": "lab.test/postern:1",
                "extraFlags": ["--hook-ca-file=/hook/ca.crt"],
                "extraVolumes": [{"name": "hook", "configMap": {"name": "hook"}}],
                "extraVolumeMounts": [{"name": "hook", "mountPath": "/hook"}],
            },
        }
        rendered = helm(self.kubectl, "template", CHART, "--set-json", json.dumps(values)).stdout
        taken = self.kubectl.run("create", "--dry-run=server", "-f", "-", "-oyaml", stdin=rendered)
        for text in "svc.acme.test", "=10.99.0.0/16", "role: core", "=/hook/ca.crt", "Path: /hook":
            self.assertIn(text, taken.stdout)
        self.assertNotIn("volumeClaimTemplates", taken.stdout)

    def test_what_is_missing_is_named(self) -> None:
        def install(namespace: str, *options: Argument) -> Completed:
            where = ("--namespace", namespace, "--dry-run=server")
            return helm(self.kubectl, "template", CHART, *where, *options, check=False)

        image = "--set=postern.image=lab.test/postern:1"
        self.assert_refused(install(self.own.control_namespace), "set postern.image")
        self.assert_refused(install("default", image), "run `postern tenant init` first")
        self.assert_refused(install(self.other.control_namespace, image), "outside the cluster")

    def _control(self, *arguments: Argument) -> Completed:
        return self.kubectl.run("--namespace", self.own.control_namespace, *arguments)

    def _volumes_of(self, container: str) -> list[Manifest]:
        mounted = {mount["name"] for mount in self.containers[container]["volumeMounts"]}
        return [volume for volume in self.pod["spec"]["volumes"] if volume["name"] in mounted]
