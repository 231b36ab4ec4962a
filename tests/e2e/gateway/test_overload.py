"""Clients that are many, slow or silent, before a server with little memory or few descriptors."""

import base64
import resource
import socket
import ssl
import time
from contextlib import ExitStack, suppress

from tests.e2e import http2
from tests.e2e.calls import open_http2
from tests.e2e.http2 import Frame
from tests.e2e.observe import Metrics
from tests.e2e.streams import End, Refused, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of, secret_of
from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.postern import is_sanitized
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until

MEMORY_CAP = 96 << 20
LOBBY = 64
ELSEWHERE = "127.0.0.2"
INITIAL_WINDOW_SIZE = 4


def setUpModule():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def dial(server, source=ELSEWHERE):
    return socket.create_connection(("127.0.0.1", server.port), DEFAULT_TIMEOUT, (source, 0))


def tls_for(protocol):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols([protocol])
    return context


HTTP1, HTTP2 = tls_for("http/1.1"), tls_for("h2")


def say_nothing(plain):
    return plain


def stop_in_a_long_hello(plain):
    hello = b"\x01" + (120_000).to_bytes(3) + bytes(110_000)
    for at in range(0, len(hello), 16384):
        record = hello[at:at + 16384]
        plain.sendall(b"\x16\x03\x01" + len(record).to_bytes(2) + record)
    return plain


def stop_in_a_long_head(plain):
    connection = HTTP1.wrap_socket(plain)
    connection.sendall(b"GET /ping HTTP/1.1\r\nX-Long: " + b"x" * 60_000)
    return connection


def take_nothing_of(requests, plain):
    no_window = Frame(http2.SETTINGS, 0, INITIAL_WINDOW_SIZE.to_bytes(2) + bytes(4))
    connection = HTTP2.wrap_socket(plain)
    connection.sendall(http2.PREFACE + no_window.encode() + b"".join(requests))
    return connection


def ask_much_and_take_nothing(plain):
    return take_nothing_of((http2.get(stream, "/cacerts") for stream in range(1, 500, 2)), plain)


def name_a_long_host_and_take_nothing(plain):
    host = "x" * 60_000
    return take_nothing_of((http2.get(n, "/cacerts", host=host) for n in range(1, 60, 2)), plain)


# With how many connections each has, where memory is capped.
FLOODS = {
    say_nothing: 400,
    stop_in_a_long_hello: 800,
    stop_in_a_long_head: 800,
    ask_much_and_take_nothing: 150,
    name_a_long_host_and_take_nothing: 100,
}


def is_closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(1 << 16):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


class OverloadTest(LoopbackTest):
    def assert_serves_good_clients(self, server, newcomer):
        """One with no credentials, one with a certificate, and a node that joins by a token."""
        self.assertEqual(client_of(server).request("GET", "/ping").text, "pong")
        target = self.new_target()
        self.join(server, "--allow", target.port, name=newcomer)
        self.assertTrue(server.nodes()[newcomer]["connected"])
        self.assert_reachable(server, target, newcomer)


class StrangersTest(OverloadTest):
    def start_capped_server(self, *options):
        # A sanitizer reserves terabytes.
        cap = () if is_sanitized() else ("prlimit", f"--data={MEMORY_CAP}")
        limits = ("--max-unauthenticated-connections", LOBBY, "--threads", 1)
        return self.start_server(*limits, *options, prefix=cap)

    def flood(self, server, misbehave, stack, count=200, sources=(ELSEWHERE,)):
        held = []
        for number in range(count):
            plain = stack.enter_context(dial(server, sources[number % len(sources)]))
            with suppress(OSError):  # It may be dropped before it has had its say.
                held.append(stack.enter_context(misbehave(plain)))
        return held

    def test_a_flood_of_any_kind_is_cut_to_size_while_good_clients_are_served(self):
        server, target = self.start_capped_server(), self.new_target()
        agent = self.join(server, "--allow", target.port)
        near, far = self.open_stream(server, target)
        metrics = Metrics(self.administrator(server))

        for number, (misbehave, count) in enumerate(FLOODS.items()):
            with self.subTest(misbehave.__name__), ExitStack() as stack:
                evicted = metrics.total("postern_connections_evicted_total")
                bystander = stack.enter_context(open_http2(client_of(server)))
                held = self.flood(server, misbehave, stack, LOBBY + 16 if is_sanitized() else count)
                self.assert_carries(near, far)
                self.assert_serves_good_clients(server, f"newcomer-{number}")

                bystander.send(http2.get(1, "/ping"))
                self.assertEqual(http2.next_frame(bystander, http2.DATA).payload, b"pong")
                self.assertLessEqual(sum(not is_closed(each) for each in held), LOBBY)
                self.assertGreater(metrics.total("postern_connections_evicted_total"), evicted)

        metrics.wait_for(0, "postern_connections_unauthenticated")
        self.assertEqual(agent.log().count("tunnel connected"), 1)
        self.assertIn(f"dropped an unauthenticated connection from {ELSEWHERE}", server.log())
        self.assertLess(server.log().count("dropped an"), 20)

    def test_a_large_head_counts_against_the_room_before_it_has_ended(self):
        server = self.start_capped_server()
        metrics = Metrics(self.administrator(server))
        path = "/" + "x" * 900_000
        for context, start in (
            (HTTP1, f"GET {path}".encode()),
            (HTTP2, http2.PREFACE + Frame(http2.SETTINGS).encode() + http2.get(1, path)[:-1]),
        ):
            def stop_short(plain):
                connection = context.wrap_socket(plain)
                connection.sendall(start)
                return connection

            with ExitStack() as stack:
                evicted = metrics.total("postern_connections_evicted_total")
                self.flood(server, stop_short, stack, count=12)
                # The room, of 4 MiB, holds four at the most.
                wait_until(
                    "the rest to be dropped",
                    lambda: metrics.total("postern_connections_evicted_total") >= evicted + 8,
                )

    def test_behind_one_address_a_token_keeps_a_connection_and_a_wrong_one_does_not(self):
        server = self.start_capped_server()

        def show(password):
            end = self.enterContext(End(client_of(server).connect("http/1.1")))
            end.send(join_request(password))
            return end, end.read_head().split()[1]

        (known, accepted), (unknown, refused) = show(secret_of(server.token)), show("wrong")
        self.assertEqual((accepted, refused), ("200", "401"))
        with ExitStack() as stack:
            self.flood(server, say_nothing, stack, sources=["127.0.0.1"])
            self.assert_serves_good_clients(server, NODE)
            self.assertEqual([is_closed(end.socket) for end in (known, unknown)], [False, True])

    def test_a_flood_from_many_addresses_keeps_nobody_out(self):
        server = self.start_capped_server()
        with ExitStack() as stack:
            self.flood(server, say_nothing, stack, sources=[f"127.0.1.{n}" for n in range(1, 201)])
            self.assert_serves_good_clients(server, NODE)

    def joined_node(self, server):
        """Its certificate and key."""
        agent = self.join(server)
        agent.stop()
        pair = [agent.credentials_dir / f"client-kubelet.{kind}" for kind in ("crt", "key")]
        return self.write("node.pem", b"".join(path.read_bytes() for path in pair))

    def outlasts_a_flood(self, server, certificate):
        with open_http2(client_of(server, certificate)) as end, ExitStack() as stack:
            http2.next_frame(end, http2.SETTINGS)
            self.flood(server, say_nothing, stack, sources=["127.0.0.1"])
            self.assertEqual(client_of(server).request("GET", "/ping").text, "pong")
            return not is_closed(end.socket)

    def test_a_revoked_nodes_certificate_makes_it_no_less_a_stranger(self):
        server = self.start_capped_server()
        node = self.joined_node(server)
        self.assertTrue(self.outlasts_a_flood(server, node))
        server.admin("node", "revoke", NODE)
        self.assertFalse(self.outlasts_a_flood(server, node))

    def test_a_node_is_no_stranger_to_a_server_that_cannot_read_its_records_yet(self):
        server = self.start_capped_server()
        node = self.joined_node(server)
        server.stop()
        url = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        ca = Authority.create(self.directory, "ca").certificate
        kubeconfig = write_kubeconfig(self.directory / "kubeconfig", url, ca, "bearer")
        server = self.start_capped_server("--kubeconfig", kubeconfig)
        self.assert_status(client_of(server, node).request("GET", "/api"), 503, "not ready")
        self.assertTrue(self.outlasts_a_flood(server, node))

    def test_a_certificate_that_proves_nothing_takes_little_more_room_than_none(self):
        server = self.start_capped_server()
        foreign = Authority.create(self.directory, "ca").issue(self.directory / "x.pem", "/CN=x")
        ends = [self.enterContext(open_http2(client_of(server, foreign))) for _ in range(40)]
        for end in ends:
            end.send(http2.get(1, "/ping"))
            self.assertEqual(http2.next_frame(end, http2.DATA).payload, b"pong")

    def test_strangers_give_way_when_all_connections_are_taken(self):
        server = self.start_server("--max-connections", 20, "--threads", 2)
        with ExitStack() as stack:
            self.flood(server, say_nothing, stack)
            self.assert_serves_good_clients(server, NODE)


class OneCredentialTest(OverloadTest):
    MOST = 48

    def test_neither_a_token_nor_a_certificate_can_keep_the_others_out(self):
        server = self.start_server("--max-connections", self.MOST, "--threads", 2)
        target = self.new_target()
        agent = self.join(server, "--allow", target.port)
        near, far = self.open_stream(server, target)
        ca = client_ca(server)
        greedy, modest = (ca.issue(self.directory / f"{n}.pem", f"/CN={n}") for n in "ab")

        def hold(certificate):
            end = self.enterContext(End(client_of(server, certificate).connect("http/1.1")))
            end.send(join_request(secret_of(server.token)))
            self.assertIn(" 200 ", end.read_head())
            return end.socket

        bystander = hold(modest)
        for number, certificate in enumerate((None, greedy)):
            held = [hold(certificate) for _ in range(self.MOST + 10)]
            # Alone, it has all that the others do not want; and then half of that.
            kept = sum(not is_closed(each) for each in held)
            self.assertGreater(kept, self.MOST * (0.4 if number else 0.8))
            self.assert_serves_good_clients(server, f"newcomer-{number}")
        server.admin("token", "rotate", "--agent")

        self.assert_carries(near, far)
        self.assertFalse(is_closed(bystander))
        self.assertEqual(agent.log().count("tunnel connected"), 1)
        self.assertRegex(server.log(), r"the agent token has \d+ of them, and loses one to")
        metrics = Metrics(self.administrator(server))
        self.assertGreater(metrics.total("postern_connections_displaced_total"), 0)


def join_request(password):
    login = base64.b64encode(f"node:{password}".encode())
    return b"HEAD /v1-k3s/readyz HTTP/1.1\r\nHost: p\r\nAuthorization: Basic %s\r\n\r\n" % login


class BacklogTest(OverloadTest):
    def test_far_behind_a_crowd_it_skips_those_who_are_about_to_give_up(self):
        server = self.start_server()
        with server.paused():
            crowd = [self.enterContext(dial(server)) for _ in range(200)]
            time.sleep(5.5)  # Their age is the condition.
        self.assertEqual(client_of(server).request("GET", "/ping").text, "pong")
        closed = [is_closed(each) for each in crowd]
        self.assertEqual(closed, sorted(closed, reverse=True))
        self.assertIn(closed.count(False), (63, 64))
        self.assertIn("more are calling than can be served", server.log())


class DescriptorsTest(OverloadTest):
    FEW = ("prlimit", "--nofile=64")

    def test_a_server_with_none_left_turns_callers_away_and_recovers(self):
        server, target = self.start_server("--threads", 1, prefix=self.FEW), self.new_target()
        self.join(server, "--allow", target.port)
        near, far = self.open_stream(server, target)

        with ExitStack() as stack:
            local = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(100)]
            for caller in local:
                caller.connect(str(server.egress_socket))
            wait_until("the last to be turned away", lambda: is_closed(local[-1]))
            with self.assertRaises((ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)):
                client_of(server).request("GET", "/ping")
            self.assert_carries(near, far)

        self.assertRegex(server.log(), "(?i)turned a connection away: too many open files")
        self.assertLess(server.log().count("turned a connection away"), 10)
        self.assert_serves_good_clients(server, "newcomer")

    def test_an_agent_with_none_left_says_so_to_the_caller_and_recovers(self):
        server, target = self.start_server(), self.new_target()
        agent = self.join(server, "--allow", target.port, prefix=self.FEW)
        streams = []
        with self.assertRaisesRegex(Refused, "(?i)too many open files"):
            while len(streams) < 64:
                streams.append(self.open_stream(server, target))
        self.assertGreater(len(streams), 32)
        for near, far in streams:
            self.assert_carries(near, far)
            near.close()
            far.close()

        def dials():
            with suppress(Refused), connect(egress_socket(server), f"{NODE}:{target.port}"):
                return True

        wait_until("a dial to succeed", dials)
        self.assertEqual(agent.log().count("tunnel connected"), 1)
