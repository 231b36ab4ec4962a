"""`postern ui` and the server's status route, with no browser."""

import json
import os
import time
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path

from tests.e2e.cli.status_page import Ui
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.ports import free_port
from tests.harness.wait import wait_until

REVOKE = f"/api/nodes/{NODE}/revoke"


class UiTest(LoopbackTest):
    def serve(self, *options, **how):
        self.server = self.start_server(*options, **how)
        self.ui = self.start(Ui(self.server))

    def call(self, method, path, body=None, **changes):
        """As the page would, but for the headers in `changes`. None leaves one out."""
        usual = {"authorization": f"Bearer {self.ui.secret}", "origin": self.ui.origin}
        merged = {**usual, **changes}
        headers = {name.replace("_", "-"): value for name, value in merged.items() if value}
        with closing(HTTPConnection("127.0.0.1", self.ui.port, 60)) as connection:
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.headers, answer.read().decode()

    def test_only_the_page_with_its_secret_may_call(self):
        self.serve()
        self.join(self.server)
        rebound = f"evil.example:{self.ui.port}"
        for expected, changes in (
            (401, {"authorization": None}),
            (401, {"authorization": "Bearer " + "0" * 32}),
            (401, {"authorization": None, "cookie": f"secret={self.ui.secret}"}),
            (403, {"origin": f"http://127.0.0.1:{self.ui.port + 1}"}),
            (403, {"origin": "null"}),
            (403, {"sec_fetch_site": "same-site"}),
            (403, {"host": rebound, "origin": f"http://{rebound}"}),
            (403, {"host": "localhost.evil.example", "origin": "http://localhost.evil.example"}),
        ):
            for method, path in (
                ("GET", "/api/status"),
                ("GET", f"/api/nodes/{NODE}"),
                ("POST", f"/api/nodes/{NODE}/doctor"),
                ("POST", "/api/tokens"),
                ("POST", REVOKE),
                ("OPTIONS", REVOKE),
            ):
                status, headers, body = self.call(method, path, **changes)
                self.assertEqual(status, expected, (method, changes))
                self.assertNotIn(NODE, body)
                self.assertNotIn("access-control-allow-origin", headers)
        self.assertEqual(self.call("POST", REVOKE, origin=None)[0], 403)
        self.assertEqual(self.call("GET", "/", host=rebound)[0], 403)
        self.assertEqual(self.server.nodes()[NODE]["state"], "admitted")
        self.assertEqual(self.server.listing("token"), [])

        forwarded = {"host": "localhost:8000", "origin": "http://localhost:8000"}
        self.assertEqual(self.call("POST", REVOKE, **forwarded)[0], 200)
        self.assertEqual(self.server.nodes()[NODE]["state"], "revoked")

    def test_it_passes_on_only_what_the_page_needs(self):
        self.serve()
        approve = "/api/nodes/till/approve"
        with self.assert_unchanged(self.server.data_dir):
            for expected, method, path, body in (
                (404, "GET", "/postern/v1/tokens", None),
                (404, "GET", "/api/tokens", None),
                (404, "DELETE", "/api/nodes/till", None),
                (404, "GET", "/api/nodes/till/path", None),
                (400, "GET", "/api/nodes/..", None),
                (400, "POST", "/api/tokens", json.dumps({"node": "$(id)"})),
                (404, "GET", "/api/status/../tokens", None),
                (404, "GET", REVOKE, None),
                (404, "POST", "/api/nodes/till/replace", None),
                (404, "POST", "/", None),
                (404, "CONNECT", f"{NODE}:22", None),
                (400, "POST", "/api/nodes/..%2ftokens%3f/revoke", None),
                (400, "POST", "/api/nodes/../revoke", None),
                (400, "POST", approve, "{}"),
                (400, "POST", "/api/nodes/till/reject", "{}"),
                (400, "POST", approve, json.dumps({"fingerprint": "0" * 16})),
                (413, "POST", approve, " " * 2000),
            ):
                self.assertEqual(self.call(method, path, body)[0], expected, (method, path, body))

    def test_the_page_cannot_widen_its_token_or_reach_another(self):
        self.serve()
        other = self.server.admin_json("token", "create")["id"]
        self.assertEqual(self.call("GET", f"/api/tokens/{other}")[0], 404)
        self.assertEqual(self.call("POST", f"/api/tokens/{other}/delete")[0], 404)

        wider = json.dumps({"ttlSeconds": 0, "singleUse": False, "labels": ["a=b"]})
        own = json.loads(self.call("POST", "/api/tokens", wider)[2])["id"]
        token = json.loads(self.call("GET", f"/api/tokens/{own}")[2])
        self.assertEqual((token["singleUse"], token["labels"]), (True, []))
        left = datetime.fromisoformat(token["expires"]).timestamp() - time.time()
        self.assertAlmostEqual(left, 1800, delta=120)
        self.assertEqual(self.call("POST", f"/api/tokens/{own}/delete")[0], 200)
        self.assertEqual([token["id"] for token in self.server.listing("token")], [other])

    def test_its_files_are_the_repositorys_and_each_answer_is_fenced(self):
        self.serve()
        for file in (Path(__file__).parents[3] / "src/cli/ui/page").iterdir():
            self.assertEqual(self.call("GET", f"/{file.name}")[2], file.read_text())
        for path in "/", "/api/status", "/missing":
            _, headers, body = self.call("GET", path)
            self.assertRegex(headers["content-security-policy"], "^default-src 'none'.*ancestors")
            self.assertNotIn("unsafe", headers["content-security-policy"])
            self.assertEqual(headers["x-content-type-options"], "nosniff")
            self.assertNotIn("set-cookie", headers)
            self.assertNotIn(self.ui.secret, body)
        secret = self.ui.secret
        self.assertNotEqual(self.ui.restart().secret, secret)

    def test_the_status_has_each_tunnels_bytes_and_each_nodes_expiry(self):
        self.serve("--cert-lifetime", "48h", "--threads", 2)
        target = self.new_target()
        self.join(self.server, "--allow", target.port)
        self.join(self.server, name="idle")
        near, far = self.open_stream(self.server, target)
        for _ in range(32):
            far.send(bytes(32768))
            near.read(32768)

        status = json.loads(self.call("GET", "/api/status")[2])
        idle, busy = status["items"]
        self.assertEqual((idle["streams"], busy["streams"]), (0, 1))
        self.assertAlmostEqual(busy["bytesReceived"], 1 << 20, delta=1 << 16)
        self.assertLess(max(busy["bytesSent"], idle["bytesReceived"]), 1 << 16)
        left = datetime.fromisoformat(busy["expires"]).timestamp() - status["now"] / 1000
        self.assertAlmostEqual(left, 48 * 3600, delta=600)

    def test_it_says_why_it_cannot_start(self):
        self.serve()
        taken = self.server.admin("ui", "--ui-port", self.ui.port, check=False)
        self.assert_refused(taken, "in use")
        self.assert_refused(self.server.admin("ui", "--ui-port=70000", check=False), "--ui-port")
        self.server.stop()
        self.assert_refused(self.server.admin("ui", check=False), "cannot reach the server")

    def test_the_browser_is_given_a_private_file_and_not_the_secret(self):
        told = self.directory / "told"
        self.write("xdg-open", f'#!/bin/sh\necho "$@" >{told}\n'.encode()).chmod(0o700)
        desktop = {"DISPLAY": ":99", "PATH": f"{self.directory}:{os.environ['PATH']}"}
        port = free_port()
        ui = self.start(Ui(self.start_server(), "--ui-port", port, env=desktop))
        self.assertEqual(ui.port, port)
        file = Path(wait_until("xdg-open to be run", told.read_text).strip())
        self.assertNotIn(ui.secret, str(file))
        self.assertIn(ui.url, file.read_text())
        self.assert_private(file.parent)
        ui.stop()
        self.assertFalse(file.parent.exists())
