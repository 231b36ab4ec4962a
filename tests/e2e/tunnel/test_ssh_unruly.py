"""An SSH node cannot make the server keep what it did not ask for, nor slip past a revocation."""

import os
import resource
from pathlib import Path

from tests.e2e.ssh_support import SshTest
from tests.e2e.stream_support import MIB
from tests.e2e.streams import TlsEnd, connect_head
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.wait import wait_until
from tests.peers.ssh_by_hand import CHANNEL_CLOSE, CHANNEL_DATA, CHANNEL_OPEN, SshSession


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()


class UnrulyNodeTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        port = self.new_target()
        # The sanitizer would otherwise hold on to what is freed.
        env = {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:quarantine_size_mb=1"}
        self.server = self.start_server(
            *("--ssh-user", "tunnel", "--ssh-node", f"{NODE}=127.0.0.1:{port.port}"),
            *("--ssh-trust-on-first-use", "--ssh-timeout", "1m", "--ssh-keepalive", "1m"),
            env=env,
        )
        self.node = self.enterContext(SshSession(port.accept(), self.directory))

    def is_connected(self):
        return self.server.nodes()[NODE]["connected"]

    def come_up(self):
        self.node.accept_login()
        wait_until("the connection", self.is_connected)

    def open_channel(self):
        near = self.enterContext(TlsEnd(self.administrator(self.server)))
        near.send(connect_head(f"{NODE}:10250"))
        channel = self.node.accept_channel()
        self.assertRegex(near.read_head(), "^HTTP/1.1 200 ")
        return near, channel

    def test_a_node_that_opens_a_channel_is_hung_up_on(self):
        self.come_up()
        near, _ = self.open_channel()
        ends = (b"127.0.0.1", 1) * 2
        self.node.send(CHANNEL_OPEN, b"forwarded-tcpip", 0, MIB, 1024, *ends)
        self.assertRaises(ConnectionError, self.node.next, CHANNEL_DATA)
        self.assertRaises(ConnectionError, near.read_to_end)
        self.server.wait_for_log("the node asked for a channel")

    def test_data_for_a_channel_that_the_server_has_closed_is_discarded(self):
        self.come_up()
        neighbour, open_channel = self.open_channel()
        near, closed_channel = self.open_channel()
        near.reset()
        self.node.next(CHANNEL_CLOSE)

        before, piece, flood = resident_bytes(self.server.pid), bytes(16 * 1024), 48 * MIB
        for _ in range(flood // len(piece)):
            self.node.send(CHANNEL_DATA, closed_channel, piece)
        self.node.send(CHANNEL_DATA, open_channel, b"last")
        self.assertEqual(neighbour.read(4), b"last")
        self.assertLess(resident_bytes(self.server.pid) - before, flood / 2)

    def test_a_node_that_is_revoked_during_its_handshake_is_hung_up_on(self):
        self.server.admin("node", "revoke", NODE)
        with self.assertRaises(ConnectionError):
            self.node.accept_login()
            self.node.next(CHANNEL_DATA)
        self.assertNotIn("connected by SSH", self.server.log())


class OrdinaryNodeTest(SshTest):
    def test_sshds_own_keepalives_are_not_taken_for_requests(self):
        def wait_for_a_keepalive():
            # It logs each answer to one.
            answer = r"Got \d+/\d+ for keepalive"
            self.sshd.wait_for_log(answer, count=self.sshd.log().count("for keepalive") + 1)

        self.sshd.command += ["-o", "ClientAliveInterval=1", "-o", "ClientAliveCountMax=60"]
        self.sshd.restart()
        self.serve()
        wait_until("the connection", lambda: self.server.nodes()[NODE]["connected"])
        # It asks on a channel if there is one.
        wait_for_a_keepalive()
        near, far = self.open_stream(self.server, self.target)
        wait_for_a_keepalive()
        self.assert_carries(near, far)
        self.assertEqual(self.sshd.logins(), 1)
