"""What a tenant's writes do on the host, or why they are refused at once, between real API servers.

The tenants have the same options but for their mode and host names, and use the same names.
"""

import itertools
import json
import unittest

from tests.cluster.tenant.syncer_support import named, service
from tests.harness.wait import wait_until
from tests.lab import api_lab, tools
from tests.lab.tenant_lab import TenantLab, pod

NETWORKING, POLICY, APPS = "/apis/networking.k8s.io/v1", "/apis/policy/v1", "/apis/apps/v1"
DISCOVERY, WIDGETS = "/apis/discovery.k8s.io/v1", "/apis/lab.test/v1"
GROUPS = {
    "networkpolicies": NETWORKING,
    "ingresses": NETWORKING,
    "poddisruptionbudgets": POLICY,
    "endpointslices": DISCOVERY,
    "widgets": WIDGETS,
    "deployments": APPS,
    "daemonsets": APPS,
}
PRIORITIES = "/apis/scheduling.k8s.io/v1/priorityclasses"
STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
WEB = {"matchLabels": {"app": "web"}}
_numbers = itertools.count(1)


def setUpModule():
    global lab, tenants
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    lab = unittest.enterModuleContext(TenantLab("TenantKinds"))
    furnish_host()
    options = (
        *("--quota=requests.cpu=2,pods=200", "--max-priority=1000", "--allow-ingress=edge"),
        *("--sync-kind=widgets.lab.test", "--import-kind=flavours.lab.test"),
    )
    tenants = lab.add_tenants({
        "one": (*options, "--ingress-host=*.one.test"),
        "two": (*options, "--ingress-host=*.two.test", "--multi-namespace"),
    })
    for tenant in tenants:
        tenant.run()
        wait_until("the custom kind", lambda: tenant.api.get(f"{WIDGETS}/widgets"))


def furnish_host():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    for kind, scope in ("Widget", "Namespaced"), ("Flavour", "Cluster"):
        names = {"plural": f"{kind.lower()}s", "kind": kind}
        versions = [version | {"subresources": {"status": {}}}]
        spec = {"group": "lab.test", "scope": scope, "names": names, "versions": versions}
        definition = named(f"{names['plural']}.lab.test", spec=spec)
        lab.host.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_until("the kinds", lambda: len(lab.host.get(WIDGETS)["resources"]) == 4)
    standard = named("standard", provisioner="lab.test/disk", parameters={"secret": "hosts"})
    standard["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    for one in standard, named("gold", provisioner="lab.test/disk"):
        lab.host.create(STORAGE_CLASSES, one)
    edge = named("edge", spec={"controller": "lab.test/edge"})
    edge["metadata"]["annotations"] = {"ingressclass.kubernetes.io/is-default-class": "true"}
    for one in edge, named("internal", spec=edge["spec"]):
        lab.host.create(f"{NETWORKING}/ingressclasses", one)


def web_pod(name="web", **spec):
    manifest = pod(name, automountServiceAccountToken=False, **spec)
    manifest["metadata"]["labels"] = {"app": "web"}
    return manifest


def sized(name, cpu):
    manifest = web_pod(name)
    manifest["spec"]["containers"][0]["resources"] = {"requests": {"cpu": cpu}}
    return manifest


def ingress(name, host, **spec):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    return named(name, spec={"rules": [{"host": host, "http": {"paths": paths}}], **spec})


def slice_of(name, *addresses):
    manifest = named(name, addressType="IPv4", ports=[{"port": 80}])
    manifest["metadata"]["labels"] = {"kubernetes.io/service-name": "web"}
    return manifest | {"endpoints": [{"addresses": [address]} for address in addresses]}


def widget(name, **spec):
    return {"apiVersion": "lab.test/v1", "kind": "Widget", **named(name, spec=spec)}


def claim(name, size="1Gi", **spec):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return named(name, spec=storage | spec)


class Place:
    """One namespace of one tenant, as its administrator uses it."""

    def __init__(self, tenant, namespace):
        self.tenant, self.api, self.namespace = tenant, tenant.api, namespace
        self.api.create_namespace(namespace)

    def path(self, plural, name=""):
        prefix = GROUPS.get(plural, "/api/v1")
        return f"{prefix}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def create(self, plural, manifest):
        return self.api.create(self.path(plural), manifest)

    def find_copy(self, plural, name):
        path = f"{GROUPS.get(plural, '/api/v1')}/{plural}"
        return self.tenant.host_copy(path, self.namespace, name)

    def copy(self, plural, name, holds=bool):
        def check():
            found = self.find_copy(plural, name)
            assert found and holds(found), found
            return found

        return wait_until(f"the copy of {plural}/{name}", check)

    def on_host(self, plural, name):
        place = "namespaces/{namespace}/{0}/{name}"
        metadata = self.copy(plural, name)["metadata"]
        return f"{GROUPS.get(plural, '/api/v1')}/{place.format(plural, **metadata)}"

    def run_pod(self, manifest):
        name = self.create("pods", manifest)["metadata"]["name"]
        lab.run_pod(self.copy("pods", name))
        path = self.path("pods", name)
        return wait_until("it to run", lambda: self.api.get(path)["status"].get("podIP"))

    def selected_by(self, selector, namespace):
        """The UIDs of the host's pods that a copy's selector takes there."""
        terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
        terms += ["{} in ({})".format(it["key"], *it["values"])
                  for it in selector["matchExpressions"]]
        pods = lab.host.items(f"/api/v1/namespaces/{namespace}/pods", ",".join(terms))
        return [it["metadata"]["uid"] for it in pods]


class KindsTest(unittest.TestCase):
    def setUp(self):
        namespace = f"test{next(_numbers)}"
        self.places = self.one, self.two = [Place(tenant, namespace) for tenant in tenants]

    def assert_refused(self, place, plural, manifest, words):
        path = plural if plural.startswith("/") else place.path(plural)
        answer = place.api.request("POST", path, manifest)
        self.assertIn(answer.status, (403, 422), answer)
        self.assertIn(words, answer.json()["message"])
        self.assertNotRegex(answer.text, "-x-|tenant-one|vcluster-")


class Copies(KindsTest):
    def test_a_policy_isolates_the_pods_that_it_selects_and_no_namesake(self):
        def isolation(it):
            return it["metadata"]["labels"].get("postern/isolated")

        for place, other in self.places, self.places[::-1]:
            place.create("pods", web_pod())
            for name, types, both in ("in", ["Ingress"], "Ingress"), ("out", ["Egress"], "Both"):
                spec = {"podSelector": WEB, "policyTypes": types}
                place.create("networkpolicies", named(name, spec=spec))
                web = place.copy("pods", "web", lambda it: isolation(it) == both)["metadata"]
            selector = place.copy("networkpolicies", "in")["spec"]["podSelector"]
            self.assertEqual(place.selected_by(selector, web["namespace"]), [web["uid"]])
            other.create("pods", web_pod("namesake"))
            self.assertIsNone(isolation(other.copy("pods", "namesake")))
            place.api.patch(place.path("pods", "web"), {"metadata": {"labels": {"app": "till"}}})
            place.copy("pods", "web", lambda it: not isolation(it))
            place.api.delete(place.path("networkpolicies"))
            wait_until("its copy to go", lambda: not place.find_copy("networkpolicies", "in"))
            other.api.delete(other.path("pods", "namesake"))

    def test_a_policy_follows_the_labels_of_namespaces(self):
        peer = {"namespaceSelector": {"matchLabels": {"trusted": self.one.namespace}}}
        spec = {"podSelector": {}, "ingress": [{"from": [peer]}]}
        self.one.create("networkpolicies", named("trust", spec=spec))
        self.assertNotIn("ingress", self.one.copy("networkpolicies", "trust")["spec"])
        label = {"metadata": {"labels": {"trusted": self.one.namespace}}}
        self.one.api.patch("/api/v1/namespaces/kube-public", label)
        self.one.copy("networkpolicies", "trust", lambda it: "kube-public" in json.dumps(it))

    def test_a_budget_is_a_number_of_the_tenants_own_pods_which_have_a_controller(self):
        for place in self.places:
            place.create("pods", web_pod())
            spec = {"selector": WEB, "maxUnavailable": "34%"}
            place.create("poddisruptionbudgets", named("web", spec=spec))
        for place in self.places:
            web = place.copy("pods", "web")["metadata"]
            self.assertTrue(web["ownerReferences"][0]["controller"])
            spec = place.copy("poddisruptionbudgets", "web")["spec"]
            self.assertEqual(spec["minAvailable"], 2**31 - 1)
            self.assertEqual(place.selected_by(spec["selector"], web["namespace"]), [web["uid"]])
            status = {"observedGeneration": 1, "expectedPods": 3, "desiredHealthy": 2}
            place.api.patch(place.path("poddisruptionbudgets", "web/status"), {"status": status})
            place.copy("poddisruptionbudgets", "web", lambda it: it["spec"]["minAvailable"] == 2)

    def test_a_slice_leads_to_the_tenants_own_pods_alone(self):
        addresses = [place.run_pod(web_pod()) for place in self.places]
        for place, own, foreign in zip(self.places, addresses, addresses[::-1]):
            self.assert_refused(place, "endpointslices", slice_of("web", own, foreign), foreign)
            place.create("endpointslices", slice_of("web", own))
            place.create("services", service("web"))
            name = ("kubernetes.io/service-name", place.copy("services", "web")["metadata"]["name"])
            place.copy("endpointslices", "web", lambda it: name in it["metadata"]["labels"].items())
        lab.finish_pod(self.one.copy("pods", "web"))
        self.one.copy("endpointslices", "web", lambda it: not it["endpoints"])
        self.assertTrue(self.two.copy("endpointslices", "web")["endpoints"])

    def test_a_copy_whose_update_is_refused_still_follows_pods_and_policies(self):
        place = self.one
        place.create("endpointslices", slice_of("web", place.run_pod(web_pod())))
        place.copy("endpointslices", "web", lambda it: it["endpoints"])
        key = "kubernetes.io/ingress-bandwidth"
        too_long = {"metadata": {"annotations": {key: "1" * (256 * 1024 - 100)}}}
        for plural in "endpointslices", "pods":
            place.tenant.direct.patch(place.path(plural, "web"), too_long)
        place.create("networkpolicies", named("deny", spec={"podSelector": {}}))
        web = place.copy("pods", "web", lambda it: "postern/isolated" in it["metadata"]["labels"])
        self.assertNotIn(key, web["metadata"]["annotations"])
        lab.finish_pod(web)
        emptied = place.copy("endpointslices", "web", lambda it: not it["endpoints"])
        self.assertNotIn(key, emptied["metadata"]["annotations"])

    def test_an_ingress_goes_down_with_its_secret_and_its_address_comes_up(self):
        for number, place in enumerate(self.places):
            host = f"shop.{place.tenant.name}.test"
            place.create("services", service("web"))
            place.create("secrets", named("tls", stringData={"owner": place.tenant.name}))
            tls = [{"hosts": [host], "secretName": "tls"}]
            place.create("ingresses", ingress("shop", host, tls=tls))
            spec = place.copy("ingresses", "shop")["spec"]
            names = (place.copy(*it)["metadata"]["name"]
                     for it in (("secrets", "tls"), ("services", "web")))
            backend = spec["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"]
            self.assertEqual((spec["tls"][0]["secretName"], backend), tuple(names))
            self.assertEqual(spec["ingressClassName"], "edge")
            status = {"loadBalancer": {"ingress": [{"ip": f"192.0.2.{number + 1}"}]}}
            lab.host.patch(f"{place.on_host('ingresses', 'shop')}/status", {"status": status})
            path = place.path("ingresses", "shop")
            wait_until("its address", lambda: place.api.get(path)["status"] == status)
        self.one.api.delete(self.one.path("ingresses", "shop"))
        wait_until("its Secret to go", lambda: not self.one.find_copy("secrets", "tls"))
        self.assertTrue(self.two.find_copy("secrets", "tls"))

    def test_an_ingress_takes_no_others_name_and_leads_nowhere_else(self):
        own, guarded = "a.one.test", ingress("it", "a.one.test")
        guarded["metadata"]["annotations"] = {"lab.test/auth-url": "https://a.test"}
        backend = guarded["spec"]["rules"][0]["http"]["paths"][0]["backend"]
        for manifest, words in (
            (ingress("it", "a.two.test"), "may serve only *.one.test"),
            (ingress("it", "*.test"), "may serve only"),
            (ingress("it", ""), "any host"),
            (ingress("it", own, tls=[{"hosts": ["a.two.test"]}]), "a.two.test is refused"),
            (ingress("it", own, defaultBackend=backend), "defaultBackend"),
            (ingress("it", own, ingressClassName="internal"), "allows only edge"),
            (guarded, "lab.test/auth-url"),
        ):
            self.assert_refused(self.one, "ingresses", manifest, words)
        self.one.create("services", service("web", type="ExternalName", externalName="a.test"))
        self.assertEqual(self.one.copy("services", "web")["spec"]["externalName"], "unused.invalid")
        self.assert_refused(self.one, "ingresses", ingress("it", own), "ExternalName")

    def test_a_kind_that_the_operator_names_goes_down_and_its_status_comes_up(self):
        for place in self.places:
            place.create("widgets", widget("it", owner=place.tenant.name))
        for place in self.places:
            self.assertEqual(place.copy("widgets", "it")["spec"], {"owner": place.tenant.name})
            status = {"madeFor": place.tenant.name}
            lab.host.patch(f"{place.on_host('widgets', 'it')}/status", {"status": status})
            path = place.path("widgets", "it")
            wait_until("its status", lambda: place.api.get(path)["status"] == status)
        self.one.api.delete(self.one.path("widgets", "it"))
        wait_until("its copy to go", lambda: not self.one.find_copy("widgets", "it"))
        self.assertTrue(self.two.find_copy("widgets", "it"))

    def test_a_priority_is_the_hosts_up_to_the_ceiling(self):
        for place, value in zip(self.places, (700, -5)):
            self.assert_refused(place, PRIORITIES, named("vip", value=1001), "up to 1000")
            critical = web_pod(priorityClassName="system-cluster-critical")
            self.assert_refused(place, "pods", critical, "up to 1000")
            place.api.create(PRIORITIES, named("vip", value=value))
            vip = web_pod(priorityClassName="vip")
            wait_until("the class", lambda: place.create("pods", vip))
            self.assertEqual(place.copy("pods", "web")["spec"]["priority"], value)
        self.one.api.delete(f"{PRIORITIES}/vip")
        wait_until("its class to go", lambda: not lab.host.items(PRIORITIES, "postern/tenant=one"))
        self.assertTrue(lab.host.items(PRIORITIES, "postern/tenant=two"))

    def test_both_sides_converge_after_a_kill_amid_changes_to_every_kind(self):
        def manifests(place, name):
            host = f"{name}.{place.tenant.name}.test"
            return {
                "pods": web_pod(name),
                "services": service(name),
                "persistentvolumeclaims": claim(name),
                "networkpolicies": named(name, spec={"podSelector": WEB}),
                "poddisruptionbudgets": named(name, spec={"selector": WEB, "minAvailable": 1}),
                "endpointslices": slice_of(name),
                "ingresses": ingress(name, host),
                "widgets": widget(name),
            }

        def agree(place, plural):
            own = place.api.items(place.path(plural))
            path = f"{GROUPS.get(plural, '/api/v1')}/{plural}"
            marks = (it["metadata"]["annotations"] for it in place.tenant.host_copies(path))
            origin = "vcluster.loft.sh/object-namespace"
            here = (it for it in marks if it[origin] == place.namespace)
            uids = [it["vcluster.loft.sh/object-uid"] for it in here]
            self.assertCountEqual(uids, [it["metadata"]["uid"] for it in own])
            return True

        for place in self.places:
            direct = place.tenant.direct
            for number in range(8):
                if number == 4:
                    place.tenant.postern.kill()
                for plural, manifest in manifests(place, f"it{number % 3}").items():
                    path = place.path(plural, manifest["metadata"]["name"])
                    if plural != "persistentvolumeclaims":  # The host would keep it.
                        direct.request("DELETE", path)
                    if number < 7:
                        direct.request("POST", place.path(plural), manifest)
            place.tenant.run()
        for place, plural in itertools.product(self.places, manifests(self.one, "")):
            wait_until(f"the {plural} of {place.tenant.name}", lambda: agree(place, plural))


class FromTheHost(KindsTest):
    def test_only_allowed_classes_are_shown_or_used(self):
        (shown,) = self.one.api.items(STORAGE_CLASSES)
        self.assertEqual((shown["metadata"]["name"], shown.get("parameters")), ("standard", None))
        claims = "persistentvolumeclaims"
        made = self.one.create(claims, claim("it"))
        self.assertEqual(made["spec"]["storageClassName"], "standard")
        for name in "gold", "":
            other = claim("other", storageClassName=name)
            self.assert_refused(self.one, claims, other, "allows only standard")
        own = named("own", provisioner="lab.test/disk")
        self.assert_refused(self.one, STORAGE_CLASSES, own, "read-only")

    def test_an_imported_kind_follows_the_host_and_cannot_be_written(self):
        path = f"{WIDGETS}/flavours"
        flavour = {"apiVersion": "lab.test/v1", "kind": "Flavour", **named("mint", spec={"a": 1})}
        lab.host.create(path, flavour)
        lab.host.patch(f"{path}/mint/status", {"status": {"ready": True}})
        for place in self.places:
            wait_until("it to show", lambda: place.api.get(f"{path}/mint")["status"]["ready"])
            self.assert_refused(place, path, flavour | named("own"), "read-only")
        lab.host.delete(f"{path}/mint")
        wait_until("it to go", lambda: not self.one.api.items(path))

    def test_a_node_is_shown_as_it_is_but_for_who_else_uses_it(self):
        labels = {"kubernetes.io/arch": "arm64", "topology.kubernetes.io/zone": "b", "for": "two"}
        status = {
            "allocatable": {"cpu": "3"},
            "conditions": [{"type": "Ready", "status": "False"}],
            "images": [{"names": ["secret"]}],
            "addresses": [{"type": "InternalIP", "address": "192.0.2.9"}],
        }
        node = {"metadata": {"name": "far", "labels": labels}, "status": status}
        lab.host.create("/api/v1/nodes", node)
        shown = wait_until("the Node", lambda: self.one.api.get("/api/v1/nodes/far"))
        self.assertLessEqual({"arm64", "b"}, set(shown["metadata"]["labels"].values()))
        self.assertEqual(shown["status"]["allocatable"]["cpu"], "3")
        self.assertEqual(shown["status"]["conditions"][0]["status"], "False")
        self.assertNotRegex(json.dumps(shown), 'two"|secret|192.0.2.9')
        taints = [{"key": "postern/quarantine", "effect": "NoSchedule"}]
        lab.host.patch("/api/v1/nodes/far", {"spec": {"taints": taints}})
        wait_until("it to go", lambda: not self.one.api.find("/api/v1/nodes/far"))


class AtOnce(KindsTest):
    def test_the_quota_is_of_all_namespaces_together_and_can_be_read(self):
        for place in self.places:
            other = Place(place.tenant, f"{place.namespace}-other")
            made = place.create("pods", sized("hog", "1200m"))["spec"]["containers"][0]["resources"]
            self.assertEqual(made["limits"], {"cpu": "1200m", "memory": "1Gi"})
            self.assert_refused(other, "pods", sized("hog", "1"), "1 more of requests.cpu")
            self.assert_refused(other, "services", service("it", type="NodePort"), "nodeports")
            self.assert_refused(other, "persistentvolumeclaims", claim("it", "1Ti"), "storage")
            report = "/api/v1/namespaces/kube-public/configmaps/quota"
            used = r"1\d{3}m of 2"
            wait_until("the report", lambda: self.assertRegex(
                place.api.get(report)["data"]["requests.cpu"], used) or True)
            place.api.delete(place.path("pods", "hog"))
            wait_until("room", lambda: other.create("pods", sized("hog", "1")))
            other.api.delete(other.path("pods", "hog"))

    def test_a_load_balancer_takes_no_annotation_that_the_host_would_not_see(self):
        front = service("front", type="LoadBalancer")
        front["metadata"]["annotations"] = {"lb.test/pool": "a", "prometheus.io/scrape": "true"}
        self.assert_refused(self.one, "services", front, "--allow-annotation: lb.test/pool")
        self.one.create("services", front | {"spec": service("front")["spec"]})

    def test_a_workload_whose_pods_could_not_run_is_refused(self):
        for place, (plural, spec, words) in itertools.product(self.places, (
            ("daemonsets", {"tolerations": [{"operator": "Exists"}]}, "toleration with no key"),
            ("deployments", {"hostNetwork": True}, "PodSecurity"),
        )):
            template = {"metadata": {"labels": {"app": "web"}}, "spec": web_pod(**spec)["spec"]}
            workload = named("it", spec={"selector": WEB, "template": template})
            self.assert_refused(place, plural, workload, words)
        workload["spec"]["template"]["spec"] = sized("it", "64")["spec"]
        self.one.create("deployments", workload)  # As in any cluster, its pods wait for room.

    def test_a_refused_debugger_or_resize_leaves_the_pod_as_it_was(self):
        self.one.run_pod(web_pod())
        strategic = {"Content-Type": "application/strategic-merge-patch+json"}

        def change(part, **spec):
            path, body = self.one.path("pods", f"web/{part}"), json.dumps({"spec": spec}).encode()
            return self.one.api.request("PATCH", path, body, strategic)

        debugger = {"name": "debugger", "image": "lab.test/busybox:1"}
        tracing = debugger | {"securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}}}
        refusal = change("ephemeralcontainers", ephemeralContainers=[tracing])
        self.assertIn("PodSecurity", refusal.text)
        self.assertEqual(change("ephemeralcontainers", ephemeralContainers=[debugger]).status, 200)
        self.one.copy("pods", "web", lambda it: it["spec"]["ephemeralContainers"])
        if tools.kubernetes_since(33):
            larger = {"name": "main", "resources": {"requests": {"cpu": 9}, "limits": {"cpu": 9}}}
            self.assertIn("exceeded quota", change("resize", containers=[larger]).text)


class Upgraded(KindsTest):
    def test_a_tenant_with_the_first_rights_keeps_its_pods_and_gains_the_rest(self):
        tenant, spec = self.one.tenant, self.one.tenant.data_dir / "tenant.json"
        self.addCleanup(tenant.run)
        self.addCleanup(spec.write_text, spec.read_text())
        spec.write_text(json.dumps(json.loads(spec.read_text()) | {"rights": 1}))
        tenant.run()
        self.one.run_pod(web_pod())
        before = self.one.copy("pods", "web")
        self.assertNotIn("ownerReferences", before["metadata"])
        policy = named("it", spec={"podSelector": {}})
        self.assert_refused(self.one, "networkpolicies", policy, "`postern tenant init` again")
        tenant.init()
        tenant.run()
        after = self.one.copy("pods", "web", lambda it: it["metadata"]["ownerReferences"])
        self.assertEqual(after["metadata"]["uid"], before["metadata"]["uid"])
        self.assertEqual(after["spec"], before["spec"])
        self.one.create("networkpolicies", policy)
