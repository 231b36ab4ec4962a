"""The status page, in headless Chromium."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.e2e.cli.status_page import Ui
from tests.e2e.dialers import AGENT_USER, konnectivity_user
from tests.e2e.support import NODE, LoopbackTest
from tests.e2e.waiting import WAITS, fingerprint_of
from tests.harness.browser import DOWN, END, ENTER, ESCAPE, HOME, TAB, Browser
from tests.harness.postern import Agent
from tests.harness.serving import FileServer
from tests.harness.wait import wait_until
from tests.peers.konnectivity import Tunnel, metadata

ROWS = "#rows .row"
NAMES = f"{ROWS} > :first-child"


class StatusPageTest(LoopbackTest):
    @classmethod
    def setUpClass(cls):
        home = cls.enterClassContext(tempfile.TemporaryDirectory(prefix="postern-"))
        cls.page = cls.enterClassContext(Browser(Path(home)))

    def show(self, server):
        self.ui = self.start(Ui(server))
        self.addCleanup(self.assert_no_script_failed)
        self.page.open(self.ui.url)
        self.page.wait_for("#freshness", "Live")

    def assert_no_script_failed(self):
        self.page.open("about:blank")
        errors = [line for line in self.page.errors() if "Failed to load resource" not in line]
        self.assertEqual(errors, [])

    def key_of(self, agent):
        agent.wait_for_log(WAITS)
        return fingerprint_of(agent.credentials_dir / "serving-kubelet.key")

    def test_it_shows_nodes_their_traffic_and_the_server(self):
        server, target = self.start_server(), self.new_target()
        agent = self.join(server, "--allow", target.port)
        self.join(server, name="till").stop()
        near, far = self.open_stream(server, target)
        self.show(server)

        self.page.wait_for(ROWS, "Disconnected")
        self.assertEqual(self.page.texts(NAMES), ["till", NODE])
        self.assertRegex(
            " ".join(self.page.wait_for(ROWS, " ms").split()),
            r"^shop Connected postern 127\.0\.0\.1 [\d.]+ ms 1 .* 36\d days$",
        )
        self.assertEqual(self.page.texts("#summary b"), ["1", "1", "0", "1"])
        self.assertIn("this server", self.page.wait_for("#servers li", "1 tunnel"))

        def shows_traffic():
            far.send(bytes(32768))
            near.read(32768)
            return "iB/s" in self.page.texts("#traffic .legend .received")[0]

        wait_until("traffic to be shown", shows_traffic)
        self.assertTrue(self.page.run("return document.querySelector('#rows path.received')"))
        self.page.press("/" + ENTER + DOWN)
        self.page.wait_for("#detail", "no tunnel: the last one ended")

        agent.kill()
        self.assertRegex(" ".join(self.page.wait_for(ROWS, "Detached").split()), "^shop .* 1 ")
        self.assertEqual(self.page.texts("#outages"), ["0 resumed, 0 lost"])

        grounds = set()
        for scheme in "dark", "light":
            self.page.prefer(scheme)
            grounds.add(self.page.run("return getComputedStyle(document.body).backgroundColor"))
        self.assertEqual(len(grounds), 2)

    def test_a_machine_is_approved_and_revoked_by_keyboard_and_only_after_a_question(self):
        server = self.start_server("--admission", "manual")
        agent = self.start_agent(server)
        key = self.key_of(agent)
        self.show(server)
        self.assertEqual(self.page.wait_for("#waiting .key", key[:8]).replace(" ", ""), key)

        for _ in range(10):  # The search, the table, its headings, and then this.
            self.page.press(TAB)
        self.assertEqual(self.page.run("return document.activeElement.ariaLabel"), "Approve shop")
        self.page.press(ENTER)
        self.assertEqual(self.page.wait_for("#question-key", key[:8]).replace(" ", ""), key)
        self.page.press(ENTER)  # On Cancel.
        self.assertEqual(self.page.texts("dialog"), [])
        self.assertEqual(server.nodes()[NODE]["state"], "waiting")
        self.page.press(ENTER + TAB + ENTER)
        agent.wait_until_connected()
        self.page.wait_for(ROWS, "Connected")

        options = ("--token-file", server.token_file, "--node-name", NODE)
        rival = self.start(Agent(self.directory / "rival", server.url, *options))
        self.page.wait_for("#waiting", f"postern node replace {NODE} --fingerprint")
        self.assertEqual(self.page.texts("#waiting button"), ["Reject…"])
        rival.kill()
        self.page.click("#waiting button")
        self.page.click("#confirm")
        self.page.wait_for("#waiting-note", "No machine is waiting")

        self.page.press("/" + ENTER + ENTER + TAB + ENTER)
        self.page.wait_for("#question-title", "Revoke shop?")
        self.page.press(ESCAPE)
        self.assertEqual(server.nodes()[NODE]["state"], "admitted")
        self.page.press(ENTER + TAB + ENTER)
        self.page.wait_for(ROWS, "Revoked")
        self.assertEqual(server.nodes()[NODE]["state"], "revoked")
        agent.kill()

    def test_a_revoke_for_a_waiting_machine_spares_the_node_that_has_joined_since(self):
        server = self.start_server("--admission", "manual")
        agent = self.start_agent(server)
        self.key_of(agent)
        self.show(server)
        self.page.click("#waiting [aria-label='Revoke shop']")
        server.admin("node", "approve", NODE)
        agent.wait_until_connected()
        self.page.wait_for(ROWS, "Connected")
        self.page.click("#confirm")
        self.page.wait_for("#question-error", "has changed since it was shown")
        self.assertEqual(server.nodes()[NODE]["state"], "admitted")

    def test_a_node_that_appears_with_no_tunnel_is_shown(self):
        server = self.start_server("--admission", "manual")
        agent = self.start_agent(server)
        self.key_of(agent)
        agent.kill()
        self.show(server)
        self.page.click("#waiting .primary")
        self.page.click("#confirm")
        self.page.wait_for(ROWS, "Approved")
        self.assertEqual(self.page.texts("#trouble"), [])

    def test_it_says_what_is_unreachable_and_recovers(self):
        server = self.start_server("--admission", "manual")
        self.key_of(self.start_agent(server))
        self.show(server)
        self.page.click("#waiting .danger")
        server.stop()
        self.page.click("#confirm")
        wait_until("the failure to be shown", lambda: any(self.page.texts("#question-error")))
        self.page.wait_for("#trouble", "The server is unreachable")
        self.page.click("#cancel")
        self.assertEqual(self.page.texts("#waiting b"), [NODE])
        server.start()
        self.page.wait_for("#freshness", "Live")
        self.assertEqual(self.page.texts("#trouble"), [])
        self.ui.stop()
        self.page.wait_for("#trouble", "`postern ui` does not answer")

    def test_a_name_stays_text(self):
        markup = "<img src=x onerror=alert(1)><b>"
        server = self.start_server("--konnectivity-agent", AGENT_USER)
        self.enterContext(closing(Tunnel(konnectivity_user(self, server), metadata(markup))))
        self.show(server)
        self.page.wait_for(NAMES, markup)
        self.page.press("/" + ENTER + DOWN)
        self.page.wait_for("#detail-name", markup)
        self.assertEqual(self.page.run("return document.querySelectorAll('main img').length"), 0)
        self.assertEqual(self.page.texts("#revoke"), [])

        made = "return (await import('./text.js')).element('p', '', arguments[0]).innerText"
        self.assertEqual(self.page.run(made, "a\u202eb\x1b"), "a\ufffdb\ufffd")

    def test_the_secret_survives_a_reload_and_another_page_gets_nothing(self):
        server = self.start_server()
        self.join(server)
        self.show(server)
        self.assertEqual(self.page.run("return [location.hash, document.cookie]"), ["", ""])
        self.page.reload()
        self.page.wait_for(ROWS, NODE)

        self.write("index.html", b"<p>Another page</p>")
        self.page.open(self.enterContext(FileServer(self.directory)).url)
        attempts = """const [origin, secret] = arguments;
            const revoke = `${origin}/api/nodes/shop/revoke`;
            const frame = Object.assign(document.createElement("iframe"), {src: origin});
            const all = await Promise.allSettled([
                fetch(`${origin}/api/status`),
                fetch(revoke, {method: "POST", headers: {authorization: `Bearer ${secret}`}}),
                fetch(revoke, {method: "POST", mode: "no-cors"}),
                new Promise((onload) => document.body.append(Object.assign(frame, {onload}))),
            ]);
            return [sessionStorage.length, all[0].status, all[1].status]"""
        outcomes = self.page.run(attempts, self.ui.origin, self.ui.secret)
        self.assertEqual(outcomes, [0, "rejected", "rejected"])
        self.assertIn("frame-ancestors", " ".join(self.page.errors()))
        self.assertEqual(server.nodes()[NODE]["state"], "admitted")

        self.page.open(f"{self.ui.origin}/#{'0' * 32}")
        self.page.wait_for("#trouble", "does not have the secret")
        self.assertEqual(self.page.texts(ROWS), [])

    def test_five_thousand_nodes_are_searched_sorted_and_scrolled(self):
        server = self.start_server()
        self.join(server, name="able")
        server.stop()
        with closing(sqlite3.connect(server.data_dir / "server/db/nodes.db")) as stored, stored:
            stored.executemany(
                "INSERT INTO nodes SELECT ?, version, password_hash, "
                "json_set(record, '$.addresses', json('[]')) FROM nodes WHERE name = 'able'",
                [(f"node-{number}",) for number in range(1, 5000)],
            )
        self.show(server.start())
        self.page.wait_for("#problems", "4,999")
        self.assertEqual(self.page.texts(NAMES)[:3], ["node-1", "node-2", "node-3"])

        self.page.press("/" + ENTER + END)
        self.page.wait_for("#detail-name", "able")
        self.assertEqual(self.page.texts(NAMES)[-2:], ["node-4999", "able"])
        self.assertLess(len(self.page.texts(ROWS)), 50)
        self.page.press(HOME)
        self.page.wait_for("#detail-name", "node-1")
        self.page.run("document.getElementById('grid').scrollTop = 2500 * 34")
        self.page.wait_for(NAMES, "node-2505")

        for first in "able", "node-4999":
            self.page.click("#columns button")
            self.assertEqual(self.page.texts(NAMES)[0], first)
        self.page.press("/DISCONN 4321")
        self.assertEqual(self.page.texts(NAMES), ["node-4321"])
        self.assertEqual(self.page.texts("#shown"), ["1 of 5,000"])
        self.page.press("x")
        self.page.wait_for("#empty", "No node matches")

        self.page.press(ENTER + "/revoked")
        server.admin("node", "revoke", "node-4321")
        self.page.wait_for(NAMES, "node-4321")
        self.assertEqual(self.page.texts("#shown"), ["1 of 5,000"])
