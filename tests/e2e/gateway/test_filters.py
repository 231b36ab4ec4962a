"""The filters that need no API server: headers, CORS, identity, GOAWAY and the access log."""

import json
import uuid

from tests.e2e import http2
from tests.e2e.applicant import Applicant, basic
from tests.e2e.calls import completed, open_http2
from tests.e2e.observe import RequestLog
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.certificates import Authority

NODES = "/postern/v1/nodes"
ORIGIN = "https://till.example"


class ResponseHeadersTest(LoopbackTest):
    def answers(self, *options, headers=None):
        """One that is served, and one from each of several filters that refuse."""
        client = client_of(self.start_server(*options))
        statuses = {"/ping": 200, NODES: 403, "/api/../api": 400, "/api": 503}
        calls = {path: completed(client, "GET", path, headers) for path in statuses}
        self.assertEqual({path: call.status for path, call in calls.items()}, statuses)
        return calls.values()

    def test_every_answer_has_a_new_audit_id_and_may_not_be_cached(self):
        calls = self.answers()
        self.assertEqual(len({call.audit_id for call in calls}), len(calls))
        for call in calls:
            self.assertEqual(uuid.UUID(call.audit_id).version, 4)
            self.assertEqual(call.headers.get_all("Cache-Control"), ["no-cache, private"])
            self.assertNotIn("Strict-Transport-Security", call.headers)

    def test_a_clients_audit_id_is_kept(self):
        for call in self.answers(headers={"Audit-ID": "order-17"}):
            self.assertEqual(call.headers.get_all("Audit-ID"), ["order-17"])

    def test_hsts_directives_are_on_every_answer(self):
        for call in self.answers("--strict-transport-security-directives", "max-age=60,preload"):
            self.assertEqual(call.headers["Strict-Transport-Security"], "max-age=60; preload")


class CorsTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.client = client_of(self.start_server("--cors-allowed-origins", r"//till\.example$"))

    def test_a_preflight_from_an_allowed_origin_needs_no_credentials(self):
        call = completed(self.client, "OPTIONS", NODES, {"Origin": ORIGIN})
        self.assertEqual(call.status, 204)
        self.assertEqual(call.headers["Access-Control-Allow-Origin"], ORIGIN)
        self.assertEqual(call.headers["Access-Control-Allow-Credentials"], "true")
        self.assertIn("PATCH", call.headers["Access-Control-Allow-Methods"])
        self.assertIn("Authorization", call.headers["Access-Control-Allow-Headers"])

    def test_an_allowed_origin_can_read_its_refusal(self):
        call = completed(self.client, "GET", NODES, {"Origin": ORIGIN})
        self.assertEqual((call.status, call.headers["Access-Control-Allow-Origin"]), (403, ORIGIN))

    def test_any_other_origin_gets_nothing(self):
        by_default = client_of(self.start_server(name="default"))
        for client, origin in (self.client, f"{ORIGIN}.test"), (by_default, ORIGIN):
            call = completed(client, "OPTIONS", NODES, {"Origin": origin})
            self.assertNotEqual(call.status, 204)
            self.assertNotIn("Access-Control-Allow-Origin", call.headers)


class IdentityTest(LoopbackTest):
    def test_a_front_proxy_is_believed_only_if_its_name_is_allowed(self):
        ca = Authority.create(self.directory, "proxies")
        proxy = ca.issue(self.directory / "proxy.pem", "/CN=proxy")
        headers = {"X-Remote-User": "ada", "X-Remote-Group": "system:masters"}
        for names, status in ("*", 200), ("other", 401):
            options = ["--requestheader-client-ca-file", ca.certificate]
            options += ["--requestheader-allowed-names", names]
            with self.subTest(names=names):
                client = client_of(self.start_server(*options, name=f"control-{status}"), proxy)
                self.assertEqual(client.request("GET", NODES, headers).status, status)

    def test_a_ca_shared_with_users_does_not_make_each_of_them_a_front_proxy(self):
        ca = Authority.create(self.directory, "shared-ca")
        server = self.start_server(
            *("--client-ca-file", ca.certificate),
            *("--requestheader-client-ca-file", ca.certificate),
            *("--requestheader-allowed-names", "*"),
        )
        intern = client_of(server, ca.issue(self.directory / "intern.pem", "/CN=intern"))
        claim = {"X-Remote-User": "ada", "X-Remote-Group": "system:masters"}
        self.assert_status(intern.request("GET", NODES, claim), 403, 'user "intern"')

    def test_nobody_impersonates_on_a_join_route(self):
        server = self.start_server()
        kubelet = client_of(server, Applicant(server, self.directory).obtain())
        node = {"Impersonate-User": "system:node:rival", "Impersonate-Group": "system:nodes"}
        for client, proof in (
            (self.administrator(server), {}),
            (kubelet, {}),
            (client_of(server), basic(server.token)),
        ):
            answer = client.request("GET", "/v1-k3s/client-ca.crt", proof | node)
            self.assert_status(answer, 403, "by impersonation")


class GoawayTest(LoopbackTest):
    # At a chance of 0.02, so many requests see no GOAWAY once in 10^13 runs.
    REQUESTS = 1500

    def is_sent_away(self, *options):
        end = self.enterContext(open_http2(client_of(self.start_server(*options))))
        for stream in range(1, 2 * self.REQUESTS, 2):
            end.send(http2.get(stream, "/ping"))
            frame = http2.next_frame(end, http2.DATA, http2.GOAWAY)
            if frame.kind == http2.GOAWAY:
                self.assertEqual(frame.error_code(), 0)
                return True
        return False

    def test_by_chance_a_client_is_asked_to_reconnect(self):
        self.assertTrue(self.is_sent_away("--goaway-chance", "0.02"))

    def test_by_default_it_is_not(self):
        self.assertFalse(self.is_sent_away())


class AccessLogTest(LoopbackTest):
    def test_a_line_describes_the_request_and_leaves_its_query_out(self):
        log = RequestLog(self.directory / "access")
        admin = self.administrator(self.start_server("--access-log", log.path))
        trace = uuid.uuid4().hex
        headers = {"traceparent": f"00-{trace}-{trace[:16]}-01"}
        call = completed(admin, "POST", f"{NODES}/absent/revoke?why=theft", headers)

        line = log.wait_for(auditID=call.audit_id)
        self.assertRegex(line.pop("time"), r"^\d{4}-\d\d-\d\dT[\d:.]+Z$")
        self.assertGreaterEqual(line.pop("seconds"), 0)
        who = {"traceID": trace, "address": "127.0.0.1", "user": "system:admin"}
        what = {"method": "POST", "path": f"{NODES}/absent/revoke", "verb": "post"}
        outcome = {"auditID": call.audit_id, "status": call.status, "aborted": False}
        self.assertEqual(line, who | what | outcome)

    def test_quotes_and_stray_bytes_cannot_break_a_line_of_either_log(self):
        logs = [RequestLog(self.directory / name) for name in ("access", "audit")]
        server = self.start_server("--access-log", logs[0].path, "--audit-log-path", logs[1].path)
        headers = {"Audit-ID": '"},\\', "User-Agent": '\xff"\t', "X-Forwarded-For": '"\xfe'}
        call = completed(client_of(server), "GET", '/postern/"%ff\\?"=%0a', headers)
        for log in logs:
            self.assertTrue(log.wait_for(auditID=call.audit_id))

    def test_a_dash_is_standard_output_for_either_log(self):
        server = self.start_server("--access-log", "-", "--audit-log-path", "-")
        audit_id = completed(client_of(server), "GET", NODES).audit_id
        for mark in "seconds", "ResponseComplete":
            line = server.wait_for_log(f"^(?=.*{mark}).*{audit_id}.*$")[0]
            self.assertEqual(json.loads(line)["auditID"], audit_id)
