"""The routes that a stock k3s or k8e agent calls, called as it does."""

import json
import re

from tests.e2e.applicant import KUBE_PROXY, KUBELET, SERVING, basic
from tests.e2e.joining import JoiningTest
from tests.e2e.support import client_of, files_under
from tests.harness.certificates import Authority, Certificate, write_kubeconfig
from tests.harness.https import Answer
from tests.harness.ports import free_port
from tests.harness.postern import postern

SLASH_16 = "//8AAA=="
NO_HEADERS = {"name": "", "password": ""}


class K3sCertificates(JoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()
        self.node = self.applicant()
        self.controller = f"client-{self.program}-controller"
        self.helpers = (KUBE_PROXY, self.controller)

    def test_each_is_for_its_user_and_under_its_ca_by_request_or_by_get(self):
        for purpose, ca, subject in (
            (SERVING, "server-ca.crt", {f"CN={self.name}"}),
            (KUBELET, "client-ca.crt", {f"CN=system:node:{self.name}", "O=system:nodes"}),
            (KUBE_PROXY, "client-ca.crt", {"CN=system:kube-proxy"}),
            (self.controller, "client-ca.crt", {f"CN=system:{self.program}-controller"}),
        ):
            authority = self.write(ca, self.fetch(ca).text.encode())
            for legacy in False, True:
                with self.subTest(purpose, legacy=legacy):
                    issued = Certificate(self.node.obtain(purpose, legacy=legacy))
                    self.assertEqual(issued.subject(), subject)
                    self.assertTrue(issued.is_signed_by(authority))
                    self.assertTrue(issued.belongs_to(issued.path))

    def test_a_get_or_an_empty_post_has_a_fresh_key_that_the_server_does_not_keep(self):
        keys = []
        for purpose in SERVING, KUBELET, *self.helpers:
            for how in {"legacy": True}, {"legacy": True}, {"body": b""}:
                text = self.node.ask(purpose, **how).text
                # Old agents look for a block whose type has "PRIVATE KEY" in it.
                blocks = re.findall("BEGIN (?:EC )?(.*)-----", text)
                self.assertEqual(blocks, ["CERTIFICATE", "CERTIFICATE", "PRIVATE KEY"], text)
                keys.append(text.partition("PRIVATE KEY-----\n")[2].splitlines()[1].encode())
        self.assertEqual(len(set(keys)), len(keys))
        kept = b"".join(path.read_bytes() for path in files_under(self.directory / "control"))
        self.assertEqual([key for key in keys if key in kept + self.server.log().encode()], [])

    def test_a_get_is_held_to_the_node_password(self):
        self.node.obtain(legacy=True)
        for purpose in SERVING, KUBELET, *self.helpers:
            self.assert_status(self.applicant().ask(purpose, legacy=True), 403, "is taken")
        self.assert_status(self.node.ask(legacy=True, password=""), 400, "password not set")

    def test_an_old_agent_that_restarts_shows_each_key_to_get_the_next(self):
        kubelet = self.node.obtain(legacy=True)
        for _ in range(3):
            self.node.obtain(SERVING, legacy=True, certificate=kubelet)
            kubelet = self.node.obtain(legacy=True, certificate=kubelet)
        self.assertTrue(self.is_accepted(kubelet))

    def test_the_helpers_belong_to_the_node_whose_certificate_or_password_came(self):
        kubelet, bystander = self.node.obtain(), self.applicant("other")
        owned = []
        for purpose in self.helpers:
            owned.append(self.node.obtain(purpose))
            both = {"certificate": kubelet, "token": self.server.token}
            owned.append(self.node.obtain(purpose, **both, **NO_HEADERS))
        for path in owned:
            names = Certificate(path).extension("subjectAltName")
            self.assertEqual(names, {f"URI:urn:postern:node:{self.name}"})
            self.assertTrue(self.is_accepted(path))
        spared = bystander.obtain(self.controller)

        self.server.admin("node", "revoke", self.name)
        self.assertEqual([path for path in owned if self.is_accepted(path)], [])
        self.assertTrue(self.is_accepted(spared))

    def test_helpers_of_no_node_last_only_as_long_as_the_agent_token(self):
        unowned = [self.node.obtain(each, legacy=True, **NO_HEADERS) for each in self.helpers]
        owned = self.node.obtain(self.controller)
        self.server.restart()
        self.assertEqual([path for path in unowned if not self.is_accepted(path)], [])

        self.server.token_file.unlink()
        self.server.restart()
        self.assertEqual([path for path in unowned if self.is_accepted(path)], [])
        self.assertTrue(self.is_accepted(owned))

    def test_a_bootstrap_token_gets_a_helper_only_for_a_node(self):
        token = self.new_token()
        node = self.applicant(token=token)
        kubelet = node.obtain()
        for purpose in self.helpers:
            for legacy in False, True:
                answer = node.ask(purpose, legacy=legacy, **NO_HEADERS)
                self.assert_status(answer, 400, "node name not set")
            self.assert_granted(node.ask(purpose, certificate=kubelet, token=token, **NO_HEADERS))

    def test_an_old_agent_sends_a_bootstrap_token_as_a_password(self):
        def ask(token):
            path = f"/v1-{self.program}/{KUBELET}.crt"
            return client_of(self.server).request("GET", path, basic(token) | self.node.headers())

        self.assert_status(ask(self.new_token("--node", "other")), 403, "is for the node other")
        self.assert_granted(ask(self.new_token()))

    def test_a_helpers_certificate_buys_no_other(self):
        for purpose in self.helpers:
            helper = self.node.obtain(purpose)
            answer = self.node.ask(purpose, certificate=helper, **NO_HEADERS)
            self.assert_status(answer, 403, "that takes a join token or a kubelet's certificate")

    def test_a_revoked_kubelets_certificate_gets_no_helper_in_its_name(self):
        kubelet = self.node.obtain()
        self.server.admin("node", "revoke", self.name)
        for purpose in self.helpers:
            answer = self.node.ask(purpose, certificate=kubelet, **NO_HEADERS)
            self.assert_status(answer, 401, "is revoked")


class K8eCertificates(K3sCertificates):
    program = "k8e"


class K3sSettings(JoiningTest):
    other_program = "k8e"
    unready = (503, "application/json")

    def config(self):
        answer = self.fetch("config")
        self.assertEqual((answer.status, answer.content_type), (200, "application/json"), answer)
        return answer.json()

    def assert_told(self, **expected):
        config = self.config()
        self.assertEqual({key: config.get(key) for key in expected}, expected)

    def agent_config(self, **settings):
        return "--agent-config", self.write("agent-config.json", json.dumps(settings).encode())

    def test_config_has_the_defaults_in_gos_forms(self):
        port = self.serve().port
        pods, services = ({"IP": ip, "Mask": SLASH_16} for ip in ("10.42.0.0", "10.43.0.0"))
        self.assert_told(
            ClusterIPRange=pods,
            ClusterIPRanges=[pods],
            ServiceIPRange=services,
            ServiceIPRanges=[services],
            ClusterDNS="10.43.0.10",
            ClusterDomain="cluster.local",
            ServiceNodePortRange={"Base": 30000, "Size": 2768},
            EgressSelectorMode="pod",
            SupervisorPort=port,
            HTTPSPort=port,
            FlannelBackend="none",
            DisableAPIServer=True,
            DisableCCM=True,
            DisableNPC=True,
        )

    def test_config_follows_the_options(self):
        port = free_port()
        self.server = self.start_server(
            *("--cluster-cidr", "10.8.0.0/14,fd08::/56", "--service-cidr", "10.96.0.0/12"),
            *("--cluster-domain", "shops.example", "--egress-selector-mode", "cluster"),
            *("--advertise-port", 9345, "--program", self.program),
            listen=f"127.0.0.1:{port}",
        )
        self.server.port = port  # The one that it prints is the advertised one.
        pods = [
            {"IP": "10.8.0.0", "Mask": "//wAAA=="},
            {"IP": "fd08::", "Mask": "/////////wAAAAAAAAAAAA=="},
        ]
        self.assert_told(
            ClusterIPRange=pods[0],
            ClusterIPRanges=pods,
            ServiceIPRange={"IP": "10.96.0.0", "Mask": "//AAAA=="},
            ClusterDNS="10.96.0.10",
            ClusterDomain="shops.example",
            EgressSelectorMode="cluster",
            SupervisorPort=9345,
            HTTPSPort=9345,
        )

    def test_a_file_gives_all_else_and_no_port_or_mode(self):
        theirs = {"FlannelBackend": "vxlan", "DisableNPC": False, "Future": {"list": [1, None]}}
        stale = {"SupervisorPort": 6443, "HTTPSPort": 6443, "EgressSelectorMode": "agent"}
        port = self.serve(*self.agent_config(**theirs, **stale)).port
        self.assert_told(**theirs, DisableCCM=True)
        self.assert_told(SupervisorPort=port, HTTPSPort=port, EgressSelectorMode="pod")

    def test_a_servers_own_config_is_taken_as_the_file(self):
        server = self.serve()
        before = self.config()
        server.command += map(str, self.agent_config(**before))
        server.restart()
        self.assertEqual(self.config(), before)

    def test_a_file_that_is_bad_or_disagrees_stops_the_start(self):
        data_dir, path = self.directory / "control", self.directory / "agent-config.json"
        other = {"IP": "10.99.0.0", "Mask": SLASH_16}
        for content, cause in (
            (None, "no such file"),
            ("{", "agent-config"),
            ("[]", "agent-config"),
            (json.dumps({"ClusterIPRange": other}), "ClusterIPRange|--cluster-cidr"),
            (json.dumps({"ServiceIPRanges": [other]}), "ServiceIPRange|--service-cidr"),
            (json.dumps({"ClusterDomain": "shops.example"}), "ClusterDomain|--cluster-domain"),
        ):
            if content:
                path.write_text(content)
            with self.subTest(content):
                where = ("--data-dir", data_dir, "--listen", "127.0.0.1:0")
                options = ("--program", self.program, "--agent-config", path)
                self.assert_refused(postern("server", *where, *options, check=False), cause)
                self.assertEqual(files_under(data_dir), [])

    def test_the_routes_that_only_tell_answer_any_method_alike(self):
        client, proof = client_of(self.serve()), basic(self.server.token)
        for route, content_type in (
            ("server-ca.crt", "text/plain"),
            ("client-ca.crt", "text/plain"),
            ("readyz", "text/plain"),
            ("config", "application/json"),
            ("apiservers", "application/json"),
        ):
            path, expected = f"/v1-{self.program}/{route}", self.fetch(route).text
            for method in "GET", "POST", "PUT", "HEAD":
                text = "" if method == "HEAD" else expected
                answer = client.request(method, path, proof)
                self.assertEqual(answer, Answer(200, text, content_type), f"{method} {path}")

    def test_with_no_kubernetes_agents_are_sent_to_the_server_itself(self):
        port = self.serve().port
        answer = self.fetch("apiservers")
        self.assertEqual(answer.content_type, "application/json")
        self.assertEqual(answer.json(), [f"127.0.0.1:{port}"])

    def test_with_no_kubernetes_it_is_ready_and_the_api_is_disabled(self):
        kubelet = client_of(self.serve(), self.applicant().obtain())
        self.assertEqual(self.fetch("readyz").text, "ok")
        for path in "/api/v1/nodes", "/readyz", "/apis/discovery.k8s.io/v1/endpointslices?watch=1":
            self.assert_status(kubelet.request("GET", path), 503, "^apiserver disabled")

    def test_it_is_not_ready_until_the_api_server_is(self):
        url = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        ca = Authority.create(self.directory, "ca").certificate
        self.serve("--kubeconfig", write_kubeconfig(self.directory / "kubeconfig", url, ca, "x"))
        answer = self.fetch("readyz")
        self.assertEqual((answer.status, answer.content_type), self.unready)
        self.assertIn("runtime core not ready", answer.text)
        self.assert_told(DisableAPIServer=False)

    def test_the_other_programs_paths_and_headers_do_not_count(self):
        client, proof = client_of(self.serve()), basic(self.server.token)
        answer = client.request("GET", f"/v1-{self.other_program}/config", proof)
        self.assert_status(answer, 403, "that takes Kubernetes credentials")
        theirs = {f"{self.other_program}-Node-{key}": "shop" for key in ("Name", "Password")}
        answer = client.request("GET", f"/v1-{self.program}/{KUBELET}.crt", proof | theirs)
        self.assert_status(answer, 400, "^node name not set$")


class K8eSettings(K3sSettings):
    program = "k8e"
    other_program = "k3s"
    unready = (500, "text/plain")
