"""The list of nodes in pages, and the changes that the status page is sent."""

import json
import sqlite3
from contextlib import closing

from tests.e2e.dialers import AGENT_USER, konnectivity_user
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.wait import wait_until
from tests.peers.konnectivity import Tunnel, metadata

NAMES = [f"node-{number:03}" for number in range(300)]


class NodeListTest(LoopbackTest):
    def serve(self, *options):
        self.server = self.start_server("--threads", 2, *options)
        self.server.stop()
        record = json.dumps({"format": 1, "state": "admitted"})
        with closing(sqlite3.connect(self.server.data_dir / "server/db/nodes.db")) as db, db:
            db.executemany("INSERT INTO nodes VALUES (?, 1, '', ?)", ((n, record) for n in NAMES))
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

    def test_each_metric_has_one_heading_however_far_apart_its_nodes_are(self):
        self.serve()
        for name in "able", NODE:
            self.join(self.server, name=name)
        lines = self.admin.request("GET", "/postern/metrics/nodes").text.splitlines()
        self.assertEqual([line[0] for line in lines], ["#"] * 2 + ["p"] * 8)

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
