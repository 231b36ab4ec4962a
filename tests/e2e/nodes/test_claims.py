"""Claims to names: those never finished, the server's own, and those that are costly to check."""

from tests.e2e.applicant import KUBELET, SERVING, basic
from tests.e2e.calls import Call
from tests.e2e.joining import JoiningTest
from tests.e2e.support import client_of
from tests.harness.certificates import Certificate
from tests.harness.postern import Agent
from tests.harness.wait import wait_until

SERVER_NAME = "door.example"
SERVER_ADDRESS = "198.51.100.1"
PASSWORD = "0123456789abcdef" * 2


class UnfinishedClaims(JoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def shorten_lifetime(self):
        self.server.command += ["--claim-lifetime", "1s"]
        self.server.restart()

    def test_a_claim_with_no_tunnel_ends_with_its_keys(self):
        self.shorten_lifetime()
        kubelet = self.applicant().obtain()
        self.wait_until_ended(kubelet)
        self.assert_granted(self.applicant().ask())

    def test_a_node_that_had_a_tunnel_or_was_revoked_keeps_its_name(self):
        self.join(self.server, name="away").stop()
        self.applicant("stolen").obtain()
        self.server.admin("node", "revoke", "stolen")
        self.server.admin("token", "rotate", "--agent")
        # The youngest, so the others' time has come once it has gone.
        self.applicant().obtain()
        self.assert_taken()
        self.shorten_lifetime()
        wait_until("the claim to end", lambda: self.name not in self.server.nodes())
        self.assert_taken("away")
        self.assert_status(self.applicant("stolen").ask(), 403, "is revoked")

    def test_a_slow_machine_may_claim_its_name_again(self):
        self.shorten_lifetime()
        node = self.applicant(token=self.new_token("--single-use"))
        self.wait_until_ended(node.obtain())
        self.assert_granted(node.ask())


class OwnNode(JoiningTest):
    def setUp(self):
        super().setUp()
        self.name = SERVER_NAME
        self.options = ("--node-name", self.name, "--tls-san", f"{SERVER_NAME},{SERVER_ADDRESS}")
        self.password_file = self.directory / "password"

    def serve_with_file(self):
        self.serve(*self.options, "--node-password-file", self.password_file)

    def test_only_the_password_in_the_file_claims_it(self):
        self.serve_with_file()
        # The agent writes it, and may start after the server.
        self.password_file.write_text(f"{PASSWORD}\n")
        self.assert_status(self.applicant().ask(), 403, "password")
        self.assertEqual(self.server.nodes(), {})
        self.assert_granted(self.applicant(password=PASSWORD).ask())

    def test_it_alone_may_have_the_servers_name_and_address(self):
        self.password_file.write_text(f"{PASSWORD}\n")
        self.serve_with_file()
        issued = self.applicant(password=PASSWORD).obtain(SERVING, ip=SERVER_ADDRESS)
        names = Certificate(issued).extension("subjectAltName")
        self.assertEqual(names, {f"DNS:{SERVER_NAME}", f"IP Address:{SERVER_ADDRESS}"})
        answer = self.applicant("other", password=PASSWORD).ask(SERVING, ip=SERVER_ADDRESS)
        self.assert_status(answer, 403, "an address of the server")

    def test_with_no_file_or_an_empty_one_nothing_proves_that_it_is_here(self):
        self.serve_with_file()
        self.assert_status(self.applicant().ask(), 403, "a name of the server")
        self.password_file.write_text("\n")
        self.assert_status(self.applicant().ask(), 500, "is empty")
        self.assertEqual(self.server.nodes(), {})

    def test_the_password_does_not_stand_in_for_a_token(self):
        self.password_file.write_text(PASSWORD)
        self.serve_with_file()
        self.assert_status(self.applicant(password=PASSWORD).ask(token="0" * 32), 401, "token")

    def test_an_agent_in_the_servers_data_directory_needs_no_option(self):
        server = self.serve(*self.options)
        options = ("--node-name", self.name, "--node-ip", SERVER_ADDRESS)
        elsewhere = self.run_agent(server, "--token-file", server.token_file, *options)
        self.assert_refused(elsewhere, "of the server")
        here = Agent(server.data_dir, server.url, "--token-file", server.token_file, *options)
        here.log_path = self.directory / "agent.log"
        self.start(here).wait_until_connected()
        self.assertEqual(server.nodes()[self.name]["addresses"], [SERVER_ADDRESS])


class CostlyHashes(JoiningTest):
    """A password that a person might have chosen gets k3s's full cost."""

    QUEUED = 16

    def enqueue(self, count):
        """All at one moment, however slow their handshakes."""
        node, path = self.applicant(password="chosen"), f"/v1-k3s/{KUBELET}.crt"

        def call(number):
            headers = basic(self.server.token) | node.headers(name=f"costly-{number}")
            body = node.request(KUBELET)
            return Call(client_of(self.server), "POST", path, headers, body, unfinished=True)

        held = [self.enterContext(call(number)) for number in range(count)]
        return [each.finish() for each in held]

    def test_a_queue_of_them_holds_up_neither_a_cheap_one_nor_one_that_has_matched(self):
        server = self.serve()
        admin = self.administrator(server)
        known, cheap = self.applicant("known", password="chosen"), self.applicant("cheap")
        for _ in range(2):
            known.obtain()
        cheap.request(KUBELET)

        queue = self.enqueue(self.QUEUED)
        self.assertEqual(queue[0].status, 200)
        self.assert_granted(cheap.ask())
        self.assert_granted(known.ask())
        joined = admin.request("GET", "/postern/v1/nodes").json()["items"]
        self.assertLess(len(joined), 2 + self.QUEUED, "they waited for the whole queue")
        self.assertEqual({call.status for call in queue}, {200})
        self.assert_status(known.ask(password="guessed"), 403, "is taken")

    def test_a_full_queue_tells_the_next_to_come_back(self):
        self.serve()
        answer = next(call for call in reversed(self.enqueue(100)) if call.status != 200)
        self.assertEqual(answer.refusal(), (429, "TooManyRequests"))
        self.assertEqual(answer.headers["Retry-After"], "1")
        self.assert_granted(self.applicant().ask())
