"""`postern tenant run` as a proxy, between real API servers. See docs/reference/tenants.md.

Tenant `one` has every opt-in, and `two` has none and a host namespace for each of its own. Each has
the pod shop/web on node1.
"""

import base64
import json
import re
import socket
import ssl
import threading
import unittest
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPResponse
from pathlib import Path
from typing import Any
from unittest import mock

from tests.cluster.tenant.tenant_stand_in import Reply, Seen, StandIn
from tests.harness.https import Answer
from tests.harness.postern import REPOSITORY, postern
from tests.harness.wait import wait_until
from tests.lab import api_lab
from tests.lab.kubectl import Manifest
from tests.lab.rbac import RBAC_GROUP, Rule, binding, rule
from tests.lab.tenant_lab import UNLIMITED, Api, Tenant, TenantLab, pod

SHOP = "/api/v1/namespaces/shop"
WEB = f"{SHOP}/pods/web"
EXEC = f"{WEB}/exec?command=id&stdout=true"
SERVICES = f"{SHOP}/services"
NODE = "/api/v1/nodes/node1"
USAGE = "/apis/metrics.k8s.io/v1beta1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
KUBELET = "node1.nodes.cluster.local"
SPDY = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
WEBSOCKET = {"Connection": "Upgrade", "Upgrade": "websocket"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
MERGE = {"Content-Type": "application/merge-patch+json"}
# Never dialled: the host's API server sends all its dials to the stand-in.
NOWHERE = "192.0.2.10"


def setUpModule() -> None:
    global lab, one, two, stand_in, copies
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    lab = unittest.enterModuleContext(TenantLab("TenantProxy"))
    stand_in = StandIn(lab)
    for path in "/exec/", "/attach/", "/portForward/":
        stand_in.replies[path] = lambda _: (101, "")
    stand_in.replies["/containerLogs/"] = lambda seen: (200, seen.path)
    for node in "node1", "unused":
        lab.host.create("/api/v1/nodes", node_at(node, NOWHERE, 10250))
    everything = (*UNLIMITED, "--kubelet-metrics", "--node-changes")
    nothing = (*UNLIMITED, "--multi-namespace", "--metrics-api=false")
    one, two = lab.add_tenants({"one": everything, "two": nothing})
    serve_usage()
    copies = {}
    for tenant in one, two:
        tenant.run()
        tenant.api.create_namespace("shop")
        copies[tenant.name] = start_pod(tenant, "web")


def node_at(name: str, address: str, port: int) -> Manifest:
    status = {
        "addresses": [{"type": "Hostname", "address": address}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    return {"metadata": {"name": name}, "status": status}


def start_pod(tenant: Tenant, name: str, namespace: str = "shop") -> Any:
    """Gives its copy's metadata."""
    pods = f"/api/v1/namespaces/{namespace}/pods"
    manifest = pod(name, automountServiceAccountToken=False)
    manifest["metadata"]["labels"] = {"app": name}
    tenant.api.create(pods, manifest)
    copy = wait_until("the copy", lambda: tenant.host_copy("pods", namespace, name))
    lab.run_pod(copy)
    wait_until("it to run", lambda: tenant.api.get(f"{pods}/{name}")["status"].get("podIP"))
    return copy["metadata"]


def serve_usage() -> None:
    """Registers the stand-in as the host's metrics-server."""

    def answer(seen: Seen) -> Reply:
        path = seen.path.partition("?")[0].removeprefix(USAGE)
        if not path:
            return 200, {"kind": "APIResourceList", "groupVersion": USAGE[6:], "resources": []}
        usage = {"cpu": "250m", "memory": "64Mi"}
        figures = {"containers": [{"name": "main", "usage": usage}]} if "pods" in path else {}
        sample = {"timestamp": "2020-01-01T00:00:00Z", "window": "15s"}
        sample |= figures or {"usage": usage}
        objects = lab.host.items(f"/api/v1{path}")
        return 200, {"items": [{"metadata": it["metadata"], **sample} for it in objects]}

    stand_in.replies[USAGE] = answer
    name, ports = {"name": "usage"}, [{"port": 443}]
    lab.host.create("/api/v1/namespaces/default/services", service("usage", ports=ports))
    subsets = [{"addresses": [{"ip": NOWHERE}], "ports": ports}]
    lab.host.create("/api/v1/namespaces/default/endpoints", {"metadata": name, "subsets": subsets})
    lab.host.create(
        "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
        {
            "metadata": {**name, "labels": {"kubernetes.io/service-name": "usage"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [NOWHERE], "conditions": {"ready": True}}],
            "ports": ports,
        },
    )
    spec = {
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "service": {"namespace": "default", **name},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    registration = {"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec}
    lab.host.create("/apis/apiregistration.k8s.io/v1/apiservices", registration)


def service(name: str, **spec: Any) -> Manifest:
    spec = {"ports": [{"port": 80}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def user(tenant: Tenant, name: str, *rules: Rule) -> Api:
    """Has these rights, and no others, once it is returned."""
    api = tenant.api.with_certificate(tenant.certificate(name))
    rbac = f"/apis/{RBAC_GROUP}/v1"
    role = {"metadata": {"name": name}, "rules": [*rules, rule("get", "/logs/granted")]}
    tenant.direct.create(f"{rbac}/clusterroles", role)
    tenant.direct.create(f"{rbac}/clusterrolebindings", binding(name, "User", name))
    wait_until("the rights", lambda: api.request("GET", "/logs/granted").status != 403)
    return api


def connect(
    api: Api, path: str = EXEC, headers: Mapping[str, str] = SPDY, method: str = "POST"
) -> tuple[Answer, Any]:
    """Asks for an upgrade, and checks that a stream which opens carries bytes both ways."""
    bearer = {"Authorization": f"Bearer {api.token}"} if api.token else {}
    fields = {"Host": "localhost", "Content-Length": "0", **bearer, **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    with api.client.connect("http/1.1") as stream:
        stream.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode())
        with HTTPResponse(stream) as response:
            response.begin()
            if response.status != 101:
                return Answer(response.status, response.read().decode(), ""), response.headers
            stream.sendall(b"hello\n")
            assert response.fp.readline() == b"hello\n"
            return Answer(101, "", ""), response.headers


class ProxyTest(unittest.TestCase):
    def assert_refused(self, answer: Answer, status: int, words: str) -> None:
        self.assertEqual(answer.status, status, answer)
        self.assertIn(words, answer.json()["message"])
        self.assert_no_host_names(answer.text)

    def assert_no_host_names(self, text: str) -> None:
        for copy in copies.values():
            self.assertNotIn(copy["namespace"], text)
            self.assertNotIn(copy["uid"], text)
        for words in "-x-", "postern-one", "postern-two", "vcluster.loft.sh/label", NOWHERE:
            self.assertNotIn(words, text)


class RouteTable(ProxyTest):
    # For each documented route, requests that it takes.
    REQUESTS: dict[str, list[tuple[str, str, dict[str, str]]]] = {
        "kubelet": [
            ("GET", path, {"Host": f"{KUBELET}:10250"})
            for path in ("/metrics/cadvisor", "/stats/summary", "/pods", "/version", "/healthz")
        ],
        "pod-stream": [
            (method, f"{WEB}/{part}", upgrade)
            for part in ("exec?command=id&stdout=true", "attach?stdout=true", "portforward/")
            for method, upgrade in (("POST", SPDY), ("GET", WEBSOCKET))
        ],
        "pod-log": [("GET", f"{WEB}/log", {}), ("GET", f"{WEB}/%6cog/", {})],
        "node-proxy": [("GET", f"{NODE}/proxy/metrics", {}), ("POST", f"{NODE}/proxy/run", {})],
        "other-proxy": [("GET", f"{WEB}/proxy/", {}), ("GET", f"{SERVICES}/web/proxy/", {})],
        "service-write": [("POST", SERVICES, {}), ("PATCH", f"{SERVICES}/new", APPLY)],
        "node-change": [("PATCH", NODE, MERGE), ("PUT", f"{NODE}/status", {})],
        "usage": [
            ("GET", f"{USAGE}/{path}", {})
            for path in ("pods", "nodes", "nodes/node1", "namespaces/shop/pods/web")
        ],
        "usage-discovery": [("GET", USAGE, {})],
        "api-groups": [("GET", "/apis", {})],
        "aggregator": [],  # It takes the API server's own certificate.
        "k3s-connect": [("GET", "/v1-k3s/connect", WEBSOCKET)],
        "api": [("GET", f"{SHOP}/secrets", {})],
    }
    # Kubernetes lets everyone who is known read these.
    DISCOVERY = ("usage-discovery", "api-groups")

    def test_the_manual_the_code_and_this_test_have_the_same_routes(self) -> None:
        manual = (REPOSITORY / "docs/reference/tenants.md").read_text()
        table = manual.partition("### Routes\n")[2].partition("\n#")[0]
        code = (REPOSITORY / "src/tenant/proxy/routes.cc").read_text()
        self.assertEqual(re.findall(r"^\| `([a-z0-9-]+)`", table, re.M), list(self.REQUESTS))
        self.assertEqual(re.findall(r'^ +\{"([a-z0-9-]+)", ', code, re.M), list(self.REQUESTS))

    def test_no_route_serves_a_caller_with_no_rights(self) -> None:
        account = "/api/v1/namespaces/shop/serviceaccounts/default/token"
        foreign_token = two.api.create(account, {})["status"]["token"]
        callers = {
            "no rights": (user(one, "nobody"), {}, 403),
            "impersonated": (one.api, {"Impersonate-User": "nobody"}, 403),
            "anonymous": (Api(replace(one.api.client, certificate=None)), {}, 403),
            "other tenant's certificate": (one.api.with_certificate(two.admin), {}, 401),
            "other tenant's token": (one.api.with_token(foreign_token), {}, 401),
            "host's token": (one.api.with_token(one.account.token), {}, 401),
        }
        reached = len(self.at_kubelets())
        for who, (api, more, status) in callers.items():
            for route, requests in self.REQUESTS.items():
                is_open = route in self.DISCOVERY and who in ("no rights", "impersonated")
                for method, path, headers in requests:
                    with self.subTest(who=who, method=method, path=path):
                        answer = api.request(method, path, None, {**headers, **more})
                        self.assertEqual(answer.status, 200 if is_open else status, answer)
                        if answer.status == 403 and route != "k3s-connect":
                            self.assertRegex(answer.json()["message"], 'User "[^"]+" cannot')
        self.assertEqual(len(self.at_kubelets()), reached)

    @staticmethod
    def at_kubelets() -> list[Seen]:
        return [it for it in stand_in.seen if not it.path.startswith(("/apis", "/openapi"))]

    def test_the_api_server_sees_the_caller(self) -> None:
        review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        token = one.api.create(f"{SHOP}/serviceaccounts/default/token", {})["status"]["token"]
        forged = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
        seen = one.api.with_token(token).call("POST", review, {}, forged)["status"]["userInfo"]
        self.assertEqual(seen["username"], "system:serviceaccount:shop:default")
        self.assertNotIn("system:masters", seen["groups"])

    def test_pods_and_services_are_not_proxied_even_for_an_administrator(self) -> None:
        for path in f"{WEB}/proxy/", f"{SERVICES}/https:a:1/proxy/b", "/api/v1/proxy/nodes/node1":
            self.assert_refused(one.api.request("GET", path), 403, "port-forward")

    def test_k3s_tunnel_is_for_nodes_and_goes_to_the_api_server_as_the_node(self) -> None:
        self.assert_refused(connect(one.api, "/v1-k3s/connect", WEBSOCKET, "GET")[0], 403, "node")
        node = one.api.with_certificate(one.certificate("system:node:a", "system:nodes"))
        answer, _ = connect(node, "/v1-k3s/connect", WEBSOCKET, "GET")
        self.assert_refused(answer, 403, 'User "system:node:a" cannot get path')

    def test_the_dns_server_may_read_services_and_no_secrets(self) -> None:
        dns = one.api.with_certificate(one.certificate("system:coredns"))
        wait_until("its role", lambda: dns.get("/apis/discovery.k8s.io/v1/endpointslices"))
        self.assertEqual(dns.request("GET", "/api/v1/secrets").status, 403)


class PodStreams(ProxyTest):
    def test_each_tenant_reaches_its_own_pod(self) -> None:
        parts = {"exec?command=id&stdout=true": "exec", "attach?stdout=true": "attach"}
        for tenant in one, two:
            place = "{namespace}/{name}".format(**copies[tenant.name])
            for part, at_kubelet in {**parts, "portforward": "portForward"}.items():
                answer, headers = connect(tenant.api, f"{WEB}/{part}")
                self.assertEqual(answer.status, 101, answer)
                self.assertCountEqual(headers, ["connection", "upgrade", "audit-id"])
                self.assertIn(place, stand_in.seen_at(f"/{at_kubelet}/")[-1].path)
            logs = tenant.kubectl().output("logs", "-n", "shop", "web", "--tail=3")
            self.assertEqual(logs, f"/containerLogs/{place}/main?tailLines=3")

    def test_nothing_of_the_callers_goes_to_the_host(self) -> None:
        token = one.api.create(f"{SHOP}/serviceaccounts/default/token", {})["status"]["token"]
        encoded = base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")
        headers = {
            **WEBSOCKET,
            "Sec-WebSocket-Protocol": f"base64url.bearer.authorization.k8s.io.{encoded}, v4",
            "Authorization": f"Bearer {token}",
            "Impersonate-User": "someone",
            "Impersonate-Group": "system:masters",
            "Cookie": "a=b",
        }
        self.assertEqual(connect(one.api, EXEC, headers, "GET")[0].status, 101)
        sent = stand_in.seen_at("/exec/")[-1].headers
        self.assertEqual(sent["Sec-WebSocket-Protocol"], "v4")
        self.assertNotRegex(str(sent).lower(), "impersonate|cookie|bearer")

    def test_a_websocket_takes_the_right_to_create(self) -> None:
        reader = user(one, "reader", rule("get", "pods/exec pods/log"))
        self.assert_refused(connect(reader, EXEC, WEBSOCKET, "GET")[0], 403, "cannot create")
        self.assertEqual(reader.request("GET", f"{WEB}/log").status, 200)
        runner = user(one, "runner", rule("create", "pods/exec", names="web"))
        self.assertEqual(connect(runner, EXEC, WEBSOCKET, "GET")[0].status, 101)

    def test_a_pod_whose_name_collides_is_not_served_by_the_other(self) -> None:
        for namespace in "c", "b-x-c":
            one.api.create_namespace(namespace)
        start_pod(one, "a-x-b", "c")
        pods = "/api/v1/namespaces/b-x-c/pods"
        one.direct.create(pods, pod("a", automountServiceAccountToken=False))
        to_node = {"metadata": {"name": "a"}, "target": {"name": "node1"}}
        one.direct.create(f"{pods}/a/binding", to_node)
        self.assert_refused(one.api.request("GET", f"{pods}/a/log"), 400, "not running on the host")
        answer, _ = connect(one.api, f"{pods}/a/exec?command=id&stdout=true")
        self.assert_refused(answer, 400, "not running on the host")

    def test_a_copy_of_an_earlier_pod_is_not_served(self) -> None:
        copy = start_pod(one, "again")
        path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**copy)
        lab.host.patch(path, {"metadata": {"finalizers": ["lab.test/stay"]}})
        one.api.delete(f"{SHOP}/pods/again", gracePeriodSeconds=0)
        one.api.create(f"{SHOP}/pods", pod("again", automountServiceAccountToken=False))
        self.assert_refused(one.api.request("GET", f"{SHOP}/pods/again/log"), 400, "not running")

    def test_bad_requests_are_told_why(self) -> None:
        for path, status, words in (
            (f"{SHOP}/pods/none/log", 404, 'pods "none" not found'),
            (f"{WEB}/log?container=sidecar", 400, "container sidecar is not valid for pod web"),
            (f"{WEB}/log?tailLines=-1", 400, 'PodLogOptions "web" is invalid'),
            (f"{WEB}/log/more", 404, "could not find"),
            ("/api/v1/pods/web/log", 400, "no namespace"),
            (EXEC, 400, "Upgrade request required"),
        ):
            with self.subTest(path):
                self.assert_refused(one.api.request("GET", path), status, words)

    def test_a_hosts_errors_are_given_under_the_tenants_names(self) -> None:
        copy = start_pod(one, "ailing")
        logs = "/containerLogs/{namespace}/{name}".format(**copy)
        waiting = 'container "main" in pod "{name}" in {namespace} is waiting'.format(**copy)
        for reply, status, words in (
            ((400, waiting), 400, 'pod "ailing" in shop is waiting'),
            ((403, waiting), 403, "the host cluster refused"),
            ((401, waiting), 403, "the host cluster refused"),
            ((500, waiting), 503, "the host cluster failed"),
            ((500, 'container not found ("main")'), 400, "of pod ailing is not running"),
        ):
            stand_in.replies[logs] = lambda _: reply
            self.assert_refused(one.api.request("GET", f"{SHOP}/pods/ailing/log"), status, words)


class Admission(ProxyTest):
    """The tenant's API server judges these itself, when it is asked without the upgrade."""

    CONNECT = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"]}

    @contextmanager
    def registered(self, plural: str, **fields: Any) -> Iterator[None]:
        one.direct.create(f"{ADMISSION}/{plural}", {"metadata": {"name": "test"}, **fields})
        try:
            yield
        finally:
            one.direct.delete(f"{ADMISSION}/{plural}/test")
            wait_until("it to be forgotten", self.is_unhindered)

    def is_unhindered(self) -> bool:
        answer, headers = connect(one.api, f"{WEB}/exec?command=rm&stdout=true")
        return answer.status == 101 and "warning" not in headers

    def webhook(self, verdict: Any, kind: str = "validating", **fields: Any) -> Any:
        def answer(seen: Seen) -> Reply:
            review = {key: seen.body[key] for key in ("apiVersion", "kind")}
            return 200, {**review, "response": {"uid": seen.body["request"]["uid"], **verdict}}

        stand_in.replies["/review"] = answer if verdict else lambda _: (500, "down")
        ca = base64.b64encode(stand_in.ca.read_bytes()).decode()
        hook = {
            "name": "exec.lab.test",
            "clientConfig": {"url": f"{stand_in.url}/review", "caBundle": ca},
            "rules": [{**self.CONNECT, "resources": ["pods/exec", "nodes/proxy"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        return self.registered(f"{kind}webhookconfigurations", webhooks=[{**hook, **fields}])

    def until_refused(self, path: str = EXEC) -> Answer:
        wait_until("a refusal", lambda: connect(one.api, path)[0].status != 101)
        return connect(one.api, path)[0]

    def test_a_webhook_forbids_exec_and_node_proxy_but_not_logs(self) -> None:
        # The API server's own words for a request that has passed admission.
        verdict = {"allowed": False, "status": {"code": 400, "message": "Upgrade request required"}}
        for kind in "validating", "mutating":
            with self.subTest(kind), self.webhook(verdict, kind):
                self.assert_refused(self.until_refused(), 400, '"exec.lab.test" denied')
                reached = len(stand_in.seen_at("/exec/"))
                bob = {"Impersonate-User": "bob", "Impersonate-Group": "system:masters"}
                self.assertEqual(connect(one.api, EXEC, WEBSOCKET | bob, "GET")[0].status, 400)
                self.assertEqual(len(stand_in.seen_at("/exec/")), reached)
                asked = stand_in.seen_at("/review")[-1].body["request"]
                about = [asked[key] for key in ("operation", "namespace", "name")]
                self.assertEqual(about, ["CONNECT", "shop", "web"])
                self.assertEqual(asked["object"]["command"], ["id"])
                self.assertEqual(asked["userInfo"]["username"], "bob")

                self.assert_refused(one.api.request("GET", f"{NODE}/proxy/metrics"), 400, "denied")
                asked = stand_in.seen_at("/review")[-1].body["request"]
                self.assertEqual((asked["name"], asked["object"]["path"]), ("node1:::", "/metrics"))
                self.assertEqual(one.api.request("GET", f"{WEB}/log").status, 200)
                self.assertEqual(connect(one.api, f"{WEB}/portforward")[0].status, 101)
                self.assertEqual(connect(two.api)[0].status, 101)

    def test_a_mutating_webhooks_command_is_the_one_that_runs(self) -> None:
        steps = [{"op": "replace", "path": "/command", "value": ["audited", "id -u"]}]
        patch = base64.b64encode(json.dumps(steps).encode()).decode()

        def ran() -> str:
            self.assertEqual(connect(one.api)[0].status, 101)
            return stand_in.seen_at("/exec/")[-1].path

        with self.webhook({"allowed": True, "patchType": "JSONPatch", "patch": patch}, "mutating"):
            wait_until("the change", lambda: "command=audited&command=id+-u&" in ran())
        wait_until("the original", lambda: "?command=id&" in ran())

    def test_posterns_own_webhook_comes_back_and_no_command_runs_without_it(self) -> None:
        own = f"{ADMISSION}/validatingwebhookconfigurations/zz-postern"
        before = one.api.delete(own)["details"]["uid"]
        self.assertIn(connect(one.api)[0].status, (101, 503))
        wait_until("it to come back", lambda: one.api.get(own)["metadata"]["uid"] != before)
        wait_until("exec to work", self.is_unhindered)

    def test_match_conditions_are_evaluated(self) -> None:
        conditions = [{"name": "rm", "expression": "object.command[0] == 'rm'"}]
        with self.webhook({"allowed": False}, matchConditions=conditions):
            self.until_refused(f"{WEB}/exec?command=rm&stdout=true")
            self.assertEqual(connect(one.api)[0].status, 101)

    def test_a_webhooks_warning_reaches_the_caller(self) -> None:
        with self.webhook({"allowed": True, "warnings": ["this is recorded"]}):
            wait_until("the warning", lambda: "is recorded" in connect(one.api)[1]["warning"])

    def test_the_failure_policy_decides_when_a_webhook_is_down(self) -> None:
        with self.webhook(None, failurePolicy="Fail"):
            self.assert_refused(self.until_refused(), 500, "failed calling webhook")
        asked = len(stand_in.seen_at("/review"))
        with self.webhook(None, failurePolicy="Ignore"):
            wait_until("a call", lambda: connect(one.api) and stand_in.seen_at("/review")[asked:])
            self.assertEqual(connect(one.api)[0].status, 101)

    def test_a_policy_forbids_a_command(self) -> None:
        policy = {
            "matchConstraints": {"resourceRules": [{**self.CONNECT, "resources": ["pods/exec"]}]},
            "validations": [{"expression": "object.command[0] != 'rm'", "message": "not rm"}],
        }
        bound = {"policyName": "test", "validationActions": ["Deny"]}
        with self.registered("validatingadmissionpolicies", spec=policy):
            with self.registered("validatingadmissionpolicybindings", spec=bound):
                refusal = self.until_refused(f"{WEB}/exec?command=rm&stdout=true")
                self.assert_refused(refusal, 422, "not rm")
                self.assertEqual(connect(one.api)[0].status, 101)

    def test_the_check_dials_no_address_that_the_tenant_has_written(self) -> None:
        one.direct.create("/api/v1/nodes", node_at("own", "127.0.0.1", stand_in.port))
        one.direct.create(f"{SHOP}/pods", pod("placed", nodeName="own"))
        dialled = stand_in.connections
        for part in "exec?command=id&stdout=true", "attach?stdout=true", "portforward":
            for method, upgrade in ("POST", SPDY), ("GET", WEBSOCKET):
                answer, _ = connect(one.api, f"{SHOP}/pods/placed/{part}", upgrade, method)
                self.assert_refused(answer, 400, "not running on the host")
        self.assertEqual(stand_in.connections, dialled)


class Services(ProxyTest):
    def assert_allocated_by_host(self, made: Any, tenant: Tenant | None = None) -> None:
        copy = (tenant or one).host_copy("services", "shop", made["metadata"]["name"])
        for field in "clusterIP", "clusterIPs", "healthCheckNodePort", "ports":
            self.assertEqual(made["spec"].get(field), copy["spec"].get(field))

    def apply(self, manifest: Manifest, api: Api | None = None) -> Answer:
        path = f"{SERVICES}/{manifest['metadata']['name']}?fieldManager=helm"
        return (api or one.api).request("PATCH", path, json.dumps(manifest).encode(), APPLY)

    def test_the_answer_to_a_creation_has_the_hosts_addresses(self) -> None:
        balanced = service("", type="LoadBalancer", externalTrafficPolicy="Local")
        balanced["metadata"] = {"generateName": "made-"}
        for tenant in one, two:
            for manifest in service("plain"), service("ported", type="NodePort"), balanced:
                self.assert_allocated_by_host(tenant.api.create(SERVICES, manifest), tenant)

    def test_kubectl_creates_one_in_protobuf(self) -> None:
        create = ("create", "service", "nodeport", "-n", "shop", "--tcp=80")
        made = one.kubectl().json(*create, "binary", "--node-port=30080")
        self.assertEqual(made["spec"]["ports"][0]["nodePort"], 30080)
        self.assert_allocated_by_host(made)
        taken = two.kubectl().run(*create, "taken", "--node-port=30080", check=False)
        self.assertIn("already allocated", taken.stderr)
        self.assert_no_host_names(taken.stderr)
        self.assertIsNone(two.api.find(f"{SERVICES}/taken"))

    def test_an_apply_creates_one_and_the_next_keeps_its_addresses(self) -> None:
        manifest = service("applied", type="NodePort", clusterIP="")
        manifest["spec"]["ports"] = [{"port": 80, "nodePort": None}]
        first, second = self.apply(manifest), self.apply(manifest)
        self.assertEqual((first.status, second.status), (201, 200), (first, second))
        self.assert_allocated_by_host(first.json())
        self.assertEqual(first.json()["spec"], second.json()["spec"])

    def apply_yaml(self, name: str, spec: str) -> Any:
        text = f"apiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\nspec: {spec}"
        path = f"{SERVICES}/{name}?fieldManager=curl"
        return one.api.request("PATCH", path, text.encode(), APPLY).json()

    def test_an_apply_in_yaml_has_the_hosts_addresses_at_once(self) -> None:
        spec = "{type: NodePort, clusterIP: '', ports: [{port: 80, targetPort: 8080}]}"
        first, second = (self.apply_yaml("yaml", spec) for _ in range(2))
        self.assert_allocated_by_host(first)
        self.assertEqual(first["spec"], second["spec"])

    def test_yaml_is_read_by_the_api_server_alone(self) -> None:
        made = self.apply_yaml("octal", "{ports: [{port: 0120}]}\n" + "#" * 100_000)
        self.assertEqual(made["spec"]["ports"][0]["port"], 80)
        self.assert_allocated_by_host(made)

    def test_every_change_of_type_is_answered_with_the_hosts_addresses(self) -> None:
        def put(manifest: Manifest) -> Any:
            return one.api.call("PUT", f"{SERVICES}/{manifest['metadata']['name']}", manifest)

        def by_kubectl(manifest: Manifest) -> Any:
            command = ("apply", "--validate=false", "-n", "shop", "-o", "json", "-f", "-")
            return json.loads(one.kubectl().run(*command, stdin=json.dumps(manifest)).stdout)

        ways = {"put": put, "kubectl": by_kubectl, "apply": lambda it: self.apply(it).json()}
        types = "ExternalName ClusterIP NodePort LoadBalancer ExternalName NodePort ClusterIP"
        for way, write in ways.items():
            self.apply(service(f"round-{way}"))
            for kind in types.split():
                alias = {"externalName": "a.test"} if kind == "ExternalName" else {}
                written = write(service(f"round-{way}", type=kind, **alias))
                self.assertEqual(written.get("spec", {}).get("type"), kind, written)
                if kind not in ("ExternalName", "ClusterIP"):
                    self.assert_allocated_by_host(written)
            wait_until("the copy", lambda: self.assert_allocated_by_host(written) or True)

    def test_an_alias_becomes_a_service_by_any_verb(self) -> None:
        patcher = user(one, "patcher", rule("patch", "services"))
        changes = {
            "put": lambda it: one.api.call("PUT", f"{SERVICES}/put", {**it, **service("put")}),
            "patch": lambda _: patcher.patch(
                f"{SERVICES}/patch", {"spec": {"type": "NodePort", "externalName": None}}
            ),
            "apply": lambda _: self.apply(service("apply"), patcher).json(),
        }
        for name, change in changes.items():
            with self.subTest(name):
                alias = self.apply(service(name, type="ExternalName", externalName="a.test")).json()
                wait_until("the copy", lambda: one.host_copy("services", "shop", name))
                changed = change(alias)
                self.assertEqual(changed["metadata"]["uid"], alias["metadata"]["uid"])
                self.assertTrue(changed["spec"]["clusterIP"])
                self.assert_allocated_by_host(changed)

    def test_a_failure_leaves_no_orphan(self) -> None:
        policy = {
            "matchConstraints": {
                "resourceRules": [
                    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                     "resources": ["services"], "resourceNames": ["late"]}
                ]
            },
            "validations": [{"expression": "request.dryRun", "message": "only in a dry run"}],
        }
        name = {"metadata": {"name": "late"}}
        one.direct.create(f"{ADMISSION}/validatingadmissionpolicies", {**name, "spec": policy})
        bound = {"policyName": "late", "validationActions": ["Deny"]}
        one.direct.create(f"{ADMISSION}/validatingadmissionpolicybindings", {**name, "spec": bound})

        def refused() -> bool:
            one.direct.request("DELETE", f"{SERVICES}/late")
            return "only in a dry run" in one.api.request("POST", SERVICES, service("late")).text

        wait_until("the policy", refused)
        wait_until("the copy to go", lambda: not one.host_copy("services", "shop", "late"), 30)

    def test_what_is_refused_makes_nothing_on_the_host(self) -> None:
        free = lab.host.create("/api/v1/namespaces/default/services", service("other"))
        for manifest, status, words in (
            (service("chosen", clusterIP=free["spec"]["clusterIP"]), 422, "the host allocates"),
            (service("external", externalIPs=["198.51.100.1"]), 403, "externalIPs"),
            (service("portless", ports=[]), 422, "spec.ports"),
        ):
            name = manifest["metadata"]["name"]
            self.assert_refused(one.api.request("POST", SERVICES, manifest), status, words)
            self.assert_refused(self.apply(manifest), status, words)
            self.assertIsNone(one.api.find(f"{SERVICES}/{name}"))
            self.assertIsNone(one.host_copy("services", "shop", name))
        one.api.create(f"{SERVICES}?dryRun=All", service("dry"))
        self.assertIsNone(one.host_copy("services", "shop", "dry"))

    def test_creating_one_again_leaves_the_first_alone(self) -> None:
        first = one.api.create(SERVICES, service("twice"))
        again = one.api.request("POST", SERVICES, service("twice", ports=[{"port": 81}]))
        self.assert_refused(again, 409, "already exists")
        self.assert_allocated_by_host(first)


class Kubelets(ProxyTest):
    @classmethod
    def setUpClass(cls) -> None:
        sample = 'cpu{{id="/kubepods/pod{uid}",namespace="{namespace}",pod="{name}"}} 1\n'
        metrics = "".join(sample.format(**copy) for copy in copies.values())
        stand_in.replies["/metrics"] = lambda _: (200, f"# TYPE cpu counter\n{metrics}cores 2\n")
        refs = [{key: it[key] for key in ("name", "namespace", "uid")} for it in copies.values()]
        summary = {"node": {"nodeName": "node1"}, "pods": [{"podRef": ref} for ref in refs]}
        stand_in.replies["/stats/summary"] = lambda _: (200, summary)

    def assert_tenants_metrics(self, answer: Answer) -> None:
        own = r'cpu\{id="[0-9a-f]{16}",namespace="shop",pod="web"\} 1'
        self.assertRegex(answer.text, f"^# TYPE cpu counter\n{own}\ncores 2\n$")

    def test_node_proxy_shows_only_the_tenants_pods(self) -> None:
        for node in "node1", "node1:10250", "https:node1:10250":
            path = f"/api/v1/nodes/{node}/proxy/metrics"
            self.assert_tenants_metrics(one.api.request("GET", path))
        ref = {"name": "web", "namespace": "shop", "uid": one.api.get(WEB)["metadata"]["uid"]}
        self.assertEqual(one.api.get(f"{NODE}/proxy/stats/summary")["pods"], [{"podRef": ref}])

    def test_the_fake_kubelet_answers_at_its_name_and_its_address(self) -> None:
        scraper = user(one, "scraper", rule("get", "nodes/metrics", names="node1"))
        for address in one.api.get(NODE)["status"]["addresses"]:
            host = {"Host": f"{address['address']}:10250"}
            wait_until("the certificate", lambda: shake_hands(one, address["address"]))
            self.assert_tenants_metrics(scraper.request("GET", "/metrics/resource", None, host))
            self.assert_refused(scraper.request("GET", "/stats/summary", None, host), 403, "stats")
            self.assert_refused(one.api.request("GET", "/api/v1/pods", None, host), 403, "only GET")

    def test_a_right_to_one_nodes_proxy_must_list_the_name_that_admission_sees(self) -> None:
        lacking = user(one, "lacking", rule("get", "nodes/proxy", names="node1"))
        self.assert_refused(lacking.request("GET", f"{NODE}/proxy/metrics"), 403, "node1:::")
        having = user(one, "having", rule("get", "nodes/proxy", names="node1 node1:::"))
        self.assert_tenants_metrics(having.request("GET", f"{NODE}/proxy/metrics"))

    def test_any_other_path_port_or_node_is_refused(self) -> None:
        for path in "", "/pods", "/logs/", "/configz", "/metrics/../pods", "/pods/metrics":
            self.assert_refused(one.api.request("GET", f"{NODE}/proxy{path}"), 403, "only GET")
        self.assert_refused(one.api.request("POST", f"{NODE}/proxy/metrics"), 403, "only GET")
        for node in "unused", "node1:22", "http:node1:10250":
            answer = one.api.request("GET", f"/api/v1/nodes/{node}/proxy/metrics")
            self.assert_refused(answer, 404, "not found")
        unused = {"Host": "unused.nodes.cluster.local"}
        self.assert_refused(one.api.request("GET", "/metrics", None, unused), 404, "not found")

    def test_a_users_fifth_scrape_at_once_gets_429_and_holds_up_nobody_else(self) -> None:
        stalled, released = "/metrics/probes", threading.Event()
        self.enterContext(mock.patch.dict(stand_in.replies))
        stand_in.replies[stalled] = lambda _: (200 if released.wait(60) else 500, "cores 2\n")
        greedy = user(one, "greedy", rule("get", "nodes/proxy"))
        pool = self.enterContext(ThreadPoolExecutor(5))
        self.addCleanup(released.set)
        scrapes = [pool.submit(greedy.request, "GET", f"{NODE}/proxy{stalled}") for _ in range(5)]
        wait_until("four to arrive", lambda: len(stand_in.seen_at(stalled)) >= 4)

        self.assert_tenants_metrics(one.api.request("GET", f"{NODE}/proxy/metrics"))
        self.assert_refused(next(as_completed(scrapes)).result(), 429, "too many scrapes")
        released.set()
        self.assertCountEqual([it.result().status for it in scrapes], [200] * 4 + [429])

    def test_they_are_off_unless_the_operator_opts_in(self) -> None:
        for path, headers in (f"{NODE}/proxy/metrics", {}), ("/metrics", {"Host": KUBELET}):
            answer = two.api.request("GET", path, None, headers)
            self.assert_refused(answer, 403, "--kubelet-metrics")


class Usage(ProxyTest):
    @classmethod
    def setUpClass(cls) -> None:
        wait_until("the host's metrics", lambda: lab.host.items(f"{USAGE}/nodes"))

    def test_kubectl_top_shows_the_tenants_pods_and_nodes(self) -> None:
        kubectl = one.kubectl()
        pods = kubectl.output("top", "pods", "-A", "-l", "app in (web)", "--no-headers")
        self.assertEqual(pods.split(), ["shop", "web", "250m", "64Mi"])
        self.assertRegex(kubectl.output("top", "nodes", "--no-headers"), r"^node1 +250m")
        self.assertIn("PodMetrics", kubectl.output("api-resources", "--api-group=metrics.k8s.io"))
        self.assertIn("web", kubectl.output("get", "podmetrics", "-n", "shop"))

    def test_the_tenants_own_api_server_has_the_figures_for_its_autoscaler(self) -> None:
        (web,) = wait_until("the aggregator", lambda: one.direct.items(f"{USAGE}/pods", "app=web"))
        self.assertEqual(web["containers"][0]["usage"]["cpu"], "250m")

    def test_nothing_of_the_hosts_is_shown(self) -> None:
        web = one.api.get(f"{USAGE}/namespaces/shop/pods/web")
        self.assertEqual(web["metadata"]["labels"], {"app": "web"})
        self.assert_no_host_names(json.dumps(one.api.get(f"{USAGE}/namespaces/shop/pods")))
        nodes = one.api.items(f"{USAGE}/nodes")
        self.assertEqual([it["metadata"]["name"] for it in nodes], ["node1"])
        self.assertIsNone(one.api.find(f"{USAGE}/nodes/unused"))
        for copy in copies.values():
            on_host = "namespaces/{namespace}/pods/{name}".format(**copy)
            self.assertIsNone(one.api.find(f"{USAGE}/{on_host}"))
        self.assertIsNone(two.api.find(f"{USAGE}/pods"))

    def test_a_tenant_with_many_host_namespaces_sees_its_own(self) -> None:
        self.addCleanup(two.run)
        self.addCleanup(two.init, "--metrics-api=false")
        two.init("--multi-namespace", "--metrics-api")
        two.run()
        items = wait_until("its rights", lambda: two.api.items(f"{USAGE}/pods", "app=web"))
        self.assertEqual([it["metadata"]["namespace"] for it in items], ["shop"])

    def test_a_right_to_one_name_lists_only_that(self) -> None:
        narrow = user(one, "narrow", rule("list", "pods", group="metrics.k8s.io", names="other"))
        path = f"{USAGE}/namespaces/shop/pods?fieldSelector=metadata.name=other"
        self.assertEqual(narrow.get(path)["items"], [])


class NodeChanges(ProxyTest):
    def test_only_the_difference_reaches_the_host(self) -> None:
        hosts_taint = {"key": "postern/quarantine", "effect": "NoSchedule"}
        lab.host.patch(NODE, {"metadata": {"labels": {"rack": "7"}}})
        lab.host.patch(NODE, {"spec": {"taints": [hosts_taint]}})
        wait_until("the host's taint", lambda: hosts_taint in one.api.get(NODE)["spec"]["taints"])
        kubectl = one.kubectl()
        kubectl.run("label", "node", "node1", "disk=fast")
        kubectl.run("taint", "node", "node1", "team=a:PreferNoSchedule")
        one.api.patch(f"{NODE}/status", {"status": {"capacity": {"lab.test/dongle": "4"}}})
        node = lab.host.get(NODE)
        self.assertEqual(node["metadata"]["labels"], {"rack": "7", "disk": "fast"})
        keys = [it["key"] for it in node["spec"]["taints"]]
        self.assertEqual(keys, ["postern/quarantine", "team"])
        self.assertEqual(node["status"]["capacity"], {"lab.test/dongle": "4"})

        shown = one.api.get(NODE)
        del shown["metadata"]["labels"]["disk"]
        shown["spec"]["taints"] = [hosts_taint]
        one.api.call("PUT", NODE, shown)
        self.assertEqual(one.api.request("PUT", NODE, shown).status, 409)
        node = lab.host.get(NODE)
        self.assertEqual(node["metadata"]["labels"], {"rack": "7"})
        self.assertEqual(node["spec"]["taints"], [hosts_taint])

    def test_the_hosts_own_marks_are_refused(self) -> None:
        labels = "node-role.kubernetes.io/control-plane", "a.node-restriction.kubernetes.io/b"
        taints = "postern/quarantine", "node-role.kubernetes.io/control-plane"
        before = lab.host.get(NODE)
        for patch in (
            *({"metadata": {"labels": {key: ""}}} for key in labels),
            *({"spec": {"taints": [{"key": key, "effect": "NoExecute"}]}} for key in taints),
        ):
            answer = one.api.request("PATCH", NODE, json.dumps(patch).encode(), MERGE)
            self.assert_refused(answer, 403, "a tenant may not change")
        self.assertEqual(lab.host.get(NODE), before)

    def test_the_host_hears_of_no_dry_run_no_unused_node_and_no_other_tenant(self) -> None:
        before = lab.host.items("/api/v1/nodes")
        label = {"metadata": {"labels": {"mine": "yes"}}}
        one.api.patch(f"{NODE}?dryRun=All", label)
        for tenant, node, words in (one, "unused", "runs this"), (two, "node1", "--node-changes"):
            path, body = f"/api/v1/nodes/{node}", json.dumps(label).encode()
            self.assert_refused(tenant.api.request("PATCH", path, body, MERGE), 403, words)
        self.assertEqual(lab.host.items("/api/v1/nodes"), before)


def shake_hands(tenant: Tenant, name: str) -> Any:
    """The certificate, if it is good for that name."""
    tls = ssl.create_default_context(cafile=tenant.server_ca)
    with socket.create_connection(("127.0.0.1", tenant.port)) as plain:
        with tls.wrap_socket(plain, server_hostname=name) as secured:
            return secured.getpeercert()


class Running(ProxyTest):
    def rerun(self, *options: str | Path) -> None:
        self.addCleanup(two.run)
        two.run(*options)

    def test_the_certificate_follows_the_service(self) -> None:
        path = f"/api/v1/namespaces/{one.control_namespace}/services/api"
        ports = lab.host.get(path)["spec"]["ports"]
        self.addCleanup(lab.host.patch, path, {"spec": {"type": "ClusterIP", "ports": ports}})
        # An older host refuses a load balancer the kubelet's port.
        exposed = {"type": "LoadBalancer", "ports": [it for it in ports if it["name"] == "https"]}
        address = lab.host.patch(path, {"spec": exposed})["spec"]["clusterIP"]
        for name in address, "kubernetes.default.svc.cluster.local", "api.postern-one", KUBELET:
            shake_hands(one, name)
        self.assertRaises(ssl.SSLError, shake_hands, one, "one.lab.test")
        ingress = [{"hostname": "one.lab.test"}]
        lab.host.patch(f"{path}/status", {"status": {"loadBalancer": {"ingress": ingress}}})
        wait_until("the new name", lambda: shake_hands(one, "one.lab.test"))

    def test_the_certificate_is_renewed_while_a_watch_stays_open(self) -> None:
        self.rerun("--cert-lifetime", "10s", "--tls-san", "two.lab.test")
        with two.api.client.stream("GET", f"{SHOP}/configmaps?watch=true") as watch:
            first = shake_hands(two, "two.lab.test")["notAfter"]
            wait_until("a renewal", lambda: shake_hands(two, "two.lab.test")["notAfter"] != first)
            two.api.create(f"{SHOP}/configmaps", {"metadata": {"name": "later"}})
            self.assertIn(b"later", watch.readline())

    def test_it_stops_cleanly_with_a_watch_open(self) -> None:
        self.addCleanup(two.run)
        with two.api.client.stream("GET", f"{SHOP}/pods?watch=true"):
            self.assertEqual(two.postern.stop(), 0)

    def test_debug_routes_take_the_flag_and_the_right(self) -> None:
        debug = "/postern/debug/syncer"
        self.assert_refused(one.api.request("GET", debug), 404, "--debug-routes")
        self.rerun("--debug-routes")
        anonymous = Api(replace(two.api.client, certificate=None))
        observer = user(two, "observer", rule("get", "/postern/metrics"))
        self.assertIn("onHost", two.api.get(debug))
        self.assertEqual(observer.request("GET", debug).status, 403)
        metrics = observer.request("GET", "/postern/metrics").text
        self.assertIn('expiry_timestamp_seconds{certificate="serving"}', metrics)
        self.assert_no_host_names(metrics)
        for path, status in (debug, 403), ("/postern/metrics", 403), ("/postern/livez", 200):
            self.assertEqual(anonymous.request("GET", path).status, status)

    def test_the_audit_log_names_the_route_and_the_host_pod(self) -> None:
        log = lab.path("audit")
        self.rerun("--audit-log-path", log)
        two.api.request("GET", f"{WEB}/log")
        wait_until("the event", lambda: '"postern/route":"pod-log"' in log.read_text())
        self.assertIn("{namespace}/{name}".format(**copies["two"]), log.read_text())

    def test_the_operators_hook_is_shown_the_kinds_it_asks_for(self) -> None:
        def stamp(seen: Seen) -> Reply:
            seen.body["object"]["metadata"].setdefault("annotations", {})["stamp"] = "yes"
            return 200, {"object": seen.body["object"]}

        stand_in.replies["/hook"] = stamp
        url = f"{stand_in.url}/hook"
        self.rerun("--hook-url", url, "--hook-ca-file", stand_in.ca, "--hook-kind", "Service")
        two.api.create(SERVICES, service("hooked"))
        copy = two.host_copy("services", "shop", "hooked")
        self.assertEqual(copy["metadata"]["annotations"]["stamp"], "yes")
        start_pod(two, "unhooked")
        self.assertEqual({it.body["kind"] for it in stand_in.seen_at("/hook")}, {"Service"})

    def test_a_renewed_host_token_is_picked_up(self) -> None:
        path = two.data_dir / "host.kubeconfig"
        good = path.read_text()
        self.addCleanup(path.write_text, good)
        path.write_text(good.replace(two.account.token, "stale"))
        wait_until("a refusal", lambda: two.api.request("GET", f"{WEB}/log").status == 403)
        path.write_text(good)
        wait_until("the logs", lambda: two.api.request("GET", f"{WEB}/log").status == 200)

    def test_bad_options_are_named(self) -> None:
        for options, words in (
            (("--data-dir", lab.directory / "none"), "none"),
            (("--hook-kind", "Pod"), "need --hook-url"),
            (("--hook-url", "http://localhost"), "--hook-url"),
            (("--hook-url", stand_in.url, "--hook-kind", "pods"), "is not one of"),
            (("--protected-taint", "a b"), "--protected-taint"),
            (("--cert-lifetime", "1s"), "--cert-lifetime"),
            (("--listen", f"127.0.0.1:{two.port}"), str(two.port)),
        ):
            place = ("--data-dir", two.data_dir, "--apiserver", two.apiserver.url)
            place += ("--listen", "127.0.0.1:0")
            outcome = postern("tenant", "run", *place, *options, check=False)
            self.assertEqual(outcome.returncode, 1)
            self.assertIn(words, outcome.stderr)
