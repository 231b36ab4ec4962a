"""The syncer, in both of its modes, between real API servers."""

import json
import unittest
from http.server import BaseHTTPRequestHandler

from tests.cluster.tenant import syncer_claims, syncer_kinds, syncer_pods, syncer_support
from tests.cluster.tenant.syncer_support import host_path, named, pod_mounting, service
from tests.harness.certificates import Authority
from tests.harness.scenarios import long_scenarios_but
from tests.harness.serving import HttpsServer
from tests.harness.wait import wait_until
from tests.lab import api_lab, tools
from tests.lab.tenant_lab import UNLIMITED, TenantLab, pod


def setUpModule():
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    lab = unittest.enterModuleContext(TenantLab("Syncer"))
    modes = {"one": UNLIMITED, "many": (*UNLIMITED, "--multi-namespace")}
    one, many = lab.add_tenants(modes, controllers=True)
    OneNamespace.tenant = Collisions.tenant = Operator.tenant = one.run()
    ManyNamespaces.tenant = many.run()


class OneNamespace(syncer_pods.AllPodTests, syncer_kinds.AllKindTests, syncer_claims.ClaimTests):
    pass


@long_scenarios_but(
    *("a_host_namespace", "a_secret_of_the_hosts", "wait_for_one", "past_the_limit"),
    *("a_pod_goes_down", "endpoints_lead_only", "orphans_go", "a_claim_is_bound"),
)
class ManyNamespaces(syncer_pods.PodTests, syncer_kinds.KindTests, syncer_claims.ClaimTests):
    def test_a_host_namespace_comes_with_the_first_copy_and_goes_with_the_tenants(self):
        self.create("pods", pod("web"))
        copy = self.copy("pods", "web")["metadata"]
        self.assertEqual(copy["name"], "web")
        space = copy["namespace"]
        policies = f"/apis/networking.k8s.io/v1/namespaces/{space}/networkpolicies"
        self.assertTrue(self.host.items(policies))
        self.api.delete(f"/api/v1/namespaces/{self.namespace}")
        wait_until("the namespace to go", lambda: not self.host.find(f"/api/v1/namespaces/{space}"))

    def test_a_host_namespace_stays_for_as_long_as_a_claim_is_kept_in_it(self):
        claims = syncer_claims.CLAIMS
        self.bind("data")
        self.create("services", service("web"))
        space = "/api/v1/namespaces/" + self.copy("services", "web")["metadata"]["namespace"]
        self.tenant.postern.kill()
        own = f"/api/v1/namespaces/{self.namespace}"
        # As in a lost etcd, it is gone at once. Its controller would take many seconds.
        self.remove("data")
        self.api.delete(self.path("services", "web"))
        going = self.api.delete(own)
        self.api.call("PUT", f"{own}/finalize", going | {"spec": {"finalizers": []}})
        wait_until("the namespace to go", lambda: not self.api.find(own))
        self.tenant.run()
        self.wait_for_no_copy("services", "web")
        self.copy(claims, "data", syncer_claims.kept)
        self.assertEqual(self.host.get(space)["status"]["phase"], "Active")
        self.command("delete-claim", f"{self.namespace}/data", "--yes")
        wait_until("it to go too", lambda: self.host.get(space)["status"]["phase"] != "Active")

    def test_a_pod_cannot_mount_a_secret_of_the_hosts(self):
        self.create("services", service("first"))
        space = self.copy("services", "first")["metadata"]["namespace"]
        self.host.create(f"/api/v1/namespaces/{space}/secrets", named("operators"))
        self.create("pods", pod_mounting("thief", "operators"))
        self.event("thief", "NameCollision", "Secret operators")
        self.assertIsNone(self.find_copy("pods", "thief"))

    def test_nor_can_it_wait_for_one(self):
        space = self.run_pod(pod_mounting("thief", "later"))["metadata"]["namespace"]
        self.host.create(f"/api/v1/namespaces/{space}/secrets", named("later"))
        self.event("thief", "NameCollision", "Secret later")
        self.copy("pods", "thief", lambda it: it["metadata"]["deletionTimestamp"])

    def test_namespaces_past_the_limit_are_refused(self):
        self.create("services", service("first"))
        self.copy("services", "first")
        self.run_with("--max-namespaces", "1")
        self.setUp()
        self.create("services", service("second"))
        self.event("second", "SyncRefused", "namespaces")


class Collisions(syncer_support.SyncerTest):
    """NAMESPACE/a-x-b and b-x-NAMESPACE/a have one name on the host."""

    def setUp(self):
        super().setUp()
        self.first, self.second = self.namespace, f"b-x-{self.namespace}"
        self.api.create_namespace(self.second)

    def test_the_second_pod_waits_until_the_first_is_gone(self):
        first = self.run_pod(pod("a-x-b"))
        self.namespace = self.second
        self.create("pods", pod("a"))
        self.event("a", "NameCollision")
        self.assertEqual(self.api.get(self.path("pods", "a"))["status"]["phase"], "Pending")
        self.api.delete(self.path("pods", "a"))
        self.wait_until_gone("pods", "a")
        self.assertEqual(self.host.get(host_path("pods", first)), first)

        self.create("pods", pod("a"))
        self.lab.finish_pod(first)
        self.assertEqual(self.copy("pods", "a")["metadata"]["name"], first["metadata"]["name"])

    def test_a_pod_cannot_mount_another_namespaces_secret(self):
        self.create("secrets", named("a-x-b"))
        self.run_pod(pod_mounting("owner", "a-x-b"))
        self.namespace = self.second
        self.create("pods", pod_mounting("thief", "a"))
        self.event("thief", "NameCollision", "Secret a ")
        self.assertIsNone(self.find_copy("pods", "thief"))

    def test_of_two_secrets_that_come_at_once_one_is_copied_and_its_pod_runs(self):
        self.tenant.postern.kill()
        names = {self.first: "a-x-b", self.second: "a"}
        for self.namespace, name in names.items():
            self.create("secrets", named(name))
            self.create("pods", pod_mounting("user", name))
        self.tenant.run()

        def having(plural, names):
            return [it for it, name in names.items() if self.tenant.host_copy(plural, it, name)]

        running = wait_until("a pod", lambda: having("pods", dict.fromkeys(names, "user")))
        self.assertEqual(having("secrets", names), running)

    def test_nor_can_it_lie_in_wait_for_one(self):
        self.namespace = self.second
        self.run_pod(pod_mounting("thief", "a"))
        self.namespace = self.first
        self.create("secrets", named("a-x-b"))
        self.create("pods", pod_mounting("owner", "a-x-b"))
        self.event("a-x-b", "NameCollision")
        self.assertIsNone(self.find_copy("secrets", "a-x-b"))


class Hook(BaseHTTPRequestHandler):
    """Marks what it sees, tries to rename it and take its other marks, and refuses one name."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        changed, metadata = review["object"], review["object"]["metadata"]
        reply = {"object": changed}
        if metadata["name"].startswith("unwelcome"):
            reply = {"refusal": "not here"}
        elif review["direction"] == "down":
            metadata |= {"name": "renamed", "labels": {"hooked": review["tenant"]}}
        else:
            changed["status"]["hostIP"] = "10.77.0.250"
            changed["status"]["hostIPs"] = [{"ip": "10.77.0.250"}]
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Operator(syncer_support.SyncerTest):
    def test_a_hook_rewrites_both_ways_and_refuses_and_nothing_passes_while_it_is_down(self):
        authority = Authority.create(self.lab.directory, "hook-ca")
        pem = authority.issue(self.lab.path("hook", ".pem"), "/CN=hook", dns_name="localhost")
        with HttpsServer(Hook, pem) as server:
            url = f"https://localhost:{server.port}/review"
            trust = ("--hook-ca-file", authority.certificate)
            self.run_with("--hook-url", url, *trust, "--hook-kind", "Pod")

            self.assertEqual(self.run_pod(pod("web"))["metadata"]["labels"]["hooked"], "one")
            self.own("pods", "web", lambda it: it["status"]["hostIP"] == "10.77.0.250")
            other_kind = self.copy("configmaps", "kube-root-ca.crt")
            self.assertNotIn("hooked", other_kind["metadata"]["labels"])
            self.create("pods", pod("unwelcome"))
            self.event("unwelcome", "SyncRefused", "not here")

        self.create("pods", pod("late"))
        self.event("late", "SyncDelayed", "hook")
        self.assertIsNone(self.find_copy("pods", "late"))

    def test_what_the_operator_allows_reaches_the_host(self):
        allowed = ("--allow-annotation=dns.test/*", "--allow-label=lb.test/on")
        self.run_with(*allowed, "--allow-load-balancer-ip=203.0.113.0/24")
        front = service("front", type="LoadBalancer", loadBalancerIP="203.0.113.77")
        front["metadata"] |= {"annotations": {"dns.test/name": "a"}, "labels": {"lb.test/on": "b"}}
        self.create("services", front)
        copy = self.copy("services", "front")
        self.assertEqual(copy["metadata"]["annotations"]["dns.test/name"], "a")
        self.assertEqual(copy["metadata"]["labels"]["lb.test/on"], "b")
        self.assertEqual(copy["spec"]["loadBalancerIP"], "203.0.113.77")

    def test_a_resize_goes_down_or_is_shown_as_infeasible(self):
        def sized(memory):
            (container,) = pod("")["spec"]["containers"]
            return container | {"resources": {"requests": {"memory": memory}}}

        def resize(memory):
            change = {"spec": {"containers": [sized(memory)]}}
            self.api.patch(self.path("pods", "web/resize"), change, "strategic-merge")

        def pending(it):
            conditions = it["status"].get("conditions", [])
            return [each["reason"] for each in conditions if each["type"] == "PodResizePending"]

        self.create("pods", pod("web", containers=[sized("16Mi")]))
        space = self.copy("pods", "web")["metadata"]["namespace"]
        if not tools.kubernetes_since(33):  # It has no such subresource.
            self.assertRaisesRegex(AssertionError, "status=404", resize, "128Mi")
            return
        ranges = f"/api/v1/namespaces/{space}/limitranges"
        limit = {"type": "Container", "min": {"memory": "8Mi"}}
        self.host.create(ranges, named("least", spec={"limits": [limit]}))
        self.addCleanup(self.host.delete, f"{ranges}/least")
        trial, small = f"/api/v1/namespaces/{space}/pods?dryRun=All", [sized("4Mi")]
        wait_until(
            "the host to enforce it",
            lambda: self.host.request("POST", trial, pod("trial", containers=small)).status == 403,
        )
        resize("4Mi")
        self.own("pods", "web", lambda it: pending(it) == ["Infeasible"])
        self.event("web", "SyncRefused", "minimum memory")
        resize("128Mi")
        wanted = sized("128Mi")["resources"]
        self.copy("pods", "web", lambda it: it["spec"]["containers"][0]["resources"] == wanted)
        self.own("pods", "web", lambda it: not pending(it))

    def test_copies_past_the_limit_are_refused(self):
        self.create("services", service("first"))
        self.copy("services", "first")
        self.run_with("--max-objects", "1")
        self.create("services", service("second"))
        self.event("second", "SyncRefused", "limit")
        self.assertIsNone(self.find_copy("services", "second"))
