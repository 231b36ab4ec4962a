"""What is stored on disk: format 1 opens, a newer one is left alone, and a backup restores."""

import dataclasses
import json
import shutil
import sqlite3
from contextlib import closing

from tests.e2e.applicant import Applicant
from tests.e2e.rotating import (
    BOOTSTRAP,
    ca_status,
    rotate_ca,
    shared_files,
    wait_for_stragglers,
    with_token,
)
from tests.e2e.stored import SampleTest
from tests.e2e.support import NODE, LoopbackTest, client_of, files_under
from tests.fixtures.sample import Sample
from tests.harness.postern import Server, postern
from tests.harness.process import run
from tests.harness.wait import wait_until
from tests.peers.sshd import USER, Sshd, public_key

NEWER = "newer Postern"


class FormatOneTest(SampleTest):
    def setUp(self):
        super().setUp()
        self.sample = Sample("format-1")
        self.data_dir = self.sample.unpack("server", self.directory / "control")


class Opening(FormatOneTest):
    def test_the_records_the_tokens_and_the_agent_work_as_they_did(self):
        self.assert_whole(self.start_server(), self.sample.facts["disk"])

    def test_the_shared_secrets_are_kept_and_can_be_rotated_further(self):
        before = shared_files(self.data_dir)
        flags = postern("apiserver-flags", "--data-dir", self.data_dir).stdout
        self.assertIn(f"{self.data_dir}/server/cred/encryption-config.json", flags)
        server = self.start_server()
        postern("certificate", "check", "--data-dir", self.data_dir)
        self.assertEqual(shared_files(self.data_dir), before)
        self.assertEqual(ca_status(server)["state"], "idle")
        self.assertEqual(client_of(server).request("GET", "/static/hello.txt").text, "hello\n")

        first_ca = self.write("first-ca.crt", self.sample.facts["firstCa"].encode())
        old_client = dataclasses.replace(client_of(server), ca=first_ca)
        self.assertEqual(old_client.request("GET", "/ping").text, "pong")
        rotate_ca(server, "--generate")
        self.assertEqual(old_client.request("GET", "/ping").text, "pong")

    def test_the_change_that_was_being_written_is_finished(self):
        (self.data_dir / "server/cred/incoming.json").write_bytes(self.sample.read("incoming.json"))
        token = self.sample.facts["incomingToken"]
        server = self.start_server()
        self.assertEqual(with_token(server, "GET", BOOTSTRAP, token=token).status, 200)

        # It begins a rotation of the CAs.
        wait_for_stragglers(server, ("node", "shop"))
        self.start(self.sample_agent(server)).wait_until_connected()
        wait_until("the end", lambda: rotate_ca(server, "--finish"))
        self.assertEqual(ca_status(server)["state"], "idle")

    def test_the_ssh_key_logs_in_and_the_host_keys_are_kept(self):
        sshd, folder = self.start(Sshd(self.directory / "sshd")), self.data_dir / "server/ssh"
        sshd.authorize(public_key(folder / "id_ed25519"))
        known = (folder / "known_hosts").read_text()
        node = ("--ssh-node", f"other={sshd.address}", "--ssh-user", USER)
        server = self.start_server(*node, "--ssh-trust-on-first-use")
        wait_until("the login", lambda: server.nodes()["other"]["connected"])
        self.assertIn(known, (folder / "known_hosts").read_text())


class NewerFormats(FormatOneTest):
    def make_newer(self, path, find=lambda stored: stored):
        stored = json.loads(path.read_text())
        self.assertEqual(find(stored)["format"], 1)
        find(stored).update(format=2, novelty=True)
        path.write_text(json.dumps(stored))

    def assert_left_alone(self, name, *command, data_dir=None):
        command = command or ("server", "--listen", "127.0.0.1:0")
        data_dir = data_dir or self.data_dir
        with self.assert_unchanged(data_dir):
            result = postern(*command, "--data-dir", data_dir, check=False)
            self.assert_refused(result, f"{name}.*{NEWER}")
        self.assertNotIn("delete", result.stderr)

    def test_of_the_server_directory(self):
        self.make_newer(self.data_dir / "server/cred/cluster.json")
        self.assert_left_alone("cluster.json")
        self.assert_left_alone("cluster.json", "apiserver-flags", "--kubernetes-version", "1.34")

    def test_of_a_server_directory_that_has_none_of_todays_other_files(self):
        kept = self.data_dir / "server/cred/cluster.json"
        self.make_newer(kept)
        for path in set(files_under(self.data_dir)) - {kept}:
            path.unlink()
        shutil.rmtree(self.data_dir / "server/tls")
        self.assert_left_alone("cluster.json")

    def test_of_the_server_directory_under_an_older_change(self):
        (self.data_dir / "server/cred/incoming.json").write_bytes(self.sample.read("incoming.json"))
        self.make_newer(self.data_dir / "server/cred/cluster.json")
        self.assert_left_alone("cluster.json")

    def test_of_a_token(self):
        self.make_newer(self.data_dir / "server/db/tokens.json", lambda all: all["tokens"][-1])
        self.assert_left_alone("tokens.json")

    def test_of_the_database(self):
        with closing(sqlite3.connect(self.data_dir / "server/db/nodes.db")) as database:
            self.assertEqual(database.execute("PRAGMA user_version").fetchone(), (1,))
            database.execute("PRAGMA user_version = 2")
        self.assert_left_alone("nodes.db")

    def test_of_the_agent_directory(self):
        server = self.start_server()
        folder = self.sample_agent(server).data_dir
        self.make_newer(folder / "agent/state.json")
        self.assert_left_alone("state.json", "agent", "--server", server.url, data_dir=folder)


class Backup(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server, self.target = self.start_server(), self.new_target()
        self.agent = self.join(self.server, "--allow", self.target.port)

    def test_a_copy_of_a_running_server_restores_at_another_path(self):
        postern("apiserver-flags", "--data-dir", self.server.data_dir)
        token = self.server.admin("token", "create").stdout.strip()
        restored = self.directory / "restored"
        restored.mkdir()
        run("cp", "-a", self.server.data_dir / "server", restored)
        for file in restored.glob("server/db/nodes.db*"):
            file.unlink()
        with closing(sqlite3.connect(self.server.data_dir / "server/db/nodes.db")) as live:
            with closing(sqlite3.connect(restored / "server/db/nodes.db")) as copy:
                live.backup(copy)

        # The backup knows of neither.
        late = self.join(self.server, "--allow", self.target.port, name="late")
        self.server.admin("node", "revoke", NODE)
        self.server.kill()
        shutil.rmtree(self.server.data_dir)

        flags = postern("apiserver-flags", "--data-dir", restored).stdout
        server = self.start(Server(restored, listen=f"127.0.0.1:{self.server.port}"))
        for text in flags, *(path.read_text("latin-1") for path in files_under(restored)):
            self.assertNotIn(str(self.server.data_dir), text)
        for agent in self.agent, late:
            agent.wait_until_connected(2)
            self.assert_reachable(server, self.target, agent.name)
        Applicant(server, self.directory, "newcomer", token=token).obtain()

    def test_a_node_that_lost_its_directory_is_replaced_and_joins_again(self):
        self.agent.kill()
        shutil.rmtree(self.agent.credentials_dir)
        self.assert_refused(run(*self.agent.command, check=False), "is taken")
        self.server.admin("node", "replace", NODE, "--any")
        self.agent.start().wait_until_connected()
        self.assert_reachable(self.server, self.target)
