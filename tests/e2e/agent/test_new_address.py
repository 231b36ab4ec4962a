"""A node whose way to the server changes, in a network namespace of its own."""

import json
import unittest

from tests.e2e.streams import TlsEnd
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.https import Client
from tests.harness.netns import Namespace, namespaces_available

SERVER, OLD, NEW = "192.0.2.1", "192.0.2.10", "192.0.2.20"


@unittest.skipUnless(namespaces_available(), "a network namespace needs root")
class NewAddress(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.control, self.node = (self.enterContext(Namespace()) for _ in range(2))
        self.control.veth("wan", self.node, "eth0")
        self.control.ip(f"address add {SERVER}/24 dev wan")
        self.node.ip(f"address add {OLD}/24 dev eth0")
        with self.control.entered():
            self.server = self.start_server("--tls-san", SERVER, listen=":0")
        token = self.write("token", self.server.token.encode())
        token.chmod(0o644)
        options = ("--server", f"https://{SERVER}:{self.server.port}", "--token-file", token)
        with self.node.entered():
            target = self.new_target()
            options += ("--allow", target.port, "--drain-timeout", "5m")
            self.agent = self.join(self.server, *options, prefix=self.ordinary_user())
        self.addCleanup(self.agent.kill)
        self.stream = self.open_stream(self.server, target)

    def connect_as_kubelet(self):
        folder = self.agent.credentials_dir
        port = json.loads((folder / "state.json").read_text())["localPort"]
        self.assertIn(f"https://127.0.0.1:{port}", (folder / "kubelet.kubeconfig").read_text())
        with self.node.entered():
            end = self.enterContext(TlsEnd(Client(("127.0.0.1", port), folder / "server-ca.crt")))
        end.send(b"GET /ping HTTP/1.1\r\nHost: postern\r\n\r\n")
        self.assertIn(" 200 ", end.read_head())
        self.assertEqual(end.read(4), b"pong")
        return end

    def drop(self, match):
        rule = f"tcp dport {self.server.port} {match} drop"
        chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
        self.control.run("nft", "-f", "-", stdin=f"table inet link {{ {chain}; }}")

    def test_a_stream_goes_on_and_the_kubelet_is_made_to_reconnect(self):
        # As for a new pod.
        self.node.ip("link add name pod type bridge", "address add 10.42.0.1/24 dev pod")
        kubelet = self.connect_as_kubelet()
        self.assert_carries(*self.stream)
        self.assertNotIn("may be dead", self.agent.log())

        self.node.ip(f"address del {OLD}/24 dev eth0", f"address add {NEW}/24 dev eth0")
        self.agent.wait_for_log("may be dead: the route to the server has changed")
        self.server.wait_for_log(f"node {NODE} connected from {NEW}:")
        self.assert_carries(*self.stream)
        self.assertRaises(ConnectionResetError, kubelet.read_to_end)
        self.connect_as_kubelet()

    def test_so_they_do_when_a_nat_forgets_in_silence(self):
        kubelet = self.connect_as_kubelet()
        sockets = self.node.run("ss", "-Htn", "dst", SERVER).stdout.splitlines()
        ports = [line.split()[3].rpartition(":")[2] for line in sockets]
        self.drop(f"tcp sport {{ {', '.join(ports)} }}")

        self.assert_carries(*reversed(self.stream))
        self.agent.wait_for_log("may be dead: its link has stopped answering")
        self.assertRaises(ConnectionResetError, kubelet.read_to_end)
        self.connect_as_kubelet()

    def test_a_stopping_agent_does_not_wait_for_streams_that_have_no_link(self):
        self.drop("")
        self.stream[1].send(b"lost")
        self.agent.wait_for_log("may be dead")
        self.assertEqual(self.agent.stop(), 0)
        self.assertRaises(ConnectionResetError, self.stream[1].read_to_end)
