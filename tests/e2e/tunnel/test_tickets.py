"""An agent resumes its TLS session, and is judged as if it had shown its certificate."""

from tests.e2e.observe import Metrics
from tests.e2e.rotating import rotate_ca
from tests.e2e.support import NODE, LoopbackTest


class TicketTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server, self.target = self.start_server(), self.new_target()
        self.agent = self.join(self.server, "--allow", self.target.port)

    def resumed(self):
        metrics = Metrics(self.administrator(self.server))
        return metrics.total("postern_tls_handshakes_total", resumed="true")

    def while_agent_sleeps(self, change):
        with self.agent.paused():
            change()
            self.server.restart()

    def test_a_ticket_outlasts_restarts_but_not_a_revocation(self):
        self.assertEqual(self.resumed(), 0)
        for count in 2, 3:
            self.server.restart()
            self.agent.wait_until_connected(count)
            self.assertEqual(self.resumed(), 1)
            self.assert_reachable(self.server, self.target)

        self.while_agent_sleeps(lambda: self.server.admin("node", "revoke", NODE))
        self.server.wait_for_log("refused a tunnel from .*revoked")
        self.assertGreater(self.resumed(), 0)
        self.assertFalse(self.server.nodes()[NODE]["connected"])

    def test_new_cas_end_it(self):
        self.while_agent_sleeps(lambda: rotate_ca(self.server, "--generate"))
        self.agent.wait_until_connected(2)
        self.assertEqual(self.resumed(), 0)
        self.assert_reachable(self.server, self.target)
