"""The status page, in headless Chromium and Firefox."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.e2e.cli.status_page import Ui, copy_join_command, read_problems
from tests.e2e.dialers import AGENT_USER, konnectivity_user
from tests.e2e.support import NODE, LoopbackTest
from tests.e2e.waiting import WAITS, fingerprint_of
from tests.harness.browser import DESKTOP, DOWN, END, ENTER, ESCAPE, PHONE, TAB, Chromium, Firefox
from tests.harness.postern import Agent, binary
from tests.harness.process import Daemon
from tests.harness.serving import FileServer
from tests.harness.wait import wait_until
from tests.peers.konnectivity import Tunnel, metadata

ROWS = "#rows tr"
NAMES = "#rows a"
PROBLEMS = "#problems li"
LONG_NAME = "till" + "0" * 56 + ".lisbon"


class PageTest(LoopbackTest):
    @classmethod
    def setUpClass(cls):
        home = cls.enterClassContext(tempfile.TemporaryDirectory(prefix="postern-"))
        cls.page = cls.enterClassContext(cls.browser(Path(home)))

    def show(self, server, size=DESKTOP):
        self.ui = self.start(Ui(server))
        self.addCleanup(self.assert_no_script_failed)
        self.page.resize(*size)
        self.page.open(self.ui.url)
        self.page.wait_for("#freshness", "Live")

    def reload(self):
        self.page.reload()
        self.page.wait_for("#freshness", "Live")

    def assert_no_script_failed(self):
        self.page.open("about:blank")
        errors = [line for line in self.page.errors() if "Failed to load resource" not in line]
        self.assertEqual(errors, [])

    def assert_usable(self):
        """Nothing sticks out sideways, and each control has a name."""
        faults = """const all = [...document.body.querySelectorAll("*")]
                .filter((each) => each.checkVisibility());
            const edge = document.documentElement.clientWidth + 1;
            const nameOf = (each) => each.ariaLabel || (each.labels?.[0] ?? each).innerText;
            return all.filter((each) => each.getBoundingClientRect().right > edge
                || (each.matches("a, button, input") && !nameOf(each)))
                .map((each) => each.cloneNode().outerHTML)"""
        self.assertEqual(self.page.run(faults), [])

    def tab_to(self, name):
        focused = "return document.activeElement.ariaLabel ?? document.activeElement.innerText"
        for _ in range(30):
            if self.page.run(focused) == name:
                return
            self.page.press(TAB)
        self.fail(f"Tab does not reach {name}")

    def key_of(self, agent):
        agent.wait_for_log(WAITS)
        return fingerprint_of(agent.credentials_dir / "serving-kubelet.key")

    def run_as_copied(self, command):
        """In a shell that finds the program under test, and has a data directory of its own."""
        env = {
            "PATH": f"{binary().parent}:{os.environ['PATH']}",
            "POSTERN_DATA_DIR": str(self.directory / "newcomer"),
            "POSTERN_DRAIN_TIMEOUT": "0s",
        }
        shell = Daemon(["sh", "-c", f"exec {command}"], self.directory / "shell.log", env=env)
        return self.start(shell)


class Tour:
    """What each browser must do, at each width."""

    def test_at_a_desktops_width(self):
        self.tour(DESKTOP)

    def test_at_a_phones_width(self):
        self.tour(PHONE)

    def tour(self, size):
        page, server = self.page, self.start_server()
        self.join(server)
        self.join(server, name=LONG_NAME).stop()
        self.show(server, size)
        page.wait_for(PROBLEMS, "Its agent was stopped")
        self.assertEqual(page.announced("#headline"), ("heading", "1 node is down"))
        self.assertEqual(page.texts(NAMES), [LONG_NAME, NODE])
        self.assertEqual(page.texts("#rows .state"), ["Down", "OK"])
        self.assertEqual(page.announced("#rows th"), ("rowheader", LONG_NAME))
        self.assert_usable()

        page.click(f"{PROBLEMS} a")
        page.wait_for("#diagnosis .next", "systemctl start postern-agent")
        page.wait_for("#timeline li", "Lost for")
        page.click("#examine")
        page.wait_for("#verdict", "broken at the step “tunnel”")
        self.reload()
        self.assertRegex(page.texts("#steps li")[-1], "^Failed tunnel .* Next: ")
        self.assertEqual(page.texts("#timeline li b"), ["Lost", "Connected"])
        self.assert_usable()
        page.press(ESCAPE)
        self.assertEqual(page.run("return document.activeElement.innerText"), LONG_NAME)

        command = copy_join_command(page, "Kiosk ")
        self.reload()
        self.assertEqual(page.texts("#command"), [command])
        self.assert_usable()
        newcomer = self.run_as_copied(command)
        page.wait_for("#arrival", "The machine has joined kiosk: It is connected.")
        self.assertNotIn(command.split()[-3], page.run("return JSON.stringify(sessionStorage)"))

        page.click("#arrival a")
        self.tab_to("Revoke…")
        page.press(ENTER)
        self.assertEqual(page.announced("#question"), ("dialog", "Revoke kiosk?"))
        self.assert_usable()
        page.press(TAB + ENTER)
        page.wait_for("#notice", "Node kiosk is revoked")
        page.wait_for("#diagnosis", "Retired")
        self.assertEqual(server.nodes()["kiosk"]["state"], "revoked")
        newcomer.kill()


class FirefoxTest(Tour, PageTest):
    browser = Firefox


class ChromiumTest(Tour, PageTest):
    browser = Chromium

    def test_it_shows_traffic_and_a_reload_keeps_that_and_the_view(self):
        server, target = self.start_server(), self.new_target()
        agent = self.join(server, "--allow", target.port)
        self.join(server, name="till")
        near, far = self.open_stream(server, target)
        self.show(server, (1280, 300))

        self.assertEqual(self.page.texts("#headline"), ["Nothing is wrong"])
        self.assertRegex(
            self.page.wait_for(ROWS, " ms"),
            r"^shop 127\.0\.0\.1 OK now postern \d\S+ [\d.]+ ms 1 .* 36\d days$",
        )
        self.assertEqual(self.page.texts("#totals"), ["2 of 2 nodes connected · 1 stream"])
        self.assertIn("this server", self.page.wait_for("#servers li", "2 tunnels"))

        def shows_traffic():
            far.send(bytes(32768))
            near.read(32768)
            return "iB/s" in self.page.texts(ROWS)[0]

        wait_until("traffic to be shown", shows_traffic)
        self.page.press("/sho")
        self.page.click("#columns button")
        view = "return [location.search, document.querySelector('#search').value, scrollY]"
        before = self.page.run(view)
        self.assertGreater(before[-1], 0)
        self.reload()
        self.assertEqual((self.page.run(view), self.page.texts(NAMES)), (before, [NODE]))
        self.assertIn("iB/s", self.page.texts("#traffic .peak")[0])
        self.page.click(ROWS)
        self.assertIn("iB/s", self.page.texts("#detail-traffic .peak")[0])

        agent.kill()
        self.page.wait_for("#facts", "1 kept until it is back")
        self.page.back()
        self.page.wait_for("#headline", "1 node is down")

        grounds = set()
        for scheme in "dark", "light":
            self.page.prefer(scheme)
            grounds.add(self.page.run("return getComputedStyle(document.body).backgroundColor"))
        self.assertEqual(len(grounds), 2)

    def test_nodes_lost_together_are_one_event_and_each_has_the_servers_diagnosis(self):
        server = self.start_server()
        self.join(server, name="depot").stop()
        for agent in [self.join(server, name=f"till-{number}") for number in range(3)]:
            agent.kill()
        self.show(server)
        self.page.wait_for(PROBLEMS, "3 nodes behind 127.0.0.1 were lost together")
        self.assertEqual(self.page.texts(f"{PROBLEMS} h3")[1:], ["depot"])
        self.assertEqual(self.page.texts(".members"), ["till-0 till-1 till-2"])
        told = {
            name: {field: node["diagnosis"][field] for field in ("cause", "summary", "since")}
            for name, node in server.nodes().items()
        }
        self.assertEqual(read_problems(self.page), told)

    def test_a_token_is_refused_made_and_deleted_and_its_machine_is_approved_in_place(self):
        server = self.start_server("--admission", "manual")
        self.show(server)
        self.page.click("#empty a")
        self.page.press(TAB + "a;b" + ENTER)
        self.page.wait_for("#add-error", 'No token was made: "a;b" is not a node name')
        self.reload()
        self.assertNotIn("--node-name", copy_join_command(self.page))
        self.page.click("#withdraw")
        self.page.click("#confirm")
        self.page.wait_for("#notice", "is deleted")
        self.assertEqual(server.listing("token"), [])

        self.run_as_copied(copy_join_command(self.page, NODE))
        self.page.wait_for("#arrival", "A machine waits for approval")
        self.page.click("#add-waiting .primary")
        self.page.click("#confirm")
        self.page.wait_for("#arrival", "The machine has joined shop")

    def test_a_machine_is_approved_and_revoked_by_keyboard_and_only_after_a_question(self):
        server = self.start_server("--admission", "manual")
        agent = self.start_agent(server)
        key = self.key_of(agent)
        self.show(server, PHONE)
        self.assertEqual(self.page.wait_for("#waiting .key", key[:8]).replace(" ", ""), key)
        self.assert_usable()

        self.tab_to("Approve shop")
        self.page.press(ENTER)
        self.assertEqual(self.page.wait_for("#question-key", key[:8]).replace(" ", ""), key)
        self.page.press(ENTER)  # On Cancel.
        self.assertEqual(self.page.texts("dialog"), [])
        self.assertEqual(server.nodes()[NODE]["state"], "waiting")
        self.page.press(ENTER + TAB + ENTER)
        self.page.wait_for("#notice", "Node shop is approved")
        self.page.wait_for("#rows .state", "OK")
        self.assertEqual(self.page.run("return document.activeElement.id"), "headline")

        options = ("--token-file", server.token_file, "--node-name", NODE)
        rival = self.start(Agent(self.directory / "rival", server.url, *options))
        self.page.wait_for("#waiting", f"postern node replace {NODE} --fingerprint")
        self.assertEqual(self.page.texts("#waiting button"), ["Reject…"])
        rival.kill()
        self.page.click("#waiting button")
        self.page.click("#confirm")
        self.page.wait_for("#notice", "That machine is rejected")
        wait_until("the machine to go", lambda: not self.page.texts("#room"))

        self.page.press("/" + ENTER + ENTER + TAB + ENTER)
        self.page.wait_for("#question-title", "Revoke shop?")
        self.page.press(ESCAPE)
        self.assertEqual(server.nodes()[NODE]["state"], "admitted")
        self.page.press(ENTER + TAB + ENTER)
        self.page.wait_for("#diagnosis", "An administrator has revoked it")
        self.assertEqual(server.nodes()[NODE]["state"], "revoked")
        agent.kill()

    def test_a_revoke_for_a_waiting_machine_spares_the_node_that_has_joined_since(self):
        server = self.start_server("--admission", "manual")
        agent = self.start_agent(server)
        self.key_of(agent)
        self.show(server)
        self.page.click("#waiting [aria-label='Revoke shop']")
        server.admin("node", "approve", NODE)
        self.page.wait_for("#rows .state", "OK")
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
        self.page.wait_for(ROWS, "Waiting approved")
        self.assertEqual(self.page.texts("#trouble"), [])

    def test_it_says_what_is_unreachable_and_recovers(self):
        server = self.start_server("--admission", "manual")
        self.key_of(self.start_agent(server))
        self.show(server)
        self.page.click("#waiting .danger")
        server.stop()
        self.page.click("#confirm")
        self.page.wait_for("#question-error", "That failed")
        self.page.wait_for("#trouble", "The server is unreachable")
        self.page.click("#cancel")
        self.assertEqual(self.page.texts("#waiting b"), [NODE])
        server.start()
        self.page.wait_for("#freshness", "Live")
        self.assertEqual(self.page.texts("#trouble"), [])
        self.ui.stop()
        self.page.wait_for("#trouble", "postern ui does not answer")

    def test_a_name_stays_text(self):
        markup = "<img src=x onerror=alert(1)><b>"
        server = self.start_server("--konnectivity-agent", AGENT_USER)
        self.enterContext(closing(Tunnel(konnectivity_user(self, server), metadata(markup))))
        self.show(server)
        self.page.wait_for(NAMES, markup)
        self.page.press("/" + ENTER + ENTER)
        self.page.wait_for("#detail-name", markup)
        self.assertEqual(self.page.run("return document.querySelectorAll('main img').length"), 0)
        self.assertEqual(self.page.texts("#revoke"), [])

        made = "return (await import('./dom.js')).element('p', '', arguments[0]).innerText"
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

    def test_five_thousand_nodes_are_grouped_searched_sorted_and_paged(self):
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
        self.page.wait_for("#headline", "4,999 nodes are down")
        self.assertEqual(self.page.texts(f"{PROBLEMS} h3"), ["4,999 nodes"])
        self.assertEqual(self.page.texts(NAMES), [f"node-{number}" for number in range(1, 51)])

        self.page.click(".members :last-child")
        self.page.click("#pages :last-child")
        self.assertEqual(self.page.texts("#shown"), ["51 to 100 of 4,999"])
        self.page.press("/" + ENTER + END + DOWN + ENTER)
        self.page.wait_for("#detail-name", "node-100")
        self.page.press(ESCAPE)
        self.page.click("#filters a")

        for first in "able", "node-4999":
            self.page.click("#columns button")
            self.assertEqual(self.page.texts(NAMES)[0], first)
        self.page.press("/NEVER 4321")
        self.assertEqual(self.page.texts(NAMES), ["node-4321"])
        self.assertEqual(self.page.texts("#shown"), ["1 of 5,000"])
        self.page.press("x")
        self.page.wait_for("#empty", "No node matches")

        self.page.click("#home")
        self.page.press("/revoked")
        server.admin("node", "revoke", "node-4321")
        self.page.wait_for(NAMES, "node-4321")
        self.assertEqual(self.page.texts("#shown"), ["1 of 5,000"])
