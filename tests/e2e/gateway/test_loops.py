"""What the gateway's loops share. Connections are dealt out in turn, so a few reach them all."""

from tests.e2e.calls import completed
from tests.e2e.observe import Metrics, RequestLog
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.certificates import Authority
from tests.harness.wait import wait_until

LOOPS = 3
NODES = "/postern/v1/nodes"


class LoopsTest(LoopbackTest):
    def serve(self, *options):
        self.server = self.start_server("--threads", LOOPS, *options)
        self.admin = self.administrator(self.server)

    def test_metrics_and_logs_cover_every_loop(self):
        audit, access = RequestLog(self.directory / "audit"), RequestLog(self.directory / "access")
        self.serve("--audit-log-path", audit.path, "--access-log", access.path)
        for call in [completed(self.admin, "GET", NODES) for _ in range(2 * LOOPS)]:
            self.assertEqual(audit.outcome(auditID=call.audit_id)["responseStatus"]["code"], 200)
            self.assertEqual(access.wait_for(auditID=call.audit_id)["status"], 200)
        Metrics(self.admin).wait_for(2 * LOOPS, "postern_requests_total", route=NODES)

    def test_a_new_ca_reaches_every_loop(self):
        old, new = (Authority.create(self.directory, name) for name in ("old", "new"))
        bundle = self.write("bundle", old.certificate.read_bytes())
        self.serve("--client-ca-file", bundle)
        ada = client_of(self.server, new.issue(self.directory / "ada", "/O=system:masters/CN=ada"))

        def statuses():
            return {ada.request("GET", NODES).status for _ in range(LOOPS)}

        self.assertEqual(statuses(), {401})
        new.certificate.replace(bundle)
        wait_until("every loop to trust it", lambda: statuses() == {200})
