"""Postern before two real API servers, of which one dies, stops, hangs or says GOAWAY."""

import re
import signal
import unittest
import uuid
from collections import Counter

from tests.cluster.module_lab import api_lab_for_module
from tests.cluster.steady_load import CONFIG_MAPS, SteadyLoad, read, write
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until

# curl's exit statuses for a body that was cut short, and for a stream that was reset.
ABORTED = {"1.1": (18, 56), "2": (92,)}
# How often to try for a request that lands on one chosen server of the two.
TRIES = 30


def setUpModule():
    global lab, pair, server, client
    lab = api_lab_for_module("Failover")
    pair = lab.start_apiservers(count=2, audit=True)
    server = lab.start_postern("--threads", 1)  # Each worker has its own view of their health.
    client = lab.https(server, lab.admin)


def metric(name, apiserver):
    text = client.request("GET", "/postern/metrics").text
    return float(re.search(rf'^{name}{{server="[^"]*:{apiserver.port}"}} (\S+)$', text, re.M)[1])


def wait_for_health(apiserver, healthy):
    wait_until(
        f"{apiserver.name} to be {'in' if healthy else 'out'}",
        lambda: metric("postern_upstream_healthy_loops", apiserver) == healthy,
    )


def receiver_of(audit_id):
    return wait_until(
        "an API server to receive the request",
        lambda: next((each for each in pair if each.has_received(audit_id)), None),
    )


def land_on(apiserver, start_request):
    """Starts requests until that server has one, and returns its Audit-ID."""
    for _ in range(TRIES):
        if receiver_of(audit_id := start_request()) is apiserver:
            return audit_id
    raise AssertionError(f"none of {TRIES} requests went to {apiserver.name}")


def times_received(apiservers):
    return Counter(event["auditID"] for each in apiservers for event in each.audit_events())


class LoadTest(unittest.TestCase):
    def assert_all(self, outcomes, status):
        self.assertTrue(outcomes)
        self.assertEqual([each for each in outcomes if each.status != status], [])

    def assert_no_replay(self, writes, apiservers):
        """No write arrived twice or took effect twice, and each that succeeded did so once."""
        received = times_received(apiservers)
        applied = Counter(each["data"]["id"] for each in lab.api("GET", CONFIG_MAPS)["items"])
        for outcome in writes:
            counts = received[outcome.audit_id], applied[outcome.audit_id]
            allowed = {201: [(1, 1)], 502: [(0, 0), (1, 0), (1, 1)]}.get(outcome.status, [(0, 0)])
            self.assertIn(counts, allowed, outcome)

    def assert_unknown(self, outcome):
        """Clients repeat a request whose answer has a Retry-After."""
        self.assertEqual((outcome.status, outcome.retry_after), (502, None), outcome)
        self.assertIn("may have taken effect", outcome.text)


class TwoServers(LoadTest):
    def setUp(self):
        for apiserver in pair:
            if not apiserver.running:
                apiserver.start().wait_until_ready(lab.admin)
            wait_for_health(apiserver, True)
        self.victim, self.survivor = pair

    def test_both_get_reads_and_writes(self):
        with SteadyLoad(client) as load:
            load.wait_for_more()
        self.assert_all(load.outcomes[read], 200)
        self.assert_all(load.outcomes[write], 201)
        for apiserver in pair:
            received = times_received([apiserver])
            for outcomes in load.outcomes.values():
                self.assertTrue(any(each.audit_id in received for each in outcomes))

    def test_a_kill_fails_no_read_and_replays_no_write_and_a_restart_is_used(self):
        with SteadyLoad(client) as load:
            load.wait_for_more()
            # With etcd paused, a request that has arrived is sure to be under way at the kill.
            with lab.etcd.paused():
                held_read = land_on(self.victim, lambda: load.add_one(read))
                held_write = land_on(self.victim, lambda: load.add_one(write))
                self.victim.kill()
            load.wait_for_more()

            self.victim.start().wait_until_ready(lab.admin)
            wait_for_health(self.victim, True)
            land_on(self.victim, lambda: load.add_one(read))

        self.assert_all(load.outcomes[read], 200)
        self.assertTrue(self.survivor.has_received(held_read))
        self.assert_no_replay(load.outcomes[write], pair)
        failed = {each.audit_id: each for each in load.outcomes[write] if each.status != 201}
        self.assertIn(held_write, failed)
        for outcome in failed.values():
            self.assert_unknown(outcome)

    @long_scenario
    def test_a_graceful_stop_fails_no_read_and_replays_no_write(self):
        self.addCleanup(self.victim.kill)
        with SteadyLoad(client) as load:
            load.wait_for_more()
            self.victim.send_signal(signal.SIGTERM)
            self.victim.wait_for_log("Stopped listening on")
            load.wait_for_more()
        self.victim.kill()  # It would wait a minute for its watches.

        self.assert_all(load.outcomes[read], 200)
        self.assert_no_replay(load.outcomes[write], pair)
        # The stopping server may itself turn a write away, unread.
        for outcome in load.outcomes[write]:
            if outcome.status not in (201, 429, 503):
                self.assert_unknown(outcome)

    def test_a_hung_server_is_taken_out_and_its_reads_are_answered(self):
        with SteadyLoad(client, writers=0) as warm_up:
            warm_up.wait_for_more()
        retries = self.retries()
        # Not under load: a response that hangs halfway is held back for only a second.
        with self.victim.paused(), SteadyLoad(client, writers=0) as load:
            wait_for_health(self.victim, False)
            load.wait_for_more()
            self.assertGreater(self.retries(), retries)
        self.assert_all(load.outcomes[read], 200)

    def test_a_watch_on_a_killed_server_is_aborted_and_the_others_go_on(self):
        doomed = {http: self.watch_on(self.victim, http) for http in ABORTED}
        spared = self.watch_on(self.survivor, "2")
        self.victim.kill()
        for http, watch in doomed.items():
            self.assertIn(watch.wait_for_exit(), ABORTED[http], watch.log())
        lab.api("POST", "/api/v1/namespaces", {"metadata": {"name": "after-the-kill"}})
        spared.wait_for_log("after-the-kill")

    def test_posterns_own_watch_moves_to_the_other_server(self):
        holder = wait_until("Postern to watch Nodes", self.holder_of_the_node_watch)

        def knows_the_node():
            return server.admin_json("route", "newcomer:10250")["node"] == "newcomer"

        self.assertFalse(knows_the_node())
        holder.kill()
        lab.api("POST", "/api/v1/nodes", {"metadata": {"name": "newcomer"}})
        wait_until("Postern to learn of the Node", knows_the_node)
        lab.wait_until_ready(server)

    def retries(self):
        return sum(metric("postern_upstream_retries_total", each) for each in pair)

    def watch_on(self, apiserver, http):
        """A curl that has had its first events, through Postern, from that server."""
        watches = {}

        def start_watch():
            audit_id = str(uuid.uuid4())
            command = (
                *("curl", "--disable", "--silent", "--show-error", "--no-buffer", f"--http{http}"),
                *("--cacert", client.ca, "--cert", lab.admin, "--header", f"Audit-ID: {audit_id}"),
                f"https://127.0.0.1:{server.port}/api/v1/namespaces?watch=1",
            )
            watches[audit_id] = self.enterContext(Daemon(command, lab.path("watch", ".out")))
            watches[audit_id].wait_for_log("ADDED")
            return audit_id

        return watches[land_on(apiserver, start_watch)]

    def holder_of_the_node_watch(self):
        watches = [
            (event["stageTimestamp"], index)
            for index, apiserver in enumerate(pair)
            for event in apiserver.audit_events("ResponseStarted")
            if event["user"]["username"] == "admin" and event["objectRef"]["resource"] == "nodes"
        ]
        return pair[max(watches)[1]]


@long_scenario
class Goaway(LoadTest):
    def test_a_server_that_often_says_goaway_fails_no_read_or_write(self):
        (restless,) = lab.start_apiservers("--goaway-chance=0.02", audit=True)
        self.addCleanup(restless.kill)
        alone = lab.start_postern("--apiserver-url", restless.url)
        self.addCleanup(alone.stop)
        with SteadyLoad(lab.https(alone, lab.admin), readers=6, writers=6) as load:
            load.wait_for_more(80)  # About twenty GOAWAYs in all.
        self.assert_all(load.outcomes[read], 200)
        self.assert_all(load.outcomes[write], 201)
        self.assert_no_replay(load.outcomes[write], [restless])
