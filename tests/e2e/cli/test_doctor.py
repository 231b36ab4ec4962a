"""`postern doctor`, with no Kubernetes: each fault is made for real, and must be named."""

import re
import sqlite3
import unittest
from contextlib import closing

from tests.e2e import dialers
from tests.e2e.applicant import Applicant
from tests.e2e.findings import Findings
from tests.e2e.ssh_support import SshTest
from tests.e2e.support import NODE, LoopbackTest
from tests.e2e.waiting import WAITS, fingerprint_of
from tests.harness.postern import REPOSITORY
from tests.harness.wait import wait_until
from tests.peers.sshd import new_ssh_key

STEPS = "record approval certificate clock tunnel mtu route rules dial egress request".split()
STEPS += "pod-network cluster-dns metrics".split()


def doctor(test, server, *options, node=NODE):
    return Findings(test, server.admin("doctor", node, "-o", "json", *options, check=False))


class OwnAgent(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        self.target, self.shut = self.new_target(), self.new_target(listening=False)
        self.agent = self.join(self.server, "--allow", f"{self.target.port},{self.shut.port}")

    def test_a_sound_node_passes_each_step_that_applies_and_is_really_dialled(self):
        found = doctor(self, self.server, "--port", self.target.port).assert_sound()
        self.assertEqual(list(found.steps), STEPS)
        self.assertEqual(found.having("ok"), STEPS[:-5])
        found.assert_step("clock", "ok", "as its agent reads it")
        found.assert_step("tunnel", "ok", "this server holds it: postern")
        found.assert_step("egress", "skipped", "no Kubernetes")
        self.assertTrue(self.target.was_dialled())
        doctor(self, self.server).assert_sound().assert_step("dial", "skipped", "give --port")

    def test_a_name_that_never_joined(self):
        doctor(self, self.server, node="shpo").assert_broken("record", "shpo", "postern node list")

    def test_a_port_that_the_agent_does_not_allow(self):
        other = self.new_target()
        found = doctor(self, self.server, "--port", other.port)
        found.assert_broken("rules", "does not allow port", f"--allow {other.port}")
        self.assertFalse(other.was_dialled())

    def test_a_port_that_nothing_listens_on(self):
        found = doctor(self, self.server, "--port", self.shut.port).assert_step("rules", "ok")
        found.assert_broken("dial", "connection refused", "something listens")

    def test_an_agent_that_has_died(self):
        self.agent.kill()
        self.server.wait_for_log("disconnected")
        doctor(self, self.server).assert_broken("tunnel", "the last one ended at", "journalctl")

    def test_a_node_that_is_revoked_and_then_freed(self):
        self.agent.stop()
        self.server.admin("node", "revoke", NODE)
        doctor(self, self.server).assert_broken("approval", "revoked", "node replace shop")
        self.server.admin("node", "replace", NODE)
        doctor(self, self.server).assert_broken("record", "is open", "Join the new machine")

    def test_the_text_ends_with_the_broken_step_and_its_remedy(self):
        result = self.server.admin("doctor", "SHOP", "--port", self.shut.port, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"\Anode shop is ok, .*\n  It is .*\n\n  ok +record .*\n")
        self.assertRegex(result.stdout, r"\n  failed +dial .*refused\n +See that .*\n\Z")

    def test_bad_input_and_an_absent_server_are_named(self):
        for arguments, cause in (
            (("../x",), "not a node name"),
            (("127.0.0.1",), "not a node name"),
            ((NODE, "--port", 0), "--port"),
        ):
            self.assert_refused(self.server.admin("doctor", *arguments, check=False), cause)
        self.server.stop()
        self.assert_refused(self.server.admin("doctor", NODE, check=False), "cannot ask the server")


class Standing(LoopbackTest):
    def test_a_machine_that_waits_and_then_is_approved_while_it_is_off(self):
        server = self.start_server("--admission", "manual")
        agent = self.start_agent(server)
        agent.wait_for_log(WAITS)
        key = fingerprint_of(agent.credentials_dir / "serving-kubelet.key")
        doctor(self, server).assert_broken("approval", f"waits .* {key}", "node approve shop")
        agent.stop()
        server.admin("node", "approve", NODE)
        doctor(self, server).assert_broken("approval", f"reserved for the key {key}", "--check")

    def test_a_node_in_quarantine_is_reached_with_a_warning(self):
        server = self.start_server()
        self.join(server)
        path = f"/postern/v1/nodes/{NODE}/quarantine"
        self.assertEqual(self.administrator(server).request("POST", path, body={}).status, 200)
        doctor(self, server).assert_sound().assert_step("approval", "warning", "quarantine")

    def test_a_certificate_that_has_expired(self):
        server = self.start_server()
        Applicant(server, self.directory).obtain()
        server.stop()
        # The shortest lifetime is a minute, so its record is aged.
        path = server.data_dir / "server/db/nodes.db"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE nodes SET record = json_set(record, '$.keys[0].until', 1000)")
        server.start().wait_for_log("ready, with 1 node")
        doctor(self, server).assert_broken("certificate", "expired at", "Renew it")


class OtherTunnels(LoopbackTest):
    def walk(self, kind):
        target, shut = self.new_target(), self.new_target(listening=False)
        self.dialer = kind(self, [target.port, shut.port])
        found = doctor(self, self.dialer.server, "--port", target.port).assert_sound()
        found.assert_step("tunnel", "ok", kind.via).assert_step("dial", "ok")
        found.assert_step("clock", "skipped", "own tunnel").assert_step("rules", "skipped")
        self.assertTrue(target.was_dialled())
        doctor(self, self.dialer.server, "--port", shut.port).assert_broken("dial", "", "listens")
        return found

    def assert_route_refused(self, option):
        found = doctor(self, self.dialer.server, "--port", self.new_target().port)
        found.assert_broken("route", option, "restart the server")

    def test_k3s(self):
        self.walk(dialers.Remotedialer).assert_step("certificate", "ok")
        self.assert_route_refused("--remotedialer-allow")

    def test_konnectivity(self):
        self.walk(dialers.Konnectivity).assert_step("record", "skipped", "Konnectivity")

    def test_ssh(self):
        self.walk(dialers.Ssh).assert_step("record", "skipped", "SSH")
        self.assert_route_refused("--ssh-allow")


class OverSsh(SshTest):
    def test_a_key_that_sshd_does_not_take(self):
        self.options["--ssh-keyfile"] = new_ssh_key(self.directory / "other")
        self.serve()
        wait_until("a refusal", lambda: "being opened" not in self.server.nodes()[NODE]["reason"])
        found = doctor(self, self.server)
        found.assert_broken("tunnel", "does not accept the key", "--ssh-keyfile")


class Manual(unittest.TestCase):
    def test_each_message_of_posterns_that_it_quotes_is_in_the_source(self):
        paths = (path for path in REPOSITORY.glob("src/**/*.[ch]*") if "_test" not in path.name)
        source = re.sub(r'"\s+"', "", "".join(path.read_text() for path in paths))
        page = (REPOSITORY / "docs/guides/troubleshooting.md").read_text()
        tables = re.findall(r"^\| Postern says .*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
        cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
        messages = [message for cell in cells for message in re.findall("`([^`]+)`", cell)]
        self.assertGreater(len(messages), 30)
        for message in messages:
            with self.subTest(message):
                pattern = r"\{[^}]*\}".join(map(re.escape, message.split("…")))
                self.assertTrue(re.search(pattern, source))
