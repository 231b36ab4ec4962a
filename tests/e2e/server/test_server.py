"""Starting the server: its data directory, its addresses, its settings and what it prints."""

import json
import os
import pty
import re
import shutil
import sqlite3
import unittest
from contextlib import closing
from pathlib import Path

from tests.e2e.applicant import KUBELET, SERVING, Applicant, basic
from tests.e2e.streams import Refused, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_of, files_under, secret_of
from tests.harness.certificates import ECDSA, RSA, Authority, Certificate, write_kubeconfig
from tests.harness.https import Client
from tests.harness.netns import Namespace, namespaces_available
from tests.harness.postern import Agent, Server, binary, postern
from tests.harness.process import Daemon
from tests.harness.wait import Hopeless, wait_until

# The server CA, the client CA and the front proxy's.
KUBEADM = ("ca", "ca", "front-proxy-ca")
K3S = ("server-ca", "client-ca", "request-header-ca")


def run_server(data_dir, *options, **how):
    """Runs a server that is expected not to start."""
    where = ("--data-dir", data_dir, "--listen", "127.0.0.1:0")
    return postern("server", *where, *options, check=False, **how)


def apiserver_flags(*options, **how):
    lines = postern("apiserver-flags", *options, **how).stdout.splitlines()
    return dict(re.fullmatch(r"--([a-z0-9-]+)=(.+)", line).groups() for line in lines)


def make_pki(directory, layout, algorithm=ECDSA):
    made = {name: Authority.create(directory, name, algorithm) for name in set(layout)}
    return [made[name] for name in layout]


class StartTest(LoopbackTest):
    def test_the_first_start_makes_private_cas_tokens_and_an_admin_kubeconfig(self):
        server = self.start_server()
        for name in K3S:
            ca = Authority.at(server.tls_dir, name)
            self.assertTrue(Certificate(ca.certificate).belongs_to(ca.key))
            self.assertIn("CA:TRUE", Certificate(ca.certificate).extension("basicConstraints"))
        token = (server.data_dir / "server/token").read_text()
        self.assertRegex(token, r"\AK10[0-9a-f]{64}::server:[0-9a-f]{32}\n\Z")
        listed = postern("node", "list", "--kubeconfig", server.admin_kubeconfig, "-o", "json")
        self.assertEqual(json.loads(listed.stdout)["items"], [])
        self.assertTrue(server.egress_socket.is_socket())
        self.assert_private(server.data_dir)

    def test_a_restart_changes_nothing(self):
        server = self.start_server()
        Applicant(server, self.directory).obtain()
        self.assertEqual(server.stop(), 0)
        with self.assert_unchanged(server.data_dir):
            self.assertEqual(list(server.start().nodes()), [NODE])
            self.assertEqual(server.stop(), 0)

    def test_the_certificate_has_each_tls_san(self):
        server = self.start_server("--tls-san", "api.example", "--tls-san", "2001:db8::1")
        with client_of(server).connect("h2") as connection:
            names = connection.getpeercert()["subjectAltName"]
            self.assertEqual(connection.selected_alpn_protocol(), "h2")
        self.assertIn(("DNS", "api.example"), names)
        self.assertIn(("IP Address", "2001:DB8:0:0:0:0:0:1"), names)

    def test_a_command_says_when_the_server_is_not_running(self):
        server = self.start_server()
        server.stop()
        cause = f"cannot reach the server: .*:{server.port}: connection refused"
        self.assert_refused(server.admin("node", "list", check=False), cause)

    def test_it_answers_503_until_the_api_server_is_up(self):
        url = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        ca = Authority.create(self.directory, "ca").certificate
        kubeconfig = write_kubeconfig(self.directory / "kubeconfig", url, ca, "bearer")
        server = self.start_server("--kubeconfig", kubeconfig)
        server.wait_for_log("waiting for the API server: .*connection refused")
        admin = self.administrator(server)
        for path in ("/api", "/postern/readyz", "/postern/v1/nodes"):
            self.assert_status(admin.request("GET", path), 503, "^apiserver not ready$")
        self.assert_status(Applicant(server, self.directory).ask(), 503, "^apiserver not ready$")
        with self.assertRaisesRegex(Refused, "^503 apiserver not ready$"):
            connect(egress_socket(server), f"{NODE}:{self.new_target().port}")
        for path in ("/ping", "/cacerts", "/postern/livez"):
            self.assertEqual(admin.request("GET", path).status, 200)
        agent = self.start_agent(server)
        agent.wait_for_log("apiserver not ready; trying again")


class AnnouncementTest(LoopbackTest):
    def assert_joins(self, command):
        """Runs a line in a shell. Variables keep the agent out of this machine's own folders."""
        (self.directory / "bin").mkdir()
        (self.directory / "bin/postern").symlink_to(binary())
        env = {
            "PATH": f"{self.directory}/bin:{os.environ['PATH']}",
            "POSTERN_DATA_DIR": str(self.directory / NODE),
            "POSTERN_NODE_NAME": NODE,
        }
        agent = Daemon(["sh", "-c", f"exec {command}"], self.directory / "agent.log", env=env)
        self.start(agent).wait_for_log("tunnel connected")

    def test_the_printed_command_joins_a_node_and_holds_no_token(self):
        server = self.start_server("--program", "k8e", name="Ann's $erver")
        self.assert_joins(server.wait_for_log("postern agent .*/temporary-token'")[0])
        for name in "agent-token", "temporary-token":
            token = (server.data_dir / "server" / name).read_text()
            self.assertNotIn(secret_of(token), server.log())

    def test_a_terminal_is_shown_a_command_with_the_token(self):
        screen, terminal = (self.enterContext(open(end, "rb", 0)) for end in pty.openpty())
        os.set_blocking(screen.fileno(), False)
        server = Server(self.directory / "control")
        to_terminal = ("sh", "-c", 'exec "$@" >"$0"', os.ttyname(terminal.fileno()))
        daemon = self.start(Daemon(server.command, server.log_path, prefix=to_terminal))
        shown = bytearray()

        def announcement():
            shown.extend(screen.read(4096) or b"")
            return re.search(r"(postern agent .*)\r\n", shown.decode())

        command = wait_until("the join command", announcement)[1]
        token = (server.data_dir / "server/temporary-token").read_text().strip()
        self.assertTrue(command.endswith(f" --token {token}"))
        self.assert_joins(command)
        self.assertNotIn(secret_of(token), daemon.log())

    def test_no_secret_is_logged_even_at_debug(self):
        debug = ("--log-level", "debug")
        server, target = self.start_server(*debug), self.new_target()
        options = ("--token", server.token, "--node-name", NODE, "--allow", target.port, *debug)
        agent = self.start(Agent(self.directory / NODE, server.url, *options))
        agent.wait_until_connected()
        self.assert_reachable(server, target)
        rival, wrong, bearer = Applicant(server, self.directory), "e" * 32, "b" * 32
        self.assertEqual(rival.ask().status, 403)
        for headers in (basic(wrong), basic(server.token), {"Authorization": f"Bearer {bearer}"}):
            client_of(server).request("GET", f"/postern/v1/nodes?token={bearer}", headers)
        server.admin("node", "revoke", NODE)
        agent.wait_for_log("cannot join: .*revoked")
        agent.stop()
        server.stop()

        secrets = [rival.password, wrong, bearer, basic(server.token)["Authorization"].split()[1]]
        for path in files_under(server.data_dir) + files_under(agent.data_dir):
            if path.suffix == ".key":
                secrets.append(path.read_text().splitlines()[2])
            elif path.name.endswith(("token", "password")):
                secrets.append(secret_of(path.read_text()))
        logs = server.log() + agent.log()
        self.assertIn("the token is wrong", logs)
        self.assertEqual([secret for secret in secrets if secret in logs], [])


class AddressTest(LoopbackTest):
    def test_everything_works_on_ipv6_alone(self):
        server, target = self.start_server(listen="[::1]:0"), self.new_target("::1")
        self.assertEqual(server.url, f"https://[::1]:{server.port}")
        self.join(server, "--allow", f"[::1]:{target.port}", "--node-ip", "fd07::10")
        self.assert_reachable(server, target)
        self.assertRegex(server.nodes()[NODE]["from"], r"^\[::1\]:\d+$")
        self.assertEqual(server.admin_json("route", "[fd07::10]:10250")["node"], NODE)

    @unittest.skipUnless(namespaces_available(), "a network namespace needs root")
    def test_one_port_serves_both_families(self):
        # In a namespace, so that "every address" is loopback alone.
        network = self.enterContext(Namespace())
        server = self.start_server(listen=":0", prefix=network.prefix)
        for name, host in (("four", "127.0.0.1"), ("six", "[::1]")):
            url = f"https://{host}:{server.port}"
            self.join(server, "--server", url, name=name, prefix=network.prefix)
            self.assertEqual(server.nodes()[name]["from"].rpartition(":")[0], host)

    def test_a_port_in_use_is_named(self):
        address, data_dir = f"127.0.0.1:{self.new_target().port}", self.directory / "control"
        with self.assert_unchanged(data_dir):
            result = run_server(data_dir, "--listen", address)
        self.assert_refused(result, f"cannot listen on {address}: address already in use")

    def test_a_kubeconfig_that_leads_back_to_postern_is_refused(self):
        server = self.start_server()
        server.stop()
        options = ("--listen", f"127.0.0.1:{server.port}", "--kubeconfig", server.admin_kubeconfig)
        self.assert_refused(run_server(server.data_dir, *options), "leads to Postern itself")


class DataDirectoryTest(LoopbackTest):
    def assert_will_not_start(self, name, content, cause):
        """With `content` in one of its files, or with that file gone. Then puts it back."""
        path = self.data_dir / "server" / name
        original = path.read_bytes()
        path.unlink() if content is None else path.write_bytes(content)
        with self.subTest(file=name, cause=cause), self.assert_unchanged(self.data_dir):
            result = run_server(self.data_dir)
            self.assert_refused(result, cause)
            self.assertIn(str(path.with_suffix("")), result.stderr)
            self.assertNotRegex(result.stderr, "[0-9a-f]{20}")
        path.write_bytes(original)

    def used_directory(self):
        server = self.start_server()
        Applicant(server, self.directory).obtain()
        server.stop()
        self.data_dir = server.data_dir
        return server

    def test_an_unwritable_directory_is_named(self):
        user, data_dir = self.ordinary_user(), self.directory / "control"
        data_dir.mkdir(mode=0o555)
        with self.assert_unchanged(data_dir):
            result = run_server(data_dir, prefix=user)
        self.assert_refused(result, f"cannot write in {data_dir}: permission denied")

    def test_a_file_in_place_of_the_directory_is_named(self):
        path = self.write("control", b"notes")
        self.assert_refused(run_server(path), f"{path}: not a directory")

    def test_a_damaged_or_lost_ca_is_not_made_anew(self):
        tls = self.used_directory().tls_dir
        whole = (tls / "client-ca.crt").read_bytes()
        self.assert_will_not_start("tls/server-ca.crt", b"", "holds no PEM certificate")
        self.assert_will_not_start("tls/client-ca.crt", whole[:200], "damaged PEM certificate")
        self.assert_will_not_start("tls/server-ca.crt", None, "no such file")

    def test_a_damaged_or_mismatched_key_is_named(self):
        other = (self.used_directory().tls_dir / "client-ca.key").read_bytes()
        self.assert_will_not_start("tls/server-ca.key", other[:99], "holds no .* private key")
        self.assert_will_not_start("tls/server-ca.key", other, "the key is not the certificate's")
        self.assert_will_not_start("tls/client-ca.key", None, "no such file")

    def test_a_damaged_token_is_named(self):
        token = self.used_directory().token.encode()
        for name, content in (("token", b""), ("agent-token", token[:-4]), ("token", b"\xff\0")):
            self.assert_will_not_start(name, content, "is damaged; restore it, or delete it")

    def test_a_damaged_database_is_named(self):
        self.used_directory()
        whole = (self.data_dir / "server/db/nodes.db").read_bytes()
        self.assert_will_not_start("db/nodes.db", b"rubbish " * 600, "not a database")
        self.assert_will_not_start("db/nodes.db", whole[:5000], "malformed|damaged")

    def test_a_database_cut_to_nothing_is_not_taken_for_a_new_one(self):
        # That would free every name, the revoked ones too, for whoever holds the token.
        self.used_directory()
        (self.data_dir / "server/db/nodes.db").write_bytes(b"")
        with self.assertRaisesRegex(Hopeless, "nodes.db", msg="it started, with no records"):
            self.enterContext(Server(self.data_dir))

    def test_a_database_from_a_newer_release_is_left_alone(self):
        self.used_directory()
        newer = shutil.copy(self.data_dir / "server/db/nodes.db", self.directory)
        with closing(sqlite3.connect(newer)) as database:
            database.execute("PRAGMA user_version = 1000")
        self.assert_will_not_start("db/nodes.db", Path(newer).read_bytes(), "a newer Postern")

    def test_a_second_server_leaves_the_first_undisturbed(self):
        server, target = self.start_server(), self.new_target()
        self.join(server, "--allow", target.port)
        with self.assert_unchanged(server.data_dir):
            self.assert_refused(run_server(server.data_dir), "another Postern process is using")
        self.assert_reachable(server, target)


class ExistingPkiTest(LoopbackTest):
    def assert_adopts(self, layout, algorithm):
        pki = self.directory / "pki"
        server_ca, client_ca, _ = make_pki(pki, layout, algorithm)
        with self.assert_unchanged(pki):
            server, target = self.start_server("--pki-dir", pki), self.new_target()
            folder = self.join(server, "--allow", target.port).credentials_dir
        self.assert_reachable(server, target)
        for purpose, ca in ((SERVING, server_ca), (KUBELET, client_ca)):
            self.assertTrue(Certificate(folder / f"{purpose}.crt").is_signed_by(ca.certificate))
        admin = client_ca.issue(self.directory / "ann.pem", "/O=system:masters/CN=ann")
        client = Client(("127.0.0.1", server.port), server_ca.certificate, admin)
        self.assertEqual(client.request("GET", f"/postern/v1/nodes/{NODE}").status, 200)

    def test_kubeadms_layout_with_rsa(self):
        self.assert_adopts(KUBEADM, RSA)

    def test_kubeadms_layout_with_ecdsa(self):
        self.assert_adopts(KUBEADM, ECDSA)

    def test_k3ss_layout_with_rsa(self):
        self.assert_adopts(K3S, RSA)

    def test_k3ss_layout_with_ecdsa(self):
        self.assert_adopts(K3S, ECDSA)

    def test_an_incomplete_pki_is_refused(self):
        pki, data_dir = self.directory / "pki", self.directory / "control"
        with self.assert_unchanged(data_dir):
            self.assert_refused(run_server(data_dir, "--pki-dir", pki), "holds neither kubeadm's")
            make_pki(pki, KUBEADM)[0].key.unlink()
            self.assert_refused(run_server(data_dir, "--pki-dir", pki), "ca.key: no such file")

    def test_the_data_directory_of_another_cluster_is_refused(self):
        server = self.start_server()
        server.stop()
        make_pki(self.directory / "pki", KUBEADM)
        with self.assert_unchanged(server.data_dir):
            result = run_server(server.data_dir, "--pki-dir", self.directory / "pki")
        self.assert_refused(result, "belongs to another cluster")


class ApiServerFlagsTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.where = ("--data-dir", self.directory / "control")

    def test_the_flags_work_before_the_first_start_and_stay_true_after_it(self):
        flags = apiserver_flags(*self.where)
        files = {name: Path(value) for name, value in flags.items() if value.startswith("/")}
        contents = {name: path.read_bytes() for name, path in files.items()}
        server = self.start_server()
        self.assertEqual(apiserver_flags(*self.where), flags)
        self.assertEqual({name: path.read_bytes() for name, path in files.items()}, contents)
        self.assertIn(bytes(server.egress_socket), contents["egress-selector-config-file"])
        self.assertRegex(flags["kubelet-preferred-address-types"], "^Hostname,")
        for certificate, ca in (
            ("tls-cert-file", server.tls_dir / "server-ca.crt"),
            ("kubelet-client-certificate", files["client-ca-file"]),
            ("proxy-client-cert-file", files["requestheader-client-ca-file"]),
        ):
            self.assertTrue(Certificate(files[certificate]).is_signed_by(ca), certificate)

    def environment(self, *options):
        printed = postern("apiserver-flags", *self.where, "--environment", *options).stdout
        return dict(line.split("=") for line in printed.splitlines())

    def test_the_variables_give_a_quiet_log_35_s_of_the_api_servers_45(self):
        pings = {"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "10", "HTTP2_PING_TIMEOUT_SECONDS": "35"}
        self.assertEqual(self.environment(), pings)
        self.assertEqual(self.environment("--egress-selector-mode", "disabled"), {})
        both = postern("apiserver-flags", *self.where, "--environment", "--kubeadm", check=False)
        self.assert_refused(both, "give no --environment")

    def test_kubeadm_gets_the_same_flags_and_a_volume_for_each_path(self):
        flags = apiserver_flags(*self.where)
        yaml = postern("apiserver-flags", *self.where, "--kubeadm").stdout
        self.assertRegex(yaml, r"(?s)\AapiServer:\n  extraArgs:\n.*\n  extraVolumes:\n")
        named = dict(re.findall(r'- name: (.*)\n +value: "(.*)"', yaml))
        self.assertEqual(named, {**flags, **self.environment()})
        paths = [Path(value) for value in flags.values() if value.startswith("/")]
        paths.append(Server(self.directory / "control").egress_socket)
        mounts = re.findall(r'hostPath: "(.*)"\n +mountPath: "\1"', yaml)
        self.assertEqual(set(map(Path, mounts)), {path.parent for path in paths})

    def with_apiserver_on_path(self, version):
        folder = self.directory / f"bin-{version}"
        folder.mkdir()
        if version:
            (folder / "kube-apiserver").write_text(f"#!/bin/sh\necho Kubernetes {version}\n")
            (folder / "kube-apiserver").chmod(0o755)
        return {"prefix": ("env", f"PATH={folder}", "POSTERN_KUBERNETES_VERSION=")}

    def test_the_flags_and_kubeadms_format_suit_the_release(self):
        for on_path, options, has_uid, is_list in (
            ("", (), False, True),
            ("v1.30.3", (), False, False),
            ("v1.32.9", (), False, True),
            ("v1.33.0+k3s1", (), True, True),
            ("v1.34.3", ("--kubernetes-version", "1.30"), False, False),
            ("v1.31.0", ("--kubernetes-version", "v1.34.3", "--kubeadm-api=v1beta3"), True, False),
        ):
            with self.subTest(on_path):
                how = self.with_apiserver_on_path(on_path)
                result = postern("apiserver-flags", *self.where, "--kubeadm", *options, **how)
                self.assertEqual("requestheader-uid-headers" in result.stdout, has_uid)
                self.assertEqual("- name: requestheader-group" in result.stdout, is_list)
                self.assertEqual("--kubernetes-version" in result.stderr, not on_path)

    def test_a_release_that_is_too_old_or_misspelt_is_refused(self):
        for version, cause in ("1.29", "needs Kubernetes 1.30"), ("latest", "not a version"):
            options = (*self.where, "--kubernetes-version", version)
            self.assert_refused(postern("apiserver-flags", *options, check=False), cause)

    def test_an_existing_cluster_keeps_its_own_certificates(self):
        *_, front_proxy = make_pki(self.directory / "pki", KUBEADM)
        flags = apiserver_flags(*self.where, "--pki-dir", self.directory / "pki")
        self.assertEqual(flags["requestheader-client-ca-file"], str(front_proxy.certificate))
        self.assertEqual(flags["requestheader-allowed-names"], "front-proxy-client")
        self.assertFalse({"tls-cert-file", "client-ca-file"} & set(flags))

    def test_disabled_egress_has_no_selector(self):
        flags = apiserver_flags(*self.where, "--egress-selector-mode", "disabled")
        self.assertNotIn("egress-selector-config-file", flags)


class SettingsTest(LoopbackTest):
    def test_a_flag_beats_a_variable_which_beats_the_file(self):
        config = self.write("config.yaml", f"data-dir: {self.directory}/file\n".encode())
        variable = {"POSTERN_DATA_DIR": f"{self.directory}/variable"}
        for winner, options, env in (
            ("file", (), {}),
            ("variable", (), variable),
            ("flag", ("--data-dir", self.directory / "flag"), variable),
        ):
            flags = apiserver_flags("--config", config, *options, env=env)
            self.assertTrue(flags["client-ca-file"].startswith(f"{self.directory}/{winner}/"))

    def test_lists_and_numbers_come_from_the_file_and_from_variables(self):
        config = self.write("config.yaml", b"threads: 2\ndirect-name: [a.example, b.example]\n")
        env = {"POSTERN_CONFIG": str(config), "POSTERN_DIRECT_CIDR": "127.0.0.2/32,127.0.0.3/32"}
        server = self.start_server(env=env)
        for host in ("a.example", "b.example", "127.0.0.2", "127.0.0.3"):
            self.assertEqual(server.admin_json("route", f"{host}:80")["action"], "direct", host)

    def test_a_bad_file_is_refused(self):
        data_dir = self.directory / "control"
        for text, cause in (
            (b"tls-sans: api.example", '"tls-sans" is not an option of any command'),
            (b"threads: [1, 2]", '"threads" must be one value'),
            (b"- threads", "must hold lines of key: value"),
            (b"token: [0123456789abcdef", "line 1"),
        ):
            with self.subTest(cause=cause), self.assert_unchanged(data_dir):
                result = run_server(data_dir, "--config", self.write("config.yaml", text))
                self.assert_refused(result, f"config.yaml.*{cause}")
                self.assertNotIn("0123456789abcdef", result.stderr)

    def test_a_bad_value_is_refused_under_its_flags_name(self):
        data_dir = self.directory / "control"
        for flag, value in (
            ("--threads", "0"),
            ("--listen", "127.0.0.1"),
            ("--cert-lifetime", "soon"),
            ("--cert-lifetime", "59s"),
            ("--tls-san", "a b"),
            ("--direct-cidr", "127.0.0.1/33"),
            ("--egress-selector-mode", "all"),
            ("--egress-socket", self.directory / ("s" * 120)),
            ("--no-such-flag", "1"),
        ):
            with self.subTest(flag=flag, value=value), self.assert_unchanged(data_dir):
                self.assert_refused(run_server(data_dir, flag, value), flag)
