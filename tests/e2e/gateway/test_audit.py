"""The audit log with no Kubernetes: Postern's own routes, and the file."""

import itertools
import json
import resource
import stat

from tests.e2e import http2
from tests.e2e.applicant import KUBELET, SERVING, Applicant
from tests.e2e.calls import completed, open_http2
from tests.e2e.observe import Metrics, RequestLog, write_policy
from tests.e2e.streams import Refused, TlsEnd, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.harness.wait import wait_until

NODES = "/postern/v1/nodes"
DECISION = "authorization.k8s.io/decision"
MIB = 2**20


def summary(event):
    return event["verb"], event["user"]["username"], event["responseStatus"]["code"]


class AuditTest(LoopbackTest):
    def serve(self, *options):
        self.audit = RequestLog(self.directory / "audit")
        self.server = self.start_server("--audit-log-path", self.audit.path, *options)
        self.admin = self.administrator(self.server)


class OwnRoutesTest(AuditTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def test_a_join_names_the_node_and_who_vouched_for_it(self):
        applicant = Applicant(self.server, self.directory)
        applicant.ask(SERVING, certificate=applicant.obtain(KUBELET))
        for purpose, user in (KUBELET, "postern:join-token"), (SERVING, f"system:node:{NODE}"):
            event = self.audit.outcome(requestURI=f"/v1-k3s/{purpose}.crt")
            self.assertEqual(summary(event), ("post", user, 200))
            self.assertEqual(event["annotations"]["postern/node"], NODE)
            self.assertEqual(event["level"], "Metadata")

    def test_an_administrative_call_has_its_decision(self):
        Applicant(self.server, self.directory).obtain()
        intern = client_ca(self.server).issue(self.directory / "intern.pem", "/CN=intern")
        for client, user, code, decision in (
            (client_of(self.server, intern), "intern", 403, "forbid"),
            (self.admin, "system:admin", 200, "allow"),
        ):
            path = f"{NODES}/{NODE}/revoke"
            event = self.audit.outcome(auditID=completed(client, "POST", path).audit_id)
            self.assertEqual((event["requestURI"], summary(event)), (path, ("post", user, code)))
            self.assertEqual(event["annotations"][DECISION], decision)
            self.assertNotIn("objectRef", event)

    def test_a_dial_is_logged_as_it_opens_and_as_it_ends(self):
        target = self.new_target()
        self.join(self.server, "--allow", target.port)
        for end, user in (
            (TlsEnd(self.admin), "system:admin"),
            (egress_socket(self.server), "postern:egress-socket"),
        ):
            with self.subTest(user), connect(end, f"{NODE}:{target.port}"), target.accept():

                def opened():
                    events = self.audit.lines(stage="ResponseStarted")
                    return next(each for each in events if each["user"]["username"] == user)

                event = wait_until("the dial's event", opened)
                self.assertEqual(summary(event), ("connect", user, 200))
                self.assertEqual(event["requestURI"], "/postern/connect")
                self.assertEqual(event["annotations"]["postern/target"], f"{NODE}:{target.port}")
                self.assertNotIn("ResponseComplete", self.audit.stages(event["auditID"]))
            self.audit.outcome(auditID=event["auditID"])

    def test_a_refused_dial_is_logged_with_its_code(self):
        with self.assertRaises(Refused) as refusal:
            connect(egress_socket(self.server), "absent:22")
        event = self.audit.outcome(verb="connect")
        self.assertEqual(event["annotations"]["postern/target"], "absent:22")
        self.assertRegex(str(refusal.exception), f"^{event['responseStatus']['code']} ")


class FileTest(AuditTest):
    def test_it_is_private_and_a_restart_appends_to_it(self):
        self.serve()
        first = completed(self.admin, "GET", NODES)
        self.server.restart()
        self.audit.outcome(auditID=completed(self.admin, "GET", NODES).audit_id)
        self.assertEqual(self.audit.stages(first.audit_id), ["RequestReceived", "ResponseComplete"])
        self.assertEqual(stat.S_IMODE(self.audit.path.stat().st_mode), 0o600)

    def test_rotation_keeps_the_newest_events_whole_and_in_order(self):
        self.serve("--audit-log-maxsize", 1, "--audit-log-maxbackup", 2, "--threads", 1)
        padding, requests = "x" * 50_000, 50
        for number in range(requests):
            self.admin.request("GET", f"{NODES}?{padding}", {"Audit-ID": str(number)})
        self.server.stop()

        files = sorted(self.directory.glob("audit*"), reverse=True)
        self.assertEqual([file.name for file in files], ["audit.2", "audit.1", "audit"])
        for file in files:
            self.assertLess(file.stat().st_size, 1.1 * MIB)
            self.assertEqual(stat.S_IMODE(file.stat().st_mode), 0o600)
        lines = [line for file in files for line in file.read_text().splitlines()]
        kept = [int(json.loads(line)["auditID"]) for line in lines]
        self.assertEqual(kept, sorted(2 * list(range(requests)))[-len(kept):])


class StrangersTest(AuditTest):
    def test_their_flood_is_cut_short_and_counted_while_users_are_still_logged(self):
        self.serve()
        stranger, metrics = client_of(self.server), Metrics(self.admin)
        event = self.audit.outcome(auditID=completed(stranger, "GET", "/" + "x" * 9000).audit_id)
        self.assertEqual(event["requestURI"], "/" + "x" * 511 + "...")

        end = self.enterContext(open_http2(stranger))
        streams = itertools.count(1, 2)

        def left_out_after_more():
            for _ in range(5):  # With no pause, in which the allowance would grow again.
                end.send(b"".join(http2.get(next(streams), "/ping") for _ in range(200)))
                for _ in range(200):
                    http2.next_frame(end, http2.DATA)
            return metrics.total("postern_audit_strangers_left_out_total")

        wait_until("the limit", left_out_after_more)
        self.audit.outcome(auditID=completed(self.admin, "GET", NODES).audit_id)


class FullDiskTest(AuditTest):
    """A limit on the size of the server's files stands in for the disk."""

    def serve(self, *options):
        rules = {"level": "None", "nonResourceURLs": ["/postern/metrics"]}, {"level": "Metadata"}
        policy = write_policy(self.directory / "policy", *rules)
        super().serve("--audit-policy-file", policy, *options)
        # The audit log must be past the limit while the server's own log is still below it.
        call = completed(self.admin, "GET", f"{NODES}?{'x' * 50_000}")
        self.audit.outcome(auditID=call.audit_id)
        # The disk fills in the middle of a line.
        self.limit_files(self.audit.path.stat().st_size + 10)
        self.admin.request("GET", NODES)
        metrics = Metrics(self.admin)
        wait_until("a drop", lambda: metrics.total("postern_log_lines_dropped_total", log="audit"))
        self.server.wait_for_log("(?i)audit.*too large")

    def limit_files(self, size):
        resource.prlimit(self.server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def test_by_default_events_are_dropped_and_requests_are_served(self):
        self.serve()
        self.assertEqual(self.admin.request("GET", NODES).status, 200)

    def test_strict_mode_refuses_what_it_would_log_until_it_can_write_again(self):
        self.serve("--audit-log-mode", "strict")
        self.assertEqual(completed(self.admin, "GET", NODES).refusal(), (503, "ServiceUnavailable"))
        self.assertEqual(self.admin.request("GET", "/postern/metrics").status, 200)
        self.assertEqual(self.admin.request("GET", "/postern/livez").status, 200)

        self.limit_files(resource.RLIM_INFINITY)
        wait_until("service", lambda: self.admin.request("GET", NODES).status == 200)
        self.audit.outcome(auditID=completed(self.admin, "GET", NODES).audit_id)
