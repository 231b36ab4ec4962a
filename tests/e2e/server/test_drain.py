"""What a server and an agent do with their streams when they are told to stop."""

import shutil
import signal
import time
from dataclasses import replace

from tests.e2e.findings import Findings
from tests.e2e.stream_support import read_until_cut, send_and_finish
from tests.e2e.streams import TlsEnd, connect
from tests.e2e.support import NODE, LoopbackTest, client_of
from tests.harness.ports import free_port
from tests.harness.postern import Agent
from tests.harness.wait import wait_until

# Longer than any wait here, so a program that exits did not wait it out.
PATIENT = ("--drain-timeout", "5m")


class DrainTests:
    """For both programs. `prepare` gives its options to the one that is to stop."""

    def connect(self, server_options=(), agent_options=()):
        self.target = self.new_target()
        self.server = self.start_server(*server_options)
        self.agent = self.join(self.server, "--allow", self.target.port, *agent_options)

    def open(self):
        """On the TLS port, where a cut cannot pass for an end."""
        near = connect(TlsEnd(self.administrator(self.server)), f"{NODE}:{self.target.port}")
        return self.enterContext(near), self.enterContext(self.target.accept())

    def finish(self, near, far):
        send_and_finish(near, b"question")
        self.assertEqual(far.read_to_end(), b"question")
        send_and_finish(far, b"answer")
        self.assertEqual(near.read_to_end(), b"answer")

    def test_with_no_stream_it_does_not_wait(self):
        program = self.prepare(*PATIENT)
        self.assert_reachable(self.server, self.target)
        self.assertEqual(program.stop(), 0)

    def test_it_serves_until_the_last_stream_has_finished(self):
        program = self.prepare(*PATIENT)
        streams = [self.open(), self.open()]
        self.begin_drain()
        self.assert_reachable(self.server, self.target)
        for near, far in streams:
            self.assert_carries(near, far)
            self.finish(near, far)
        self.assertEqual(program.wait_for_exit(), 0)

    def test_it_also_waits_for_streams_that_begin_meanwhile(self):
        program = self.prepare(*PATIENT)
        older = self.open()
        self.begin_drain()
        for _ in range(4):  # A server's workers take them in turn.
            newer = self.open()
            self.finish(*older)
            self.assert_carries(*newer)
            older = newer
        self.finish(*older)
        self.assertEqual(program.wait_for_exit(), 0)

    def test_at_the_timeout_it_cuts_what_is_left(self):
        program = self.prepare("--drain-timeout", "1s")
        near, far = self.open()
        self.assert_carries(near, far)
        began = time.monotonic()
        program.send_signal(signal.SIGTERM)
        read_until_cut(near)
        self.assertGreaterEqual(time.monotonic() - began, 1)
        read_until_cut(far)
        self.assertEqual(program.wait_for_exit(), 0)

    def test_the_cut_waits_for_an_answer_that_is_due(self):
        program = self.prepare("--drain-timeout", "1s")
        quiet, (near, far) = self.open(), self.open()
        self.assert_carries(*quiet)
        near.send(b"question")
        self.assertEqual(far.read(8), b"question")
        program.send_signal(signal.SIGTERM)
        read_until_cut(quiet[0])
        far.send(b"answer")
        self.assertEqual(read_until_cut(near), b"answer")
        self.assertEqual(program.wait_for_exit(), 0)

    def test_a_second_signal_ends_it_at_once(self):
        program = self.prepare(*PATIENT)
        near, _ = self.open()
        self.begin_drain()
        program.send_signal(signal.SIGINT)
        self.assertEqual(program.wait_for_exit(), 0)
        read_until_cut(near)


class ServerDrainTest(DrainTests, LoopbackTest):
    def prepare(self, *options):
        self.connect(server_options=options)
        return self.server

    def begin_drain(self):
        self.server.send_signal(signal.SIGTERM)
        anyone = client_of(self.server)
        wait_until("unreadiness", lambda: anyone.request("GET", "/postern/readyz").status == 503)


class AgentDrainTest(DrainTests, LoopbackTest):
    def prepare(self, *options):
        self.connect(agent_options=options)
        return self.agent

    def begin_drain(self):
        self.agent.send_signal(signal.SIGTERM)
        self.agent.wait_for_log("(?i)drain|stopping")

    def test_a_copy_of_it_is_refused_until_it_begins_to_stop(self):
        self.prepare(*PATIENT)
        _, far = self.open()
        other = self.new_target()
        folder = shutil.copytree(self.agent.data_dir, self.directory / "copy")
        copy = self.start(Agent(folder, self.server.url, "--allow", other.port))
        for told in copy, self.server:
            told.wait_for_log(f"another agent is connected as node {NODE}")
        self.assert_reachable(self.server, self.target)
        report = self.server.admin("doctor", NODE, "-o", "json", check=False)
        Findings(self, report).assert_step("tunnel", "warning", "a second agent", "cloned")

        self.begin_drain()
        copy.wait_until_connected()
        self.assert_reachable(self.server, other)
        far.reset()
        self.assertEqual(self.agent.wait_for_exit(), 0)

    def test_its_successor_starts_meanwhile_and_takes_the_new_streams(self):
        local_port = ("--lb-server-port", free_port())
        self.prepare(*PATIENT, *local_port)
        near, far = self.open()
        self.begin_drain()

        # Only the successor allows this one.
        other = self.new_target()
        options = ("--node-name", NODE, "--allow", other.port, *local_port)
        successor = Agent(self.agent.data_dir, self.server.url, *options)
        successor.log_path = self.directory / "successor.log"
        self.start(successor).wait_until_connected()
        self.assert_reachable(self.server, other)
        through_it = replace(client_of(self.server), address=("127.0.0.1", local_port[1]))
        self.assertEqual(through_it.request("GET", "/ping").text, "pong")

        self.assert_carries(near, far)
        far.reset()
        self.assertEqual(self.agent.wait_for_exit(), 0)
        self.assert_reachable(self.server, other)
