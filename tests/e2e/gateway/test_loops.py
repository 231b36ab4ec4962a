"""A server's threads. Connections go to the workers in turn, so a few reach them all."""

import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.e2e.calls import completed
from tests.e2e.observe import Metrics, RequestLog
from tests.e2e.stream_support import MIB, checksum, send_and_finish
from tests.e2e.streams import connect_head, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_of
from tests.harness.certificates import Authority
from tests.harness.wait import wait_until

LOOPS = 3
NODES = "/postern/v1/nodes"


def sleeps_of_loops(pid):
    """How often the control thread and each worker have left their core.

    On a busy machine, a loop is as often preempted by the process that it wakes as it waits.
    """
    sleeps = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        name = "control" if thread.name == str(pid) else (thread / "comm").read_text().strip()
        if name == "control" or name.startswith("worker-"):
            status = (thread / "status").read_text()
            sleeps[name] = sum(map(int, re.findall(r"voluntary_ctxt_switches:\s*(\d+)", status)))
    return sleeps


class LoopsTest(LoopbackTest):
    def serve(self, *options):
        self.server = self.start_server("--threads", LOOPS, *options)
        self.admin = self.administrator(self.server)

    def busy_loops(self, step, *arguments):
        """The names of those that repeating a step wakes."""
        rounds, before = 60, sleeps_of_loops(self.server.pid)
        for _ in range(rounds):
            step(*arguments)
        after = sleeps_of_loops(self.server.pid)
        self.assertEqual(len(after), LOOPS + 1)
        return [name for name in after if after[name] - before[name] >= rounds / 2]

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
        target = self.new_target()
        self.join(self.server, "--allow", target.port)
        busy = self.busy_loops(self.assert_reachable, self.server, target)
        self.assertRegex(" ".join(busy), r"\Aworker-\d\Z")

    def test_a_connect_whose_target_comes_late_crosses_to_its_tunnels_worker(self):
        self.serve()
        target = self.new_target()
        self.join(self.server, "--allow", target.port)
        head, known = connect_head(f"{NODE}:{target.port}"), len("CONNECT ")
        callers = [self.enterContext(egress_socket(self.server)) for _ in range(LOOPS)]
        for near in callers:
            near.send(head[:known])
        # Once a later caller is served, these have gone to the workers in turn.
        self.assert_reachable(self.server, target)
        crossing = []
        for near in callers:
            near.send(head[known:])
            self.assertRegex(near.read_head(), r"\AHTTP/1.1 200 ")
            far = self.enterContext(target.accept())
            if len(self.busy_loops(self.assert_carries, near, far)) == 2:
                crossing.append((near, far))
        self.assertEqual(len(crossing), 2)

        (near, far), (cut_near, cut_far) = crossing
        with ThreadPoolExecutor(1) as pool:
            for writer, reader in (near, far), (far, near):
                data = random.randbytes(MIB)
                pool.submit(send_and_finish, writer, data)
                self.assertEqual(checksum(reader.read_to_end()), checksum(data))
        cut_far.reset()
        self.assertRaises(ConnectionError, cut_near.read_to_end)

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
