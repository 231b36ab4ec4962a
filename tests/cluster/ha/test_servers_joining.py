"""Adding a server to a cluster, removing one, and what the servers know of each other and etcd."""

import base64
import json
import shutil
import urllib.request
from datetime import datetime

from tests.cluster.group_support import GroupTest, group_for_module, total
from tests.cluster.joining_support import LEASES
from tests.e2e.applicant import SERVING, Applicant, basic
from tests.e2e.rotating import BOOTSTRAP, PAYLOAD_FILES
from tests.e2e.support import LoopbackTest, client_of, secret_of
from tests.harness.certificates import new_key
from tests.harness.ports import free_port
from tests.harness.postern import Server, postern
from tests.harness.process import Daemon, run
from tests.harness.wait import wait_until
from tests.lab.api_lab import ApiLab

K3S_FILES = {**PAYLOAD_FILES, "EncryptionConfig": "cred/encryption-config.json"}
TOKENS = ("token", "agent-token")
# Only names in a certificate: nothing dials them.
SECOND_NAME, SECOND_ADDRESS = "second.example", "192.0.2.77"


def setUpModule():
    global group, first, second
    group = group_for_module("ServersJoining", "--secrets-encryption")
    first = group.add("--etcd-servers", group.etcd_url)
    second = group.add("--tls-san", f"{SECOND_NAME},{SECOND_ADDRESS}")
    group.wait_until_linked()


def shared_files(data_dir, names=(*K3S_FILES.values(), *TOKENS)):
    return {name: (data_dir / "server" / name).read_text() for name in names}


def as_server(server):
    return basic((server.data_dir / "server/token").read_text())


class AddingTest(GroupTest):
    def setUp(self):
        super().setUp()
        self.data_dir = self.directory / "newcomer"

    def assert_not_added(self, cause, *options, token_file=None, url=None):
        """Whichever command runs first."""
        options += ("--data-dir", self.data_dir, "--listen", "127.0.0.1:0")
        options += ("--server", url or first.url)
        options += ("--token-file", token_file or first.server_token_file)
        kubeconfig = ("--kubeconfig", first.data_dir / "server/cred/supervisor.kubeconfig")
        for command in ("apiserver-flags",), ("server", *kubeconfig):
            with self.subTest(command[0], cause=cause), self.assert_unchanged(self.data_dir):
                result = postern(*command, *options, check=False)
                self.assert_refused(result, cause)
                self.assertNotIn(secret_of(first.server_token_file.read_text()), result.stderr)

    def test_the_payload_has_k3ss_shape(self):
        payload = first.https().request("GET", BOOTSTRAP, as_server(first)).json()
        for key, entry in payload.items():
            self.assertEqual(entry.keys(), {"Timestamp", "Content"}, key)
            self.assertIsNotNone(datetime.fromisoformat(entry["Timestamp"]).tzinfo)
        content = {key: base64.b64decode(each["Content"]).decode() for key, each in payload.items()}
        files = shared_files(first.data_dir)
        for key, name in K3S_FILES.items():
            self.assertEqual(content[key], files[name], key)
        passwords = {row.split(",")[1]: row.split(",")[0] for row in content["PasswdFile"].split()}
        expected = {"server": secret_of(files["token"]), "node": secret_of(files["agent-token"])}
        self.assertEqual(passwords, expected)

    def test_an_added_server_has_the_clusters_secrets_and_keys_of_its_own(self):
        self.assertEqual(shared_files(second.data_dir), shared_files(first.data_dir))
        self.assert_private(second.data_dir)
        own = ["tls/client-supervisor.key"]
        self.assertNotEqual(shared_files(second.data_dir, own), shared_files(first.data_dir, own))

    def test_a_node_that_joined_one_server_is_known_to_the_other(self):
        applicant = Applicant(first, self.directory, self.node)
        certificate = applicant.obtain()
        self.assertEqual(second.https(certificate).request("GET", "/version").status, 200)
        self.assertEqual(Applicant(second, self.directory, self.node).ask().status, 403)

    def test_a_setting_that_differs_is_named(self):
        for option, value in (
            ("--cluster-cidr", "10.50.0.0/16"),
            ("--service-cidr", "10.51.0.0/16"),
            ("--cluster-domain", "other.local"),
            ("--egress-selector-mode", "agent"),
        ):
            self.assert_not_added(option, option, value)
        for key, value in (
            ("ClusterDNS", "10.43.0.53"),
            ("FlannelBackend", "vxlan"),
            ("DisableKubeProxy", True),
            ("DisableNPC", False),
        ):
            config = self.write("agent-config.json", json.dumps({key: value}).encode())
            self.assert_not_added(key, "--agent-config", config)

    def test_only_the_server_token_will_do(self):
        pin, _, login = first.server_token_file.read_text().strip().partition("::")
        wrong = self.write("wrong", f"{pin}::server:{'0' * 32}".encode())
        self.assert_not_added("token is wrong", token_file=wrong)
        self.assert_not_added("server token", token_file=first.token_file)
        other_ca = self.write("other-ca", f"K10{'0' * 64}::{login}".encode())
        self.assert_not_added("CA", token_file=other_ca)

    def test_a_first_start_needs_an_answer(self):
        url = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        self.assert_not_added("connection refused", url=url)

    def test_another_clusters_directory_is_left_alone(self):
        postern("apiserver-flags", "--data-dir", self.data_dir)
        self.assert_not_added("another cluster")

    def test_a_later_start_compares_again(self):
        postern("apiserver-flags", "--data-dir", self.data_dir, *first.joining_options)
        self.assert_not_added("--cluster-domain", "--cluster-domain", "other.local")

    def test_a_later_start_goes_on_if_the_token_is_refused(self):
        pin = first.token.partition("::")[0]
        stale = self.write("stale", f"{pin}::server:{'0' * 32}".encode())
        command = ("apiserver-flags", "--data-dir", self.data_dir, "--server", first.url)
        for token_file in first.server_token_file, stale:
            postern(*command, "--token-file", token_file)
            self.assertEqual(shared_files(self.data_dir), shared_files(first.data_dir))

    def test_a_later_start_goes_on_if_the_first_server_is_down(self):
        first.kill()
        second.apiserver_flags()
        group.restart(second)
        self.join_by(second)
        self.assert_reachable_from(second)


class PeersTest(GroupTest):
    def test_a_server_is_listed_from_its_start_until_it_is_removed(self):
        third = group.new_member(*first.joining_options)
        # With no `apiserver-flags` before it, and so no kubeconfig of its own.
        kubeconfig = first.data_dir / "server/cred/supervisor.kubeconfig"
        third.command[third.command.index("--kubeconfig") + 1] = str(kubeconfig)
        third.start().wait_until_ready()
        self.assertEqual(shared_files(third.data_dir), shared_files(first.data_dir))
        self.join(third, name=self.node)
        for server in first, second:
            self.wait_for_state(server, third.address, "linked")
        wait_until("its tunnel", lambda: first.peers()[third.address]["tunnels"] == 1)
        peers = first.peers()
        states = {address: peer["state"] for address, peer in peers.items()}
        others = dict.fromkeys((second.address, third.address), "linked")
        self.assertEqual(states, {first.address: "self", **others})
        self.assertEqual(len({peer["generation"] for peer in peers.values()}), 1)
        self.assertRegex(first.admin("peer", "list").stdout, rf"{third.address} +linked")

        third.kill()
        self.assertTrue(self.wait_for_state(first, third.address, "unreachable")["reason"])
        for state in "linked", "unreachable":
            self.assertEqual(total(first, "postern_peers", state=state), 1)
        self.assertIn(third.address, json.dumps(group.api("GET", LEASES)))

        first.admin("peer", "remove", third.address)
        for server in first, second:
            wait_until("it to be forgotten", lambda: third.address not in server.peers())
        self.assertNotIn(third.address, json.dumps(group.api("GET", LEASES)))

    def test_only_a_server_that_is_gone_can_be_removed(self):
        for address in first.address, second.address, "127.0.0.1:1", "nonsense":
            with self.subTest(address=address):
                self.assert_refused(first.admin("peer", "remove", address, check=False), address)
        self.assertEqual(first.peers().keys(), {first.address, second.address})

    def test_no_node_may_claim_another_servers_name_or_address_even_while_that_is_down(self):
        def assert_barred():
            answer = Applicant(first, self.directory, SECOND_NAME).ask(SERVING)
            self.assert_status(answer, 403, SECOND_NAME)
            answer = Applicant(first, self.directory, self.node).ask(SERVING, ip=SECOND_ADDRESS)
            self.assert_status(answer, 403, SECOND_ADDRESS)

        assert_barred()
        second.kill()
        group.restart(first)
        assert_barred()
        Applicant(first, self.directory, self.node).obtain(SERVING, ip="192.0.2.78")


class EtcdTest(LoopbackTest):
    def test_the_members_are_etcds_own(self):
        request = urllib.request.Request(f"{group.etcd_url}/v3/cluster/member/list", b"{}")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            (real,) = json.load(answer)["members"]
        (member,) = first.https().request("GET", "/db/info", as_server(first)).json()["members"]
        # As in k3s, the id is a number. etcd's own JSON has it as a string.
        self.assertEqual(member["ID"], int(real["ID"]))
        for field in "name", "peerURLs", "clientURLs":
            self.assertEqual(member[field], real[field])

    def test_it_takes_the_server_token_and_an_etcd_to_ask(self):
        for client, headers in (
            (first.https(), {}),
            (first.https(), basic(first.token)),
            (first.administrator(), {}),
        ):
            self.assert_status(client.request("GET", "/db/info", headers), 403, "server token")
        answer = second.https().request("GET", "/db/info", as_server(second))
        self.assert_status(answer, 404, "--etcd-servers")

    def test_an_etcd_that_wants_a_certificate_is_asked_after_one_that_is_down(self):
        key, certificate = new_key(self.directory / "etcd.key"), self.directory / "etcd.crt"
        run(
            *("openssl", "req", "-x509", "-subj", "/CN=etcd", "-key", key, "-out", certificate),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
        )
        url, shut = f"https://127.0.0.1:{free_port()}", self.new_target(listening=False)
        command = [
            *("etcd", "--name=guarded", f"--data-dir={self.directory / 'etcd'}"),
            *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            *(f"--cert-file={certificate}", f"--key-file={key}"),
            *("--client-cert-auth", f"--trusted-ca-file={certificate}"),
        ]
        etcd = Daemon(command, self.directory / "etcd.log").start()
        self.addCleanup(etcd.kill)
        server = self.start_server(
            *("--etcd-servers", f"https://127.0.0.1:{shut.port},{url}"),
            *("--etcd-cafile", certificate, "--etcd-certfile", certificate, "--etcd-keyfile", key),
        )

        def ask():
            return client_of(server).request("GET", "/db/info", as_server(server))

        (member,) = wait_until("etcd's answer", lambda: ask().json()["members"])
        self.assertEqual((member["name"], member["clientURLs"]), ("guarded", [url]))
        etcd.kill()
        failure = ask()
        self.assertGreaterEqual(failure.status, 500)
        self.assertIn("connection refused", failure.text)


class BorrowedCasTest(LoopbackTest):
    def test_servers_that_borrow_the_same_cas_share_tokens_and_relay(self):
        lab = self.enterContext(ApiLab("BorrowedCas"))
        (apiserver,) = lab.start_apiservers()
        kubeconfig = ("--kubeconfig", lab.kubeconfig(apiserver, lab.admin))
        old = self.start_server("--pki-dir", lab.tls_dir, *kubeconfig, name="old")
        joining = ("--server", old.url, "--token-file", old.data_dir / "server/token", *kubeconfig)

        stranger = self.directory / "stranger"
        where = ("--data-dir", stranger, "--listen", "127.0.0.1:0", "--pki-dir", first.tls_dir)
        self.assert_refused(postern("server", *where, *joining, check=False), "another cluster")
        self.assertEqual([path for path in stranger.rglob("*") if not path.is_dir()], [])

        pki = shutil.copytree(lab.tls_dir, self.directory / "pki")
        with self.assert_unchanged(pki):
            new = self.start(Server(self.directory / "new", "--pki-dir", pki, *joining))
            lab.wait_until_ready(new)
        self.assertEqual(shared_files(new.data_dir, TOKENS), shared_files(old.data_dir, TOKENS))
        target = self.new_target()
        self.join(new, "--allow", target.port)
        wait_until("the news", lambda: any(node["connected"] for node in old.nodes().values()))
        self.assert_reachable(old, target)
