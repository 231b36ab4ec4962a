"""A server does not start without the records that it had, unless it is told to forget them."""

import json
import shutil

from tests.e2e.applicant import Applicant
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import postern
from tests.harness.process import run, words


class DatastoreTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.root = self.directory / "control/server"
        self.note = self.root / "datastore.json"

    def assert_will_not_start(self, server, cause):
        with self.assert_unchanged(server.data_dir):
            self.assert_refused(run(*server.command, check=False), cause)

    def test_a_lost_database_is_not_made_anew(self):
        server = self.start_server()
        Applicant(server, self.directory).obtain()
        server.admin("node", "revoke", NODE)
        server.kill()
        (self.root / "db/nodes.db").unlink()
        self.assert_will_not_start(server, f"nodes.db is gone; .* delete .*/db and {self.note}")

        # The log of the old database is still there, and must not come back by halves.
        self.note.unlink()
        self.assertEqual(server.start().nodes(), {})

    def test_a_lost_state_of_the_secrets_is_not_made_anew(self):
        server = self.start_server()
        server.stop()
        (self.root / "cred/cluster.json").unlink()
        self.assert_will_not_start(server, "cluster.json is gone")

    def test_the_api_servers_lost_keys_are_not_made_anew_or_left_out(self):
        flags = ("apiserver-flags", "--data-dir", self.root.parent, "--kubernetes-version", "1.34")
        postern(*flags, "--secrets-encryption")
        self.start_server().stop()
        for name in "cred/encryption-config.json", "tls/service.key":
            (self.root / name).unlink()
            with self.assert_unchanged(self.root):
                self.assert_refused(postern(*flags, check=False), f"{name} is gone")

    def test_a_server_does_not_bring_old_records_to_a_cluster_that_it_joins(self):
        nowhere = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        postern("apiserver-flags", "--data-dir", self.root.parent, "--apiserver-url", nowhere)
        server = self.start_server()
        Applicant(server, self.directory).obtain()
        server.stop()
        server.command += words("--server", nowhere, "--token-file", self.root / "token")
        server.command += words("--kubeconfig", self.root / "cred/supervisor.kubeconfig")
        result = run(*server.command, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, f"records from before this server joined, such as .*{NODE}")

    def test_a_directory_with_no_note_that_was_set_up_for_a_cluster_needs_its_kubeconfig(self):
        postern("apiserver-flags", "--data-dir", self.root.parent)
        server = self.start_server()
        server.restart().stop()
        self.note.unlink()
        self.assert_will_not_start(server, "seems to keep its node records in a cluster, so give")
        shutil.rmtree(self.root / "db")
        server.start()

    def test_so_does_one_that_has_only_what_the_first_server_shared(self):
        server = self.start_server()
        server.stop()
        self.note.unlink()
        server.start().wait_for_log("has no node records. If they are in a cluster")
        server.stop()
        self.note.unlink()

        state = self.root / "cred/cluster.json"
        plain = state.read_text()
        state.write_text(json.dumps(json.loads(plain) | {"borrowed": True}))
        self.assert_will_not_start(server, "seems to keep its node records in a cluster")
        state.write_text(plain)
        shutil.copy(self.root / "tls/client-admin.key", self.root / "tls/service.key")
        self.assert_will_not_start(server, "seems to keep its node records in a cluster")

    def test_a_kubeconfig_that_never_led_to_a_cluster_can_be_taken_back(self):
        nowhere = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        postern("apiserver-flags", "--data-dir", self.root.parent, "--apiserver-url", nowhere)
        server = self.start_server()
        Applicant(server, self.directory).obtain()
        server.command += ["--kubeconfig", str(self.root / "cred/supervisor.kubeconfig")]
        server.restart()
        del server.command[-2:]
        self.assertEqual(set(server.restart().nodes()), {NODE})

    def test_a_newer_note_is_left_alone(self):
        server = self.start_server()
        server.stop()
        self.note.write_text('{"format": 2}')
        self.assert_will_not_start(server, "datastore.json was written by a newer Postern")
