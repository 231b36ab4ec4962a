"""What a tenant can do with only its kubeconfig, and what its pods then see.

Import this module and not its classes, or unittest would run the classes themselves.
"""

import base64
import json
import random

from tests.cluster.tenant.tenant_support import (
    DOWNWARD,
    SHOP,
    SHOP_PODS,
    TenantTest,
    install_shop,
    original,
    page,
)
from tests.harness.process import Daemon
from tests.harness.wait import wait_until
from tests.lab.kubectl import Manifest
from tests.lab.network import PRIVATE_ADDRESS
from tests.lab.tenant_access import helm
from tests.lab.tenant_cluster import NODE

_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
_COPIED = ("pods", "configmaps", "secrets", "services", "persistentvolumeclaims")


def _definition(group: str) -> Manifest:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"orders.{group}"},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"plural": "orders", "kind": "Order"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


class Workloads(TenantTest):
    def test_crd_is_the_tenants_alone(self) -> None:
        kubectl, group = self.own.kubectl, f"{self.own.name}.lab.test"
        kubectl.create(_definition(group))
        order = {"apiVersion": f"{group}/v1", "kind": "Order", "metadata": {"name": "first"}}
        wait_until("the kind to be served", lambda: kubectl.raw(f"/apis/{group}/v1/orders"))
        kubectl.create({**order, "apples": 3})
        self.assertEqual(kubectl.json("get", "order", "first")["apples"], 3)
        for outsider in self.kubectl, self.other.kubectl:
            self.assertNotIn(group, outsider.output("get", "crds"))

    def test_release_runs_on_the_node_behind_nat_with_its_claim_bound(self) -> None:
        (web,) = self.own.get(f"{SHOP_PODS}?labelSelector=app%3Dweb")["items"]
        copy = self.copy_of(self.own, web["metadata"]["name"])
        self.assertEqual((web["spec"]["nodeName"], web["status"]["phase"]), (NODE, "Running"))
        self.assertEqual(copy["status"]["hostIP"], PRIVATE_ADDRESS)
        self.assertEqual(web["status"]["podIP"], copy["status"]["podIP"])
        self.assertEqual(self.lab.server.nodes()[NODE]["via"], "postern")
        self.assertRegex(self.shop("get", "pvc", "web").stdout, r"web +Bound")
        self.assertRegex(self.shop("get", "nodes").stdout, rf"{NODE} +Ready")

    def test_logs_show_the_configmap_and_the_secret(self) -> None:
        self.assertEqual(self.shop("logs", "deployment/web").stdout, page(self.own))

    def test_exec_carries_input_output_and_status(self) -> None:
        script = "tr a-z A-Z; echo oops >&2; exit 7"
        command = ("exec", "-i", "-n", SHOP, "deployment/web", "--", "sh", "-c", script)
        for websockets in "true", "false":
            with self.subTest(websockets=websockets):
                env = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets}
                result = self.own.kubectl.run(*command, stdin="quiet", env=env, check=False)
                self.assertEqual((result.returncode, result.stdout), (7, "QUIET"), result.stderr)
                self.assertIn("oops", result.stderr)

    def test_attach_reaches_the_pods_input_and_followed_logs_its_output(self) -> None:
        kubectl, heard = self.own.kubectl, f"{self.own.name} heard knock"
        follow = kubectl.command("logs", "--follow", "-n", SHOP, "till")
        logs = self.background(Daemon(follow, self.log_path.with_suffix(".follow")))
        command = kubectl.command("attach", "-i", "-n", SHOP, "till")
        attached = self.background(Daemon(command, self.log_path, interactive=True))
        attached.write("knock\n")
        attached.wait_for_log(heard)
        logs.wait_for_log(heard)

    def test_cp_goes_both_ways(self) -> None:
        sent, received = self.own.directory / "sent", self.own.directory / "received"
        sent.write_bytes(random.randbytes(1 << 20))
        self.shop("cp", sent, "till:/tmp/parcel")
        self.shop("cp", "till:/tmp/parcel", received)
        self.assertEqual(received.read_bytes(), sent.read_bytes())

    def test_port_forward_to_the_service(self) -> None:
        self.assertEqual(self.forwarded_page("service/web", 80), page(self.own))

    def test_pod_reaches_the_service_by_dns_name(self) -> None:
        for name in "web", f"web.{SHOP}", f"web.{SHOP}.svc.cluster.local":
            self.assertEqual(self.fetch_in_till(name), page(self.own))

    def test_hostname_and_downward_api_are_the_tenants(self) -> None:
        till = self.own.get(f"{SHOP_PODS}/till")
        fields = "".join(f" $FIELD{index}" for index in range(len(DOWNWARD)))
        seen = self.in_till("sh", "-c", f"hostname; echo {fields}; cat /about/labels").stdout
        uid, address = till["metadata"]["uid"], till["status"]["podIP"]
        expected = ["till", "till", SHOP, uid, "till", "default", NODE, address, 'app="till"']
        self.assertEqual(seen.split(), expected)

    def test_kubectl_in_a_pod_finds_the_tenants_api_server(self) -> None:
        whoami = self.shop("exec", "client", "--", "kubectl", "auth", "whoami", "-o", "json")
        user = json.loads(whoami.stdout)["status"]["userInfo"]
        self.assertEqual(user["username"], f"system:serviceaccount:{SHOP}:default")
        uid = self.own.get(f"{SHOP_PODS}/client")["metadata"]["uid"]
        self.assertEqual(user["extra"]["authentication.kubernetes.io/pod-uid"], [uid])

    def test_token_is_good_at_the_tenants_api_server_and_no_other(self) -> None:
        bearer = {"Authorization": f"Bearer {self.in_till('cat', _TOKEN).stdout}"}
        clients = (self.own.anonymous, self.lab.https(), self.other.anonymous)
        statuses = [client.request("GET", "/api", bearer).status for client in clients]
        self.assertEqual(statuses, [200, 401, 401])

    def test_token_is_short_lived_bound_to_the_pod_and_not_in_the_hosts_pod(self) -> None:
        token = self.in_till("cat", _TOKEN).stdout
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        uid = self.own.get(f"{SHOP_PODS}/till")["metadata"]["uid"]
        self.assertEqual(claims["sub"], f"system:serviceaccount:{SHOP}:default")
        self.assertEqual(claims["kubernetes.io"]["pod"], {"name": "till", "uid": uid})
        self.assertIn("https://kubernetes.default.svc.cluster.local", claims["aud"])
        self.assertLessEqual(claims["exp"] - claims["iat"], 3607)
        self.assertNotIn(token, json.dumps(self.copy_of(self.own, "till")))

    def test_events_of_the_host_arrive_under_the_tenants_names(self) -> None:
        described = self.shop("describe", "pod", "till").stdout
        self.assertIn(f"Successfully assigned {SHOP}/till to {NODE}", described)

    def test_scaling_a_rolling_update_and_deletion(self) -> None:
        kubectl, branch = self.own.kubectl, "branch"
        kubectl.run("create", "namespace", branch)
        install_shop(self.own, branch)

        kubectl.run("scale", "-n", branch, "deployment/web", "--replicas=2")
        kubectl.run("rollout", "status", "-n", branch, "deployment/web")
        first = self._wait_for_pods(branch, 2)

        install_shop(self.own, branch, edition=2)
        second = self._wait_for_pods(branch, 2)
        self.assertFalse(first & second)
        self.assertEqual(self.fetch_in_till(f"web.{branch}"), page(self.own, edition=2))
        visitors = kubectl.output("exec", "-n", branch, min(second), "--", "cat", "/data/visitors")
        self.assertCountEqual(visitors.split(), first | second)

        helm(kubectl, "uninstall", "shop", "--namespace", branch)
        self._wait_for_pods(branch, 0)
        self._wait_until_no_copies(branch, *_COPIED)
        kubectl.run("delete", "namespace", branch)
        self._wait_until_no_copies(branch, "namespaces")

    def _wait_for_pods(self, namespace: str, count: int) -> set[str]:
        """Until both sides have that many, and the same. Returns their names."""

        def agreed() -> list[set[str]]:
            pods = self.own.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
            names = [pod["metadata"]["name"] for pod in pods]
            owners = map(original, self.lab.copies(self.own, "pods"))
            self.assertCountEqual([name for where, name, _ in owners if where == namespace], names)
            self.assertEqual(len(names), count)
            return [set(names)]

        return wait_until(f"{count} pods on both sides", agreed)[0]

    def _wait_until_no_copies(self, namespace: str, *resources: str) -> None:
        def gone() -> bool:
            for resource in resources:
                owners = map(original, self.lab.copies(self.own, resource))
                self.assertEqual([each for each in owners if namespace in each], [], resource)
            return True

        wait_until(f"the copies from {namespace} to go", gone)
