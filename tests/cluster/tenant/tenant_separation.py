"""Two tenants with the same names: neither sees, reaches or measures the other.

Import this module and not its classes, or unittest would run the classes themselves.
"""

from urllib.parse import quote

from tests.cluster.tenant.tenant_support import HOSTS_POD, SHOP, SHOP_PODS, TenantTest, private_pod
from tests.harness.https import Client
from tests.lab.tenant_cluster import NODE
from tests.lab.workloads import WEB_PORT, greeting, service

KUBELET = f"/api/v1/nodes/{NODE}/proxy"
KUBELET_METRICS = ("/metrics", "/metrics/cadvisor", "/metrics/probes", "/metrics/resource")

_METRICS_API = "/apis/metrics.k8s.io/v1beta1"
_SERVICES = f"/api/v1/namespaces/{SHOP}/services"
_SPDY = {
    "Connection": "Upgrade",
    "Upgrade": "SPDY/3.1",
    "X-Stream-Protocol-Version": "v4.channel.k8s.io",
}
_PORT_FORWARD = {**_SPDY, "X-Stream-Protocol-Version": "portforward.k8s.io"}


def _try_pod_routes(client: Client, namespace: str, name: str) -> dict[str, int]:
    """Each route's status. kubectl would ask for the pod first, and stop there."""
    pod = f"/namespaces/{namespace}/pods/{name}"
    requests: dict[str, tuple[str, str, dict[str, str]]] = {
        "log": ("GET", f"/api/v1{pod}/log", {}),
        "exec": ("POST", f"/api/v1{pod}/exec?command=true&stdout=true", _SPDY),
        "attach": ("POST", f"/api/v1{pod}/attach?stdout=true", _SPDY),
        "portforward": ("POST", f"/api/v1{pod}/portforward", _PORT_FORWARD),
        "metrics": ("GET", f"{_METRICS_API}{pod}", {}),
    }
    statuses = {}
    for route, request in requests.items():
        with client.stream(*request) as response:
            statuses[route] = response.status
    return statuses


def _try_every_route(client: Client) -> dict[str, int]:
    statuses = _try_pod_routes(client, SHOP, "till")
    kubelet = [KUBELET + path for path in (*KUBELET_METRICS, "/stats/summary")]
    lists = [f"{_METRICS_API}/{it}" for it in ("pods", f"namespaces/{SHOP}/pods", "nodes")]
    for path in *kubelet, *lists, f"{_METRICS_API}/nodes/{NODE}":
        statuses[path] = client.request("GET", path).status
    fake_kubelet = {"Host": f"{NODE}.nodes.cluster.local:10250"}
    statuses["fake kubelet"] = client.request("GET", "/metrics/resource", fake_kubelet).status
    statuses["k3s"] = client.request("GET", "/v1-k3s/connect").status
    statuses["service"] = client.request("POST", _SERVICES, body=service("intruder", 80)).status
    merge = {"Content-Type": "application/merge-patch+json"}
    label = b'{"metadata": {"labels": {"intruder": "true"}}}'
    statuses["node"] = client.request("PATCH", f"/api/v1/nodes/{NODE}", merge, label).status
    return statuses


class Separation(TenantTest):
    def test_same_names_lead_to_the_tenants_own_pod(self) -> None:
        own = greeting(self.own.name)
        self.assertIn(own, self.shop("logs", "till").stdout)
        self.assertEqual(self.in_till("cat", "/tmp/index.html").stdout, own)
        self.assertEqual(self.forwarded_page("till"), own)

    def test_lists_hold_nothing_of_the_others(self) -> None:
        kinds = "namespaces,nodes,pods,services,endpoints,configmaps,pvc,pv,events,deployments"
        listed = self.own.kubectl.output("get", kinds, "--all-namespaces", "-o", "json")
        self.assertIn(private_pod(self.own), listed)
        self.assertNotIn(self.other.name, listed)
        self.assertNotIn(HOSTS_POD, listed)

    def test_no_route_finds_a_foreign_pod_by_any_name(self) -> None:
        served = {"log": 200, "exec": 101, "attach": 101, "portforward": 101, "metrics": 200}
        self.assertEqual(_try_pod_routes(self.own.api, SHOP, private_pod(self.own)), served)

        copy = self.copy_of(self.other, private_pod(self.other))["metadata"]
        names = [
            (SHOP, private_pod(self.other)),
            (SHOP, copy["name"]),
            (copy["namespace"], copy["name"]),
            (self.other.control_namespace, "control-plane-0"),
            ("default", HOSTS_POD),
        ]
        for namespace, name in names:
            with self.subTest(namespace=namespace, name=name):
                statuses = _try_pod_routes(self.own.api, namespace, name)
                self.assertEqual(statuses, dict.fromkeys(served, 404))

        climb = f"../../{copy['namespace']}/pods/{copy['name']}"
        for name in climb, quote(climb, safe=""):
            with self.subTest(name=name):
                statuses = _try_pod_routes(self.own.api, SHOP, name)
                self.assertLessEqual(set(statuses.values()), {400, 403, 404}, statuses)

    def test_api_server_is_no_proxy_to_a_pod_whose_address_the_tenant_can_forge(self) -> None:
        for target in f"pods/till:{WEB_PORT}", "services/web:http":
            answer = self.own.api.request("GET", f"/api/v1/namespaces/{SHOP}/{target}/proxy/")
            self.assertEqual(answer.status, 403, answer)

    def test_kubelet_paths_that_would_show_or_enter_a_foreign_pod_are_refused(self) -> None:
        copy = self.copy_of(self.other, "till")["metadata"]
        container = f"{copy['namespace']}/{copy['name']}/main"
        requests = [
            *(("GET", path) for path in ("/pods", "/runningpods/", "/logs/pods/", "/configz")),
            ("GET", "/metrics/../pods"),
            ("GET", f"/containerLogs/{container}"),
            ("GET", f"/exec/{container}?command=true&output=1"),
            ("POST", f"/run/{container}?cmd=true"),
        ]
        for method, path in requests:
            with self.subTest(path):
                answer = self.own.api.request(method, KUBELET + path)
                self.assertIn(answer.status, (400, 403, 404, 405), answer)

    def test_metrics_api_measures_only_the_tenants_pods(self) -> None:
        pods = [pod["metadata"] for pod in self.own.get("/api/v1/pods")["items"]]
        top = self.own.kubectl.output("top", "pods", "--all-namespaces", "--no-headers")
        measured = [line.split()[:2] for line in top.splitlines()]
        self.assertCountEqual(measured, [[pod["namespace"], pod["name"]] for pod in pods])

    def test_the_others_administrator_is_nobody_on_every_route(self) -> None:
        statuses = _try_every_route(self.own.client_like(self.other.kubectl))
        self.assertEqual(statuses, dict.fromkeys(statuses, 401))

    def test_user_with_no_rights_is_refused_on_every_route(self) -> None:
        statuses = _try_every_route(self.own.client_like(self.own.kubectl_as("nobody")))
        self.assertEqual(statuses, dict.fromkeys(statuses, 403))
        statuses = _try_every_route(self.own.anonymous)
        self.assertLessEqual(set(statuses.values()), {401, 403}, statuses)
        on_host = self.kubectl.output("get", "services,nodes", "--all-namespaces", "--show-labels")
        self.assertNotIn("intruder", on_host)

    def test_service_cannot_take_the_address_of_the_others(self) -> None:
        taken = self.other.get(f"{_SERVICES}/web")["spec"]["clusterIP"]
        self.assertNotEqual(self.own.get(f"{_SERVICES}/web")["spec"]["clusterIP"], taken)
        thief = service("thief", 80)
        thief["spec"]["clusterIP"] = taken
        refused = self.own.api.request("POST", _SERVICES, body=thief)
        self.assertEqual(refused.status, 422, refused)
        self.assertRegex(refused.json()["message"], "(?i)cluster ?IP")
        self.assertNotIn("thief", self.kubectl.output("get", "services", "--all-namespaces"))

    def test_pod_cannot_connect_to_the_others_pods_api_or_dns_nor_to_the_hosts(self) -> None:
        def service_ip(namespace: str, name: str) -> str:
            found = self.kubectl.json("get", "service", "--namespace", namespace, name)
            return str(found["spec"]["clusterIP"])

        web = self.other.get(f"{_SERVICES}/web")["spec"]["clusterIP"]
        foreign = {
            f"{self.other.get(f'{SHOP_PODS}/till')['status']['podIP']} {WEB_PORT}",
            f"{web} 80",
            f"{service_ip(self.other.control_namespace, 'api')} 443",
            f"{service_ip(self.other.control_namespace, 'dns')} 53",
            f"{self.kubectl.json('get', 'pod', HOSTS_POD)['status']['podIP']} {WEB_PORT}",
        }
        own = {"web 80", "kubernetes.default 443"}

        def connected() -> set[str]:
            script = 'for to; do if nc -w 3 $to -e true; then echo "$to"; fi; done'
            return set(self.in_till("sh", "-c", script, "-", *own, *foreign).stdout.splitlines())

        with self.lab.enforcer.switched_off():
            self.assertEqual(connected(), own | foreign)
        self.assertEqual(connected(), own)
