"""Pods and their tokens, between real API servers. The tests play scheduler and kubelet."""

import base64
import json
from typing import Any

from tests.cluster.tenant.syncer_support import SyncerTest, host_path, named
from tests.harness.wait import wait_until
from tests.lab.tenant_lab import pod

IMAGE = "lab.test/busybox:1"


class PodTests(SyncerTest):
    def test_a_pod_goes_down_and_its_node_status_and_events_come_up(self) -> None:
        self.create("pods", pod("web"))
        copy = self.copy("pods", "web")
        self.assertEqual(copy["spec"]["hostname"], "web")
        self.assertFalse(copy["spec"]["automountServiceAccountToken"])
        running = self.lab.run_pod(copy, "rack.one")
        seen = self.own("pods", "web", lambda it: it["status"]["phase"] == "Running")
        self.assertEqual(seen["spec"]["nodeName"], "rack.one")
        self.assertEqual(seen["status"]["podIP"], running["status"]["podIP"])
        node = "/api/v1/nodes/rack.one"
        true = self.host.get(node)["spec"]
        wait_until("its taints", lambda: bool(self.api.get(node)["spec"] == true))

        space, name = copy["metadata"]["namespace"], copy["metadata"]["name"]
        about = {"kind": "Pod", "namespace": space, "name": name, "uid": copy["metadata"]["uid"]}
        said = named("said", involvedObject=about, reason="Said", message=f"of {space}/{name}")
        self.host.create(f"/api/v1/namespaces/{space}/events", said)
        event = self.event("web", "Said")
        self.assertEqual(event["message"], f"of {self.namespace}/web")
        self.assertEqual(event["involvedObject"]["uid"], seen["metadata"]["uid"])

    def test_a_deleted_pod_stays_until_its_copy_has_stopped_and_then_leaves_nothing(self) -> None:
        name = f"node-{self.namespace}"  # It is shown only for the pod's sake.
        taints = [{"key": "postern/quarantine", "effect": "NoSchedule"}]
        self.host.create("/api/v1/nodes", named(name, spec={"taints": taints}))
        copy = self.run_pod(pod("web"), name)
        node = f"/api/v1/nodes/{name}"
        wait_until("its node", lambda: self.api.find(node) is not None)
        secret = self.token_secret("web")
        self.api.delete(self.path("pods", "web"), gracePeriodSeconds=77)
        self.copy("pods", "web", lambda it: it["metadata"]["deletionGracePeriodSeconds"] == 77)
        self.assertTrue(self.api.find(self.path("pods", "web")))
        self.lab.finish_pod(copy)
        self.wait_until_gone("pods", "web")
        wait_until("its tokens to go", lambda: not self.host.find(secret))
        self.wait_for_no_copy("configmaps", "kube-root-ca.crt")
        wait_until("its node to go", lambda: not self.api.find(node))

    def test_a_pod_that_the_host_loses_fails_and_is_not_run_again(self) -> None:
        held = pod("once")
        held["metadata"]["finalizers"] = ["lab.test/held"]
        copy = self.run_pod(held)
        self.tenant.postern.kill()
        self.lab.finish_pod(copy)
        self.tenant.run()
        ended = self.own("pods", "once", lambda it: it["metadata"].get("deletionTimestamp"))
        self.assertEqual(ended["status"]["phase"], "Failed")
        self.assertIsNone(self.find_copy("pods", "once"))

    def test_what_may_change_in_a_pod_follows_and_what_the_host_added_stays(self) -> None:
        gated = pod("web", readinessGates=[{"conditionType": "lab.test/open"}])
        gated["metadata"] |= {"labels": {"old": "1"}, "annotations": {"old": "1"}}
        copy = self.run_pod(gated)
        added = {"labels": {"hosts": "1"}, "annotations": {"hosts": "1"}}
        self.host.patch(host_path("pods", copy), {"metadata": added})

        path, change = self.path("pods", "web"), {"old": None, "new": "2"}
        image = {"containers": [{"name": "main", "image": "lab.test/other:2"}]}
        both = {"metadata": {"labels": change, "annotations": change}, "spec": image}
        self.api.patch(path, both, "strategic-merge")
        debug = {"ephemeralContainers": [{"name": "debug", "image": IMAGE}]}
        self.api.patch(f"{path}/ephemeralcontainers", {"spec": debug}, "strategic-merge")
        gate = {"type": "lab.test/open", "status": "True"}
        self.api.patch(f"{path}/status", {"status": {"conditions": [gate]}}, "strategic-merge")

        def has_all(it: Any) -> Any:
            types = [condition["type"] for condition in it["status"]["conditions"]]
            return gate["type"] in types and it["spec"]["ephemeralContainers"]

        copy = self.copy("pods", "web", has_all)
        self.assertEqual(copy["spec"]["containers"][0]["image"], "lab.test/other:2")
        labels, annotations = copy["metadata"]["labels"], copy["metadata"]["annotations"]
        self.assertCountEqual(labels.values(), ["1", "2", self.tenant.name, self.namespace])
        self.assertEqual(list(map(annotations.get, ("hosts", "new", "old"))), ["1", None, None])

    def test_a_container_of_the_hosts_stays_out_of_reach_though_the_tenant_takes_its_name(
        self,
    ) -> None:
        def add(api: Any, pod_path: str, *names: str) -> None:
            spec = {"ephemeralContainers": [{"name": it, "image": IMAGE} for it in names]}
            api.patch(f"{pod_path}/ephemeralcontainers", {"spec": spec}, "strategic-merge")

        add(self.host, host_path("pods", self.run_pod(pod("web"))), "hosts")
        add(self.api, self.path("pods", "web"), "hosts", "own")
        copy = self.copy("pods", "web", lambda it: len(it["spec"]["ephemeralContainers"]) == 2)
        self.assertEqual(copy["metadata"]["annotations"]["postern/containers"], "main,own")
        answer = self.tenant.api.request("GET", self.path("pods", "web/log?container=hosts"))
        self.assertIn("container hosts of pod web is not running", answer.json()["message"])

    def test_the_host_takes_a_pod_with_affinity_a_spread_and_a_subdomain(self) -> None:
        self.run_with("--hosts-image", IMAGE)
        term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
        terms = [term, term | {"namespaces": ["other"]}]
        rules = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        spread = term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        manifest = pod("db-0", subdomain="db", affinity=rules, topologySpreadConstraints=[spread])
        manifest["metadata"]["labels"] = {"app": "db"}
        copy = self.run_pod(manifest)
        (hosts,) = copy["spec"]["initContainers"]
        self.assertIn(f"db-0.db.{self.namespace}.svc.cluster.local", hosts["command"])

    def test_refusals_reach_the_tenant_and_the_pods_can_still_be_deleted(self) -> None:
        privileged = {"name": "main", "image": IMAGE, "securityContext": {"privileged": True}}
        cases: dict[str, tuple[Any, str]] = {
            "pinned": ({"nodeName": "node1"}, "spec.nodeName"),
            "full": ({"subdomain": "db", "setHostnameAsFQDN": True}, "spec.setHostnameAsFQDN"),
            "tolerant": ({"tolerations": [{"operator": "Exists"}]}, "no key"),
            "early": ({"tolerations": [{"key": "postern/quarantine"}]}, "postern/quarantine"),
            "mighty": ({"containers": [privileged]}, 'pods "mighty" is forbidden: violates PodSec'),
        }
        for name, (spec, words) in cases.items():
            with self.subTest(name):
                self.create("pods", pod(name, **spec))
                self.event(name, "SyncRefused", words)
                self.assertIsNone(self.find_copy("pods", name))
                self.api.delete(self.path("pods", name))
                self.wait_until_gone("pods", name)

    def test_a_token_is_the_tenants_short_lived_in_a_secret_and_replaced(self) -> None:
        self.run_with("--token-refresh", "1s")
        copy = self.run_pod(pod("web"))
        secret = self.token_secret("web")

        def token() -> str:
            (encoded,) = self.host.get(secret)["data"].values()
            return base64.b64decode(encoded).decode()

        first = token()
        claims = json.loads(base64.urlsafe_b64decode(first.split(".")[1] + "=="))
        self.assertEqual(claims["exp"] - claims["iat"], 3600)
        self.assertEqual(claims["kubernetes.io"]["pod"]["name"], "web")
        self.assertNotIn(first.split(".")[2], json.dumps(copy))
        wait_until("a new token", lambda: token() != first)
        self.host.delete(secret)
        last = wait_until("the Secret to be made again", token)
        self.assertEqual(self.api.with_token(last).request("GET", "/api").status, 200)
        self.assertEqual(self.host.with_token(last).request("GET", "/api").status, 401)

    def token_secret(self, name: str) -> Any:
        uid = self.api.get(self.path("pods", name))["metadata"]["uid"]
        space = self.copy("pods", name)["metadata"]["namespace"]
        return f"/api/v1/namespaces/{space}/secrets/postern-token-{uid}"


class AllPodTests(PodTests):
    """Also the rules that depend on no name or namespace, for which one mode is enough."""

    def test_a_pod_that_the_host_evicts_is_deleted_with_the_same_grace(self) -> None:
        copy = self.run_pod(pod("web"))
        self.host.delete(host_path("pods", copy), gracePeriodSeconds=55)
        self.own("pods", "web", lambda it: it["metadata"]["deletionGracePeriodSeconds"] == 55)

    def test_the_zone_that_the_host_gives_a_pod_comes_up(self) -> None:
        zone = {"topology.kubernetes.io/zone": "north"}
        self.host.patch(host_path("pods", self.run_pod(pod("web"))), {"metadata": {"labels": zone}})
        self.own("pods", "web", lambda it: it["metadata"].get("labels") == zone)

    def test_a_toleration_that_is_added_later_is_refused_too(self) -> None:
        self.run_pod(pod("web"))
        added = {"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}
        self.api.patch(self.path("pods", "web"), [added], "json")
        self.event("web", "SyncRefused", "no key")
        self.assertNotIn(added["value"], self.copy("pods", "web")["spec"]["tolerations"])
