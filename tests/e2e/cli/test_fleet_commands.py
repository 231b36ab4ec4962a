"""`node list`, `node show`, `node delete` and `doctor --all`, with no Kubernetes."""

import json
import re

from tests.e2e.cli.terminal import at_terminal
from tests.e2e.joining import JoiningTest
from tests.e2e.support import NODE, LoopbackTest
from tests.e2e.waiting import WAITS
from tests.harness.postern import binary
from tests.harness.process import Daemon
from tests.harness.wait import wait_until

MALL = ["mall-1", "mall-2", "mall-3"]


class Fleet(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()

    def names(self, *options):
        return [node["name"] for node in self.server.poll_json("node", "list", *options)["items"]]

    def lose_an_agent_and_a_site(self):
        self.target = self.new_target()
        self.join(self.server, "--node-label", "region=north", "--allow", self.target.port)
        stopped = self.join(self.server, "--node-label", "region=south", name="store")
        mall = [self.join(self.server, name=name) for name in MALL]
        wait_until("the labels", lambda: self.names("-l", "region") == [NODE, "store"])
        stopped.stop()
        for agent in mall:
            agent.kill()
        wait_until("the losses", lambda: self.names("--state", "down") == [*MALL, "store"])

    def test_list_and_show_say_what_is_wrong(self):
        self.lose_an_agent_and_a_site()
        for options, names in (
            (("--state", "Agent-Stopped,ok"), [NODE, "store"]),
            (("--state", "admitted", "-l", "region!=north"), [*MALL, "store"]),
            (("--state", "connected", "-l", "region in (south)"), []),
            (("--sort-by", "health"), ["store", *MALL, NODE]),
            (("--sort-by", "last-seen", "-l", "region"), ["store", NODE]),
        ):
            self.assertEqual(self.names(*options), names, options)
        for options, cause in (
            (("--state", "dwon"), 'the nearest is "down"'),
            (("-l", "a=b=c"), "not a label selector"),
            (("--sort-by", "size"), "not one of: name, health"),
        ):
            self.assert_refused(self.server.admin("node", "list", *options, check=False), cause)

        listing = self.server.admin("node", "list")
        header, *rows = (line.split() for line in listing.stdout.splitlines())
        table = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
        self.assertEqual(list(table), [*MALL, NODE, "store"])
        self.assertEqual([table[NODE][it] for it in ("LAST-SEEN", "HEALTH")], ["now", "ok"])
        self.assertEqual(table["store"]["CAUSE"], "agent-stopped")
        self.assertRegex(table["store"]["VERSION"] + table["store"]["LAST-SEEN"], r"^\d.*\ds$")
        self.assertEqual(listing.stderr.count("3 nodes behind 127.0.0.1 were lost together"), 1)

        diagnosis = self.server.nodes()["store"]["diagnosis"]
        shown = self.server.admin("node", "show", "store").stdout
        doctor = self.server.admin("doctor", "store", check=False).stdout
        self.assertRegex(shown, r"\nCONNECTED .*\n20\S+ +20\S+ +agent-stopped +127\.0\.0\.1:")
        self.assertRegex(doctor, r"\Anode store is down: agent-stopped, since ")
        for text in shown, doctor, listing.stderr:
            for field in "summary", "next", "since":
                self.assertIn(diagnosis[field], text)

    def test_doctor_groups_the_fleet_by_cause(self):
        self.assertEqual(self.server.admin("doctor", "--all").stdout, "no node has joined\n")
        self.lose_an_agent_and_a_site()
        result = self.server.admin("doctor", "--all", "-o", "json", check=False)
        self.assertEqual((result.returncode, result.stderr), (1, "postern: 4 nodes are unwell\n"))
        items = {item["node"]: item for item in json.loads(result.stdout)["items"]}
        for name, node in self.server.nodes().items():
            self.assertEqual(items[name]["diagnosis"], node["diagnosis"])
            self.assertEqual((items[name]["ok"], bool(items[name]["steps"])), (name == NODE,) * 2)

        shut = self.new_target().port
        where = "--data-dir", self.server.data_dir
        text = at_terminal(binary(), "doctor", "--all", "--port", shut, *where)
        self.assertRegex(text, r"\A\rchecked \d of 5 nodes")
        headings = [
            "down: link-closed: 3 nodes behind 127.0.0.1 were lost together.",
            "down: agent-stopped, 1 node",
            "failed: step rules, 1 node",
            "5 nodes: 4 down, 1 failed",
            "postern: 5 nodes are unwell",
        ]
        self.assertEqual(re.findall(r"(?m)^\w[^\r]*", text.rpartition("\033[K")[2]), headings)
        self.assertIn(", ".join(MALL), text)

        self.server.admin("node", "revoke", "store")
        for name in MALL:
            self.server.admin("node", "delete", name, "--yes")
        result = self.server.admin("doctor", "--all", "--port", self.target.port)
        self.assertEqual(result.stdout, "2 nodes: 1 ok, 1 retired\n")

    def test_a_watch_prints_each_change_once_and_outlasts_a_restart(self):
        agent = self.join(self.server)
        command = binary(), "node", "list", "--watch", "--data-dir", self.server.data_dir
        every = self.start(Daemon(command, self.directory / "every.log"))
        only_down = *command, "--state", "down", "-o", "json"
        down = self.start(Daemon(only_down, self.directory / "down.log"))
        every.wait_for_log(rf"TIME +NAME .*\n20\S+ +{NODE} +admitted +connected ")
        agent.stop()
        every.wait_for_log(f"{NODE} +admitted +disconnected .* down +agent-stopped")
        down.wait_for_log("agent-stopped")
        self.server.stop()
        every.wait_for_log("cannot ask the server, and will go on trying")
        self.server.start()
        agent.start()
        every.wait_for_log(f"{NODE} +admitted +connected ", count=2)
        down.wait_for_log('"health":"ok"')
        self.assertEqual(every.log().count("agent-stopped"), 1)
        agent.stop()
        self.server.admin("node", "delete", NODE, "--yes")
        every.wait_for_log(f"{NODE} +deleted ")


class Deletion(JoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def delete(self, *options):
        return self.server.admin("node", "delete", self.name, *options, check=False)

    def test_it_asks_first_and_then_ends_the_keys_and_frees_the_name(self):
        self.assert_refused(self.delete("--yes"), "has no record")
        kubelet = self.applicant().obtain()
        self.assertRegex(self.delete().stderr, "(?s)frees its name.*give --yes")
        command = binary(), "node", "delete", self.name, "--data-dir", self.server.data_dir
        self.assertIn("nothing was changed", at_terminal(*command, typed="n\n"))
        path = f"/postern/v1/nodes/{self.name}"
        stale = self.administrator(self.server).request("DELETE", path, body={"ifMatch": "free"})
        self.assert_status(stale, 409, "has changed since it was shown")
        self.assertTrue(self.is_accepted(kubelet))

        self.assertIn(f"node {self.name} is deleted", at_terminal(*command, typed="y\n"))
        self.crash_and_restart()
        self.assertEqual(self.server.nodes(), {})
        self.assertFalse(self.is_accepted(kubelet))
        self.assert_granted(self.applicant().ask())

    def test_a_running_agent_joins_again_as_the_command_says(self):
        agent = self.join(self.server, name=self.name)
        self.assertRegex(self.delete("--yes").stderr, "agent is connected.* joins again")
        agent.wait_until_connected(2)

    def test_a_revocation_is_lifted_only_on_request_and_its_token_stays_held(self):
        machine = self.applicant()
        kubelet = machine.obtain()
        for verb in "revoke", "replace", "revoke":
            self.server.admin("node", verb, self.name)
            self.assert_refused(self.delete("--yes"), "was revoked.* give --lift-revocation")
        self.assert_status(machine.ask(), 403, "is revoked")
        lifted = self.delete("--yes", "--lift-revocation")
        self.assertRegex(lifted.stderr, "(?s)Its revocation ends.*stay held")
        self.crash_and_restart()
        self.assertEqual(self.server.nodes(), {})
        self.assertFalse(self.is_accepted(kubelet))
        self.assert_status(machine.ask(), 503, f"{WAITS}, as the revoked node {self.name} may have")
