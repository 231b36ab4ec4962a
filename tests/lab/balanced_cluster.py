"""A cluster with three servers, whose nodes can reach nothing but the balancer.

                                 ┌─▶ control-1: Postern ◀─▶ API server ─┐
    shops ──NAT──▶ HAProxy ──────┼─▶ control-2: Postern ◀─▶ API server ─┼─▶ etcd
    controllers ──────▲          └─▶ control-3: Postern ◀─▶ API server ─┘
"""

import shutil
import signal
from pathlib import Path

from tests.harness.certificates import Authority
from tests.harness.postern import Agent
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab.balancer import Balancer
from tests.lab.cluster import POSTERN_URL
from tests.lab.control_host import ETCD_URL, ControlHost
from tests.lab.control_plane import ControlPlane
from tests.lab.joined_cluster import ELECTED_THROUGH_POSTERN, JoinedCluster
from tests.lab.network import CONTROL_ADDRESS, Host

_NAMES = ("control-1", "control-2", "control-3")
_BALANCERS_NAME = ("--tls-san", CONTROL_ADDRESS)


class BalancedCluster(JoinedCluster):
    """Call `start_servers` and `join_shops`. `kubectl` and `https` go through the balancer."""

    def start_servers(self) -> None:
        self.hosts = [
            ControlHost(name, self.network.add_neighbour(), self.directory / name, self._cleanup)
            for name in _NAMES
        ]
        first, *others = self.hosts
        addresses = {host.name: host.address for host in self.hosts}
        self.balancer = Balancer(self.directory / "balancer", self.control, addresses)
        self.supervise(self.balancer)
        self.kubectl = self.kubectl_with(first.kubectl.kubeconfig, server=POSTERN_URL)
        self.client_ca = Authority.at(first.tls_dir, "client-ca")
        self.server_ca = Authority.at(first.tls_dir, "server-ca")
        key = first.tls_dir / "service.key"
        control_plane = ControlPlane(self._machine, self.kubectl, key, ETCD_URL)

        first.start(*_BALANCERS_NAME)
        self.server = first.server
        first.wait_until_ready()
        for host in others:
            token = self._copy(first.server.data_dir / "server/token", host.name)
            host.start("--server", first.url, "--token-file", token, *_BALANCERS_NAME)
        self._cleanup.callback(self._cut_drains_short)
        self.wait_for_postern()
        control_plane.start_controllers(
            first.kubeconfigs / "controller.kubeconfig",
            first.kubeconfigs / "scheduler.kubeconfig",
            root_ca=self.server_ca.certificate,
            flags=ELECTED_THROUGH_POSTERN,
        )

    def join(self, name: str, host: Host, *options: Argument) -> Agent:
        token = self._copy(self.server.token_file, name)
        identity = ("--node-name", name, "--node-ip", host.address, *options)
        return self.start_agent(name, host, "--token-file", token, *identity, "--drain-timeout=1s")

    def wait_for_postern(self) -> None:
        """Waits until every server is in the balancer, and linked to every other."""
        for host in self.hosts:
            self.wait_until_in_use(host)

        def linked() -> bool:
            for host in self.hosts:
                peers = host.server.listing("peer")
                states = sorted(peer["state"] for peer in peers)
                assert states == ["linked", "linked", "self"], f"{host.name} lists {peers}"
            return True

        wait_until("the servers to be linked", linked)

    def wait_until_in_use(self, host: ControlHost) -> None:
        host.wait_until_ready()
        wait_until(f"the balancer to use {host.name}", lambda: host.name in self.balancer.in_use())

    def is_connected(self, name: str) -> bool:
        return bool(self.holder_of(name))

    def holder_of(self, node: str) -> ControlHost:
        """Raises unless one server holds the node's tunnel, and the others say so."""
        views = {host: host.server.nodes()[node] for host in self.hosts}
        holders = [host for host, view in views.items() if "server" not in view]
        assert len(holders) == 1 and all(view["connected"] for view in views.values()), views
        named = {view["server"] for view in views.values() if "server" in view}
        assert named == {holders[0].url.removeprefix("https://")}, views
        return holders[0]

    def assert_running(self) -> None:
        """Nothing in the lab starts a program again by itself, so none has exited."""
        self._machine.assert_healthy()
        for host in self.hosts:
            host.server.assert_running()
            host.machine.assert_healthy()
        for name, node in self.nodes.items():
            self.agents[name].assert_running()
            node.wait_until_ready(self.kubectl)

    def _copy(self, token: Path, machine: str) -> Path:
        """A machine's own copy, which a rotation leaves stale."""
        return Path(shutil.copy(token, self.directory / machine / token.name))

    def _cut_drains_short(self) -> None:
        """The SIGTERM that then stops each is its second signal."""
        for host in self.hosts:
            if host.server.running:
                host.server.send_signal(signal.SIGINT)
