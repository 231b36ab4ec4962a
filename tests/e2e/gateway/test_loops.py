"""A server's threads. Connections go to the workers in turn, so a few reach them all."""

import os
import re
from pathlib import Path

from tests.e2e.calls import completed
from tests.e2e.observe import Metrics, RequestLog
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.certificates import Authority
from tests.harness.wait import wait_until

LOOPS = 3
NODES = "/postern/v1/nodes"


def sleeps_of_loops(pid):
    """How often the control thread and each worker have waited for work."""
    sleeps = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        name = "control" if thread.name == str(pid) else (thread / "comm").read_text().strip()
        if name == "control" or name.startswith("worker-"):
            status = (thread / "status").read_text()
            sleeps[name] = int(re.search(r"(?m)^voluntary_ctxt_switches:\s*(\d+)", status)[1])
    return sleeps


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

    def test_by_default_it_has_a_worker_for_each_core_that_it_may_use(self):
        server = self.start_server(prefix=("taskset", "-c", str(min(os.sched_getaffinity(0)))))
        self.assertEqual(set(sleeps_of_loops(server.pid)), {"control", "worker-0"})

    def test_dials_from_the_egress_socket_wake_only_their_tunnels_worker(self):
        self.serve()
        target, dials = self.new_target(), 60
        self.join(self.server, "--allow", target.port)
        before = sleeps_of_loops(self.server.pid)
        for _ in range(dials):
            self.assert_reachable(self.server, target)
        after = sleeps_of_loops(self.server.pid)
        self.assertEqual(len(after), LOOPS + 1)
        busy = [name for name in after if after[name] - before[name] >= dials / 2]
        self.assertRegex(" ".join(busy), r"\Aworker-\d\Z")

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
