"""The rules of trust, for the day that a machine is stolen or the join token leaks.

Rules about other machines' addresses are checked with `postern route`, which does not dial.
"""

from contextlib import suppress

from tests.e2e.applicant import KUBE_PROXY, KUBELET, SERVING, Applicant, basic
from tests.e2e.streams import End, Refused, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of, files_under, secret_of
from tests.harness.process import run

PRIVATE = "192.168.7.10"
PUBLIC = "203.0.113.10"


class TrustTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server("--tls-san", "api.example,198.51.100.1,*.edge.example")

    def applicant(self, name=NODE):
        return Applicant(self.server, self.directory, name)

    def restart_with(self, *options):
        self.server.command += options
        self.server.restart()

    def ask_api(self, certificate):
        return client_of(self.server, certificate).request("GET", "/api")

    def assert_accepted(self, certificate):
        self.assert_status(self.ask_api(certificate), 503, "apiserver disabled")

    def assert_route(self, target, action, reason, node=""):
        route = self.server.admin_json("route", target)
        self.assertEqual((route["action"], route["node"]), (action, node), route)
        self.assertRegex(route["reason"], reason)

    def test_the_two_tokens_are_independent(self):
        server_token = self.server.data_dir / "server/token"
        old_agent, old_server = self.server.token, server_token.read_text()
        self.assertNotEqual(secret_of(old_agent), secret_of(old_server))
        self.server.token_file.unlink()
        self.server.restart()
        self.assertEqual(server_token.read_text(), old_server)
        answer = client_of(self.server).request("GET", "/v1-k3s/client-ca.crt", basic(old_agent))
        self.assert_status(answer, 401, "the token is wrong")

    def test_the_server_will_not_run_with_one_secret_for_both_tokens(self):
        self.server.stop()
        self.server.token_file.write_text((self.server.data_dir / "server/token").read_text())
        self.assert_refused(run(*self.server.command, check=False), "the server token's secret")

    def test_the_agent_token_yields_no_key_of_the_servers(self):
        node = self.applicant()
        headers = {**basic(self.server.token), **node.headers()}
        refusals = {"server-bootstrap": (403, "server token"), "server-ca.key": (404, "no route")}
        for name, refusal in refusals.items():
            with self.subTest(name):
                answer = client_of(self.server).request("GET", f"/v1-k3s/{name}", headers)
                self.assert_status(answer, *refusal)
        for purpose in (SERVING, KUBELET, KUBE_PROXY):
            self.assertNotIn("PRIVATE KEY", node.ask(purpose).text)

    def test_private_keys_stay_where_they_were_made(self):
        machines = [self.join(self.server, name=name).data_dir for name in ("north", "south")]
        machines.append(self.server.data_dir)
        for home in machines:
            abroad = [path for other in machines if other != home for path in files_under(other)]
            keys = list(home.rglob("*.key"))
            self.assertGreaterEqual(len(keys), 3)
            for key in keys:
                secret_line = key.read_bytes().splitlines()[2]
                self.assertEqual([path for path in abroad if secret_line in path.read_bytes()], [])

    def test_the_record_lists_every_key_of_the_node(self):
        node = self.applicant()
        for purpose in (SERVING, KUBELET, KUBE_PROXY):
            node.obtain(purpose)
        keys = self.server.admin_json("node", "show", NODE)["keys"]
        self.assertEqual([key["purpose"] for key in keys], [SERVING, KUBELET, KUBE_PROXY])
        self.assertEqual(len({key["sha256"] for key in keys}), 3)

    def test_a_key_that_the_record_does_not_list_is_refused_though_the_ca_signed_it(self):
        self.applicant().obtain()
        subject = f"/O=system:nodes/CN=system:node:{NODE}"
        unlisted = client_ca(self.server).issue(self.directory / "unlisted.pem", subject)
        self.assert_status(self.ask_api(unlisted), 401, "does not list this certificate's key")

    def test_revoking_a_node_ends_all_its_keys_and_its_password(self):
        node, bystander = self.applicant(), self.applicant("other").obtain()
        certificates = [node.obtain(KUBELET), node.obtain(KUBE_PROXY)]
        for certificate in certificates:
            self.assert_accepted(certificate)
        self.server.admin("node", "revoke", NODE)
        for certificate in certificates:
            self.assert_status(self.ask_api(certificate), 401, f"node {NODE} is revoked")
        for claimant in (node, self.applicant()):
            self.assert_status(claimant.ask(), 403, f"node {NODE} is revoked")
        self.assert_accepted(bystander)

    def test_revoking_a_node_closes_its_open_connections(self):
        client = client_of(self.server, self.applicant().obtain(KUBE_PROXY))
        with End(client.connect("http/1.1")) as connection:
            connection.send(b"HEAD /api HTTP/1.1\r\nHost: postern\r\n\r\n")
            self.assertRegex(connection.read_head(), "^HTTP/1.1 503 ")
            self.server.admin("node", "revoke", NODE)
            with suppress(ConnectionResetError):
                self.assertEqual(connection.read_to_end(), b"")

    def test_a_replaced_machine_keeps_neither_its_keys_nor_its_name(self):
        old, new = self.applicant(), self.applicant()
        stolen = old.obtain()
        self.server.admin("node", "replace", NODE, "--any")
        self.assert_status(self.ask_api(stolen), 401, "it was replaced")
        self.assert_status(old.ask(), 403, "has ended this machine's password")
        self.assert_accepted(new.obtain())
        self.assert_status(self.ask_api(stolen), 401, "it was replaced")
        self.assert_status(old.ask(), 403, f"the name {NODE} is taken")

    def test_a_kubelet_cannot_ask_under_another_name(self):
        node = self.applicant()
        answer = node.ask(certificate=node.obtain(), name="other")
        self.assert_status(answer, 400, "header node name does not match auth node name")
        self.assertEqual(list(self.server.nodes()), [NODE])

    def test_only_the_kubelet_of_a_node_that_has_joined_may_open_a_tunnel(self):
        ca, subject = client_ca(self.server), "/O=system:nodes/CN=system:node:stranger"
        for certificate, cause in (
            (None, "no client certificate was sent"),
            (self.applicant().obtain(KUBE_PROXY), "a tunnel takes a kubelet's certificate"),
            (ca.issue(self.directory / "stranger.pem", subject), "node stranger has not joined"),
        ):
            with client_of(self.server, certificate).connect("postern-tunnel/1") as tunnel:
                self.assertIn(cause.encode(), End(tunnel).read_to_end())
            self.server.wait_for_log(f"refused a tunnel from .*: {cause}")

    def test_no_node_is_named_as_the_server_a_service_or_a_pod(self):
        node = self.applicant()
        for names, what in (
            (("localhost", "kubernetes", "api.example", "a.edge.example"), "a name of the server"),
            (("web.default.svc", "web.default.svc.cluster.local"), "gives to Services and pods"),
            (("10.43.0.1", "10.42.0.1", "127.0.0.1"), "an address of the server, a Service"),
        ):
            for name in names:
                with self.subTest(name):
                    self.assert_status(node.ask(SERVING, name=name), 403, f"{name}, which.*{what}")
        self.assertEqual(self.server.nodes(), {})

    def test_no_node_claims_an_address_of_the_server_a_service_or_a_pod(self):
        node = self.applicant()
        kubelet = client_of(self.server, node.obtain())
        for addresses, what in (
            (("198.51.100.1", "::ffff:198.51.100.1"), "an address of the server"),
            (("127.0.0.2", "::1", "169.254.7.7", "fe80::7"), "a loopback or link-local address"),
            (("10.43.7.7",), "in the Service range"),
            (("10.42.7.7",), "in the pod network"),
        ):
            for address in addresses:
                with self.subTest(address):
                    self.assert_status(node.ask(SERVING, ip=f"{PRIVATE},{address}"), 403, what)
                    claim = {"addresses": [address]}
                    answer = kubelet.request("POST", "/postern/v1/register", body=claim)
                    self.assert_status(answer, 403, what)
        self.assertEqual(self.server.nodes()[NODE]["addresses"], [])

    def test_a_public_address_belongs_to_its_first_node(self):
        self.applicant().obtain(SERVING, ip=PUBLIC)
        self.applicant("other").obtain(SERVING, ip=f"{PRIVATE},{PUBLIC}")
        self.server.wait_for_log(f"the public address of node {NODE}; it is left out")
        self.assertEqual(self.server.nodes()["other"]["addresses"], [PRIVATE])
        self.assert_route(f"{PUBLIC}:10250", "tunnel", "the kubelet's", NODE)

    def test_nodes_at_one_private_address_are_reached_by_name_alone(self):
        targets = {"north": self.new_target(), "south": self.new_target()}
        for name, target in targets.items():
            self.join(self.server, "--node-ip", PRIVATE, "--allow", target.port, name=name)
        self.assert_route(f"{PRIVATE}:10250", "refuse", "shared by nodes north and south")
        for name, target in targets.items():
            self.assert_reachable(self.server, target, name)

    def test_a_node_may_be_named_by_its_address(self):
        target = self.new_target()
        self.join(self.server, "--allow", target.port, name=PRIVATE)
        self.assert_route(f"{PRIVATE}:{target.port}", "tunnel", "the name is the node's", PRIVATE)
        self.assert_reachable(self.server, target, PRIVATE)

    def test_an_address_with_no_route_would_be_dialled_directly(self):
        self.assert_route(f"{PUBLIC}:443", "direct", "no node has the address")

    def test_loopback_and_link_local_are_refused_unless_listed(self):
        hosts = ("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "169.254.7.7", "[fe80::7]")
        for host in hosts:
            with self.subTest(host):
                self.assert_route(f"{host}:80", "refuse", "only if --direct-cidr lists it")
        self.restart_with("--direct-cidr", "127.0.0.1/32")
        self.assert_route("127.0.0.1:80", "direct", "the server's own")
        self.assert_route("127.0.0.2:80", "refuse", "only if --direct-cidr lists it")

    def test_a_name_that_is_no_nodes_is_refused_unless_listed(self):
        self.assert_route("db.corp.example:80", "refuse", "no node is named db.corp.example")
        self.restart_with("--direct-name", "*.corp.example")
        self.assert_route("db.corp.example:80", "direct", "--direct-name allows the name")
        self.assert_route("dbcorp.example:80", "refuse", "--direct-name does not list it")

    def test_the_agent_dials_only_what_it_allows(self):
        allowed, barred, elsewhere = self.new_target(), self.new_target(), self.new_target()
        agent = self.join(self.server, "--allow", f"{allowed.port},{PRIVATE}:{barred.port}")
        self.join(self.server, "--allow", elsewhere.port, name="other")
        for target in (barred, elsewhere):
            with self.assertRaisesRegex(Refused, f"^403 .* does not allow port {target.port}"):
                connect(egress_socket(self.server), f"{NODE}:{target.port}")
            agent.wait_for_log(f"refused to dial localhost:{target.port}")
            self.assertFalse(target.was_dialled())
        self.assert_reachable(self.server, allowed)

    def test_with_no_kubernetes_only_system_masters_administers(self):
        def list_nodes(subject):
            user = client_ca(self.server).issue(self.directory / "user.pem", subject)
            return client_of(self.server, user).request("GET", "/postern/v1/nodes")

        self.assertEqual(list_nodes("/O=system:masters/CN=ann").json()["items"], [])
        for subject in ("/O=kubeadm:cluster-admins/CN=ann", "/CN=system:masters"):
            self.assert_status(list_nodes(subject), 403, "that takes an administrator")
