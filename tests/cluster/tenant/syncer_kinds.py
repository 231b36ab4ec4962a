"""The kinds other than pods, between real API servers."""

import hashlib
import json
from typing import Any

from tests.cluster.tenant.syncer_support import SyncerTest, host_path, named, pod_mounting, service
from tests.harness.wait import wait_until
from tests.lab.tenant_lab import pod

STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def parked(name: str, spec: Any) -> Any:
    """A Service as the syncer leaves it while it changes its address."""
    alias = {"type": "ExternalName", "externalName": "readdressing.invalid"}
    annotations = {"postern/parked-spec": json.dumps(spec)}
    return {"metadata": {"name": name, "annotations": annotations}, "spec": alias}


class KindTests(SyncerTest):
    def test_a_secret_is_on_the_host_only_while_a_pod_uses_it(self) -> None:
        for name in "used", "unused":
            self.create("secrets", named(name, data={"key": "MQ=="}))
        self.create("pods", pod_mounting("web", "used"))
        volume = self.copy("pods", "web")["spec"]["volumes"][0]
        copy = self.find_copy("secrets", "used")
        self.assertEqual(volume["secret"]["secretName"], copy["metadata"]["name"])
        self.assertIsNone(self.find_copy("secrets", "unused"))

        self.api.patch(self.path("secrets", "used"), {"data": {"key": "Mg=="}})
        self.copy("secrets", "used", lambda it: it["data"] == {"key": "Mg=="})
        self.host.patch(host_path("secrets", copy), {"data": {"stray": "Mw=="}})
        self.copy("secrets", "used", lambda it: it["data"] == {"key": "Mg=="})
        self.api.delete(self.path("pods", "web"))
        self.wait_for_no_copy("secrets", "used")

    def test_a_service_takes_the_hosts_address_and_stays_the_same_object(self) -> None:
        made = self.create("services", service("web", selector={"app": "web"}, type="NodePort"))
        copy = self.copy("services", "web")
        seen = self.agreed("web")
        self.assertEqual(seen["metadata"]["uid"], made["metadata"]["uid"])
        self.assertEqual(seen["spec"]["selector"], {"app": "web"})
        self.assertNotIn("annotations", seen["metadata"])
        self.assertCountEqual(
            copy["spec"]["selector"].values(), ["web", self.tenant.name, self.namespace]
        )

    def test_a_service_that_loses_its_selector_keeps_its_address_and_no_endpoints(self) -> None:
        self.create("services", service("web", selector={"app": "web"}))
        address = self.agreed("web")["spec"]["clusterIP"]
        before = self.find_copy("services", "web")
        stale = host_path("endpoints", before)
        subsets = [{"addresses": [{"ip": "10.77.0.99"}], "ports": [{"port": 80}]}]
        folder, name = stale.rsplit("/", 1)
        self.host.create(folder, named(name, subsets=subsets))
        self.api.patch(self.path("services", "web"), {"spec": {"selector": None}})
        after = self.copy("services", "web", lambda it: "selector" not in it["spec"])
        # The host's EndpointSlices belong to that UID.
        self.assertNotEqual(after["metadata"]["uid"], before["metadata"]["uid"])
        self.assertEqual(after["spec"]["clusterIP"], address)
        wait_until("no stale address", lambda: not (self.host.find(stale) or {}).get("subsets"))

    def test_the_kubernetes_service_has_the_proxys_address(self) -> None:
        api = self.host.get(f"/api/v1/namespaces/{self.tenant.control_namespace}/services/api")
        self.namespace, address = "default", api["spec"]["clusterIP"]
        self.own("services", "kubernetes", lambda it: it["spec"]["clusterIP"] == address)
        self.assertIsNone(self.find_copy("services", "kubernetes"))

    def test_endpoints_lead_only_to_the_tenants_running_pods(self) -> None:
        running = self.run_pod(pod("web"))
        address = running["status"]["podIP"]
        self.create("services", service("by-hand"))
        subset = {"addresses": [{"ip": address}, {"ip": "10.77.0.99"}], "ports": [{"port": 80}]}
        self.create("endpoints", named("by-hand", subsets=[subset]))
        self.event("by-hand", "SyncRefused", "10.77.0.99")
        (copied,) = self.copy("endpoints", "by-hand")["subsets"][0]["addresses"]
        self.assertEqual(copied["ip"], address)
        self.assertEqual(copied["targetRef"]["name"], running["metadata"]["name"])
        self.lab.finish_pod(running)
        self.copy("endpoints", "by-hand", lambda it: "subsets" not in it)

    def test_an_ephemeral_volume_becomes_a_claim(self) -> None:
        volume = {"name": "it", "ephemeral": {"volumeClaimTemplate": {"spec": STORAGE}}}
        self.create("pods", pod("web", volumes=[volume]))
        mounted = self.copy("pods", "web")["spec"]["volumes"][0]["persistentVolumeClaim"]
        claim = self.find_copy("persistentvolumeclaims", "web-it")
        self.assertEqual(mounted["claimName"], claim["metadata"]["name"])

    def test_orphans_go_after_a_restart_and_what_is_not_the_tenants_stays(self) -> None:
        self.create("services", service("gone"))
        self.create("pods", pod("reborn"))
        space = self.copy("services", "gone")["metadata"]["namespace"]
        self.copy("pods", "reborn")
        theirs = f"/api/v1/namespaces/{space}/configmaps"
        self.host.create(theirs, named(f"operators-{self.namespace}"))
        self.tenant.postern.kill()
        self.api.delete(self.path("services", "gone"))
        self.api.delete(self.path("pods", "reborn"))
        uid = self.create("pods", pod("reborn"))["metadata"]["uid"]
        self.tenant.run()
        self.wait_for_no_copy("services", "gone")
        self.copy("pods", "reborn", lambda it: uid in it["metadata"]["annotations"].values())
        self.assertTrue(self.host.find(f"{theirs}/operators-{self.namespace}"))

    def agreed(self, name: str) -> Any:
        """The Service, once its spec is its copy's but for the selector and the alias."""

        def agrees(own: Any) -> Any:
            copy = self.find_copy("services", name)
            alias = {"externalName": "unused.invalid"} if "externalName" in own["spec"] else {}
            return own["spec"] | alias | {"selector": None} == copy["spec"] | {"selector": None}

        return self.own("services", name, agrees)


class AllKindTests(KindTests):
    """Also the rules that depend on no name or namespace, for which one mode is enough."""

    def test_a_token_secret_is_not_one_on_the_host(self) -> None:
        secret = named("token", type="kubernetes.io/service-account-token")
        secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
        self.create("secrets", secret)
        self.create("secrets", named("picked", type="operator.test/cluster"))
        self.create("pods", pod_mounting("web", "token"))
        self.create("pods", pod_mounting("other", "picked"))
        self.assertEqual(self.copy("secrets", "picked")["type"], "Opaque")
        self.assertEqual(self.copy("secrets", "token")["type"], "Opaque")

    def test_a_service_goes_through_every_type(self) -> None:
        self.create("services", service("web", selector={"app": "web"}))
        self.agreed("web")
        path = self.path("services", "web")
        changes: list[Any] = [
            {"type": "LoadBalancer", "externalTrafficPolicy": "Local"},
            {"type": "ExternalName", "externalName": "lab.test"},
            {"type": "NodePort", "externalName": None},
            {"type": "ClusterIP"},
        ]
        for spec in changes:
            self.api.patch(path, {"spec": spec})
            self.copy("services", "web", lambda it: it["spec"]["type"] == spec["type"])
            self.agreed("web")
        self.tenant.postern.kill()
        self.api.delete(path)
        self.create("services", service("web", clusterIP="None"))
        self.tenant.run()
        self.copy("services", "web", lambda it: it["spec"]["clusterIP"] == "None")

    def test_a_node_port_that_the_host_has_given_away_is_changed(self) -> None:
        theirs = service(f"taken-{self.tenant.name}", type="NodePort")
        (port,) = self.host.create("/api/v1/namespaces/default/services", theirs)["spec"]["ports"]
        self.create("services", service("web", type="NodePort", ports=[port]))
        self.assertNotEqual(self.agreed("web")["spec"]["ports"][0]["nodePort"], port["nodePort"])

    def test_a_health_check_port_that_the_host_cannot_give_is_changed_alone(self) -> None:
        self.create("services", service("web", type="NodePort"))
        ports = self.agreed("web")["spec"]["ports"]
        local = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
        self.api.patch(self.path("services", "web"), {"spec": local | {"healthCheckNodePort": 7}})
        self.copy("services", "web", lambda it: it["spec"]["healthCheckNodePort"] != 7)
        self.assertEqual(self.agreed("web")["spec"]["ports"], ports)

    def test_a_service_that_a_crash_left_between_two_addresses_is_restored(self) -> None:
        self.create("services", service("web", selector={"app": "web"}))
        before = self.agreed("web")
        self.tenant.postern.kill()
        self.api.call("PUT", self.path("services", "web"), parked("web", before["spec"]))
        digest = hashlib.sha256(json.dumps(before["spec"]).encode()).hexdigest()
        vouched = {"metadata": {"annotations": {"postern/parked-hash": digest}}}
        self.host.patch(host_path("services", self.find_copy("services", "web")), vouched)
        self.tenant.run()
        self.own("services", "web", lambda it: it["spec"] == before["spec"])

    def test_a_spec_that_a_user_parks_counts_for_nothing(self) -> None:
        self.create("services", parked("web", {"type": "LoadBalancer", "ports": [{"port": 80}]}))
        self.assertEqual(self.copy("services", "web")["spec"]["type"], "ExternalName")

    def test_a_change_that_is_refused_stays_as_the_tenant_wrote_it(self) -> None:
        self.create("services", service("web", type="LoadBalancer"))
        self.agreed("web")
        change = {"externalTrafficPolicy": "Local", "externalIPs": ["10.77.0.99"]}
        written = self.api.patch(self.path("services", "web"), {"spec": change})
        self.event("web", "SyncRefused", "externalIPs")
        self.api.patch(self.path("services", "web"), {"metadata": {"labels": {"a": "b"}}})
        self.create("services", service("later"))
        self.agreed("later")
        self.assertEqual(self.api.get(self.path("services", "web"))["spec"], written["spec"])

    def test_external_addresses_are_refused(self) -> None:
        self.create("services", service("grab", externalIPs=["10.77.0.99"]))
        self.event("grab", "SyncRefused", "externalIPs")
        self.assertIsNone(self.find_copy("services", "grab"))

    def test_what_would_drive_the_hosts_controllers_is_left_out_and_named(self) -> None:
        front = service("front", type="LoadBalancer", loadBalancerIP="203.0.113.77")
        front["metadata"] |= {"annotations": {"dns.test/name": "a"}, "labels": {"lb.test/on": "a"}}
        self.create("services", front)
        self.event("front", "SyncPartial", "dns.test/name")
        self.event("front", "SyncPartial", "spec.loadBalancerIP")
        for words in "dns.test", "lb.test", "203.0.113.77":
            self.assertNotIn(words, json.dumps(self.find_copy("services", "front")))

    def test_a_claim_may_not_choose_its_volume_and_its_pod_says_why_it_waits(self) -> None:
        self.create("persistentvolumeclaims", named("theirs", spec=STORAGE | {"volumeName": "pv"}))
        volume = {"name": "it", "persistentVolumeClaim": {"claimName": "theirs"}}
        self.create("pods", pod("web", volumes=[volume]))
        self.event("theirs", "SyncRefused", "spec.volumeName")
        self.event("web", "SyncDelayed", "PersistentVolumeClaim theirs is not on the host")
        self.assertIsNone(self.find_copy("pods", "web"))

    def test_a_pod_does_not_get_a_claim_that_is_being_deleted(self) -> None:
        claims, doomed = "persistentvolumeclaims", named("data", spec=STORAGE)
        doomed["metadata"]["finalizers"] = ["lab.test/held"]
        self.create(claims, doomed)
        self.copy(claims, "data")
        self.api.delete(self.path(claims, "data"))
        volume = {"name": "it", "persistentVolumeClaim": {"claimName": "data"}}
        self.create("pods", pod("web", volumes=[volume]))
        self.event("web", "SyncDelayed", "is being deleted")
        self.assertIsNone(self.find_copy("pods", "web"))
