"""Two servers that reach their API server through proxies, which the tests cut."""

import hashlib
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta, timezone
from http.client import HTTPSConnection

from tests.cluster.group_support import GroupTest, group_for_module
from tests.cluster.joining_support import LEASES
from tests.e2e import http2
from tests.e2e.applicant import KUBELET, Applicant, basic
from tests.e2e.proxy import Proxy
from tests.e2e.streams import Refused, TlsEnd, connect, egress_socket
from tests.e2e.support import client_ca
from tests.harness.certificates import Certificate
from tests.harness.https import Client
from tests.harness.ports import free_port
from tests.harness.postern import Agent
from tests.harness.process import Daemon, words
from tests.harness.wait import wait_until

SECONDS_TO_RECOVER = 5
EGRESS_LABEL = "egress.k3s.io/cluster"
ENDPOINTS = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"


def setUpModule():
    global group, first, second, proxies
    group = group_for_module("UnreadyServer")
    first, second = group.start(2)
    # A server that is told to join would refuse another --egress-selector-mode.
    drop_option(second, "--server")
    drop_option(second, "--token-file")
    proxies = {server: put_behind_proxy(server) for server in group.servers}


def drop_option(daemon, name):
    at = daemon.command.index(name)
    del daemon.command[at:at + 2]


def put_behind_proxy(server):
    proxy = group.enter_context(closing(Proxy(server.apiserver.port)))
    server.stop()
    server.command[server.command.index("--apiserver-url") + 1] = proxy.url
    server.options = ("--apiserver-url", proxy.url)
    server.apiserver_flags()  # For the kubeconfig that it writes.
    group.restart(server)
    return proxy


def reason_for(server, witness):
    peer = witness.peers()[server.address]
    assert peer["state"] == "linked", peer
    return peer["reason"]


def cut(*servers):
    """Returns once each is known to be unready."""
    for server in servers:
        proxies[server].cut()
    for server in servers:
        witness = first if server is second else second
        wait_until("the loss", lambda: reason_for(server, witness) == "it is not ready")


def mend():
    for proxy in proxies.values():
        proxy.mend()
    for server, witness in (first, second), (second, first):
        server.wait_until_ready()
        wait_until("the recovery", lambda: reason_for(server, witness) == "")


def roll(options):
    """Restarts each server in turn, with its `options` added."""
    for server in group.servers:
        server.stop()
        server.command += words(*options[server])
        Daemon.start(server)  # Its own `start` would take an advertised port for the real one.
        mend()


@contextmanager
def rolled(options):
    commands = {server: list(server.command) for server in group.servers}
    try:
        roll(options)
        yield
    finally:
        for server, command in commands.items():
            server.command = command
        roll(dict.fromkeys(group.servers, ()))


def status_of_version(connection):
    connection.request("GET", "/version")
    with connection.getresponse() as response:
        response.read()
        return response.status


class ProxiedTest(GroupTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(mend)

    def kubelet(self, agent, port):
        pair = [agent.credentials_dir / f"{KUBELET}.{kind}" for kind in ("crt", "key")]
        certificate = self.write("kubelet.pem", b"".join(path.read_bytes() for path in pair))
        return Client(("127.0.0.1", port), agent.credentials_dir / "server-ca.crt", certificate)

    def kept_alive(self, client):
        connection = HTTPSConnection(*client.address, timeout=60, context=client.context())
        self.enterContext(closing(connection))
        self.assertEqual(status_of_version(connection), 200)
        return connection


class UnreadyTest(ProxiedTest):
    def test_its_agent_and_that_ones_clients_move_and_it_takes_tunnels_once_it_recovers(self):
        port = free_port()
        agent = self.join_by(second, options=("--lb-server-port", port))
        kubelet = self.kubelet(agent, port)
        connection = self.kept_alive(kubelet)
        multiplexed = self.enterContext(TlsEnd(kubelet, "h2"))
        multiplexed.send(http2.PREFACE + http2.Frame(http2.SETTINGS).encode())
        multiplexed.send(http2.get(1, "/version"))
        http2.next_frame(multiplexed, http2.DATA)

        began = time.monotonic()
        cut(second)
        agent.wait_until_connected(2)
        seconds = time.monotonic() - began
        print(f"moved after {seconds:.1f} s ... ", end="", flush=True)
        self.assertGreater(seconds, SECONDS_TO_RECOVER - 1)
        self.wait_for_holder(first)
        self.assert_reachable_from(first, second)
        self.assertEqual(kubelet.request("GET", "/version").status, 200)
        # The next answer on an old connection is its last.
        status_of_version(connection)
        self.assertEqual(status_of_version(connection), 200)
        multiplexed.send(http2.get(3, "/version"))
        self.assertEqual(http2.next_frame(multiplexed, http2.GOAWAY).error_code(), 0)

        agent.restart().wait_until_connected()
        self.wait_for_holder(first)
        mend()
        agent.restart().wait_until_connected()
        self.wait_for_holder(second)
        self.assertIsNotNone(self.kept_alive(kubelet).sock, "it still sends its clients on")

    def test_nobody_moves_while_no_server_is_ready(self):
        agent = self.join_by(second)
        stream = self.open_stream(first, self.target, self.node)
        cut(first, second)
        until = time.monotonic() + SECONDS_TO_RECOVER + 1

        def has_routed_long_enough():
            self.assert_reachable_from(first, second)  # A failure counts, as it is a subtest's.
            return time.monotonic() > until

        wait_until("the time in which it would move", has_routed_long_enough)
        self.assertEqual(agent.log().count("tunnel connected"), 1, agent.log())
        self.assertNotIn("draining", agent.log())
        self.wait_for_holder(second)
        self.assert_carries(*stream)

    def test_it_leaves_the_lists_of_servers_until_it_recovers(self):
        # An API server takes no loopback endpoint. With no agent, nothing dials these.
        hosts = {first: "192.0.2.1", second: "192.0.2.2"}
        options = {
            server: ("--advertise-address", host, "--advertise-port", 6443)
            for server, host in hosts.items()
        }

        def are_listed(*servers):
            wanted = [hosts[server] for server in servers]
            endpoints = group.api("GET", ENDPOINTS)["endpoints"]
            self.assertEqual([ip for each in endpoints for ip in each["addresses"]], wanted)
            for witness in group.servers:
                listed = witness.https().request("GET", "/v1-k3s/apiservers", basic(first.token))
                self.assertEqual(listed.json(), [f"{host}:6443" for host in wanted], witness.name)
            return True

        with rolled(options):
            wait_until("both to be listed", lambda: are_listed(first, second))
            cut(second)
            wait_until("it to leave", lambda: are_listed(first))
            mend()
            wait_until("it to return", lambda: are_listed(first, second))

    def test_a_replaced_machine_that_it_admits_gets_no_dial_through_the_other(self):
        old, old_target = self.join_by(second), self.target
        old.stop()
        cut(second)
        first.admin("node", "replace", self.node, "--any")
        target = self.new_target()
        identity = ("--token-file", first.token_file, "--node-name", self.node)
        new = Agent(self.directory / "new", first.url, *identity, "--allow", target.port)
        self.start(new).wait_until_connected()

        cut(first)  # Or the second would turn the old machine away, 5 s after its own loss.
        old.start().wait_until_connected()
        self.assertIn(f"tunnel connected to {second.url}", old.log())
        wait_until("the news of it", lambda: first.peers()[second.address]["tunnels"] == 1)
        self.assert_reachable(first, target, self.node)
        self.assertRaises(Refused, connect, egress_socket(first), f"{self.node}:{old_target.port}")
        new.stop()
        with self.assertRaisesRegex(Refused, "not in this server's record"):
            connect(egress_socket(first), f"{self.node}:{old_target.port}").close()
        self.assertFalse(old_target.was_dialled())
        old.stop()

    def test_a_node_whose_certificate_has_ended_gets_back_in_at_the_other(self):
        agent = self.join_by(second, first)
        agent.stop()
        drop_option(agent, "--token-file")
        kubelet = Certificate(agent.credentials_dir / f"{KUBELET}.crt")
        now = datetime.now(timezone.utc)
        client_ca(first).issue(
            kubelet.path,
            f"/O=system:nodes/CN=system:node:{self.node}",
            key=kubelet.path.with_suffix(".key"),
            start=now - timedelta(hours=2),
            expiry=now - timedelta(hours=1),
        )
        cut(second)
        second.restart()
        agent.start().wait_until_connected()
        self.assertGreater(kubelet.expiry(), now)
        wait_until("its tunnel", lambda: self.holder(first) == first.address)
        self.assert_reachable_from(first)


class ReadyTest(ProxiedTest):
    def test_an_agent_takes_its_egress_label_off_when_the_servers_change_their_mode(self):
        self.join_by(first, second)
        group.api("POST", "/api/v1/nodes", {"metadata": {"name": self.node}})

        def labels():
            return group.api("GET", f"/api/v1/nodes/{self.node}")["metadata"].get("labels", {})

        wait_until("the label", lambda: EGRESS_LABEL in labels())
        # With a drain, so that the agent is never without a tunnel.
        with rolled(dict.fromkeys(group.servers, ("--drain-timeout", "1m"))):
            wait_until("its tunnel", lambda: self.holder(first))
            roll(dict.fromkeys(group.servers, ("--egress-selector-mode", "agent")))
            wait_until("the label to go", lambda: EGRESS_LABEL not in labels())
        wait_until("the label to return", lambda: EGRESS_LABEL in labels())

    def test_a_stopping_agent_keeps_its_local_connections_and_frees_the_port(self):
        port = free_port()
        agent = self.join_by(first, options=("--lb-server-port", port, "--drain-timeout", "5m"))
        kubelet = self.kubelet(agent, port)
        connection = self.kept_alive(kubelet)
        opened = connection.sock
        stream = self.open_stream(first, self.target, self.node)

        def is_free():
            with socket.create_server(("127.0.0.1", port)):
                return True

        agent.send_signal(signal.SIGTERM)
        wait_until("the port to be free", is_free)
        self.assertEqual(status_of_version(connection), 200)
        successor = self.start(Agent(agent.data_dir, first.url, "--lb-server-port", port))
        successor.wait_until_connected()
        self.assertEqual(kubelet.request("GET", "/version").status, 200)
        self.assertEqual(status_of_version(connection), 200)
        self.assertIs(connection.sock, opened)
        for end in stream:
            end.close()
        self.assertEqual(agent.wait_for_exit(), 0)

    def test_a_target_that_resets_at_once_is_dialled_once_for_each_connect(self):
        self.join_by(second)
        count = 60

        def dial(server):
            for _ in range(count):
                with suppress(Refused, ConnectionError), egress_socket(server) as end:
                    connect(end, f"{self.node}:{self.target.port}")

        for way, server in ("direct", second), ("relayed", first):
            with self.subTest(way), ThreadPoolExecutor(1) as pool:
                dials, accepted = pool.submit(dial, server), 0
                while not dials.done() or self.target.was_dialled():
                    if self.target.was_dialled():
                        self.target.accept().reset()
                        accepted += 1
                dials.result()
                self.assertEqual(accepted, count)

    def test_a_lease_that_lists_every_host_bars_only_the_names_that_it_spells(self):
        address = f"127.0.0.1:{self.new_target(listening=False).port}"
        name = f"postern-server-{hashlib.sha256(address.encode()).hexdigest()[:16]}"
        listing = {"format": 1, "address": address, "hosts": ["*", "door.example"]}
        metadata = {
            "name": name,
            "labels": {"postern/server": "true"},
            "annotations": {"postern/server": json.dumps(listing)},
        }
        group.api("POST", LEASES, {"metadata": metadata})
        self.addCleanup(group.api, "DELETE", f"{LEASES}/{name}")
        self.wait_for_state(first, address, "unreachable")
        self.assert_status(Applicant(first, self.directory, "door.example").ask(), 403, "server")
        self.join_by(first)
