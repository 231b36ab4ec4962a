"""Memory goes back to the system once the work that needed it is over."""

from bench.usage import resident_bytes
from tests.e2e.stream_support import MIB
from tests.e2e.support import LoopbackTest
from tests.harness.postern import is_sanitized
from tests.harness.wait import wait_until

STREAMS = 300
# A loop's spare buffers, code that was paged in, and the streams that stay.
KEPT = 8 * MIB


class MemoryTest(LoopbackTest):
    def test_server_and_agent_shrink_after_a_crowd_of_unread_streams(self):
        server, target = self.start_server("--threads", 1), self.new_target()
        agent = self.join(server, "--allow", target.port)
        self.assert_reachable(server, target)
        before = {pid: resident_bytes([pid]) for pid in (server.pid, agent.pid)}

        def growth():
            return [resident_bytes([pid]) - size for pid, size in before.items()]

        unread, senders, staying, block = [], [], [], bytes(MIB)
        for number in range(1, STREAMS + 1):
            unread += self.open_stream(server, target)
            senders.append(unread[-1 - number % 2])
            for end in senders[-10:]:
                end.offer(block)
            # These lie between the others and after them, so no heap can simply be shortened.
            if number % 10 == 0:
                staying.append(self.open_stream(server, target))

        def is_crowded():
            for end in senders:
                end.offer(block)
            return min(growth()) > 2 * KEPT

        def is_small():
            assert max(growth()) < KEPT, growth()
            return True

        wait_until("both to hold the unread bytes", is_crowded)
        staying += [self.open_stream(server, target) for _ in range(10)]
        for end in unread:
            end.reset()
        if not is_sanitized():  # A sanitizer has an allocator of its own.
            wait_until("both to give the memory back", is_small)
        for near, far in staying:
            self.assert_carries(near, far)
