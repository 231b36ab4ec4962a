"""The list of nodes in pages, their metrics, and the changes that the status page is sent."""

import itertools
import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime

from tests.e2e.dialers import AGENT_USER, konnectivity_user
from tests.e2e.observe import NODE_METRICS, Metrics, first_column
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.wait import wait_until
from tests.peers.konnectivity import Tunnel, metadata

NAMES = [f"node-{number:03}" for number in range(300)]


class NodeListTest(LoopbackTest):
    def serve(self, *options, names=NAMES):
        self.server = self.start_server("--threads", 2, *options)
        self.server.stop()
        record = json.dumps({"format": 1, "state": "admitted"})
        with closing(sqlite3.connect(self.server.data_dir / "server/db/nodes.db")) as db, db:
            db.executemany("INSERT INTO nodes VALUES (?, 1, '', ?)", ((n, record) for n in names))
        self.server.start()
        self.admin = self.administrator(self.server)

    def get(self, path):
        answer = self.admin.request("GET", f"/postern/v1/{path}")
        self.assertEqual(answer.status, 200, answer.text)
        return answer.json()

    def pages(self, limit):
        token = ""
        while token is not None:
            page = self.get(f"nodes?limit={limit}&continue={token}")
            agents = page["konnectivityAgents"]
            yield [node["name"] for node in page["items"]] + [agent["id"] for agent in agents]
            token = page.get("continue")

    def test_pages_of_any_size_make_up_the_whole_list(self):
        self.serve("--konnectivity-agent", AGENT_USER)
        user = konnectivity_user(self, self.server)
        for name in "ab":
            self.enterContext(closing(Tunnel(user, metadata(name))))
        wait_until("both agents", lambda: len(self.get("nodes")["konnectivityAgents"]) == 2)
        whole = self.get("nodes")
        self.assertEqual(list(whole), ["items", "konnectivityAgents"])
        self.assertEqual([node["name"] for node in whole["items"]], NAMES)

        expected = [*NAMES, "a", "b"]
        for limit in 43, 128, 300, 301, 302, 5000:
            parts = [expected[at:at + limit] for at in range(0, len(expected), limit)]
            self.assertEqual(list(self.pages(limit)), parts)
        for query, cause in ("limit=-1", "whole number"), ("continue=zz", "continue token"):
            self.assert_status(self.admin.request("GET", f"/postern/v1/nodes?{query}"), 400, cause)

    def test_the_metrics_are_the_manuals_and_each_stands_together_under_one_heading(self):
        self.serve(names=[f"node-{number:03}" for number in range(600)])
        self.join(self.server, name="able")
        self.join(self.server).stop()
        self.join(self.server, name="till")
        metrics = Metrics(self.admin, "/postern/metrics/nodes")
        metrics.wait_for(2, "postern_node_connected")
        wait_until("a ping", lambda: metrics.total("postern_node_round_trip_seconds"))

        text = metrics.text()
        headings = re.findall(r"(?m)^# TYPE (\w+)", text)
        names = re.findall(r"(?m)^\w+", text)
        self.assertEqual([name for name, _ in itertools.groupby(names)], headings)
        not_yet = ["postern_node_month_bytes", "postern_node_api_cache_age_seconds"]
        self.assertCountEqual(headings + not_yet, first_column(NODE_METRICS))
        self.assertEqual(names.count("postern_node_connected"), 603)
        self.assertEqual(names.count("postern_node_bytes_total"), 8)

        node = self.get(f"nodes/{NODE}")
        told = {name: node["diagnosis"][name] for name in ("health", "summary", "next")}
        since = datetime.fromisoformat(node["lastSeen"]).timestamp()
        diagnosis = "postern_node_diagnosis_timestamp_seconds"
        self.assertEqual(metrics.total(diagnosis, node=NODE, cause="agent-stopped", **told), since)
        last_seen = metrics.total("postern_node_last_seen_timestamp_seconds", node=NODE)
        self.assertEqual(last_seen, since)

    def test_the_status_tells_of_changes_outside_its_page(self):
        self.serve()
        first = self.get("status?limit=1")
        self.assertEqual(self.get(f"status?limit=1&since={first['version']}")["changed"], [])

        agent = self.join(self.server)
        self.server.admin("node", "revoke", NAMES[200])
        second = self.get(f"status?limit=1&since={first['version']}")
        self.assertEqual(
            [(node["name"], node["state"], node["connected"]) for node in second["changed"]],
            [(NAMES[200], "revoked", False), (NODE, "admitted", True)],
        )
        self.assertNotIn("resync", second)

        later = f"status?limit=1&since={second['version']}"
        agent.kill()
        wait_until("a loss", lambda: [n for n in self.get(later)["changed"] if not n["connected"]])
        self.server.stop()
        self.server.start()
        self.admin = self.administrator(self.server)
        self.assertTrue(self.get(later)["resync"])
