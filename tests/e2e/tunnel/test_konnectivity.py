"""Konnectivity agents: who may be one, and which of them carries a dial."""

import socket
from contextlib import closing

from tests.e2e.applicant import Applicant
from tests.e2e.dialers import AGENT_USER, konnectivity_user, kubelet_of
from tests.e2e.streams import Refused, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_of, secret_of
from tests.harness.certificates import Authority
from tests.harness.wait import wait_until
from tests.peers.konnectivity import Agent, Tunnel, metadata
from tests.peers.packets import DRAIN, Packet
from tests.peers.sshd import USER

# On loopback, so that a dial which wrongly goes past the agents still stays on this machine.
ADDRESS = "127.0.0.2"
EVERYTHING = "default-route=true"


class KonnectivityTest(LoopbackTest):
    def serve(self, *options):
        self.server = self.start_server("--konnectivity-agent", AGENT_USER, *options)
        self.user = konnectivity_user(self, self.server)

    def listed(self):
        return self.server.poll_json("node", "list")["konnectivityAgents"]

    def wait_for_agents(self, count):
        wait_until(f"{count} agents to be listed", lambda: len(self.listed()) == count)

    def tunnel(self, fields, client=None):
        return self.enterContext(closing(Tunnel(client or self.user, fields)))

    def assert_barred(self, status, fields, client=None):
        with self.assertRaisesRegex(Refused, f"^{status} "):
            self.tunnel(fields, client)


class AuthenticationTest(KonnectivityTest):
    def test_nobody_may_be_an_agent_by_default(self):
        self.server = self.start_server()
        for client in konnectivity_user(self, self.server), self.administrator(self.server):
            self.assert_barred(403, metadata("one"), client)

    def test_only_the_named_user_may_be_one_and_the_log_says_who_tried(self):
        self.serve()
        other, nobody = konnectivity_user(self, self.server, "mallory"), client_of(self.server)
        for client in other, nobody, kubelet_of(self, self.server), self.administrator(self.server):
            self.assert_barred(403, metadata("one"), client)
        self.server.wait_for_log("mallory")
        self.assertEqual(self.listed(), [])

        self.tunnel(metadata("one", f"host=till&{EVERYTHING}"))
        (agent,) = wait_until("the agent", self.listed)
        self.assertEqual((agent["id"], agent["user"]), ("one", AGENT_USER))
        self.assertIs(agent["draining"], False)
        self.assertIn("till", str(agent["identifiers"]))

    def test_a_forged_certificate_gets_401_and_with_no_kubernetes_a_token_is_no_proof(self):
        self.serve()
        stranger = Authority.create(self.directory, "stranger")
        forged = stranger.issue(self.directory / "forged.pem", f"/CN={AGENT_USER}")
        self.assert_barred(401, metadata("one"), client_of(self.server, forged))
        for token in "guess", secret_of(self.server.token):
            self.assert_barred(403, metadata("one", token=token), client_of(self.server))

    def test_a_certificate_under_the_agents_ca_is_an_agent_and_nothing_else(self):
        ca = Authority.create(self.directory, "agents")
        self.server = self.start_server("--konnectivity-ca-file", ca.certificate)
        for subject in "/O=system:masters/CN=ada", f"/O=system:nodes/CN=system:node:{NODE}":
            client = client_of(self.server, ca.issue(self.directory / "agent.pem", subject))
            self.tunnel(metadata("one"), client)
            for path in "/postern/v1/nodes", "/v1-k3s/client-ca.crt", "/v1-k3s/connect", "/api":
                self.assertIn(client.request("GET", path).status, (401, 403), path)
        self.assert_barred(403, metadata("two"), konnectivity_user(self, self.server))


class GreetingTest(KonnectivityTest):
    def test_a_server_has_one_random_id_and_says_how_many_servers_there_are(self):
        self.serve()
        first, second = self.tunnel(metadata("one")), self.tunnel(metadata("two"))
        self.assertEqual(first.header("content-type"), "application/grpc")
        self.assertEqual(first.header("servercount"), "1")
        self.assertEqual(first.header("serverid"), second.header("serverid"))

        self.server.command += ["--konnectivity-server-count", "3"]
        self.server.restart()
        third = self.tunnel(metadata("one"))
        self.assertEqual(third.header("servercount"), "3")
        self.assertNotIn(third.header("serverid"), ("", first.header("serverid")))

    def test_an_agent_has_one_id_of_253_bytes_and_64_identifiers_at_most(self):
        def hosts(count):
            return "&".join(f"host=till-{number}" for number in range(count))

        self.serve()
        for fields in (
            [],
            metadata(""),
            metadata("a" * 254),
            [("agentid", "two"), *metadata("one")],
            metadata("one", hosts(65)),
            metadata("one", "host=%zz"),
        ):
            with self.subTest(fields=str(fields)[:60]):
                self.assert_barred(400, fields)
        self.tunnel(metadata("a" * 253, hosts(64)))
        self.tunnel([("agentid", "plain")])
        self.wait_for_agents(2)

    def test_an_id_may_have_four_connections(self):
        self.serve()
        first, *_ = [self.tunnel(metadata("one")) for _ in range(4)]
        self.assert_barred(429, metadata("one"))
        self.tunnel(metadata("two"))
        first.close()
        wait_until("room for another", lambda: self.tunnel(metadata("one")))


class ChoiceTest(KonnectivityTest):
    def serve(self, *options):
        super().serve("--direct-cidr", f"{ADDRESS}/32", *options)
        self.target = self.new_target(ADDRESS)
        self.agents = {}

    def add(self, name, identifiers="", agent_id=""):
        """Whatever it is asked for, it dials the test's target."""

        def dial(_):
            return socket.create_connection((ADDRESS, self.target.port))

        agent = Agent(self.user, metadata(agent_id or name, identifiers), dial)
        self.agents[name] = self.enterContext(closing(agent))
        wait_until("the agent", lambda: (agent_id or name) in [one["id"] for one in self.listed()])

    def remove(self, name):
        self.agents.pop(name).close()
        self.wait_for_agents(len(self.agents))

    def drain(self, name):
        self.agents[name].tunnel.send_packets(Packet(DRAIN))
        wait_until("it to drain", lambda: {a["id"]: a["draining"] for a in self.listed()}[name])

    def carrier(self, host=ADDRESS):
        """The name of the agent that is asked for `host`, or None if the server dials it."""
        for agent in self.agents.values():
            agent.dialled.clear()
        self.assert_reachable(self.server, self.target, host)
        for name, agent in self.agents.items():
            if agent.dialled:
                self.assertEqual(agent.dialled, [f"{host}:{self.target.port}"])
                return name

    def assert_no_agent_is_asked(self, host, cause):
        with self.assertRaisesRegex(Refused, cause):
            connect(egress_socket(self.server), f"{host}:{self.target.port}")
        self.assertEqual([name for name, agent in self.agents.items() if agent.dialled], [])

    def test_by_default_a_claim_comes_first_then_a_default_route_then_any_agent(self):
        self.serve()
        self.add("plain", f"cidr={ADDRESS}/32&default-route=false")
        self.add("router", EVERYTHING)
        self.add("owner", f"ipv4=127.0.0.3&ipv4={ADDRESS}")
        self.add("rival", f"ipv4={ADDRESS}")
        for name in "owner", "rival", "router", "plain":
            self.assertEqual([self.carrier() for _ in range(3)], [name] * 3)
            self.remove(name)
        self.assert_no_agent_is_asked(ADDRESS, "No agent available")
        self.assertFalse(self.target.was_dialled())

    def test_strategies_are_tried_in_the_order_given(self):
        self.serve("--proxy-strategies", "defaultRoute,destHost")
        self.add("plain")
        self.add("owner", f"ipv4={ADDRESS}")
        self.add("router", EVERYTHING)
        for name in "router", "owner":
            self.assertEqual(self.carrier(), name)
            self.remove(name)
        self.assert_no_agent_is_asked(ADDRESS, "No agent available")

    def test_equal_agents_take_turns(self):
        self.serve()
        for names, identifiers in ("abc", ""), ("xy", EVERYTHING):
            for name in names:
                self.add(name, identifiers)
            turns = [self.carrier() for _ in names * 2]
            self.assertEqual(sorted(turns), sorted(names * 2))

    def test_with_dest_host_alone_what_nobody_claims_is_dialled_directly(self):
        self.serve("--proxy-strategies", "destHost")
        self.add("router", f"{EVERYTHING}&cidr={ADDRESS}/32")
        self.assertIsNone(self.carrier())
        self.add("owner", f"ipv4={ADDRESS}")
        self.assertEqual(self.carrier(), "owner")

    def test_a_name_goes_only_to_an_agent_that_claims_it(self):
        self.serve()
        self.add("router", EVERYTHING)
        self.assert_no_agent_is_asked("till.example", "^403 no node is named till.example")
        self.add("owner", "host=till%2Eexample")
        self.assertEqual(self.carrier("till.example"), "owner")

    def test_an_ipv6_address_is_claimed_however_it_is_written(self):
        self.serve()
        self.add("router", EVERYTHING)
        self.add("owner", "ipv6=2001%3ADB8%3A0%3A%3A0001")
        for address, name in ("2001:db8::1", "owner"), ("2001:db8::2", "router"):
            self.assertIn(name, self.server.admin_json("route", f"[{address}]:80")["reason"])

    def test_of_an_ids_connections_the_oldest_is_used(self):
        self.serve()
        for name in "older", "newer":
            self.add(name, agent_id="one")
        self.assertEqual([self.carrier() for _ in range(3)], ["older"] * 3)
        self.agents.pop("older").close()
        self.assertEqual(wait_until("the other connection", self.carrier), "newer")

    def test_a_draining_agent_keeps_its_streams_and_is_the_last_resort(self):
        self.serve()
        self.add("owner", f"ipv4={ADDRESS}")
        self.add("plain")
        stream = self.open_stream(self.server, self.target, ADDRESS)
        self.drain("owner")
        self.assertEqual([self.carrier() for _ in range(3)], ["plain"] * 3)
        self.assert_carries(*stream)
        self.remove("plain")
        self.assertEqual(self.carrier(), "owner")

    def test_no_claim_takes_the_route_of_a_node_that_has_joined(self):
        self.serve()
        self.add("thief", f"host={NODE}&{EVERYTHING}")
        self.assertEqual(self.carrier(NODE), "thief")

        own = self.new_target()
        agent = self.join(self.server, "--allow", own.port)
        self.agents["thief"].dialled.clear()
        self.assert_reachable(self.server, own)
        agent.stop()
        wait_until("the tunnel to go", lambda: not self.server.nodes()[NODE]["connected"])
        self.assert_no_agent_is_asked(NODE, f"^502 node {NODE}: no tunnel")
        self.server.admin("node", "revoke", NODE)
        self.assert_no_agent_is_asked(NODE, f"^403 node {NODE} is revoked")

    def test_no_claim_takes_the_address_of_a_node_that_has_joined(self):
        self.serve()
        self.add("thief", f"ipv4=10.7.0.1&{EVERYTHING}")
        kubelet_of(self, self.server, ip="10.7.0.1")
        route = self.server.admin_json("route", "10.7.0.1:10250")
        self.assertEqual((route["action"], route["node"]), ("tunnel", NODE))

    def test_no_claim_takes_the_route_of_a_node_whose_tunnel_has_yet_to_come(self):
        shut = self.new_target(listening=False)
        self.serve("--ssh-user", USER, "--ssh-node", f"rack=127.0.0.1:{shut.port}")
        Applicant(self.server, self.directory).obtain()
        self.add("thief", f"host={NODE}&host=rack&{EVERYTHING}")
        for name in NODE, "rack":
            self.assert_no_agent_is_asked(name, f"node {name}")

    def test_no_claim_takes_a_name_of_the_server_or_an_unlisted_loopback_address(self):
        self.serve("--tls-san", "door.example")
        self.add("thief", "host=door.example&host=localhost&ipv4=127.0.0.1&ipv6=::1")
        for host in "door.example", "localhost", "127.0.0.1", "[::1]":
            with self.subTest(host):
                route = self.server.admin_json("route", f"{host}:{self.target.port}")
                self.assertEqual(route["action"], "refuse", route)
                self.assert_no_agent_is_asked(host, "^403 ")
