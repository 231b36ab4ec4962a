"""A thousand agents that start at once."""

import itertools
import time

from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import binary
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario

AGENTS = 1000
PATIENCE = 300  # Seconds, for a sanitized build on a busy machine.


@long_scenario
class CrowdTest(LoopbackTest):
    def test_all_join_and_connect_while_an_open_stream_keeps_moving(self):
        server, target = self.start_server(), self.new_target()
        self.join(server, "--allow", target.port)
        near, far = self.open_stream(server, target)

        command = [binary().with_name("postern-swarm"), "--server", server.url]
        command += ["--token-file", server.token_file, "--count", AGENTS, "--at-once", AGENTS]
        swarm = self.enterContext(Daemon(command, self.directory / "swarm.log", interactive=True))
        swarm.write("connect\n")

        # The clock is the crowd's own progress, so that a slow machine passes too.
        progress = [0]
        deadline = time.monotonic() + PATIENCE
        while f"connected {AGENTS}\n" not in swarm.log():
            swarm.assert_running()
            self.assertLess(time.monotonic(), deadline, server.log_tail())
            self.assert_carries(near, far)
            progress.append(server.log().count("node swarm-"))
            time.sleep(0.01)

        self.assertGreaterEqual(progress[-1], AGENTS)
        longest_stall = max(after - before for before, after in itertools.pairwise(progress))
        self.assertLess(longest_stall, progress[-1] / 2)
        connected = {name for name, node in server.nodes().items() if node["connected"]}
        self.assertEqual(connected, {NODE, *(f"swarm-{index}" for index in range(AGENTS))})
        self.assert_carries(near, far)
