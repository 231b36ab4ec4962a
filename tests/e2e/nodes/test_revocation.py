"""What keeps a revoked machine out, and what administrators' decisions apply to."""

import json
import os
import pty
import select
import sqlite3
import subprocess
from contextlib import closing, suppress

from tests.e2e.applicant import KUBE_PROXY
from tests.e2e.joining import JoiningTest, id_of, new_name
from tests.e2e.rotating import server_token
from tests.e2e.streams import End
from tests.e2e.support import client_of
from tests.e2e.waiting import WAITS, key_of
from tests.harness.postern import binary
from tests.harness.process import DEFAULT_TIMEOUT, clean_environment
from tests.harness.wait import wait_until


class DecisionTest(JoiningTest):
    options = ()

    def setUp(self):
        super().setUp()
        self.serve(*self.options)

    def node(self, verb, *options, check=True):
        return self.server.admin("node", verb, self.name, *options, check=check)

    def assert_held(self, token=""):
        machine = self.applicant(new_name(), token=token)
        self.assert_status(machine.ask(), 503, f"{WAITS}, as the revoked node {self.name} may have")
        return machine

    def assert_joins(self, token=""):
        self.assert_granted(self.applicant(new_name(), token=token).ask())

    def temporary_token(self):
        return (self.server.data_dir / "server/temporary-token").read_text().strip()


class HoldTest(DecisionTest):
    def test_new_names_with_its_token_wait_until_that_is_rotated(self):
        bystander, other = self.applicant(new_name()), self.new_token()
        bystander.obtain()
        self.applicant().obtain()
        self.assertRegex(self.node("revoke").stdout, "waits for approval.*\n.*rotate --agent")
        self.crash_and_restart()
        self.assert_held(self.temporary_token())
        self.assert_granted(bystander.ask())
        self.assert_joins(other)

        honest = self.assert_held()
        self.assertEqual(self.server.nodes()[honest.name]["state"], "waiting")
        self.server.admin("node", "approve", honest.name)
        self.assert_granted(honest.ask())
        self.assert_held()

        self.server.admin("token", "rotate", "--agent")
        self.assertNotIn("approval", self.node("revoke").stdout)
        self.assert_joins()

    def test_only_the_tokens_that_it_showed_are_held(self):
        first, later, unused = (self.new_token() for _ in range(3))
        machine = self.applicant(token=first)
        machine.obtain()
        machine.obtain(token=later)
        self.assertIn(f"token delete {id_of(first)}", self.node("revoke").stdout)
        for token in first, later:
            self.assert_held(token)
        for token in unused, self.server.token, self.temporary_token():
            self.assert_joins(token)

    def test_a_record_that_names_no_token_holds_all_that_there_are(self):
        earlier = self.new_token()
        self.applicant().obtain()
        self.server.stop()
        with closing(sqlite3.connect(self.server.data_dir / "server/db/nodes.db")) as db, db:
            db.execute("UPDATE nodes SET record = json_remove(record, '$.joinTokens')")
        self.server.start()
        held = json.loads(self.node("revoke", "-o", "json").stdout)["heldTokens"]
        self.assertEqual([each["kind"] for each in held], ["agent", "bootstrap", "server"])
        for token in earlier, self.server.token, server_token(self.server):
            self.assert_held(token)
        self.assert_joins(self.new_token())

    def test_it_outlasts_the_names_next_holder(self):
        self.applicant().obtain()
        self.node("revoke")
        self.node("replace", "--any")
        successor = self.applicant().obtain()
        self.server.command += ["--claim-lifetime", "1s"]
        self.server.restart()
        self.wait_until_ended(successor)
        self.assertEqual(self.server.nodes(), {})
        self.crash_and_restart()
        self.assert_held()
        self.assert_status(self.applicant().ask(), 503, WAITS)
        self.assert_granted(self.applicant(token=self.new_token()).ask())

    def test_what_the_token_alone_fetched_ends_and_it_fetches_no_more(self):
        machine, nameless = self.applicant(), {"name": "", "password": ""}
        machine.obtain()
        proxy = machine.obtain(KUBE_PROXY, **nameless)
        with End(client_of(self.server, proxy).connect("http/1.1")) as connection:
            connection.send(b"HEAD /api HTTP/1.1\r\nHost: postern\r\n\r\n")
            self.assertRegex(connection.read_head(), "^HTTP/1.1 503 ")
            self.node("revoke")
            with suppress(ConnectionResetError):
                self.assertEqual(connection.read_to_end(), b"")
        self.assertFalse(self.is_accepted(proxy))
        self.assert_status(machine.ask(KUBE_PROXY, **nameless), 403, "until that token is rotated")
        self.server.admin("token", "rotate", "--agent")
        self.assertTrue(self.is_accepted(machine.obtain(KUBE_PROXY, **nameless)))


class TemporaryTokenTest(DecisionTest):
    def test_it_outlasts_a_restart_and_ends_with_the_agent_token(self):
        token = self.temporary_token()
        self.crash_and_restart()
        self.assertEqual((self.temporary_token(), self.tokens()), (token, {}))
        machine = self.applicant(token=token)
        machine.obtain()
        self.assert_status(machine.ask(KUBE_PROXY, name="", password=""), 400, "the agent token")
        self.assertIn("the temporary token that ends at 20", self.node("revoke").stdout)
        self.assert_held(token)
        self.assert_joins()

        self.server.admin("token", "rotate", "--agent")
        self.assertEqual(self.fetch("config", token).status, 401)
        wait_until("a new one", lambda: self.temporary_token() != token)
        self.assert_joins(self.temporary_token())

    def test_one_that_has_expired_is_refused_and_replaced(self):
        password = "0123456789abcdef" * 2
        self.server.admin("token", "rotate", "--agent", "--new-token", password)
        expired = self.server.token.partition("::")[0] + "::0fnn40.nmbncohapg5iu65r"
        self.assert_status(self.fetch("config", expired), 401, "expired at 2020-01-01T00:00:00Z")
        self.server.stop()
        (self.server.data_dir / "server/temporary-token").write_text(expired)
        self.server.start()
        self.assert_joins(self.temporary_token())

    def test_one_from_a_fast_clock_is_refused_and_the_server_says_how_to_end_it(self):
        self.server.admin("token", "rotate", "--agent", "--new-token", "0123456789abcdef" * 2)
        ahead = self.server.token.partition("::")[0] + "::14phs0.9cjn2e5uyvzyq8pz"
        self.assert_status(self.fetch("config", ahead), 401, "dated in the future")
        self.server.stop()
        (self.server.data_dir / "server/temporary-token").write_text(ahead)
        self.server.start().wait_for_log("2100-01-01T00:00:00Z.*token rotate --agent")
        self.assert_joins(self.temporary_token())


class ReplacementTest(DecisionTest):
    def test_the_next_machine_must_be_approved_unless_any_will_do(self):
        self.applicant().obtain()
        self.assertIn("that you approve", self.node("replace").stdout)
        self.crash_and_restart()
        stranger, meant = self.applicant(), self.applicant()
        self.assert_status(stranger.ask(), 503, f"{WAITS}, as it would replace")
        for verb, *options in ["replace"], ["approve"], ["approve", "--yes"]:
            command = f"`postern node {verb} {self.name} --fingerprint {key_of(stranger)[:16]}`"
            self.assert_refused(self.node(verb, *options, check=False), command)
        for machine in stranger, meant:
            self.assert_status(machine.ask(), 503, f"{WAITS}, as it would replace")
        self.node("approve", "--fingerprint", key_of(meant)[:16])
        self.assertEqual((stranger.ask().status, meant.ask().status), (403, 200))

        both = self.node("replace", "--any", "--fingerprint", key_of(meant), check=False)
        self.assert_refused(both, "not both")
        self.node("replace", "--any")
        self.assert_granted(stranger.ask())


class ConfirmationTest(DecisionTest):
    options = ("--admission", "manual")

    def at_terminal(self, verb, *options, typed):
        """What the command shows. `typed` is called once it asks, and gives the answer."""
        ours, theirs = pty.openpty()
        command = [binary(), "node", verb, self.name, *options, "--data-dir", self.server.data_dir]
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        shown = b""
        with subprocess.Popen(command, env=clean_environment(None), **ends), open(ours, "rb", 0):
            os.close(theirs)
            with suppress(OSError):  # A terminal whose command has ended gives EIO.
                while select.select([ours], [], [], DEFAULT_TIMEOUT)[0]:
                    shown += os.read(ours, 4096)
                    if shown.endswith(b"[y/N] "):
                        os.write(ours, typed().encode() + b"\n")
        return shown.decode()

    def test_a_terminal_is_shown_the_one_machine_and_its_answer_is_for_that_one(self):
        for verb in "approve", "replace":
            meant, latecomer = self.applicant(), self.applicant()
            self.assert_status(meant.ask(), 503, WAITS)
            shown = self.at_terminal(verb, typed=lambda: "")
            self.assertRegex(shown, f"(?s){key_of(meant)}.*127.0.0.1.*nothing was changed")
            self.assert_status(meant.ask(), 503, WAITS)

            self.at_terminal(verb, typed=lambda: latecomer.ask() and "y")
            self.assert_status(latecomer.ask(), 503, WAITS)
            self.assert_granted(meant.ask())
            self.node("reject", "--fingerprint", key_of(latecomer))

        self.node("replace", "--any")
        last = self.applicant()
        self.assert_status(last.ask(), 503, WAITS)
        self.at_terminal("approve", "--yes", typed=self.fail)
        self.assert_granted(last.ask())


class RejectionTest(DecisionTest):
    options = ("--admission", "manual")

    def act(self, verb, **body):
        path = f"/postern/v1/nodes/{self.name}/{verb}"
        return self.administrator(self.server).request("POST", path, body=body)

    def test_one_key_is_turned_away_and_the_name_stays_free(self):
        stranger, meant = self.applicant(), self.applicant()
        self.assert_status(stranger.ask(), 503, WAITS)
        self.assertIn(key_of(stranger), self.node("reject").stdout)
        self.crash_and_restart()
        self.assert_status(stranger.ask(), 403, "has rejected this machine")
        self.assertEqual(self.server.nodes(), {})
        self.assert_status(meant.ask(), 503, WAITS)
        self.node("approve")
        meant.obtain()
        self.assert_status(stranger.ask(), 403, "has rejected this machine")
        joined = self.node("reject", "--fingerprint", key_of(meant), check=False)
        self.assert_refused(joined, "has joined")
        self.node("replace", "--fingerprint", key_of(stranger))
        self.assert_granted(stranger.ask())

    def test_nothing_is_done_to_a_name_that_has_changed_since_it_was_shown(self):
        machine, rival = self.applicant(), self.applicant()
        machine.ask()
        waiting = self.server.nodes()[self.name]["etag"]
        self.node("approve")
        for verb in "approve", "reject", "replace":
            answer = self.act(verb, fingerprint=key_of(rival), ifMatch=waiting)
            self.assert_status(answer, 409, "has changed since it was shown")
        kubelet = machine.obtain()
        self.assert_status(self.act("revoke", ifMatch=waiting), 409, "has changed")
        self.assert_status(self.act("revoke", ifmatch=waiting), 400, "is not a field")
        self.assertTrue(self.is_accepted(kubelet))

        joined = self.server.nodes()[self.name]["etag"]
        machine.obtain(KUBE_PROXY)
        self.assertEqual(self.act("revoke", ifMatch=joined).json()["state"], "revoked")
