"""A link that drops large packets in silence, made by nftables in a network namespace."""

import unittest
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.findings import Findings
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.netns import Namespace, namespaces_available
from tests.harness.postern import postern
from tests.harness.wait import wait_until

ADDRESS = "192.0.2.1"
# By the words that name it, what matches a direction's packets.
DIRECTIONS = {"from the node to the server": "dport", "from the server to the node": "sport"}


@unittest.skipUnless(namespaces_available(), "a network namespace needs root")
class BlackHole(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.network = self.enterContext(Namespace())
        self.network.ip("link set lo mtu 1500 gso_max_segs 1", f"address add {ADDRESS} dev lo")
        self.enterContext(self.network.entered())

    def serve_behind_hole(self, match):
        server = self.start_server("--tls-san", ADDRESS, name=match, listen=":0")
        rule = f"ip daddr {ADDRESS} ip saddr {ADDRESS} tcp {match} {server.port} meta length > 1400"
        chain = f"chain input {{ type filter hook input priority 0; {rule} drop; }}"
        self.network.run("nft", "-f", "-", stdin=f"table inet {match} {{ {chain}; }}")
        return server

    def check(self, server):
        options = ("--server", f"https://{ADDRESS}:{server.port}", "--token", server.token)
        where = ("--node-name", "newcomer", "--data-dir", self.directory / "newcomer")
        command = ("agent", "--check", "-o", "json", *options, *where)
        return postern(*command, prefix=self.network.prefix, check=False)

    def test_it_is_named_in_either_direction_and_the_tunnel_survives_it(self):
        target = self.new_target()
        servers = [self.serve_behind_hole(match) for match in DIRECTIONS.values()]
        agents = [
            self.start_agent(
                server,
                *("--server", f"https://{ADDRESS}:{server.port}", "--allow", target.port),
                name=f"{NODE}-{server.port}",
            )
            for server in servers
        ]
        with ThreadPoolExecutor() as pool:
            checks = list(pool.map(self.check, servers))

        for direction, server, agent, check in zip(DIRECTIONS, servers, agents, checks):
            node, cause = f"{NODE}-{server.port}", f"drops large packets {direction}"
            Findings(self, check).assert_sound().assert_step("mtu", "warning", cause, "MTU")
            agent.wait_for_log(f"(?s){cause}.*tunnel connected")
            wait_until("its tunnel", lambda: server.nodes()[node]["connected"])
            doctor = server.admin("doctor", node, "-o", "json", check=False)
            Findings(self, doctor).assert_sound().assert_step("mtu", "warning", cause, "MTU")
            near, far = self.open_stream(server, target, node)
            for sender, receiver in (near, far), (far, near):
                sender.send(bytes(30_000))
                self.assertEqual(receiver.read(30_000), bytes(30_000))
