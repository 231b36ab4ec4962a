"""A node and its streams when the server that holds its tunnel drains, dies or is not there."""

import json
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.cluster.group_support import GroupTest, group_for_module, total
from tests.e2e.applicant import basic
from tests.e2e.flow import Flow
from tests.e2e.stream_support import MIB, checksum, read_until_cut, send_and_finish
from tests.e2e.streams import Refused, TlsEnd, connect
from tests.harness.https import Client
from tests.harness.ports import free_port
from tests.harness.postern import Agent
from tests.harness.wait import wait_until

MOVED = "postern_streams_moved_total"


def setUpModule():
    global group, near_server, first, second
    # Longer than any wait here, so a server that exits has been left by its streams.
    group = group_for_module("Handover", "--drain-timeout", "5m")
    near_server, first, second = group.start(3)


class MovingTest(GroupTest):
    def setUp(self):
        super().setUp()
        self.moved_before = total(near_server, MOVED)

    def open(self):
        """On the TLS port, where a cut cannot pass for an end."""
        near = connect(TlsEnd(near_server.administrator()), f"{self.node}:{self.target.port}")
        return self.enterContext(near), self.enterContext(self.target.accept())

    def hand_over(self, old, new):
        self.assertEqual(old.stop(), 0)
        self.wait_for_holder(new)

    def assert_moved(self, count):
        self.assertEqual(total(near_server, MOVED) - self.moved_before, count)

    def test_bulk_traffic_both_ways_loses_no_byte_in_two_moves(self):
        self.join_by(first, second)
        near, far = self.open_stream(near_server, self.target, self.node)
        with Flow(near, far) as up, Flow(far, near) as down:
            for old, new in (first, second), (second, first):
                if not new.running:
                    group.restart(new)
                up.wait_for_more()
                down.wait_for_more()
                self.hand_over(old, new)
            up.assert_ends_intact()
            down.assert_ends_intact()
        self.assert_moved(2)

    def test_idle_and_half_closed_streams_move_twice_and_keep_their_state(self):
        self.join_by(first, second)
        idle, resetting, asked, greeted = (self.open() for _ in range(4))
        half_closed = (asked, greeted[::-1])
        for finisher, listener in half_closed:
            send_and_finish(finisher, b"last words")
            self.assertEqual(listener.read_to_end(), b"last words")

        self.hand_over(first, second)
        group.restart(first)
        self.hand_over(second, first)
        self.assert_moved(8)

        self.assert_carries(*idle)
        for finisher, listener in half_closed:
            send_and_finish(listener, b"answer")
            self.assertEqual(finisher.read_to_end(), b"answer")
        resetting[1].reset()
        read_until_cut(resetting[0])

    def test_half_closed_streams_under_bulk_move_to_the_server_that_accepted_them(self):
        self.join_by(first, near_server)
        (near, far), (other_near, other_far) = self.open(), self.open()
        near.finish()
        other_far.finish()
        self.assertEqual((far.read_to_end(), other_near.read_to_end()), (b"", b""))
        with Flow(far, near) as down, Flow(other_near, other_far) as up:
            down.wait_for_more()
            up.wait_for_more()
            self.hand_over(first, near_server)
            down.assert_ends_intact()
            up.assert_ends_intact()

    def test_bytes_that_wait_for_a_stalled_reader_are_not_left_behind(self):
        self.join_by(first, second)
        near, far = self.open_stream(near_server, self.target, self.node)
        sent = {near: bytearray(), far: bytearray()}
        block = bytes(range(251)) * 4096
        for _ in range(20):
            self.assert_reachable_from(near_server)
            for end, data in sent.items():
                while taken := end.offer(block[len(data) % 251:]):
                    data += taken
        self.assertGreater(min(map(len, sent.values())), MIB // 8)
        first.send_signal(signal.SIGTERM)
        wait_until("the new tunnel", lambda: self.holder(near_server) == second.address)
        for writer, reader in (near, far), (far, near):
            writer.finish()
            self.assertEqual(checksum(reader.read_to_end()), checksum(sent[writer]))
        self.assertEqual(first.wait_for_exit(), 0)

    def test_no_dial_fails_while_two_servers_stop_at_once(self):
        self.join_by(first, second)
        near, far = self.open()
        with ThreadPoolExecutor(2) as pool:
            stops = [pool.submit(server.stop) for server in (first, second)]
            while not all(stop.done() for stop in stops):
                self.assert_reachable(near_server, self.target, self.node)
                self.assert_carries(near, far)
        self.assertEqual([stop.result() for stop in stops], [0, 0])
        self.wait_for_holder(near_server)
        self.assert_carries(near, far)

    def test_a_draining_server_hands_its_node_over_and_lets_its_own_stream_finish(self):
        self.join_by(first, second)
        near, far = self.open_stream(first, self.target, self.node)
        first.send_signal(signal.SIGTERM)
        self.wait_for_state(near_server, first.address, "draining")
        self.assertEqual(first.https().request("GET", "/postern/readyz").status, 503)
        wait_until("the new tunnel", lambda: self.holder(near_server) == second.address)
        self.assert_reachable_from(*group.servers)
        self.assert_carries(near, far)
        near.close()
        far.close()
        self.assertEqual(first.wait_for_exit(), 0)


class FailoverTest(GroupTest):
    def test_routes_last_and_a_node_fails_over_while_the_api_server_is_down(self):
        self.join_by(first)
        near = connect(TlsEnd(near_server.administrator()), f"{self.node}:{self.target.port}")
        self.enterContext(near)
        far = self.enterContext(self.target.accept())
        first.apiserver.kill()
        for server in group.servers:
            anyone = server.https()
            wait_until("the loss", lambda: anyone.request("GET", "/postern/readyz").status == 503)
        self.assert_carries(near, far)
        self.assert_reachable_from(*group.servers)

        def reachable():
            with suppress(Refused):
                self.assert_reachable(near_server, self.target, self.node)
                self.assert_reachable(second, self.target, self.node)
                return True

        with first.paused():  # So that these die with it.
            near.send(b"question")
            far.send(b"answer")
            killed = time.monotonic()
            first.kill()
        wait_until("new dials", reachable)
        self.assertLess(time.monotonic() - killed, 5)
        near.finish()
        far.finish()
        self.assertEqual((far.read_to_end(), near.read_to_end()), (b"question", b"answer"))

    def test_no_server_takes_a_copy_of_an_agent_that_another_holds(self):
        folder = shutil.copytree(self.join_by(first).data_dir, self.directory / "copy")
        copy = self.start(Agent(folder, second.url, "--lb-server-port", 0))
        for told in copy, second:
            told.wait_for_log(f"another agent is connected as node {self.node}")
        self.wait_for_holder(first)
        self.assert_reachable_from(near_server, first, second)

    def test_an_agent_restarts_on_what_it_learned_while_its_own_server_is_down(self):
        agent = self.join_by(first)
        addresses = {server.address for server in group.servers}
        answer = first.https().request("GET", "/postern/v1/servers", basic(first.token))
        self.assertEqual(set(answer.json()["servers"]), addresses)
        state = agent.credentials_dir / "state.json"
        wait_until("its notes", lambda: set(json.loads(state.read_text())["servers"]) == addresses)

        agent.stop()
        first.kill()
        agent.start().wait_until_connected()
        self.assert_reachable_from(near_server, second)

        # The configured server is still its first choice.
        group.restart(first)
        agent.restart().wait_until_connected()
        self.wait_for_holder(first)


class LocalAddressTest(GroupTest):
    def ports_in_kubeconfigs(self, agent):
        files = [agent.credentials_dir / f"{name}.kubeconfig" for name in ("kubelet", "kubeproxy")]
        pattern = r"https://127\.0\.0\.1:(\d+)"
        return {int(re.search(pattern, path.read_text())[1]) for path in files}

    def local_port(self, agent):
        servers = {server.port for server in group.servers}
        wait_until("a local address", lambda: not servers & self.ports_in_kubeconfigs(agent))
        (port,) = self.ports_in_kubeconfigs(agent)
        return port

    def kubelet(self, agent, port):
        pair = [agent.credentials_dir / f"client-kubelet.{kind}" for kind in ("crt", "key")]
        certificate = self.write("kubelet.pem", b"".join(path.read_bytes() for path in pair))
        return Client(("127.0.0.1", port), agent.credentials_dir / "server-ca.crt", certificate)

    def test_it_is_each_agents_own_follows_the_tunnel_and_is_kept_over_a_restart(self):
        # The neighbour takes the usual port, which another module's agent might take in a restart.
        neighbours = self.local_port(self.join(second, name=f"{self.node}-b"))
        agent = self.join_by(first)
        port = self.local_port(agent)
        self.assertNotEqual(port, neighbours)
        kubelet = self.kubelet(agent, port)
        watch = f"/api/v1/nodes?watch=1&fieldSelector=metadata.name%3D{self.node}"
        with kubelet.stream("GET", watch) as events:
            self.assertEqual(events.status, 200)
            first.kill()
            self.assertRaisesRegex(Exception, "IncompleteRead|reset|EOF", events.read)
        agent.wait_until_connected(2)
        self.assertEqual(kubelet.request("GET", "/version").status, 200)

        agent.restart().wait_until_connected()
        self.assertEqual(self.ports_in_kubeconfigs(agent), {port})
        self.assertEqual(kubelet.request("GET", "/version").status, 200)

    def test_the_port_can_be_chosen(self):
        port = free_port()
        agent = self.join_by(first, options=("--lb-server-port", port))
        self.assertEqual(self.ports_in_kubeconfigs(agent), {port})
        self.assertEqual(self.kubelet(agent, port).request("GET", "/version").status, 200)

    def test_port_zero_turns_it_off(self):
        agent = self.join_by(first, options=("--lb-server-port", 0))
        state = agent.credentials_dir / "state.json"
        wait_until("it to learn of the others", lambda: second.address in state.read_text())
        agent.restart().wait_until_connected()
        self.assertEqual(self.ports_in_kubeconfigs(agent), {first.port})
