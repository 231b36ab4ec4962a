"""Running a server before a real API server: health, metrics, new credentials and stopping."""

import json
import re
import secrets
import signal
from http.client import IncompleteRead
from pathlib import Path

from tests.cluster.gateway_support import (
    CONFIGMAPS,
    TOKENS,
    GatewayTest,
    bearer,
    certificate,
    configmap,
    whoami,
)
from tests.e2e.calls import Call, completed
from tests.e2e.observe import NODE_METRICS, RequestLog, first_column, manual_section
from tests.harness.postern import REPOSITORY
from tests.harness.process import run
from tests.harness.wait import wait_until
from tests.lab.rbac import rule

METRICS = "/postern/metrics"
READYZ = "/postern/readyz"
ALERTS = REPOSITORY / "deploy/prometheus/alerts.yml"


def alert_queries():
    return re.findall(r"(?s)expr: (.+?)\n +(?:for:|labels:|- )", ALERTS.read_text())


def dashboard_queries():
    panels = json.loads((REPOSITORY / "deploy/grafana/postern.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def labels_in(query):
    """Those that it matches, and those that it groups by."""
    grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query)))
    return {*re.findall(r'(\w+)[=!]~?=?"', query), *grouped}


class Health(GatewayTest):
    def test_verbose_lists_each_check_in_the_manual(self):
        self.serve()
        self.assertEqual(self.anonymous.request("GET", READYZ).text, "ok")
        verbose = self.anonymous.request("GET", f"{READYZ}?verbose").text
        self.assertEqual(set(re.findall(r"(?m)^\[\+\](\w+) ok$", verbose)), first_column("Health"))

    def test_silent_api_server_makes_it_unready_unless_that_check_is_excluded(self):
        self.serve()
        with self.apiserver.paused():
            self.metrics.wait_for(0, "postern_upstream_healthy_loops")
            verbose = self.anonymous.request("GET", f"{READYZ}?verbose")
            self.assertEqual(verbose.status, 503)
            self.assertEqual(re.findall(r"\[-\](\w+) failed: .+", verbose.text), ["apiserver"])
            for path in f"{READYZ}?exclude=apiserver", "/postern/livez":
                self.assertEqual(self.anonymous.request("GET", path).text, "ok")
        self.lab.wait_until_ready(self.server)


class Metrics(GatewayTest):
    def setUp(self):
        super().setUp()
        self.serve(*(f"--{log}={self.directory / log}" for log in ("audit-log-path", "access-log")))

    def test_they_take_the_right_to_get_their_url(self):
        for client in self.anonymous, self.alice:
            self.assertEqual(completed(client, "GET", METRICS).refusal(), (403, "Forbidden"))
        self.lab.grant("scraper", rule("get", METRICS))
        direct = self.lab.kubectl(credential=certificate("scraper"))
        wait_until("the grant", lambda: direct.run("auth", "can-i", "get", METRICS))
        answer = self.user("scraper").request("GET", METRICS)
        self.assertEqual((answer.status, answer.content_type), (200, "text/plain"))

    def test_they_are_those_in_the_manual_and_promtool_accepts_them(self):
        self.send_odd_requests()
        text = self.metrics.text()
        listed = first_column("Metrics") | first_column("Metrics", "shared-watches")
        self.assertEqual(set(re.findall(r"(?m)^# TYPE (\w+)", text)), listed)
        result = run("promtool", "check", "metrics", stdin=text, check=False)
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))

    def test_alerts_and_dashboard_name_only_metrics_and_labels_that_are_exported(self):
        self.send_odd_requests()
        exported = {"up": set()}  # Prometheus's own, as are the labels job and instance.
        for series in self.metrics.series():
            exported.setdefault(series.partition("{")[0], set()).update(labels_in(series))
        # test_node_list holds the nodes' metrics to the manual.
        for name, text in re.findall(r"(?m)^\| `(\w+)` (.*)", manual_section(NODE_METRICS)):
            exported[name] = {"node", *re.findall(r"`(\w+)`", text)}
        for name, query in re.findall(r"(?s)record: (\S+)(.+?)\n +- ", ALERTS.read_text()):
            exported[name] = labels_in(query)
        for query in alert_queries() + dashboard_queries():
            with self.subTest(query):
                names = set(re.findall(r"\b(?:node:[\w:]+|postern_\w+|process_\w+|up)\b", query))
                self.assertTrue(names)
                self.assertLessEqual(names, exported.keys())
                known = {"job", "instance"}.union(*(exported[name] for name in names))
                self.assertLessEqual(labels_in(query), known)

    def test_each_alert_passes_a_rule_test_and_each_panels_query_parses(self):
        cases = list(ALERTS.parent.glob("*_test.yml"))
        run("promtool", "test", "rules", *cases)
        fired = re.findall(r"- alertname: (\w+)", "".join(map(Path.read_text, cases)))
        self.assertEqual(set(fired), set(re.findall(r"- alert: (\w+)", ALERTS.read_text())))
        self.assertEqual(set(fired), first_column("Alerts"))
        rules = [
            {"record": f"panel{index}", "expr": query.replace("$__rate_interval", "1m")}
            for index, query in enumerate(dashboard_queries())
        ]
        document = json.dumps({"groups": [{"name": "panels", "rules": rules}]})
        run("promtool", "check", "rules", self.write("panels.yml", document.encode()))

    def test_requests_are_counted_and_the_short_ones_timed(self):
        for _ in range(3):
            self.alice.request("GET", CONFIGMAPS)
        self.alice.request("GET", "/api/v1/nodes")
        self.watch(self.alice).close()
        self.metrics.wait_for(3, "postern_requests_total", verb="list", code="200")
        self.metrics.wait_for(1, "postern_requests_total", verb="list", code="403")
        self.metrics.wait_for(1, "postern_requests_total", verb="watch")
        for verb, count in ("list", 4), ("watch", 0):
            self.metrics.wait_for(count, "postern_request_duration_seconds_count", verb=verb)

    def test_request_whose_client_left_before_the_answer_has_code_zero(self):
        with self.apiserver.paused():
            with Call(self.alice, "GET", CONFIGMAPS):
                self.metrics.wait_for(1, "postern_seats_taken", level="users")
            self.metrics.wait_for(1, "postern_requests_total", verb="list", code="0")

    def test_request_whose_client_left_in_mid_upload_has_code_zero(self):
        upload = self.upload(self.alice)
        self.metrics.wait_for(1, "postern_seats_taken", level="users")
        upload.close()
        self.metrics.wait_for(1, "postern_requests_total", verb="create", code="0")

    def test_hundreds_of_odd_requests_add_no_series(self):
        self.send_odd_requests()
        self.metrics.text()  # A scrape is a request too.
        before = self.metrics.series().keys()
        for _ in range(25):
            self.send_odd_requests()
        self.assertEqual(self.metrics.series().keys() - before, set())

    def send_odd_requests(self):
        odd = f"odd{secrets.token_hex(4)}"
        for method, path, headers in (
            ("GET", f"/{odd}", {"User-Agent": odd}),
            ("GET", f"/apis/{odd}/{odd}/namespaces/{odd}/{odd}/{odd}/{odd}?{odd}={odd}", {}),
            ("GET", f"/api/v1/nodes/{odd}/proxy/{odd}", {}),
            ("GET", f"/api//{odd}", {}),
            ("GET", f"/postern/{odd}", {}),
            ("GET", f"/postern/v1/nodes/{odd}", {}),
            ("GET", CONFIGMAPS, {"Impersonate-User": odd, "Impersonate-Group": odd}),
            (odd.upper(), f"/{odd}", {}),
            (odd.upper(), CONFIGMAPS, {}),
            (odd.upper(), "/postern/livez", {}),
            ("CONNECT", f"{odd}:1", {}),
        ):
            self.admin.request(method, path, headers)
        self.anonymous.request("GET", "/api", bearer(odd))


class Credentials(GatewayTest):
    """With impersonation, the API server's audit log says whose credentials Postern used."""

    def setUp(self):
        super().setUp()
        self.lab.grant("first-door", rule("*", "*", group="*"))
        command = self.serve(impersonating=True, user="first-door").command
        self.kubeconfig = Path(command[command.index("--kubeconfig") + 1])

    def door(self):
        audit_id = whoami(self.alice).audit_id
        (event,) = (each for each in self.apiserver.audit_events() if each["auditID"] == audit_id)
        return event["user"]["username"]

    def test_new_kubeconfig_and_token_apply_to_new_requests_while_a_watch_runs_on(self):
        awaited = configmap()
        watch = self.watch(self.alice, awaited)
        token_file = self.write("token", TOKENS["old-door"].encode())
        config = json.loads(self.kubeconfig.read_text())
        config["users"][0]["user"] = {"tokenFile": str(token_file)}
        self.kubeconfig.write_text(json.dumps(config))
        wait_until("the new kubeconfig", lambda: self.door() == "old-door")

        token_file.write_text(TOKENS["new-door"])
        wait_until("the new token", lambda: self.door() == "new-door")
        self.assert_delivers(watch, awaited)

    def test_broken_kubeconfig_leaves_the_last_good_one_in_use(self):
        self.kubeconfig.write_text("users: [")
        self.server.wait_for_log(re.escape(str(self.kubeconfig)))
        self.metrics.wait_for(1, "postern_reloads_total", outcome="failed")
        self.assertEqual(self.door(), "first-door")


class Stopping(GatewayTest):
    def start_upload(self):
        upload = self.upload(self.alice)
        self.metrics.wait_for(1, "postern_seats_taken", level="users")
        return upload

    def terminate(self, number=signal.SIGTERM):
        self.server.send_signal(number)
        wait_until("it to be unready", lambda: self.anonymous.request("GET", READYZ).status == 503)

    def test_it_turns_new_requests_away_finishes_short_ones_and_aborts_watches(self):
        audit = RequestLog(self.directory / "audit")
        self.serve("--shutdown-timeout", "10m", "--audit-log-path", audit.path)
        awaited = configmap()
        watch, upload = self.watch(self.alice, awaited), self.start_upload()
        self.terminate()

        late = whoami(self.user("bob"))
        self.assertEqual(late.refusal(), (503, "ServiceUnavailable"))
        self.assertEqual(late.headers["Retry-After"], "1")
        self.assert_delivers(watch, awaited)

        self.assertEqual(upload.finish().json()["status"]["userInfo"]["username"], "alice")
        with self.assertRaises((IncompleteRead, ConnectionError)):
            watch.response.read()
        self.assertEqual(self.server.wait_for_exit(), 0)
        for call in upload, watch:
            self.assertEqual(audit.stages(call.audit_id)[-1], "ResponseComplete")

    def test_tunnels_stay_up_while_a_request_is_under_way(self):
        target = self.new_target()
        self.join(self.serve("--shutdown-timeout", "10m"), "--allow", target.port, name="last")
        upload = self.start_upload()
        self.terminate()
        self.assert_reachable(self.server, target, "last")
        self.assertEqual(upload.finish().status, 201)

    def test_request_that_outlasts_the_timeout_is_cut(self):
        self.serve("--shutdown-timeout", "1s", "--request-timeout", "10m")
        upload = self.start_upload()
        self.assertEqual(self.server.stop(timeout=30), 0)
        with self.assertRaises(ConnectionError):
            upload.response

    def test_it_serves_unready_through_the_delay_until_a_second_signal(self):
        self.serve("--shutdown-delay-duration", "10m")
        self.terminate(signal.SIGINT)
        self.assertIn("[-]shutdown failed", self.anonymous.request("GET", f"{READYZ}?verbose").text)
        self.assertEqual(whoami(self.alice).status, 201)
        self.assertEqual(self.server.stop(), 0)
