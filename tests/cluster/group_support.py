"""What the tests of several servers with no kubelets have in common."""

import itertools
import signal
import unittest
from typing import Any, ClassVar

from tests.e2e.observe import Metrics
from tests.e2e.support import LoopbackTest
from tests.harness.postern import Agent
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab import api_lab
from tests.lab.server_group import Member, ServerGroup

_serial = itertools.count(1)


def group_for_module(name: str, *options: Argument) -> ServerGroup:
    """Call it from setUpModule. `name` is that of the folder in which the logs are kept."""
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    GroupTest.group = unittest.enterModuleContext(ServerGroup(name, *options))
    return GroupTest.group


def total(server: Member, metric: str, **labels: str) -> float:
    return Metrics(server.administrator()).total(metric, **labels)


class GroupTest(LoopbackTest):
    """Each test has a node's name of its own, and leaves every server running and linked."""

    group: ClassVar[ServerGroup]

    def setUp(self) -> None:
        LoopbackTest.setUp(self)  # Not that of a subclass's other base, which starts a server.
        self.node = f"node-{next(_serial)}"
        self.addCleanup(self._mend_group)

    def join_by(self, *servers: Member, options: tuple[Argument, ...] = ()) -> Agent:
        """Starts the test's node, with `servers` as its `--server`, and a `target` to dial."""
        self.target = self.new_target()
        identity = ("--token-file", servers[0].token_file, "--node-name", self.node)
        urls = ",".join(server.url for server in servers)
        allow = ("--allow", self.target.port)
        agent = self.start(Agent(self.directory / self.node, urls, *identity, *allow, *options))
        agent.wait_until_connected()
        self.wait_for_holder(servers[0])
        return agent

    def holder(self, witness: Member) -> Any:
        """The address of the server that has the node's tunnel, as `witness` knows it, or None."""
        node = witness.nodes()[self.node]
        return node.get("server", witness.address) if node["connected"] else None

    def wait_for_holder(self, holder: Member) -> None:
        def agreed() -> bool:
            known = {self.holder(witness) for witness in self.group.running()}
            self.assertEqual(known, {holder.address})
            return True

        wait_until(f"every server to find the tunnel at {holder.name}", agreed)

    def wait_for_state(self, witness: Member, address: str, state: str) -> Any:
        """Returns that server's entry in the witness's `peer list`."""

        def entry() -> Any:
            peer = witness.peers()[address]
            self.assertEqual(peer["state"], state, peer)
            return peer

        return wait_until(f"{witness.name} to list {address} as {state}", entry)

    def assert_reachable_from(self, *servers: Member) -> None:
        for server in servers:
            with self.subTest(through=server.name):
                self.assert_reachable(server, self.target, self.node)

    def _mend_group(self) -> None:
        stopped = [server for server in self.group.servers if not server.running]
        endings = {server.wait_for_exit() for server in stopped}
        if down := [each for each in self.group.apiservers if not each.running]:
            self.group.restart_apiservers(*down)
        for server in stopped:
            server.start()
        if stopped or down:
            for server in self.group.servers:
                server.wait_until_ready()
            self.group.wait_until_linked()
        self.assertLessEqual(endings, {0, -signal.SIGKILL}, "a server failed: see its kept log")
