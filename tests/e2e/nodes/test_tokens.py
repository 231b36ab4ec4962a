"""Bootstrap tokens with no Kubernetes: their terms, bad input, their file, and their secrecy."""

import json
from contextlib import contextmanager

from tests.e2e import token_terms
from tests.e2e.applicant import authorization
from tests.e2e.joining import JoiningTest, hours_from_now, id_of
from tests.e2e.observe import RequestLog, write_policy
from tests.e2e.support import client_of, files_under
from tests.harness.process import run
from tests.harness.wait import wait_until

TOKENS = "/postern/v1/tokens"
BAD_LABELS = ("site", "=north", "a b=c", "a=b c", "a/b/c=d", f"{'k' * 64}=v", f"k={'v' * 64}")
BAD_TAINTS = ("site", "site=north", "site=north:Never", ":NoSchedule", "a b:NoSchedule")


def secret_half(token):
    return token.rpartition(".")[2]


def repeated(flag, form, count):
    return [word for number in range(count) for word in (flag, form.format(number))]


class TermsWithNoKubernetes(token_terms.TokenTerms):
    pass


class BadTokenInput(JoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def assert_makes_none(self, cause, *options):
        with self.subTest(options[:2]), self.assert_unchanged(self.server.data_dir):
            self.assert_refused(self.server.admin("token", "create", *options, check=False), cause)

    def test_a_bad_option_is_named(self):
        for ttl in "soon", "-1h", "9" * 20 + "h":
            self.assert_makes_none("--ttl", f"--ttl={ttl}")
        self.assert_makes_none("not a node name", "--node", "shop_1")
        for label in BAD_LABELS:
            self.assert_makes_none("label", "--label", label)
        for taint in BAD_TAINTS:
            self.assert_makes_none("taint", "--taint", taint)

    def test_32_labels_and_32_taints_are_the_most(self):
        labels, taints = ("--label", "key{}=a"), ("--taint", "key{}:NoSchedule")
        for marks in labels, taints:
            self.assert_makes_none("32", *repeated(*marks, 33))
        token = self.new_token(*repeated(*labels, 32), *repeated(*taints, 32))
        self.assert_granted(self.applicant(token=token).ask())

    def test_a_malformed_request_makes_no_token(self):
        # A term that was passed over would leave the token wider than was meant.
        admin = self.administrator(self.server)
        for body, cause in (
            (b"{", "JSON"),
            ([], "JSON object"),
            ({"ttlSeconds": -1}, "ttl"),
            ({"ttlSeconds": "60"}, "ttl"),
            ({"ttlSeconds": 2**63}, "ttl"),
            ({"singleUse": "true"}, "singleUse"),
            ({"single_use": True}, "single_use"),
            ({"node": ["shop"]}, "node"),
            ({"labels": {"site": "north"}}, "label"),
            ({"taints": "new:NoSchedule"}, "taint"),
            ({"taints": [7]}, "taint"),
        ):
            with self.subTest(body):
                self.assert_status(admin.request("POST", TOKENS, body=body), 400, cause)
        self.assertEqual(self.tokens(), {})

    def test_deleting_what_is_not_there_fails_and_repeats_no_secret(self):
        token = self.new_token()
        gone = self.new_token()
        self.server.admin("token", "delete", gone)
        for argument in id_of(gone), gone, gone[:-1], "../nodes", self.server.token:
            with self.subTest(argument[-12:]):
                result = self.server.admin("token", "delete", argument, check=False)
                self.assert_refused(result, "token")
                for secret in secret_half(gone)[:-1], self.server.token[-32:]:
                    self.assertNotIn(secret, result.stderr + self.server.log())
        self.assertEqual(list(self.tokens()), [id_of(token)])

    def test_a_description_cannot_forge_a_row_or_drive_the_terminal(self):
        self.server.admin("token", "create", "--description", "a\nforged\x1b[2J", check=False)
        self.assertNotRegex(self.server.admin("token", "list").stdout, "\nforged|\x1b")

    def test_an_agent_with_a_token_that_will_not_do_exits_and_leaves_nothing(self):
        deleted, used = self.new_token(), self.new_token("--single-use")
        self.server.admin("token", "delete", deleted)
        self.applicant("first", token=used).obtain()
        for token in deleted, used, self.new_token("--node", "other"), self.new_token()[:-3]:
            with self.subTest(id_of(token)), self.assert_unchanged(self.directory / "newcomer"):
                result = self.run_agent(self.server, "--token", token, "--node-name", self.name)
                self.assert_refused(result, "token")
                self.assertNotIn(secret_half(token), result.stderr)

    def test_an_agent_with_a_malformed_label_or_taint_does_not_join(self):
        options = ("--token-file", self.server.token_file, "--node-name", self.name)
        for kind, values in ("label", BAD_LABELS), ("taint", BAD_TAINTS):
            for value in values:
                with self.subTest(value):
                    result = self.run_agent(self.server, *options, f"--node-{kind}", value)
                    self.assert_refused(result, f'the {kind} "{value}"')
        self.assertEqual(self.server.nodes(), {})

    def test_an_agent_says_which_label_it_may_not_have(self):
        options = ("--token", self.new_token("--label", "tier=low"), "--node-name", self.name)
        for label in "node-role.kubernetes.io/master=true", "tier=high":
            with self.subTest(label):
                result = self.run_agent(self.server, *options, "--node-label", label)
                self.assertEqual(result.returncode, 1)
                self.assertIn(label.partition("=")[0], result.stderr.splitlines()[-1])

    def test_a_kubelets_malformed_or_endless_marks_are_refused(self):
        kubelet = self.applicant().obtain()
        for marks in {"labels": ["a b=c"]}, {"taints": ["a:Never"]}, {"labels": {"a": "b"}}:
            self.assert_status(self.mark(kubelet, **marks), 400, "label|taint")
        batches = ([f"key{batch}-{n}=a" for n in range(30)] for batch in range(10))
        answers = [self.mark(kubelet, labels=batch) for batch in batches]
        self.assert_granted(answers[0])
        self.assertLess(len(self.server.nodes()[self.name]["labels"]), 300)


class TokenKeeping(JoiningTest):
    @contextmanager
    def stored_tokens(self):
        """The file's list, to change while the server is stopped."""
        self.server.stop()
        path = self.server.data_dir / "server/db/tokens.json"
        stored = json.loads(path.read_text())
        yield stored["tokens"]
        path.write_text(json.dumps(stored))
        self.server.start()

    def test_an_expired_one_is_listed_as_such_for_an_hour_and_then_deleted(self):
        self.serve()
        recent, old = self.new_token(), self.new_token()
        expiries = {id_of(recent): hours_from_now(-0.5), id_of(old): hours_from_now(-2)}
        with self.stored_tokens() as stored:
            for token in stored:
                token["expires"] = expiries[token["id"]]
        wait_until("the old one to go", lambda: list(self.tokens()) == [id_of(recent)])
        self.assertRegex(self.server.admin("token", "list").stdout, f"\n{id_of(recent)} +expired ")
        self.assert_status(self.fetch("config", recent), 401, "expired at")

    def test_there_may_be_10000_and_no_more(self):
        self.serve()
        self.new_token()
        with self.stored_tokens() as stored:
            stored[:] = [stored[0] | {"id": f"{number:06}"} for number in range(9_999)]
        last = self.new_token()
        self.assert_refused(self.server.admin("token", "create", check=False), "10000 tokens")
        self.assertEqual(len(self.tokens()), 10_000)
        self.assert_granted(self.applicant(token=last).ask())

    def test_a_use_that_cannot_be_written_down_joins_nothing(self):
        self.server = self.start_server(prefix=self.ordinary_user())
        token, folder = self.new_token("--single-use"), self.server.data_dir / "server/db"
        folder.chmod(0o500)
        try:
            self.assertIn(self.applicant(token=token).ask().status, (500, 503))
            self.assert_refused(self.server.admin("token", "create", check=False), "tokens.json")
        finally:
            folder.chmod(0o700)
        self.assertEqual(list(self.tokens()), [id_of(token)])
        self.assert_granted(self.applicant(token=token).ask())

    def test_a_damaged_file_stops_the_start_and_is_left_alone(self):
        server = self.serve()
        token = self.new_token()
        server.stop()
        path = server.data_dir / "server/db/tokens.json"
        whole = path.read_bytes()
        for content in whole[: len(whole) // 2], b"", b"\xff\0", b"7":
            path.write_bytes(content)
            with self.subTest(content), self.assert_unchanged(server.data_dir):
                self.assert_refused(run(*server.command, check=False, timeout=20), str(path))
        path.write_bytes(whole)
        server.start()
        self.assert_granted(self.fetch("config", token))

    def test_deleting_the_file_ends_the_tokens_and_no_node(self):
        server = self.serve()
        token = self.new_token()
        kubelet = self.applicant(token=token).obtain()
        server.stop()
        (server.data_dir / "server/db/tokens.json").unlink()
        server.start()
        self.assertEqual(self.fetch("config", token).status, 401)
        self.assertTrue(self.is_accepted(kubelet))

    def test_no_log_list_event_or_file_has_the_secret(self):
        audit, access = RequestLog(self.directory / "audit"), RequestLog(self.directory / "access")
        policy = write_policy(self.directory / "policy", {"level": "RequestResponse"})
        server = self.serve(
            *("--log-level", "debug", "--access-log", access.path),
            *("--audit-log-path", audit.path, "--audit-policy-file", policy),
        )
        token = self.new_token("--single-use")
        agent = self.agent_with(token, "--log-level", "debug").wait_until_connected()
        self.assertEqual(self.applicant("other", token=token).ask().status, 403)
        for path in "/api", TOKENS:
            client_of(server).request("GET", path, authorization(token))
        self.assert_private(server.data_dir)
        seen = {path: path.read_bytes() for path in files_under(server.data_dir)}
        for command in ("token", "list"), ("node", "show", self.name):
            for form in (), ("-o", "json"):
                seen[command + form] = server.admin(*command, *form).stdout.encode()
        self.assertIn(id_of(token).encode(), seen["token", "list"])
        seen["delete"] = server.admin("token", "delete", token).stdout.encode()
        self.assertEqual(self.fetch("config", token).status, 401)
        agent.stop()
        server.stop()

        self.assertTrue(audit.lines(requestURI=TOKENS) and access.lines(path=TOKENS))
        seen |= {path: path.read_bytes() for path in files_under(self.directory)}
        secret = secret_half(token).encode()
        self.assertEqual([where for where, content in seen.items() if secret in content], [])
