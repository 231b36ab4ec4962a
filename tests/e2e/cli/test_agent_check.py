"""`postern agent --check`: each step's faults, and that it changes nothing."""

import json
import shutil
import socket
import threading
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

from tests.e2e.findings import Findings, Site
from tests.e2e.support import NODE, LoopbackTest, client_ca, secret_of
from tests.e2e.waiting import WAITS
from tests.e2e.web_proxy import WebProxy
from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.postern import Agent, postern

STEPS = "files dns proxy tcp mtu tls ca-pin clock token name".split()
KUBELET = f"/O=system:nodes/CN=system:node:{NODE}"


class CheckTest(LoopbackTest):
    options = ()

    def setUp(self):
        super().setUp()
        self.server = self.start_server(*self.options)

    def check(self, *options, url="", token=None, name=NODE, folder="new", env=None):
        """Nothing may change on either side, and no secret be printed."""
        token = self.server.token if token is None else token
        data_dir = self.directory / folder
        command = ("agent", "--check", "-o", "json", "--server", url or self.server.url)
        options += ("--data-dir", data_dir, "--node-name", name)
        options += ("--token", token) if token else ()
        with self.assert_unchanged(self.server.data_dir, data_dir):
            result = postern(*command, *options, env=env, check=False)
        self.assertNotIn(secret_of(token or self.server.token), result.stdout + result.stderr)
        return Findings(self, result)

    def shut_address(self):
        return f"127.0.0.1:{self.new_target(listening=False).port}"


class Reaching(CheckTest):
    def site(self, authority, **dates):
        """It hands out the cluster's CA, and has a certificate from `authority`."""
        path = self.directory / "site.pem"
        certificate = authority.issue(path, "/CN=site", dns_name="localhost", **dates)
        pages = {"/ping": "pong", "/cacerts": (self.server.tls_dir / "server-ca.crt").read_text()}
        site = self.enterContext(Site(certificate, pages))
        return site, f"https://localhost:{site.port}"

    def test_a_new_machine_passes_and_leaves_no_trace(self):
        found = self.check(url=f"https://localhost:{self.server.port}").assert_sound()
        self.assertEqual(list(found.steps), STEPS)
        self.assertEqual(found.having("skipped"), ["proxy", "mtu"])
        self.assertEqual(self.server.nodes(), {})

    def test_each_server_gets_a_report(self):
        servers = ("--server", f"https://{self.shut_address()},{self.server.url}")
        place = ("--data-dir", self.directory / "new", "--node-name", NODE, "-o", "json")
        result = postern(
            "agent", "--check", *servers, *place, "--token", self.server.token, check=False
        )
        self.assertEqual(result.returncode, 1)
        self.assertEqual([each["ok"] for each in json.loads(result.stdout)["items"]], [False, True])

    def test_no_token_and_no_credentials(self):
        self.check(token="").assert_broken("files", "has not joined yet", "options")

    def test_a_name_that_does_not_resolve(self):
        # With no attempts, the resolver sends no query.
        found = self.check(url="https://door.invalid:6443", env={"RES_OPTIONS": "attempts:0"})
        found.assert_broken("dns", "look up door.invalid", "resolv.conf")

    def test_a_proxy_that_is_down_wants_a_login_or_works(self):
        found = self.check(env={"HTTPS_PROXY": self.shut_address()})
        found.assert_broken("proxy", "connection refused", "HTTPS_PROXY")
        proxy = self.enterContext(WebProxy(self.server.port, "ann:hunter2"))
        self.check(env={"HTTPS_PROXY": proxy.address}).assert_broken("proxy", "407", "PASSWORD")
        found = self.check(env={"HTTPS_PROXY": f"ann:hunter2@{proxy.address}"}).assert_sound()
        found.assert_step("proxy", "ok").assert_step("tcp", "ok", "through the proxy")
        self.assertNotIn("hunter2", str(found.steps))

    def test_a_port_that_is_shut(self):
        found = self.check(url=f"https://{self.shut_address()}")
        found.assert_broken("tcp", "connection refused", "firewall")

    def test_a_port_that_does_not_speak_tls(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))

        def greet():
            with listener.accept()[0] as client:
                client.recv(4096)
                client.sendall(b"SSH-2.0-OpenSSH\r\n")

        threading.Thread(target=greet, daemon=True).start()
        found = self.check(url=f"https://127.0.0.1:{listener.getsockname()[1]}")
        found.assert_broken("tls", "TLS", "Postern's port")

    def test_another_clusters_token(self):
        found = self.check(token=self.start_server(name="other").token)
        found.assert_broken("ca-pin", "does not match the hash", "Copy the token")

    def test_a_balancer_that_ends_tls_is_not_sent_the_token(self):
        site, url = self.site(Authority.create(self.directory, "balancer"))
        self.check(url=url).assert_broken("ca-pin", "not signed by this cluster", "pass TCP")
        self.assertEqual(site.authorizations, [])

    def test_a_name_that_the_servers_certificate_lacks(self):
        proxy = self.enterContext(WebProxy(self.server.port))
        found = self.check(url="https://door.invalid:6443", env={"HTTPS_PROXY": proxy.address})
        found.assert_broken("ca-pin", "valid only for", "--tls-san door.invalid")

    def test_a_clock_that_is_days_behind_the_servers(self):
        then = datetime.now(timezone.utc) + timedelta(days=3, hours=1)
        authority = Authority.at(self.server.tls_dir, "server-ca")
        site, url = self.site(authority, start=then, expiry=then + timedelta(days=1))
        site.date = format_datetime(then, usegmt=True)
        self.check(url=url).assert_broken("clock", "3d behind .* not yet valid", "timedatectl")
        site.date = ""
        self.check(url=url).assert_broken("clock", "not yet valid", "certificate check")


class Joining(CheckTest):
    def test_a_token_that_is_cut_short_or_deleted(self):
        self.check(token=self.server.token[:-1]).assert_broken("token", "cut short", "agent-token")
        token = self.server.admin("token", "create").stdout.strip()
        self.server.admin("token", "delete", secret_of(token).partition(".")[0])
        self.check(token=token).assert_broken("token", "deleted", "token create")

    def test_a_single_use_token_is_not_used_up(self):
        token = self.server.admin("token", "create", "--single-use").stdout.strip()
        self.check(token=token, name="first").assert_sound()
        options = ("--token", token, "--node-name", NODE)
        self.start(Agent(self.directory / NODE, self.server.url, *options)).wait_until_connected()
        self.check(token=token, name="first").assert_broken("name", "single use", ".")

    def test_a_name_or_address_that_it_may_not_have(self):
        self.join(self.server).stop()
        self.check().assert_broken("name", "the name shop is taken", "postern doctor shop")
        self.check(name="localhost").assert_broken("name", "no node may be named", ".")
        self.check("--node-ip", "10.43.0.1", name="till").assert_broken("name", "10.43.0.1", ".")

    def test_a_public_address_that_it_shares_is_no_obstacle(self):
        shared = ("--node-ip", "203.0.113.9")
        self.join(self.server, *shared).stop()
        self.check(*shared, name="till").assert_sound()

    def test_a_running_agent_keeps_its_tunnel_and_its_streams(self):
        target = self.new_target()
        agent = self.join(self.server, "--allow", target.port)
        near, far = self.open_stream(self.server, target)
        self.check(folder=NODE, token="").assert_sound().assert_step("token", "ok", "needs no")
        self.assert_carries(near, far)
        self.assertTrue(self.server.nodes()[NODE]["connected"])
        self.assertEqual(agent.log().count("tunnel connected"), 1)

    def test_a_joined_node_that_is_misnamed_expired_or_revoked(self):
        agent = self.join(self.server)
        agent.stop()
        found = self.check(folder=NODE, name="till")
        found.assert_broken("files", "belongs to node shop", "options")

        shutil.copytree(agent.data_dir, self.directory / "old")
        stem, now = self.directory / "old/agent/client-kubelet", datetime.now(timezone.utc)
        dates = {"start": now - timedelta(hours=2), "expiry": now - timedelta(hours=1)}
        key = stem.with_suffix(".key")
        client_ca(self.server).issue(stem.with_suffix(".crt"), KUBELET, key=key, **dates)
        found = self.check(folder="old", token="").assert_sound()
        found.assert_step("token", "warning", "expired", "renews by its password")

        self.server.admin("node", "revoke", NODE)
        self.check(folder=NODE, token="").assert_broken("token", "revoked", "postern doctor")
        self.check(folder=NODE).assert_broken("name", "revoked", ".")

    def test_a_kubelets_kubeconfig_makes_no_record(self):
        certificate = client_ca(self.server).issue(self.directory / "kubelet.pem", KUBELET)
        ca = self.server.tls_dir / "server-ca.crt"
        path = write_kubeconfig(self.directory / "kubelet.conf", self.server.url, ca, certificate)
        self.check("--kubeconfig", path, token="").assert_sound().assert_step("name", "ok")
        self.assertEqual(self.server.nodes(), {})


class WaitingRoom(CheckTest):
    options = ("--admission", "manual")

    def test_it_says_who_would_wait_and_puts_nobody_there(self):
        self.check().assert_sound().assert_step("name", "warning", WAITS, "node approve shop")
        self.assertEqual(self.server.nodes(), {})

        agent = self.start_agent(self.server)
        agent.wait_for_log(WAITS)
        agent.stop()
        self.server.admin("node", "approve", NODE)
        self.check(folder=NODE).assert_sound().assert_step("name", "ok")

        agent.start().wait_until_connected().stop()
        self.check().assert_broken("name", "another machine holds the name.*node replace", ".")
        self.assertEqual(self.server.nodes()[NODE]["waiting"], [])
