"""What Postern asks the API server about a caller, how often, and what it remembers."""

from tests.cluster.gateway_support import (
    CONFIGMAPS,
    TOKENS,
    GatewayTest,
    bearer,
    certificate,
    whoami,
)
from tests.e2e.calls import Call, completed
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.rbac import RBAC_GROUP, binding, rule

TESS = bearer(TOKENS["tess"])
LONG_MEMORY = ("--review-cache-ttl", "10m")
NODES = "/api/v1/nodes"
BINDINGS = f"/apis/{RBAC_GROUP}/v1/clusterrolebindings"


class ReviewTest(GatewayTest):
    def wait_for_rights(self, user, path, status):
        direct = self.lab.https(self.apiserver, certificate(user))
        wait_until(f"{user} to get {status}", lambda: direct.request("GET", path).status == status)


class Tokens(ReviewTest):
    def setUp(self):
        super().setUp()
        self.earlier_reviews = self.all_reviews()

    def all_reviews(self):
        uris = [event["requestURI"] for event in self.apiserver.audit_events()]
        return sum("/tokenreviews" in uri for uri in uris)

    def reviews(self):
        """How many the API server has had in this test, by its own audit log."""
        return self.all_reviews() - self.earlier_reviews

    def call_with(self, token):
        return self.enterContext(Call(self.anonymous, "GET", "/api", token))

    def test_accepted_token_is_reviewed_once(self):
        self.serve(*LONG_MEMORY)
        uid = "uid-of-tess" if tools.kubernetes_since(33) else None
        for _ in range(5):
            user = whoami(self.anonymous, TESS).json()["status"]["userInfo"]
            self.assertEqual((user["username"], user.get("uid")), ("tess", uid))
        self.assertEqual(self.reviews(), 1)
        for source, count in ("apiserver", 1), ("cache", 4):
            self.metrics.wait_for(count, "postern_reviews_total", kind="token", source=source)

    def test_token_is_reviewed_again_after_the_ttl_however_often_it_is_used(self):
        self.serve("--review-cache-ttl", "1s")

        def reviewed_twice():
            return whoami(self.anonymous, TESS).status == 201 and self.reviews() == 2

        wait_until("a second review", reviewed_twice)

    def test_refused_token_is_reviewed_each_time_and_is_never_anonymous(self):
        self.serve(*LONG_MEMORY)
        for _ in range(3):
            call = completed(self.anonymous, "GET", "/version", bearer("unknown"))
            self.assertEqual(call.refusal(), (401, "Unauthorized"))
        self.assertEqual(self.reviews(), 3)

    def test_overlapping_requests_share_one_review(self):
        self.serve(*LONG_MEMORY)
        with self.apiserver.paused():
            calls = [self.call_with(TESS) for _ in range(8)]
            self.metrics.wait_for(7, "postern_reviews_total", kind="token", source="shared")
            # The review outlives the client that started it.
            calls.pop(0).close()
        self.assertEqual({call.status for call in calls}, {200})
        self.assertEqual(self.reviews(), 1)

    def test_64_new_tokens_are_reviewed_at_once_and_the_rest_wait(self):
        self.serve()
        with self.apiserver.paused():
            calls = [self.call_with(bearer(f"unknown-{number}")) for number in range(72)]
            self.metrics.wait_for(64, "postern_reviews_total", kind="token", source="apiserver")
        self.assertEqual({call.status for call in calls}, {401})
        self.assertEqual(self.reviews(), len(calls))

    def test_failed_review_is_not_remembered(self):
        self.lab.grant("doorman", rule("get", "/postern/metrics"))
        role = self.lab.grant("doorman", rule("*", "*", group="*"))
        self.wait_for_rights("doorman", NODES, 200)
        self.serve(*LONG_MEMORY, user="doorman")

        def statuses():
            token = self.anonymous.request("GET", "/api", TESS)
            access = self.user("doorman").request("GET", "/postern/metrics")
            return token.status, access.status

        self.lab.api("DELETE", f"{BINDINGS}/{role}")
        self.wait_for_rights("doorman", NODES, 403)
        # Not 401 or 403, which would blame the caller.
        self.assertEqual(statuses(), (503, 503))

        self.lab.api("POST", BINDINGS, binding(role, "User", "doorman"))
        self.wait_for_rights("doorman", NODES, 200)
        self.assertEqual(statuses(), (200, 200))

    def test_kubectl_says_to_log_in(self):
        result = self.lab.kubectl(self.serve(), "unknown").run("get", "--raw", "/api", check=False)
        self.assertEqual(
            result.stderr, "error: You must be logged in to the server (Unauthorized)\n"
        )


class Anonymous(GatewayTest):
    def test_turned_off_it_leaves_only_the_routes_for_anyone(self):
        self.serve("--anonymous-auth=false")
        call = completed(self.anonymous, "GET", "/version")
        self.assertEqual(call.refusal(), (401, "Unauthorized"))
        self.assertFalse(self.reached_apiserver(call))
        for path in "/ping", "/cacerts", "/postern/livez", "/postern/readyz":
            self.assertEqual(self.anonymous.request("GET", path).status, 200)
        self.assertEqual(self.anonymous.request("GET", "/version", TESS).status, 200)


class ConstrainedImpersonation(GatewayTest):
    def setUp(self):
        super().setUp()
        group = "authentication.k8s.io"
        self.lab.grant(
            "understudy",
            rule("impersonate:user-info", "users groups", group=group, names="bob staff"),
            rule("impersonate-on:user-info:list", "configmaps"),
        )

    def call(self, path, user="bob"):
        headers = {"Impersonate-User": user, "Impersonate-Group": "staff"}
        return completed(self.user("understudy", "cast"), "GET", path, headers)

    def test_the_api_server_decides_or_else_it_is_refused(self):
        self.serve("--review-cache-ttl", "0s")
        wait_until("the right", lambda: self.reached_apiserver(self.call(CONFIGMAPS)))
        secrets = CONFIGMAPS.replace("configmaps", "secrets")
        for call in self.call(CONFIGMAPS, user="carol"), self.call(secrets):
            self.assertEqual(call.status, 403)
            self.assertFalse(self.reached_apiserver(call))

        # The API server would check only Postern's rights.
        self.serve("--review-cache-ttl", "0s", impersonating=True)
        self.assertEqual(self.call(CONFIGMAPS).status, 403)


class Preauthorization(ReviewTest):
    def test_refused_request_never_reaches_the_api_server(self):
        self.serve("--preauthorize")
        allowed, refused = (completed(self.alice, "GET", path) for path in (CONFIGMAPS, NODES))
        self.assertEqual((allowed.status, refused.refusal()), (200, (403, "Forbidden")))
        self.assertTrue(self.reached_apiserver(allowed))
        self.assertFalse(self.reached_apiserver(refused))

    def test_answer_is_remembered_for_its_own_user_and_question(self):
        self.serve("--preauthorize", *LONG_MEMORY)
        for client, path, status in 3 * (
            (self.alice, CONFIGMAPS, 200),
            (self.alice, NODES, 403),
            (self.user("alice", "visitors"), CONFIGMAPS, 403),
            (self.admin, NODES, 200),
        ):
            self.assertEqual(client.request("GET", path).status, status)
        for source, count in ("apiserver", 3), ("cache", 6):
            self.metrics.wait_for(count, "postern_reviews_total", kind="access", source=source)

    def test_right_that_is_taken_away_ends_with_the_ttl(self):
        role = self.lab.grant("temp", rule("get", "/postern/metrics"))
        self.serve("--review-cache-ttl", "1s")
        temp = self.user("temp")
        wait_until("the grant", lambda: temp.request("GET", "/postern/metrics").status == 200)
        self.lab.api("DELETE", f"{BINDINGS}/{role}")
        wait_until("its end", lambda: temp.request("GET", "/postern/metrics").status == 403)

    def test_kubectl_prints_a_refusal_as_it_prints_the_api_servers(self):
        direct, through = (
            self.lab.kubectl(door, certificate("alice")).run("get", "node", "shop", check=False)
            for door in (self.apiserver, self.serve("--preauthorize"))
        )
        self.assertRegex(direct.stderr, r"^Error from server \(Forbidden\): ")
        self.assertEqual(through.stderr, direct.stderr)
