"""The same requests through a node's API cache and past it, as several callers."""

import itertools
import json
import unittest
from contextlib import contextmanager
from dataclasses import dataclass

from tests.cluster.group_support import group_for_module
from tests.harness.https import Client
from tests.harness.ports import free_port
from tests.harness.wait import wait_until
from tests.lab.rbac import RBAC_GROUP, binding, rule

JSON, PROTOBUF = "application/json", "application/vnd.kubernetes.protobuf"
METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
NORTH, SOUTH = "/api/v1/namespaces/north", "/api/v1/namespaces/south"
SECRET = "b3Blbi1zZXNhbWUtNDcxMQ=="
PATHS = (
    "/version",
    "/apis/discovery.k8s.io/v1",
    "/api/v1/nodes/shop",
    "/api/v1/nodes?fieldSelector=metadata.name%3Dshop",
    "/api/v1/pods?fieldSelector=spec.nodeName%3Dshop",
    "/api/v1/services?labelSelector=tier",
    "/api/v1/services?labelSelector=tier+in+(odd)",
    "/api/v1/services?labelSelector=tier%3Dnone",
    "/apis/discovery.k8s.io/v1/endpointslices",
    f"{NORTH}/services",
    f"{NORTH}/services?limit=2",
    f"{NORTH}/services/app-1",
    f"{NORTH}/services/absent",
    f"{NORTH}/secrets",
    f"{NORTH}/secrets/key",
    f"{SOUTH}/secrets/key",
    f"{SOUTH}/services?fieldSelector=metadata.name%3Dapp-3",
    f"{SOUTH}/services?labelSelector=%21%21",
)


@dataclass(frozen=True)
class Caller:
    cached: Client
    direct: Client
    headers: dict

    def ask(self, client, path, accept=JSON, method="GET", body=None):
        with client.stream(method, path, {"Accept": accept, **self.headers}, body) as response:
            kind, content = response.headers.get_content_type(), response.read()
        if kind == JSON:
            content = json.loads(content.replace(b'"items":null', b'"items":[]'))
        return response.status, kind, content

    def watch(self, path, accept=JSON):
        return self.cached.stream("GET", path, {"Accept": accept, **self.headers})


def setUpModule():
    global group, server, agent, callers
    group = group_for_module("ApiCache")
    (server,) = group.start(1)
    port = free_port()
    agent = group.join("shop", server, "--api-cache", "disk", "--api-cache-port", port)
    group.api("POST", "/api/v1/nodes", {"metadata": {"name": "shop"}})
    wait_until("its label", lambda: group.api("GET", "/api/v1/nodes/shop")["metadata"]["labels"])

    def caller(certificate=None, **headers):
        authority = agent.credentials_dir / "api-cache-ca.crt"
        cached = Client(("127.0.0.1", port), authority, certificate)
        return Caller(cached, server.https(certificate), headers)

    callers = {
        "kubelet": caller(own_pair("client-kubelet")),
        "kube-proxy": caller(own_pair("client-kube-proxy")),
        "north": caller(Authorization=f"Bearer {fill('north')}"),
        "south": caller(Authorization=f"Bearer {fill('south')}"),
        "stranger": caller(Authorization="Bearer made-up"),
        "anonymous": caller(),
    }


def own_pair(name):
    path = group.path(name, ".pem")
    files = (agent.credentials_dir / f"{name}.{ending}" for ending in ("crt", "key"))
    path.write_text("".join(file.read_text() for file in files))
    return path


def fill(namespace):
    """Gives the token of an account that may use that namespace."""
    path, rbac = f"/api/v1/namespaces/{namespace}", f"/apis/{RBAC_GROUP}/v1"
    group.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    group.api("POST", f"{path}/secrets", {"metadata": {"name": "key"}, "data": {"key": SECRET}})
    for number in range(6):
        add_service(path, f"app-{number}", tier=("even", "odd")[number % 2])
    group.api("POST", f"{path}/serviceaccounts", {"metadata": {"name": "app"}})
    rules = [rule("get list watch create", "services secrets")]
    group.api("POST", f"{rbac}/clusterroles", {"metadata": {"name": namespace}, "rules": rules})
    bound = binding(namespace, "User", f"system:serviceaccount:{namespace}:app")
    group.api("POST", f"{rbac}/namespaces/{namespace}/rolebindings", bound)
    return group.api("POST", f"{path}/serviceaccounts/app/token", {"spec": {}})["status"]["token"]


def service_of(name, **labels):
    return {"metadata": {"name": name, "labels": labels}, "spec": {"ports": [{"port": 80}]}}


def add_service(path, name, **labels):
    return group.api("POST", f"{path}/services", service_of(name, **labels))


def names_in(listed):
    assert "items" in listed, listed
    return [item["metadata"]["name"] for item in listed["items"]]


@contextmanager
def offline(*, restarts_agent=False):
    if restarts_agent:
        agent.stop()
    server.kill()
    try:
        if restarts_agent:
            agent.start().wait_for_log("the API cache listens")
        yield
    finally:
        server.start().wait_until_ready()
        kubelet = callers["kubelet"]
        wait_until("the link", lambda: kubelet.ask(kubelet.cached, "/postern/readyz")[0] == 200)


class Answers(unittest.TestCase):
    def agreed_answer(self, caller, path, accept):
        """A list's version moves with the cluster, so one that differs is asked again."""
        for _ in range(5):
            cached, direct = (caller.ask(it, path, accept) for it in (caller.cached, caller.direct))
            if cached == direct:
                break
        self.assertEqual(cached, direct)
        return cached

    def test_they_agree_online_and_offline_each_caller_gets_only_its_own(self):
        given = {}
        for name, path, accept in itertools.product(callers, PATHS, (JSON, PROTOBUF, METADATA)):
            if not path.partition("?")[0].endswith("s"):
                accept = accept.replace("List", "")
            with self.subTest((name, path, accept)):
                given[name, path, accept] = self.agreed_answer(callers[name], path, accept)
        self.assertGreaterEqual(len(given), 200)
        self.assertLessEqual({200, 400, 401, 403, 404}, {answer[0] for answer in given.values()})

        with offline(restarts_agent=True):
            on_disk = (agent.credentials_dir / "api-cache.db").read_bytes()
            self.assertNotRegex(on_disk, b"sesame|app-1|" + SECRET.encode())
            for (name, path, accept), online in given.items():
                with self.subTest((name, path, accept)):
                    caller = callers[name]
                    # A page is not kept, and a server may answer `limit` with all.
                    was = given[name, path.removesuffix("?limit=2"), accept]
                    answer = caller.ask(caller.cached, path, accept)
                    if online[0] in (200, 403, 404):
                        self.assertEqual(answer, was)
                    else:
                        self.assertEqual(answer[0], 503, answer)

    def test_pages_make_one_list(self):
        south, path, names = callers["south"], f"{SOUTH}/services?labelSelector=tier", []
        cursor = ""
        while cursor is not None:
            _, _, page = south.ask(south.cached, f"{path}&limit=4&continue={cursor}")
            names, cursor = names + names_in(page), page["metadata"].get("continue")
        self.assertEqual(len(names), 6)
        with offline():
            self.assertEqual(names_in(south.ask(south.cached, path)[2]), names)

    def test_a_changed_list_is_whole_though_only_its_changes_cross(self):
        proxy, path = callers["kube-proxy"], "/api/v1/services?labelSelector=round"
        for number in range(4):
            add_service(SOUTH, f"round-{number}", round="yes")
            self.agreed_answer(proxy, path, PROTOBUF)
        group.api("DELETE", f"{SOUTH}/services/round-1")
        self.assertNotIn(b"round-1", self.agreed_answer(proxy, path, PROTOBUF)[2])

    def test_no_clock_is_outside_the_dates_of_its_certificate(self):
        with callers["kubelet"].cached.connect("http/1.1") as connection:
            dates = connection.getpeercert()
        self.assertEqual((dates["notBefore"][-8:-4], dates["notAfter"][-8:-4]), ("1970", "2200"))

    def test_a_pod_cannot_change_who_the_nodes_callers_are(self):
        anonymous, proxy = callers["anonymous"], callers["kube-proxy"]
        chain = (agent.credentials_dir / "client-kube-proxy.crt").read_bytes()
        for number in range(1, 9):
            path, kind = f"/postern/v1/callers/{number}", {"Content-Type": "application/x-pem-file"}
            self.assertEqual(anonymous.cached.request("PUT", path, kind, chain).status, 404)
        self.assertEqual(anonymous.ask(anonymous.cached, "/api/v1/services")[0], 403)
        self.assertEqual(proxy.ask(proxy.cached, "/api/v1/services")[0], 200)

    def test_only_the_nodes_own_certificates_count(self):
        cached = callers["kubelet"].cached
        answer = Client(cached.address, cached.ca, server.credential()).request("GET", "/version")
        self.assertEqual(answer.status, 401)
        forged = Caller(callers["anonymous"].cached, server.https(), {"postern-caller": ""})
        self.assertEqual(forged.ask(forged.cached, "/api/v1/nodes/shop")[0], 403)


class Reports(unittest.TestCase):
    def test_node_show_and_the_metrics_have_the_bytes_and_the_cache(self):
        kubelet = callers["kubelet"]
        kubelet.ask(kubelet.cached, "/api/v1/services")
        self.assertRegex(server.admin("node", "show", "shop").stdout, "API cache: +disk, current")
        traffic = server.nodes()["shop"]["traffic"]
        self.assertGreater(min(traffic["api"], traffic["overhead"]), 0)
        series = server.administrator().request("GET", "/postern/metrics/nodes").text
        self.assertRegex(series, r'postern_node_bytes_total\{node="shop",purpose="api"\} [1-9]')
        self.assertIn('postern_node_api_cache_age_seconds{node="shop",mode="disk"} 0', series)


class Watches(unittest.TestCase):
    def test_events_pass_are_kept_and_go_on_after_an_outage(self):
        north, path = callers["north"], f"{NORTH}/services?labelSelector=watched"
        # The cache has not seen this list, as after a restart.
        version = north.ask(north.direct, path)[2]["metadata"]["resourceVersion"]
        with north.watch(f"{path}&watch=1&resourceVersion={version}") as events:
            made = add_service(NORTH, "first", watched="yes")
            self.assertEqual(json.loads(events.readline()), {"type": "ADDED", "object": made})
            with offline():
                self.assertEqual(names_in(north.ask(north.cached, path)[2]), ["first"])
                self.assertEqual(north.ask(north.cached, f"{NORTH}/services/first")[2], made)
                self.assertEqual(north.ask(north.cached, f"{path}x")[0], 503)
                written = north.ask(north.cached, path, JSON, "POST", service_of("refused"))
                self.assertRegex(written[2]["message"], "out of reach")
                group.api("DELETE", f"{NORTH}/services/first")
            self.assertEqual(events.read(), b"")
        version = made["metadata"]["resourceVersion"]
        with north.watch(f"{path}&watch=1&resourceVersion={version}") as events:
            self.assertEqual(json.loads(events.readline())["type"], "DELETED")
        self.assertEqual(north.ask(north.cached, f"{NORTH}/services/refused")[0], 404)
