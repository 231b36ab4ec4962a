"""The agent: how it finds the server, holds on to it, and proves who it is."""

import json
import shutil
import socket
from pathlib import Path

from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.e2e.web_proxy import WebProxy
from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.https import Client
from tests.harness.ports import free_port
from tests.harness.postern import Agent


class AgentTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        self.target = self.new_target()
        self.allow = ("--allow", self.target.port)


class ConnectionTest(AgentTest):
    def test_it_waits_for_a_server_that_starts_later(self):
        self.server.stop()
        agent = self.start_agent(self.server, *self.allow)
        agent.wait_for_log(f"dial 127.0.0.1:{self.server.port}: connection refused; trying again")
        self.server.start()
        agent.wait_until_connected()
        self.assert_reachable(self.server, self.target)

    def test_it_stops_cleanly_while_the_server_says_nothing(self):
        mute = self.new_target()
        agent = self.start_agent(self.server, "--server", f"https://127.0.0.1:{mute.port}")
        with mute.accept():
            self.assertEqual(agent.stop(), 0)

    def test_it_reconnects_after_the_server_is_killed(self):
        agent = self.join(self.server, *self.allow)
        self.server.kill()
        agent.wait_for_log("no tunnel: .*; trying again")
        self.server.start()
        agent.wait_until_connected(2)
        self.assert_reachable(self.server, self.target)

    def test_it_moves_to_a_rebuilt_server_only_with_that_servers_token(self):
        agent = self.join(self.server, *self.allow)
        self.server.stop()
        shutil.rmtree(self.server.data_dir)
        self.server.start()
        agent.wait_for_log("does not match the hash in the token")
        self.assertEqual(self.server.nodes(), {})
        agent.restart().wait_until_connected()
        self.assert_reachable(self.server, self.target)

    def test_it_is_reached_again_after_it_is_killed(self):
        agent = self.join(self.server, *self.allow)
        agent.kill()
        self.server.wait_for_log(f"node {NODE} disconnected")
        self.assertFalse(self.server.nodes()[NODE]["connected"])
        agent.start().wait_until_connected()
        self.assert_reachable(self.server, self.target)


class DataDirectoryTest(AgentTest):
    def test_it_needs_no_root(self):
        user, token = self.ordinary_user(), self.write("token", self.server.token.encode())
        token.chmod(0o644)
        agent = self.join(self.server, *self.allow, "--token-file", token, prefix=user)
        self.assertNotRegex(Path(f"/proc/{agent.pid}/status").read_text(), r"Uid:\s0\s")
        self.assert_reachable(self.server, self.target)

    def test_an_unwritable_directory_claims_no_name(self):
        (self.directory / "newcomer").mkdir(mode=0o555)
        options = ("--token", self.server.token, "--node-name", NODE)
        result = self.run_agent(self.server, *options, prefix=self.ordinary_user())
        self.assert_refused(result, "cannot write in .*newcomer: permission denied")
        self.assertEqual(self.server.nodes(), {})

    def test_a_second_agent_on_one_directory_is_refused(self):
        self.join(self.server, *self.allow)
        self.assert_refused(self.run_agent(self.server, name=NODE), "another Postern process")
        self.assert_reachable(self.server, self.target)

    def test_the_directory_of_another_node_is_refused(self):
        self.join(self.server).stop()
        result = self.run_agent(self.server, "--node-name", "other", name=NODE)
        self.assert_refused(result, f"belongs to node {NODE}")

    def test_damaged_credentials_are_named_and_left_alone(self):
        agent = self.join(self.server)
        agent.stop()
        (agent.credentials_dir / "client-kubelet.key").write_text("rubbish")
        with self.assert_unchanged(agent.data_dir):
            result = self.run_agent(self.server, name=NODE)
        self.assert_refused(result, "client-kubelet.key: it holds no unencrypted PEM private key")


class LocalPortTest(AgentTest):
    def assert_leads_to_server(self, agent, port):
        kubelet = Client(("127.0.0.1", port), agent.credentials_dir / "server-ca.crt")
        self.assertEqual(kubelet.request("GET", "/ping").text, "pong")

    def test_one_that_was_taken_in_a_restart_is_served_again_once_it_is_free(self):
        agent = self.join(self.server)
        agent.stop()
        state, former = agent.credentials_dir / "state.json", free_port()
        state.write_text(json.dumps({**json.loads(state.read_text()), "localPort": former}))
        with socket.create_server(("127.0.0.1", former)):
            agent.start().wait_for_log(f"127.0.0.1:{former}: address already in use")
            agent.wait_until_connected()
            spare = json.loads(state.read_text())["localPort"]
            self.assertIn(spare, range(12_000, 20_000))
            self.assertIn(f":{spare}", (agent.credentials_dir / "kubelet.kubeconfig").read_text())
        for _ in range(2):
            agent.wait_for_log(f"{former}, leads to a server again")
            self.assert_leads_to_server(agent, former)
            self.assert_leads_to_server(agent, spare)
            agent.restart().wait_until_connected()


class ProxyTest(AgentTest):
    def proxy(self, login=""):
        return self.enterContext(WebProxy(self.server.port, login))

    def test_the_join_and_the_tunnel_go_through_https_proxy(self):
        # Only the proxy leads from this port to the server.
        address = f"localhost:{self.new_target(listening=False).port}"
        for name, variable, scheme in (("a", "HTTPS_PROXY", "http://"), ("b", "https_proxy", "")):
            with self.subTest(variable):
                proxy = self.proxy()
                env = {variable: scheme + proxy.address, "NO_PROXY": ".example,10.0.0.0/8"}
                options = (*self.allow, "--server", f"https://{address}")
                self.join(self.server, *options, name=name, env=env)
                self.assert_reachable(self.server, self.target, name)
                self.assertEqual(set(proxy.requests), {f"CONNECT {address} HTTP/1.1"})

    def test_the_proxys_credentials_are_decoded_and_sent(self):
        proxy = self.proxy("ann:p@ss:word")
        env = {"HTTPS_PROXY": f"http://ann:p%40ss%3Aword@{proxy.address}"}
        self.join(self.server, *self.allow, env=env)
        self.assert_reachable(self.server, self.target)
        self.assertTrue(proxy.requests)

    def test_a_refusing_proxy_is_named_and_tried_again(self):
        proxy = self.proxy("ann:another")
        env = {"HTTPS_PROXY": f"http://ann:hunter2@{proxy.address}"}
        agent = self.start_agent(self.server, "--log-level", "debug", env=env)
        agent.wait_for_log(f"proxy {proxy.address}: it answered 407 Proxy Authentication Required")
        self.assertEqual(self.server.nodes(), {})
        proxy.login = "ann:hunter2"
        agent.wait_until_connected()
        self.assertNotIn("hunter2", agent.log())

    def test_no_proxy_exempts_the_server(self):
        proxy = self.proxy()
        entries = ("*", "127.0.0.1", "a.example, 127.0.0.0/8", f"127.0.0.1:{self.server.port}")
        for number, entry in enumerate(entries):
            with self.subTest(entry):
                env = {"HTTPS_PROXY": f"http://{proxy.address}", "NO_PROXY": entry}
                self.join(self.server, name=f"node-{number}", env=env)
                self.assertEqual(proxy.requests, [])


class KubeconfigTest(AgentTest):
    def kubeconfig(self, subject=f"/O=system:nodes/CN=system:node:{NODE}", signer=None):
        self.certificate = self.directory / "kubelet.pem"
        (signer or client_ca(self.server)).issue(self.certificate, subject)
        # A kubelet's kubeconfig leads to the API server, which the agent is not to dial.
        apiserver = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        ca = self.server.tls_dir / "server-ca.crt"
        return write_kubeconfig(self.directory / "kubelet.conf", apiserver, ca, self.certificate)

    def start_as_kubelet(self, kubeconfig):
        options = ("--kubeconfig", kubeconfig, *self.allow)
        return self.start(Agent(self.directory / "kubelet", self.server.url, *options))

    def test_a_kubelets_certificate_opens_the_tunnel_with_no_token(self):
        self.start_as_kubelet(self.kubeconfig()).wait_until_connected()
        self.assert_reachable(self.server, self.target)
        node = self.server.nodes()[NODE]
        self.assertEqual([key["purpose"] for key in node["keys"]], ["client-kubelet"])

    def test_the_record_follows_the_kubelets_own_renewal(self):
        agent = self.start_as_kubelet(self.kubeconfig()).wait_until_connected()
        self.kubeconfig()
        self.server.restart()
        agent.wait_until_connected(2)
        self.assertEqual(len(self.server.nodes()[NODE]["keys"]), 2)
        self.server.admin("node", "revoke", NODE)
        answer = client_of(self.server, self.certificate).request("GET", "/api")
        self.assert_status(answer, 401, f"node {NODE} is revoked")

    def test_a_token_cannot_take_the_name_of_such_a_node(self):
        self.start_as_kubelet(self.kubeconfig()).wait_until_connected()
        result = self.run_agent(self.server, "--token", self.server.token, "--node-name", NODE)
        self.assert_refused(result, f"the name {NODE} is taken")

    def test_a_certificate_from_a_foreign_ca_opens_nothing(self):
        foreign = Authority.create(self.directory, "foreign")
        agent = self.start_as_kubelet(self.kubeconfig(signer=foreign))
        agent.wait_for_log("the client certificate is refused: it is not signed by this cluster's")
        self.assertEqual(self.server.nodes(), {})

    def test_a_kubeconfig_that_is_not_a_kubelets_is_refused(self):
        result = self.run_agent(self.server, "--kubeconfig", self.server.admin_kubeconfig)
        self.assert_refused(result, "is not a kubelet's")
