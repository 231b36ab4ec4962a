"""Streams through a server that does not hold the tunnel, and who may use the servers' links."""

import hashlib
import json
import re
import socket
import ssl
from contextlib import closing, contextmanager
from http.client import HTTPResponse, HTTPSConnection, IncompleteRead

from tests.cluster.group_support import GroupTest, group_for_module, total
from tests.cluster.joining_support import LEASES
from tests.cluster.support import PODS
from tests.e2e.applicant import Applicant, basic
from tests.e2e.cli.status_page import Ui
from tests.e2e.dialers import AGENT_USER, konnectivity_user, kubelet_of, listed
from tests.e2e.findings import Findings
from tests.e2e.gateway.test_loops import sleeps_of_loops
from tests.e2e.host_checks import assert_results, identity, through_agent
from tests.e2e.stream_support import EGRESS, GRPC, TLS, StreamTest
from tests.e2e.streams import Refused, Target
from tests.e2e.support import client_ca
from tests.e2e.tunnel import test_streams
from tests.harness.browser import Chromium
from tests.harness.certificates import Authority
from tests.harness.scenarios import long_scenario
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.workloads import pod
from tests.peers import konnectivity, remotedialer
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key

LINK_NAME = "server.postern.internal"
LINK_ROUTES = [f"/postern/v1/link/{name}" for name in ("news", "secrets", "encryption", "cuts")]
RELAYED = {"postern-relay": "1"}
SSH_NODE = "by-ssh"


def setUpModule():
    """Other programs' tunnels all end at `holder`, so the other servers can only relay to them."""
    global group, plain, looped, holder, target, shut, sshd
    group = group_for_module("Relay")
    target = group.enter_context(closing(Target()))
    shut = group.enter_context(closing(Target(listening=False)))
    sshd = group.enter_context(Sshd(group.directory / "sshd"))
    key, known_hosts = new_ssh_key(group.path("ssh-key")), group.path("known_hosts")
    sshd.authorize(public_key(key))
    known_hosts.write_text(sshd.known_hosts_line())
    ports = listed([target.port, shut.port])

    plain = group.add()
    looped = group.add("--threads", 2, "--konnectivity-agent", AGENT_USER, host="::1")
    holder = group.add(
        *("--threads", 2, "--remotedialer-allow", ports, "--konnectivity-agent", AGENT_USER),
        *("--ssh-user", USER, "--ssh-keyfile", key, "--ssh-known-hosts", known_hosts),
        *("--ssh-node", f"{SSH_NODE}={sshd.address}", "--ssh-allow", ports),
    )
    group.wait_until_linked()


class RelayedStreams(GroupTest, StreamTest):
    """Some of the tests of a direct stream. The holder's list says what the tunnel can do."""

    threads = 2

    def setUp(self):
        GroupTest.setUp(self)
        self.server = looped if self.threads == 2 else plain
        self.admin = self.server.administrator()
        self.target = target
        self.open_tunnel()
        self.address = f"{self.node}:{target.port}"
        tunnel = wait_until("the tunnel", lambda: self.tunnel(holder))
        self.abilities = {name for name, able in tunnel["abilities"].items() if able}
        wait_until("the news of it", lambda: self.tunnel(self.server))

    def tunnel(self, witness):
        node = witness.nodes().get(self.node)
        return node if node and node["connected"] else None

    def agent_is_posterns(self):
        return isinstance(self, PosternTest)

    def open_stream(self, server, target, node=""):
        return super().open_stream(server, target, self.node)

    def wait_for_streams(self, count):
        wait_until(f"{count} streams", lambda: self.tunnel(holder)["streams"] == count)


class RelayTests:
    direct = test_streams.StreamTests
    test_bulk_data = direct.test_bulk_data_crosses_intact_both_ways_at_once
    test_early_bytes = direct.test_bytes_sent_with_the_connect_head_are_delivered
    test_a_client_finishes = direct.test_a_client_that_has_finished_still_hears_the_answer
    test_a_target_finishes = (
        direct.test_a_target_that_has_finished_hears_the_client_only_with_half_close
    )
    test_a_target_closes = direct.test_a_target_that_answers_and_closes_ends_the_stream_cleanly
    test_a_target_resets = direct.test_a_target_that_resets_ends_the_stream
    test_a_client_resets = direct.test_a_client_that_resets_ends_the_stream

    def test_the_list_names_the_holder_unless_that_is_the_server_itself(self):
        self.assertEqual(self.tunnel(self.server)["server"], holder.address)
        self.assertNotIn("server", self.tunnel(holder))
        table = self.server.admin("node", "list").stdout
        self.assertIn("SERVER", table)
        self.assertIn(holder.address, table)

    def test_doctor_names_the_holder_and_dials_through_it(self):
        command = ("doctor", self.node, "--port", shut.port, "-o", "json")
        result = self.server.admin(*command, check=False)
        found = Findings(self, result).assert_step("tunnel", "ok", re.escape(holder.address))
        found.assert_broken("dial", "", "something listens")

    def test_a_failed_dial_names_its_cause_and_ends_no_other_stream(self):
        streams, address = self.open_all(), f"{self.node}:{shut.port}"
        if "dialResult" in self.abilities:
            self.assert_dial_fails(address, 502, ".*[Cc]onnection refused")
        else:
            self.assert_cut_at_once(TLS, address)
        for near, far in streams.values():
            self.assert_carries(near, far)
        self.wait_for_streams(len(streams))

    def test_a_lost_tunnel_is_not_a_clean_end(self):
        streams = self.open_all()
        self.lose_tunnel()
        wait_until("the news of it", lambda: not self.tunnel(self.server))
        self.assertRaises(Refused, self.ask, EGRESS, self.address)
        if "resume" in self.abilities:
            self.agent.start()  # Until then, it looks like an outage.
        self.assert_all_cut(streams, far_too=False)


class AllowedPortsTests:
    def test_the_holders_refusal_is_passed_on(self):
        barred = self.new_target()
        self.assert_dial_fails(f"{self.node}:{barred.port}", 403, f".*{barred.port}")
        self.assertFalse(barred.was_dialled())


class PosternTest(RelayTests, AllowedPortsTests, RelayedStreams):
    def open_tunnel(self):
        self.target6 = self.new_target("::1")
        ports = listed([target.port, shut.port, self.target6.port])
        self.agent = self.join(holder, "--allow", ports, name=self.node)

    def lose_tunnel(self):
        self.agent.kill()

    def test_host_checks_reach_the_agent_and_an_ordinary_dial_does_not(self):
        assert_results(self, through_agent(self.admin, self.node, identity()), "passed")
        self.assert_dial_fails(f"{self.node}:0", 400, "port 0 cannot be dialled")
        with self.assertRaisesRegex(Refused, "or else --ssh"):
            through_agent(self.admin, SSH_NODE)

    def test_relayed_dials_wake_neither_servers_control_thread(self):
        servers, dials = (self.server, holder), 100
        before = [sleeps_of_loops(server.pid)["control"] for server in servers]
        for _ in range(dials):
            self.assert_reachable(self.server, target)
        for server, slept in zip(servers, before):
            self.assertLess(sleeps_of_loops(server.pid)["control"] - slept, dials)

    def test_a_target_on_the_ipv6_loopback_is_reached(self):
        self.assert_reachable(self.server, self.target6)

    def test_a_stalled_stream_stalls_no_other_on_the_link_and_resumes_intact(self):
        near, far = self.open_stream(self.server, target)
        for writer, reader in (far, near), (near, far):
            sent = self.stall(writer)
            writer.finish()
            self.assertTrue(reader.read_to_end() == sent)


@long_scenario
class PosternOneLoopTest(PosternTest):
    threads, ways = 1, (EGRESS, GRPC)


class RemotedialerTest(RelayTests, AllowedPortsTests, RelayedStreams):
    def open_tunnel(self):
        allowed = [f"127.0.0.1:{each.port}" for each in (target, shut)]
        peer = remotedialer.Agent(kubelet_of(self, holder, self.node), allowed.__contains__, True)
        self.lose_tunnel = self.enterContext(closing(peer)).close


class KonnectivityTest(RelayTests, RelayedStreams):
    def open_tunnel(self):
        metadata = konnectivity.metadata(self.node, f"host={self.node}")
        peer = konnectivity.Agent(konnectivity_user(self, holder), metadata)
        self.lose_tunnel = self.enterContext(closing(peer)).close

    def tunnel(self, witness):
        agents = witness.poll_json("node", "list")["konnectivityAgents"]
        return next((agent for agent in agents if self.node in agent.values()), None)


class SshTest(RelayTests, AllowedPortsTests, RelayedStreams):
    def open_tunnel(self):
        self.node = SSH_NODE

    def lose_tunnel(self):
        self.addCleanup(sshd.start)
        sshd.kill()


class LogsTest(GroupTest):
    """The request enters at `looped`, and the API server dials through `plain`."""

    def setUp(self):
        super().setUp()
        self.kubelet = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.kubelet.settimeout(DEFAULT_TIMEOUT)
        port = self.kubelet.getsockname()[1]
        self.agent = self.join_by(holder, options=("--allow", port))
        status = {
            "addresses": [{"type": "Hostname", "address": self.node}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        group.api("POST", "/api/v1/nodes", {"metadata": {"name": self.node}, "status": status})
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        group.api("POST", accounts, {"metadata": {"name": self.node}})
        manifest = pod(self.node, self.node, "true")
        manifest["spec"].update(nodeName=self.node, serviceAccountName=self.node)
        wait_until("the pod", lambda: group.api("POST", PODS, manifest))
        for server in plain, holder:
            wait_until("the Node to be seen", lambda: server.nodes()[self.node]["hasNode"])

    @contextmanager
    def following(self):
        """Yields the kubelet's connection and the client's response, each after the first line."""
        tls, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.agent.credentials_dir
        tls.load_cert_chain(files / "serving-kubelet.crt", files / "serving-kubelet.key")
        with closing(looped.administrator().connect("http/1.1")) as client:
            request = f"GET {PODS}/{self.node}/log?follow=true HTTP/1.1\r\nHost: a\r\n\r\n"
            client.sendall(request.encode())
            accepted = self.kubelet.accept()[0]
            accepted.settimeout(DEFAULT_TIMEOUT)
            with tls.wrap_socket(accepted, server_side=True) as kubelet:
                self.assertIn(b"GET /containerLogs/", kubelet.recv(4096))
                kubelet.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                kubelet.sendall(b"6\r\nfirst\n\r\n")
                with HTTPResponse(client) as response:
                    response.begin()
                    self.assertEqual(response.read(6), b"first\n")
                    yield kubelet, response

    def assert_cut(self, response):
        self.assertRaises((IncompleteRead, ConnectionError, ssl.SSLError), response.read)

    def test_a_log_fails_if_the_kubelet_dies_and_the_next_is_whole(self):
        with self.following() as (kubelet, response):
            kubelet.close()  # With no close_notify.
            self.assert_cut(response)
        with self.following() as (kubelet, response):
            kubelet.sendall(b"5\r\nlast\n\r\n0\r\n\r\n")
            self.assertEqual(response.read(), b"last\n")

    def test_a_log_fails_if_the_server_that_carries_its_dial_is_killed(self):
        with self.following() as (_, response):
            plain.kill()
            self.assert_cut(response)


def link_status(server, method, path, certificate=None, headers=None, name=LINK_NAME):
    """The status of a request that asks for `name`, as another server does."""
    ca = "request-header-ca.crt" if name == LINK_NAME else "server-ca.crt"
    tls = ssl.create_default_context(cafile=server.tls_dir / ca)
    if certificate:
        tls.load_cert_chain(certificate)
    with closing(HTTPSConnection(name, context=tls)) as connection:
        plain_socket = socket.create_connection((server.host, server.port), DEFAULT_TIMEOUT)
        connection.sock = tls.wrap_socket(plain_socket, server_hostname=name)
        connection.request(method, path, headers=headers or {})
        with connection.getresponse() as response:
            return response.status


def lease_name(address):
    return "postern-server-" + hashlib.sha256(address.encode()).hexdigest()[:16]


class FleetTest(GroupTest):
    def node_at(self, server):
        return server.administrator().request("GET", f"/postern/v1/nodes/{self.node}").json()

    def test_any_server_shows_a_tunnels_streams_round_trip_and_bytes(self):
        self.join_by(holder)
        near, far = self.open_stream(holder, self.target, self.node)
        self.assert_carries(near, far)

        def shown():
            node = self.node_at(plain)
            self.assertEqual((node["server"], node["streams"]), (holder.address, 1))
            self.assertGreater(node["roundTripMicroseconds"], 0)
            self.assertGreater(node["traffic"]["streams"], 0)
            return node["traffic"]["streams"] == self.node_at(holder)["traffic"]["streams"]

        wait_until("the holder's figures", shown)
        with Ui(plain) as ui, Chromium(self.directory) as page:
            page.open(ui.url)
            row = page.wait_for(f"#rows tr[data-key={self.node}]", "B/s")
        self.assertRegex(row, rf"OK now postern on {holder.address} \S+ [\d.]+ ms 1 ")

    def test_a_history_is_the_same_everywhere_and_outlasts_the_end_of_every_server(self):
        agent = self.join_by(holder)
        agent.kill()
        wait_until("the loss", lambda: not self.node_at(holder)["connected"])
        agent.start().wait_until_connected().stop()

        def story(server):
            node = self.node_at(server)
            return {key: node[key] for key in ("history", "diagnosis", "lastSeen", "version")}

        wait_until("the stop", lambda: story(holder)["diagnosis"]["cause"] == "agent-stopped")
        told = story(holder)
        self.assertEqual(
            [(each["cause"], each["server"]) for each in told["history"]],
            [("agent-stopped", holder.address), ("link-closed", holder.address)],
        )
        for server in plain, looped:
            wait_until(f"{server.name} to hear of it", lambda: story(server) == told)
        for server in group.servers:
            server.stop()
        plain.start().wait_until_ready()
        self.assertEqual(story(plain), told)


class LinkTest(GroupTest):
    def setUp(self):
        super().setUp()
        self.link_ca = Authority.at(plain.tls_dir, "request-header-ca")
        self.peer = self.link_ca.issue(self.directory / "peer.pem", "/CN=postern:server")

    def test_a_relayed_dial_is_never_passed_on(self):
        self.join_by(holder)
        address = f"{self.node}:{self.target.port}"
        self.assertEqual(link_status(plain, "CONNECT", address, self.peer, RELAYED), 503)
        self.assertFalse(self.target.was_dialled())
        self.assertEqual(link_status(holder, "CONNECT", address, self.peer, RELAYED), 200)

    def test_only_a_peer_may_call_the_links_routes(self):
        self.join_by(holder)
        admin, proxy = holder.credential(), holder.credential("client-auth-proxy")
        namesake = "/O=system:masters/CN=postern:server"
        stranger = Authority.create(self.directory, "stranger")
        callers = {
            "no credentials": (None, {}),
            "agent token": (None, basic(holder.token)),
            "server token": (None, basic(holder.server_token_file.read_text())),
            "kubelet": (Applicant(holder, self.directory, f"{self.node}-b").obtain(), {}),
            "administrator": (admin, {}),
            "impersonator": (admin, {"Impersonate-User": "postern:server"}),
            "front proxy": (proxy, {"X-Remote-User": "postern:server"}),
            "client CA": (client_ca(holder).issue(self.directory / "client.pem", namesake), {}),
            "foreign CA": (stranger.issue(self.directory / "foreign.pem", namesake), {}),
        }
        calls = [("GET", path, {}) for path in LINK_ROUTES]
        calls.append(("CONNECT", f"{self.node}:{self.target.port}", RELAYED))
        for caller, (certificate, headers) in callers.items():
            for method, path, marks in calls:
                for name in LINK_NAME, holder.host:
                    with self.subTest(caller=caller, path=path, name=name):
                        sent = headers | marks
                        status = link_status(holder, method, path, certificate, sent, name)
                        self.assertIn(status, (401, 403))
        self.assertFalse(self.target.was_dialled())
        for path in LINK_ROUTES:
            self.assertEqual(link_status(holder, "GET", path, self.peer), 200, path)

    def test_a_peers_certificate_is_no_administrators(self):
        for path in "/postern/v1/nodes", "/v1-k3s/server-bootstrap", "/api/v1/secrets":
            self.assertIn(link_status(holder, "GET", path, self.peer), (401, 403), path)

    def test_a_forged_lease_gains_no_link(self):
        self.join_by(holder)
        impostor = self.new_target()
        address = f"127.0.0.1:{impostor.port}"
        self.forge_lease(address)
        # The best that a node or a user could come by.
        server_ca = Authority.at(plain.tls_dir, "server-ca")
        shown = server_ca.issue(self.directory / "shown", "/CN=postern:server", dns_name=LINK_NAME)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(shown)
        tls.set_alpn_protocols(["h2"])
        for _ in group.servers:
            with impostor.accept() as caller, self.assertRaises(OSError):
                tls.wrap_socket(caller.socket, server_side=True)
        impostor.close()

        for server in group.servers:
            self.assertTrue(self.wait_for_state(server, address, "unreachable")["reason"])
            self.assertEqual(total(server, "postern_peers", state="linked"), 2)
            server.wait_until_ready()
        self.assert_reachable_from(*group.servers)

    def forge_lease(self, address):
        """A copy of a real server's, with another address."""
        real = group.api("GET", f"{LEASES}/{lease_name(plain.address)}")["metadata"]
        listing = json.loads(real["annotations"]["postern/server"]) | {"address": address}
        name, annotations = lease_name(address), {"postern/server": json.dumps(listing)}
        metadata = {"name": name, "labels": real["labels"], "annotations": annotations}
        group.api("POST", LEASES, {"metadata": metadata})
        self.addCleanup(group.api, "DELETE", f"{LEASES}/{name}")
