"""metrics.k8s.io behind a real API server, and Prometheus's route.

The API server dials the first server, and the second holds the tunnels.
"""

import socket
import ssl
import unittest
from http.client import HTTPResponse

from tests.cluster.group_support import group_for_module
from tests.harness.certificates import Authority
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.rbac import RBAC_GROUP, binding, rule
from tests.lab.steady_kubelet import SteadyKubelet, node_object, pod_object

API = "/apis/metrics.k8s.io/v1beta1"
ENDPOINT = "233.252.0.1:443"  # The server answers this itself, and dials nothing.
RBAC = f"/apis/{RBAC_GROUP}/v1"
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}


def setUpModule():
    global group, first, second, admin, east, west_agent
    group = group_for_module("MetricsApi", "--metrics-api")
    first, second = group.start(2)
    admin = second.administrator()
    # East also claims a pod of west's, and one that does not exist.
    claimed = [("shop", "till"), ("shop", "web"), ("bank", "vault"), ("shop", "unseen")]
    east, _ = add_node("east", [*claimed, ("shop", "ghost")])
    _, west_agent = add_node("west", [("bank", "clerk")])
    add_pods("shop", till="east", web="east", unseen="west")
    add_pods("bank", vault="east", clerk="west")
    wait_until("the figures", lambda: len(names(admin, f"{API}/pods")) == 4, timeout=120)


def add_node(name, pods):
    serving = Authority.at(first.tls_dir, "server-ca").issue(
        group.path(name, ".pem"), f"/CN={name}", dns_name=name
    )
    kubelet = group.enter_context(SteadyKubelet(serving, pods))
    agent = group.join(name, second, "--allow", kubelet.port)
    group.wait_until_reached(name)
    group.api("POST", "/api/v1/nodes", node_object(name, kubelet.port, site=name))
    return kubelet, agent


def add_pods(namespace, **nodes):
    path = f"/api/v1/namespaces/{namespace}"
    group.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    group.api("POST", f"{path}/serviceaccounts", {"metadata": {"name": "default"}})
    for name, node in nodes.items():
        pod = pod_object(name, node)
        made = wait_until("the pod", lambda: group.api("POST", f"{path}/pods", pod))
        group.api("PUT", f"{path}/pods/{name}/status", {**made, "status": {"phase": "Running"}})


def names(client, path):
    answer = client.request("GET", path)
    assert answer.status == 200, answer
    return [item["metadata"]["name"] for item in answer.json()["items"]]


def certificate(authority, subject):
    return Authority.at(first.tls_dir, authority).issue(group.path("client", ".pem"), subject)


def user(name, *rules, namespace=""):
    group.api("POST", f"{RBAC}/clusterroles", {"metadata": {"name": name}, "rules": rules})
    bindings = f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
    group.api("POST", f"{RBAC}/{bindings}", binding(name, "User", name))
    return first.https(certificate("client-ca", f"/CN={name}"))


def ask_as_api_server(credential, path, name):
    """The status of a request that skips the API server's own checks."""
    tls = ssl.create_default_context(cafile=first.tls_dir / "server-ca.crt")
    if credential:
        tls.load_cert_chain(credential)
    with socket.socket(socket.AF_UNIX) as egress:
        egress.settimeout(DEFAULT_TIMEOUT)
        egress.connect(str(first.egress_socket))
        egress.sendall(f"CONNECT {ENDPOINT} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        with HTTPResponse(egress, method="HEAD") as connected:
            connected.begin()
            assert connected.status == 200, connected.reason
        with tls.wrap_socket(egress, server_hostname="postern-metrics.kube-system.svc") as secured:
            head = f"GET {path} HTTP/1.1\r\nHost: x\r\nX-Remote-User: {name}\r\n\r\n"
            secured.sendall(head.encode())
            with HTTPResponse(secured) as answer:
                answer.begin()
                return answer.status


class Answers(unittest.TestCase):
    def test_kubectl_top_shows_the_kubelets_figures(self):
        def top(*what):
            return group.kubectl(first).output("top", *what, "--no-headers").split()

        shown = wait_until("discovery", lambda: top("node", "east"))
        self.assertEqual(shown, ["east", "2000m", "50%", "3072Mi", "50%"])
        shown = top("pod", "--namespace=shop", "--containers", "--selector=app=till")
        self.assertEqual(shown, ["till", "main", "250m", "64Mi"])

    def test_a_node_reports_only_its_own_pods(self):
        self.assertEqual(names(admin, f"{API}/namespaces/shop/pods"), ["till", "web"])
        for name in "unseen", "ghost":
            self.assertEqual(admin.request("GET", f"{API}/namespaces/shop/pods/{name}").status, 404)

    def test_selectors_and_tables(self):
        self.assertEqual(names(admin, f"{API}/nodes?labelSelector=site+notin+(west)"), ["east"])
        selector = "fieldSelector=metadata.namespace!%3Dbank,metadata.name!%3Dtill"
        self.assertEqual(names(admin, f"{API}/pods?{selector}"), ["web"])
        table = admin.request("GET", f"{API}/namespaces/shop/pods", TABLE).json()
        self.assertEqual(table["rows"][1]["cells"][:3], ["web", "250m", "64Mi"])
        listed = group.kubectl(first).output("get", "nodes.metrics.k8s.io", "east").split()
        self.assertEqual(listed[:7], ["NAME", "CPU", "MEMORY", "WINDOW", "east", "2", "3Gi"])

    def test_discovery_gives_the_controllers_nothing_to_delete_or_watch(self):
        def offering(verb):
            return group.kubectl(first).output("api-resources", f"--verbs={verb}", "--output=name")

        wait_until("discovery", lambda: "pods.metrics.k8s.io" in offering("list"))
        self.assertNotIn("metrics.k8s.io", offering("delete") + offering("watch"))

    def test_scrapes_are_compressed_and_share_a_connection(self):
        own = [each for each in east.requests if each[0] == "/metrics/resource"]
        self.assertGreater(len(own), 1)
        self.assertEqual({headers["accept-encoding"] for _, headers, _ in own}, {"gzip"})
        self.assertLess(len({caller for _, _, caller in own}), len(own))


class Authorization(unittest.TestCase):
    def test_a_role_in_one_namespace_opens_no_other(self):
        reading = rule("get list", "pods nodes", group="metrics.k8s.io")
        keeper = user("keeper", reading, namespace="shop")
        own = f"{API}/namespaces/shop/pods"
        self.assertEqual(wait_until("the role", lambda: names(keeper, own)), ["till", "web"])
        self.assertEqual(names(keeper, f"{own}?fieldSelector=metadata.namespace%3Dbank"), [])

        proxy = certificate("request-header-ca", "/CN=system:auth-proxy")
        for path, status in (
            ("namespaces/shop/pods/till", 200),
            ("namespaces/shop/pods/vault", 404),
            ("namespaces/shop/nodes", 404),
            ("namespaces/bank/pods", 403),
            ("pods", 403),
            ("nodes/east", 403),
        ):
            with self.subTest(path):
                self.assertEqual(keeper.request("GET", f"{API}/{path}").status, status)
                self.assertEqual(ask_as_api_server(proxy, f"{API}/{path}", "keeper"), status)

    def test_only_an_api_server_may_name_a_user(self):
        for credential in (
            None,
            certificate("client-ca", "/O=system:masters/CN=system:auth-proxy"),
            certificate("request-header-ca", "/CN=another"),
        ):
            self.assertEqual(ask_as_api_server(credential, API, "anyone"), 401)


class PrometheusRoute(unittest.TestCase):
    def test_get_nodes_metrics_opens_that_nodes_metrics_and_no_more(self):
        scraper = user("scraper", rule("get", "nodes/metrics", names="east"))
        for path in "metrics", "metrics/cadvisor":
            target = f"/api/v1/nodes/east/{path}?secret=1"
            wait_until("the role", lambda: scraper.request("GET", target).status == 200)
            answer = scraper.request("GET", target, {"Cookie": "a=b", "Accept": "text/plain"})
            self.assertIn("node_cpu_usage_seconds_total", answer.text)
            self.assertEqual(answer.content_type, "text/plain")
            headers = [each[1] for each in east.requests if each[0] == f"/{path}"][-1]
            self.assertEqual(headers.keys(), {"host", "accept", "accept-encoding"})
        for path, status in (
            ("west/metrics", 403),
            ("east/proxy/metrics", 403),
            ("east/metrics/../pods", 400),
            ("east/metrics/pods", 404),
            ("east/metrics/probes", 502),
        ):
            with self.subTest(path):
                self.assertEqual(scraper.request("GET", f"/api/v1/nodes/{path}").status, status)
        self.assertEqual(first.https().request("GET", "/api/v1/nodes/east/metrics").status, 403)


class Absence(unittest.TestCase):
    def test_a_node_that_is_away_has_no_figures_until_it_is_back(self):
        west_agent.kill()
        try:
            wait_until("west to go", lambda: names(admin, f"{API}/nodes") == ["east"])
            self.assertEqual(names(admin, f"{API}/namespaces/bank/pods"), ["vault"])
            self.assertIn("tunnel", admin.request("GET", f"{API}/nodes/west").json()["message"])
        finally:
            west_agent.start()
        wait_until("west", lambda: names(admin, f"{API}/nodes") == ["east", "west"], timeout=120)
