"""Every route in docs/reference/routes.md, called by every kind of caller."""

import re
from typing import NamedTuple

from tests.e2e.applicant import CONTROLLER, KUBE_PROXY, KUBELET, Applicant, authorization, basic
from tests.e2e.joining import id_of
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.harness.certificates import Authority
from tests.harness.postern import REPOSITORY

IN = "let in"
ACCESS = ("anyone", "joiner", "kubelet", "Konnectivity agent", "administrator", "API client")
# Each of these lets in only the caller of its own name.
SERVERS_ONLY = ("server token", "peer")
EXPECTED = {
    "no credentials": (IN, 403, 403, 403, 403, IN),
    "wrong token": (IN, 401, 401, 401, 401, 401),
    "agent token": (IN, IN, 403, 403, 403, 403),
    "server token": (IN, IN, 403, 403, 403, 403),
    # Where it does not join, it is a bearer token like any other: the API server's to judge.
    "bootstrap token": (IN, IN, 403, 403, 403, IN),
    "wrong bootstrap token": (IN, 401, 403, 403, 403, IN),
    "system:bootstrappers": (IN, IN, 403, 403, 403, IN),
    "kubelet": (IN, IN, IN, 403, 403, IN),
    "kube-proxy": (IN, 403, 403, 403, 403, IN),
    "controller": (IN, 403, 403, 403, 403, IN),
    "Konnectivity user": (IN, 403, 403, IN, 403, IN),
    "Konnectivity CA": (IN, 401, 401, IN, 401, 401),
    "ordinary user": (IN, 403, 403, 403, 403, IN),
    "system:masters": (IN, 403, 403, 403, IN, IN),
    "foreign CA": (IN, 401, 401, 401, 401, 401),
    "bearer token": (IN, 403, 403, 403, 403, IN),
    "peer": (IN, 401, 401, 401, 401, 401),
    "peer's name from the client CA": (IN, 403, 403, 403, 403, IN),
    "front proxy": (IN, 401, 401, 401, 401, 401),
}
NEEDS = {
    "joiner": "a join token or a kubelet's certificate",
    "kubelet": "a kubelet's certificate",
    "Konnectivity agent": "an agent that --konnectivity-agent or --konnectivity-ca-file names",
    "administrator": "an administrator",
    "API client": "Kubernetes credentials",
    "server token": "the server token",
    "peer": "another server of this cluster",
}
CAUSE_OF_401 = {
    "wrong token": "the token is wrong",
    "wrong bootstrap token": "token",
    "Konnectivity CA": "not signed by this cluster's CA",
    "foreign CA": "not signed by this cluster's CA",
    "front proxy": "not signed by this cluster's CA",
    "peer": "not signed by this cluster's CA",
}
# What whoever is let in gets for a call that is to change nothing.
HARMLESS_FAILURES = {
    "/v1-k3s/token": (405, "only PUT"),
    "/v1-k3s/cert/cacerts": (405, "only PUT"),
    "/v1-k3s/encrypt/config": (405, "only PUT"),
    "/v1-k3s/encrypt/status": (400, "no --kubeconfig"),
    "/postern/v1/link/encryption": (400, "no --kubeconfig"),
    "/postern/v1/nodes/{name}/approve": (409, "has joined as node spare already"),
    "/postern/v1/nodes/{name}/reject": (404, "no machine is waiting"),
    "/postern/v1/nodes/{name}/release": (409, "keys that were not checked"),
    "/postern/v1/peers/{name}": (400, "is not HOST:PORT"),
    "/postern/v1/link/packets": (404, "without --pod-network"),
    "/db/info": (404, "--etcd-servers"),
}
# Two take away a node or the CAs that the other calls rely on, and the others never end.
TESTED_ELSEWHERE = {
    ("DELETE", "/postern/v1/nodes/{name}"),
    ("POST", "/postern/v1/ca-rotation"),
    ("GET", "/postern/v1/link/history"),
    ("GET", "/postern/v1/link/news"),
    ("GET", "/postern/v1/nodes/{name}/presence"),
}


class Route(NamedTuple):
    method: str
    path: str
    access: str


def documented_routes():
    page = (REPOSITORY / "docs/reference/routes.md").read_text()
    table = re.search(r"^\| Method .*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)[1]
    rows = ([cell.strip(" `") for cell in row.split("|")] for row in table.splitlines())
    return [Route(*cells[1:4]) for cells in rows]


def expected_outcome(caller, access):
    if access == "scraper":  # With no API server to ask, it is the same.
        access = "administrator"
    if access not in SERVERS_ONLY:
        return EXPECTED[caller][ACCESS.index(access)]
    if caller == access:
        return IN
    return 401 if EXPECTED[caller][ACCESS.index("kubelet")] == 401 else 403


class RoutesTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.agents_ca = Authority.create(self.directory, "agents")
        self.server = self.start_server(
            *("--konnectivity-agent", "relay", "--konnectivity-ca-file", self.agents_ca.certificate)
        )
        self.target = self.new_target()
        self.join(self.server, "--allow", self.target.port)
        self.node = Applicant(self.server, self.directory, "caller")
        # For the routes that revoke and replace.
        once = self.server.admin("token", "create", "--single-use").stdout.strip()
        Applicant(self.server, self.directory, "spare", token=once).obtain()
        self.token, self.spare_token = (
            self.server.admin("token", "create").stdout.strip() for _ in range(2)
        )

    def callers(self):
        """Each one's certificate and headers."""
        ours, foreign = client_ca(self.server), Authority.create(self.directory, "foreign")
        master = "/O=system:masters/CN=root"
        bootstrapper = "/O=system:bootstrappers/CN=new"
        tls = self.server.data_dir / "server/tls"
        proxies = Authority(tls / "request-header-ca.crt", tls / "request-header-ca.key")
        server = "/CN=postern:server"
        return {
            "peer": (proxies.issue(self.directory / "peer.pem", server), {}),
            "peer's name from the client CA": (ours.issue(self.directory / "not.pem", server), {}),
            "front proxy": (proxies.issue(self.directory / "proxy.pem", "/CN=proxy"), {}),
            "no credentials": (None, {}),
            "wrong token": (None, basic("0" * 32)),
            "agent token": (None, basic(self.server.token)),
            "server token": (None, basic((self.server.data_dir / "server/token").read_text())),
            "bootstrap token": (None, authorization(self.token)),
            "wrong bootstrap token": (None, authorization(f"{id_of(self.token)}.{'0' * 16}")),
            "system:bootstrappers": (ours.issue(self.directory / "new.pem", bootstrapper), {}),
            "kubelet": (self.node.obtain(KUBELET), {}),
            "kube-proxy": (self.node.obtain(KUBE_PROXY), {}),
            "controller": (self.node.obtain(CONTROLLER), {}),
            "Konnectivity user": (ours.issue(self.directory / "relay.pem", "/CN=relay"), {}),
            "Konnectivity CA": (self.agents_ca.issue(self.directory / "agent.pem", master), {}),
            "ordinary user": (ours.issue(self.directory / "ann.pem", "/O=staff/CN=ann"), {}),
            "system:masters": (ours.issue(self.directory / "root.pem", master), {}),
            "foreign CA": (foreign.issue(self.directory / "foreign.pem", master), {}),
            "bearer token": (None, {"Authorization": "Bearer for-the-api-server"}),
        }

    def call(self, route, certificate, headers):
        """Makes a request that succeeds if the caller is let in."""
        names = {"certificates": KUBELET, "recovery": KUBELET, "tokens": id_of(self.spare_token)}
        name = next((name for kind, name in names.items() if f"/{kind}/" in route.path), "spare")
        path = route.path.format(name=name, target=f"{NODE}:{self.target.port}")
        method = "GET" if route.method == "any" else route.method
        body = {} if method == "POST" else None
        if purpose := re.search(r"/((?:serving|client)-(?!ca)[\w-]+)", path):
            method, headers = "POST", {**headers, **self.node.headers()}
            body = self.node.request(purpose[1])
        if path.endswith("/rehearsal"):
            headers = {**headers, **self.node.headers()}
        client = client_of(self.server, certificate)
        return client.request(method, path.replace("*", "anything"), headers, body)

    def assert_let_in(self, route, answer):
        if route.access in ("API client", "scraper"):
            self.assert_status(answer, 503, "apiserver disabled")
        elif route.path.lower().endswith("/connect"):
            # The tunnels' own tests speak their protocols.
            self.assert_status(answer, 400, "WebSocket|agentid")
        elif route.path in HARMLESS_FAILURES:
            self.assert_status(answer, *HARMLESS_FAILURES[route.path])
        elif route.path == "/static/*":
            self.assert_status(answer, 404, "no such file")
        elif route.path.endswith("*"):
            self.assert_status(answer, 404, "Postern has no route for")
        else:
            self.assertEqual(answer.status, 200, answer.text)

    def test_each_route_lets_in_whom_the_page_says_and_nobody_else(self):
        callers = self.callers()
        for route in documented_routes():
            for caller in EXPECTED:
                outcome = expected_outcome(caller, route.access)
                if outcome == IN and route[:2] in TESTED_ELSEWHERE:
                    continue
                with self.subTest(route=f"{route.method} {route.path}", caller=caller):
                    answer = self.call(route, *callers[caller])
                    if outcome == IN:
                        self.assert_let_in(route, answer)
                    elif outcome == 401:
                        self.assert_status(answer, 401, CAUSE_OF_401[caller])
                    elif route.access == "scraper":
                        self.assertEqual(answer.status, 403, answer)
                        self.assertRegex(answer.json()["message"], "nodes/metrics|administrator$")
                    else:
                        self.assert_status(answer, 403, f"that takes {NEEDS[route.access]}$")

    def test_a_refused_caller_changes_nothing_and_dials_nothing(self):
        callers = self.callers()
        del callers["system:masters"]
        guarded = [route for route in documented_routes() if route.access == "administrator"]
        with self.assert_unchanged(self.server.data_dir):
            for route in guarded:
                for credentials in callers.values():
                    self.call(route, *credentials)
        self.assertFalse(self.target.was_dialled())

    def test_a_route_is_not_reached_by_another_method(self):
        answer = self.administrator(self.server).request("GET", "/postern/v1/nodes/spare/revoke")
        self.assert_status(answer, 404, "no route for GET /postern/v1/nodes/spare/revoke")
        self.assertEqual(self.server.nodes()["spare"]["state"], "admitted")

    def test_an_administrator_who_impersonates_loses_the_rights_of_masters(self):
        headers = {"Impersonate-User": "ann"}
        answer = self.administrator(self.server).request("GET", "/postern/v1/nodes", headers)
        self.assert_status(answer, 403, "that takes an administrator")

    def test_the_page_lists_each_path_that_the_source_routes(self):
        sources = (path for path in REPOSITORY.glob("src/**/*.cc") if "_test" not in path.name)
        # A tenant's proxy has routes, and a page, of its own.
        text = "".join(path.read_text() for path in sources if path.parent.name != "proxy")
        declared = set(re.findall(r'\{"(?:GET|POST|PUT|DELETE|\*)", "(/[^"]*)",', text))
        documented = {route.path.replace("{target}", "{name}") for route in documented_routes()}
        self.assertIn("/cacerts", declared)
        self.assertLessEqual(declared, documented)
