"""Joining: k3s's protocol by hand, what the agent makes of it, and bad input to both."""

import codecs
import hashlib
import re
import ssl
from datetime import datetime, timedelta, timezone

from tests.e2e.applicant import KUBE_PROXY, KUBELET, SERVING, Applicant, ask_together, basic
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of, files_under, secret_of
from tests.harness.certificates import RSA, Authority, Certificate, new_key, signing_request
from tests.harness.postern import Agent, postern

TAKEN = f"the name {NODE} is taken.*postern node replace {NODE}"


def now():
    return datetime.now(timezone.utc)


class JoinTest(LoopbackTest):
    threads = 1

    def setUp(self):
        super().setUp()
        self.server = self.start_server("--threads", self.threads)

    def applicant(self, name=NODE):
        return Applicant(self.server, self.directory, name)


class ProtocolTest(JoinTest):
    def assert_issued(self, path, ca, subject, usage):
        certificate = Certificate(path)
        self.assertTrue(certificate.is_signed_by(self.server.tls_dir / ca))
        self.assertTrue(certificate.belongs_to(path))
        self.assertEqual(certificate.subject(), subject)
        self.assertEqual(certificate.extension("extendedKeyUsage"), {usage})
        self.assertEqual(certificate.extension("basicConstraints"), {"CA:FALSE"})
        self.assertEqual(round((certificate.expiry() - now()) / timedelta(days=1)), 365)

    def test_ping_answers_pong(self):
        answer = client_of(self.server).request("GET", "/ping")
        self.assertEqual((answer.status, answer.text), (200, "pong"))

    def test_the_token_pins_the_exact_bytes_of_cacerts(self):
        answer = client_of(self.server).request("GET", "/cacerts")
        self.assertEqual((answer.status, answer.content_type), (200, "text/plain"))
        self.assertEqual(answer.text, (self.server.tls_dir / "server-ca.crt").read_text())
        pin = hashlib.sha256(answer.text.encode()).hexdigest()
        self.assertRegex(self.server.token, f"^K10{pin}::node:[0-9a-f]{{32}}$")

    def test_a_token_fetches_both_cas(self):
        for name in ("server-ca.crt", "client-ca.crt"):
            path, headers = f"/v1-k3s/{name}", basic(self.server.token)
            answer = client_of(self.server).request("GET", path, headers)
            self.assertEqual(answer.text, (self.server.tls_dir / name).read_text())

    def test_the_kubelet_is_certified_as_its_node(self):
        subject = {f"CN=system:node:{NODE}", "O=system:nodes"}
        issued = self.applicant().obtain(KUBELET)
        self.assert_issued(issued, "client-ca.crt", subject, "TLS Web Client Authentication")

    def test_kube_proxy_is_certified_in_no_group(self):
        subject = {"CN=system:kube-proxy"}
        issued = self.applicant().obtain(KUBE_PROXY)
        self.assert_issued(issued, "client-ca.crt", subject, "TLS Web Client Authentication")

    def test_the_serving_certificate_has_the_nodes_name_and_addresses_alone(self):
        issued = self.applicant().obtain(SERVING, ip="192.168.7.10,fd07::10")
        self.assert_issued(issued, "server-ca.crt", {f"CN={NODE}"}, "TLS Web Server Authentication")
        self.assertEqual(
            Certificate(issued).extension("subjectAltName"),
            {f"DNS:{NODE}", "IP Address:192.168.7.10", "IP Address:FD07:0:0:0:0:0:0:10"},
        )

    def test_the_answer_is_the_leaf_and_then_the_ca(self):
        answer = self.applicant().ask(KUBELET)
        self.assertEqual(re.findall("BEGIN (.*)-----", answer.text), ["CERTIFICATE"] * 2)
        self.assertTrue(answer.text.endswith(client_ca(self.server).certificate.read_text()))

    def test_only_the_key_of_a_request_is_used(self):
        node = self.applicant()
        body = signing_request(node.key(KUBELET), "/O=system:masters/CN=root")
        issued = Certificate(self.write("issued.crt", node.ask(body=body).text.encode()))
        self.assertEqual(issued.subject(), {f"CN=system:node:{NODE}", "O=system:nodes"})

    def test_rsa_and_ed25519_keys_are_certified(self):
        node = self.applicant()
        for algorithm in (RSA, ("-algorithm", "ED25519")):
            key = new_key(self.directory / "key", algorithm)
            answer = node.ask(body=signing_request(key))
            self.assertTrue(Certificate(self.write("crt", answer.text.encode())).belongs_to(key))

    def test_a_name_is_read_in_lower_case(self):
        self.applicant("Shop-A").obtain()
        self.assertEqual(list(self.server.nodes()), ["shop-a"])

    def test_a_kubelet_gets_kube_proxys_certificate_with_no_headers(self):
        node = self.applicant()
        answer = node.ask(KUBE_PROXY, certificate=node.obtain(), name="", password="")
        self.assertEqual(answer.status, 200, answer.text)

    def test_the_first_caller_keeps_the_name(self):
        first, second = self.applicant(), self.applicant()
        first.obtain()
        for purpose in (SERVING, KUBELET, KUBE_PROXY):
            with self.assert_unchanged(self.server.data_dir):
                self.assert_status(second.ask(purpose), 403, TAKEN)
            first.obtain(purpose)
        self.server.wait_for_log(TAKEN)

    def test_records_survive_kill_9(self):
        node = self.applicant()
        kubelet = node.obtain()
        node.obtain(SERVING, ip="192.168.7.10")
        self.applicant("stolen").obtain()
        self.server.admin("node", "revoke", "stolen")
        before = self.server.nodes()
        self.server.kill()
        self.server.start()
        self.assertEqual(self.server.nodes(), before)
        self.assertEqual(node.ask(certificate=kubelet).status, 200)
        self.assert_status(self.applicant().ask(), 403, TAKEN)

    def test_a_node_password_is_stored_only_as_a_hash(self):
        node = self.applicant()
        node.obtain()
        for path in files_under(self.server.data_dir):
            self.assertFalse(node.password.encode() in path.read_bytes(), path)


class TwoLoopsTest(JoinTest):
    threads = 2

    def test_exactly_one_of_many_simultaneous_callers_wins(self):
        rivals = [self.applicant() for _ in range(8)]
        statuses = ask_together(rivals)
        self.assertEqual(sorted(statuses), [200] + [403] * 7)
        self.assertEqual([rival.ask().status for rival in rivals], statuses)

    def test_agents_join_together_and_one_is_revoked_on_both_loops(self):
        token = ("--token-file", self.server.token_file, "--node-name")
        names = [f"node-{number}" for number in range(4)]
        agents = [Agent(self.directory / name, self.server.url, *token, name) for name in names]
        for agent in [self.start(agent) for agent in agents]:
            agent.wait_until_connected()
        self.server.admin("node", "revoke", names[0])
        agents[0].wait_for_log(f"node {names[0]} is revoked")
        connected = {name for name, node in self.server.nodes().items() if node["connected"]}
        self.assertEqual(connected, set(names[1:]))


class BadRequestTest(JoinTest):
    def assert_turned_away(self, code, cause, **request):
        node = self.applicant()
        with self.subTest(cause=cause), self.assert_unchanged(self.server.data_dir):
            answer = node.ask(SERVING, **request)
            self.assert_status(answer, code, cause)
            for secret in (node.password, secret_of(self.server.token)):
                self.assertNotIn(secret, answer.text + self.server.log())
            self.assertEqual(self.server.nodes(), {})

    def test_a_missing_header_is_named(self):
        self.assert_turned_away(400, "^node name not set$", name="")
        self.assert_turned_away(400, "^node password not set$", password="")

    def test_an_overlong_password_is_refused(self):
        self.assert_turned_away(400, "password is longer than 256 bytes", password="p" * 257)

    def test_a_bad_name_is_refused(self):
        for name in ("shop_1", "-shop", "shop.", "a b", "../shop", "*.shop", "shop:1", "a" * 254):
            self.assert_turned_away(400, "is not a node name", name=name)

    def test_a_bad_address_is_refused(self):
        for ip in ("shop", "192.168.7", "192.168.7.256", "192.168.7.0/24", "fd07:::1"):
            self.assert_turned_away(400, f'"{re.escape(ip)}" is not an IP address', ip=ip)
        many = ",".join(f"192.168.7.{host}" for host in range(1, 18))
        self.assert_turned_away(400, "at most 16 addresses", ip=many)

    def test_a_malformed_signing_request_is_refused(self):
        sound = self.applicant().request(SERVING)
        for body in (b"not DER", sound[:-10]):
            self.assert_turned_away(400, "not a DER certificate request", body=body)
        forged = sound[:-1] + bytes([sound[-1] ^ 1])
        self.assert_turned_away(400, "not signed by its own key", body=forged)
        self.assert_turned_away(413, "the limit of 16384 bytes", body=bytes(20_000))

    def test_a_weak_key_is_refused(self):
        for algorithm in (
            ("-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:1024"),
            ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-224"),
        ):
            body = signing_request(new_key(self.directory / "weak.key", algorithm))
            self.assert_turned_away(400, "key must be ECDSA of 256 bits or more", body=body)


class AgentJoinTest(JoinTest):
    def test_the_agent_writes_private_credentials_for_the_kubelet_and_kube_proxy(self):
        folder = self.join(self.server, "--node-ip", "192.168.7.10").credentials_dir
        for purpose, ca in ((SERVING, "server"), (KUBELET, "client"), (KUBE_PROXY, "client")):
            certificate = Certificate(folder / f"{purpose}.crt")
            self.assertTrue(certificate.belongs_to(folder / f"{purpose}.key"))
            self.assertTrue(certificate.is_signed_by(folder / f"{ca}-ca.crt"))
        self.assertRegex((folder / "node-password").read_text(), r"\A[0-9a-f]{32}\n\Z")
        self.assertEqual(self.server.nodes()[NODE]["addresses"], ["192.168.7.10"])
        self.assert_private(folder)
        self.assert_private(self.server.data_dir)

    def test_the_agents_kubeconfigs_lead_to_postern_as_their_users(self):
        folder = self.join(self.server).credentials_dir
        for name, user in (("kubelet", f"system:node:{NODE}"), ("kubeproxy", "system:kube-proxy")):
            kubeconfig = folder / f"{name}.kubeconfig"
            result = postern("node", "list", "--kubeconfig", kubeconfig, check=False)
            self.assert_refused(result, f'user "{user}" may not')

    def test_a_node_that_has_joined_needs_no_token(self):
        self.join(self.server).stop()
        self.start(Agent(self.directory / NODE, self.server.url)).wait_until_connected()
        self.assertTrue(self.server.nodes()[NODE]["connected"])

    def test_the_token_file_may_be_deleted_after_joining(self):
        token = self.write("token", self.server.token.encode())
        agent = self.join(self.server, "--token-file", token)
        token.unlink()
        agent.restart().wait_until_connected()

    def test_a_token_file_from_a_windows_editor_is_read(self):
        line = self.server.token.encode() + b"\r\n"
        for name, content in (("crlf", line), ("bom", codecs.BOM_UTF8 + line)):
            with self.subTest(name):
                self.join(self.server, "--token-file", self.write("token", content), name=name)

    def test_a_replacement_joins_once_an_administrator_frees_the_name(self):
        self.join(self.server).stop()
        options = ("--token-file", self.server.token_file, "--node-name", NODE)
        self.assert_refused(self.run_agent(self.server, *options), TAKEN)
        self.server.admin("node", "replace", NODE, "--any")
        self.join(self.server, "--node-name", NODE, name="newcomer")

    def test_a_first_handshake_that_is_cut_is_tried_again(self):
        # As a crowded server cuts a slow one, after a certificate that the agent cannot check yet.
        door, stranger = self.new_target(), Authority.create(self.directory, "stranger")
        options = ("--token-file", self.server.token_file, "--node-name", NODE)
        agent = self.start(Agent(self.directory / NODE, f"https://127.0.0.1:{door.port}", *options))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(stranger.issue(self.directory / "door.pem", "/CN=door"))
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(incoming, outgoing, server_side=True)
        with door.accept() as link:
            while not outgoing.pending:
                incoming.write(link.receive(4096))
                self.assertRaises(ssl.SSLWantReadError, tls.do_handshake)
            with agent.paused():
                link.send(outgoing.read())
                link.reset()
        agent.wait_for_log("cannot join: .*reset.*trying again")

    def test_program_k8e_renames_the_routes_and_headers(self):
        server = self.start_server("--program", "k8e", name="k8e")
        self.assertIn("--program k8e", server.log())
        Applicant(server, self.directory, "by-hand", program="k8e").obtain()
        self.join(server, "--program", "k8e")
        self.assertEqual(set(server.nodes()), {"by-hand", NODE})

    def test_program_rke2_does_the_same(self):
        server = self.start_server("--program", "rke2", name="rke2")
        Applicant(server, self.directory, "by-hand", program="rke2").obtain()
        self.assertEqual(set(server.nodes()), {"by-hand"})


class BadJoinTest(JoinTest):
    def assert_cannot_join(self, cause, *options, token=None, server=None):
        """Tries a token as a flag and as a file."""
        server = server or self.server
        token = server.token if token is None else token
        proofs = [("--token-file", self.write("token", token.encode()))]
        proofs += [("--token", token)] if token.isprintable() else []
        watched = (server.data_dir, self.directory / "newcomer")
        for proof in proofs:
            with self.subTest(cause=cause, by=proof[0]), self.assert_unchanged(*watched):
                result = self.run_agent(server, "--node-name", NODE, *proof, *options)
                self.assert_refused(result, cause)
                for secret in re.findall(r"\b[0-9a-f]{16}", token[-40:] + " " + server.token[-32:]):
                    self.assertNotIn(secret, result.stderr + server.log())

    def test_a_wrong_token_is_refused(self):
        self.assert_cannot_join("the token is wrong", token=self.server.token[:-32] + "f" * 32)

    def test_a_cut_token_is_refused(self):
        token = self.server.token
        self.assert_cannot_join("wrong or cut short", token=token[:-8])
        self.assert_cannot_join("is cut short", token=token[:50])
        self.assert_cannot_join("damaged CA hash", token=token[:10] + token[20:])
        self.assert_cannot_join("does not start with K10", token=secret_of(token))
        self.assert_cannot_join("a space", token=token[:80] + " " + token[80:])
        self.assert_cannot_join("is empty", token="\n")

    def test_another_clusters_token_is_refused(self):
        token = self.start_server(name="other").token
        self.assert_cannot_join("does not match the hash in the token", token=token)

    def test_the_right_secret_is_not_sent_to_a_foreign_ca(self):
        impostor = self.start_server("--log-level", "debug", name="impostor")
        cause = "the CA of .* does not match the hash in the token"
        self.assert_cannot_join(cause, token=self.server.token, server=impostor)
        self.assertNotIn("/v1-k3s/", impostor.log())

    def test_a_bad_name_is_refused(self):
        self.assert_cannot_join('"shop_1" is not a node name', "--node-name", "shop_1")
        self.assert_cannot_join("a name of the server", "--node-name", "localhost")

    def test_a_bad_address_is_refused(self):
        self.assert_cannot_join('--node-ip: "10.1" is not an IP address', "--node-ip", "10.1")
        self.assert_cannot_join("in the Service range", "--node-ip", "10.43.0.9")

    def test_a_server_with_another_program_name_is_told_apart_from_a_bad_token(self):
        server = self.start_server("--program", "k8e", name="k8e")
        self.assert_cannot_join("--program", server=server)

    def test_a_first_start_with_no_token_says_what_to_give(self):
        with self.assert_unchanged(self.directory / "newcomer"):
            self.assert_refused(self.run_agent(self.server), "give --token or --token-file")

    def test_a_misplaced_token_is_not_repeated(self):
        token = self.server.token
        for options, cause in (
            ((token,), "not expected"),
            (("--token-file", token), "--token-file takes a path"),
            (("--token-file", token[:50] + token[60:]), "--token-file"),
        ):
            with self.subTest(cause=cause):
                result = self.run_agent(self.server, *options)
                self.assertNotIn(secret_of(token), result.stderr)
                self.assert_refused(result, cause)
