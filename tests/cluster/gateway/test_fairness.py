"""Seats and queues: one noisy client starves nobody else."""

from tests.cluster.gateway_support import (
    CONFIGMAPS,
    WHOAMI,
    GatewayTest,
    configmap,
    watch_of,
    whoami,
)
from tests.e2e import http2
from tests.e2e.calls import Call, completed, open_http2
from tests.e2e.observe import RequestLog

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
USER_QUEUE = 256
# Every level then has its least: two seats of each kind, of which one user may hold one.
FEW_SEATS = ("--max-requests-inflight", 4, "--max-mutating-requests-inflight", 4)
USERS_WRITES = {"level": "users", "kind": "write"}


class FairnessTest(GatewayTest):
    def wait_for_users_writes(self, *, seated, waiting):
        self.metrics.wait_for(seated, "postern_seats_taken", **USERS_WRITES)
        self.metrics.wait_for(waiting, "postern_requests_waiting", **USERS_WRITES)

    def write(self, client):
        """A whole request, whose answer is not waited for."""
        return self.enterContext(Call(client, "POST", WHOAMI, body={}))

    def assert_shed(self, call):
        self.assertEqual(call.refusal(), (429, "TooManyRequests"))
        self.assertEqual(call.headers["Retry-After"], "1")


class Seats(FairnessTest):
    def setUp(self):
        super().setUp()
        self.serve(*FEW_SEATS, "--request-timeout", "10m")

    def test_flooding_user_fills_its_own_queue_and_nobody_elses(self):
        seated = self.upload(self.alice)
        self.wait_for_users_writes(seated=1, waiting=0)
        queued = [self.write(self.alice) for _ in range(USER_QUEUE)]
        self.wait_for_users_writes(seated=1, waiting=USER_QUEUE)

        self.assert_shed(whoami(self.alice))
        self.assertEqual(self.metrics.total("postern_requests_shed_total", **USERS_WRITES), 1)
        self.assertEqual(whoami(self.user("bob")).status, 201)

        self.assertEqual({call.status for call in (seated.finish(), *queued)}, {201})
        self.wait_for_users_writes(seated=0, waiting=0)

    def test_full_level_holds_up_no_other_level_and_none_of_its_own_reads(self):
        for name in "alice", "bob", "carol":
            self.upload(self.user(name))
        self.wait_for_users_writes(seated=2, waiting=1)

        self.assertEqual(self.alice.request("GET", CONFIGMAPS).status, 200)
        self.assertEqual(whoami(self.user("system:node:shop", "system:nodes")).status, 201)
        self.assertEqual(whoami(self.admin).status, 201)
        self.wait_for_users_writes(seated=2, waiting=1)

    def test_users_who_take_no_responses_keep_only_themselves_waiting(self):
        no_window = http2.Frame(http2.SETTINGS, 0, bytes([0, 4, 0, 0, 0, 0]))
        for name in "slow", "slower":
            end = self.enterContext(open_http2(self.user(name)))
            end.send(no_window.encode())
            for stream in 1, 3:
                end.send(http2.get(stream, "/version"))
                http2.next_frame(end, http2.HEADERS)
            end.send(http2.get(5, "/version"))
        self.metrics.wait_for(2, "postern_requests_waiting", level="users", kind="read")
        self.assertEqual(self.alice.request("GET", CONFIGMAPS).status, 200)

    def test_busy_scheduler_still_wins_its_election(self):
        scheduler = self.user("system:kube-scheduler")
        self.upload(scheduler)
        self.upload(scheduler)
        self.metrics.wait_for(1, "postern_requests_waiting", level="control-plane")
        lease = {"metadata": {"name": "kube-scheduler"}}
        self.assertEqual(scheduler.request("POST", f"{LEASES}?dryRun=All", body=lease).status, 201)

    def test_masters_are_never_queued(self):
        uploads = [self.upload(self.admin) for _ in range(8)]
        self.assertEqual({upload.finish().status for upload in reversed(uploads)}, {201})

    def test_free_seat_goes_to_the_waiting_users_in_turn(self):
        leaving = self.upload(self.user("bob"))
        self.upload(self.user("carol"))
        self.wait_for_users_writes(seated=2, waiting=0)
        self.write(self.alice)
        self.wait_for_users_writes(seated=2, waiting=1)
        self.upload(self.alice)
        self.wait_for_users_writes(seated=2, waiting=2)
        latecomer = self.write(self.user("dave"))
        self.wait_for_users_writes(seated=2, waiting=3)

        leaving.finish()
        # In order of arrival, alice's upload would have taken the seat for good.
        self.assertEqual(latecomer.status, 201)

    def test_client_that_leaves_gives_back_its_seat_or_its_place(self):
        seated = self.upload(self.alice)
        self.wait_for_users_writes(seated=1, waiting=0)
        # With no body: over HTTP/1.1, a close behind an unread one cannot be seen by reading.
        queued = self.enterContext(Call(self.alice, "DELETE", f"{CONFIGMAPS}/absent"))
        self.wait_for_users_writes(seated=1, waiting=1)
        queued.close()
        self.wait_for_users_writes(seated=1, waiting=0)
        seated.close()
        self.wait_for_users_writes(seated=0, waiting=0)
        self.assertEqual(whoami(self.alice).status, 201)

    def test_started_watch_holds_no_seat(self):
        for _ in range(3):
            self.watch(self.alice)
        self.metrics.wait_for(0, "postern_seats_taken", level="users")
        self.assertEqual(self.alice.request("GET", CONFIGMAPS).status, 200)


class Settings(FairnessTest):
    def test_one_user_holds_half_of_its_levels_part(self):
        self.serve("--max-mutating-requests-inflight", 40)
        for _ in range(5):
            self.upload(self.alice)
        self.wait_for_users_writes(seated=3, waiting=2)

    def test_request_waits_a_quarter_of_the_timeout_and_is_then_shed(self):
        self.serve(*FEW_SEATS, "--request-timeout", "8s")
        self.upload(self.alice)
        self.wait_for_users_writes(seated=1, waiting=0)
        shed = whoami(self.alice)
        self.assert_shed(shed)
        self.assertFalse(self.reached_apiserver(shed))

    def test_each_user_has_its_own_cap_on_long_running_requests(self):
        self.serve("--max-long-running-per-user", 2)
        watches = [self.watch(self.alice) for _ in range(2)]
        self.assert_shed(completed(self.alice, "GET", watch_of(configmap())))
        self.assertEqual(self.alice.request("GET", CONFIGMAPS).status, 200)
        self.watch(self.user("bob"))

        watches[0].close()
        self.metrics.wait_for(2, "postern_long_running_requests")
        self.watch(self.alice)

    def test_each_caller_is_put_in_its_level(self):
        audit = RequestLog(self.directory / "audit")
        self.serve("--audit-log-path", audit.path)
        controller = self.user("system:kube-controller-manager")
        dns, till = (
            self.user(f"system:serviceaccount:{name}", "system:serviceaccounts")
            for name in ("kube-system:dns", "default:till")
        )
        for client, path, level in (
            (self.admin, LEASES, "exempt"),
            (controller, LEASES, "leader-election"),
            (dns, LEASES, "leader-election"),
            (self.user("system:node:shop", "system:nodes"), LEASES, "nodes"),
            (self.user("system:kube-proxy"), CONFIGMAPS, "nodes"),
            (controller, CONFIGMAPS, "control-plane"),
            (dns, CONFIGMAPS, "control-plane"),
            (till, LEASES, "service-accounts"),
            (self.alice, LEASES, "users"),
            (self.anonymous, LEASES, "anonymous"),
        ):
            event = audit.outcome(auditID=completed(client, "GET", path).audit_id)
            with self.subTest(user=event["user"]["username"], path=path):
                self.assertEqual(event["annotations"]["postern/priority-level"], level)


class Anonymous(FairnessTest):
    def test_long_running_request_that_never_starts_loses_its_seat(self):
        self.serve("--request-timeout", "1s")
        unfinished = self.upload(self.anonymous, "/api/v1/namespaces/default/pods/any/exec")
        self.assertEqual(unfinished.refusal(), (504, "Timeout"))
        self.metrics.wait_for(0, "postern_seats_taken", level="anonymous")
