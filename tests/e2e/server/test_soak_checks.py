"""The soak's checks pass on Postern, and catch a relay or a process that misbehaves."""

import os
import socket
import threading
import unittest
from contextlib import suppress

from tests.e2e.support import LoopbackTest
from tests.harness.netns import CurrentNamespace
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.soak import ledger
from tests.soak.swarm import Swarm
from tests.soak.traffic import Door, Traffic
from tests.soak.usage import Usage, grown_memory, leaked_descriptors, memory_over_baseline

AGENTS = 5


def carry(source, sink, alter):
    """Like many a relay, it passes a reset on as a clean end."""
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(alter(data))
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(near, port, alter):
    with near, socket.create_connection(("127.0.0.1", port)) as far:
        back = threading.Thread(target=carry, args=(far, near, alter), daemon=True)
        back.start()
        carry(near, far, bytes)
        back.join()


class InMemory(LoopbackTest):
    def test_tunnels_that_are_no_sockets_carry_streams_and_return_after_a_cut(self):
        server, here = self.start_server(), CurrentNamespace()
        server.stop()  # It has made the files, and chosen the port.
        swarm = Swarm.around(server, range(AGENTS), self.directory / "swarm.log")
        self.enterContext(swarm).connect(DEFAULT_TIMEOUT)
        swarm.write("cut\n")
        swarm.wait_for(DEFAULT_TIMEOUT, greetings=2 * AGENTS, tunnels=AGENTS)
        tls = self.administrator(server).context("h2")
        with Traffic([Door(("127.0.0.1", server.port), tls, str(server.egress_socket))]) as traffic:
            traffic.add_nodes(AGENTS, here)
            traffic.sweep()
        self.assertEqual(traffic.ledger.examples, [])
        self.assertEqual(traffic.ledger.outcomes.total(), AGENTS)


class StreamChecks(LoopbackTest):
    def violations(self, detour=int):
        server, here = self.start_server(), CurrentNamespace()
        swarm = Swarm([server], range(AGENTS), here, self.directory / "swarm.log")
        self.enterContext(swarm).connect(DEFAULT_TIMEOUT)
        address = ("127.0.0.1", server.port)
        tls = self.administrator(server).context("h2")
        with Traffic([Door(address, tls, str(server.egress_socket))]) as traffic:
            traffic.add_nodes(AGENTS, here, detour)
            with traffic.flowing(300, held=10) as outcomes:
                pass
        self.assertGreaterEqual(outcomes.total(), 300)
        return traffic.ledger.violations, traffic.ledger.examples

    def through_relay(self, alter):
        def accept(listener, port):
            with suppress(OSError):
                while True:
                    arguments = (listener.accept()[0], port, alter)
                    threading.Thread(target=relay, args=arguments, daemon=True).start()

        def detour(port):
            listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
            self.addCleanup(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=accept, args=(listener, port), daemon=True).start()
            return listener.getsockname()[1]

        return self.violations(detour)[0]

    def test_postern_alone_breaks_no_rule(self):
        self.assertEqual(self.violations()[1], [])

    def test_a_relay_that_flips_a_bit_is_caught(self):
        violations = self.through_relay(lambda data: data[:-1] + bytes([data[-1] ^ 1]))
        self.assertIn(ledger.WRONG_BYTE, violations)
        self.assertIn(ledger.NEEDLESS_CUT, violations)  # The reader gives such a stream up.

    def test_a_relay_that_closes_cleanly_after_a_reset_is_caught(self):
        violations = self.through_relay(bytes)
        self.assertIn(ledger.FALSE_END, violations)
        self.assertNotIn(ledger.WRONG_BYTE, violations)


class UsageChecks(unittest.TestCase):
    def usage(self):
        return {"this": Usage.of(os.getpid())}

    def test_one_descriptor_is_caught(self):
        before = self.usage()
        with socket.socket():
            self.assertTrue(leaked_descriptors(before, self.usage()))
        self.assertFalse(leaked_descriptors(before, self.usage()))

    def test_growth_is_caught(self):
        before = self.usage()
        kept = b"x" * (64 << 20)
        self.assertTrue(grown_memory(before, self.usage()))
        del kept
        self.assertFalse(grown_memory(before, self.usage()))

    def test_memory_may_move_between_servers_but_must_return_to_the_baseline(self):
        def holding(first, second):
            return {"server 1": Usage(0, first), "server 2": Usage(0, second)}

        baseline = holding(235, 235)
        self.assertFalse(memory_over_baseline(baseline, holding(430, 50), loops=3))
        self.assertTrue(memory_over_baseline(baseline, holding(517, 50), loops=3))
