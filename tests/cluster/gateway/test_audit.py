"""The audit log of requests for the API server: levels, stages, rules, and what it leaves out."""

import base64
import secrets

from tests.cluster.gateway_support import (
    CONFIGMAPS,
    TOKENS,
    GatewayTest,
    bearer,
    configmap,
    whoami,
)
from tests.e2e.applicant import Applicant
from tests.e2e.calls import completed
from tests.e2e.observe import RequestLog, write_policy
from tests.e2e.support import secret_of
from tests.harness.wait import wait_until
from tests.lab import tools

SECRETS = "/api/v1/namespaces/default/secrets"
EVERYTHING = {"level": "RequestResponse"}


class AuditTest(GatewayTest):
    def serve_with_policy(self, *rules, options=(), **fields):
        self.audit = RequestLog(self.directory / "audit")
        policy = write_policy(self.directory / "policy", *rules, **fields)
        self.serve("--audit-log-path", self.audit.path, "--audit-policy-file", policy, *options)

    def outcome(self, call):
        return self.audit.outcome(auditID=call.audit_id)

    def flush(self):
        """Once a later request is in the log, what is missing of earlier ones will never come."""
        self.outcome(whoami(self.admin))


class Levels(AuditTest):
    def test_each_level_adds_a_body(self):
        levels = ("None", "Metadata", "Request", "RequestResponse")
        self.serve_with_policy(*({"level": each, "users": [each]} for each in levels), EVERYTHING)
        for level in levels:
            sent = configmap(level)
            call = completed(self.user(level), "POST", CONFIGMAPS, body=sent)
            self.flush()
            with self.subTest(level):
                if level == "None":
                    self.assertEqual(self.audit.stages(call.audit_id), [])
                    continue
                event = self.outcome(call)
                self.assertEqual(event["level"], level)
                request = sent if "Request" in level else None
                self.assertEqual(event.get("requestObject"), request)
                response = call.json() if "Response" in level else None
                self.assertEqual(event.get("responseObject"), response)

    def test_event_agrees_with_the_api_servers_own(self):
        self.serve_with_policy({"level": "Metadata"})
        headers = {**bearer(TOKENS["old-door"]), "Impersonate-User": "bob", "User-Agent": "till/1"}
        call = completed(self.anonymous, "GET", f"{CONFIGMAPS}/absent?pretty=true", headers)

        def own_event():
            events = self.apiserver.audit_events("ResponseComplete")
            return next(event for event in events if event["auditID"] == call.audit_id)

        ours, theirs = self.outcome(call), wait_until("the API server's event", own_event)
        self.assertEqual(ours["user"]["uid"], "uid-of-old-door")
        if not tools.kubernetes_since(33):  # It takes no UID from a front proxy.
            del ours["user"]["uid"]
        for field in (
            *("kind", "apiVersion", "level", "requestURI", "verb", "user", "impersonatedUser"),
            *("sourceIPs", "userAgent", "objectRef"),
        ):
            with self.subTest(field):
                self.assertEqual(ours[field], theirs[field])
        self.assertEqual(ours["responseStatus"]["code"], 403)
        for field in "requestReceivedTimestamp", "stageTimestamp":
            self.assertRegex(ours[field], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$")

    def test_body_that_is_too_large_or_not_json_is_left_out_with_a_reason(self):
        self.serve_with_policy(EVERYTHING)
        large = completed(self.alice, "POST", CONFIGMAPS, body=configmap("x" * 2**18))
        yaml = {"Content-Type": "application/yaml", "Accept": "application/vnd.kubernetes.protobuf"}
        opaque = completed(self.alice, "POST", CONFIGMAPS, yaml, b"metadata: {generateName: a}")
        for call in large, opaque:
            event = self.outcome(call)
            self.assertEqual(event["responseStatus"]["code"], 201)
            for side in "request", "response":
                self.assertNotIn(f"{side}Object", event)
                self.assertTrue(event["annotations"][f"postern/{side}-body"])

    def test_number_out_of_range_neither_spoils_the_line_nor_hides_the_body(self):
        self.serve_with_policy(EVERYTHING)
        body = b'{"metadata": {"generateName": "a"}, "zero": 0e5557, "huge": 1e999}'
        call = completed(self.alice, "POST", CONFIGMAPS, {"Content-Type": "application/json"}, body)
        logged = self.outcome(call)["requestObject"]
        self.assertEqual((logged["zero"], logged["huge"]), (0, 1.7976931348623157e308))


class Stages(AuditTest):
    def test_short_request_is_received_and_completed(self):
        self.serve_with_policy(EVERYTHING)
        call = whoami(self.alice)
        self.assertNotIn("postern/aborted", self.outcome(call)["annotations"])
        self.assertEqual(self.audit.stages(call.audit_id), ["RequestReceived", "ResponseComplete"])

    def test_watch_is_logged_as_it_starts_and_as_it_is_cut(self):
        self.serve_with_policy(EVERYTHING)
        watch = self.watch(self.alice)
        self.flush()
        self.assertEqual(self.audit.stages(watch.audit_id), ["RequestReceived", "ResponseStarted"])
        watch.close()
        event = self.outcome(watch)
        self.assertEqual((event["verb"], event["responseStatus"]["code"]), ("watch", 200))
        self.assertEqual(event["annotations"]["postern/aborted"], "true")

    def test_early_refusal_has_only_the_stage_response_started(self):
        self.serve_with_policy(EVERYTHING)
        for path, headers, code in (
            (CONFIGMAPS, bearer("unknown"), 401),
            ("/api/v1/../v1/pods", {}, 400),
            (f"{CONFIGMAPS}?timeout=soon", {}, 400),
        ):
            with self.subTest(path):
                call = completed(self.anonymous, "GET", path, headers)
                self.flush()
                (event,) = self.audit.lines(auditID=call.audit_id)
                self.assertEqual(event["stage"], "ResponseStarted")
                self.assertEqual(event["responseStatus"]["code"], code)

    def test_stages_omitted_by_the_policy_and_by_the_rule_add_up(self):
        watches = {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseStarted"]}
        self.serve_with_policy(watches, EVERYTHING, omitStages=["RequestReceived"])
        watch = self.watch(self.alice)
        watch.close()
        self.outcome(watch)
        self.assertEqual(self.audit.stages(watch.audit_id), ["ResponseComplete"])


class Rules(AuditTest):
    def test_first_matching_rule_decides_and_no_match_logs_nothing(self):
        def core(*names, **more):
            return {"level": "Request", "resources": [{"group": "", "resources": names, **more}]}

        self.serve_with_policy(
            {"level": "None", "nonResourceURLs": ["/apis/apps"]},
            {"level": "Metadata", "nonResourceURLs": ["/apis*"]},
            {"level": "Metadata", "userGroups": ["system:masters"]},
            {"level": "Metadata", "users": ["alice"], "verbs": ["delete"]},
            {"level": "RequestResponse", "namespaces": ["shop"]},
            {"level": "RequestResponse", "resources": [{"group": "batch"}]},
            core("secrets", resourceNames=["key"]),
            core("pods", "services/*", "*/scale"),
        )
        default = "/api/v1/namespaces/default"
        expected = {
            "GET /apis/apps": None,
            "GET /apis/batch": "Metadata",
            "GET /version": None,
            f"DELETE {default}/pods/web": "Metadata",
            "GET /api/v1/namespaces/shop/pods": "RequestResponse",
            "GET /apis/batch/v1/jobs": "RequestResponse",
            "GET /apis/apps/v1/pods": None,
            f"GET {SECRETS}/key": "Request",
            f"GET {SECRETS}/other": None,
            f"GET {default}/pods": "Request",
            f"GET {default}/pods/web/status": None,
            f"GET {default}/services/web/status": "Request",
            f"GET {default}/replicationcontrollers/web/scale": "Request",
        }
        ids = {line: completed(self.alice, *line.split()).audit_id for line in expected}
        self.flush()
        levels = {event["auditID"]: event["level"] for event in self.audit.lines()}
        self.assertEqual({line: levels.get(ids[line]) for line in expected}, expected)

    def test_rules_match_the_caller_and_not_whom_it_impersonates(self):
        self.serve_with_policy({"level": "None", "users": ["bob"]}, EVERYTHING)
        event = self.outcome(whoami(self.admin, {"Impersonate-User": "bob"}))
        users = event["user"]["username"], event["impersonatedUser"]["username"]
        self.assertEqual(users, ("admin", "bob"))


class Secrecy(AuditTest):
    def test_no_token_password_or_secret_reaches_any_log(self):
        access = self.directory / "access"
        self.serve_with_policy(EVERYTHING, options=("--access-log", access, "--log-level", "debug"))
        hidden = [*self.use_tokens(), *self.use_a_secret(), *self.join_a_node()]
        self.server.stop()

        for log in self.audit.path, access, self.server.log_path:
            text = log.read_text()
            self.assertTrue(text)
            self.assertEqual([each for each in hidden if each in text], [], log.name)

    def send(self, status, method, path, headers=None, body=None, *, client=None):
        call = completed(client or self.admin, method, path, headers, body)
        self.assertEqual(call.status, status, call.body)
        return call

    def use_tokens(self):
        good, bad = TOKENS["tess"], secrets.token_hex(16)
        encoded = base64.urlsafe_b64encode(good.encode()).decode().rstrip("=")
        subprotocol = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Protocol": f"base64url.bearer.authorization.k8s.io.{encoded}, v5",
        }
        self.send(200, "GET", "/api", bearer(good), client=self.anonymous)
        self.send(401, "GET", "/api", bearer(bad), client=self.anonymous)
        self.send(403, "GET", "/api/v1/pods", subprotocol, client=self.anonymous)
        self.send(200, "GET", f"/api?access_token={bad}&Password={bad}&my%73ecret={bad}")
        self.send(400, "GET", f"/api/../api?token={bad}")
        reviews = "/apis/authentication.k8s.io/v1/tokenreviews"
        self.send(201, "POST", reviews, body={"spec": {"token": good}})
        self.lab.service_account_token("audited")
        account = "/api/v1/namespaces/default/serviceaccounts/audited"
        issued = self.send(201, "POST", f"{account}/token", body={}).json()["status"]["token"]
        return good, bad, encoded, issued

    def use_a_secret(self):
        plain = secrets.token_hex(12)
        encoded = base64.b64encode(plain.encode()).decode()
        manifest = {"metadata": {"name": "audited"}, "stringData": {"key": plain}}
        self.send(201, "POST", SECRETS, body=manifest)
        self.send(200, "PUT", f"{SECRETS}/audited", body=manifest)
        watch = "?watch=1&resourceVersion=0&timeoutSeconds=1"
        for path in f"{SECRETS}/audited", "/api/v1/secrets", SECRETS + watch:
            self.assertIn(encoded.encode(), self.send(200, "GET", path).body)
        self.send(200, "DELETE", SECRETS)
        return plain, encoded

    def join_a_node(self):
        applicant = Applicant(self.server, self.directory, "audited")
        applicant.obtain()
        wrong = secrets.token_hex(16)
        self.assertEqual(applicant.ask(password=wrong).status, 403)
        return applicant.password, wrong, secret_of(self.server.token)
