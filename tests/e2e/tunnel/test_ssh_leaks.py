"""SSH leaves no descriptor behind. Many nodes share an sshd, so that back-off costs little time."""

import itertools
import re

from tests.e2e.ssh_support import SshTest
from tests.e2e.stream_support import by_grpc, descriptors
from tests.e2e.streams import Refused, connect_head, egress_socket
from tests.e2e.support import NODE
from tests.harness.wait import wait_until
from tests.peers.relay import in_background
from tests.peers.sshd import Sshd

MANY = 10


class LeakTest(SshTest):
    def setUp(self):
        super().setUp()
        self.shut, self.unattended = self.new_target(listening=False), self.new_target()
        self.options["--ssh-allow"] = f"{self.target.port},{self.shut.port},{self.unattended.port}"
        self.serve()
        self.assert_comes_up()
        self.with_one_node = descriptors(self.server.pid)

    def restart_with(self, nodes, *options):
        more = ",".join(f"{name}=127.0.0.1:{port}" for name, port in nodes.items())
        self.options["--ssh-node"] += f",{more}"
        self.server.stop()
        self.serve(*options)

    def wait_for_descriptors(self, pid, most):
        def few_enough():
            self.assertLessEqual(descriptors(pid), most)
            return True

        wait_until("descriptors to be closed", few_enough)

    def test_lost_connections_leave_nothing_behind(self):
        nodes = {f"rack-{number}": self.sshd.port for number in range(MANY)}
        self.restart_with(nodes)
        for turn in 1, 2, 3:
            self.metrics.wait_for(turn * (MANY + 1), "postern_ssh_opens_total", outcome="opened")
            streams = [self.open_stream(self.server, self.target, node) for node in nodes]
            self.sshd.end_sessions()
            for near, _ in streams:
                self.assertRaises(ConnectionResetError, near.read_to_end)
        self.sshd.kill()
        self.metrics.wait_for(0, "postern_ssh_tunnels")
        self.wait_for_descriptors(self.server.pid, self.with_one_node)

    def test_attempts_that_fail_at_any_stage_leave_nothing_behind(self):
        def greeting(words):
            def greet():
                while True:
                    with listener.accept() as end:
                        end.send(words)

            listener = self.new_target()
            in_background(greet)
            return listener

        def note_failures():
            for name, node in self.server.nodes().items():
                if name in expected and re.search(expected[name], node.get("reason", "")):
                    del expected[name]
            self.assertEqual(expected, {})
            return True

        unknown, locked = (self.start(Sshd(self.directory / name)) for name in ("new", "locked"))
        self.known_hosts.write_text(self.sshd.known_hosts_line() + locked.known_hosts_line())
        causes = {
            self.shut: "dial",
            self.unattended: "SSH handshake",
            greeting(b""): "SSH handshake",
            greeting(b"SSH-2.0-Noise\r\n" + b"\xff" * 1000): "SSH handshake",
            unknown: "host key",
            locked: "login",
        }
        peers = {f"n{peer.port}-{number}": peer for peer in causes for number in range(MANY)}
        expected = {name: causes[peer] for name, peer in peers.items()}
        self.restart_with({name: peer.port for name, peer in peers.items()}, "--ssh-timeout", "3s")
        wait_until("every node to fail", note_failures)

        # From now on each attempt is over at once.
        self.unattended.close()
        unknown.kill()
        locked.kill()
        self.assert_comes_up()
        self.wait_for_descriptors(self.server.pid, self.with_one_node)

    def test_channels_leave_nothing_behind_at_either_end(self):
        def ask(target):
            return by_grpc(self.server, f"{NODE}:{target.port}")

        session = self.sshd.sessions()[-1]
        at_the_node = descriptors(session)
        for _, first in itertools.product(range(100), (0, 1)):
            self.assertRaises(Refused, ask, self.shut)
            with ask(self.target) as near, self.target.accept() as far:
                self.assert_carries(near, far)
                (near, far)[first].reset()
        # These are given up before sshd answers.
        with self.sshd.paused():
            callers = [self.enterContext(egress_socket(self.server)) for _ in range(50)]
            for caller in callers:
                caller.send(connect_head(f"{NODE}:{self.unattended.port}"))
            self.wait_for_streams(len(callers))
            for caller in callers:
                caller.close()
            self.wait_for_streams(0)
        self.assert_reachable(self.server, self.target)
        self.wait_for_streams(0)
        self.wait_for_descriptors(session, at_the_node)
        self.wait_for_descriptors(self.server.pid, self.with_one_node)
        self.assertEqual(self.sshd.logins(), 1)

    def wait_for_streams(self, count):
        wait_until(f"{count} streams", lambda: self.server.nodes()[NODE]["streams"] == count)
