"""`postern tenant init`, `kubeconfig` and `delete`, against a real host API server."""

import base64
import hashlib
import ipaddress
import itertools
import json
import os
import pty
import shutil
import subprocess
import unittest
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import Any

from tests.fixtures.sample import FIXTURES
from tests.harness.certificates import RSA, Authority, Certificate
from tests.harness.netns import CurrentNamespace
from tests.harness.postern import binary, postern
from tests.harness.process import Argument, Completed, words
from tests.harness.wait import wait_until
from tests.lab import api_lab
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.rbac import RBAC_GROUP
from tests.lab.tenant_lab import Api, TenantLab, account_in, pod

NAMESPACES = "/api/v1/namespaces"
RBAC = f"/apis/{RBAC_GROUP}/v1"
NETWORKING = "/apis/networking.k8s.io/v1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
ENFORCE = "pod-security.kubernetes.io/enforce"
OPT_INS = ("--kubelet-metrics", "--node-changes", "--metrics-api")
COLLECTIONS = (
    *(f"/api/v1/{kind}" for kind in "namespaces secrets services endpoints configmaps".split()),
    "/api/v1/serviceaccounts",
    *(f"{RBAC}/{scope}{kind}" for scope in ("", "cluster") for kind in ("roles", "rolebindings")),
    f"{NETWORKING}/networkpolicies",
    f"{ADMISSION}/validatingadmissionpolicies",
    f"{ADMISSION}/validatingadmissionpolicybindings",
)


def setUpModule() -> None:
    global lab
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    lab = unittest.enterModuleContext(TenantLab("TenantSetup"))
    wait_until("the controllers", lambda: settled("default"))


def settled(*namespaces: str) -> bool:
    """Whether the host's controllers have put in them what they put in every namespace."""

    def having(plural: str, name: str) -> set[str]:
        found = lab.host.get(f"/api/v1/{plural}?fieldSelector=metadata.name={name}")
        return {it["metadata"]["namespace"] for it in found.get("items") or ()}

    complete = having("serviceaccounts", "default") & having("configmaps", "kube-root-ca.crt")
    return complete.issuperset(namespaces)


def everything() -> dict[str, str]:
    """The version of each object of the kinds that a tenant has."""
    wait_until("the controllers", lambda: settled(*names_in(NAMESPACES)))
    return {
        f"{path} {meta.get('namespace', '')}/{meta['name']}": meta["resourceVersion"]
        for path in COLLECTIONS
        for meta in (it["metadata"] for it in lab.host.items(path))
    }


def names_in(path: str) -> set[str]:
    return {it["metadata"]["name"] for it in lab.host.items(path)}


def rights(verbs: str, resources: str) -> set[str]:
    return {" ".join(pair) for pair in itertools.product(verbs.split(), resources.split())}


WORKLOAD_RIGHTS = (
    rights(
        "get list watch create update patch delete",
        "pods configmaps secrets services endpoints persistentvolumeclaims",
    )
    | rights(
        "get list watch create update delete",
        "networkpolicies.networking.k8s.io poddisruptionbudgets.policy "
        "endpointslices.discovery.k8s.io",
    )
    | rights("update", "pods/status pods/ephemeralcontainers pods/resize")
    | rights("get list watch", "events")
    | rights("get create", "pods/exec pods/attach pods/portforward")
    | rights("get", "pods/log")
)
CONTROL_RIGHTS = rights("get list watch", "services")
NO_METRICS = "--metrics-api=false"


def rights_of(user: Api, namespace: str) -> set[str]:
    """As the host's authorizer lists them, less what every service account has."""

    def listed(api: Api) -> set[str]:
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        status = api.create(path, {"spec": {"namespace": namespace}})["status"]
        return {
            f"{verb} {resource}{group and '.' + group}{name and ':' + name}"
            for rule in status["resourceRules"]
            for verb, resource, group, name in itertools.product(
                rule["verbs"], rule["resources"], rule["apiGroups"], rule.get("resourceNames", [""])
            )
        }

    return listed(user) - listed(lab.host.with_token(lab.service_account_token("nobody")))


def blocks_allow(namespace: str, address: str, port: int) -> bool:
    """Whether the namespace's policy lets its pods dial an address that is no pod's."""

    def holds(peer: Manifest) -> bool:
        block = peer.get("ipBlock")
        inside = [
            ipaddress.ip_address(address) in ipaddress.ip_network(cidr)
            for cidr in ([block["cidr"], *block.get("except", [])] if block else [])
        ]
        return inside[:1] == [True] and not any(inside[1:])

    return any(
        ("to" not in rule or any(map(holds, rule["to"])))
        and ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
        for rule in policy_of(namespace)["egress"]
    )


def policy_of(namespace: str) -> Any:
    path = f"{NETWORKING}/namespaces/{namespace}/networkpolicies/postern-isolation"
    return lab.host.get(path)["spec"]


class Made:
    """A tenant that has been through `tenant init`, and has no control plane."""

    def __init__(self, name: str, *options: Argument) -> None:
        self.name, self.data_dir = name, lab.path(name)
        self.control, self.workloads = f"postern-{name}", f"tenant-{name}"
        self.printed = self.init(*options).stdout

    def init(self, *options: Argument, check: bool = True) -> Completed:
        return lab.init(self.name, "--data-dir", self.data_dir, *options, check=check)

    @property
    def reading(self) -> set[str]:
        """What its account may read of the whole host, if it has one namespace there."""
        shown = f"nodes storageclasses.storage.k8s.io namespaces:{self.workloads}"
        return rights("list watch", shown)

    @property
    def account(self) -> Api:
        return account_in(self.data_dir, lab.host)

    def files(self) -> dict[str, str]:
        return {path.name: path.read_text() for path in self.data_dir.iterdir()}

    def secret(self, name: str) -> dict[str, str]:
        data = lab.host.get(f"{NAMESPACES}/{self.control}/secrets/{name}")["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def namespace_for(self, own_name: str) -> Manifest:
        """As the syncer would make it, in multi-namespace mode."""
        parts = own_name, f"{self.workloads}x{self.name}"
        digests = (hashlib.sha256(part.encode()) for part in parts)
        marks = ("postern/tenant", "postern/workloads-of", "vcluster.loft.sh/managed-by")
        metadata = {
            "name": "-".join(["vcluster", *(digest.hexdigest()[:8] for digest in digests)]),
            "labels": dict.fromkeys(marks, self.name)
            | {ENFORCE: "baseline", f"{ENFORCE}-version": "latest"},
            "annotations": {"vcluster.loft.sh/object-name": own_name},
        }
        return {"metadata": metadata}

    def make_namespace(self, own_name: str) -> str:
        wanted = self.namespace_for(own_name)
        made = wait_until("the right to", lambda: self.account.create(NAMESPACES, wanted))
        wait_until("the controllers", lambda: settled(made["metadata"]["name"]))
        return str(made["metadata"]["name"])


def delete(name: str, *options: Argument, check: bool = True) -> Completed:
    host = ("--kubeconfig", lab.host_kubeconfig)
    return postern("tenant", "delete", name, "--yes", *host, *options, check=check)


class SetupTest(unittest.TestCase):
    maxDiff = None

    def assert_refused(self, result: Completed, cause: str) -> None:
        self.assertEqual((result.returncode, result.stdout), (1, ""), result.stderr)
        self.assertIn(cause, result.stderr)

    def wait_for_rights(self, tenant: Made, namespace: str, wanted: set[str]) -> None:
        def agree() -> bool:
            self.assertEqual(rights_of(tenant.account, namespace) - tenant.reading, wanted)
            return True

        wait_until(f"the account's rights in {namespace}", agree)


class Rights(SetupTest):
    def test_the_account_has_what_the_syncer_needs_and_no_more(self) -> None:
        tenant, neighbour = Made("least", NO_METRICS), Made("neighbour")
        self.wait_for_rights(tenant, tenant.workloads, WORKLOAD_RIGHTS)
        self.wait_for_rights(tenant, tenant.control, CONTROL_RIGHTS)
        for namespace in "default", "kube-system", neighbour.workloads, neighbour.control:
            self.assertEqual(rights_of(tenant.account, namespace), tenant.reading)
        for path in (
            f"{NAMESPACES}/{tenant.control}/secrets/control-plane",
            f"{NAMESPACES}/{neighbour.workloads}/pods",
            "/api/v1/pods",
            "/api/v1/nodes/absent/proxy/metrics",
        ):
            self.assertEqual(tenant.account.request("GET", path).status, 403, path)
        self.assertNotIn("nodes/proxy", tenant.printed)

    def test_opt_ins_are_granted_with_a_warning_and_taken_away_again(self) -> None:
        tenant = Made("opting", *OPT_INS)
        self.assertRegex(tenant.printed, "warning: .*nodes/proxy.* exec in any pod on the host")
        wide = (
            rights("get", "nodes/proxy")
            | rights("get patch", "nodes nodes/status")
            | rights("get list", "nodes.metrics.k8s.io")
        )
        kubelets = rights("create update delete", "services endpoints") | {"get endpoints"}
        pod_metrics = rights("get list", "pods.metrics.k8s.io")
        self.wait_for_rights(tenant, "default", wide)
        self.wait_for_rights(tenant, tenant.control, wide | CONTROL_RIGHTS | kubelets)
        self.wait_for_rights(tenant, tenant.workloads, wide | WORKLOAD_RIGHTS | pod_metrics)
        services = f"{NAMESPACES}/{tenant.control}/services"
        metadata = {"name": "node-a", "annotations": {"vcluster.loft.sh/node": "a"}}
        spec = {"ports": [{"port": 10250}]}
        tenant.account.create(services, {"metadata": metadata, "spec": spec})

        printed = tenant.init("--node-changes=false", "--metrics-api=false").stdout
        self.assertIn("changed nodeChanges from true to false", printed)
        self.wait_for_rights(tenant, "default", {"get nodes/proxy"})
        self.assertEqual(names_in(services), {"api", "dns", "node-a"})
        tenant.init("--kubelet-metrics=false")
        self.wait_for_rights(tenant, tenant.control, CONTROL_RIGHTS)
        self.wait_for_rights(tenant, tenant.workloads, WORKLOAD_RIGHTS)
        self.assertEqual(names_in(services), {"api", "dns"})

    def test_its_priorities_stay_below_the_ceiling_and_its_own(self) -> None:
        tenant = Made("ranked", "--max-priority=100")
        classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
        suffix = tenant.namespace_for("")["metadata"]["name"][-9:]
        metadata = {"name": f"postern-priority-7{suffix}", "labels": {"postern/tenant": "ranked"}}
        good = {"metadata": metadata, "value": 7}
        for change in {"value": 101}, {"globalDefault": True}, {"metadata": {"name": "high"}}:
            create = partial(tenant.account.request, "POST", classes, good | change)
            wait_until("the policy's refusal", lambda: "postern-priority-ranked" in create().text)
        tenant.account.create(classes, good)
        lab.host.create(classes, {"metadata": {"name": "hosts"}, "value": 1})
        self.assertEqual(tenant.account.request("DELETE", f"{classes}/hosts").status, 403)
        self.assertIn("deleted PriorityClass", delete(tenant.name, "--timeout=0").stdout)

    def test_a_quota_is_a_share_of_the_host_and_can_be_changed_or_lifted(self) -> None:
        status = {"allocatable": {"cpu": "6", "memory": "16Gi", "pods": "110"}}
        lab.host.create("/api/v1/nodes", {"metadata": {"name": "sized"}, "status": status})
        self.addCleanup(lab.host.delete, "/api/v1/nodes/sized")
        tenant = Made("shared", "--quota=services.nodeports=3")
        quota = f"{NAMESPACES}/{tenant.workloads}/resourcequotas/postern"
        wanted = {"requests.cpu": "1500m", "requests.memory": "4Gi", "services.nodeports": "3"}
        self.assertLessEqual(wanted.items(), lab.host.get(quota)["spec"]["hard"].items())
        self.assertIn("has no quota", tenant.init("--quota=none").stdout)
        self.assertIsNone(lab.host.find(quota))

    def test_pods_that_could_take_over_a_node_are_refused(self) -> None:
        tenant = Made("pods")
        pods = f"{NAMESPACES}/{tenant.workloads}/pods"
        wait_until("a plain pod", lambda: tenant.account.create(f"{pods}?dryRun=All", pod("plain")))
        privileged = pod("privileged")
        privileged["spec"]["containers"][0]["securityContext"] = {"privileged": True}
        mounting = pod("mounting", volumes=[{"name": "root", "hostPath": {"path": "/"}}])
        for manifest in privileged, mounting, pod("networked", hostNetwork=True):
            answer = tenant.account.request("POST", pods, manifest)
            self.assertEqual(answer.status, 403)
            self.assertIn("violates PodSecurity", answer.text)


class ManyNamespaces(SetupTest):
    tenant: Made
    own: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.tenant = Made("many", "--multi-namespace", NO_METRICS)
        cls.own = cls.tenant.make_namespace("own")

    def binding(self, subject: str = "postern", role: str = "") -> Manifest:
        role = role or "postern-tenant:many:workloads"
        return {
            "apiVersion": f"{RBAC_GROUP}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "postern"},
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": subject, "namespace": "postern-many"}],
        }

    def apply(self, prefix: str, namespace: str, plural: str, manifest: Manifest) -> Any:
        path = f"{prefix}/namespaces/{namespace}/{plural}/{manifest['metadata']['name']}"
        kind = {"Content-Type": "application/apply-patch+yaml"}
        body = json.dumps(manifest).encode()
        query = "?fieldManager=test&force=true"
        return self.tenant.account.request("PATCH", path + query, body, kind)

    def assert_guarded(self, answer: Any, cause: str) -> None:
        self.assertEqual(answer.status, 403, answer)
        self.assertRegex(answer.text, f"'postern-tenant-many'.*{cause}")

    def test_it_binds_itself_in_its_own_namespace_and_only_itself(self) -> None:
        wide = rights_of(self.tenant.account, "default") - self.tenant.reading
        fence = "networkpolicies.networking.k8s.io:postern-isolation"
        self.assertEqual(
            wide,
            rights("get list watch create patch delete", "namespaces")
            | rights("create patch", f"rolebindings.{RBAC_GROUP}:postern")
            | rights("create patch", f"{fence} {fence}-default {fence}-ingress {fence}-egress")
            | rights("create patch", "resourcequotas:postern limitranges:postern")
            | rights("bind", f"clusterroles.{RBAC_GROUP}:postern-tenant:many:workloads"),
        )
        own = self.tenant.make_namespace("bound")
        answer = self.apply(RBAC, own, "rolebindings", self.binding(subject="default"))
        self.assert_guarded(answer, "may bind only itself")
        answer = self.apply(RBAC, own, "rolebindings", self.binding(role="cluster-admin"))
        self.assertEqual(answer.status, 403)
        self.assertEqual(self.apply(RBAC, own, "rolebindings", self.binding()).status, 201)
        self.wait_for_rights(self.tenant, own, wide | WORKLOAD_RIGHTS)
        self.assertIsNone(lab.host.find(f"{NAMESPACES}/{self.tenant.workloads}"))

    def test_it_cannot_touch_another_namespace_even_one_with_a_name_like_its_own(self) -> None:
        lookalike = self.tenant.namespace_for("lookalike")["metadata"]
        lab.host.create_namespace(lookalike["name"])
        policy = {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": "postern-isolation"},
            "spec": {"podSelector": {}},
        }
        relabel = json.dumps({"metadata": {"labels": lookalike["labels"]}}).encode()
        merge = {"Content-Type": "application/merge-patch+json"}
        wait_until("the controllers", lambda: settled(lookalike["name"]))
        for namespace in "kube-node-lease", lookalike["name"]:
            answer = self.apply(RBAC, namespace, "rolebindings", self.binding())
            self.assert_guarded(answer, "is not tenant many's")
        # It has one already, whose role cannot change.
        answer = self.apply(RBAC, self.tenant.control, "rolebindings", self.binding())
        self.assertEqual(answer.status, 422)
        for namespace in "kube-node-lease", self.tenant.control, lookalike["name"]:
            for answer in (
                self.apply(NETWORKING, namespace, "networkpolicies", policy),
                self.tenant.account.request("PATCH", f"{NAMESPACES}/{namespace}", relabel, merge),
                self.tenant.account.request("DELETE", f"{NAMESPACES}/{namespace}"),
            ):
                self.assert_guarded(answer, "is not tenant many's")
        renamed = {"metadata": {**lookalike, "name": "elsewhere"}}
        self.assert_guarded(self.tenant.account.request("POST", NAMESPACES, renamed), "is not")

    def test_its_namespaces_keep_their_labels(self) -> None:
        merge = {"Content-Type": "application/merge-patch+json"}
        for key, value in (
            (ENFORCE, "privileged"),
            (ENFORCE, None),
            (f"{ENFORCE}-version", "v1.0"),
            ("postern/workloads-of", "neighbour"),
            ("postern/tenant", None),
        ):
            patch = json.dumps({"metadata": {"labels": {key: value}}}).encode()
            answer = self.tenant.account.request("PATCH", f"{NAMESPACES}/{self.own}", patch, merge)
            self.assert_guarded(answer, f"must have the label {key}=")
        bare = {"metadata": {"name": self.tenant.namespace_for("bare")["metadata"]["name"]}}
        self.assert_guarded(self.tenant.account.request("POST", NAMESPACES, bare), "must have")

    def test_new_settings_reach_the_namespaces_that_it_has(self) -> None:
        tenant = Made("growing", "--multi-namespace")
        own = tenant.make_namespace("own")
        tenant.init("--multi-namespace", "--pod-security=restricted", "--allow-egress=10.9.0.0/16")
        labels = lab.host.get(f"{NAMESPACES}/{own}")["metadata"]["labels"]
        self.assertEqual(labels[ENFORCE], "restricted")
        self.assertTrue(blocks_allow(own, "10.9.0.1", 80))


class Network(SetupTest):
    """What the policies say. test_tenants has them enforced."""

    def test_only_the_internet_and_what_is_listed_can_be_dialled(self) -> None:
        status = {"addresses": [{"type": "ExternalIP", "address": "198.51.100.7"}]}
        node = {"metadata": {"name": "n"}, "spec": {"podCIDRs": ["2001:db8:1::/64"]}}
        lab.host.create("/api/v1/nodes", node | {"status": status})
        self.addCleanup(lab.host.delete, "/api/v1/nodes/n")
        slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
        servers = {
            "metadata": {"name": "api", "labels": {"kubernetes.io/service-name": "kubernetes"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": ["192.0.2.10"]}],
            "ports": [{"port": 6443}],
        }
        lab.host.create(slices, servers)
        self.addCleanup(lab.host.delete, f"{slices}/api")
        tenant = Made(
            *("walled", "--allow-egress", "10.9.0.0/16", "--deny-egress", "203.0.113.0/24"),
            *("--allow-control-egress", "10.8.0.0/24:443"),
        )
        for address, port, from_pods, from_control in (
            ("192.0.2.99", 443, True, True),
            ("2001:db8:2::1", 443, True, True),
            ("10.9.1.1", 5432, True, True),
            ("10.8.0.1", 443, False, True),
            ("10.8.0.1", 2379, False, False),
            ("192.0.2.10", 6443, False, True),
            ("192.0.2.10", 22, False, False),
            ("10.43.0.10", 53, False, True),
            *(
                (closed, 80, False, False)
                for closed in "10.43.0.1 10.42.0.5 172.16.0.1 192.168.1.1 169.254.0.9 100.64.0.1 "
                "fd00::1 fe80::1 203.0.113.1 198.51.100.7 2001:db8:1::5".split()
            ),
        ):
            allowed = [blocks_allow(it, address, port) for it in (tenant.workloads, tenant.control)]
            self.assertEqual(allowed, [from_pods, from_control], f"{address}:{port}")

        tenant.init("--deny-egress", "0.0.0.0/0,::/0")
        for address in "192.0.2.99", "2001:db8:2::1":
            self.assertFalse(blocks_allow(tenant.workloads, address, 443))
        self.assertTrue(blocks_allow(tenant.workloads, "10.9.1.1", 5432))
        tenant.init("--allow-egress", "")
        for address in "192.0.2.99", "10.9.1.1":
            self.assertFalse(blocks_allow(tenant.workloads, address, 443))

    def test_only_the_proxy_is_open_to_others(self) -> None:
        tenant = Made("closed")
        proxy = [{"port": 8443, "protocol": "TCP"}]
        policies = f"{NETWORKING}/namespaces/{tenant.workloads}/networkpolicies"
        default = lab.host.get(f"{policies}/postern-isolation-default")["spec"]
        self.assertEqual(default, {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]})
        self.assertEqual(policy_of(tenant.control)["podSelector"], {})
        for namespace, ports in (tenant.control, [proxy]), (tenant.workloads, []):
            policy = policy_of(namespace)
            self.assertEqual(policy["policyTypes"], ["Ingress", "Egress"])
            self.assertEqual([it["ports"] for it in policy["ingress"] if "from" not in it], ports)
            for peer in (peer for rule in policy["ingress"] for peer in rule.get("from", [])):
                selector = "{}={}".format(*peer["namespaceSelector"]["matchLabels"].popitem())
                (chosen,) = lab.host.items(NAMESPACES, selector)
                self.assertIn(chosen["metadata"]["name"], (tenant.control, tenant.workloads))

    def test_the_api_service_follows_the_proxy_out_of_the_cluster_and_back(self) -> None:
        tenant = Made("moving")
        service, endpoints = (
            f"{NAMESPACES}/{tenant.control}/{kind}/api" for kind in ("services", "endpoints")
        )
        inside = lab.host.get(service)["spec"]
        self.assertIn(f"server: https://{inside['clusterIP']}", tenant.files()["dns.kubeconfig"])
        tenant.init("--advertise", "10.77.0.1:7443")
        self.assertNotIn("selector", lab.host.get(service)["spec"])
        ports = [{"name": name, "port": 7443, "protocol": "TCP"} for name in ("https", "kubelet")]
        subsets = [{"addresses": [{"ip": "10.77.0.1"}], "ports": ports}]
        self.assertEqual(lab.host.get(endpoints)["subsets"], subsets)
        self.assertTrue(blocks_allow(tenant.workloads, "10.77.0.1", 7443))
        self.assertFalse(blocks_allow(tenant.workloads, "10.77.0.1", 6443))
        tenant.init("--advertise", "")
        self.assertEqual(lab.host.get(service)["spec"], inside)
        self.assertIsNone(lab.host.find(endpoints))


class Again(SetupTest):
    def test_a_second_run_changes_nothing(self) -> None:
        for name, options in (
            ("twice", ()),
            ("twice-strict", ("--pod-security=restricted", "--deny-egress=0.0.0.0/0,::/0")),
            ("twice-all", ("--multi-namespace", "--advertise", "10.77.0.1:8443", *OPT_INS)),
        ):
            tenant = Made(name, *options)
            before = everything(), tenant.files()
            for again in options, ():
                self.assertEqual(tenant.init(*again).stdout, tenant.printed.partition("\n")[2])
                self.assertEqual((everything(), tenant.files()), before)

    def test_the_secrets_hold_the_directory_but_not_the_hosts_token(self) -> None:
        tenant = Made("stored")
        files = tenant.files()
        del files["host.kubeconfig"]
        folders = str(tenant.data_dir), "/etc/postern/tenant"
        mounted = {name: text.replace(*folders) for name, text in files.items()}
        # The chart adds this flag, as only it knows the release of its image.
        uid_flag = "--requestheader-uid-headers=X-Remote-Uid\n"
        mounted["apiserver.flags"] = mounted["apiserver.flags"].removesuffix(uid_flag)
        self.assertEqual(tenant.secret("control-plane"), mounted)
        self.assertEqual(tenant.secret("dns"), {"dns.kubeconfig": files["dns.kubeconfig"]})
        self.assertEqual({it.stat().st_mode & 0o777 for it in tenant.data_dir.iterdir()}, {0o600})

    def test_the_keys_come_back_from_whichever_side_has_them(self) -> None:
        tenant = Made("restored")
        stored = tenant.secret("control-plane")
        shutil.rmtree(tenant.data_dir)
        lab.init(tenant.name)
        self.assertFalse(tenant.data_dir.exists())
        tenant.init()
        self.assertEqual(tenant.files()["client-ca.key"], stored["client-ca.key"])
        lab.host.delete(f"{NAMESPACES}/{tenant.control}/secrets/control-plane")
        tenant.init()
        self.assertEqual(tenant.secret("control-plane"), stored)

    def test_a_certificate_that_is_due_and_a_dead_token_are_replaced(self) -> None:
        tenant = Made("renewed", NO_METRICS)
        now = datetime.now(timezone.utc)
        due = Authority.at(tenant.data_dir, "client-ca").issue(
            lab.path("due"), "/CN=x", start=now - timedelta(days=9), expiry=now + timedelta(days=1)
        )
        pem = base64.b64encode(due.read_bytes()).decode()
        data = {"client-postern.crt": pem, "client-postern.key": pem}
        lab.host.patch(f"{NAMESPACES}/{tenant.control}/secrets/control-plane", {"data": data})
        lab.host.delete(f"{NAMESPACES}/{tenant.control}/serviceaccounts/postern")
        before = tenant.files()
        tenant.init()
        changed = {name for name, text in tenant.files().items() if text != before[name]}
        self.assertEqual(changed, {*data, "host.kubeconfig"})
        renewed = Certificate(tenant.data_dir / "client-postern.crt")
        self.assertGreater(renewed.expiry(), now + timedelta(days=3000))
        self.wait_for_rights(tenant, tenant.control, CONTROL_RIGHTS)

    def test_other_keys_and_another_mode_are_refused(self) -> None:
        tenant, other = Made("fixed"), Made("other")
        before = everything(), tenant.files()
        for options in (
            ("--multi-namespace",),
            ("--host-namespace", "elsewhere"),
            ("--cluster-domain", "other.test"),
            ("--service-cidr", "10.96.0.0/12"),
        ):
            self.assert_refused(tenant.init(*options, check=False), f"was made with {options[0]} ")
        in_others = ("fixed", "--data-dir", other.data_dir)
        self.assert_refused(lab.init(*in_others, check=False), "is tenant other's, not fixed's")
        (other.data_dir / "tenant.json").unlink()
        self.assert_refused(lab.init(*in_others, check=False), "is not the one that the tenant has")
        self.assertEqual((everything(), tenant.files()), before)

    def test_the_flags_suit_the_tenants_release_and_stay_if_none_is_known(self) -> None:
        tenant = Made("release")
        unknown = ("env", "PATH=/nowhere", "POSTERN_KUBERNETES_VERSION=")
        again = ("release", "--kubeconfig", lab.host_kubeconfig, "--data-dir", tenant.data_dir)
        for version, has_uid in ("1.33", True), ("1.32", False):
            tenant.init("--kubernetes-version", version)
            flags = tenant.files()["apiserver.flags"]
            self.assertEqual("--requestheader-uid-headers" in flags, has_uid)
            postern("tenant", "init", *again, prefix=unknown)
            self.assertEqual(tenant.files()["apiserver.flags"], flags)

    def test_the_operators_own_cas_are_used(self) -> None:
        data_dir = lab.path("own")
        server, client = (Authority.create(data_dir, it, RSA) for it in ("server-ca", "client-ca"))
        before = [ca.certificate.read_text() for ca in (server, client)]
        lab.init("own-cas", "--data-dir", data_dir)
        self.assertEqual([ca.certificate.read_text() for ca in (server, client)], before)
        for stem, ca in ("serving-apiserver", server), ("client-postern", client):
            self.assertTrue(Certificate(data_dir / f"{stem}.crt").is_signed_by(ca.certificate))

    def test_a_client_ca_with_another_beside_it_is_refused(self) -> None:
        data_dir = lab.path("chained")
        client, other = (Authority.create(data_dir, it) for it in ("client-ca", "other"))
        both = client.certificate.read_text() + other.certificate.read_text()
        client.certificate.write_text(both)
        refused = lab.init("chained", "--data-dir", data_dir, check=False)
        self.assert_refused(refused, "client-ca.crt must hold one certificate")

    def test_a_lost_key_is_not_made_anew(self) -> None:
        tenant = Made("damaged")
        lab.host.delete(f"{NAMESPACES}/{tenant.control}/secrets/control-plane")
        for path in tenant.data_dir.glob("client-ca.*"):
            path.unlink()
        self.assert_refused(tenant.init(check=False), "client-ca.crt and client-ca.key")

    def test_the_first_format_is_read_and_a_newer_one_is_left_alone(self) -> None:
        sample = json.loads((FIXTURES / "format-1/tenant.json").read_text())
        data_dir = lab.path("sample")
        shutil.copytree(Made("donor").data_dir, data_dir)
        charter = data_dir / "tenant.json"
        options = (
            *("--data-dir", data_dir, "--host-namespace=team-s", "--multi-namespace", *OPT_INS),
            *("--cluster-domain=sample.test", "--pod-security=restricted"),
            *("--advertise=10.77.0.1:8443", "--tls-san=sample.example"),
            *("--allow-egress=10.9.0.0/16", "--deny-egress=203.0.113.0/24"),
            "--allow-control-egress=10.8.0.0/24:443",
        )
        charter.write_text(newer := json.dumps(sample | {"format": 2}))
        self.assert_refused(lab.init("sample", *options, check=False), "from a newer Postern")
        self.assertEqual(charter.read_text(), newer)
        charter.write_text(json.dumps(sample))
        self.assertNotIn("changed", lab.init("sample", "--restore", *options).stdout)
        charter.write_text(json.dumps(sample))
        self.assertNotIn("changed", lab.init("sample", *options).stdout)
        kept = json.loads(charter.read_text())
        self.assertEqual((kept["quota"], kept["storageClass"]), ([], ["*"]))


class Refusals(SetupTest):
    def test_what_is_someone_elses_is_neither_adopted_nor_deleted(self) -> None:
        for namespace in "postern-a", "tenant-b":
            lab.host.create_namespace(namespace)
        lab.host.create(f"{RBAC}/clusterroles", {"metadata": {"name": "postern-tenant:c"}})
        neighbour = Made("first")
        before = everything()
        for name, *options in (
            ("a",),
            ("b",),
            ("c",),
            ("d", "--host-namespace", "default"),
            ("d", "--host-namespace", neighbour.workloads),
        ):
            data_dir = lab.path("refused")
            result = lab.init(name, "--data-dir", data_dir, *options, check=False)
            self.assert_refused(result, f"exists, and is not tenant {name}'s")
            self.assertFalse(data_dir.exists())
            self.assertIn("nothing of tenant", delete(name).stdout)
        self.assertEqual(everything(), before)

    def test_a_new_tenant_needs_the_proof_of_a_fence(self) -> None:
        before = everything()
        command = ("tenant", "init", "unproved", "--kubeconfig", lab.host_kubeconfig)
        self.assert_refused(postern(*command, check=False), "no --probe-image")
        self.assertEqual(everything(), before)
        self.assertIn("warning: the host was not shown to enforce", lab.init("unproved").stdout)
        postern(*command)

    def test_a_host_name_is_one_tenants(self) -> None:
        first = Made("site", "--ingress-host=*.shop.test")
        for taken in "*.shop.test", "a.shop.test", "*.a.shop.test", "*.test":
            result = lab.init("rival", f"--ingress-host={taken}", check=False)
            self.assert_refused(result, "which is tenant site's")
        lab.init("rival", "--ingress-host=shop.test,*.workshop.test")
        path = f"/apis/networking.k8s.io/v1/namespaces/{first.workloads}/ingresses"
        for name in "a", "b":
            metadata = {"name": name, "labels": {"vcluster.loft.sh/managed-by": "site"}}
            rules = [{"host": f"{name}.shop.test"}]
            lab.host.create(path, {"metadata": metadata, "spec": {"rules": rules}})
        first.init("--ingress-host=b.shop.test")
        (kept,) = lab.host.items(path)
        self.assertEqual(kept["metadata"]["name"], "b")
        first.init("--ingress-host=", "--max-priority=0")
        self.assertEqual(lab.host.items(path), [])
        lab.init("rival", "--ingress-host=a.shop.test")
        lab.host.create(path, {"metadata": metadata, "spec": {"rules": rules}})
        result = lab.init("rival", "--ingress-host=b.shop.test", check=False)
        self.assert_refused(result, "which is tenant site's")

    def test_bad_input_is_named(self) -> None:
        before = everything()
        for name in "Upper", "a.b", "a/b", "end-", "x" * 56, "a,b=c", "":
            self.assert_refused(lab.init(name, check=False), "is not a tenant's name")
            self.assert_refused(delete(name, check=False), "is not a tenant's name")
        for option, value in (
            ("--host-namespace", "a.b"),
            ("--host-namespace", "postern-bad"),
            ("--host-namespace", "kube-new"),
            ("--cluster-domain", "not a domain"),
            ("--pod-security", "lax"),
            ("--service-cidr", "10.43.0.0"),
            ("--service-cidr", "10.43.0.0/16,10.44.0.0/16"),
            ("--allow-egress", "everything"),
            ("--deny-egress", "10.0.0.0/33"),
            ("--tls-san", "a b"),
            ("--data-dir", lab.path("two\nlines")),
            ("--advertise", "door.example:443"),
            ("--advertise", "127.0.0.1:8443"),
            ("--advertise", "10.0.0.1"),
            ("--allow-ingress", "a.b"),
            ("--ingress-host", "*"),
            ("--quota", "cpu=1"),
            ("--default-limits", "memory=1GB"),
            ("--max-priority", "2000000000"),
            ("--storage-class", "Fast"),
        ):
            self.assert_refused(lab.init("bad", option, value, check=False), f"{option}: ")
        unwritable = ("--data-dir", lab.host_kubeconfig / "below")
        self.assert_refused(lab.init("bad", *unwritable, check=False), "cannot write in")
        self.assert_refused(postern("tenant", "init", "bad", check=False), "give --kubeconfig")
        nobody = ("--kubeconfig", lab.kubeconfig(lab.apiserver, lab.certificate("nobody")))
        self.assert_refused(lab.init("bad", *nobody, check=False), 'User "nobody" cannot get')
        self.assertEqual(everything(), before)


class Deleting(SetupTest):
    def test_it_names_the_claims_and_deletes_nothing_unless_it_is_told_to(self) -> None:
        tenant = Made("asking")
        storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3Gi"}}}
        claims = f"{NAMESPACES}/{tenant.workloads}/persistentvolumeclaims"
        lab.host.create(claims, {"metadata": {"name": "orders"}, "spec": storage})
        before = everything()
        command = ("tenant", "delete", tenant.name, "--kubeconfig", lab.host_kubeconfig)
        refused = postern(*command, check=False)
        self.assert_refused(refused, "give --yes")
        self.assertRegex(refused.stderr, f"3Gi .* {tenant.workloads}/orders")

        def answering(answer: bytes) -> int:
            keyboard, terminal = pty.openpty()
            for end in keyboard, terminal:
                self.addCleanup(os.close, end)
            os.write(keyboard, answer)
            asking = words(binary(), *command)
            done = subprocess.run(asking, stdin=terminal, capture_output=True, timeout=120)
            self.assertIn(b"Delete tenant asking? [y/N]", done.stderr)
            return done.returncode

        self.assertEqual(answering(b"\n"), 1)
        self.assertEqual(everything(), before)
        self.assertEqual(answering(b"y\n"), 0)
        self.assertIsNone(lab.host.find(f"{NAMESPACES}/{tenant.workloads}"))

    def test_all_of_the_tenants_goes_and_nothing_else(self) -> None:
        Made("staying", "--multi-namespace", *OPT_INS).make_namespace("own")
        # As vcluster marks the namespaces of its own cluster with this name.
        labels = {"vcluster.loft.sh/managed-by": "leaving-many"}
        lab.host.create(NAMESPACES, {"metadata": {"name": "marked", "labels": labels}})
        before = everything()
        single, many = Made("leaving", *OPT_INS), Made("leaving-many", "--multi-namespace")
        own = many.make_namespace("own")
        held = {"metadata": {"name": "held", "finalizers": ["postern.test/held"]}}
        lab.host.create(f"{NAMESPACES}/{own}/configmaps", held)

        printed = delete(single.name, "--timeout=0").stdout
        self.assertIn(f"deleted Namespace {single.workloads}", printed)
        self.assert_refused(delete(many.name, "--timeout=1s", check=False), own)
        self.assert_refused(many.init("--multi-namespace", check=False), "still being deleted")
        lab.host.patch(f"{NAMESPACES}/{own}/configmaps/held", {"metadata": {"finalizers": None}})
        for tenant in single, many:
            delete(tenant.name)
        keys = single.files()["client-ca.key"]
        self.assert_refused(single.init(check=False), "that the host no longer has")
        self.assert_refused(lab.init(single.name, "--restore", check=False), "--restore: give")
        self.assertEqual(everything(), before)
        single.init("--restore")
        self.assertEqual(single.secret("control-plane")["client-ca.key"], keys)


class WithControlPlane(SetupTest):
    @classmethod
    def setUpClass(cls) -> None:
        options = ("--multi-namespace", "--tls-san", "real.example")
        cls.tenant = lab.add_tenant("real", *options, controllers=True)
        cls.from_disk = ("--data-dir", cls.tenant.data_dir)

    def kubeconfig(self, *options: Argument, name: str = "real") -> Completed:
        return postern("tenant", "kubeconfig", name, *options, check=False)

    def kubectl(self, *options: Argument) -> Kubectl:
        path = lab.path("kubeconfig")
        path.write_text(self.kubeconfig(*options, "--server", self.tenant.apiserver.url).stdout)
        return Kubectl(CurrentNamespace(), path, lab.directory / "kubectl-cache")

    def test_the_stock_components_run_on_the_flags(self) -> None:
        template = {"metadata": {"labels": {"app": "web"}}, "spec": pod("")["spec"]}
        spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
        deployments = "/apis/apps/v1/namespaces/default/deployments"
        self.tenant.direct.create(deployments, {"metadata": {"name": "web"}, "spec": spec})
        wait_until("a pod", lambda: self.tenant.direct.items(f"{NAMESPACES}/default/pods"))
        path = f"{NAMESPACES}/default/serviceaccounts/default/token"
        token = self.tenant.direct.create(path, {"spec": {}})["status"]["token"]
        self.assertEqual(self.tenant.direct.with_token(token).request("GET", "/api").status, 200)
        self.assertEqual(lab.host.with_token(token).request("GET", "/api").status, 401)

    def test_the_syncer_fences_a_new_namespace_with_only_its_own_rights(self) -> None:
        self.addCleanup(self.tenant.postern.stop)
        self.tenant.run().api.create_namespace("new")
        self.tenant.api.create(f"{NAMESPACES}/new/pods", pod("web"))
        copy = wait_until("a copy", lambda: self.tenant.host_copy("pods", "new", "web"))
        namespace = copy["metadata"]["namespace"]
        labels = lab.host.get(f"{NAMESPACES}/{namespace}")["metadata"]["labels"]
        self.assertEqual(labels[ENFORCE], "baseline")
        own = {"namespaceSelector": {"matchLabels": {"postern/workloads-of": "real"}}}
        self.assertIn({"from": [own]}, policy_of(namespace)["ingress"])
        self.assertFalse(blocks_allow(namespace, "10.42.0.5", 80))

        # The syncer still has the earlier limits, and must not put them back.
        self.tenant.init("--deny-egress", "192.0.2.0/24")
        self.tenant.api.patch(f"{NAMESPACES}/new", {"metadata": {"labels": {"changed": "yes"}}})
        self.tenant.api.create(f"{NAMESPACES}/new/pods", pod("later"))
        wait_until("a later copy", lambda: self.tenant.host_copy("pods", "new", "later"))
        self.assertFalse(blocks_allow(namespace, "192.0.2.99", 80))

    def test_a_kubeconfig_names_the_user_that_is_asked_for(self) -> None:
        for options, user, groups in (
            (self.from_disk, "admin", ["system:masters"]),
            ((*self.from_disk, "--user", "zoë/O=x"), "zoë/O=x", []),
            (("--kubeconfig", lab.host_kubeconfig, "--user=al", "--group=a,b"), "al", ["a", "b"]),
        ):
            seen = self.kubectl(*options).json("auth", "whoami")["status"]["userInfo"]
            self.assertEqual(seen["username"], user)
            self.assertEqual(seen["groups"], [*groups, "system:authenticated"])

    def test_it_leads_to_the_proxy_and_lasts_as_long_as_is_asked(self) -> None:
        printed = self.kubeconfig(*self.from_disk, "--lifetime", "2h").stdout
        self.assertIn("server: https://real.example", printed)
        path = lab.path("user", ".crt")
        path.write_bytes(base64.b64decode(printed.split("client-certificate-data: ")[1].split()[0]))
        left = Certificate(path).expiry() - datetime.now(timezone.utc)
        self.assertTrue(timedelta(hours=1) < left <= timedelta(hours=2), left)
        self.assertFalse(Certificate(path).is_signed_by(lab.client_ca.certificate))

    def test_bad_requests_are_named(self) -> None:
        for options, cause in (
            ((), "give the tenant's --data-dir"),
            (("--data-dir", lab.path("absent")), "has no tenant.json"),
            ((*self.from_disk, "--lifetime", "0"), "--lifetime"),
            ((*self.from_disk, "--server", "http://plain.example"), "--server"),
            ((*self.from_disk, "--user", "two\nlines"), "cannot name a user"),
        ):
            self.assert_refused(self.kubeconfig(*options), cause)
        self.assert_refused(self.kubeconfig(*self.from_disk, name="who"), "is tenant real's")
        on_host = ("--kubeconfig", lab.host_kubeconfig)
        self.assert_refused(self.kubeconfig(*on_host, name="who"), "the host has no tenant who")
