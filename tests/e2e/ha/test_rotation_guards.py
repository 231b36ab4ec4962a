"""Rotations that are interrupted, overtaken or overlapped, on one server with no Kubernetes."""

import json
import shutil

from tests.e2e.applicant import basic
from tests.e2e.rotating import (
    BOOTSTRAP,
    RotationTest,
    ca_status,
    rotate_ca,
    server_token,
    wait_for_stragglers,
    with_token,
)
from tests.e2e.streams import TlsEnd
from tests.e2e.support import client_of
from tests.harness.ca_bundles import pem_blocks, pin_of_root
from tests.harness.certificates import Authority, Certificate
from tests.harness.postern import Agent, postern


class GuardTest(RotationTest):
    def test_a_start_finishes_a_rotation_that_died_between_a_key_and_its_certificate(self):
        nowhere = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        data_dir = self.directory / "control"
        postern("apiserver-flags", "--data-dir", data_dir, "--apiserver-url", nowhere)
        server = self.serve()
        live = shutil.ignore_patterns("*.sock", "*.db-*")
        before = shutil.copytree(data_dir, self.directory / "before", ignore=live)
        rotate_ca(server, "--generate")
        incoming, wanted = with_token(server, "GET", BOOTSTRAP).text, self.shared_files()
        server.stop()

        key = server.tls_dir / "client-supervisor.key"
        certificate, new_key = Certificate(key.with_suffix(".crt")), key.read_bytes()
        shutil.rmtree(data_dir)
        before.rename(data_dir)
        key.write_bytes(new_key)
        journal = data_dir / "server/cred/incoming.json"
        journal.write_text(incoming)
        self.assertFalse(certificate.belongs_to(key))

        server.command += ["--kubeconfig", str(data_dir / "server/cred/supervisor.kubeconfig")]
        server.start()
        self.assertFalse(journal.exists())
        self.assertEqual(self.shared_files(), wanted)
        self.assertTrue(certificate.belongs_to(key))
        signer = self.write("signer", pem_blocks(server.tls_dir / "client-ca.crt")[0].encode())
        self.assertTrue(certificate.is_signed_by(signer))

    def test_a_rotation_that_cannot_write_its_last_files_leaves_no_trace(self):
        server = self.server = self.start_server(prefix=self.ordinary_user())
        before, root = self.shared_files(), server.data_dir / "server"
        root.chmod(0o500)
        with self.assert_unchanged(server.data_dir):
            for change in ("certificate", "rotate-ca", "--generate"), ("token", "rotate"):
                result = server.admin(*change, check=False)
                self.assert_refused(result, "nothing was changed: .*token: permission denied")
        root.chmod(0o700)
        self.crash_and_restart()
        self.assertEqual((self.shared_files(), ca_status(server)["state"]), (before, "idle"))

    def test_a_rotation_does_not_begin_while_a_file_that_it_reloads_is_broken(self):
        users = Authority.create(self.directory, "users").certificate
        server = self.serve("--client-ca-file", users)
        users.write_text("rubbish")
        with self.assert_unchanged(server.data_dir):
            result = rotate_ca(server, "--generate", check=False)
        self.assert_refused(result, "nothing was changed: .*users.crt")

    def test_an_old_unfinished_change_does_not_undo_a_later_one(self):
        server = self.serve()
        old = with_token(server, "GET", BOOTSTRAP).text
        new = server.admin("token", "rotate").stdout.strip()
        journal = self.write("control/server/cred/incoming.json", old.encode())
        self.crash_and_restart()
        self.assertEqual((server_token(server), journal.exists()), (new, False))

    def test_a_request_whose_body_comes_after_its_token_was_rotated_is_refused(self):
        server = self.serve()
        body = json.dumps({"newToken": "x" * 40}).encode()
        headers = {"Host": "postern", "Content-Length": len(body), "Expect": "100-continue"}
        headers |= basic(server_token(server))
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with TlsEnd(client_of(server)) as slow:
            slow.send(f"PUT /v1-k3s/token HTTP/1.1\r\n{lines}\r\n".encode())
            self.assertRegex(slow.read_head(), r"\AHTTP/1.1 100 ")
            new = server.admin("token", "rotate").stdout.strip()
            slow.send(body)
            self.assertRegex(slow.read_head(), r"\AHTTP/1.1 401 ")
        self.assertEqual(server_token(server), new)
        self.assertEqual(with_token(server, "GET", BOOTSTRAP, token=new).status, 200)

    def test_the_token_of_a_rotation_outlasts_it(self):
        server = self.serve()
        (old_root,) = pem_blocks(server.tls_dir / "server-ca.crt")
        rotate_ca(server, "--generate")
        token = server.token
        root = pem_blocks(server.tls_dir / "server-ca.crt")[0]
        # k3s hashes the first certificate's root only if that stands later in the bundle.
        self.assertTrue(token.startswith(f"K10{pin_of_root(root)}::"))

        def assert_joins(name, bundle):
            served = client_of(server).request("GET", "/cacerts").text
            self.assertEqual(pem_blocks(self.write("served", served.encode())), bundle)
            identity = ("--token", token, "--node-name", name)
            self.start(Agent(self.directory / name, server.url, *identity)).wait_until_connected()

        assert_joins("during", [root, root, old_root])
        wait_for_stragglers(server)
        rotate_ca(server, "--finish")
        self.assertEqual(server.token, token)
        assert_joins("after", [root, root])
        self.crash_and_restart()
        self.assertEqual(server.token, token)

    def test_new_cas_are_not_generated_during_a_rotation_of_only_one(self):
        server = self.serve()
        Authority.create(self.directory / "new", "server-ca")
        rotate_ca(server, "--path", self.directory / "new", "--force")
        before = self.shared_files()
        self.assert_refused(rotate_ca(server, "--generate", check=False), "under way")
        self.assertEqual((self.shared_files(), ca_status(server)["state"]), (before, "rotating"))

        rotate_ca(server, "--finish")
        rotate_ca(server, "--generate")
        self.assertNotEqual(self.shared_files()["tls/client-ca.key"], before["tls/client-ca.key"])
