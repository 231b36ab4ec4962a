"""A server behind a stock HAProxy that sends PROXY headers."""

import socket
from dataclasses import replace

from tests.e2e.observe import RequestLog
from tests.e2e.support import NODE, LoopbackTest, client_of
from tests.harness.ports import free_port
from tests.harness.postern import Agent
from tests.harness.process import Daemon
from tests.harness.wait import wait_until

# Its clients come from 127.0.0.1, and the server sees it come from here.
BALANCER = "127.0.0.2"

CONFIG = """
global
  maxconn 100
  nbthread 1
listen postern
  mode tcp
  timeout connect 5s
  timeout client 1m
  timeout server 1m
  bind 127.0.0.1:{port}
  server one 127.0.0.1:{server} source {source} {sending}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ProxyProtocolTest(LoopbackTest):
    def balance(self, server, sending):
        """A client of the server, by way of a new balancer."""
        port = free_port()
        text = CONFIG.format(port=port, server=server.port, source=BALANCER, sending=sending)
        command = ("haproxy", "-db", "-f", self.write(f"{port}.cfg", text.encode()))
        self.enterContext(Daemon(command, self.directory / f"haproxy-{port}.log"))
        wait_until("HAProxy to listen", lambda: is_listening(port))
        return replace(client_of(server), address=("127.0.0.1", port))

    def test_the_clients_address_is_used_in_place_of_a_trusted_balancers(self):
        log = RequestLog(self.directory / "access")
        server = self.start_server("--proxy-protocol-from", BALANCER, "--access-log", log.path)
        for name, sending, address in (
            ("none", "", BALANCER),
            ("one", "send-proxy", "127.0.0.1"),
            ("two", "send-proxy-v2 proxy-v2-options crc32c", "127.0.0.1"),
        ):
            client = self.balance(server, sending)
            client.request("GET", f"/postern/{name}")
            self.assertEqual(log.wait_for(path=f"/postern/{name}")["address"], address)

        target = self.new_target()
        options = ("--token-file", server.token_file, "--node-name", NODE, "--allow", target.port)
        url = f"https://127.0.0.1:{client.address[1]}"
        self.start(Agent(self.directory / NODE, url, *options)).wait_until_connected()
        self.assert_reachable(server, target)
        self.assertRegex(server.nodes()[NODE]["from"], r"^127\.0\.0\.1:\d+$")
        admin = self.administrator(server)
        (node,) = admin.request("GET", "/postern/v1/status").json()["items"]
        self.assertRegex(node["balancer"], rf"^{BALANCER}:\d+$")
        self.assertGreater(min(node["bytesSent"], node["bytesReceived"]), 0)

    def test_a_header_from_anywhere_else_is_refused_and_the_log_names_the_option(self):
        server = self.start_server("--proxy-protocol-from", "127.0.1.0/24")
        for sending in "send-proxy", "send-proxy-v2":
            client = self.balance(server, sending)
            for _ in range(10):
                with self.assertRaises(OSError):
                    client.request("GET", "/ping")
        server.wait_for_log(f"from {BALANCER}: .*PROXY protocol.*--proxy-protocol-from")
        self.assertLessEqual(server.log().count("PROXY protocol"), 5)
